//! Running an executor on a host's behalf.

use std::task::{Context, Poll};
use std::time::Duration;

use crate::kernel::executor::{Executor, SliceOptions, Status};
use crate::platform::StoredWaker;

/// While it lives, it is what the executor notifies.
pub(crate) struct Driver<'a>(&'a mut Executor);

impl<'a> Driver<'a> {
    pub(crate) fn new(executor: &'a mut Executor) -> Self {
        Self(executor)
    }

    pub(crate) fn executor(&self) -> &Executor {
        self.0
    }

    pub(crate) fn run_for(&mut self, budget: Duration, options: SliceOptions) -> Status {
        self.0.runner.run_for(budget, options, None)
    }

    /// Whether a slice has neither returned nor unwound.
    #[cfg(target_family = "wasm")]
    pub(crate) fn was_cut_off(&self) -> bool {
        self.0.runner.kernel.host.phase.get() == crate::kernel::state::Phase::InSlice
    }

    /// Runs `slice`. If that says by `None` that it has trapped, this does what its skipped destructors would have.
    #[cfg(target_family = "wasm")]
    pub(crate) fn recover_from_trap<T>(&mut self, slice: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let _borrowing = crate::kernel::segment::Borrowing::begin();
        let outcome = crate::platform::unwind::survive_trap(|| slice(self));
        crate::kernel::context::leave(&self.0.runner.kernel);
        outcome
    }

    /// Whether work that has been put off is unfinished. Slices on `SliceOptions::CLEAN_UP` finish it.
    pub(crate) fn has_deferred_work(&self) -> bool {
        self.0.runner.kernel.has_deferred_work()
    }

    /// After `Waiting` or `Done`: how long to sleep, in real time, unless notified first.
    pub(crate) fn park_timeout(&self) -> Option<Duration> {
        self.0.runner.park_timeout
    }

    /// It is only a hint, for a driver that spins.
    pub(crate) fn seems_notified(&self) -> bool {
        !self.0.runner.kernel.inbox.is_asleep()
    }

    pub(crate) fn poll_notified(&self, cx: &mut Context<'_>) -> Poll<()> {
        let inbox = &self.0.runner.kernel.inbox;
        inbox.driver.register(StoredWaker::new(cx.waker()));
        if inbox.is_asleep() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.0.runner.kernel.dismiss_driver();
    }
}
