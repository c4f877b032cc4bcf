//! What can be done to a fiber from outside: wake, unpark, hold, pause, cancel, and change its priority.
//!
//! A cancel, a pause, a resume or a priority propagates down a subtree a piece at a time. Other fibers run meanwhile, so that a
//! large subtree holds up nobody. No descendant outruns the change, because while any propagation is unfinished, each
//! fiber inherits from its ancestors before its turn.
//!
//! A propagation has the priority of the parent. Descendants of a higher one are also reached by an urgent
//! propagation, at theirs.

use std::hint::cold_path;

use smallvec::SmallVec;

use super::arena::{FiberRef, WeakRef};
use super::fiber::Fiber;
use super::{Kernel, PIECE};
use crate::kernel::state::{Control, Flags, Mark, OnControl, OnPermit, OnWake};
use crate::kernel::types::Priority;
use crate::platform::StoredWaker;
use crate::util::probe::{self, Object};
use crate::util::{Waiter, job, push_pruning};

/// A fiber with more ancestors than this waits for the propagations, as climbing to its root would take too long.
const MOST_ANCESTORS: usize = 1024;

bitflags::bitflags! {
    /// What may be asked of a fiber. Requests from other threads are merged until the executor serves them.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Requests: u8 {
        const WAKE = 1;
        const GIVE_PERMIT = 1 << 1;
        const HOLD = 1 << 2;
        const RELEASE = 1 << 3;
        const PAUSE = 1 << 4;
        const RESUME = 1 << 5;
        const CANCEL = 1 << 6;
    }
}

impl Requests {
    pub const UNPARK: Self = Self::GIVE_PERMIT.union(Self::RELEASE);

    /// The request that makes another fiber as cancelled or as paused as one with `flags`.
    pub fn mirroring(flags: Flags) -> Self {
        if flags.contains(Flags::CANCELLED) {
            Self::CANCEL
        } else if flags.intersects(Flags::ANY_PAUSE) {
            Self::PAUSE
        } else {
            Self::RESUME
        }
    }

    /// The effect of `self` followed by `later`.
    pub(super) fn followed_by(mut self, later: Self) -> Self {
        for opposites in [Self::HOLD | Self::RELEASE, Self::PAUSE | Self::RESUME] {
            if later.intersects(opposites) {
                self.remove(opposites);
            }
        }
        self | later
    }
}

/// The work of having each child of `parent` inherit from it.
pub(super) struct Propagation {
    parent: WeakRef,
    /// The unfinished child to go on from, or `None` for the youngest. Only the front of a queue has one.
    next: Option<FiberRef>,
}

/// As a `Propagation`, for one list of the parent's `urgent_children`.
pub(super) struct UrgentPropagation {
    parent: WeakRef,
    next_index: usize,
}

impl Kernel {
    /// Sees to it that an unfinished fiber gets a turn, now or when its holds are lifted.
    #[inline]
    pub fn wake(&self, fiber: FiberRef) {
        self.enqueue_if(fiber, fiber.state.wake());
    }

    /// Queues a fiber that is not queued or running, whether or not it is on hold.
    pub(super) fn schedule(&self, fiber: FiberRef) {
        if let OnWake::Enqueue(_) = fiber.state.schedule() {
            self.requeue(fiber);
        }
    }

    /// As `wake`, but the turn comes before those of the round robin.
    pub(super) fn wake_for_frame(&self, fiber: FiberRef) {
        fiber.state.mark(Mark::OwedFrameTurn, true);
        if let OnWake::Enqueue(_) = fiber.state.wake() {
            self.requeue(fiber);
        }
    }

    #[inline(always)]
    pub(super) fn enqueue_if(&self, fiber: FiberRef, on_wake: OnWake) {
        if let OnWake::Enqueue(flags) = on_wake
            && self.queue.push(fiber, flags)
        {
            self.budget.cut_batch();
        }
    }

    /// Carries out requests on an unfinished fiber, and runs no user code. The two that are hot have paths of their own.
    #[inline(always)]
    pub fn apply_requests(&self, fiber: FiberRef, requests: Requests) {
        if requests == Requests::UNPARK
            && let Some(on_wake) = fiber.state.try_unpark()
        {
            self.enqueue_if(fiber, on_wake);
        } else if requests == Requests::WAKE {
            self.wake(fiber);
        } else {
            cold_path();
            self.serve_in_general(fiber, requests);
        }
    }

    #[inline(never)]
    fn serve_in_general(&self, fiber: FiberRef, requests: Requests) {
        probe::touch(Object::Everything);
        if requests.intersects(Requests::HOLD | Requests::RELEASE) {
            self.control(fiber, Control::Hold(requests.contains(Requests::HOLD)));
        }
        // Only its group may pause or resume a group's root, since the group's time must stop and start with it.
        if requests.intersects(Requests::PAUSE | Requests::RESUME) && !fiber.is(Flags::GROUP_ROOT) {
            self.set_paused(fiber, requests.contains(Requests::PAUSE));
        }
        if requests.contains(Requests::GIVE_PERMIT) {
            self.give_permit(fiber);
        }
        if requests.contains(Requests::WAKE) {
            self.wake(fiber);
        }
        if requests.contains(Requests::CANCEL) {
            self.cancel(fiber);
        }
    }

