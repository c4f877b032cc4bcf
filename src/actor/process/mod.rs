//! What an actor's pids, its mailbox and its fiber share.
//!
//! | Module | Job | Who touches it |
//! |---|---|---|
//! | `local`, `save_queue` | the queue that the mailbox reads | the actor's thread, with no lock |
//! | `shared_queue` | the queue for everything else: other threads, signals, bounded mailboxes | any thread, under the lock |
//! | `ties` | links, monitors and signals | any thread, under the lock |
//! | `proxy` | an actor of another node, and mail from one | any thread, under the lock |
//! | `fiber` | the fiber's body | the actor's thread |
//! | `teardown` | what follows the body's end | the actor's thread |
//!
//! No user code runs under the lock or a borrow of the local state, be it only a destructor or a waker.

mod fiber;
mod item;
mod local;
mod proxy;
mod save_queue;
mod shared_queue;
mod teardown;
mod thread_bound;
mod ties;

use std::sync::atomic::{AtomicBool as LocalFlag, Ordering::Relaxed};

pub(super) use fiber::{Unstarted, running_actor};
pub(super) use item::{Cursor, Item, Seq, SystemMessage};
use local::LocalState;
pub(super) use local::Scanned;
pub(crate) use proxy::CreditGuard;
use shared_queue::{AnyQueue, SharedQueue};
use thread_bound::ThreadBound;
pub(super) use thread_bound::thread_number;
use ties::Ties;

use super::{ActorId, AnyPid, Exit};
use crate::Priority;
use crate::kernel::ext::RemoteHandle;
use crate::platform::Lock;
use crate::platform::atomic::{AtomicBool, AtomicU32};

pub(super) struct Process {
    pub(super) id: ActorId,
    executor: RemoteHandle,
    /// The priority of its fiber, and so of all that is done for it.
    pub(super) priority: Priority,
    local: ThreadBound<LocalState>,
    shared: Lock<Shared>,
    /// Whether a send from the actor's own thread must use the shared queue too: there is mail ahead of it, a bound, or
    /// no actor. It is written under the lock. A send that happens after that sees it, and for others either way is
    /// right.
    must_lock: AtomicBool,
    /// Whether the local state has something to settle when the body next suspends.
    has_pending_work: LocalFlag,
    /// How many of this actor's unsettled promises may hold up an actor. While none, it is on no cycle.
    pub(super) wait_nodes: AtomicU32,
    new_queue: fn() -> Box<dyn AnyQueue>,
}

#[derive(Default)]
struct Shared {
    phase: Phase,
    traps_exits: bool,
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
    pub(super) fn is_alive(&self) -> bool {
        self.shared.lock().phase == Phase::Alive
    }

    /// Why the actor has ended, or `None` while it is alive.
    pub(super) fn reason(&self) -> Option<Exit> {
        let shared = self.shared.lock();
        (shared.phase != Phase::Alive).then(|| shared.reason())
    }

    /// The first reason stands.
    fn begin_to_end(&self, shared: &mut Shared, reason: Exit) -> Action {
        if shared.phase != Phase::Alive {
            return Action::Nothing;
        }
        shared.phase = Phase::Ending;
        self.must_lock.store(true, Relaxed);
        if reason != Exit::Normal {
            shared.ties().reason = Some(reason);
        }
        Action::Cancel
    }
}

impl AnyPid {
    pub(super) fn end(&self, reason: Exit) {
        let action = self.process().begin_to_end(&mut self.process().shared.lock(), reason);
        self.perform(action);
    }

    fn perform(&self, action: Action) {
        if !self.perform_locally(action) && matches!(action, Action::Cancel | Action::Wake { is_first: true }) {
            let actor = self.clone();
            self.process().executor.post(self.process().priority, Box::new(move |_| _ = actor.perform_locally(action)));
        }
    }

    /// Does `action` and returns true, if this is the actor's thread. An actor that has yet to start checks for itself.
    fn perform_locally(&self, action: Action) -> bool {
        let Some(mut local) = self.process().local.borrow() else { return false };
        let fiber = local.fiber.clone();
        let receiver = matches!(action, Action::Wake { .. }).then(|| local.take_receiver());
        drop(local);
        match (action, receiver) {
            (Action::Cancel, _) => fiber.cancel(),
            (_, Some((true, _))) => fiber.wake(),
            (_, Some((_, Some(waker)))) => waker.wake(),
            _ => {}
        }
        true
    }
}

#[cfg(all(test, not(loom), target_os = "linux", target_pointer_width = "64"))]
mod tests {
    #[test]
    fn an_actor_keeps_its_size() {
        assert_eq!(size_of::<super::Process>(), 176);
    }
}
