//! What the kernel keeps for a group: its root fiber, and its time.
//!
//! A group's members are the descendants of a root that runs no code, so pausing, cancelling and reprioritising them are
//! what they are for any subtree. The root ends with its last child, and the next spawn makes another.
//!
//! A group's time is its clock's, less the time for which it has been paused. If that clock is the executor's, its timers
//! lie among the executor's. A pause then only makes them fire early, and their next poll sets them again. A group that
//! has its own clock keeps its timers itself, and hands them to the executor as they come due.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use slab::Slab;

use super::arena::{FiberRef, WeakRef};
use super::backlog::Sleeper;
use super::body::{BoxedBody, Stage};
use super::lifecycle::{CustomOptions, SpawnOptions};
use super::{HostClock, Kernel, PIECE};
use crate::kernel::state::{Flags, Kind};
use crate::kernel::types::Priority;
use crate::platform::Instant;
use crate::util::Timers;

/// An executor's groups.
#[derive(Default)]
pub(super) struct Groups {
    /// By the index that their members' flags hold.
    all: RefCell<Slab<Weak<GroupState>>>,
    with_own_clocks: RefCell<Vec<Weak<GroupState>>>,
}

/// The state of one group, which lives for as long as the group has a handle, a spawner or a member.
pub struct GroupState {
    groups: Rc<Groups>,
    pub index: usize,
    site: &'static Location<'static>,
    root: Cell<Option<WeakRef>>,
    /// The root that the latest cancel met.
    cancelled_root: Cell<Option<WeakRef>>,
    pub priority: Cell<Priority>,
    /// Whether the `Group` has been dropped.
    is_closed: Cell<bool>,
    pub own_clock: Option<OwnClock>,
    /// What the group's clock read when the pause in progress began.
    paused_at: Cell<Option<Instant>>,
    /// How long the pauses that are over lasted.
    lag: Cell<Duration>,
}

/// A group's own clock, and the timers that wait for it.
pub struct OwnClock {
    clock: HostClock,
    /// By priority.
    pub timers: [RefCell<Timers<Instant, Sleeper>>; 3],
    /// What the clock wakes. A clock may keep one time for each waker, and may serve several groups.
    notifier: Waker,
}

struct Forward(Waker);

impl Wake for Forward {
    fn wake(self: Arc<Self>) {
        self.0.wake_by_ref();
    }
}

impl OwnClock {
    fn next_due(&self) -> Option<Instant> {
        self.timers.iter().filter_map(|timers| timers.borrow().next_due()).min()
    }
}

impl GroupState {
    #[track_caller]
    pub fn new(kernel: &Kernel, clock: Option<HostClock>) -> Rc<Self> {
        let groups = &kernel.groups;
        let index = groups.all.borrow().vacant_key();
        assert!(index < Flags::MOST_GROUPS, "an executor cannot have more than {index} groups at once; drop some");
        let notifier = || Arc::new(Forward(kernel.inbox.clone().into())).into();
        let group = Rc::new(Self {
            groups: groups.clone(),
            index,
            site: Location::caller(),
            root: Cell::new(None),
            cancelled_root: Cell::new(None),
            priority: Cell::default(),
            is_closed: Cell::new(false),
            own_clock: clock.map(|clock| OwnClock { clock, timers: Default::default(), notifier: notifier() }),
            paused_at: Cell::new(None),
            lag: Cell::default(),
        });
        groups.all.borrow_mut().insert(Rc::downgrade(&group));
        if group.own_clock.is_some() {
            groups.with_own_clocks.borrow_mut().push(Rc::downgrade(&group));
        }
        group
    }

    fn unfinished_root(&self, kernel: &Kernel) -> Option<FiberRef> {
        kernel.records.upgrade(self.root.get()?)
    }

    /// The parent for a new member. It makes one if the last has finished or has been cancelled.
    #[cold]
    pub fn root(self: &Rc<Self>, kernel: &Kernel) -> FiberRef {
        // What the destructors of cancelled members spawn must not outlive the cancel.
        let is_being_dropped = |flags: Flags| flags.contains(Flags::ENDING) && flags.group() == Some(self.index);
        if kernel.running().is_some_and(|caller| is_being_dropped(caller.state.get()))
            && let Some(root) = self.cancelled_root.get().and_then(|root| kernel.records.upgrade(root))
        {
            return root;
        }
        if let Some(root) = self.unfinished_root(kernel).filter(|root| !root.is(Flags::CANCELLED)) {
            return root;
        }
        let kept = self.clone();
        let body = BoxedBody::new(Stage::Running { future: async move { drop(kept) } });
        let custom =
            CustomOptions { name: Some("group".into()), priority: Some(self.priority.get()), ..Default::default() };
        let mut options = SpawnOptions { custom: Some(Box::new(custom)), site: self.site };
        let root = kernel.spawn(Kind::WithJoinHandle, Some(body), &mut options, None);
        root.state.drop_join_interest();
        root.state.become_group_root(self.index);
        self.root.set(Some(kernel.records.downgrade(root)));
        if self.is_closed.get() {
            kernel.cancel(root);
        } else if self.is_paused() {
            kernel.set_paused(root, true);
        }
        root
    }

