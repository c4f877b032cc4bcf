//! All that the layers above `syscall` may use of the kernel besides the public API. `tests/layers` lists the names.
//!
//! | Name | Gives |
//! |---|---|
//! | [`Coop`] | charging a reduction, and labelling a wait |
//! | [`Handle`], [`RemoteHandle`], [`RemoteJob`] | an executor, from its own thread or from another |
//! | [`SpawnOptions`], [`ExitInfo`] | what [`Handle::spawn_with`] takes, and what it gives back at the end |
//! | [`Hooks`] | what [`Handle::spawn_with_hooks`] calls around each poll, and at the end |
//! | [`LocalFiber`], [`RemoteFiber`] | waking, cancelling and failing a fiber without allocating a `Fiber` |
//! | [`FiberSlot`], [`WeakFiber`] | waking a fiber of the same executor without counting a reference |
//! | [`Driver`], [`SliceOptions`], [`Runnable`], [`CoreMaker`] | running slices, for hosts and for the simulator |
//! | [`Placer`], [`ForkQueue`], [`Fork`] | placing and stealing work among several executors |
//! | [`defer`], [`defer_shared`], [`defer_async`] | long work, an item at a time between turns |
//! | [`Timer`], [`LateTimer`], [`PollScope`] | waiting for a time or a frame; keeping deep calls inside one poll |
//! | [`clone_waker`], [`catch_failure`] | keeping a waker cheaply; turning a panic into a `JoinError` |

use std::cell::OnceCell;
use std::rc::Rc;
use std::task::Waker;

use smallvec::SmallVec;

use super::error::JoinError;
use super::nested;
use super::sched::context::{self, START_A_FIBER};
use super::sched::{BoxedBody, Fiber, FiberRef, Kernel, PIECE, Requests, WeakRef, WithCallback, WithHooks};
#[cfg(not(target_family = "wasm"))]
use super::send_handle::SendHandle;
use super::snapshot::{FiberInfo, WakeSources};
use super::spawn::{SendSpawner, Spawner, Target};
use super::state::{Flags, Kind, Mark};
use super::types::{Call, FiberId, Priority};
use crate::platform::{Instant, StoredWaker, unwind};
use crate::util::boxing_if_large;
use crate::util::job;

pub use super::coop::Coop;
pub use super::driver::{Driver, Runnable};
pub use super::error::catch_failure;
pub use super::run_loop::SliceOptions;
pub use super::sched::{
    ExitInfo, FiberSlot, Fork, ForkQueue, Handle, Hooks, LateTimer, RemoteFiber, RemoteHandle, RemoteJob, SpawnOptions,
    WeakFiber,
};
pub use super::spawn::Placer;
pub use super::stack::PollScope;
pub use super::timer::Timer;

impl Handle {
    pub fn of(spawner: &Spawner) -> &Self {
        &spawner.0
    }

    /// The executor of the running fiber, through which fibers are started in that one's group.
    ///
    /// # Panics
    /// Outside a fiber, with a message made of `what` happened and the `remedy`.
    #[inline]
    #[track_caller]
    pub fn current(what: &str, remedy: &str) -> Self {
        let (kernel, fiber) = context::require_fiber(what, remedy);
        Self { group: kernel.group_of(fiber), kernel }
    }

    /// The executor whose slice is in progress, if there is one.
    pub fn active() -> Option<Self> {
        context::active().map(Self::new)
    }

    /// As [`defer`], on this executor, which need not be in a slice.
    pub fn defer(&self, job: job::Job) {
        self.kernel.defer(Self::current_priority(), job);
        self.kernel.tell_host();
    }

    /// As [`defer`], once the executor has nothing else to do, or has put `job` off for some hundreds of batches.
    pub fn defer_until_idle(&self, job: job::Job) {
        self.kernel.defer_until_idle(job);
    }

    /// Tells the ancestors of the running fiber, if there are any, that it has sent something out of their subtrees.
    #[inline(always)]
    pub fn note_hand_over_by_child() {
        if let Some(parent) = context::running().and_then(|fiber| fiber.parent()) {
            parent.note_hand_over();
        }
    }

    /// The highest priority of the fibers that are waiting for their turns.
    pub fn runnable_priority(&self) -> Option<Priority> {
        self.kernel.queue.with_fibers().iter().next()
    }

