//! What the kernel keeps for each fiber. Every field is a `Cell`, so user code that calls back in finds no borrow.

use std::cell::Cell;
use std::panic::Location;
use std::rc::Rc;

use super::arena::{FiberRef, WeakRef};
use super::body::BoxedBody;
use super::fiber::Fiber;
use super::remote::FiberWaker;
use crate::kernel::error::JoinError;
use crate::kernel::fairness::{Denial, Fairness};
use crate::kernel::stack::DropInSteps;
use crate::kernel::state::{FiberState, Flags, Mark};
use crate::kernel::types::Priority;
use crate::platform::StoredWaker;
use crate::util::WaitList;

/// Most of an idle fiber's memory. What only some fibers need is in [`Extra`].
pub struct Record {
    /// Absent during the fiber's turn, and for the root of `block_on` or of a `Job`, whose owner lends it to each slice.
    pub body: Cell<Option<BoxedBody>>,
    /// The next record in its run queue, or in the free list.
    pub(super) next: Cell<Option<FiberRef>>,
    pub state: FiberState,
    /// The reductions of the turns that are over.
    pub reductions: Cell<u64>,
    pub(super) serial: Cell<u64>,
    /// The place in the source that spawned the fiber.
    pub site: Cell<&'static Location<'static>>,
    links: TreeLinks,
    extra: Cell<Option<Box<Extra>>>,
}

/// A fiber's place in the tree of unfinished fibers. Siblings form a doubly linked list.
#[derive(Default)]
pub struct TreeLinks {
    parent: Cell<Option<FiberRef>>,
    youngest_child: Cell<Option<FiberRef>>,
    older: Cell<Option<FiberRef>>,
    younger: Cell<Option<FiberRef>>,
}

#[derive(Default)]
pub struct Extra {
    /// Present once the fiber has cloned its waker.
    pub own_waker: Option<Rc<FiberWaker>>,
    /// Present once something has asked for the fiber's `Fiber`.
    pub handle: Option<Fiber>,
    /// Whoever waits to join the fiber, unless `PARENT_JOINS` says so.
    pub joiner: Option<StoredWaker>,
    /// Present while the join handle's poll has been refused its step on resuming.
    pub join_denial: Option<Denial>,
    pub fairness: Option<Box<Fairness>>,
    /// The `park`s that wait with a waker other than the fiber's own.
    pub parked: WaitList,
    /// Lists, for `High` and `Normal` if that is above the fiber's own priority, the children that have that priority
    /// or lead to a descendant that has.
    pub(super) urgent_children: [Vec<WeakRef>; 2],
    pub(super) failure: Option<JoinError>,
    /// The fiber that an unread failure fails in turn. It is set when this fiber finishes, and so leaves the tree.
    pub(super) former_parent: Option<WeakRef>,
    /// The fiber's deep calls, which a cancel drops a step at a time. They are listed by `Order`, oldest first.
    pub deep_calls: [Vec<Rc<dyn DropInSteps>>; 2],
}

impl Record {
    pub(super) fn unused() -> Self {
        Self {
            body: Cell::new(None),
            next: Cell::new(None),
            state: FiberState::finished(),
            reductions: Cell::new(0),
            serial: Cell::new(0),
            site: Cell::new(Location::caller()),
            links: TreeLinks::default(),
            extra: Cell::new(None),
        }
    }

    /// Gives a body to a record that has none. Unlike `Cell::set`, this has no old value to check for a destructor.
    #[inline]
    pub fn put_body(&self, body: Option<BoxedBody>) {
        let nothing = self.body.replace(body);
        debug_assert!(nothing.is_none());
        std::mem::forget(nothing);
    }

    /// Whether any of `flags` is set.
    #[inline(always)]
    pub fn is(&self, flags: Flags) -> bool {
        self.state.get().intersects(flags)
    }

    #[inline]
    pub fn priority(&self) -> Priority {
        self.state.get().priority()
    }

