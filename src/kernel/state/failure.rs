//! Where a failure goes: to the handle, else to the parent, else to `on_failure`.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Kernel;
use crate::kernel::fiber::{Fiber, JoinError, Priority};
use crate::kernel::record::FiberRef;
use crate::platform::unwind;

impl Kernel {
    /// Cancels an unfinished fiber, with `error` as its outcome. It has room for only one.
    #[cold]
    pub(in crate::kernel) fn fail(&self, fiber: FiberRef, error: JoinError) {
        if fiber.has_failed() {
            return self.report(self.handle(fiber), error);
        }
        fiber.extra(|extra| extra.failure = Some(error));
        self.cancel(fiber);
    }

    /// Passes on a failure of a finished fiber that nobody will join.
    pub(super) fn escalate(&self, fiber: FiberRef, error: JoinError) {
        match fiber.peek_extra(|extra| extra.former_parent).and_then(|parent| self.records.upgrade(parent)) {
            Some(parent) if !parent.has_failed() => self.fail(parent, error),
            _ => self.report(self.handle(fiber), error),
        }
    }

    pub(in crate::kernel) fn report(&self, fiber: Fiber, error: JoinError) {
        self.backlog_to_fill(fiber.priority()).failures.borrow_mut().push((fiber, error));
        self.budget.cut_batch();
    }

    /// Whether `on_failure` has yet to hear of a fiber of `priority`. False inside the hook, whose caller will come
    /// back for them.
    pub(super) fn has_failures_for(&self, priority: Priority) -> bool {
        !self.backlog(priority).failures.borrow().is_empty() && self.host.on_failure.try_borrow_mut().is_ok()
    }

    /// Hands `on_failure` the oldest failure of `priority` that nothing else will see.
    pub(super) fn report_one_failure(&self, priority: Priority) -> ControlFlow<()> {
        match self.call_on_failure(priority) {
            None => Continue(()),
            Some(Ok(())) => self.end_own_step(),
            Some(Err(HookPanicked)) => {
                // A slice passes on one panic, and this hook may be how the host wants to hear of each failure.
                self.budget.expire();
                Break(())
            }
        }
    }

    /// `None` if there was nothing to report.
    pub(super) fn call_on_failure(&self, priority: Priority) -> Option<Result<(), HookPanicked>> {
        // If the hook itself brought this failure about, its caller will come back for it.
        let mut hook = self.host.on_failure.try_borrow_mut().ok()?;
        let (fiber, error) = self.backlog(priority).failures.borrow_mut().pop()?;
        Some(unwind::call_out(|| hook(&fiber, &error)).ok_or(HookPanicked))
    }
}

pub(super) struct HookPanicked;