    /// The executor's one value of the type `T`, which it makes on first use.
    pub fn local<T: Default + 'static>(&self) -> Rc<T> {
        let mut locals = self.kernel.locals.borrow_mut();
        locals.iter().find_map(|local| local.clone().downcast().ok()).unwrap_or_else(|| {
            let local = Rc::<T>::default();
            locals.push(local.clone());
            local
        })
    }

    /// The priority of the running fiber or job, or `Normal` outside a slice.
    pub fn current_priority() -> Priority {
        context::active().map_or(Priority::Normal, |kernel| kernel.queue.serving())
    }

    /// Whether `waker` is the running fiber's own, and not a combinator's.
    pub fn wakes_running_fiber(waker: &Waker) -> bool {
        context::fiber_woken_by(waker).is_some()
    }

    /// Reads the clock that the executor's deadlines follow.
    pub fn now(&self) -> Instant {
        self.kernel.now()
    }

    /// Reads the clock that the running fiber's deadlines follow.
    pub fn read_clock() -> Instant {
        context::require_fiber("the clock was read", START_A_FIBER).0.now()
    }

    /// A spawner for the running executor, if that is a simulator's.
    pub fn simulator() -> Option<SendSpawner> {
        let kernel = context::active().filter(|kernel| kernel.host.is_simulated.get())?;
        Some(SendSpawner(Target::One(RemoteHandle::new(&kernel))))
    }

    /// Whether `fiber`, which is one of the running executor's, has been cancelled or has finished.
    pub fn is_cancelled(fiber: &Fiber) -> bool {
        let kernel = context::active().expect("it is called by a fiber");
        fiber.shared().resolve(&kernel).is_none_or(|fiber| fiber.is(Flags::CANCELLED))
    }

    /// As [`Fiber::is_finished`], but a simulator does not count it as a look at the fiber.
    pub fn has_finished(fiber: &Fiber) -> bool {
        fiber.shared().is_finished()
    }

    /// Tells apart the groups of one executor, each of which has its own time.
    pub fn group_index(&self) -> Option<usize> {
        self.group.as_ref().map(|group| group.index)
    }

    pub fn into_spawner(self) -> Spawner {
        Spawner(self)
    }

    /// Whether `other` is the same executor.
    #[inline]
    pub fn is(&self, other: &RemoteHandle) -> bool {
        other.is(&self.kernel)
    }

    #[inline]
    pub fn remote(&self) -> RemoteHandle {
        RemoteHandle::new(&self.kernel)
    }

    /// Starts a root fiber, and has `on_exit` called between turns once it has finished. Outside a slice, the caller
    /// must then call `announce_spawn`.
    #[inline]
    pub fn spawn_with<T, F: Future<Output = T> + 'static>(
        &self,
        options: SpawnOptions,
        future: F,
        on_exit: impl FnOnce(Result<T, JoinError>, ExitInfo) + 'static,
    ) -> LocalFiber {
        let parent = self.parent_of_new();
        let fiber = boxing_if_large!(future: F => self.kernel.spawn_with_callback(future, on_exit, options, parent));
        LocalFiber { kernel: self.kernel.clone(), fiber: self.kernel.records.downgrade(fiber) }
    }

    /// As `spawn_with`, for a fiber that is polled through `hooks` and is put in `slot`, which must be this executor's.
    /// Snapshots show it as an actor's. The scheduler treats it as any other.
    #[inline(always)]
    pub fn spawn_with_hooks<F: Future + 'static>(
        &self,
        mut options: SpawnOptions,
        future: F,
        hooks: impl Hooks<Output = F::Output> + 'static,
        slot: &FiberSlot,
    ) {
        let body = boxing_if_large!(future: F => BoxedBody::new(WithHooks::new(future, hooks)));
        let fiber = self.kernel.spawn(Kind::WithCallback, Some(body), &mut options, self.parent_of_new());
        fiber.state.mark(Mark::Actor, true);
        slot.fill(&self.kernel, fiber);
    }

    /// As `spawn_with`, for a child of the running fiber, which takes its first turn at once if it can. Returns the child unless
    /// it has finished, and so `on_exit` has been called.
    #[inline]
    pub fn run_child_with<T, F: Future<Output = T> + 'static>(
        options: SpawnOptions,
        make: impl FnOnce() -> F,
        on_exit: impl FnOnce(Result<T, JoinError>, ExitInfo) + 'static,
    ) -> Option<LocalFiber> {
        // The copies that a debug build makes of a large future must have left the stack before its turn.
        let make_body = || {
            let future = make();
            boxing_if_large!(future: F => BoxedBody::new(WithCallback::new(future, on_exit)))
        };
        let body = make_body();
        let (kernel, parent) = context::require_fiber("a child was started", START_A_FIBER);
        let fiber = nested::spawn_and_try_run(&kernel, parent, options, body)?;
        Some(LocalFiber { kernel, fiber })
    }

    /// Makes a handle that no fiber is behind, and the function with which any thread gives it its output.
    #[cfg(not(target_family = "wasm"))]
    pub fn handle_for_thread<T: Send + 'static>() -> (SendHandle<T>, impl FnOnce(T) + Send) {
        let (handle, mut sender) = SendHandle::new();
        (handle, move |output| sender.deliver(Ok(output), None))
    }

    /// Installs the queue from which other executors steal forks. Panics if one is installed.
    pub fn install_fork_queue(&self, queue: impl ForkQueue + 'static) {
        self.kernel.forks.install(Box::new(queue));
    }

    /// How much native stack the executor lets nested calls use.
    #[cfg(not(target_family = "wasm"))]
    pub fn stack_limit(&self) -> usize {
        self.kernel.host.stack_limit
    }

    /// How many fibers the executor has ever started.
    #[cfg(not(target_family = "wasm"))]
    pub fn spawned(&self) -> u64 {
        self.kernel.spawned()
    }

    /// Whether the executor has neither a fiber nor deferred work.
    pub fn is_done(&self) -> bool {
        self.kernel.alive() == 0 && !self.kernel.has_deferred_work()
    }

    /// Cancels the executor's fibers, and every one that is spawned on it from now on.
    pub fn cancel_all(&self) {
        self.kernel.cancel_all();
    }

    /// Describes the executor's unfinished fibers, and reads its timers' clock.
    pub fn snapshot(&self) -> (Vec<FiberInfo>, Instant) {
        (self.kernel.snapshot(), self.kernel.timer_now())
    }
}

