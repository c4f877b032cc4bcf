//! An executor's queue of letters from other threads, and its sleep.
//!
//! No letter is missed. A sender pushes and then swaps `MAIL` into the state. The executor swaps `MAIL` out and then
//! pops until the queue is empty, and it can fall asleep only from `AWAKE`. So either the executor's swap comes
//! second, and it sees the letter; or the sender's does, which forbids the sleep or ends it. Only the swap that
//! replaces `ASLEEP` calls the hooks, so they are called once per sleep.

use std::sync::Arc;
use std::task::{Wake, Waker};

use super::Line;
use crate::kernel::Spawner;
use crate::platform::atomic::AtomicU8;
use crate::platform::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::platform::{Lock, Queue};

const AWAKE: u8 = 0;
const MAIL: u8 = 1;
const ASLEEP: u8 = 2;

pub(in crate::kernel) type WakeHook = Box<dyn Fn() + Send + Sync>;
pub(crate) type Errand = Box<dyn FnOnce(&Spawner) + Send>;

pub(in crate::kernel) enum Letter {
    /// A fiber's line has requests on it.
    Requests(Arc<Line>),
    /// Something to do on the executor's thread. If the executor is gone, it is dropped instead.
    Errand(Errand),
}

pub(in crate::kernel) struct Inbox {
    letters: Queue<Letter>,
    state: AtomicU8,
    on_wake: Option<WakeHook>,
    /// Wakes the driver that is running the executor, such as `block_on`.
    driver: Lock<Option<Waker>>,
    /// The executor's place among those of its thread.
    pub(in crate::kernel) home: usize,
}

impl Inbox {
    pub(in crate::kernel) fn new(on_wake: Option<WakeHook>, home: usize) -> Self {
        let (letters, state) = (Queue::unbounded(), AtomicU8::new(ASLEEP));
        Self { letters, state, on_wake, driver: Lock::new(None), home }
    }

    pub(in crate::kernel) fn post(&self, letter: Letter) {
        if self.letters.push(letter).is_ok() {
            self.rouse();
        }
    }

    pub(in crate::kernel) fn rouse(&self) {
        if self.state.swap(MAIL, Release) == ASLEEP && !self.letters.is_closed() {
            let driver = self.driver.lock().clone();
            driver.into_iter().for_each(Waker::wake);
            self.call_on_wake();
        }
    }

    pub(in crate::kernel) fn call_on_wake(&self) {
        self.on_wake.iter().for_each(|hook| hook());
    }

    pub(in crate::kernel) fn set_driver(&self, driver: Option<Waker>) {
        let _dropped_outside_the_lock = std::mem::replace(&mut *self.driver.lock(), driver);
    }

    /// If it is true after `set_driver`, that driver will be woken: a sender that found no driver had swapped first.
    pub(in crate::kernel) fn is_asleep(&self) -> bool {
        self.state.load(Relaxed) == ASLEEP
    }

    pub(in crate::kernel) fn has_letters(&self) -> bool {
        !self.letters.is_empty()
    }

    /// Ends the executor's sleep, if any. After `true`, it must pop until the queue is empty before it sleeps again.
    pub(in crate::kernel) fn check(&self) -> bool {
        self.state.load(Relaxed) != AWAKE && self.state.swap(AWAKE, Acquire) == MAIL
    }

    pub(in crate::kernel) fn pop(&self) -> Option<Letter> {
        self.letters.pop().ok()
    }

    /// Fails if mail has come since the last `check`.
    pub(in crate::kernel) fn try_sleep(&self) -> bool {
        self.state.compare_exchange(AWAKE, ASLEEP, Relaxed, Relaxed).is_ok()
    }

    /// Refuses further letters, and calls no more hooks. Those already posted can still be popped.
    pub(in crate::kernel) fn close(&self) {
        self.letters.close();
        self.state.swap(AWAKE, Acquire);
    }
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.rouse();
    }
}
