//! Dropping segments in a loop, innermost first.

use std::cell::Cell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::{Key, Segments, Work};
use crate::kernel::{DropInSteps, FiberId, Order, drop_on_cancel};
use crate::platform::unwind::{self, FirstPanic};

/// How many levels one step may descend in search of the innermost segment.
const LEVELS_PER_STEP: usize = 128;

enum Move<'env> {
    /// The cursor has moved inwards, and nothing was removed.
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
        for _ in 0..LEVELS_PER_STEP {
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

    /// Does one step of dropping `top` and all under it. Returns false once there was nothing left.
    pub(super) fn drop_innermost_under(&self, top: Key, cursor: &Cell<Option<Key>>) -> bool {
        // Each segment that is dropped wakes its caller. With no driver to take those wakes, they would pile up to be
        // freed in one step.
        if top.slot == self.root.slot {
            self.ready.pop();
            self.ready.pop();
        }
        let mut at = cursor.get().unwrap_or(top);
        let next_move = self.next_move(top, &mut at);
        cursor.set(Some(at));
        !matches!(next_move, Move::Done)
    }
}

impl Segments<'static> {
    /// Lets the running fiber, if it is cancelled, drop these segments a step at a time.
    pub(crate) fn register_with_fiber(self: &Rc<Self>) {
        let frames = || Rc::new(Rc::downgrade(self)) as Rc<dyn DropInSteps>;
        self.owner.set(drop_on_cancel(frames, Order::First, self.owner.get()));
    }
}

// Segments borrow nothing, so they need none of what the callers of these methods vouch for.
#[expect(unsafe_code)]
impl DropInSteps for Weak<Segments<'static>> {
    fn is_gone(&self) -> bool {
        self.strong_count() == 0
    }

    unsafe fn has_frames_of(&self, fiber: FiberId, _: &Range<usize>) -> bool {
        let Some(segments) = self.upgrade() else { return false };
        let has_any = segments.tree.borrow().oldest_child(segments.root.slot).is_some();
        has_any && segments.owner.get() == Some(fiber) && segments.running.get() == segments.root.slot
    }

    unsafe fn drop_step(&self) {
        if let Some(segments) = self.upgrade() {
            segments.drop_innermost_under(segments.root, &segments.cursor);
        }
    }
}
