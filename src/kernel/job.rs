//! One computation that borrows, with an executor of its own.

use std::fmt;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::time::Duration;

use super::error::JoinError;
use super::executor::Executor;
use super::run_loop::{Deadline, SliceOptions};
use super::sched::{Body, RawJoinHandle, RawNewFiber, SpawnOptions, Stage};
use super::spawn::Builder;
use super::turn::Root;
use crate::platform::{Instant, unwind};

/// One computation that is advanced a slice at a time. It needs no executor, and it may borrow.
///
/// ```
/// use fiberize::{Job, fiber};
/// use std::time::Duration;
///
/// #[fiber]
/// async fn count(word: &str, text: &str) -> usize {
///     let mut count = 0;
///     for found in text.split(' ') {
///         count += usize::from(found == word);
///     }
///     count
/// }
///
/// let text = "to be or not to be ".repeat(10_000);
/// let mut job = Job::new(count("be", &text));
/// let count = loop {
///     if let Some(count) = job.run_for(Duration::from_millis(4)) {
///         break count;
///     }
///     // Draw a frame, read input.
/// };
/// assert_eq!(count, 20_000);
/// ```
///
/// It runs as a fiber, so it can spawn children and sleep. Nothing tells the host when a wait is over, so call it in every
/// frame; a host that sleeps needs an [`Executor`]. Dropping it cancels it, and runs all its destructors in that one call.
///
/// The result comes once the body and its children have ended. Other roots that it has spawned are not waited for. What the
/// job borrows stays borrowed until it is dropped, so a struct cannot hold both: there, share the data by `Rc`.
#[must_use = "a job does nothing unless `run_for` is called"]
pub struct Job<'a, T> {
    /// The fiber's record has no body. Each slice is lent this, so forgetting the job leaves nothing that can reach it.
    body: Pin<Box<dyn Body<Output = T> + 'a>>,
    handle: RawJoinHandle,
    executor: Executor,
}

impl<'a, T> Job<'a, T> {
    /// Makes a job that has yet to take its first step.
    #[track_caller]
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        let executor = Executor::new();
        let mut fiber = RawNewFiber { body: None, options: SpawnOptions::new(Builder::new()) };
        let handle = fiber.start(executor.run_loop.kernel.clone(), None);
        Self { body: Box::pin(Stage::Running { future }), handle, executor }
    }

    /// Advances the job as [`Executor::run_for`] would, and gives its result if it has finished.
    ///
    /// # Panics
    /// With the job's panic, if the job cancels itself, or if it has given its result already.
    #[must_use = "this may be the job's result"]
    #[track_caller]
    pub fn run_for(&mut self, budget: Duration) -> Option<T> {
        self.advance(Deadline::After(budget))
    }

    /// As [`run_for`](Self::run_for), until `deadline`.
    ///
    /// # Panics
    /// As `run_for`.
    #[must_use = "this may be the job's result"]
    #[track_caller]
    pub fn run_until(&mut self, deadline: Instant) -> Option<T> {
        self.advance(Deadline::At(deadline))
    }

    #[track_caller]
    fn advance(&mut self, deadline: Deadline) -> Option<T> {
        assert!(!self.handle.is_result_taken(), "a `Job` was run after it had given its result; drop it once it has");
        if !self.handle.is_finished() {
            self.run_slice(deadline);
        }
        if !self.handle.is_finished() {
            return None;
        }
        match self.handle.take_outcome() {
            Ok(_) => Some(self.body.as_mut().output()),
            Err(JoinError::Panicked(panic)) => resume_unwind(panic.into_payload()),
            Err(error) => panic!("a `Job` has no result to give: {error}; spawn a fiber that may end so, and join it"),
        }
    }

    fn run_slice(&mut self, deadline: Deadline) {
        let root = Root { coroutine: self.body.as_mut(), handle: &self.handle };
        self.executor.run_loop.run_slice(deadline, SliceOptions::NEW_FRAME, Some(root));
    }
}

impl<T> Drop for Job<'_, T> {
    fn drop(&mut self) {
        // The executor's own drop could not finish this fiber, as it does not have the body.
        self.handle.kernel().cancel(self.handle.fiber());
        while !self.handle.is_finished() {
            unwind::ignore(|| self.run_slice(Deadline::After(Duration::MAX)));
        }
    }
}

impl<T> fmt::Debug for Job<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("is_finished", &self.handle.is_finished()).finish_non_exhaustive()
    }
}
