//! The executor as its host sees it, and its options.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::budget::{Budget, DEFAULT_REDUCTIONS_PER_TURN};
use super::error::JoinError;
use super::frames::Frames;
use super::inbox::{Inbox, WakeHook};
use super::join::JoinHandle;
use super::run_loop::{Deadline, RunLoop, SliceOptions, shutdown};
use super::sched::{
    FailureHook, Fiber, Handle, Host, HostClock, Kernel, Observation, Observer, Observers, Phase, RemoteHandle,
    context, print_failure,
};
use super::spawn::{SendSpawner, Spawner, Target};
use super::task::Task;
use super::types::{Counters, Priority, Status};
use crate::platform::unwind::Contained;
use crate::platform::{Alarm, Clock, DEFAULT_STACK_LIMIT, Instant, SystemClock};
use crate::util::boxing_if_large;

/// Runs fibers on the calling thread, a slice of time at a time.
///
/// ```
/// use fiberize::{Executor, Status, checkpoint};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let mut sum = executor.spawn(async {
///     let mut sum = 0;
///     for n in 0..1_000_000u64 {
///         sum += n;
///         checkpoint().await;
///     }
///     sum
/// });
/// while executor.run_for(Duration::from_millis(4)) == Status::OutOfTime {
///     // Draw a frame, read input.
/// }
/// assert_eq!(sum.try_join().unwrap().unwrap(), 499_999_500_000);
/// ```
///
/// Dropping it cancels every fiber and runs their destructors, and no deadline bounds that.
pub struct Executor {
    pub(super) run_loop: RunLoop,
    /// The options of the host's own calls, which change once it begins the frames itself.
    slice_options: SliceOptions,
}

impl Executor {
    /// An executor with the default options.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Options for an executor.
    pub fn builder() -> ExecutorBuilder {
        ExecutorBuilder::default()
    }

    /// Starts a root fiber. It takes its first step in a later slice.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, fiber: F) -> JoinHandle<F::Output> {
        boxing_if_large!(fiber: F => self.spawner().spawn(fiber))
    }

    /// As [`spawn`](Self::spawn), but dropping the [`Task`] cancels the fiber, on whichever thread that happens.
    #[track_caller]
    pub fn spawn_task<F: Future<Output: Send> + 'static>(&self, fiber: F) -> Task<F::Output> {
        boxing_if_large!(fiber: F => self.spawner().spawn_task(fiber))
    }

    /// Starts root fibers from this thread, also while the executor is running.
    pub fn spawner(&self) -> Spawner {
        Spawner(Handle::new(self.run_loop.kernel.clone()))
    }

    /// Starts root fibers from any thread.
    pub fn send_spawner(&self) -> SendSpawner {
        SendSpawner(Target::One(RemoteHandle::new(&self.run_loop.kernel)))
    }

    /// Runs fibers until `deadline`, or until none can run. It never blocks.
    ///
    /// It returns by the deadline plus one step, a step being a fiber's code between two syscalls. It always makes
    /// progress, even if the deadline has passed.
    ///
    /// # Panics
    /// With the first panic of a hook, a clock, an observer or another crate's waker, once the slice is over. Nothing
    /// is lost, and the executor stays usable, as after [`Status::OutOfTime`]. A fiber's panic goes to its handle instead.
    pub fn run_until(&mut self, deadline: Instant) -> Status {
        self.run_loop.run_slice(Deadline::At(deadline), self.slice_options, None)
    }

    /// As [`run_until`](Self::run_until), with a deadline `budget` from now.
    ///
    /// # Panics
    /// As `run_until`.
    pub fn run_for(&mut self, budget: Duration) -> Status {
        self.run_loop.run_slice(Deadline::After(budget), self.slice_options, None)
    }

    /// Does the least that is progress: one step of one fiber, or a piece of the executor's own work.
    ///
    /// ```
    /// use fiberize::{Executor, Status, yield_now};
    ///
    /// let mut executor = Executor::new();
    /// executor.spawn(yield_now()).detach();
    /// assert_eq!([executor.step(), executor.step()], [Status::OutOfTime, Status::Done]);
    /// ```
    ///
    /// # Panics
    /// As [`run_until`](Self::run_until).
    pub fn step(&mut self) -> Status {
        self.run_for(Duration::ZERO)
    }

    /// Ends the waits of [`next_frame`](crate::host::next_frame), for a host that runs several slices in a frame.
    ///
    /// From the first call on, `run_until` and `run_for` begin no frame, and their [`Status`] says nothing of such waits.
    /// Ask [`wants_frame`](Self::wants_frame) instead.
    ///
    /// ```
    /// use fiberize::{Executor, host::next_frame};
    /// use std::time::Duration;
    ///
    /// let mut executor = Executor::new();
    /// executor.spawn(next_frame()).detach();
    /// for wants_another in [true, false] {
    ///     executor.begin_frame();
    ///     for _part_of_the_frame in 0..3 {
    ///         executor.run_for(Duration::from_secs(1));
    ///     }
    ///     assert_eq!(executor.wants_frame(), wants_another);
    /// }
    /// ```
    pub fn begin_frame(&mut self) {
        self.slice_options = SliceOptions::WITHOUT_FRAMES;
        self.run_loop.kernel.begin_frame();
    }

    /// Whether a fiber waits in [`next_frame`](crate::host::next_frame), or has yet to run since its frame began.
    pub fn wants_frame(&self) -> bool {
        let kernel = &self.run_loop.kernel;
        kernel.has_frame_waiters() || Priority::all().any(|priority| kernel.has_frame_work(priority))
    }

    /// How many fibers have not finished. One sent by a [`SendSpawner`] counts from the slice that receives it.
    pub fn fiber_count(&self) -> usize {
        self.run_loop.kernel.alive()
    }

    /// What the latest slice did.
    pub fn last_slice(&self) -> Counters {
        self.run_loop.last_slice
    }

    /// What all slices have done.
    pub fn totals(&self) -> Counters {
        self.run_loop.totals
    }
}

