//! The hooks that the layers above `syscall` may use besides the public API.

use std::rc::Rc;
use std::task::{Poll, Waker};

pub(crate) use super::Toll;
use super::context::{self, START_A_FIBER};
use super::state::{Kernel, TimerKey, Waiter};
use crate::platform::Instant;

/// The time that the running fiber's timers follow.
pub(crate) fn timer_now() -> Option<Instant> {
    context::with_running(|kernel, _| kernel.host.timer_clock().now())
}

/// As `timer_now`.
///
/// # Panics
/// Outside a fiber, with a message that begins with `what` happened.
#[track_caller]
pub(crate) fn require_timer_now(what: &str) -> Instant {
    context::in_fiber(what, START_A_FIBER, |kernel, _| kernel.host.timer_clock().now())
}

/// A place in the timer store of whichever executor polled it last.
#[derive(Default)]
pub(crate) struct Timer(Option<(Rc<Kernel>, TimerKey)>);

impl Timer {
    /// Ready once the running fiber's clock has reached `due`, which must not change between polls.
    pub(crate) fn poll(&mut self, due: Instant, waker: &Waker) -> Poll<()> {
        let kernel = context::in_fiber("a timer was awaited", START_A_FIBER, |kernel, _| kernel.clone());
        if kernel.host.timer_clock().now() >= due {
            self.cancel();
            return Poll::Ready(());
        }
        let key = match &self.0 {
            Some((home, key)) if Rc::ptr_eq(home, &kernel) => *key,
            _ => {
                self.cancel();
                let key = kernel.timers.borrow_mut().new_key(due);
                self.0 = Some((kernel.clone(), key));
                key
            }
        };
        let waiter = match context::fiber_woken_by(waker) {
            Some(fiber) => Waiter::Fiber(fiber.downgrade()),
            None => Waiter::Waker(waker.clone()),
        };
        let _replaced = kernel.timers.borrow_mut().set(key, waiter);
        Poll::Pending
    }

    fn cancel(&mut self) {
        if let Some((kernel, key)) = self.0.take() {
            let _waiter = kernel.timers.borrow_mut().cancel(key);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.cancel();
    }
}
