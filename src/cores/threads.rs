//! The threads behind [`Cores`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};

use super::CoresBuilder;
use super::placement::{BehindEarlierWork, Placement};
use super::pool::{self, WorkerPool};
use crate::inspect::{Snapshot, State};
use crate::kernel::ext::{CoreMaker, Handle, Placer, RemoteHandle};
use crate::platform::JoinHandle;
use crate::{Builder, JoinError, Priority, SendHandle, SendSpawner};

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
    pub(super) simulated: Option<Simulated>,
}

pub(super) struct Simulated {
    any_core: SendSpawner,
    /// Whether each core has an executor, and does not share the simulator's first.
    are_apart: bool,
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

    /// Places each spawn as [`spawn`](Self::spawn) does. An actor goes to a core that has few fibers and is not
    /// held up in a long step, and stays there.
    pub fn spawner(&self) -> SendSpawner {
        if let Some(simulated) = &self.simulated {
            return simulated.any_core.clone();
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
        let spawners = match &self.simulated {
            Some(Simulated { are_apart: true, .. }) => self.spawners.clone(),
            Some(_) => vec![self.spawner()],
            None => self.pool.cores.iter().map(in_order).collect(),
        };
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

    /// Cancels every fiber, and has each core end once its own have finished.
    pub(super) fn tell_to_stop(&self) {
        self.pool.is_stopping.store(true, Relaxed);
        for core in &self.pool.cores {
            _ = core.unparker.unpark();
        }
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.simulated.is_some()
    }

    pub(super) fn simulated(count: usize, here: SendSpawner) -> Self {
        let apart = Handle::active().and_then(|at| at.local::<CoreMaker>().get()?(count));
        let are_apart = apart.is_some();
        let (spawners, any_core) = apart.unwrap_or_else(|| (vec![here.clone(); count], here));
        let pool = Arc::new(WorkerPool::new(std::iter::empty()));
        Self { pool, threads: Vec::new(), spawners, simulated: Some(Simulated { any_core, are_apart }) }
    }

    pub(super) fn own_index(&self) -> Option<usize> {
        self.pool.cores.iter().position(|core| core.handle.get().is_some_and(RemoteHandle::is_here))
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        if let Some(Simulated { are_apart: true, .. }) = self.simulated {
            for core in &self.spawners {
                core.offer(Priority::High, Box::new(Handle::cancel_all));
            }
        }
        self.tell_to_stop();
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