impl Default for Executor {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").field("fiber_count", &self.fiber_count()).finish_non_exhaustive()
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let kernel = &self.run_loop.kernel;
        kernel.close();
        shutdown(kernel);
        context::deregister(kernel);
        kernel.observers.dismiss();
        // The hook may own a spawner, and so the kernel. It is kept only if a handle may yet need it.
        let has_unread_failure = kernel.records.all().iter().any(|fiber| fiber.has_failed());
        if !has_unread_failure && let Ok(mut hook) = kernel.host.on_failure.try_borrow_mut() {
            let _dropped_once_it_is_free = std::mem::replace(&mut *hook, Contained::new(Box::new(print_failure)));
            drop(hook);
        }
    }
}

/// Options for an [`Executor`].
///
/// ```
/// let executor = fiberize::Executor::builder()
///     .on_wake(|| println!("there is work: schedule a slice"))
///     .on_failure(|fiber, error| println!("{fiber}: {error}"))
///     .build();
/// ```
#[must_use = "call `build`"]
pub struct ExecutorBuilder {
    reductions_per_turn: u32,
    wants_alarm: bool,
    stack_limit: usize,
    clock: Option<Contained<Box<dyn Clock>>>,
    timer_clock: Option<Contained<Box<dyn Clock>>>,
    on_wake: Option<WakeHook>,
    on_failure: FailureHook,
    observers: Vec<Observer>,
}

impl Default for ExecutorBuilder {
    fn default() -> Self {
        Self {
            reductions_per_turn: DEFAULT_REDUCTIONS_PER_TURN,
            wants_alarm: true,
            stack_limit: DEFAULT_STACK_LIMIT,
            clock: None,
            timer_clock: None,
            on_wake: None,
            on_failure: Contained::new(Box::new(print_failure)),
            observers: Vec::new(),
        }
    }
}

impl ExecutorBuilder {
    /// Sets how many reductions a fiber may spend before it goes to the back of the queue. The default is 2,000.
    /// That is its *turn*, which also ends after 500 µs.
    ///
    /// # Panics
    /// If `reductions` is zero.
    #[track_caller]
    pub fn reductions_per_turn(self, reductions: u32) -> Self {
        assert!(reductions > 0, "a turn of zero reductions would let no fiber run; give at least 1");
        Self { reductions_per_turn: reductions, ..self }
    }

