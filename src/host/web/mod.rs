//! Fibers in a page, a worker or Node. It needs the feature `web`.
//!
//! [`attach`] hands an executor to the event loop. [The manual](crate::manual::web) has a whole program.
//!
//! A fiber awaits a JavaScript promise as any future does, through `wasm_bindgen_futures::JsFuture`.

mod abort;
mod awake;
pub(super) mod event_loop;
mod policy;

use std::fmt;
use std::future::pending;

#[cfg(feature = "node")]
pub(crate) use awake::StayAwake;
use futures_lite::future::or;
use js_sys::Promise;
pub use policy::{Policy, WhenHidden};
use wasm_bindgen::{JsError, JsValue};

use crate::kernel::ext::Driver;
use crate::util::oneshot;
use crate::{Executor, JoinHandle, Spawner};

/// Hands `executor` to the JavaScript event loop, which runs it by `policy`.
///
/// An idle executor has no callback pending, so it costs nothing, and Node exits when the work is done.
/// After a panic, the reason goes to the console and no further slice runs.
pub fn attach(mut executor: Executor, policy: Policy) -> Attached {
    let spawner = executor.spawner();
    let (stop, order) = oneshot::channel();
    let stopped = async {
        if order.await == Some(Detach) {
            pending::<()>().await;
        }
    };
    wasm_bindgen_futures::spawn_local(async move {
        or(stopped, policy.serve(Driver::new(&mut executor))).await;
    });
    Attached { spawner, stop }
}

/// Says that an [`Attached`] which is gone was detached, and not dropped.
#[derive(PartialEq)]
struct Detach;

/// An executor that the event loop is running. Dropping it stops that, as [`stop`](Self::stop) does.
#[must_use = "dropping it stops the executor; keep it, or call `detach`"]
pub struct Attached {
    spawner: Spawner,
    stop: oneshot::Sender<Detach>,
}

impl Attached {
    /// Starts more fibers on it.
    pub fn spawner(&self) -> Spawner {
        self.spawner.clone()
    }

    /// Runs no further slice. Before the event loop's next task, the callbacks are freed and the executor is dropped.
    pub fn stop(self) {}

    /// Lets it run for as long as the page does.
    pub fn detach(self) {
        self.stop.send(Detach);
    }
}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attached").finish_non_exhaustive()
    }
}

/// A promise of a fiber's result, for JavaScript to await. A [`JoinError`](crate::JoinError) rejects it with an `Error`.
pub fn to_promise<T: Into<JsValue> + 'static>(fiber: JoinHandle<Result<T, JsValue>>) -> Promise {
    wasm_bindgen_futures::future_to_promise(async { fiber.await.map_err(JsError::from)?.map(T::into) })
}
