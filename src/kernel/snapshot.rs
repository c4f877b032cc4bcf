//! Reading every fiber's record for a snapshot, or one fiber's for what it waits for. Nothing is polled.

use std::collections::HashMap;
use std::panic::Location;

use super::sched::{FiberRef, Kernel, Sleeper};
use super::state::Flags;
use super::types::{Call, FiberId, Priority};
use crate::platform::Instant;

/// One fiber in a [`Snapshot`](crate::inspect::Snapshot).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FiberInfo {
    /// The fiber's number.
    pub id: FiberId,
    /// `None` for a root.
    pub parent: Option<FiberId>,
    /// How many ancestors it has.
    pub depth: usize,
    /// The name that it was given.
    pub name: Option<String>,
    /// The place in the source that spawned it.
    pub spawn_site: &'static Location<'static>,
    /// The fiber's priority.
    pub priority: Priority,
    /// Whether it is an [actor](crate::actor)'s own fiber.
    pub is_actor: bool,
    /// What it is doing.
    pub state: State,
    /// The calls in which it has waited since it was last woken. Another crate's future is not among them, nor is a
    /// wait that a combinator or a deep call has not polled again since.
    pub waits: Vec<Wait>,
    /// The reductions that it has spent.
    pub reductions: u64,
}

/// What a fiber is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// The fiber is taking its turn.
    Running,
    /// The fiber is in the run queue.
    Ready,
    /// The fiber has not been woken.
    Waiting,
    /// By [`Fiber::park`](crate::Fiber::park).
    Held,
    /// By [`Fiber::pause`](crate::Fiber::pause), of itself or an ancestor.
    Paused,
    /// The fiber's body has returned, and children remain.
    WaitingForChildren,
    /// The fiber has been cancelled or has failed, and destructors remain.
    Cancelling,
}

/// A call in which a fiber waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// What it asked for.
    pub call: Call,
    /// The fiber that it waits for, if that is known. It is not for a wait inside a combinator or a deep call.
    /// A fiber whose handle it has polled and then set aside counts too.
    pub fiber: Option<FiberId>,
    /// When its timer is due, if that is known.
    pub until: Option<Instant>,
}

/// A fiber with more descendants than this is taken to have a busy one, as looking at all would take too long.
const MOST_DESCENDANTS: usize = 4096;

/// What could give a suspended fiber, or one of its descendants, another turn.
#[derive(Clone, Copy)]
pub struct WakeSources {
    /// Whether the fiber waits in the call that was asked about.
    pub waits_in_call: bool,
    /// Whether it also waits in another call, or has given its waker to another crate's future.
    pub has_others: bool,
    /// Whether a descendant can run, or waits for anything but an `unpark` that nobody has the means to give.
    pub has_busy_descendants: bool,
    /// Whether the fiber has spawned a root, or a descendant has spawned one or sent a message, since it last waited for work.
    pub has_handed_over: bool,
}

impl WakeSources {
    /// Describes `fiber`, unless it is owed a turn or is ending.
    pub(super) fn of(fiber: FiberRef, call: Call) -> Option<Self> {
        (!fiber.is(Flags::SCHEDULED | Flags::WOKEN | Flags::ENDING)).then(|| Self {
            waits_in_call: fiber.is(Flags::waiting_in(call)),
            has_others: fiber.is(Flags::WAITS - Flags::waiting_in(call)) || has_lent_its_waker(fiber),
            has_busy_descendants: has_busy_descendants(fiber),
            has_handed_over: fiber.is(Flags::HANDED_OVER),
        })
    }
}

fn has_lent_its_waker(fiber: FiberRef) -> bool {
    fiber.peek_extra(|extra| Some(extra.own_waker.as_ref()?.is_cloned())) == Some(true)
}

fn has_busy_descendants(fiber: FiberRef) -> bool {
    let idle_waits = Flags::waiting_in(Call::Park) | Flags::waiting_in(Call::Join);
    let busy = (Flags::WAITS - idle_waits) | Flags::SCHEDULED | Flags::WOKEN | Flags::STEALABLE;
    let mut unvisited = Vec::from_iter(fiber.youngest_child());
    for _ in 0..=MOST_DESCENDANTS {
        let Some(next) = unvisited.pop() else { return false };
        let is_held = next.peek_extra(|extra| Some(extra.handle.as_ref()?.is_held_elsewhere())) == Some(true);
        if next.is(busy) || is_held || has_lent_its_waker(next) {
            return true;
        }
        unvisited.extend(next.older_sibling().into_iter().chain(next.youngest_child()));
    }
    true
}