    /// Another name for [`reductions_per_turn`](Self::reductions_per_turn).
    ///
    /// # Panics
    /// If `reductions` is zero.
    #[track_caller]
    pub fn slice(self, reductions: u32) -> Self {
        self.reductions_per_turn(reductions)
    }

    /// Whether a background thread, shared by the process, guards the deadline against cheap steps that turn slow.
    /// It is on by default. Without it the clock is read at least every 32 steps, which bounds the overshoot.
    /// The same holds while the system's timers are late, on wasm, and with a replaced [`clock`](Self::clock).
    ///
    /// Turned off, no thread takes over the wakes of a semaphore or a promise when the host stops calling either.
    pub fn alarm(self, on: bool) -> Self {
        Self { wants_alarm: on, ..self }
    }

    /// How many bytes of native stack nested [`run_borrowed`](crate::run_borrowed) calls may use.
    /// The default is 512 KiB, and 32 KiB on wasm.
    pub fn stack_limit(self, bytes: usize) -> Self {
        Self { stack_limit: bytes, ..self }
    }

    /// Replaces the system's clock, for deadlines, turns and timers.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Some(Contained::new(Box::new(clock))), ..self }
    }

    /// Gives timers a clock of their own, such as game time, while deadlines and turns keep theirs.
    pub fn timer_clock(self, clock: impl Clock) -> Self {
        Self { timer_clock: Some(Contained::new(Box::new(clock))), ..self }
    }

    /// Called, from any thread, when an executor that is new, [`Waiting`](Status::Waiting) or
    /// [`Done`](Status::Done) gets work: once, until a slice has again ended that way. It should arrange for
    /// a slice and return, not run one. A driver such as `block_on` also calls it, if it leaves work or timers.
    pub fn on_wake(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_wake: Some(Contained::new(Box::new(hook))), ..self }
    }

    /// Called, on the executor's thread, for a failure that nothing else will see. The default prints the fiber's
    /// name and spawn site, and the failure, to standard error, or on the web to the console.
    pub fn on_failure(self, hook: impl FnMut(&Fiber, &JoinError) + 'static) -> Self {
        Self { on_failure: Contained::new(Box::new(hook)), ..self }
    }

    /// Adds an observer of every slice, turn and syscall. See [`inspect`](crate::inspect).
    ///
    /// An observed executor reads the clock three times a step. If an observer panics, the slice runs to its end, and
    /// then passes the panic on.
    pub fn observe(mut self, observer: impl FnMut(&Observation<'_>) + 'static) -> Self {
        self.observers.push(Contained::new(Box::new(observer)));
        self
    }

    /// Builds the executor, which belongs to the calling thread.
    pub fn build(self) -> Executor {
        let has_alarm = Alarm::EXISTS && self.wants_alarm && self.clock.is_none();
        let has_system_timers = self.clock.is_none() && self.timer_clock.is_none();
        let clock = HostClock::new(self.clock.unwrap_or_else(|| Contained::new(Box::new(SystemClock))));
        let (has_alarm, max_stride) =
            if self.observers.is_empty() { (has_alarm, clock.source.max_stride()) } else { (false, 1) };
        let budget = Budget::new(self.reductions_per_turn, has_alarm, max_stride, clock.latest());
        let observers = Observers::new(self.observers, clock.latest());
        let host = Host {
            phase: Cell::new(Phase::Asleep),
            clock,
            timer_clock: self.timer_clock.map(HostClock::new),
            has_system_timers,
            on_failure: RefCell::new(self.on_failure),
            stack_limit: self.stack_limit,
            may_use_threads: self.wants_alarm,
            is_simulated: Cell::new(false),
        };
        let kernel = context::register(|index| {
            Rc::new(Kernel::new(Arc::new(Inbox::new(self.on_wake, index)), host, budget, observers))
        });
        let slice_options = SliceOptions { frames: Frames::EachSlice, ..SliceOptions::USUAL };
        Executor { run_loop: RunLoop::new(kernel), slice_options }
    }
}

impl fmt::Debug for ExecutorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExecutorBuilder")
            .field("slice", &self.reductions_per_turn)
            .field("alarm", &self.wants_alarm)
            .field("stack_limit", &self.stack_limit)
            .finish_non_exhaustive()
    }
}
