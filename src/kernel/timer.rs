//! Waiting for a time, or for a frame.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Poll, Waker};

use super::sched::context::{self, START_A_FIBER};
use super::sched::{Backlog, Kernel, Sleeper};
use super::types::Priority;
use crate::platform::{Instant, StoredWaker};
use crate::util::{TimerKey, Timers};

/// A place among the timers of whichever fiber polled it last. It is due at an `Instant`, or at the end of the frame
/// that has some number, and must be polled with the same each time.
pub struct Timer<D: Ord + Copy>(Option<Entry<D>>);

/// Cancels the timer when it is dropped.
struct Entry<D: Ord + Copy> {
    kernel: Rc<Kernel>,
    priority: Priority,
    store: Store<D>,
    key: TimerKey<D>,
}

/// Picks the timers of one kind out of a backlog.
type Store<D> = fn(&Backlog) -> &RefCell<Timers<D, Sleeper>>;

impl Timer<Instant> {
    /// The time that the running fiber's timers follow. It is `None` outside a fiber, and if the clock panics.
    pub fn try_now() -> Option<Instant> {
        context::with_running(|kernel, _| kernel.try_read(kernel.host.timer_clock()))?
    }

    /// The time that the running fiber's timers follow.
    ///
    /// # Panics
    /// Outside a fiber, with a message that begins with `what` happened.
    #[track_caller]
    pub fn now(what: &str) -> Instant {
        context::require_fiber(what, START_A_FIBER).0.timer_now()
    }

    /// Ready once the running fiber's clock has reached `due`.
    #[track_caller]
    pub fn poll(&mut self, due: Instant, waker: &Waker) -> Poll<()> {
        self.poll_in(|backlog| &backlog.timers, due, |kernel| kernel.timer_now() >= due, waker)
    }

    /// As `poll`, but only once the executor has fired every earlier timer of the same priority, and has read the messages
    /// that were there when this one was first found due. `last_message` keeps their count between polls.
    #[track_caller]
    pub fn poll_in_order(&mut self, due: Instant, last_message: &mut Option<u64>, waker: &Waker) -> Poll<()> {
        let has_come = |kernel: &Kernel| {
            if kernel.timer_now() < due {
                return false;
            }
            let priority = kernel.queue.serving();
            let backlog = kernel.backlog(priority);
            let read = backlog.messages_read.get();
            let unread = kernel.inbox.message_count(priority) as u64;
            let last_message = *last_message.get_or_insert(read + unread);
            (unread == 0 || read >= last_message) && backlog.timers.borrow().next_due().is_none_or(|first| first >= due)
        };
        self.poll_in(|backlog| &backlog.timers, due, has_come, waker)
    }
}

impl Timer<u64> {
    /// The number of the frame in which the running fiber is.
    #[track_caller]
    pub fn frame() -> u64 {
        context::require_fiber("`next_frame` was awaited", START_A_FIBER).0.frame.get()
    }

    /// Ready once `frame` is over.
    #[track_caller]
    pub fn poll(&mut self, frame: u64, waker: &Waker) -> Poll<()> {
        self.poll_in(|backlog| &backlog.frame_waiters, frame, |kernel| kernel.frame.get() != frame, waker)
    }
}

impl<D: Ord + Copy> Timer<D> {
    pub fn new() -> Self {
        Self(None)
    }

    /// Ready if the time `has_come`, and otherwise sets the timer in the running fiber's `store`.
    #[track_caller]
    fn poll_in(&mut self, store: Store<D>, due: D, has_come: impl FnOnce(&Kernel) -> bool, waker: &Waker) -> Poll<()> {
        let (kernel, _) = context::require_fiber("a timer was awaited", START_A_FIBER);
        if has_come(&kernel) {
            self.0 = None;
            return Poll::Ready(());
        }
        let sleeper = match kernel.running_with_waker(waker.data()) {
            Some(fiber) => Sleeper::Fiber(kernel.records.downgrade(fiber)),
            None => Sleeper::Waker(StoredWaker::new(waker)),
        };
        let priority = kernel.queue.serving();
        if self.0.as_ref().is_some_and(|entry| !Rc::ptr_eq(&entry.kernel, &kernel) || entry.priority != priority) {
            self.0 = None;
        }
        let entry = self.0.get_or_insert_with(|| {
            let key = store(kernel.backlog(priority)).borrow_mut().new_key(due);
            Entry { kernel, priority, store, key }
        });
        let _earlier = store(entry.kernel.backlog_to_fill(priority)).borrow_mut().set(entry.key, sleeper);
        Poll::Pending
    }
}

impl<D: Ord + Copy> Drop for Entry<D> {
    fn drop(&mut self) {
        let _waiter = (self.store)(self.kernel.backlog(self.priority)).borrow_mut().cancel(self.key);
    }
}
