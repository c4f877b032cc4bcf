//! What nested turns need of the kernel: a spare waker for each depth, and a bound on the native stack.
#![expect(unsafe_code)]

use std::cell::Cell;

use super::Kernel;
use super::arena::FiberRef;
use super::remote::FiberWaker;
use crate::kernel::stack::{StackAddr, StackLimit};
use crate::kernel::state::Flags;

pub struct Nesting {
    /// The spare wakers that no nested turn has borrowed.
    spares: Cell<Option<Box<Spare>>>,
    /// Where the outermost nested turn began, or `NOWHERE`.
    base: Cell<StackAddr>,
}

struct Spare {
    waker: FiberWaker,
    next: Option<Box<Spare>>,
}

impl Default for Nesting {
    fn default() -> Self {
        Self { spares: Cell::new(None), base: Cell::new(StackAddr::NOWHERE) }
    }
}

/// A nested turn in progress, and what it has interrupted.
pub struct NestedTurn {
    spare: Box<Spare>,
    parent: FiberRef,
    parents_waker: *const (),
    outer_base: StackAddr,
}

impl NestedTurn {
    #[inline(always)]
    pub fn waker(&self) -> &std::task::Waker {
        &self.spare.waker.waker
    }
}

impl Kernel {
    /// Whether the native stack has room for a nested turn, and a wake of `parent` could find it meanwhile. A spare waker
    /// finds its borrower only while that is the running fiber.
    ///
    /// # Safety
    /// `parent` is the running fiber, and is being polled.
    #[inline(always)]
    pub unsafe fn can_nest_in(&self, parent: FiberRef) -> bool {
        let base = self.nesting.base.get();
        // SAFETY: a fiber is polled with a `FiberWaker`, which its turn keeps.
        let may_miss_a_wake =
            !parent.is(Flags::HAS_WAKER) && unsafe { FiberWaker::is_cloned_at(self.running_waker.get()) };
        !may_miss_a_wake
            && (base == StackAddr::NOWHERE || StackLimit::to_nest_turns(base, self.host.stack_limit).is_left())
    }

    /// Makes `child` the running fiber in place of `parent`.
    ///
    /// # Safety
    /// As `set_running`, and `parent` is the running fiber.
    #[inline(always)]
    pub unsafe fn begin_nested_turn(&self, parent: FiberRef, child: FiberRef) -> NestedTurn {
        let mut spare = self.nesting.spares.take().unwrap_or_else(|| self.new_spare());
        forget_none(self.nesting.spares.replace(spare.next.take()));
        let outer_base = self.nesting.base.get();
        if outer_base == StackAddr::NOWHERE {
            self.nesting.base.set(StackAddr::here());
        }
        self.running.set(Some(child));
        NestedTurn { parents_waker: self.running_waker.replace(spare.waker.waker.data()), spare, parent, outer_base }
    }

    /// Goes back to the turn that `turn` has interrupted.
    ///
    /// # Safety
    /// `turn` is that of `child`, which has no waker of its own.
    #[inline(always)]
    pub unsafe fn end_nested_turn(&self, turn: NestedTurn, child: FiberRef) {
        let NestedTurn { mut spare, parent, parents_waker, outer_base } = turn;
        // The child may have switched stacks, and the parent's turn may have ended meanwhile.
        if self.running() == Some(child) {
            self.running.set(Some(parent));
            self.running_waker.set(parents_waker);
        }
        self.nesting.base.set(outer_base);
        if spare.waker.is_cloned() {
            // SAFETY: the caller vouches for the child, and this is a spare of its kernel.
            return unsafe { give_away(spare, child) };
        }
        forget_none(std::mem::replace(&mut spare.next, self.nesting.spares.take()));
        forget_none(self.nesting.spares.replace(Some(spare)));
    }

    #[cold]
    fn new_spare(&self) -> Box<Spare> {
        Box::new(Spare { waker: FiberWaker::spare(self), next: None })
    }
}

/// # Safety
/// As `FiberWaker::give_to`.
#[cold]
#[expect(clippy::boxed_local, reason = "freeing the box here keeps that off the usual path")]
unsafe fn give_away(spare: Box<Spare>, child: FiberRef) {
    // SAFETY: the caller vouches for it.
    unsafe { spare.waker.give_to(child) }
}

/// Drops a link that has just been emptied, which the compiler cannot see.
#[inline(always)]
fn forget_none(link: Option<Box<Spare>>) {
    debug_assert!(link.is_none());
    std::mem::forget(link);
}