    fn give_permit(&self, fiber: FiberRef) {
        let OnPermit { wakes_the_fiber, wakes_other_wakers } = fiber.state.give_permit();
        if wakes_the_fiber {
            self.wake(fiber);
        }
        if wakes_other_wakers {
            let parked = fiber.extra(|extra| std::mem::take(&mut extra.parked));
            self.defer(fiber.priority(), Box::new(job::for_each(parked, Waiter::wake)));
        }
    }

    /// Has the fiber's next permit wake `waker`. Returns its key in `Extra::parked`.
    pub fn add_parked(&self, fiber: FiberRef, waker: StoredWaker) -> u64 {
        let key = self.last_park_key.get() + 1;
        self.last_park_key.set(key);
        fiber.extra(|extra| extra.parked.push(key, waker, ()));
        key
    }

    pub fn cancel(&self, fiber: FiberRef) {
        probe::touch(Object::Everything);
        self.control(fiber, Control::Cancel);
    }

    pub(super) fn set_paused(&self, fiber: FiberRef, is_paused: bool) {
        self.control(fiber, Control::Pause(is_paused));
    }

    pub fn set_priority(&self, fiber: FiberRef, priority: Priority) {
        self.control(fiber, Control::SetPriority(priority));
    }

    /// Makes a change to a fiber, and does all that follows from that.
    #[inline(never)]
    fn control(&self, fiber: FiberRef, control: Control) {
        let old_priority = fiber.priority();
        let OnControl::Changed { affects_children } = fiber.state.control(control) else { return };
        if fiber.priority() != old_priority {
            self.leave_priority(fiber, old_priority);
        }
        if affects_children && fiber.has_children() {
            self.propagate(fiber);
        }
        if self.running() == Some(fiber) {
            self.budget.cut_turn();
        }
        if fiber.is(Flags::STEALABLE) {
            self.forward_to_fork(fiber);
        }
        let is_owed_a_turn = fiber.is(Flags::ENDING | Flags::WOKEN) && fiber.has_use_for_a_turn();
        if is_owed_a_turn {
            self.schedule(fiber);
        }
    }

    /// Tells a fiber's handles of its new priority, and has it moved if it is queued under the `old` one.
    #[cold]
    fn leave_priority(&self, fiber: FiberRef, old: Priority) {
        let new = fiber.priority();
        fiber.peek_extra(|extra| {
            let own_waker = extra.own_waker.as_ref().map(|waker| &waker.shared);
            for shared in own_waker.into_iter().chain(extra.handle.as_ref().map(Fiber::shared)) {
                shared.note_priority(new);
            }
            Some(())
        });
        if fiber.is(Flags::SCHEDULED) {
            self.queue.note_mixed(old);
            let more_urgent = if (new as u8) < old as u8 { new } else { old };
            self.backlog_to_fill(more_urgent).must_sort_queue.set(true);
            self.budget.cut_batch();
        }
    }

    /// Puts a fiber that is scheduled, and yet in no list, where its priority and the reason for its turn say.
    pub fn requeue(&self, fiber: FiberRef) {
        if !fiber.is(Flags::OWED_FRAME_TURN) {
            return self.enqueue_if(fiber, OnWake::Enqueue(fiber.state.get()));
        }
        self.queue.push_for_frame(fiber);
        if fiber.priority() != self.queue.serving() {
            self.budget.cut_batch();
        }
    }

    /// Makes a fork's work as cancelled or as paused as the fork, on whichever executor that work is.
    #[cold]
    fn forward_to_fork(&self, fiber: FiberRef) {
        let requests = Requests::mirroring(fiber.state.get());
        let mut body = fiber.body.take();
        let stolen = body.as_mut().and_then(|body| body.forward(requests));
        fiber.put_body(body);
        if let Some(stolen) = stolen {
            // The request is deferred because it may call the other executor's `on_wake`.
            let forward = move || {
                stolen.shared().request(requests);
                false
            };
            self.defer(fiber.priority(), Box::new(forward));
        } else if requests == Requests::CANCEL {
            fiber.state.end_stealing();
        }
    }

    /// Lets a fork run or finish here, now that no other executor holds its work.
    pub fn reclaim_fork(&self, fiber: FiberRef) {
        if !fiber.is(Flags::STEALABLE) {
            return;
        }
        fiber.state.end_stealing();
        if fiber.is(Flags::ENDING) { self.schedule(fiber) } else { self.wake(fiber) }
    }

    /// Starts `child`, for which `joiner` is about to wait, if it is a fork that has not started. Of several that are
    /// joined together only the first is started, which leaves the others to idle executors.
    #[inline]
    pub fn start_joined_fork(&self, joiner: FiberRef, child: FiberRef) {
        if child.is(Flags::STEALABLE) && !child.is(Flags::ENDING) && !joiner.is(Flags::IS_JOINING) {
            self.wake(child);
        }
    }

