use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking::Parker;

use super::pool::WorkerPool;
use super::{Cores, worker};
use crate::kernel::ext::Handle;
use crate::platform::{mpsc, spawn_thread, unwind};
use crate::{Executor, ExecutorBuilder};

/// A simulation must not depend on the machine.
const SIMULATED_CORES: usize = 2;

type Options = Arc<dyn Fn(usize, ExecutorBuilder) -> ExecutorBuilder + Send + Sync>;
type Pin = fn(usize) -> io::Result<()>;

/// Options for [`Cores`].
///
/// ```
/// use fiberize::{cores::Cores, inspect::Trace};
///
/// let trace = Trace::new(100_000);
/// let shared = trace.clone();
/// let cores = Cores::builder().name("physics").executor(move |_, options| options.observe(shared.recorder())).build()?;
/// # std::io::Result::Ok(())
/// ```
#[must_use = "call `build`"]
pub struct CoresBuilder {
    threads: Option<usize>,
    name: String,
    options: Options,
    pin: Pin,
}

impl Default for CoresBuilder {
    fn default() -> Self {
        Self { threads: None, name: "fiberize".into(), options: Arc::new(|_, options| options), pin: |_| Ok(()) }
    }
}

impl CoresBuilder {
    /// The default is [`std::thread::available_parallelism`], which respects affinity and cgroup limits.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// The threads are called `name-0`, `name-1` and so on. The default is `fiberize`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets each executor's options and hooks. It is called on the core's own thread, with its index.
    pub fn executor(self, adjust: impl Fn(usize, ExecutorBuilder) -> ExecutorBuilder + Send + Sync + 'static) -> Self {
        Self { options: Arc::new(adjust), ..self }
    }

    /// Pins the threads, in turn, to the processors that the process may use. It needs the feature `pinning`.
    ///
    /// On macOS, which has no pinning, the threads run unpinned.
    #[cfg(feature = "pinning")]
    pub fn pinned(self) -> Self {
        let pin = |index: usize| {
            let processors = core_affinity::get_core_ids().unwrap_or_default();
            let is_pinned = processors.iter().cycle().nth(index).is_some_and(|&id| core_affinity::set_for_current(id));
            is_pinned.then_some(()).ok_or_else(|| io::Error::other("the system refused to pin a thread"))
        };
        if cfg!(target_vendor = "apple") { self } else { Self { pin, ..self } }
    }

    /// Starts the threads, and waits until each has its executor.
    ///
    /// # Errors
    /// For zero threads, a name with a NUL in it, or a thread that cannot be started, pinned or given its options.
    /// Those that had started are then stopped.
    pub fn build(self) -> io::Result<Cores> {
        if self.threads == Some(0) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "zero threads could run nothing; give at least 1"));
        }
        if self.name.contains('\0') {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a thread's name cannot contain NUL"));
        }
        if let Some(simulator) = Handle::simulator() {
            let spawners = vec![simulator; self.threads.unwrap_or(SIMULATED_CORES)];
            return Ok(Cores { pool: Arc::new(WorkerPool::new(std::iter::empty())), threads: Vec::new(), spawners });
        }
        let count = self.threads.map_or_else(|| std::thread::available_parallelism().map(usize::from), Ok)?;
        let parkers: Vec<_> = (0..count).map(|_| Parker::new()).collect();
        let pool = Arc::new(WorkerPool::new(parkers.iter().map(Parker::unparker)));
        let mut cores = Cores { pool, threads: Vec::new(), spawners: Vec::new() };
        for (index, parker) in parkers.into_iter().enumerate() {
            let pool = cores.pool.clone();
            let options = self.options.clone();
            let pin = self.pin;
            let (report, started) = mpsc::channel();
            let run = move || {
                let mut built = Err(io::Error::other("a core's options panicked"));
                unwind::ignore(|| built = pin(index).map(|()| options(index, Executor::builder()).build()));
                match built {
                    Ok(executor) => {
                        pool.cores[index].handle.get_or_init(|| Handle::of(&executor.spawner()).remote());
                        _ = report.send(Ok(executor.send_spawner()));
                        worker::work(&pool, index, &parker, executor);
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            };
            cores.threads.push(spawn_thread(format!("{}-{index}", self.name), run)?);
            cores.spawners.push(started.recv().expect("each thread reports how its start went")?);
        }
        Ok(cores)
    }
}

impl fmt::Debug for CoresBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoresBuilder").field("threads", &self.threads).field("name", &self.name).finish_non_exhaustive()
    }
}
