//! What an actor's pids, its mailbox and its fiber share.
//!
//! Most actors are only ever sent messages from their own thread, and end normally. A process holds just what those
//! need. All else is in its rare part, which is made when it is first needed.
//!
//! | Module | Job | Who touches it |
//! |---|---|---|
//! | `flags` | the state that the fast paths test | the actor's thread writes it |
//! | `local`, `save_queue` | the queue that the mailbox reads | the actor's thread, with no lock |
//! | `rare` | the rare part, and the word that leads to it | any thread |
//! | `shared_queue` | the queue for everything else: other threads, signals, bounded mailboxes | any thread, under the lock |
//! | `ties`, `signals` | links and monitors, and what a signal does | any thread, under the lock |
//! | `proxy` | an actor of another node, and mail from one | any thread, under the lock |
//! | `fiber`, `running` | the fiber's body, and which actor's is being polled | the actor's thread |
//! | `pending` | what is settled when the body suspends | the actor's thread |
//! | `waits` | the promises that the actor waits for | the actor's thread, which publishes them under the lock |
//! | `spares` | processes that are kept for the next spawns | the actor's thread |
//! | `teardown` | what follows the body's end | the actor's thread |
//!
//! No user code runs under the lock or a borrow of the local state, be it only a destructor or a waker.

mod fiber;
mod flags;
mod item;
mod local;
mod pending;
mod proxy;
mod rare;
mod running;
mod save_queue;
mod shared_queue;
mod signals;
mod spares;
mod teardown;
mod thread_bound;
mod ties;
mod waits;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

pub(super) use fiber::Unstarted;
use flags::{Flags, FlagsCell};
pub(super) use item::{Cursor, Item, Key, Seq, SystemMessage};
pub(super) use local::Scanned;
pub(crate) use proxy::CreditGuard;
use rare::{Rare, RareWord, Seen};
pub(super) use running::running_actor;
use shared_queue::SharedQueue;
pub(super) use signals::{DEFAULT_STOP_LIMIT, Stopping};
use thread_bound::LocalQueue;
pub(super) use thread_bound::thread_number;
use ties::Ties;
pub(super) use waits::{Review, note_ask, note_send, try_put_off_recording};

use super::{ActorId, AnyPid, Exit};
use crate::Priority;
use crate::kernel::ext::{FiberSlot, RemoteHandle};
use crate::platform::{MutexGuard, unwind};
use crate::util::probe::{self, Note, Object};

pub(super) struct Process {
    serial: u64,
    fiber: FiberSlot,
    rare: RareWord,
    /// Messages from the actor's own thread. They are the newest, and their sequence numbers follow from their order.
    queue: LocalQueue,
    /// How many messages have entered `queue`. Only the actor's thread writes this and `taken`, and they order no memory.
    sent: AtomicU64,
    /// The low bits of how many have left it.
    taken: AtomicU32,
    flags: FlagsCell,
}

/// What the lock guards.
#[derive(Default)]
struct Shared {
    phase: Phase,
    traps_exits: bool,
    stopping: Stopping,
    queue: Option<Box<SharedQueue>>,
    ties: Option<Box<Ties>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Alive,
    /// The actor takes no mail and no signals, and is being cleaned up.
    Ending,
    Dead,
}

/// What must be done on the actor's thread, once the lock is released.
#[derive(Clone, Copy)]
#[must_use]
enum Action {
    Nothing,
    /// The receiver has mail. On the actor's thread it is woken in any case, and from another only for the first item.
    Wake {
        is_first: bool,
    },
    /// The receiver has mail, and the actor's fiber is woken whatever it waits for.
    Interrupt,
    /// The actor has had an orderly signal, and has so long to end.
    Stop,
    Cancel,
}

impl Shared {
    fn ties(&mut self) -> &mut Ties {
        self.ties.get_or_insert_default()
    }

    /// Why the actor, which must not be alive, has ended.
    fn reason(&self) -> Exit {
        self.ties.as_ref().and_then(|ties| ties.reason.clone()).unwrap_or(Exit::Normal)
    }
}

impl Process {
    #[inline(always)]
    fn new(serial: u64, executor: RemoteHandle, rare: Option<Box<Rare>>, queue: LocalQueue) -> Self {
        Self {
            serial,
            fiber: FiberSlot::new(executor),
            rare: RareWord::new(rare),
            queue,
            sent: AtomicU64::new(0),
            taken: AtomicU32::new(0),
            flags: FlagsCell::default(),
        }
    }

