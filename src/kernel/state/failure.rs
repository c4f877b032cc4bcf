//! Where a failure goes: to the handle, else to the parent, else to `on_failure`.

use super::Kernel;
use crate::kernel::fiber::{Fiber, JoinError};
use crate::kernel::record::{FiberRef, WeakRef};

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

    /// Passes on the failure, if any, of a finished fiber that nobody will join.
    pub(super) fn escalate(&self, fiber: FiberRef) {
        let Some((error, parent)) = fiber.peek_extra(|extra| Some((extra.failure.take()?, extra.former_parent))) else {
            return;
        };
        match parent.and_then(WeakRef::upgrade) {
            Some(parent) if !parent.has_failed() => self.fail(parent, error),
            _ => self.report(self.handle(fiber), error),
        }
    }

    pub(in crate::kernel) fn report(&self, fiber: Fiber, error: JoinError) {
        self.unobserved.borrow_mut().push((fiber, error));
        self.budget.cut_batch();
    }

    /// False inside the hook, whose caller will come back for them.
    pub(in crate::kernel) fn has_failures_to_report(&self) -> bool {
        !self.unobserved.borrow().is_empty() && self.host.on_failure.try_borrow_mut().is_ok()
    }

    /// Hands `on_failure` the oldest failure that nothing else will see. Returns whether it did.
    pub(in crate::kernel) fn report_failure(&self) -> bool {
        // If the hook itself brought this failure about, its caller will come back for it.
        let Ok(mut hook) = self.host.on_failure.try_borrow_mut() else { return false };
        let Some((fiber, error)) = self.unobserved.borrow_mut().pop() else { return false };
        hook(&fiber, &error);
        true
    }
}
