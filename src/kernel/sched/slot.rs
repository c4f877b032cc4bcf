//! Ways to wake a fiber from its own executor that allocate nothing and count no reference.
#![expect(unsafe_code)]

use std::task::Waker;

use super::arena::{FiberRef, WeakCell, WeakRef};
use super::{Kernel, RemoteHandle, context};
use crate::kernel::types::{Call, Priority};

/// An executor, and one of its fibers once that has been started. Any thread can hold it.
pub struct FiberSlot {
    executor: RemoteHandle,
    /// Only ever set to a fiber of `executor`.
    fiber: WeakCell,
}

impl FiberSlot {
    #[inline]
    pub fn new(executor: RemoteHandle) -> Self {
        Self { executor, fiber: WeakCell::default() }
    }

    #[inline(always)]
    pub fn executor(&self) -> &RemoteHandle {
        &self.executor
    }

    /// Puts in `fiber`, which is one of `kernel`'s. Panics if that is another executor.
    #[inline(always)]
    pub(in crate::kernel) fn fill(&self, kernel: &Kernel, fiber: FiberRef) {
        assert!(self.executor.is(kernel), "a fiber was started on another executor than its slot's");
        self.fiber.set(fiber);
    }

    /// The fiber, if it has been started, and `kernel` is its executor's.
    #[inline(always)]
    pub(in crate::kernel) fn fiber_on(&self, kernel: &Kernel) -> Option<WeakRef> {
        // SAFETY: `fill` has checked that any fiber is this executor's.
        if self.executor.is(kernel) { unsafe { self.fiber.get(&kernel.records) } } else { None }
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        context::running().is_some_and(|fiber| self.fiber.points_to(fiber))
    }

    /// Notes that the fiber waits in `call` and returns true, if `waker` is its own. A wake of the fiber can then stand in
    /// for that.
    #[inline(always)]
    pub fn wait_in(&self, call: Call, waker: &Waker) -> bool {
        if let Some(fiber) = context::fiber_woken_by(waker)
            && self.fiber.points_to(fiber)
        {
            fiber.state.begin_waiting_for_work(call);
            return true;
        }
        false
    }

    /// Wakes the fiber and returns true, if its executor is the active one and so needs no hook to be called.
    #[inline(always)]
    pub fn try_wake_in_slice(&self) -> bool {
        try_wake(|kernel| self.fiber_on(kernel))
    }
}

/// A fiber, finished or not, without the way to its executor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WeakFiber {
    fiber: WeakRef,
    priority: Priority,
}

impl WeakFiber {
    /// Notes that the running fiber waits in `call` and returns it, if `waker` is its own. Unless it is one of
    /// `executor`'s, its own executor comes with it.
    #[inline(always)]
    pub fn waiting_in(call: Call, waker: &Waker, executor: &RemoteHandle) -> Option<(Self, Option<RemoteHandle>)> {
        // SAFETY: it only reads and writes fields.
        unsafe {
            context::with_uncounted(|kernel| {
                let fiber = kernel.running_with_waker(waker.data())?;
                fiber.state.note_wait(call);
                let this = Self { fiber: kernel.records.downgrade(fiber), priority: kernel.queue.serving() };
                Some((this, (!executor.is(kernel)).then(|| RemoteHandle::new(kernel))))
            })
        }
    }

    /// As [`FiberSlot::try_wake_in_slice`].
    #[inline(always)]
    pub fn try_wake_in_slice(self) -> bool {
        try_wake(|_| Some(self.fiber))
    }

    /// Wakes the fiber, which is one of `executor`'s, from any thread.
    pub fn wake(self, executor: &RemoteHandle) {
        executor.wake(self.fiber, self.priority);
    }
}

/// Wakes the unfinished fiber that `find`, which runs no user code, names on the active kernel. Returns whether it did.
#[inline(always)]
fn try_wake(find: impl FnOnce(&Kernel) -> Option<WeakRef>) -> bool {
    // SAFETY: both callers pass a `find` that only reads fields, and a wake runs no user code.
    let woken = unsafe {
        context::with_uncounted(
            #[inline(always)]
            |kernel| {
                kernel.wake(kernel.records.upgrade(find(kernel)?)?);
                Some(())
            },
        )
    };
    woken.is_some()
}
