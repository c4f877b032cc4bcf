//! Running an executor on a host's behalf.

use std::task::{Context, Poll};
use std::time::Duration;

use crate::kernel::executor::{Executor, Status, Terms};

/// While it lives, it is what the executor rouses.
pub(crate) struct Driver<'a>(&'a mut Executor);

impl<'a> Driver<'a> {
    pub(crate) fn new(executor: &'a mut Executor) -> Self {
        Self(executor)
    }

    pub(crate) fn executor(&self) -> &Executor {
        self.0
    }

    pub(crate) fn run_for(&mut self, budget: Duration, terms: Terms) -> Status {
        self.0.runner.run_for(budget, terms, None)
    }

    /// Whether a slice has neither returned nor unwound.
    #[cfg(target_family = "wasm")]
    pub(crate) fn was_cut_off(&self) -> bool {
        self.0.runner.kernel.host.phase.get() == crate::kernel::state::Phase::InSlice
    }

    /// When dropped, puts back what the thread is running now, even if a slice is cut off meanwhile.
    #[cfg(target_family = "wasm")]
    pub(crate) fn guard_thread(&self) -> impl Sized + use<> {
        (crate::kernel::context::Entered::new(&self.0.runner.kernel), crate::kernel::segment::Borrowing::begin())
    }

    /// After `Waiting` or `Done`: how long to sleep, in real time, unless roused first.
    pub(crate) fn nap(&self) -> Option<Duration> {
        self.0.runner.nap
    }

    /// It is only a hint, for a driver that spins.
    pub(crate) fn seems_roused(&self) -> bool {
        !self.0.runner.kernel.inbox.is_asleep()
    }

    pub(crate) fn poll_roused(&self, cx: &mut Context<'_>) -> Poll<()> {
        let inbox = &self.0.runner.kernel.inbox;
        inbox.set_driver(Some(cx.waker().clone()));
        if inbox.is_asleep() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.0.runner.kernel.dismiss_driver();
    }
}
