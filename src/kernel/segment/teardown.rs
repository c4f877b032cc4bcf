//! Dropping segments in a loop, innermost first.

use std::cell::Cell;
use std::rc::Rc;

use super::{Key, Segments, Work};
use crate::kernel::context;
use crate::kernel::record::FiberRef;
use crate::kernel::state::{Kernel, PIECE};
use crate::platform::unwind::{self, FirstPanic};
use crate::util::push_pruning;

enum Move<'env> {
    /// It went further in.
    Descended,
    Removed(Option<Work<'env>>),
    Done,
}

impl<'env> Segments<'env> {
    /// Moves `cursor` towards the innermost segment under `top`, or removes that segment.
    /// A destructor may have removed any segment since the last move.
    fn next_move(&self, top: Key, cursor: &mut Key) -> Move<'env> {
        let mut tree = self.tree.borrow_mut();
        let Some(mut at) = tree.find(top).and(tree.find(*cursor).or(Some(top.slot))) else { return Move::Done };
        for _ in 0..PIECE {
            if let Some(child) = tree.oldest_child(at) {
                at = child;
            } else if at == self.root.slot {
                return Move::Done;
            } else {
                let (parent, work) = tree.remove(at);
                *cursor = parent;
                return Move::Removed(work);
            }
        }
        *cursor = tree.key(at);
        Move::Descended
    }

    /// Drops `top` and all under it. If that includes the running segment, it waits for that poll to return.
    pub(super) fn drop_subtree(&self, top: Key) {
        if self.running.get() != self.root.slot && self.tree.borrow().is_within(self.running.get(), top) {
            return self.abandoned.borrow_mut().push(top);
        }
        let mut cursor = top;
        let mut first_panic = FirstPanic::default();
        loop {
            match self.next_move(top, &mut cursor) {
                Move::Descended => {}
                Move::Removed(work) => _ = first_panic.catch(|| drop(work)),
                Move::Done => break,
            }
        }
        if let Some(payload) = first_panic.into_payload() {
            unwind::resume(payload);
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
        self.drop_subtree(self.root);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// One bounded piece of dropping every segment.
    pub(in crate::kernel) fn drop_innermost(&self) {
        self.drop_innermost_under(self.root, &self.cursor);
    }

    /// One bounded piece of dropping `top` and all under it. Returns false once there was nothing left.
    pub(super) fn drop_innermost_under(&self, top: Key, cursor: &Cell<Option<Key>>) -> bool {
        // Each segment that is dropped wakes its caller. With no driver to take those wakes, they would pile up to be
        // freed in one step.
        if top.slot == self.root.slot {
            _ = (self.ready.pop(), self.ready.pop());
        }
        let mut at = cursor.get().unwrap_or(top);
        let next_move = self.next_move(top, &mut at);
        cursor.set(Some(at));
        !matches!(next_move, Move::Done)
    }
}

impl Segments<'static> {
    /// Lets the running fiber, if it is cancelled, drop these segments piece by piece.
    pub(crate) fn enrol(self: &Rc<Self>) {
        let owner = context::with_running(|kernel, fiber| {
            let id = kernel.id_of(fiber);
            if self.owner.get() != Some(id) {
                fiber.extra(|extra| {
                    push_pruning(&mut extra.segments, Rc::downgrade(self), |known| known.strong_count() > 0)
                });
            }
            id
        });
        self.owner.set(owner);
    }

    /// Segments of `fiber` that have yet to be dropped.
    pub(in crate::kernel) fn left_of(kernel: &Kernel, fiber: FiberRef) -> Option<Rc<Self>> {
        let is_left = |this: &Rc<Self>| {
            let has_any = this.tree.borrow().oldest_child(this.root.slot).is_some();
            has_any && this.owner.get() == Some(kernel.id_of(fiber)) && this.running.get() == this.root.slot
        };
        fiber.peek_extra(|extra| {
            loop {
                match extra.segments.last()?.upgrade().filter(is_left) {
                    None => _ = extra.segments.pop(),
                    found => return found,
                }
            }
        })
    }
}
