//! The kernel's own long jobs, done a piece at a time.
//!
//! No fiber runs while a chore is left. So no descendant takes a step after its ancestor is cancelled or paused,
//! and the tree keeps its shape while it is walked.

use std::collections::btree_map;
use std::task::Waker;

use super::{Kernel, PIECE};
use crate::kernel::record::{FiberRef, WeakRef};

pub(super) enum Chore {
    /// Bring the children of `parent` into line with it, from `next` on, or from the youngest.
    PassDown {
        parent: WeakRef,
        next: Option<FiberRef>,
    },
    Wake(btree_map::IntoValues<u64, Waker>),
}

enum Item {
    Heir { child: FiberRef, parent: FiberRef },
    Waker(Waker),
}

impl Chore {
    /// The next item of work, and whether more follow.
    fn next_item(&mut self) -> Option<(Item, bool)> {
        match self {
            Self::Wake(wakers) => Some((Item::Waker(wakers.next()?), wakers.len() > 0)),
            Self::PassDown { parent, next } => {
                let parent = parent.upgrade()?;
                let child = next.or(parent.youngest_child())?;
                *next = child.older_sibling();
                Some((Item::Heir { child, parent }, next.is_some()))
            }
        }
    }
}

impl Kernel {
    pub(super) fn add_chore(&self, chore: Chore) {
        self.chores.borrow_mut().push(chore);
        self.budget.cut_batch();
    }

    #[inline(never)]
    pub(super) fn pass_down(&self, parent: FiberRef) {
        self.add_chore(Chore::PassDown { parent: parent.downgrade(), next: None });
        // The running fiber may be a descendant, and finding out takes as long as the tree is deep.
        if self.running.get().is_some() {
            self.budget.cut_turn();
        }
    }

    /// Does a piece of the chores.
    pub(in crate::kernel) fn do_chores(&self) {
        for _ in 0..PIECE {
            let mut chores = self.chores.borrow_mut();
            let Some(item) = chores.front_mut().map(Chore::next_item) else { return };
            if !matches!(item, Some((_, true))) {
                chores.pop();
            }
            drop(chores);
            match item {
                Some((Item::Heir { child, parent }, _)) => {
                    self.change_flags(child, child.flags.get().inheriting_from(parent.flags.get()));
                }
                Some((Item::Waker(waker), _)) => waker.wake(),
                None => {}
            }
        }
    }
}
