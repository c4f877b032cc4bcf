//! The state of one executor, which its loop, its handles and its fibers' futures all share.
//!
//! The files of this folder form the kernel's one cycle of imports. The kernel owns the records, a record owns its
//! fiber's waker, and a waker must find the kernel to wake the fiber without atomics.
//!
//! Except for `cancel_all`, `close` and `snapshot`, every method of [`Kernel`] takes bounded time, and leaves longer
//! work in the `backlog`. None runs user code, be it only a destructor or another crate's waker, until the state is in order and nothing is borrowed. So that code may
//! panic, or call back in.

mod arena;
mod backlog;
mod body;
pub mod context;
mod control;
mod fiber;
mod forks;
mod group;
mod idle;
mod late_timers;
mod lifecycle;
mod nesting;
mod observer;
mod record;
mod remote;
mod run_queue;
mod slot;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::hint::cold_path;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use arena::Arena;
pub use arena::{FiberRef, WeakRef};
pub use backlog::{Backlog, Sleeper};
pub use body::{Body, BoxedBody, Coroutine, Hooks, Stage, WithCallback, WithHooks};
use context::Outer;
pub use control::Requests;
pub use fiber::{Fiber, current, debug_fiber, parent, print_failure, reductions, time_left};
pub use forks::{Fork, ForkQueue, Forks};
pub use group::GroupState;
use group::Groups;
use idle::IdleJobs;
pub use late_timers::LateTimer;
use late_timers::LateTimers;
pub use lifecycle::{CustomOptions, ExitInfo, RESULT_WAS_TAKEN, RawJoinHandle, RawNewFiber, SpawnOptions};
pub use nesting::Nesting;
pub use observer::{Event, Observation, Observer, Observers};
use remote::Message;
pub use remote::{FiberWaker, RemoteFiber, RemoteHandle, RemoteJob};
use run_queue::RunQueue;
pub use slot::{FiberSlot, WeakFiber};

use crate::kernel::budget::Budget;
use crate::kernel::error::JoinError;
use crate::kernel::inbox::Inbox;
use crate::kernel::state::Flags;
use crate::kernel::types::Priority;
use crate::platform::unwind::{self, Contained};
use crate::platform::{Clock, Instant};
use crate::util::SharedJobs;

/// How many items of the kernel's own work are done between two readings of the clock.
pub const PIECE: usize = 128;

pub struct Kernel {
    pub inbox: Arc<Inbox<Message>>,
    pub host: Host,
    pub budget: Budget,
    pub observers: Observers,
    /// The fiber whose turn it is.
    running: Cell<Option<FiberRef>>,
    /// The address that identifies the waker which the running fiber was given.
    running_waker: Cell<*const ()>,
    /// Present while the kernel is on its thread's list of those whose slices are in progress.
    outer: RefCell<Option<Outer>>,
    pub queue: RunQueue,
    /// The kernel's own work, by priority.
    backlogs: [Backlog; 3],
    /// How many `Propagation`s the backlogs hold.
    propagation_count: Cell<usize>,
    groups: Rc<Groups>,
    pub shared_jobs: OnceCell<Arc<SharedJobs>>,
    pub forks: Forks,
    pub nesting: Nesting,
    idle_jobs: IdleJobs,
    late_timers: LateTimers,
    /// What the layers above keep for each executor, a value of each type.
    pub locals: RefCell<Vec<Rc<dyn Any>>>,
    /// The timers that are due by this time count as work.
    timer_time: Cell<Instant>,
    /// How many of the host's frames have begun.
    pub frame: Cell<u64>,
    /// What a root fiber inherits, which includes `CANCELLED` once the executor is being stopped.
    root_flags: Cell<Flags>,
    /// Whether the executor has been dropped.
    is_closed: Cell<bool>,
    /// How many fibers have finished.
    finished: Cell<u64>,
    /// The latest key in any fiber's `Extra::parked`.
    last_park_key: Cell<u64>,
    /// The executor's number, which is unique in the process.
    pub number: u64,
    pub records: Arena,
}

/// An executor, as code on its own thread holds it. Its methods are in `ext`.
#[derive(Clone)]
pub struct Handle {
    pub(in crate::kernel) kernel: Rc<Kernel>,
    /// The group that the fibers which are started through this handle join.
    pub(in crate::kernel) group: Option<Rc<GroupState>>,
}

impl Handle {
    #[inline]
    pub(in crate::kernel) fn new(kernel: Rc<Kernel>) -> Self {
        Self { kernel, group: None }
    }

    /// The parent of a fiber that is started through this handle, which must follow at once.
    #[inline]
    pub(in crate::kernel) fn parent_of_new(&self) -> Option<FiberRef> {
        if let Some(spawner) = context::running() {
            spawner.note_hand_over();
        }
        self.group.as_ref().map(|group| group.root(&self.kernel))
    }
}

pub type FailureHook = Contained<Box<dyn FnMut(&Fiber, &JoinError)>>;

/// What the host gave the executor, and what the host knows of it.
pub struct Host {
    pub phase: Cell<Phase>,
    pub clock: HostClock,
    /// Present if timers follow another clock than deadlines do.
    pub timer_clock: Option<HostClock>,
    /// Whether timers follow the system's clock, and not one that the host gave.
    pub has_system_timers: bool,
    pub on_failure: RefCell<FailureHook>,
    pub stack_limit: usize,
    /// Whether the executor may start the alarm's thread, which `alarm(false)` forbids.
    pub may_use_threads: bool,
    /// Whether the host takes one step at a time and must not depend on real time.
    pub is_simulated: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    InSlice,
    /// The host knows that there is work.
    BetweenSlices,
    /// The host is waiting for `on_wake`.
    Asleep,
}