impl FiberSlot {
    /// The fiber, finished or not, if it has been started and this is its thread.
    pub fn local(&self) -> Option<LocalFiber> {
        let kernel = self.executor().kernel()?;
        Some(LocalFiber { fiber: self.fiber_on(&kernel)?, kernel })
    }
}

/// A fiber, finished or not, as code on its own thread holds it. Unlike a `Fiber` or a waker, it allocates nothing.
#[derive(Clone)]
pub struct LocalFiber {
    kernel: Rc<Kernel>,
    fiber: WeakRef,
}

impl LocalFiber {
    /// Cancels the running fiber's children, if it has any, by cancelling that fiber.
    #[inline]
    pub fn cancel_children_of_running() {
        context::with_running(|kernel, fiber| {
            if fiber.has_children() {
                kernel.cancel(fiber);
            }
        });
    }

    /// Calls `end` if no other fiber can tell the end of the running fiber's body from the end of that fiber: it has no
    /// children, has not been cancelled, and is not simulated. If `end` returns true, so does this, and the fiber's
    /// [`Hooks::on_exit`] is not called.
    #[inline(always)]
    pub fn try_end_running_early(end: impl FnOnce() -> bool) -> bool {
        let try_end = |kernel: &Rc<Kernel>, fiber: FiberRef| {
            let has_ended =
                !fiber.has_children() && !fiber.is(Flags::CANCELLED) && !kernel.host.is_simulated.get() && end();
            fiber.state.mark(Mark::HasCallback, !has_ended);
            has_ended
        };
        context::with_running(try_end) == Some(true)
    }

    /// Ends the running fiber with [`JoinError::Failed`].
    pub fn fail_running(reason: String) {
        context::with_running(|kernel, fiber| kernel.fail(fiber, JoinError::Failed(reason)));
    }

    #[inline(always)]
    fn unfinished(&self) -> Option<FiberRef> {
        self.kernel.records.upgrade(self.fiber)
    }

