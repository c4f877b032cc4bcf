use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking::Parker;

use super::pool::WorkerPool;
use super::{Cores, worker};
use crate::kernel::ext::Handle;
use crate::platform::{DEFAULT_STACK_LIMIT, Lock, mpsc, spawn_thread, unwind};
use crate::{Executor, ExecutorBuilder, SendSpawner};

/// A simulation must not depend on the machine.
const SIMULATED_CORES: usize = 2;
/// What a core's stack has by default besides its executor's `stack_limit`. With the default limit, that makes 2 MiB.
const STACK_BESIDES_LIMIT: usize = 1536 << 10;
/// Deep calls use some of the stack whatever the `stack_limit` is.
const SMALLEST_STACK: usize = 256 << 10;

type Options = Arc<dyn Fn(usize, ExecutorBuilder) -> ExecutorBuilder + Send + Sync>;
type Around = Arc<dyn Fn(usize, &mut dyn FnMut()) + Send + Sync>;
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
    stack_size: Option<usize>,
    setup: Setup,
}

/// What each core's thread does before its loop.
#[derive(Clone)]
struct Setup {
    options: Options,
    around: Around,
    pin: Pin,
}

/// Why a core's thread has ended without running its loop.
enum NotStarted {
    Failed(io::Error),
    /// Its executor has this `stack_limit`, for which its stack is too small.
    StackLimit(usize),
}

impl Default for CoresBuilder {
    fn default() -> Self {
        let setup =
            Setup { options: Arc::new(|_, options| options), around: Arc::new(|_, run| run()), pin: |_| Ok(()) };
        Self { threads: None, name: "fiberize".into(), stack_size: None, setup }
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
    ///
    /// If it raises the [`stack_limit`](ExecutorBuilder::stack_limit) and no [`stack_size`](Self::stack_size) is set, that
    /// thread ends, and it is called again on one with a larger stack.
    pub fn executor(self, adjust: impl Fn(usize, ExecutorBuilder) -> ExecutorBuilder + Send + Sync + 'static) -> Self {
        Self { setup: Setup { options: Arc::new(adjust), ..self.setup }, ..self }
    }

    /// How many bytes of stack each thread has. The default is its executor's `stack_limit` plus 1.5 MiB.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: Some(bytes), ..self }
    }

