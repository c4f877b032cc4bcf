//! The one driver that blocks its thread.

use std::panic::resume_unwind;
use std::pin::pin;
use std::task::Waker;
use std::time::Duration;

use parking::Parker;

use super::turn::Root;
use super::{Executor, SliceOptions, Status};
use crate::kernel::fiber::{Body, Builder, Coroutine, JoinError, RawJoinHandle, Stage};
use crate::platform::{park_for, unwind};

/// No host waits for these slices. They have a deadline so that the alarm keeps turns fair and timers punctual.
const SLICE: Duration = Duration::from_millis(10);

/// Runs `root` to its end on a new executor. See [`Executor::block_on`].
///
/// ```
/// let answer = fiberize::block_on(async {
///     let child = fiberize::spawn(async { 6 * 7 }).await;
///     child.await.unwrap()
/// });
/// assert_eq!(answer, 42);
/// ```
///
/// # Panics
/// As `Executor::block_on`.
#[track_caller]
pub fn block_on<F: Future>(root: F) -> F::Output {
    Executor::new().block_on(root)
}

impl Executor {
    /// Runs `root` as a fiber until it and its children have finished, sleeping while nothing can run. Other root
    /// fibers run meanwhile, but are not waited for. `root` may borrow. Not on wasm, where a thread cannot sleep.
    ///
    /// ```
    /// let (mut executor, mut total) = (fiberize::Executor::new(), 0);
    /// let other = executor.spawn(async { 42 });
    /// executor.block_on(async { total += other.await.unwrap() });
    /// assert_eq!(total, 42);
    /// ```
    ///
    /// # Panics
    /// With the root's panic, or if the root is cancelled. If a hook panics, the root is cancelled, and that panic
    /// is passed on once the root's destructors have run.
    #[track_caller]
    pub fn block_on<F: Future>(&mut self, root: F) -> F::Output {
        let kernel = self.runner.kernel.clone();
        let mut stage = pin!(Stage::Running { future: root });
        let raw = RawJoinHandle::start(kernel.clone(), None, &mut Builder::new().used_here(), None);
        let parker = Parker::new();
        kernel.inbox.set_driver(Some(Waker::from(parker.unparker()).into()));

        let mut hook_panic = None;
        // Other threads may be waiting on deferred work, and the host may never run another slice.
        while !raw.is_finished() || kernel.has_deferred_work() {
            let slice = unwind::catch(|| {
                if raw.is_finished() {
                    return self.runner.run_for(SLICE, SliceOptions::CLEAN_UP, None);
                }
                self.runner.run_for(SLICE, SliceOptions::USUAL, Some(Root { coroutine: stage.as_mut(), raw: &raw }))
            });
            match (slice, self.runner.park_timeout) {
                (Ok(Status::Waiting { .. }), Some(park_timeout)) if !raw.is_finished() => {
                    park_for(&parker, park_timeout)
                }
                (Ok(Status::Waiting { .. }), None) if !raw.is_finished() => parker.park(),
                (Ok(_), _) => {}
                (Err(payload), _) => {
                    hook_panic.get_or_insert(unwind::Contained::new(payload));
                    raw.cancel_quietly();
                }
            }
        }
        if let Err(payload) = unwind::catch(|| kernel.dismiss_driver()) {
            hook_panic.get_or_insert(unwind::Contained::new(payload));
        }

        if let Some(payload) = hook_panic {
            unwind::ignore(|| stage.as_mut().clear());
            resume_unwind(payload.into_inner());
        }
        match raw.take_outcome() {
            Ok(_) => stage.output(),
            Err(JoinError::Panicked(panic)) => resume_unwind(panic.into_payload()),
            Err(error) => {
                panic!("`block_on` has no result to give: {error}; spawn a fiber that may end so, and join it")
            }
        }
    }
}
