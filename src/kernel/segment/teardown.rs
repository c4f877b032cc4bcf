//! Dropping segments in a loop, innermost first.
//!
//! Of two siblings the older goes first: a call that becomes a segment late may hold one that did so earlier.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::{Rc, Weak};

use super::{Segments, Work};
use crate::kernel::context;
use crate::kernel::core::Kernel;
use crate::kernel::state::PIECE;
use crate::kernel::store::{Key, Slot};

enum Move<'env> {
    /// It went further in.
    Descended,
    Removed(Option<Work<'env>>),
    /// It reached the segment that is being polled.
    Blocked,
    Done,
}

impl<'env> Segments<'env> {
    /// Moves `cursor` towards the innermost segment under `top`, or removes that segment.
    /// A destructor may have removed any segment since the last move.
    fn next_move(&self, top: Key, cursor: &mut Key) -> Move<'env> {
        let mut tree = self.tree.borrow_mut();
        let Some(mut at) = tree.find(top).and(tree.find(*cursor).or(Some(top.slot))) else { return Move::Done };
        for _ in 0..PIECE {
            if let Some(child) = tree[at].links.oldest_child {
                at = child;
            } else if at == self.root {
                return Move::Done;
            } else if at == self.running.get() {
                return Move::Blocked;
            } else {
                *cursor = tree.disown(at).map_or(top, |parent| tree.key(parent));
                return Move::Removed(tree.remove(at).work);
            }
        }
        *cursor = tree.key(at);
        Move::Descended
    }

    /// Drops `top` and all under it. If that includes the running segment, the rest waits for its poll to return.
    pub(super) fn drop_subtree(&self, top: Key) {
        let (mut cursor, mut first_panic) = (top, None);
        loop {
            match self.next_move(top, &mut cursor) {
                Move::Descended => {}
                Move::Removed(work) => {
                    first_panic = first_panic.or(catch_unwind(AssertUnwindSafe(|| drop(work))).err())
                }
                Move::Blocked => break self.abandoned.borrow_mut().push(top),
                Move::Done => break,
            }
        }
        if let Some(payload) = first_panic.filter(|_| !std::thread::panicking()) {
            resume_unwind(payload);
        }
    }

    pub(super) fn drop_abandoned(&self) {
        while let Some(top) = { self.abandoned.borrow_mut().pop() } {
            self.drop_subtree(top);
        }
    }

    /// Drops every segment, as the outermost call ends.
    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.drop_subtree(self.root_key());
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// One bounded piece of dropping every segment.
    pub(in crate::kernel) fn drop_innermost(&self) {
        let mut cursor = self.cursor.get().unwrap_or(self.root_key());
        let _removed = self.next_move(self.root_key(), &mut cursor);
        self.cursor.set(Some(cursor));
    }

    fn root_key(&self) -> Key {
        Key { slot: self.root, serial: 0 }
    }
}

impl Segments<'static> {
    /// Lets the running fiber, if it is cancelled, drop these segments piece by piece.
    pub(crate) fn enrol(self: &Rc<Self>) {
        let running = context::running();
        let owner = running.as_ref().map(|(kernel, fiber)| kernel.owner_tag(*fiber));
        if self.owner.replace(owner) != owner
            && let Some((kernel, fiber)) = running
        {
            let mut state = kernel.state();
            let enrolled = &mut state.records[fiber].extra().segments;
            if enrolled.len() == enrolled.capacity() {
                enrolled.retain(|segments| segments.strong_count() > 0);
                enrolled.reserve(enrolled.len());
            }
            enrolled.push(Rc::downgrade(self));
        }
    }

    fn can_be_dropped_by(&self, owner: (usize, u64)) -> bool {
        let has_any = self.tree.borrow()[self.root].links.oldest_child.is_some();
        has_any && self.owner.get() == Some(owner) && self.running.get() == self.root
    }
}

impl Kernel {
    fn owner_tag(&self, fiber: Slot) -> (usize, u64) {
        (std::ptr::from_ref(self).addr(), self.state().records[fiber].serial)
    }

    /// Segments of `fiber` that have yet to be dropped.
    pub(in crate::kernel) fn deep_calls_of(&self, fiber: Slot) -> Option<Rc<Segments<'static>>> {
        loop {
            let last = self.state().records[fiber].extra.as_ref()?.segments.last().map(Weak::upgrade)?;
            match last.filter(|segments| segments.can_be_dropped_by(self.owner_tag(fiber))) {
                None => _ = self.state().records[fiber].extra().segments.pop(),
                found => return found,
            }
        }
    }
}