    /// Lends the extra part, which it makes if need be. `use_it` must neither run user code nor ask for it again.
    pub fn extra<T>(&self, use_it: impl FnOnce(&mut Extra) -> T) -> T {
        let mut extra = self.extra.take().unwrap_or_default();
        let outcome = use_it(&mut extra);
        self.extra.set(Some(extra));
        self.state.mark(Mark::HasExtra, true);
        outcome
    }

    /// As `extra`, but it returns `None` instead of making one.
    #[inline]
    pub fn peek_extra<T>(&self, use_it: impl FnOnce(&mut Extra) -> Option<T>) -> Option<T> {
        if self.is(Flags::HAS_EXTRA) { self.extra(use_it) } else { None }
    }

    pub(super) fn take_extra(&self) -> Option<Box<Extra>> {
        self.state.mark(Mark::HasExtra, false);
        self.extra.take()
    }

    /// Whether a child, or work that may be on another executor, keeps the fiber from finishing.
    #[inline]
    pub fn awaits_others(&self) -> bool {
        self.has_children() || self.is(Flags::STEALABLE)
    }

    /// Whether a turn could poll the fiber, or take it towards its end.
    #[inline]
    pub fn has_use_for_a_turn(&self) -> bool {
        if self.is(Flags::ENDING) { !self.awaits_others() } else { !self.is(Flags::ON_HOLD) }
    }

    pub fn has_failed(&self) -> bool {
        self.peek_extra(|extra| Some(extra.failure.is_some())).unwrap_or(false)
    }

    /// Whether the unread failure of a child fails this fiber. The members of a group do not fail one another.
    pub fn takes_failures(&self) -> bool {
        !self.has_failed() && !self.is(Flags::GROUP_ROOT)
    }

    /// Says why a cancelled fiber has no output. A failure is given out once.
    pub fn take_error(&self) -> JoinError {
        self.peek_extra(|extra| extra.failure.take()).unwrap_or(JoinError::Cancelled)
    }

    #[inline]
    pub fn parent(&self) -> Option<FiberRef> {
        self.links.parent.get()
    }

    #[inline]
    pub fn youngest_child(&self) -> Option<FiberRef> {
        self.links.youngest_child.get()
    }

    pub fn older_sibling(&self) -> Option<FiberRef> {
        self.links.older.get()
    }

    #[inline]
    pub fn has_children(&self) -> bool {
        self.youngest_child().is_some()
    }
}

impl FiberRef {
    /// Makes `child` this fiber's youngest child.
    #[inline]
    pub fn adopt(self, child: Self) {
        let older = self.links.youngest_child.replace(Some(child));
        child.links.parent.set(Some(self));
        child.links.older.set(older);
        child.links.younger.set(None);
        if let Some(older) = older {
            older.links.younger.set(Some(child));
        }
    }

    /// Takes the fiber out of the tree, and returns its parent.
    #[inline]
    pub fn unlink(self) -> Option<Self> {
        let parent = self.links.parent.take()?;
        let older = self.links.older.get();
        let younger = self.links.younger.get();
        match younger {
            Some(younger) => younger.links.older.set(older),
            None => parent.links.youngest_child.set(older),
        }
        if let Some(older) = older {
            older.links.younger.set(younger);
        }
        Some(parent)
    }

    /// Tells snapshots that this fiber, and so each of its nearer ancestors, has given something to code outside its subtree.
    #[inline]
    pub fn note_hand_over(self) {
        self.mark_with_ancestors(Mark::HandedOver);
    }

    /// Marks the fiber and a bounded number of its ancestors.
    #[inline]
    pub fn mark_with_ancestors(self, mark: Mark) {
        for fiber in std::iter::successors(Some(self), |fiber| fiber.parent()).take(super::PIECE) {
            fiber.state.mark(mark, true);
        }
    }
}

#[cfg(all(test, not(loom), target_pointer_width = "64"))]
mod tests {
    #[test]
    fn a_record_is_eleven_words() {
        assert_eq!(size_of::<super::Record>(), 88);
    }
}
