//! A blocking call on a helper thread. One lock guards the outcome, and decides which side drops it.

use std::cell::Cell;
use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle};
use crate::platform::unwind::{self, Payload};
use crate::platform::{Lock, StoredWaker, per_thread, run_on_helper_thread};

per_thread! {
    /// The call that this thread is making. It is empty again before the thread exits.
    static RUNNING: ManuallyDrop<Cell<Option<Arc<dyn Abandonable>>>> = ManuallyDrop::new(Cell::new(None));
}

enum State<T> {
    Running(Option<StoredWaker>),
    Finished(Result<T, Payload>),
    /// The future has taken the outcome, or has been dropped.
    Closed,
}

trait Abandonable {
    fn is_abandoned(&self) -> bool;
}

impl<T> Abandonable for Lock<State<T>> {
    fn is_abandoned(&self) -> bool {
        matches!(*self.lock(), State::Closed)
    }
}

/// Calls `code` on a helper thread, and gives its result. It suits a call that has no callback to put a checkpoint in,
/// such as a search for a regular expression. It needs the default feature `unblock`, and is not on wasm.
///
/// ```
/// use fiberize::{block_on, compute::unblock};
///
/// let text = "a haystack ".repeat(100_000) + "needle";
/// assert_eq!(block_on(unblock(move || text.find("needle"))), Some(1_100_000));
/// ```
///
/// The call starts at the first poll. The threads are those of the crate `blocking`: at most 500, made on demand.
///
/// Dropping the future, as a cancel does, returns at once. A call that has not started never will. One that has runs on,
/// and can ask [`is_cancelled`]; its result is dropped on a helper thread.
///
/// Under the [simulator](crate::sim), which has no threads, the call is one step of its fiber.
///
/// # Panics
/// With the call's panic.
pub fn unblock<T: Send + 'static>(code: impl FnOnce() -> T + Send + 'static) -> Unblock<T> {
    Unblock { code: Some(Box::new(code)), state: Arc::new(Lock::new(State::Running(None))), coop: Coop::default() }
}

/// Whether the call of [`unblock`] that this thread is making has been cancelled, so that nobody will read its result.
/// Outside such a call it is false.
///
/// ```
/// use fiberize::{block_on, compute, time::timeout};
/// use std::time::Duration;
///
/// let endless = compute::unblock(|| while !compute::is_cancelled() { std::thread::yield_now() });
/// assert!(block_on(timeout(Duration::from_millis(1), endless)).is_err());
/// ```
#[must_use]
pub fn is_cancelled() -> bool {
    RUNNING.with(|running| {
        let call = running.take();
        let is_cancelled = call.as_ref().is_some_and(|call| call.is_abandoned());
        running.set(call);
        is_cancelled
    })
}

/// The future of [`unblock`].
#[must_use = "futures do nothing unless awaited"]
pub struct Unblock<T: Send + 'static> {
    /// Present until the first poll that is let through.
    code: Option<Box<dyn FnOnce() -> T + Send>>,
    state: Arc<Lock<State<T>>>,
    coop: Coop,
}

/// Makes the call, on a helper thread.
fn call<T: 'static>(code: Box<dyn FnOnce() -> T + Send>, shared: &Arc<Lock<State<T>>>) {
    if shared.is_abandoned() {
        return;
    }
    RUNNING.with(|running| running.set(Some(shared.clone())));
    let outcome = unwind::catch(code);
    RUNNING.with(|running| running.take());
    let mut state = shared.lock();
    let State::Running(waker) = &mut *state else {
        drop(state);
        return drop(outcome);
    };
    let waker = waker.take();
    *state = State::Finished(outcome);
    drop(state);
    if let Some(waker) = waker {
        waker.wake();
    }
}

impl<T: Send> Future for Unblock<T> {
    type Output = T;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Self { code, state: shared, coop } = &mut *self;
        ready!(coop.poll_charge_wait(Call::Join, cx.waker(), || matches!(*shared.lock(), State::Finished(_))));
        let mut waker = Some(StoredWaker::new(cx.waker()));
        if let Some(code) = code.take() {
            if Handle::simulator().is_some() {
                *shared.lock() = State::Closed;
                return Poll::Ready(code());
            }
            let shared = shared.clone();
            run_on_helper_thread(move || unwind::ignore(|| call(code, &shared)));
        }
        let mut state = shared.lock();
        if let State::Running(earlier) = &mut *state {
            mem::swap(earlier, &mut waker);
            drop(state);
            return Coop::noting_wait(Call::Join, Poll::Pending);
        }
        let finished = mem::replace(&mut *state, State::Closed);
        drop(state);
        let State::Finished(outcome) = finished else { panic!("an `unblock` was polled after it had finished") };
        Poll::Ready(outcome.unwrap_or_else(|payload| resume_unwind(payload)))
    }
}

impl<T: Send> Drop for Unblock<T> {
    fn drop(&mut self) {
        let state = mem::replace(&mut *self.state.lock(), State::Closed);
        if let State::Finished(unread) = state {
            run_on_helper_thread(move || unwind::discard(unread));
        }
    }
}

impl<T: Send> fmt::Debug for Unblock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unblock").finish_non_exhaustive()
    }
}
