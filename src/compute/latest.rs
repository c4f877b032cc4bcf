use std::fmt;

use crate::{Builder, JoinError, JoinHandle, Spawner};

/// A slot for one job, in which the latest wins: starting a job cancels the last, as a search box needs.
/// Dropping the slot cancels its job.
///
/// ```
/// use fiberize::{Executor, compute::Latest};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let mut search = Latest::new(executor.spawner());
/// for typed in ["f", "fi", "fib"] {
///     search.start(async move { format!("results for {typed}") });
/// }
/// executor.run_for(Duration::from_secs(1));
/// assert_eq!(search.try_join().unwrap().unwrap(), "results for fib");
/// ```
pub struct Latest<T> {
    spawner: Spawner,
    options: Builder,
    job: Option<JoinHandle<T>>,
}

impl<T> Latest<T> {
    /// An empty slot, whose jobs are root fibers of `spawner`'s executor.
    pub fn new(spawner: Spawner) -> Self {
        Self::with_options(spawner, Builder::new())
    }

    /// As [`new`](Self::new), with a name or a priority for each job.
    pub fn with_options(spawner: Spawner, options: Builder) -> Self {
        Self { spawner, options, job: None }
    }

    /// Cancels the last job, discards its result, and starts `job`. A discarded panic goes to `on_failure`.
    #[track_caller]
    pub fn start(&mut self, job: impl Future<Output = T> + 'static) {
        self.cancel();
        self.job = Some(self.options.clone().spawn_on(&self.spawner, job));
    }

    /// Cancels the job, and empties the slot.
    pub fn cancel(&mut self) {
        if let Some(job) = self.job.take() {
            job.cancel();
        }
    }

    /// Whether the slot holds a job that has not finished.
    pub fn is_running(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.is_finished())
    }

    /// Takes the result of the latest job, if it has finished.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        self.job.take_if(|job| job.is_finished())?.try_join()
    }

    /// Waits for the result of the latest job. `None` if the slot is empty. Dropping the future leaves the job there.
    ///
    /// # Errors
    /// If the job was cancelled by anything but this slot, or failed.
    pub async fn join(&mut self) -> Option<Result<T, JoinError>> {
        let result = self.job.as_mut()?.await;
        self.job = None;
        Some(result)
    }
}

impl<T> Drop for Latest<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<T> fmt::Debug for Latest<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latest").field("job", &self.job).finish_non_exhaustive()
    }
}
