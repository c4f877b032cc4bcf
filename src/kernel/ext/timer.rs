//! Waiting for a time, or for a frame.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Poll, Waker};

use crate::kernel::Priority;
use crate::kernel::context::{self, START_A_FIBER};
use crate::kernel::state::{Backlog, Frame, Kernel, Timers, Waiter};
use crate::platform::{Instant, StoredWaker};
use crate::util::TimerKey;

/// The time that the running fiber's timers follow. `None` outside a fiber, and if the clock panics.
pub(crate) fn timer_now() -> Option<Instant> {
    context::with_running(|kernel, _| kernel.try_read(kernel.host.timer_clock()))?
}

/// The time that the running fiber's timers follow.
///
/// # Panics
/// Outside a fiber, with a message that begins with `what` happened.
#[track_caller]
pub(crate) fn require_timer_now(what: &str) -> Instant {
    context::in_fiber(what, START_A_FIBER, |kernel, _| kernel.timer_now())
}

/// The time that the running fiber's deadlines follow.
pub(crate) fn clock_now() -> Instant {
    context::in_fiber("the clock was read", START_A_FIBER, |kernel, _| kernel.now())
}

#[track_caller]
pub(crate) fn running_frame() -> Frame {
    context::in_fiber("`next_frame` was awaited", START_A_FIBER, |kernel, _| kernel.frame.get())
}

/// A place among the timers of whichever fiber polled it last. `D` must not change between polls.
pub(crate) struct Timer<D: Ord + Copy>(Option<Entry<D>>);

struct Entry<D: Ord + Copy> {
    kernel: Rc<Kernel>,
    priority: Priority,
    store: Store<D>,
    key: TimerKey<D>,
}

type Store<D> = fn(&Backlog) -> &RefCell<Timers<D>>;

impl Timer<Instant> {
    /// Ready once the running fiber's clock has reached `due`.
    #[track_caller]
    pub(crate) fn poll(&mut self, due: Instant, waker: &Waker) -> Poll<()> {
        self.poll_in(|backlog| &backlog.timers, due, |kernel| kernel.timer_now() >= due, waker)
    }

    /// As `poll`, but only once the executor has fired every earlier timer of the same priority, and has read the messages
    /// that were there when this one was first found due. `last_message` keeps their count between polls.
    #[track_caller]
    pub(crate) fn poll_in_order(&mut self, due: Instant, last_message: &mut Option<u64>, waker: &Waker) -> Poll<()> {
        let has_come = |kernel: &Kernel| {
            if kernel.timer_now() < due {
                return false;
            }
            let priority = kernel.queue.serving();
            let backlog = kernel.backlog(priority);
            let (read, unread) = (backlog.messages_read.get(), kernel.inbox.message_count(priority) as u64);
            let last_message = *last_message.get_or_insert(read + unread);
            (unread == 0 || read >= last_message) && backlog.timers.borrow().next_due().is_none_or(|first| first >= due)
        };
        self.poll_in(|backlog| &backlog.timers, due, has_come, waker)
    }
}

impl Timer<Frame> {
    /// Ready once `frame` is over.
    #[track_caller]
    pub(crate) fn poll(&mut self, frame: Frame, waker: &Waker) -> Poll<()> {
        self.poll_in(|backlog| &backlog.frame_waiters, frame, |kernel| kernel.frame.get() != frame, waker)
    }
}

impl<D: Ord + Copy> Timer<D> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    #[track_caller]
    fn poll_in(&mut self, store: Store<D>, due: D, has_come: impl FnOnce(&Kernel) -> bool, waker: &Waker) -> Poll<()> {
        let (kernel, _) = context::require_fiber("a timer was awaited", START_A_FIBER);
        if has_come(&kernel) {
            self.0 = None;
            return Poll::Ready(());
        }
        let waiter = match kernel.running_with_waker(waker.data()) {
            Some(fiber) => Waiter::Fiber(fiber.downgrade()),
            None => Waiter::Waker(StoredWaker::new(waker)),
        };
        let priority = kernel.queue.serving();
        self.0.take_if(|entry| !Rc::ptr_eq(&entry.kernel, &kernel) || entry.priority != priority);
        let entry = self.0.get_or_insert_with(|| {
            let key = store(kernel.backlog(priority)).borrow_mut().new_key(due);
            Entry { kernel, priority, store, key }
        });
        let _replaced = store(entry.kernel.backlog_to_fill(priority)).borrow_mut().set(entry.key, waiter);
        Poll::Pending
    }
}

impl<D: Ord + Copy> Drop for Entry<D> {
    fn drop(&mut self) {
        let _waiter = (self.store)(self.kernel.backlog(self.priority)).borrow_mut().cancel(self.key);
    }
}
