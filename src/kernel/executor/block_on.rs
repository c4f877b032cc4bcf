//! The one driver that blocks its thread.

use std::panic::resume_unwind;
use std::pin::pin;
use std::task::Waker;
use std::time::Duration;

use parking::Parker;

use super::turn::Root;
use super::{Executor, SliceOptions, Status};
use crate::kernel::fiber::{Body, Builder, Coroutine, JoinError, RawJoinHandle, Stage};
use crate::platform::unwind::{self, FirstPanic};
use crate::platform::{StoredWaker, park_for};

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
        let unparker = Waker::from(parker.unparker());

        let mut hook_panic = FirstPanic::default();
        // Other threads may be waiting on deferred work, and the host may never run another slice.
        while !raw.is_finished() || kernel.has_deferred_work() {
            let slice = hook_panic.catch(|| {
                if raw.is_finished() {
                    return self.runner.run_for(SLICE, SliceOptions::CLEAN_UP, None);
                }
                self.runner.run_for(SLICE, SliceOptions::USUAL, Some(Root { coroutine: stage.as_mut(), raw: &raw }))
            });
            match slice {
                Some(Status::Waiting { .. }) if !raw.is_finished() => {
                    kernel.inbox.driver.register(StoredWaker::new(&unparker));
                    if kernel.inbox.is_asleep() {
                        park_for(&parker, self.runner.park_timeout);
                    }
                }
                Some(_) => {}
                None => raw.cancel_quietly(),
            }
        }
        hook_panic.catch(|| kernel.dismiss_driver());

        if let Some(payload) = hook_panic.into_payload() {
            unwind::ignore(|| stage.as_mut().clear());
            resume_unwind(payload);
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
