//! The threads behind [`Cores`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use super::CoresBuilder;
use super::pool::{self, BehindEarlierWork, Placement, WorkerPool};
use crate::inspect::{Snapshot, State};
use crate::kernel::ext::{Handle, Placer, RemoteHandle};
use crate::platform::{JoinHandle, mpsc, receive_within};
use crate::{Builder, Instant, JoinError, Priority, SendHandle, SendSpawner};

/// How often a shutdown asks the cores whether they are done.
const SHUTDOWN_POLL: Duration = Duration::from_millis(1);

/// A thread and an executor for each core. Not on wasm.
///
/// A host need never block on it: it can poll a [`SendHandle`], or await one from a fiber of its own.
/// Dropping it cancels its fibers, and waits until their destructors have run, children's first on whichever core.
/// One of its own fibers can drop it too, but does not wait.
///
/// ```
/// use fiberize::cores::Cores;
/// use std::time::Duration;
///
/// let cores = Cores::with_threads(2)?;
/// let mut answer = cores.spawn(async || 6 * 7);
/// println!("{}", fiberize::block_on(cores.snapshot())?);
/// cores.shutdown(Duration::from_secs(60))?;
/// assert_eq!(answer.try_join().unwrap()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cores {
    pub(super) pool: Arc<WorkerPool>,
    pub(super) threads: Vec<JoinHandle<()>>,
    pub(super) spawners: Vec<SendSpawner>,
}

impl Cores {
    /// One for each core that the process may use.
    ///
    /// # Errors
    /// If that is unknown, or a thread cannot be started.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts `count` threads, however many cores the machine has.
    ///
    /// # Errors
    /// If `count` is zero, or a thread cannot be started.
    pub fn with_threads(count: usize) -> io::Result<Self> {
        Self::builder().threads(count).build()
    }

    /// Options for the threads and their executors.
    pub fn builder() -> CoresBuilder {
        CoresBuilder::default()
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.spawners.len()
    }

    /// Starts a root fiber on a lightly loaded core, or on an idle one that gets to it first.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(&self, body: impl AsyncFnOnce() -> T + Send + 'static) -> SendHandle<T> {
        self.spawner().spawn(body)
    }

    /// As [`spawn`](Self::spawn), and blocks this thread until the result is there.
    ///
    /// # Panics
    /// With the fiber's panic, if it is cancelled, or if this is the thread of one of these cores.
    #[track_caller]
    pub fn block_on<T: Send + 'static>(&self, body: impl AsyncFnOnce() -> T + Send + 'static) -> T {
        assert!(
            self.own_index().is_none() && !self.is_simulated(),
            "`Cores::block_on` would block one of its own cores; await `spawn` instead"
        );
        match crate::block_on(self.spawn(body)) {
            Ok(output) => output,
            Err(JoinError::Panicked(panic)) => std::panic::resume_unwind(panic.into_payload()),
            Err(error) => panic!("`block_on` has no result to give: {error}; use `spawn`, and join the handle"),
        }
    }

    /// Places each spawn as [`spawn`](Self::spawn) does. An actor stays where it is placed.
    pub fn spawner(&self) -> SendSpawner {
        if self.is_simulated() {
            return self.spawners[0].clone();
        }
        Placement(self.pool.clone()).into_spawner()
    }

    /// Places each spawn on one core, from which it is not stolen. `None` if there are not so many.
    pub fn core(&self, index: usize) -> Option<SendSpawner> {
        self.spawners.get(index).cloned()
    }

    /// The fibers of every core, each core's as they were between two of its turns.
    pub fn snapshot(&self) -> SendHandle<Snapshot> {
        let options = || Builder::new().name("snapshot").priority(Priority::High);
        let in_order = |core: &pool::Core| BehindEarlierWork(core.handle().clone()).into_spawner();
        let spawners =
            if self.is_simulated() { vec![self.spawner()] } else { self.pool.cores.iter().map(in_order).collect() };
        options().spawn_via(&spawners[0].clone(), async move || {
            let mut whole = crate::spawner().snapshot();
            let me = crate::current().id();
            whole.fibers.retain(|fiber| fiber.id != me);
            for core in &spawners[1..] {
                let part = options().spawn_via(core, async || crate::spawner().snapshot()).await;
                whole.fibers.extend(
                    part.into_iter().flat_map(|part| part.fibers).filter(|fiber| fiber.state != State::Running),
                );
            }
            whole
        })
    }

    /// Blocks until every fiber has finished, or `limit` has passed, and then drops the cores. Stop actors first: one
    /// that only waits for mail has not finished. A host that must not block can call this from a thread of its own.
    ///
    /// # Errors
    /// If the time ran out, and so fibers were cancelled.
    ///
    /// # Panics
    /// On the thread of one of these cores, or under the [simulator](crate::sim), since it would wait for itself.
    #[track_caller]
    pub fn shutdown(self, limit: Duration) -> Result<(), Unfinished> {
        assert!(!self.is_simulated(), "`Cores::shutdown` would block the simulator; await the fibers' handles instead");
        assert!(
            self.own_index().is_none(),
            "`Cores::shutdown` would wait for its own caller; call it from another thread"
        );
        let began = Instant::now();
        let left = || limit.saturating_sub(began.elapsed());
        // A fiber may start another on a core that has been asked already, so the answer must be the same twice.
        let mut earlier = None;
        loop {
            let counts = self.fiber_counts(|| left().max(SHUTDOWN_POLL * 100)).ok_or(Unfinished(()))?;
            if counts.iter().any(|&(_, has_work)| has_work) {
                if left().is_zero() {
                    return Err(Unfinished(()));
                }
                std::thread::sleep(SHUTDOWN_POLL.min(left()));
            } else if earlier.replace(counts.clone()) == Some(counts) {
                return Ok(());
            }
        }
    }

    /// Asks each core how many fibers it has ever started, and whether it has work. It gives `None` if one does not
    /// answer in time.
    fn fiber_counts(&self, patience: impl Fn() -> Duration) -> Option<Vec<(u64, bool)>> {
        let ask = |core: &pool::Core| {
            let (answer, answers) = mpsc::channel();
            let count = Box::new(move |executor: &Handle| _ = answer.send((executor.spawned(), !executor.is_done())));
            BehindEarlierWork(core.handle().clone()).offer(Priority::High, count);
            receive_within(&answers, patience())
        };
        self.pool.cores.iter().map(ask).collect()
    }

    fn is_simulated(&self) -> bool {
        self.pool.cores.is_empty()
    }

    fn own_index(&self) -> Option<usize> {
        self.pool.cores.iter().position(|core| core.handle.get().is_some_and(RemoteHandle::is_here))
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        self.pool.is_stopping.store(true, Relaxed);
        for core in &self.pool.cores {
            _ = core.unparker.unpark();
        }
        // One of these cores cannot wait for the others, which may be waiting for a fork that it has taken.
        if self.own_index().is_none() {
            for thread in self.threads.drain(..) {
                _ = thread.join();
            }
        }
    }
}

impl fmt::Debug for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cores").field("count", &self.count()).finish_non_exhaustive()
    }
}

/// The time given to [`Cores::shutdown`] ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unfinished(());

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fibers were still running when the time for the shutdown ran out, and were cancelled")
    }
}

impl std::error::Error for Unfinished {}