    /// Has the children of `parent` inherit from it anew.
    #[inline(never)]
    pub(super) fn propagate(&self, parent: FiberRef) {
        let weak_parent = self.records.downgrade(parent);
        let propagation = Propagation { parent: weak_parent, next: None };
        self.backlog_to_fill(parent.priority()).propagations.borrow_mut().push(propagation);
        self.propagation_count.update(|count| count + 1);
        for priority in [Priority::High, Priority::Normal] {
            if urgent_child(parent, priority, 0).is_some() {
                let urgent = UrgentPropagation { parent: weak_parent, next_index: 0 };
                self.backlog_to_fill(priority).urgent_propagations.borrow_mut().push(urgent);
            }
        }
        self.budget.cut_batch();
        // The running fiber must not outrun the change. One that lies deep is taken for a descendant without a full climb.
        let ancestry = std::iter::successors(self.running(), |fiber| fiber.parent());
        if ancestry.enumerate().any(|(depth, ancestor)| ancestor == parent || depth == PIECE) {
            self.budget.cut_turn();
        }
    }

    /// Whether some fiber may have yet to inherit a change.
    #[inline]
    pub fn is_propagating(&self) -> bool {
        self.propagation_count.get() > 0
    }

    /// Does a piece of the propagations of `priority`.
    pub(super) fn advance_propagations(&self, priority: Priority) {
        let propagations = &self.backlog(priority).propagations;
        for _ in 0..PIECE {
            let Some(&mut Propagation { parent, next }) = propagations.borrow_mut().front_mut() else { return };
            let parent = self.records.upgrade(parent);
            let child = parent.and_then(|parent| next.or(parent.youngest_child()));
            self.move_propagation_to(priority, child.and_then(|child| child.older_sibling()));
            if let (Some(child), Some(parent)) = (child, parent) {
                self.inherit(child, parent);
            }
        }
    }

    /// Moves the first propagation of `priority` on to `next`, or ends it.
    fn move_propagation_to(&self, priority: Priority, next: Option<FiberRef>) {
        let mut propagations = self.backlog(priority).propagations.borrow_mut();
        if next.is_none() {
            propagations.pop();
            self.propagation_count.update(|count| count - 1);
        } else if let Some(propagation) = propagations.front_mut() {
            propagation.next = next;
        }
    }

    /// Moves any propagation that has got to `fiber` past it, as it is about to leave the tree.
    pub fn propagate_past(&self, fiber: FiberRef) {
        for priority in Priority::all() {
            let next =
                self.backlog(priority).propagations.borrow_mut().front_mut().and_then(|propagation| propagation.next);
            if next == Some(fiber) {
                self.move_propagation_to(priority, fiber.older_sibling());
            }
        }
    }

    /// Does a piece of the urgent propagations of `priority`.
    pub(super) fn advance_urgent_propagations(&self, priority: Priority) {
        let urgent_propagations = &self.backlog(priority).urgent_propagations;
        for _ in 0..PIECE {
            let Some(urgent) = urgent_propagations.borrow_mut().pop() else { return };
            let Some(parent) = self.records.upgrade(urgent.parent) else { continue };
            let Some(child) = urgent_child(parent, priority, urgent.next_index) else { continue };
            urgent_propagations.borrow_mut().push(UrgentPropagation { next_index: urgent.next_index + 1, ..urgent });
            if let Some(child) = self.records.upgrade(child) {
                self.inherit(child, parent);
            }
        }
    }

    /// Lists a new fiber with those of its ancestors that have a lower priority, so that an urgent propagation finds it.
    pub(super) fn list_if_urgent(&self, fiber: FiberRef) {
        let level = fiber.priority() as usize;
        let mut child = fiber;
        for _ in 0..MOST_ANCESTORS {
            let Some(parent) = child.parent().filter(|parent| parent.priority() as usize > level) else { return };
            let parent_was_listed = parent.extra(|extra| {
                let children = &mut extra.urgent_children[level];
                let had_any = !children.is_empty();
                push_pruning(children, self.records.downgrade(child), |&old| self.records.upgrade(old).is_some());
                had_any
            });
            if parent_was_listed {
                return;
            }
            child = parent;
        }
    }

    fn inherit(&self, child: FiberRef, parent: FiberRef) {
        self.control(child, Control::Inherit(parent.state.get()));
    }

    /// Has `fiber` inherit now what the propagations would bring it later. If it lies too deep for that, this does a
    /// piece of the propagations instead and returns false.
    pub fn catch_up(&self, fiber: FiberRef) -> bool {
        let ancestry = std::iter::successors(Some(fiber), |fiber| fiber.parent());
        let ancestry: SmallVec<[FiberRef; 16]> = ancestry.take(MOST_ANCESTORS + 2).collect();
        if ancestry.len() > MOST_ANCESTORS + 1 {
            for priority in Priority::all() {
                self.advance_propagations(priority);
            }
            return false;
        }
        for pair in ancestry.windows(2).rev() {
            self.inherit(pair[0], pair[1]);
        }
        true
    }
}

fn urgent_child(parent: FiberRef, priority: Priority, index: usize) -> Option<WeakRef> {
    parent.peek_extra(|extra| extra.urgent_children[priority as usize].get(index).copied())
}