    /// The same fiber for other threads, unless it has finished.
    pub fn remote(&self) -> Option<RemoteFiber> {
        self.unfinished().map(|fiber| RemoteFiber::new(&self.kernel, fiber))
    }

    pub fn executor(&self) -> Handle {
        Handle::new(self.kernel.clone())
    }

    pub fn wake(&self) {
        self.request(Requests::WAKE);
    }

    pub fn cancel(&self) {
        self.request(Requests::CANCEL);
    }

    fn request(&self, requests: Requests) {
        if let Some(fiber) = self.unfinished() {
            self.kernel.apply_requests(fiber, requests);
        }
        self.kernel.tell_host();
    }

    /// What could wake the fiber besides `call`. `None` if it is owed a turn, or is ending.
    pub fn wake_sources(&self, call: Call) -> Option<WakeSources> {
        WakeSources::of(self.unfinished()?, call)
    }

    /// Whether the fiber, which is no root, or a descendant has run out of time in a turn since this was last called.
    pub fn take_was_preempted(&self) -> bool {
        self.unfinished().is_some_and(|fiber| {
            let was_preempted = fiber.is(Flags::WAS_PREEMPTED);
            fiber.state.mark(Mark::WasPreempted, false);
            was_preempted
        })
    }

    /// Whether the fiber or a descendant is owed a turn. One with very many descendants is taken to have such a one.
    pub fn may_be_runnable(&self) -> bool {
        let mut unvisited = SmallVec::<[FiberRef; 8]>::from_iter(self.unfinished());
        for visited in 0..PIECE {
            let Some(fiber) = unvisited.pop() else { return false };
            if fiber.is(Flags::SCHEDULED) {
                break;
            }
            unvisited.extend(fiber.older_sibling().filter(|_| visited > 0).into_iter().chain(fiber.youngest_child()));
        }
        true
    }

    /// Whether the fiber has been cancelled, or has finished.
    pub fn is_cancelled(&self) -> bool {
        self.unfinished().is_none_or(|fiber| fiber.is(Flags::CANCELLED))
    }

    /// The fiber's id and its reductions, until it has finished.
    pub fn describe(&self) -> Option<(FiberId, u64)> {
        self.unfinished().map(|fiber| (self.kernel.id_of(fiber), fiber.reductions.get()))
    }
}

/// Calls `job` between turns until it returns false, on this thread and at the priority of its caller.
///
/// Each call is a step. Outside a slice there is no deadline to keep, so it makes all the calls at once.
pub fn defer(job: impl FnMut() -> bool + 'static) {
    match context::active() {
        Some(kernel) => kernel.defer(kernel.queue.serving(), Box::new(job)),
        None => job::finish(job),
    }
}

/// As `defer`, for work on which other threads may be waiting. If the executor stops running, another thread does it.
pub fn defer_shared(priority: Priority, job: impl FnMut() -> bool + Send + 'static) {
    let Some(kernel) = context::active() else { return job::finish(job) };
    // A simulation must not depend on real time, and does all such work before its next step.
    if kernel.host.is_simulated.get() || !kernel.host.may_use_threads {
        kernel.defer(priority, Box::new(job));
    } else {
        kernel.defer(priority, kernel.shared_jobs.get_or_init(Default::default).share(Box::new(job)));
    }
}

/// Polls `work`, which yields between its items and waits for nothing, once at once and then as `defer` would.
pub fn defer_async(work: impl Future<Output = ()> + 'static) {
    let mut job = job::from_future(work);
    unwind::postpone(|| {
        if job() {
            defer(job);
        }
    });
}

/// Clones `waker`. For the running fiber's own it makes an equivalent, which keeps that fiber's turns on the fast path.
#[inline]
pub fn clone_waker(waker: &Waker) -> StoredWaker {
    let own = context::fiber_woken_by(waker).and_then(|_| context::with_running(|kernel, fiber| kernel.handle(fiber)));
    own.map_or_else(|| StoredWaker::new(waker), |fiber| Waker::from(fiber.into_shared()).into())
}

/// Makes so many simulated cores, and gives a spawner for each and one for all. A simulator keeps it as a local of its first
/// executor. If it gives `None`, the cores share that executor.
pub type CoreMaker = OnceCell<Box<dyn Fn(usize) -> Option<(Vec<SendSpawner>, SendSpawner)>>>;
