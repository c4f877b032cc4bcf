//! Waiting for a time, or for a frame.

use std::cell::RefCell;
use std::ptr;
use std::rc::Rc;
use std::task::{Poll, Waker};

use super::sched::context::{self, START_A_FIBER};
use super::sched::{GroupState, Kernel, Sleeper};
use super::types::Priority;
use crate::platform::{Instant, StoredWaker};
use crate::util::{TimerKey, Timers};

/// A place among the timers of whichever fiber polled it last. It is due at an `Instant`, or at the end of the frame
/// that has some number.
pub struct Timer<D: Ord + Copy>(Option<Entry<D>>);

/// Cancels the timer when it is dropped.
struct Entry<D: Ord + Copy> {
    owner: Owner,
    store: Store<D>,
    key: TimerKey<D>,
}

/// The executor, the priority and the group of a fiber that waits.
struct Owner {
    kernel: Rc<Kernel>,
    priority: Priority,
    group: Option<Rc<GroupState>>,
}

/// Picks an owner's timers of one kind.
type Store<D> = fn(&Owner) -> &RefCell<Timers<D, Sleeper>>;

impl Owner {
    #[inline]
    #[track_caller]
    fn running(what: &str) -> Self {
        let (kernel, fiber) = context::require_fiber(what, START_A_FIBER);
        Self { priority: kernel.queue.serving(), group: kernel.group_of(fiber), kernel }
    }

    #[inline]
    fn now(&self) -> Instant {
        self.group.as_ref().map_or_else(|| self.kernel.timer_now(), |group| group.now(&self.kernel))
    }

    /// What the clock of `timers` will read at the owner's time `due`.
    #[inline]
    fn on_clock(&self, due: Instant) -> Instant {
        self.group.as_ref().map_or(due, |group| group.on_clock(due))
    }

    fn timers(&self) -> &RefCell<Timers<Instant, Sleeper>> {
        let own_clock = self.group.as_ref().and_then(|group| group.own_clock.as_ref());
        own_clock.map_or(&self.kernel.backlog(self.priority).timers, |own| &own.timers[self.priority as usize])
    }

    /// Whether a timer that is earlier than `due` has yet to fire.
    fn has_timer_before(&self, due: Instant) -> bool {
        let has_own_clock = self.group.as_ref().is_some_and(|group| group.own_clock.is_some());
        // The timers that such a group has handed to the executor are all earlier than those which it still has.
        (has_own_clock && self.kernel.has_due_timers(self.priority))
            || self.timers().borrow().next_due().is_some_and(|first| first < self.on_clock(due))
    }
}

const AWAITED: &str = "a timer was awaited";

impl Timer<Instant> {
    /// The time that the running fiber's timers follow. It is `None` outside a fiber, and if the executor's clock panics.
    pub fn try_now() -> Option<Instant> {
        context::with_running(|kernel, fiber| match kernel.group_of(fiber) {
            None => kernel.try_read(kernel.host.timer_clock()),
            Some(group) => Some(group.now(kernel)),
        })?
    }

    /// The time that the running fiber's timers follow.
    ///
    /// # Panics
    /// Outside a fiber, with a message that begins with `what` happened.
    #[track_caller]
    pub fn now(what: &str) -> Instant {
        Owner::running(what).now()
    }

    /// Tells apart the times of one executor: it is the index of the running fiber's group, if that has one.
    #[inline]
    pub fn group() -> Option<u32> {
        context::running()?.state.get().group().map(|index| index as u32)
    }

    /// Ready once the running fiber's time has reached `due`.
    #[track_caller]
    pub fn poll(&mut self, due: Instant, waker: &Waker) -> Poll<()> {
        let owner = Owner::running(AWAITED);
        let has_come = owner.now() >= due;
        self.poll_in(Owner::timers, owner.on_clock(due), has_come, owner, waker)
    }

    /// As `poll`, but only once the executor has fired every earlier timer of the same priority, and has read the messages
    /// that were there when this one was first found due. `last_message` keeps their count between polls.
    #[track_caller]
    pub fn poll_in_order(&mut self, due: Instant, last_message: &mut Option<u64>, waker: &Waker) -> Poll<()> {
        let owner = Owner::running(AWAITED);
        let has_come = owner.now() >= due && {
            let read = owner.kernel.backlog(owner.priority).messages_read.get();
            let unread = owner.kernel.inbox.message_count(owner.priority) as u64;
            let last_message = *last_message.get_or_insert(read + unread);
            (unread == 0 || read >= last_message) && !owner.has_timer_before(due)
        };
        self.poll_in(Owner::timers, owner.on_clock(due), has_come, owner, waker)
    }

    /// Wakes whoever waits for the timer, as if its time had come.
    pub fn fire(&mut self) {
        let Some(entry) = self.0.take() else { return };
        let kernel = &entry.owner.kernel;
        match entry.cancel() {
            Some(Sleeper::Fiber(fiber)) => {
                if let Some(fiber) = kernel.records.upgrade(fiber) {
                    kernel.wake(fiber);
                    kernel.tell_host();
                }
            }
            Some(Sleeper::Waker(waker)) => waker.wake(),
            None => {}
        }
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
        let owner = Owner::running(AWAITED);
        let has_come = owner.kernel.frame.get() != frame;
        self.poll_in(|owner| &owner.kernel.backlog(owner.priority).frame_waiters, frame, has_come, owner, waker)
    }
}

impl<D: Ord + Copy> Timer<D> {
    pub fn new() -> Self {
        Self(None)
    }

    /// Ready if the time `has_come`, and otherwise sets the timer in the `store` of its `owner`.
    #[inline]
    fn poll_in(&mut self, store: Store<D>, due: D, has_come: bool, owner: Owner, waker: &Waker) -> Poll<()> {
        if has_come {
            self.0 = None;
            return Poll::Ready(());
        }
        let sleeper = match owner.kernel.running_with_waker(waker.data()) {
            Some(fiber) => Sleeper::Fiber(owner.kernel.records.downgrade(fiber)),
            None => Sleeper::Waker(StoredWaker::new(waker)),
        };
        if self.0.as_ref().is_some_and(|entry| entry.key.due() != due || !ptr::eq(store(&entry.owner), store(&owner))) {
            self.0 = None;
        }
        owner.kernel.backlog_to_fill(owner.priority);
        let entry = self.0.get_or_insert_with(|| {
            let key = store(&owner).borrow_mut().new_key(due);
            Entry { owner, store, key }
        });
        let _earlier = store(&entry.owner).borrow_mut().set(entry.key, sleeper);
        Poll::Pending
    }
}

impl<D: Ord + Copy> Entry<D> {
    fn cancel(&self) -> Option<Sleeper> {
        (self.store)(&self.owner).borrow_mut().cancel(self.key)
    }
}

impl<D: Ord + Copy> Drop for Entry<D> {
    fn drop(&mut self) {
        self.cancel();
    }
}
