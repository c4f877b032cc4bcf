//! The turns that are waiting for a nested one, and the spare waker of each depth.

use std::cell::{Cell, RefCell};

use super::Kernel;
use super::arena::FiberRef;
use super::remote::FiberWaker;
use crate::kernel::stack::{StackAddr, StackLimit};

pub struct Nesting {
    /// Outermost first: each fiber, and the address of its waker.
    outer: RefCell<Vec<(FiberRef, *const ())>>,
    /// The spare wakers that no nested turn has borrowed.
    spares: RefCell<Vec<FiberWaker>>,
    /// Where the outermost nested turn began. It means nothing while there is none.
    base: Cell<StackAddr>,
}

impl Default for Nesting {
    fn default() -> Self {
        Self { outer: RefCell::default(), spares: RefCell::default(), base: Cell::new(StackAddr::NOWHERE) }
    }
}

impl Nesting {
    /// The fiber that waits for a nested turn, and whose waker has `address`.
    pub(super) fn outer_with_waker(&self, address: *const ()) -> Option<FiberRef> {
        self.outer.borrow().iter().find(|&&(_, waker)| waker == address).map(|&(fiber, _)| fiber)
    }

    /// Whether the native stack has room for another nested turn.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        if self.outer.borrow().is_empty() {
            self.base.set(StackAddr::here());
        }
        !StackLimit::to_call(self.base.get()).is_used_deeply()
    }

    /// Keeps a waker that its turn has not cloned.
    #[inline(always)]
    pub fn keep(&self, spare: FiberWaker) {
        self.spares.borrow_mut().push(spare);
    }
}

impl Kernel {
    /// Makes `child` the running fiber in place of `parent`, and gives the waker for its turn.
    ///
    /// # Safety
    /// As `set_running`, and `parent` is the running fiber.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn begin_nested_turn(&self, parent: FiberRef, child: FiberRef) -> FiberWaker {
        let spare = self.nesting.spares.borrow_mut().pop().unwrap_or_else(|| FiberWaker::spare(self));
        self.nesting.outer.borrow_mut().push((parent, self.running_waker.replace(spare.waker.data())));
        self.running.set(Some(child));
        spare
    }

    /// Goes back to the turn that the innermost nested one has interrupted.
    #[inline(always)]
    pub fn end_nested_turn(&self) {
        if let Some((parent, waker)) = self.nesting.outer.borrow_mut().pop() {
            self.running.set(Some(parent));
            self.running_waker.set(waker);
        }
    }
}
