//! The state of one executor, as its loop, its handles and its fibers' futures share it.
//!
//! The state is never borrowed while user code runs, and that includes destructors and other crates' wakers. So any
//! of that code may call back in.

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::fiber::{Fiber, JoinError};
use super::remote::{Inbox, Line};
use super::state::State;
use crate::platform::Clock;

pub(super) type FailureHook = Box<dyn FnMut(&Fiber, &JoinError)>;

pub(super) struct Kernel {
    pub(super) state: RefCell<State>,
    pub(super) phase: Cell<Phase>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) clock: Box<dyn Clock>,
    pub(super) timer_clock: Option<Box<dyn Clock>>,
    pub(super) on_failure: RefCell<FailureHook>,
    pub(super) stack_limit: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    InSlice,
    /// The host knows that there is work.
    BetweenSlices,
    /// The host is waiting for `on_wake`.
    Asleep,
}

impl Kernel {
    /// For reading, and for changes made by the executor's own loop.
    #[inline]
    pub(super) fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    /// For changes that may be made while the executor is not running.
    #[inline(always)]
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state());
        if self.phase.get() != Phase::InSlice {
            self.tell_host();
        }
        outcome
    }

    #[inline(never)]
    fn tell_host(&self) {
        if self.phase.get() == Phase::Asleep && self.state().has_work() {
            self.phase.set(Phase::BetweenSlices);
            self.shielded(|| self.inbox.rouse());
        }
        while self.shielded(|| self.report_failure()) != Some(false) {}
    }

    /// Calls a hook from what may be a destructor, where a second panic would abort the process.
    fn shielded<T>(&self, hook: impl FnOnce() -> T) -> Option<T> {
        if std::thread::panicking() { catch_unwind(AssertUnwindSafe(hook)).ok() } else { Some(hook()) }
    }

    /// Hands `on_failure` the oldest failure that nothing else will see. Returns whether it did.
    pub(super) fn report_failure(&self) -> bool {
        // If the hook itself brought this failure about, its caller will come back for it.
        let Ok(mut hook) = self.on_failure.try_borrow_mut() else { return false };
        let Some((fiber, error)) = self.state().unobserved.pop() else { return false };
        hook(&fiber, &error);
        true
    }

    pub(super) fn serve_pending(&self, line: &Line) {
        let requests = line.take_pending();
        if let Some(slot) = line.slot() {
            self.update(|state| state.serve(slot, requests));
        }
    }

    pub(super) fn refuel(&self) -> bool {
        let now = self.clock.now();
        self.state().budget.refuel(now)
    }

    pub(super) fn timer_clock(&self) -> &dyn Clock {
        self.timer_clock.as_deref().unwrap_or(&*self.clock)
    }
}
