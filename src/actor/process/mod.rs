//! What an actor's pids, its mailbox and its fiber share.
//!
//! | Module | Job | Who touches it |
//! |---|---|---|
//! | `desk`, `backlog` | the queue that the mailbox reads | the actor's thread, with no lock |
//! | `post` | the queue for everything else: other threads, signals, bounded mailboxes | any thread, under the lock |
//! | `ties` | links, monitors and signals | any thread, under the lock |
//! | `stand_in` | an actor of another node, and mail from one | any thread, under the lock |
//! | `life` | the fiber's body | the actor's thread |
//! | `teardown` | what follows the body's end | the actor's thread |
//!
//! No user code runs under the lock or a borrow of the desk, be it only a destructor or a waker.

mod backlog;
mod confined;
mod desk;
mod item;
mod life;
mod post;
mod stand_in;
mod teardown;
mod ties;

use std::sync::atomic::{AtomicBool as LocalFlag, Ordering::Relaxed};

use confined::Confined;
pub(super) use confined::thread_number;
use desk::Desk;
pub(super) use desk::Scanned;
pub(super) use item::{Item, Notice, Progress, Ticket};
pub(super) use life::{Unborn, running_actor};
use post::{AnyLane, Post};
pub(crate) use stand_in::Receipt;
use ties::Ties;

use super::{ActorId, AnyPid, Exit};
use crate::Priority;
use crate::kernel::ext::RemoteHandle;
use crate::platform::Lock;
use crate::platform::atomic::{AtomicBool, AtomicU32};

pub(super) struct Process {
    pub(super) id: ActorId,
    home: RemoteHandle,
    /// That of its fiber, and so of all that is done for it.
    pub(super) priority: Priority,
    desk: Confined<Desk>,
    shared: Lock<Shared>,
    /// A send from the actor's own thread must go by post too: there is mail ahead of it, a bound, or no actor.
    /// It is written under the lock. A send that happens after that sees it, and for others either way is right.
    must_post: AtomicBool,
    /// The desk has something to settle when the body next suspends.
    has_loose_ends: LocalFlag,
    /// How many of this actor's unsettled promises may hold up an actor. While none, it is on no cycle.
    pub(super) debts: AtomicU32,
    new_lane: fn() -> Box<dyn AnyLane>,
}

#[derive(Default)]
struct Shared {
    phase: Phase,
    traps_exits: bool,
    post: Option<Box<Post>>,
    ties: Option<Box<Ties>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Alive,
    /// It takes no mail and no signals, and is being cleaned up.
    Ending,
    Dead,
}

/// What must be done on the actor's thread, once the lock is released.
#[derive(Clone, Copy)]
#[must_use]
enum Nudge {
    Nothing,
    /// The receiver has mail. If this is the actor's thread it is woken in any case, and from afar only for the first.
    Wake {
        is_first: bool,
    },
    Cancel,
}

impl Shared {
    fn ties(&mut self) -> &mut Ties {
        self.ties.get_or_insert_default()
    }

    /// For an actor that is not alive.
    fn reason(&self) -> Exit {
        self.ties.as_ref().and_then(|ties| ties.reason.clone()).unwrap_or(Exit::Normal)
    }
}

impl Process {
    pub(super) fn is_alive(&self) -> bool {
        self.shared.lock().phase == Phase::Alive
    }

    /// `None` while it is alive.
    pub(super) fn reason(&self) -> Option<Exit> {
        let shared = self.shared.lock();
        (shared.phase != Phase::Alive).then(|| shared.reason())
    }

    /// The first reason stands.
    fn begin_to_end(&self, shared: &mut Shared, reason: Exit) -> Nudge {
        if shared.phase != Phase::Alive {
            return Nudge::Nothing;
        }
        shared.phase = Phase::Ending;
        self.must_post.store(true, Relaxed);
        if reason != Exit::Normal {
            shared.ties().reason = Some(reason);
        }
        Nudge::Cancel
    }
}

impl AnyPid {
    pub(super) fn end(&self, reason: Exit) {
        let nudge = self.process().begin_to_end(&mut self.process().shared.lock(), reason);
        self.nudge(nudge);
    }

    fn nudge(&self, nudge: Nudge) {
        if !self.nudge_from_home(nudge) && matches!(nudge, Nudge::Cancel | Nudge::Wake { is_first: true }) {
            let actor = self.clone();
            self.process().home.post(self.process().priority, move |_| _ = actor.nudge_from_home(nudge));
        }
    }

    /// Returns false on any other thread. An actor that has yet to start looks for itself.
    fn nudge_from_home(&self, nudge: Nudge) -> bool {
        let Some(mut desk) = self.process().desk.borrow() else { return false };
        let seat = desk.seat.clone();
        let receiver = matches!(nudge, Nudge::Wake { .. }).then(|| desk.take_receiver());
        drop(desk);
        match (nudge, receiver) {
            (Nudge::Cancel, _) => seat.cancel(),
            (_, Some((true, _))) => seat.wake(),
            (_, Some((_, Some(waker)))) => waker.wake(),
            _ => {}
        }
        true
    }
}
