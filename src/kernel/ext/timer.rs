//! Waiting for a time, or for a frame.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Poll, Waker};

use crate::kernel::context::{self, START_A_FIBER};
use crate::kernel::state::{Frame, Kernel, TimerKey, Timers, Waiter};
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

/// The time that the running fiber's deadlines follow.
pub(crate) fn clock_now() -> Instant {
    context::in_fiber("the clock was read", START_A_FIBER, |kernel, _| kernel.host.clock.now())
}

#[track_caller]
pub(crate) fn running_frame() -> Frame {
    context::in_fiber("`next_frame` was awaited", START_A_FIBER, |kernel, _| kernel.frame.get())
}

/// A place in a timer store of whichever executor polled it last. `D` must not change between polls.
pub(crate) struct Timer<D: Ord + Copy>(Option<Entry<D>>);

struct Entry<D: Ord + Copy> {
    kernel: Rc<Kernel>,
    store: Store<D>,
    key: TimerKey<D>,
}

type Store<D> = fn(&Kernel) -> &RefCell<Timers<D>>;

impl Timer<Instant> {
    /// Ready once the running fiber's clock has reached `due`.
    #[track_caller]
    pub(crate) fn poll(&mut self, due: Instant, waker: &Waker) -> Poll<()> {
        self.poll_in(|kernel| &kernel.timers, due, |kernel| kernel.host.timer_clock().now() >= due, waker)
    }
}

impl Timer<Frame> {
    /// Ready once `frame` is over.
    #[track_caller]
    pub(crate) fn poll(&mut self, frame: Frame, waker: &Waker) -> Poll<()> {
        self.poll_in(|kernel| &kernel.frame_waiters, frame, |kernel| kernel.frame.get() != frame, waker)
    }
}

impl<D: Ord + Copy> Timer<D> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    #[track_caller]
    fn poll_in(&mut self, store: Store<D>, due: D, has_come: impl FnOnce(&Kernel) -> bool, waker: &Waker) -> Poll<()> {
        let kernel = context::in_fiber("a timer was awaited", START_A_FIBER, |kernel, _| kernel.clone());
        if has_come(&kernel) {
            self.0 = None;
            return Poll::Ready(());
        }
        self.0.take_if(|entry| !Rc::ptr_eq(&entry.kernel, &kernel));
        let Entry { kernel, key, .. } = self.0.get_or_insert_with(|| {
            let key = store(&kernel).borrow_mut().new_key(due);
            Entry { kernel, store, key }
        });
        let waiter = match context::fiber_woken_by(waker) {
            Some(fiber) => Waiter::Fiber(fiber.downgrade()),
            None => Waiter::Waker(waker.clone()),
        };
        let _replaced = store(kernel).borrow_mut().set(*key, waiter);
        Poll::Pending
    }
}

impl<D: Ord + Copy> Drop for Entry<D> {
    fn drop(&mut self) {
        let _waiter = (self.store)(&self.kernel).borrow_mut().cancel(self.key);
    }
}
