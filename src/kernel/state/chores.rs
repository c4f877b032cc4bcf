//! The kernel's own long jobs, done a piece at a time.
//!
//! No fiber runs while a chore is left. So no descendant takes a step after its ancestor is cancelled or paused,
//! and the tree keeps its shape while it is walked.

use std::collections::{VecDeque, btree_map};
use std::task::Waker;

use super::{Flags, PIECE, State};
use crate::kernel::store::{Key, Slot};

pub(super) enum Chore {
    /// Bring the children of `parent` into line with it, from `next` on, or from the oldest.
    PassDown {
        parent: Key,
        next: Option<Slot>,
    },
    Wake(btree_map::IntoValues<u64, Waker>),
}

impl Flags {
    /// What a child's flags become under a parent with `parent`.
    #[inline]
    pub(super) fn inheriting_from(mut self, parent: Self) -> Self {
        self.set(Self::ANCESTOR_PAUSED, parent.intersects(Self::FROZEN));
        if parent.contains(Self::CANCELLED) || (self.contains(Self::DAEMON) && parent.contains(Self::BODY_ENDED)) {
            self.insert(Self::CANCELLED);
        }
        self
    }
}

impl State {
    pub(super) fn add_chore(&mut self, chore: Chore) {
        self.chores.push(chore);
        self.budget.cut_batch();
    }

    pub(super) fn pass_down(&mut self, parent: Slot) {
        self.add_chore(Chore::PassDown { parent: self.records.key(parent), next: None });
        // The running fiber may be a descendant, and finding out takes as long as the tree is deep.
        if self.running.is_some() {
            self.budget.cut_turn();
        }
    }

    /// Does a piece of the chores, and leaves in `to_wake` the wakers that it came across.
    pub(in crate::kernel) fn do_chores(&mut self, to_wake: &mut VecDeque<Waker>) {
        for _ in 0..PIECE {
            let is_done = match self.chores.front_mut() {
                None => return,
                Some(Chore::Wake(wakers)) => {
                    to_wake.extend(wakers.next());
                    wakers.len() == 0
                }
                Some(Chore::PassDown { parent, next }) => {
                    let parent = self.records.find(*parent).map(|parent| &self.records[parent]);
                    let heir = parent.and_then(|parent| Some((next.or(parent.links.oldest_child)?, parent.flags)));
                    *next = heir.and_then(|(child, _)| self.records.younger_sibling(child));
                    let is_done = next.is_none();
                    if let Some((child, parent_flags)) = heir {
                        self.change_flags(child, self.records[child].flags.inheriting_from(parent_flags));
                    }
                    is_done
                }
            };
            if is_done {
                self.chores.pop();
            }
        }
    }
}
