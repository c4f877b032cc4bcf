use std::fmt;

use super::Progress;
use crate::util::boxing_if_large;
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
///
/// A host that runs each frame can state what it wants with [`start_if_changed`](Self::start_if_changed), and need not
/// track changes itself. While a slider is dragged that would cancel every job before its end, so have the slot
/// [`finish_first`](Self::finish_first):
///
/// ```
/// use fiberize::{Executor, compute::Latest, yield_now};
///
/// let mut executor = Executor::new();
/// let mut preview = Latest::new(executor.spawner()).with_key::<u32>().with_progress::<u32>().finish_first();
/// let mut shown = Vec::new();
/// for frame in 0..20 {
///     let slider = frame.min(10);
///     preview.start_if_changed(slider, |&radius, progress| async move {
///         for percent in [25, 50, 75] {
///             progress.set(percent);
///             yield_now().await;
///         }
///         radius
///     });
///     executor.step();
///     shown.extend(preview.try_join().map(Result::unwrap));
///     println!("{}%", preview.progress().get());
/// }
/// assert_eq!(shown, [0, 3, 7, 10]);
/// ```
pub struct Latest<T, K = (), P = ()> {
    spawner: Spawner,
    options: Builder,
    finishes_first: bool,
    job: Option<JoinHandle<T>>,
    /// The progress of the job that was started last. Each has its own, which an earlier one cannot overwrite.
    progress: Progress<P>,
    /// The key of the job that was asked for last, if it had one.
    key: Option<K>,
    /// The newest job that has been asked for while another must finish first.
    next: Option<Queued<T, P>>,
}

type Spawn<T> = Box<dyn FnOnce(Builder, &Spawner) -> JoinHandle<T>>;

struct Queued<T, P> {
    spawn: Spawn<T>,
    progress: Progress<P>,
}

impl<T> Latest<T> {
    /// Makes an empty slot, whose jobs are root fibers of `spawner`'s executor.
    pub fn new(spawner: Spawner) -> Self {
        Self::with_options(spawner, Builder::new())
    }

    /// As [`new`](Self::new), with a name or a priority for each job.
    pub fn with_options(spawner: Spawner, options: Builder) -> Self {
        Self::empty(spawner, options, false)
    }
}

impl<T, K, P: Default> Latest<T, K, P> {
    fn empty(spawner: Spawner, options: Builder, finishes_first: bool) -> Self {
        Self { spawner, options, finishes_first, job: None, progress: Progress::default(), key: None, next: None }
    }

    /// Makes an empty slot like this one, whose jobs have keys of type `Key`.
    pub fn with_key<Key>(self) -> Latest<T, Key, P> {
        Latest::empty(self.spawner.clone(), self.options.clone(), self.finishes_first)
    }

    /// Makes an empty slot like this one, whose jobs publish a `Value` as their progress.
    pub fn with_progress<Value: Default>(self) -> Latest<T, K, Value> {
        Latest::empty(self.spawner.clone(), self.options.clone(), self.finishes_first)
    }

    /// Lets a job finish when another is started. Only the newest of those waits, and it begins when the earlier one's
    /// result is taken. So results keep coming, however fast the input changes.
    #[must_use]
    pub fn finish_first(mut self) -> Self {
        self.finishes_first = true;
        self
    }

    /// Cancels the last job, discards its result, and starts `job`. A discarded panic goes to `on_failure`.
    #[track_caller]
    pub fn start<F: Future<Output = T> + 'static>(&mut self, job: F) {
        self.key = None;
        boxing_if_large!(job: F => self.start_or_queue(job, Progress::default()));
    }

    /// As [`start`](Self::start), for a job that publishes its [`progress`](Self::progress).
    #[track_caller]
    pub fn start_with_progress<F: Future<Output = T> + 'static>(&mut self, job: impl FnOnce(Progress<P>) -> F) {
        self.key = None;
        let progress = Progress::default();
        let job = job(progress.clone());
        boxing_if_large!(job: F => self.start_or_queue(job, progress));
    }

    /// As [`start_with_progress`](Self::start_with_progress), unless the job that was asked for last had an equal `key`.
    /// That holds also once it has finished. Returns whether it has called `job`.
    ///
    /// Name the type of the key first, with [`with_key`](Self::with_key).
    #[track_caller]
    pub fn start_if_changed<F>(&mut self, key: K, job: impl FnOnce(&K, Progress<P>) -> F) -> bool
    where
        F: Future<Output = T> + 'static,
        K: PartialEq,
    {
        if self.key.as_ref() == Some(&key) {
            return false;
        }
        self.start_with_progress(|progress| job(&key, progress));
        self.key = Some(key);
        true
    }
}

impl<T, K, P> Latest<T, K, P> {
    #[track_caller]
    fn start_or_queue(&mut self, job: impl Future<Output = T> + 'static, progress: Progress<P>) {
        if self.finishes_first && self.job.is_some() {
            let spawn = Box::new(move |options: Builder, at: &Spawner| options.spawn_on(at, job));
            self.next = Some(Queued { spawn, progress });
            return;
        }
        self.cancel_job();
        self.job = Some(self.options.clone().spawn_on(&self.spawner, job));
        self.progress = progress;
    }

    fn start_queued(&mut self) {
        if let Some(Queued { spawn, progress }) = self.next.take() {
            self.job = Some(spawn(self.options.clone(), &self.spawner));
            self.progress = progress;
        }
    }

    fn cancel_job(&mut self) {
        if let Some(job) = self.job.take() {
            job.cancel();
        }
    }

    /// Cancels the job, and empties the slot. It also forgets the key, and a job that waits.
    pub fn cancel(&mut self) {
        self.key = None;
        self.next = None;
        self.cancel_job();
    }

    /// Whether the slot holds a job that has not finished.
    pub fn is_running(&self) -> bool {
        self.next.is_some() || self.job.as_ref().is_some_and(|job| !job.is_finished())
    }

    /// The progress of the job that began last. It starts from the default for each job, and stays after the job's end.
    pub fn progress(&self) -> &Progress<P> {
        &self.progress
    }

    /// Takes the result of the job, if it has finished.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        let result = self.job.take_if(|job| job.is_finished())?.try_join()?;
        self.after_job(&result);
        Some(result)
    }

    fn after_job(&mut self, result: &Result<T, JoinError>) {
        // A job that something else has cancelled, such as its group, is still wanted if it is asked for again.
        if self.next.is_none() && result.as_ref().is_err_and(JoinError::is_cancelled) {
            self.key = None;
        }
        self.start_queued();
    }

    /// Waits for the result of the job. `None` if the slot is empty. Dropping the future leaves the job there.
    ///
    /// # Errors
    /// If the job was cancelled by anything but this slot, or failed.
    pub async fn join(&mut self) -> Option<Result<T, JoinError>> {
        let result = self.job.as_mut()?.await;
        self.job = None;
        self.after_job(&result);
        Some(result)
    }
}

impl<T, K, P> Drop for Latest<T, K, P> {
    fn drop(&mut self) {
        self.cancel_job();
    }
}

impl<T, K, P> fmt::Debug for Latest<T, K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latest").field("job", &self.job).finish_non_exhaustive()
    }
}
