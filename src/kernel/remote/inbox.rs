//! An executor's queues of messages from other threads, one for each priority, and its sleep.
//!
//! No message is missed. A sender pushes and then sets its queue's bit in the state. The executor swaps the bits out
//! and then pops until those queues are empty, and it can fall asleep only while no bit is set. So either the
//! executor's swap comes second, and it sees the message; or the sender's write does, which forbids the sleep or ends
//! it. Only the write that sets `AWAKE` calls the hooks, so they are called once per sleep.

use std::sync::Arc;
use std::task::Wake;

use super::FiberShared;
use crate::kernel::Spawner;
use crate::kernel::fiber::{Priorities, Priority};
use crate::platform::Queue;
use crate::platform::atomic::AtomicU8;
use crate::platform::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::platform::unwind::{self, Contained};
use crate::util::WakerSlot;

/// The state is this, or has some of the bits below and those of `Priorities`.
const ASLEEP: u8 = 0;
/// The host needs no telling: it is running a slice, or has been told already.
const AWAKE: u8 = 1 << 3;
/// There is work that came with no message.
const NOTIFIED: u8 = 1 << 4;

pub(in crate::kernel) type WakeHook = Contained<Box<dyn Fn() + Send + Sync>>;
pub(crate) type RemoteJob = Box<dyn FnOnce(&Spawner) + Send>;

pub(in crate::kernel) enum Message {
    /// A fiber's line has requests on it.
    Requests(Arc<FiberShared>),
    /// Something to do on the executor's thread. If the executor is gone, it is dropped instead.
    RemoteJob(RemoteJob),
}

pub(in crate::kernel) struct Inbox {
    messages: [Queue<Message>; 3],
    state: AtomicU8,
    on_wake: Option<WakeHook>,
    /// Wakes the driver that is running the executor, such as `block_on`.
    pub(in crate::kernel) driver: WakerSlot,
    /// The executor's place among those of its thread.
    pub(in crate::kernel) home: usize,
}

impl Inbox {
    pub(in crate::kernel) fn new(on_wake: Option<WakeHook>, home: usize) -> Self {
        let messages = Priority::ALL.map(|_| Queue::unbounded());
        Self { messages, state: AtomicU8::new(ASLEEP), on_wake, driver: WakerSlot::default(), home }
    }

    /// Queues `message` behind the others of its priority.
    pub(in crate::kernel) fn post(&self, priority: Priority, message: Message) {
        match self.messages[priority as usize].push(message) {
            Ok(()) => _ = self.announce(Priorities::bit_of(priority)),
            Err(refused) => unwind::discard(refused),
        }
    }

    /// Ends the executor's sleep. Returns false if `on_wake` was called and panicked.
    pub(in crate::kernel) fn notify(&self) -> bool {
        self.announce(NOTIFIED)
    }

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

    /// Returns false if the hook panics.
    pub(in crate::kernel) fn call_on_wake(&self) -> bool {
        self.on_wake.as_ref().is_none_or(|hook| unwind::call_out(&**hook).is_some())
    }

    /// If it is true after a driver has registered, that driver will be woken: a sender that found no driver had written first.
    pub(in crate::kernel) fn is_asleep(&self) -> bool {
        self.state.load(Relaxed) == ASLEEP
    }

    pub(in crate::kernel) fn has_messages(&self) -> bool {
        Priority::ALL.into_iter().any(|priority| self.has_messages_for(priority))
    }

    pub(in crate::kernel) fn has_messages_for(&self, priority: Priority) -> bool {
        !self.messages[priority as usize].is_empty()
    }

    pub(in crate::kernel) fn message_count(&self, priority: Priority) -> usize {
        self.messages[priority as usize].len()
    }

    /// Ends the executor's sleep, if any. It must pop the queues returned until they are empty before it sleeps again.
    pub(in crate::kernel) fn check(&self) -> Priorities {
        if self.state.load(Relaxed) == AWAKE {
            return Priorities::default();
        }
        Priorities::from_bits(self.state.swap(AWAKE, Acquire))
    }

    pub(in crate::kernel) fn pop(&self, priority: Priority) -> Option<Message> {
        self.messages[priority as usize].pop().ok()
    }

    /// Fails if there has been news since the last `check`.
    pub(in crate::kernel) fn try_sleep(&self) -> bool {
        self.state.compare_exchange(AWAKE, ASLEEP, Relaxed, Relaxed).is_ok()
    }

    /// Refuses further messages, and calls no more hooks. The next `check` names every queue, since a sender may have
    /// pushed and not yet set its bit.
    pub(in crate::kernel) fn close(&self) {
        for queue in &self.messages {
            queue.close();
        }
        self.state.fetch_or(AWAKE | Priorities::MASK, Relaxed);
    }
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.notify();
    }
}