    fn pause_root(&self, kernel: &Kernel) {
        if let Some(root) = self.unfinished_root(kernel) {
            kernel.set_paused(root, self.is_paused());
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused_at.get().is_some()
    }

    pub fn pause(&self, kernel: &Kernel) {
        self.paused_at.set(Some(self.paused_at.get().unwrap_or_else(|| self.read_clock(kernel))));
        self.pause_root(kernel);
    }

    pub fn resume(&self, kernel: &Kernel) {
        if !self.is_paused() {
            return;
        }
        let now = self.read_clock(kernel);
        let pause = self.paused_at.take().map_or(Duration::ZERO, |began| now.saturating_duration_since(began));
        self.lag.update(|lag| lag + pause);
        self.pause_root(kernel);
    }

    pub fn set_priority(&self, kernel: &Kernel, priority: Priority) {
        self.priority.set(priority);
        if let Some(root) = self.unfinished_root(kernel) {
            kernel.set_priority(root, priority);
        }
    }

    pub fn cancel(&self, kernel: &Kernel) {
        if let Some(root) = self.unfinished_root(kernel) {
            self.cancelled_root.set(self.root.get());
            kernel.cancel(root);
        }
    }

    /// Cancels the members, and every one that is spawned from now on.
    pub fn close(&self, kernel: &Kernel) {
        self.is_closed.set(true);
        self.cancel(kernel);
    }

    fn read_clock(&self, kernel: &Kernel) -> Instant {
        let clock = self.own_clock.as_ref().map_or(kernel.host.timer_clock(), |own| &own.clock);
        kernel.try_read(clock).unwrap_or_else(|| clock.latest())
    }

    /// The time that the members' timers follow.
    pub fn now(&self, kernel: &Kernel) -> Instant {
        self.paused_at.get().unwrap_or_else(|| self.read_clock(kernel)) - self.lag.get()
    }

    /// What the group's clock will read at the group's time `due`, if no pause comes between.
    pub fn on_clock(&self, due: Instant) -> Instant {
        due.checked_add(self.lag.get()).unwrap_or(due)
    }
}

impl Drop for GroupState {
    fn drop(&mut self) {
        self.groups.all.borrow_mut().remove(self.index);
        if self.own_clock.is_some() {
            self.groups.with_own_clocks.borrow_mut().retain(|group| group.strong_count() > 0);
        }
    }
}

impl Groups {
    /// The groups that have their own clocks, and are not paused. Nothing is borrowed between two of them.
    fn running_on_own_clocks(&self) -> impl Iterator<Item = Rc<GroupState>> {
        let listed = (0..).map_while(|index| self.with_own_clocks.borrow().get(index).map(Weak::upgrade));
        listed.flatten().filter(|group| !group.is_paused())
    }

    pub(super) fn have_own_timers(&self) -> bool {
        self.running_on_own_clocks().any(|group| group.own_clock.as_ref().and_then(OwnClock::next_due).is_some())
    }
}

impl Kernel {
    #[inline]
    pub fn group_of(&self, fiber: FiberRef) -> Option<Rc<GroupState>> {
        fiber.state.get().group().and_then(|index| self.groups.all.borrow()[index].upgrade())
    }

    /// Moves a piece of each group's due timers among the executor's, as timers that are due now.
    pub(super) fn take_due_timers_of_groups(&self) {
        for group in self.groups.running_on_own_clocks() {
            let Some(own) = group.own_clock.as_ref().filter(|own| own.next_due().is_some()) else { continue };
            let now = group.read_clock(self);
            for priority in Priority::all() {
                let mut waiting = own.timers[priority as usize].borrow_mut();
                for sleeper in std::iter::from_fn(|| waiting.pop_if(|due| due <= now)).take(PIECE) {
                    let mut timers = self.backlog_to_fill(priority).timers.borrow_mut();
                    let key = timers.new_key(self.timer_time.get());
                    _ = timers.set(key, sleeper);
                }
            }
        }
    }

    /// Has the groups' own clocks notify the executor of their next timers. Returns the real time until the earliest of
    /// those whose clocks do not.
    pub fn wait_for_clocks_of_groups(&self) -> Option<Duration> {
        let wait = |group: Rc<GroupState>| {
            let own = group.own_clock.as_ref()?;
            own.clock.source.wait_for(own.next_due()?, &own.notifier)
        };
        self.groups.running_on_own_clocks().filter_map(wait).min()
    }
}
