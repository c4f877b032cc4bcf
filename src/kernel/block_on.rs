//! The one driver that blocks its thread.

use std::panic::resume_unwind;
use std::pin::pin;
use std::task::Waker;
use std::time::Duration;

use parking::Parker;

use super::error::JoinError;
use super::executor::Executor;
use super::run_loop::{Deadline, SliceOptions};
use super::sched::{Body, Coroutine, RawNewFiber, SpawnOptions, Stage};
use super::spawn::Builder;
use super::turn::Root;
use super::types::Status;
use crate::platform::unwind::{self, FirstPanic};
use crate::platform::{StoredWaker, park_for};
use crate::util::boxing_if_large;

/// The length of a slice. No host waits for one, but a deadline lets the alarm keep turns fair and timers punctual.
const SLICE: Deadline = Deadline::After(Duration::from_millis(10));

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
    boxing_if_large!(root: F => Executor::new().block_on(root))
}

impl Executor {
    /// Runs `root` as a fiber until it and its children have finished, sleeping while nothing can run. Other root
    /// fibers run meanwhile, but are not waited for. `root` may borrow. Not on `wasm32-unknown-unknown`, which cannot sleep.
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
        boxing_if_large!(root: F => self.run_root(root))
    }

    #[track_caller]
    fn run_root<F: Future>(&mut self, root: F) -> F::Output {
        let kernel = self.run_loop.kernel.clone();
        let mut stage = pin!(Stage::Running { future: root });
        let handle = RawNewFiber { body: None, options: SpawnOptions::new(Builder::new()) }.start(kernel.clone(), None);
        let parker = Parker::new();
        let unparker = Waker::from(parker.unparker());

        let mut hook_panic = FirstPanic::default();
        // Other threads may be waiting on deferred work, and the host may never run another slice.
        while !handle.is_finished() || kernel.has_deferred_work() {
            let slice = hook_panic.catch(|| {
                if handle.is_finished() {
                    return self.run_loop.run_slice(SLICE, SliceOptions::OWN_WORK, None);
                }
                let root = Root { coroutine: stage.as_mut(), handle: &handle };
                self.run_loop.run_slice(SLICE, SliceOptions::USUAL, Some(root))
            });
            match slice {
                Some(Status::Waiting { .. }) if !handle.is_finished() => {
                    kernel.inbox.driver.register(StoredWaker::new(&unparker));
                    if kernel.inbox.is_asleep() {
                        park_for(&parker, self.run_loop.park_timeout);
                    }
                }
                Some(_) => {}
                None => kernel.cancel(handle.fiber()),
            }
        }
        hook_panic.catch(|| kernel.dismiss_driver());

        if let Some(payload) = hook_panic.into_payload() {
            unwind::ignore(|| stage.as_mut().clear());
            resume_unwind(payload);
        }
        match handle.take_outcome() {
            Ok(_) => stage.output(),
            Err(JoinError::Panicked(panic)) => resume_unwind(panic.into_payload()),
            Err(error) => {
                panic!("`block_on` has no result to give: {error}; spawn a fiber that may end so, and join it")
            }
        }
    }
}