    #[inline]
    pub(super) fn id(&self) -> ActorId {
        ActorId::of(self.rare.get().map_or(0, |rare| rare.node), self.serial)
    }

    #[inline(always)]
    pub(super) fn is_simulated(&self) -> bool {
        self.flags.has(Flags::SIMULATED)
    }

    #[inline(always)]
    pub(super) fn note_touch(&self) {
        probe::note(|| Note::Touch(Object::Actor(self.serial)));
    }

    /// Lets a simulator run other cores before what follows, which they could see.
    #[inline(always)]
    pub(super) fn note_effect(&self) {
        probe::note(|| Note::Effect(Object::Actor(self.serial)));
    }

    #[inline(always)]
    pub(super) fn executor(&self) -> &RemoteHandle {
        self.fiber.executor()
    }

    /// The priority of its fiber, and so of all that is done for it.
    pub(super) fn priority(&self) -> Priority {
        self.rare.get().map_or(Priority::Normal, |rare| rare.priority)
    }

    pub(super) fn make_rare_part(&self) {
        self.rare.get_or_make();
    }

    /// Takes the lock, which makes the rare part if there is none.
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.note_touch();
        self.rare.get_or_make().shared.lock()
    }

    /// Takes the lock, unless there is no rare part, and so nothing under it.
    fn lock_if_any(&self) -> Option<MutexGuard<'_, Shared>> {
        self.note_touch();
        Some(self.rare.get()?.shared.lock())
    }

    fn phase(&self) -> Phase {
        self.note_touch();
        match self.rare.look() {
            Seen::Rare(rare) => rare.shared.lock().phase,
            Seen::Alive(_) => Phase::Alive,
            Seen::Dead => Phase::Dead,
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.phase() == Phase::Alive
    }

    pub(super) fn is_dead(&self) -> bool {
        self.phase() == Phase::Dead
    }

    /// Why the actor has ended, or `None` while it is alive.
    pub(super) fn reason(&self) -> Option<Exit> {
        (!self.is_alive()).then(|| self.lock_if_any().map_or(Exit::Normal, |shared| shared.reason()))
    }

    /// The first reason stands. It is borrowed, since dropping the last of it may run user code.
    fn begin_to_end(&self, shared: &mut Shared, reason: &Exit) -> Action {
        if shared.phase != Phase::Alive {
            return Action::Nothing;
        }
        shared.phase = Phase::Ending;
        self.rare.get_or_make().must_lock.store(true, Relaxed);
        if !matches!(reason, Exit::Normal | Exit::Ignore) {
            shared.ties().reason = Some(reason.clone());
        }
        Action::Cancel
    }
}

impl AnyPid {
    pub(super) fn end(&self, reason: &Exit) {
        if self.process().is_alive() {
            let action = self.process().begin_to_end(&mut self.process().lock(), reason);
            self.perform(action);
        }
    }

    fn perform(&self, action: Action) {
        if !matches!(action, Action::Nothing)
            && !self.perform_locally(action)
            && !matches!(action, Action::Wake { is_first: false })
        {
            let actor = self.clone();
            let job = Box::new(move |_: &_| _ = actor.perform_locally(action));
            self.process().executor().post(self.process().priority(), job);
        }
    }

    /// Does `action` and returns true, if this is the actor's thread. An actor that has yet to start checks for itself.
    fn perform_locally(&self, action: Action) -> bool {
        let process = self.process();
        let Some(fiber) = process.queue.is_here().then(|| process.fiber.local()).flatten() else { return false };
        if let Action::Cancel = action {
            fiber.cancel();
            return true;
        }
        unwind::postpone(|| {
            let (own_fiber_waits, receiver) = process.take_receiver();
            if own_fiber_waits || matches!(action, Action::Interrupt) {
                fiber.wake();
            }
            if let Some(receiver) = receiver {
                receiver.wake();
            }
            if let Action::Stop = action {
                self.enforce_stop_limit(&fiber.executor());
            }
        });
        true
    }
}

#[cfg(all(test, not(loom), target_pointer_width = "64"))]
mod tests {
    #[test]
    fn a_process_is_nine_words() {
        assert_eq!(size_of::<super::Process>(), 72);
    }
}
