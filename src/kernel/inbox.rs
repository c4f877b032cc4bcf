//! An executor's queues of messages from other threads, one for each priority, and its sleep.
//!
//! No message is missed. A sender pushes and then sets its queue's bit in the state. The executor swaps the bits out
//! and then pops until those queues are empty, and it can fall asleep only while no bit is set. So either the
//! executor's swap comes second, and it sees the message; or the sender's write does, which forbids the sleep or ends
//! it. Only the write that sets `AWAKE` calls the hooks, so they are called once per sleep.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Wake;

use super::types::{Priorities, Priority};
use crate::platform::atomic::AtomicU8;
use crate::platform::unwind::{self, Contained};
use crate::platform::{Lock, Queue};
use crate::util::WakerSlot;

/// The state is this, or has some of the bits below and those of `Priorities`.
const ASLEEP: u8 = 0;
/// The host needs no telling: it is running a slice, or has been told already.
const AWAKE: u8 = 1 << 3;
/// There is work that came with no message.
const NOTIFIED: u8 = 1 << 4;

pub type WakeHook = Contained<Box<dyn Fn() + Send + Sync>>;

pub struct Inbox<M> {
    messages: [Queue<M>; 3],
    state: AtomicU8,
    on_wake: Option<WakeHook>,
    /// Wakes the driver that is running the executor, such as `block_on`.
    pub driver: WakerSlot,
    /// The executor's place among those of its thread.
    pub executor_index: usize,
    /// By a fork's serial, what the first of that fork and its handle has made for the two to share, until the other takes it.
    pub unclaimed: Lock<BTreeMap<u64, Arc<dyn Any + Send + Sync>>>,
}

impl<M> Inbox<M> {
    pub fn new(on_wake: Option<WakeHook>, executor_index: usize) -> Self {
        let messages = std::array::from_fn(|_| Queue::unbounded());
        Self {
            messages,
            state: AtomicU8::new(ASLEEP),
            on_wake,
            driver: WakerSlot::default(),
            executor_index,
            unclaimed: Lock::default(),
        }
    }

    /// Queues `message` behind the others of its priority. Once the inbox is closed, it drops the message instead.
    pub fn post(&self, priority: Priority, message: M) {
        match self.messages[priority as usize].push(message) {
            Ok(()) => _ = self.announce(Priorities::bit_of(priority)),
            Err(refused) => unwind::discard(refused),
        }
    }

    /// Ends the executor's sleep. Returns false if `on_wake` was called and panicked.
    pub fn notify(&self) -> bool {
        self.announce(NOTIFIED)
    }

    /// Sets the bits `news`, and tells the host if the executor was asleep. Returns false if `on_wake` panicked.
    fn announce(&self, news: u8) -> bool {
        if self.state.fetch_or(AWAKE | news, Release) & AWAKE != 0 || self.messages[0].is_closed() {
            return true;
        }
        unwind::postpone(|| {
            self.driver.wake();
            let has_heard = self.call_on_wake();
            if !has_heard {
                // The next message tries again.
                self.state.fetch_and(!AWAKE, Relaxed);
            }
            has_heard
        })
    }

    /// Calls the host's `on_wake`, and returns false if that panics.
    pub fn call_on_wake(&self) -> bool {
        self.on_wake.as_ref().is_none_or(|hook| unwind::call_out(&**hook).is_some())
    }

    /// Whether nothing has come since the executor fell asleep. A driver that registers its waker and then sees `true`
    /// will be woken, because a sender that found no waker had written the state first.
    pub fn is_asleep(&self) -> bool {
        self.state.load(Relaxed) == ASLEEP
    }

    pub fn has_messages(&self) -> bool {
        Priority::all().any(|priority| self.has_messages_for(priority))
    }

    pub fn has_messages_for(&self, priority: Priority) -> bool {
        !self.messages[priority as usize].is_empty()
    }

    pub fn message_count(&self, priority: Priority) -> usize {
        self.messages[priority as usize].len()
    }

    /// Ends the executor's sleep, and returns the queues that it must pop until they are empty before it sleeps again.
    pub fn check(&self) -> Priorities {
        if self.state.load(Relaxed) == AWAKE {
            return Priorities::default();
        }
        Priorities::from_bits(self.state.swap(AWAKE, Acquire))
    }

    pub fn pop(&self, priority: Priority) -> Option<M> {
        self.messages[priority as usize].pop().ok()
    }

    /// Puts the executor to sleep, unless there has been news since the last `check`. Returns whether it did.
    pub fn try_sleep(&self) -> bool {
        self.state.compare_exchange(AWAKE, ASLEEP, Relaxed, Relaxed).is_ok()
    }

    /// Refuses further messages, and calls no more hooks. The next `check` names every queue, since a sender may have
    /// pushed and not yet set its bit.
    pub fn close(&self) {
        for queue in &self.messages {
            queue.close();
        }
        self.state.fetch_or(AWAKE | Priorities::MASK, Relaxed);
    }
}

impl<M> Wake for Inbox<M> {
    fn wake(self: Arc<Self>) {
        self.notify();
    }
}