/// A clock, and the reading that stands in for one that panics.
pub struct HostClock {
    pub source: Contained<Box<dyn Clock>>,
    latest: Cell<Instant>,
    has_panicked: Cell<bool>,
}

impl HostClock {
    pub fn new(source: Contained<Box<dyn Clock>>) -> Self {
        Self { latest: Cell::new(source.now()), source, has_panicked: Cell::new(false) }
    }

    pub fn latest(&self) -> Instant {
        self.latest.get()
    }
}

impl Host {
    pub fn timer_clock(&self) -> &HostClock {
        self.timer_clock.as_ref().unwrap_or(&self.clock)
    }
}

impl Kernel {
    pub fn new(inbox: Arc<Inbox<Message>>, host: Host, budget: Budget, observers: Observers) -> Self {
        let records = Arena::new();
        Self {
            inbox,
            timer_time: Cell::new(host.timer_clock().latest()),
            host,
            budget,
            observers,
            running: Cell::new(None),
            running_waker: Cell::new(std::ptr::null()),
            outer: RefCell::new(None),
            queue: RunQueue::default(),
            backlogs: Default::default(),
            propagation_count: Cell::new(0),
            groups: Rc::default(),
            shared_jobs: OnceCell::new(),
            forks: Forks::default(),
            nesting: Nesting::default(),
            idle_jobs: IdleJobs::default(),
            late_timers: LateTimers::default(),
            locals: RefCell::default(),
            frame: Cell::new(0),
            root_flags: Cell::new(Flags::above_roots(false)),
            is_closed: Cell::new(false),
            finished: Cell::new(0),
            last_park_key: Cell::new(0),
            number: records.number(),
            records,
        }
    }

    /// The fiber whose turn it is, even if it has nested another executor.
    #[inline(always)]
    pub fn running(&self) -> Option<FiberRef> {
        self.running.get()
    }

    /// The fiber whose turn it is, if `address` is that of its own waker.
    #[inline(always)]
    pub fn running_with_waker(&self, address: *const ()) -> Option<FiberRef> {
        if self.running_waker.get() != address {
            std::hint::cold_path();
            return None;
        }
        self.running()
    }

    /// Begins the turn of `fiber`.
    ///
    /// # Safety
    /// `fiber` is an unfinished fiber of this kernel, and the turn is ended before it finishes.
    #[inline(always)]
    #[expect(unsafe_code)]
    pub unsafe fn set_running(&self, fiber: FiberRef) {
        self.running.set(Some(fiber));
    }

    /// Notes that it is nobody's turn.
    #[inline(always)]
    pub fn clear_running(&self) {
        self.running.set(None);
    }

    /// Notes which waker the turns from now on are given.
    #[inline(always)]
    pub fn set_waker(&self, waker: &Waker) {
        self.running_waker.set(waker.data());
    }

    /// How many fibers there have ever been.
    pub fn spawned(&self) -> u64 {
        self.records.allocations()
    }

    /// How many fibers have not finished.
    pub fn alive(&self) -> usize {
        (self.spawned() - self.finished.get()) as usize
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub fn has_work(&self) -> bool {
        !self.queue.with_fibers().is_empty() || !self.with_own_work().is_empty()
    }

    /// Reads `clock`. If that panics, it ends the slice, since nothing can tell how much of that is left.
    #[inline]
    pub fn try_read(&self, clock: &HostClock) -> Option<Instant> {
        // An executor that is being dropped has no deadline, and its clock's panic would be printed for each batch.
        if clock.has_panicked.get() && self.is_closed() {
            return None;
        }
        let Some(now) = unwind::call_out(|| clock.source.now()) else {
            clock.has_panicked.set(true);
            self.budget.expire();
            return None;
        };
        clock.latest.set(now);
        Some(now)
    }

    /// The time by the clock that deadlines and turns follow.
    #[inline]
    pub fn now(&self) -> Instant {
        self.try_read(&self.host.clock).unwrap_or_else(|| self.host.clock.latest())
    }

    /// The time by the clock that timers follow.
    pub fn timer_now(&self) -> Instant {
        let clock = self.host.timer_clock();
        self.try_read(clock).unwrap_or_else(|| clock.latest())
    }

    /// Calls the hooks that a change needs, if it was made outside a slice. Every such change must end with this.
    #[inline]
    pub fn tell_host(&self) {
        if self.host.phase.get() != Phase::InSlice {
            cold_path();
            self.call_hooks();
        }
    }

    /// Whether any fiber waits for a time or a frame.
    fn has_timers(&self) -> bool {
        self.next_timer().is_some() || self.has_frame_waiters() || self.groups.have_own_timers()
    }

    /// Hands the executor back to its host, which has seen no `Status` meanwhile, and so must hear of work left.
    pub fn dismiss_driver(&self) {
        self.inbox.driver.take();
        if self.host.phase.get() == Phase::BetweenSlices || self.has_timers() {
            self.inbox.call_on_wake();
        }
    }

    /// Reports the failures that are waiting, and calls `on_wake` if the host is asleep and there is work.
    #[inline(never)]
    fn call_hooks(&self) {
        let has_failures = || Priority::all().any(|priority| self.has_failures_for(priority));
        if !has_failures() && self.host.phase.get() != Phase::Asleep {
            return;
        }
        unwind::postpone(|| {
            while Priority::all().any(|priority| self.call_on_failure(priority).is_some()) {}
            if self.host.phase.get() == Phase::Asleep && (self.has_work() || self.records.is_sparse()) {
                self.host.phase.set(Phase::BetweenSlices);
                if !self.inbox.notify() && self.host.phase.get() == Phase::BetweenSlices {
                    // The host has not heard, so the next change must tell it again.
                    self.host.phase.set(Phase::Asleep);
                }
            }
        });
    }
}
