//! Passing a cancel, a pause or a resume down a subtree, a piece at a time.
//!
//! Other fibers run meanwhile, so that a large subtree holds up nobody. No descendant outruns the change, because
//! until every walk is done, each fiber takes over what its ancestors have before its turn.
//!
//! A walk has the priority of the parent. Descendants of a higher one are also reached by a short cut, at theirs.

use smallvec::SmallVec;

use super::{Kernel, PIECE};
use crate::kernel::fiber::Priority;
use crate::kernel::record::{FiberRef, WeakRef};
use crate::util::push_pruning;

/// A fiber with more ancestors than this waits for the walks instead, as climbing to its root would take too long.
const MOST_ANCESTORS: usize = 1024;

/// Brings the children of `parent` into line with it, from `next` on, or from the youngest.
pub(super) struct Propagation {
    parent: WeakRef,
    /// An unfinished child. Only the walk at the front of a queue has one.
    next: Option<FiberRef>,
}

impl Kernel {
    /// Has the children of `parent` inherit from it anew.
    #[inline(never)]
    pub(super) fn propagate(&self, parent: FiberRef) {
        self.backlog_to_fill(parent.priority.get())
            .propagations
            .borrow_mut()
            .push(Propagation { parent: parent.downgrade(), next: None });
        self.propagation_count.update(|count| count + 1);
        self.budget.cut_batch();
        for priority in [Priority::High, Priority::Normal] {
            let has_any = parent.peek_extra(|extra| extra.urgent_children[priority as usize].first().copied());
            if has_any.is_some() {
                self.backlog_to_fill(priority).short_cuts.borrow_mut().push((parent.downgrade(), 0));
            }
        }
        // The running fiber may be a descendant, and finding out takes as long as the tree is deep.
        if self.running().is_some() {
            self.budget.cut_turn();
        }
    }

    /// Whether some fiber may have yet to inherit a change.
    #[inline]
    pub(in crate::kernel) fn is_propagating(&self) -> bool {
        self.propagation_count.get() > 0
    }

    /// Does a piece of the walks of `priority`.
    pub(super) fn advance_propagations(&self, priority: Priority) {
        for _ in 0..PIECE {
            let Some(propagation) = self
                .backlog(priority)
                .propagations
                .borrow_mut()
                .front_mut()
                .map(|propagation| (propagation.parent, propagation.next))
            else {
                return;
            };
            let parent = self.records.upgrade(propagation.0);
            let child = parent.and_then(|parent| propagation.1.or(parent.youngest_child()));
            self.move_propagation_to(priority, child.and_then(|child| child.older_sibling()));
            if let (Some(child), Some(parent)) = (child, parent) {
                self.inherit(child, parent);
            }
        }
    }

    /// Does a piece of the short cuts of `priority`.
    pub(super) fn advance_short_cuts(&self, priority: Priority) {
        let short_cuts = &self.backlog(priority).short_cuts;
        for _ in 0..PIECE {
            let Some((weak_parent, index)) = short_cuts.borrow_mut().pop() else { return };
            let Some(parent) = self.records.upgrade(weak_parent) else { continue };
            let child = parent.peek_extra(|extra| extra.urgent_children[priority as usize].get(index).copied());
            let Some(child) = child else { continue };
            short_cuts.borrow_mut().push((weak_parent, index + 1));
            if let Some(child) = self.records.upgrade(child) {
                self.inherit(child, parent);
            }
        }
    }

    /// Lists a new fiber with those of its ancestors that have a lower priority, so that a short cut finds it.
    pub(super) fn note_if_urgent(&self, fiber: FiberRef) {
        let priority = fiber.priority.get();
        let mut child = fiber;
        for _ in 0..MOST_ANCESTORS {
            let Some(parent) = child.parent() else { return };
            if parent.priority.get() as usize <= priority as usize {
                return;
            }
            let was_listed = parent.extra(|extra| {
                let children = &mut extra.urgent_children[priority as usize];
                let was_listed = !children.is_empty();
                push_pruning(children, child.downgrade(), |&child| self.records.upgrade(child).is_some());
                was_listed
            });
            if was_listed {
                return;
            }
            child = parent;
        }
    }

    /// Moves the first walk of `priority` on to `next`, or ends it.
    fn move_propagation_to(&self, priority: Priority, next: Option<FiberRef>) {
        let mut propagations = self.backlog(priority).propagations.borrow_mut();
        if next.is_none() {
            propagations.pop();
            self.propagation_count.update(|count| count - 1);
        } else if let Some(propagation) = propagations.front_mut() {
            propagation.next = next;
        }
    }

    fn inherit(&self, child: FiberRef, parent: FiberRef) {
        self.change_flags(child, child.flags.get().inheriting_from(parent.flags.get()));
    }

    /// Has `fiber` inherit now what the walks would bring it later. If it lies too deep for that, this does a piece
    /// of the walks instead and returns false.
    pub(in crate::kernel) fn catch_up(&self, fiber: FiberRef) -> bool {
        let ancestry = std::iter::successors(Some(fiber), |fiber| fiber.parent());
        let ancestry: SmallVec<[FiberRef; 16]> = ancestry.take(MOST_ANCESTORS + 2).collect();
        if ancestry.len() > MOST_ANCESTORS + 1 {
            for priority in Priority::ALL {
                self.advance_propagations(priority);
            }
            return false;
        }
        for pair in ancestry.windows(2).rev() {
            self.inherit(pair[0], pair[1]);
        }
        true
    }

    /// Moves any walk that has got to `fiber` past it, as it is about to leave the tree.
    pub(in crate::kernel) fn propagate_past(&self, fiber: FiberRef) {
        for priority in Priority::ALL {
            let next =
                self.backlog(priority).propagations.borrow_mut().front_mut().and_then(|propagation| propagation.next);
            if next == Some(fiber) {
                self.move_propagation_to(priority, fiber.older_sibling());
            }
        }
    }
}