    /// Wraps the life of each core. `hook` is called on the core's thread, with its index and a function that it must call
    /// once, and that returns when the core has stopped. If [`executor`](Self::executor) needs a larger stack, that function
    /// returns at once, and `hook` is called again on the new thread.
    ///
    /// Cores that enter a tokio runtime can use its sockets and timers, which that runtime's own threads then drive. Use
    /// `enter`: inside `block_on`, the cores would need the feature `tokio` to lift that task's budget.
    ///
    /// ```
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// let handle = runtime.handle().clone();
    /// let cores = fiberize::cores::Cores::builder().around_thread(move |_, run| {
    ///     let _entered = handle.enter();
    ///     run();
    /// });
    /// cores.build()?.block_on(async || tokio::net::TcpListener::bind("127.0.0.1:0").await.map(drop))?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn around_thread(self, hook: impl Fn(usize, &mut dyn FnMut()) + Send + Sync + 'static) -> Self {
        Self { setup: Setup { around: Arc::new(hook), ..self.setup }, ..self }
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
        if cfg!(target_vendor = "apple") { self } else { Self { setup: Setup { pin, ..self.setup }, ..self } }
    }

    /// Starts the threads, and waits until each has its executor.
    ///
    /// # Errors
    /// For zero threads, a name with a NUL in it, a `stack_size` under 256 KiB or twice the `stack_limit`, or a
    /// thread that cannot be started, pinned or given its options.
    /// Those that had started are then stopped.
    pub fn build(self) -> io::Result<Cores> {
        if self.threads == Some(0) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "zero threads could run nothing; give at least 1"));
        }
        if let Some(size) = self.stack_size.filter(|&size| size < SMALLEST_STACK) {
            let text = format!("a `stack_size` of {size} bytes would overflow; give at least {SMALLEST_STACK}");
            return Err(io::Error::new(ErrorKind::InvalidInput, text));
        }
        if self.name.contains('\0') {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a thread's name cannot contain NUL"));
        }
        if let Some(simulator) = Handle::simulator() {
            return Ok(Cores::simulated(self.threads.unwrap_or(SIMULATED_CORES), simulator));
        }
        let count = self.threads.map_or_else(|| std::thread::available_parallelism().map(usize::from), Ok)?;
        let parkers: Vec<_> = (0..count).map(|_| Parker::new()).collect();
        let pool = Arc::new(WorkerPool::new(parkers.iter().map(Parker::unparker)));
        let mut cores = Cores { pool, threads: Vec::new(), spawners: Vec::new(), simulated: None };
        let mut stack_limit = DEFAULT_STACK_LIMIT;
        for (index, parker) in parkers.into_iter().enumerate() {
            let parker = Arc::new(Lock::new(Some(parker)));
            loop {
                let size = self.stack_size.unwrap_or(stack_limit.saturating_add(STACK_BESIDES_LIMIT));
                let most_limit = self.stack_size.map_or(stack_limit, |size| size / 2);
                let (report, started) = mpsc::channel();
                let (setup, pool, parker) = (self.setup.clone(), cores.pool.clone(), parker.clone());
                let run = move || setup.run(&pool, index, &parker, most_limit, &report);
                let thread = spawn_thread(format!("{}-{index}", self.name), size, run)?;
                match started.recv().expect("each thread reports how its start went") {
                    Ok(spawner) => {
                        cores.threads.push(thread);
                        break cores.spawners.push(spawner);
                    }
                    Err(not_started) => {
                        _ = thread.join();
                        stack_limit = self.limit_to_retry_with(not_started)?;
                    }
                }
            }
        }
        Ok(cores)
    }

    fn limit_to_retry_with(&self, not_started: NotStarted) -> io::Result<usize> {
        match (not_started, self.stack_size) {
            (NotStarted::Failed(error), _) => Err(error),
            (NotStarted::StackLimit(limit), None) => Ok(limit),
            (NotStarted::StackLimit(limit), Some(size)) => Err(io::Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "a `stack_size` of {size} could overflow with a `stack_limit` of {limit}; give at least twice that"
                ),
            )),
        }
    }
}

impl Setup {
    /// The whole life of a core's thread. It reports once, and runs the core only if the `stack_limit` is at most `most_limit`.
    fn run(
        &self,
        pool: &Arc<WorkerPool>,
        index: usize,
        parker: &Lock<Option<Parker>>,
        most_limit: usize,
        report: &mpsc::Sender<Result<SendSpawner, NotStarted>>,
    ) {
        let mut has_run = false;
        let mut run = || {
            assert!(!std::mem::replace(&mut has_run, true), "the hook of `around_thread` ran its core twice");
            match self.build_executor(index, most_limit) {
                Ok(executor) => {
                    let parker = parker.lock().take().expect("one thread runs each core");
                    pool.cores[index].handle.get_or_init(|| Handle::of(&executor.spawner()).remote());
                    _ = report.send(Ok(executor.send_spawner()));
                    worker::work(pool, index, &parker, executor);
                }
                Err(not_started) => _ = report.send(Err(not_started)),
            }
        };
        unwind::ignore(|| (self.around)(index, &mut run));
        if !has_run {
            let error = io::Error::other(format!(
                "the hook of `around_thread` panicked or returned without running core {index}"
            ));
            _ = report.send(Err(NotStarted::Failed(error)));
        }
    }

    fn build_executor(&self, index: usize, most_limit: usize) -> Result<Executor, NotStarted> {
        let mut built = Err(io::Error::other("a core's options panicked"));
        unwind::ignore(|| built = (self.pin)(index).map(|()| (self.options)(index, Executor::builder()).build()));
        let executor = built.map_err(NotStarted::Failed)?;
        let limit = Handle::of(&executor.spawner()).stack_limit();
        if limit > most_limit { Err(NotStarted::StackLimit(limit)) } else { Ok(executor) }
    }
}

impl fmt::Debug for CoresBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoresBuilder").field("threads", &self.threads).field("name", &self.name).finish_non_exhaustive()
    }
}
