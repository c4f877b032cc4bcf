use std::sync::Arc;

use crate::kernel::ext::PollScope;
use crate::platform::Lock;

/// The latest value that a job has published. Clones share it, across threads too, and it outlives the job.
///
/// ```
/// use fiberize::{Executor, compute::Progress, yield_now};
///
/// let (mut executor, progress) = (Executor::new(), Progress::new(0));
/// let published = progress.clone();
/// let job = executor.spawn(async move {
///     for percent in 1..=100 {
///         published.set(percent);
///         yield_now().await;
///     }
/// });
/// executor.step();
/// job.cancel();
/// assert_eq!(progress.get(), 1);
/// ```
#[derive(Debug, Default)]
pub struct Progress<T>(Arc<Lock<T>>);

impl<T> Progress<T> {
    /// Progress that reads `first` until something is published.
    pub fn new(first: T) -> Self {
        Self(Arc::new(Lock::new(first)))
    }

    /// Publishes `value`. It takes a lock, so in a hot loop do it now and then.
    pub fn set(&self, value: T) {
        let _dropped_outside_the_lock = std::mem::replace(&mut *self.0.lock(), value);
    }

    /// Changes the value in place, such as by adding a partial result to a list, and returns what `change` does.
    ///
    /// `change` runs under the lock, so it must be brief, and must not use this `Progress` again.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let _no_switch = PollScope::forbid_switch();
        change(&mut self.0.lock())
    }

    /// Reads the value in place, with no copy. The rules of [`update`](Self::update) apply.
    pub fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        self.update(|value| read(value))
    }

    /// A copy of the latest value.
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.0.lock().clone()
    }
}

impl<T> Clone for Progress<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