impl FiberRef {
    /// Reads the label, for a report or a simulator.
    pub(super) fn is_actor(self) -> bool {
        self.is(Flags::ACTOR)
    }
}

impl Kernel {
    /// Describes the unfinished fibers, each followed by its children, and older ones first.
    pub fn snapshot(&self) -> Vec<FiberInfo> {
        let fibers = self.records.unfinished();
        let mut details = self.details_of_waits(&fibers);
        let roots = fibers.into_iter().rev().filter(|fiber| fiber.parent().is_none());
        let mut unlisted: Vec<_> = roots.map(|root| (root, 0)).collect();
        let mut list = Vec::new();
        while let Some((fiber, depth)) = unlisted.pop() {
            let children = std::iter::successors(fiber.youngest_child(), |child| child.older_sibling());
            unlisted.extend(children.map(|child| (child, depth + 1)));
            list.push(self.describe(fiber, depth, details.remove(&self.id_of(fiber)).unwrap_or_default()));
        }
        list
    }

    /// Finds whom each fiber joins, and when its timers are due. Only the other end of a wait records that.
    fn details_of_waits(&self, fibers: &[FiberRef]) -> HashMap<FiberId, Vec<Wait>> {
        let waker_of = |fiber: &FiberRef| fiber.peek_extra(|extra| Some(extra.own_waker.as_ref()?.waker.data()));
        let by_waker: HashMap<_, _> = fibers.iter().filter_map(|fiber| Some((waker_of(fiber)?, *fiber))).collect();
        let mut details = HashMap::<_, Vec<_>>::new();
        let mut add = |waiter: Option<FiberRef>, wait| {
            if let Some(waiter) = waiter {
                details.entry(self.id_of(waiter)).or_default().push(wait);
            }
        };
        for &fiber in fibers {
            let other = fiber.peek_extra(|extra| by_waker.get(&extra.joiner.as_ref()?.data()).copied());
            let joiner = fiber.parent().filter(|_| fiber.is(Flags::PARENT_JOINS)).or(other);
            add(joiner, Wait { call: Call::Join, fiber: Some(self.id_of(fiber)), until: None });
        }
        for priority in Priority::all() {
            for (due, waiter) in self.backlog(priority).timers.borrow().iter() {
                let sleeper = if let Sleeper::Fiber(fiber) = waiter { self.records.upgrade(*fiber) } else { None };
                add(sleeper, Wait { call: Call::Sleep, fiber: None, until: Some(due) });
            }
        }
        details
    }

    fn describe(&self, fiber: FiberRef, depth: usize, mut waits: Vec<Wait>) -> FiberInfo {
        let state = self.state_of(fiber);
        let is_suspended = matches!(state, State::Waiting | State::Held | State::Paused) && !fiber.is(Flags::SCHEDULED);
        let waits_in = |call: Call| is_suspended && fiber.is(Flags::waiting_in(call));
        waits.retain(|wait| waits_in(wait.call));
        for call in Call::THAT_WAIT {
            if waits_in(call) && waits.iter().all(|wait| wait.call != call) {
                waits.push(Wait { call, fiber: None, until: None });
            }
        }
        FiberInfo {
            id: self.id_of(fiber),
            parent: fiber.parent().map(|parent| self.id_of(parent)),
            depth,
            name: fiber.peek_extra(|extra| extra.handle.as_ref()?.name().map(String::from)),
            spawn_site: fiber.site.get(),
            priority: fiber.priority(),
            is_actor: fiber.is_actor(),
            state,
            waits,
            reductions: fiber.reductions.get() + if state == State::Running { self.budget.spent_in_turn() } else { 0 },
        }
    }

    fn state_of(&self, fiber: FiberRef) -> State {
        let by_flags = [
            (Flags::CANCELLED, State::Cancelling),
            (Flags::BODY_ENDED, State::WaitingForChildren),
            (Flags::ANY_PAUSE, State::Paused),
            (Flags::HELD, State::Held),
            (Flags::SCHEDULED, State::Ready),
        ];
        if self.running() == Some(fiber) {
            return State::Running;
        }
        by_flags.into_iter().find(|&(flags, _)| fiber.is(flags)).map_or(State::Waiting, |(_, state)| state)
    }
}
