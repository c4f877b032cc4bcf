//! The hooks that the layers above `syscall` may use besides the public API.

use std::rc::Rc;
use std::task::{Poll, Waker};

pub(crate) use super::Toll;
use super::context::{self, START_A_FIBER};
use super::core::Kernel;
use super::state::{TimerKey, Waiter};
use crate::platform::Instant;

/// The time that the running fiber's timers follow.
pub(crate) fn timer_now() -> Option<Instant> {
    context::running().map(|(kernel, _)| kernel.timer_clock().now())
}

/// As `timer_now`.
///
/// # Panics
/// Outside a fiber, with a message that begins with `what` happened.
#[track_caller]
pub(crate) fn require_timer_now(what: &str) -> Instant {
    context::require_fiber(what, START_A_FIBER).0.timer_clock().now()
}

/// A place in the timer store of whichever executor polled it last.
#[derive(Default)]
pub(crate) struct Timer(Option<(Rc<Kernel>, TimerKey)>);

impl Timer {
    /// Ready once the running fiber's clock has reached `due`, which must not change between polls.
    pub(crate) fn poll(&mut self, due: Instant, waker: &Waker) -> Poll<()> {
        let (kernel, fiber) = context::require_fiber("a timer was awaited", START_A_FIBER);
        if kernel.timer_clock().now() >= due {
            self.cancel();
            return Poll::Ready(());
        }
        let key = match &self.0 {
            Some((home, key)) if Rc::ptr_eq(home, &kernel) => *key,
            _ => {
                self.cancel();
                let key = kernel.state().timers.new_key(due);
                self.0 = Some((kernel.clone(), key));
                key
            }
        };
        let waiter = match context::is_own_waker(waker) {
            true => Waiter::Fiber(kernel.state().records.key(fiber)),
            false => Waiter::Waker(waker.clone()),
        };
        let _replaced = kernel.state().timers.set(key, waiter);
        Poll::Pending
    }

    fn cancel(&mut self) {
        if let Some((kernel, key)) = self.0.take() {
            let _waiter = kernel.state().timers.cancel(key);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.cancel();
    }
}
