//! The kernel's own long jobs, done a piece at a time.

use super::{Kernel, PIECE};
use crate::kernel::record::{FiberRef, WeakRef};

/// Brings the children of `parent` into line with it, from `next` on, or from the youngest.
///
/// No fiber runs while one is left. So no descendant takes a step after its ancestor is cancelled or paused, and the
/// tree keeps its shape while it is walked.
pub(super) struct Walk {
    parent: WeakRef,
    next: Option<FiberRef>,
}

/// Does one item of work between fibers' turns, and returns false once there was none left.
pub(crate) type Chore = Box<dyn FnMut() -> bool>;

impl Walk {
    /// The next child, and its parent.
    fn advance(&mut self) -> Option<(FiberRef, FiberRef)> {
        let parent = self.parent.upgrade()?;
        let child = self.next.or(parent.youngest_child())?;
        self.next = child.older_sibling();
        Some((child, parent))
    }
}

impl Kernel {
    #[inline(never)]
    pub(super) fn pass_down(&self, parent: FiberRef) {
        self.walks.borrow_mut().push(Walk { parent: parent.downgrade(), next: None });
        self.budget.cut_batch();
        // The running fiber may be a descendant, and finding out takes as long as the tree is deep.
        if self.running().is_some() {
            self.budget.cut_turn();
        }
    }

    pub(in crate::kernel) fn add_chore(&self, chore: Chore) {
        self.chores.borrow_mut().push(chore);
        self.budget.cut_batch();
    }

    #[cfg(not(target_family = "wasm"))]
    pub(in crate::kernel) fn finish_chores(&self) {
        while !self.chores.borrow().is_empty() {
            self.do_chores();
        }
    }

    /// Does a piece of the walks, and one of the other chores.
    pub(in crate::kernel) fn do_chores(&self) {
        for _ in 0..PIECE {
            let mut walks = self.walks.borrow_mut();
            let Some(walk) = walks.front_mut() else { break };
            let heir = walk.advance();
            if heir.is_none() || walk.next.is_none() {
                walks.pop();
            }
            drop(walks);
            if let Some((child, parent)) = heir {
                self.change_flags(child, child.flags.get().inheriting_from(parent.flags.get()));
            }
        }
        let mut items = 0..PIECE;
        while !items.is_empty()
            && let Some(chore) = { self.chores.borrow_mut().pop() }
        {
            let mut unfinished = Unfinished(self, Some(chore));
            unfinished.1.take_if(|chore| !items.all(|_| chore()));
        }
    }
}

/// Queues a chore again, also if an item of it panics.
struct Unfinished<'a>(&'a Kernel, Option<Chore>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(|chore| self.0.chores.borrow_mut().push(chore));
    }
}
