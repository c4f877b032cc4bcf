//! Links, monitors and signals.
//!
//! A tie is entered on both sides, with both locks held, and only if neither actor is dead. An actor that dies takes
//! its own entries, and gives a system message only where it can still remove the other side's. So an exit that races with a tie
//! or its removal gives exactly one system message, or none after a removal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use super::{Action, Cursor, Phase, Process, Seq, Shared, SystemMessage};
use crate::actor::promise::WaitEdge;
use crate::actor::remote::{Control, RemoteActor};
use crate::actor::{Activity, ActorId, AnyPid, Down, Exit, Info, Link, Monitor, NoActor, Reply, Signal};
use crate::platform::StoredWaker;
use crate::util::WaitList;

#[derive(Default)]
pub(super) struct Ties {
    pub(super) links: BTreeMap<ActorId, (AnyPid, Link)>,
    pub(super) monitored_by: BTreeMap<Monitor, AnyPid>,
    pub(super) monitors: BTreeMap<Monitor, AnyPid>,
    /// Futures that wait for the exit, and whether each counts as seeing a failure.
    pub(super) exit_waiters: WaitList<bool>,
    /// Each frees a name.
    pub(super) names: Vec<Box<dyn FnOnce() + Send>>,
    /// Tells a supervisor that the actor has started.
    pub(super) start: Option<Reply<()>>,
    /// Absent for a normal exit.
    pub(super) reason: Option<Exit>,
    pub(super) undelivered: usize,
    /// How far the actor had got in its mail, and its waits, while it waits for promises and not for mail.
    pub(super) blocked: Option<(Cursor, Vec<Weak<WaitEdge>>)>,
    /// Messages that the mailbox has looked at, and that are still queued or being handled further up the stack.
    pub(super) owed: BTreeSet<Seq>,
    /// The actor on another node, if this is its proxy.
    pub(super) remote: Option<Arc<dyn RemoteActor>>,
}

/// Locks two different actors, in an order on which all threads agree.
fn with_both<T>(one: &AnyPid, other: &AnyPid, use_them: impl FnOnce(&mut Shared, &mut Shared) -> T) -> T {
    let (low, high) = if one.id() < other.id() { (one, other) } else { (other, one) };
    let mut low_side = low.process().shared.lock();
    let mut high_side = high.process().shared.lock();
    if low == one { use_them(&mut low_side, &mut high_side) } else { use_them(&mut high_side, &mut low_side) }
}

impl AnyPid {
    /// Links two actors on this node, without telling any other node.
    pub(crate) fn tie_link(&self, other: &Self, kind: Link) -> Result<(), NoActor> {
        if self == other {
            return if self.is_alive() { Ok(()) } else { Err(NoActor(())) };
        }
        let reason_when_absent = other.reason_when_absent();
        let action = with_both(self, other, |ours, theirs| match (ours.phase, theirs.phase) {
            (Phase::Alive, Phase::Dead) if ours.traps_exits => {
                Ok(self.apply_signal(ours, other, reason_when_absent, false))
            }
            (Phase::Dead, _) | (_, Phase::Dead) => Err(NoActor(())),
            _ => {
                ours.ties().links.insert(other.id(), (other.clone(), kind));
                theirs.ties().links.insert(self.id(), (self.clone(), kind));
                Ok(Action::Nothing)
            }
        })?;
        self.perform(action);
        Ok(())
    }

    /// Unlinks two actors on this node, without telling any other node.
    pub(crate) fn untie_link(&self, other: &Self) {
        if self != other {
            with_both(self, other, |ours, theirs| {
                ours.ties().links.remove(&other.id());
                theirs.ties().links.remove(&self.id());
            });
        }
    }

    pub(crate) fn tie_monitor(&self, target: &Self, monitor: &Monitor) {
        // An actor cannot hear of its own end.
        if self == target || self.forwards(Control::Monitor(target, monitor.number)) {
            return;
        }
        let reason = target.reason_when_absent();
        let action = with_both(self, target, |ours, theirs| {
            if theirs.phase == Phase::Dead {
                let down = Down { monitor: monitor.clone(), actor: target.clone(), reason };
                return self.process().push_system_message(ours, SystemMessage::Down(down));
            }
            if ours.phase == Phase::Alive {
                ours.ties().monitors.insert(monitor.clone(), target.clone());
                theirs.ties().monitored_by.insert(monitor.clone(), self.clone());
            }
            Action::Nothing
        });
        self.perform(action);
    }

    pub(in crate::actor) fn untie_monitor(&self, monitor: &Monitor) {
        let target = self.process().shared.lock().ties().monitors.remove(monitor);
        if let Some(target) = target {
            target.forget_watcher(monitor);
        }
    }

    pub(super) fn forget_watcher(&self, monitor: &Monitor) {
        self.process().shared.lock().ties().monitored_by.remove(monitor);
    }

    pub(in crate::actor) fn take_signal(&self, from: &Self, reason: Exit) {
        let action = self.apply_signal(&mut self.process().shared.lock(), from, reason, self == from);
        self.perform(action);
    }

    fn apply_signal(&self, shared: &mut Shared, from: &Self, reason: Exit, normal_ends_it: bool) -> Action {
        if shared.traps_exits {
            self.process().push_system_message(shared, SystemMessage::Exit(Signal { from: from.clone(), reason }))
        } else if reason != Exit::Normal || normal_ends_it {
            self.process().begin_to_end(shared, reason)
        } else {
            Action::Nothing
        }
    }

    /// Takes the exit signal of the linked actor `dead`. Returns whether this actor was there to hear it.
    pub(super) fn receive_link_exit(&self, dead: &Self, reason: &Exit) -> bool {
        self.receive_exit(|shared| {
            let (_, kind) = shared.ties().links.remove(&dead.id())?;
            if self.is_remote() {
                // The other node has the link too, and gives the signal.
                return Some(Action::Nothing);
            }
            Some(self.apply_signal(shared, dead, reason.clone(), kind == Link::AnyExit))
        })
    }

    /// As `receive_link_exit`.
    pub(super) fn receive_down(&self, down: Down) -> bool {
        self.receive_exit(|shared| {
            shared.ties().monitors.remove(&down.monitor)?;
            Some(self.process().push_system_message(shared, SystemMessage::Down(down)))
        })
    }

    fn receive_exit(&self, news: impl FnOnce(&mut Shared) -> Option<Action>) -> bool {
        let mut shared = self.process().shared.lock();
        let was_alive = shared.phase == Phase::Alive;
        let action = news(&mut shared);
        drop(shared);
        let Some(action) = action else { return false };
        self.perform(action);
        was_alive
    }
}

impl Process {
    pub(in crate::actor) fn trap_exits(&self, on: bool) {
        self.shared.lock().traps_exits = on;
    }

    pub(in crate::actor) fn is_dead(&self) -> bool {
        self.shared.lock().phase == Phase::Dead
    }

    pub(in crate::actor) fn poll_exit(&self, key: u64, sees_failure: bool, waker: &Waker) -> Poll<Exit> {
        let waker = StoredWaker::new(waker);
        let mut shared = self.shared.lock();
        if shared.phase == Phase::Dead {
            return Poll::Ready(shared.reason());
        }
        let replaced = shared.ties().exit_waiters.replace(key, waker, sees_failure);
        drop((shared, replaced));
        Poll::Pending
    }

    pub(in crate::actor) fn remove_exit_waiter(&self, key: u64) {
        let _waker = self.shared.lock().ties.as_mut().and_then(|ties| ties.exit_waiters.remove(key));
    }

    /// Has `free` called during the teardown. Returns false if that has begun.
    pub(in crate::actor) fn hold_name(&self, free: Box<dyn FnOnce() + Send>) -> bool {
        let mut shared = self.shared.lock();
        let is_alive = shared.phase == Phase::Alive;
        if is_alive {
            shared.ties().names.push(free);
        }
        is_alive
    }

    pub(super) fn mark_owed(&self, seq: Seq, is_owed: bool) {
        let mut shared = self.shared.lock();
        if is_owed {
            shared.ties().owed.insert(seq);
        } else if let Some(ties) = &mut shared.ties {
            ties.owed.remove(&seq);
        }
    }

    /// The waits that keep this actor from the request `seq`, or from a step. `None` if none does.
    pub(in crate::actor) fn waits_that_hold_up(&self, seq: Option<Seq>) -> Option<Vec<Arc<WaitEdge>>> {
        let shared = self.shared.lock();
        let ties = shared.ties.as_ref().filter(|_| shared.phase == Phase::Alive)?;
        let (cursor, waits) = ties.blocked.as_ref()?;
        let is_owed = seq.is_none_or(|seq| cursor.is_unseen_or_being_handled(seq) || ties.owed.contains(&seq));
        is_owed.then(|| waits.iter().filter_map(Weak::upgrade).collect())
    }

    pub(in crate::actor) fn info(&self) -> Info {
        let mut shared = self.shared.lock();
        let from_other_threads = shared.queue.as_ref().map_or(0, |queue| queue.typed.len());
        let activity = self.local.borrow().and_then(|mut local| {
            let (fiber, reductions) = local.fiber.describe()?;
            let queued = local.len() + from_other_threads;
            Some(Activity { fiber, reductions, is_waiting: local.is_receiving(), queued })
        });
        let exit = (shared.phase != Phase::Alive).then(|| shared.reason());
        let traps_exits = shared.traps_exits;
        let none = &mut Ties::default();
        let ties = shared.ties.as_deref_mut().unwrap_or(none);
        Info {
            activity,
            traps_exits,
            links: ties.links.values().map(|(partner, _)| partner.clone()).collect(),
            monitors: ties.monitors.values().cloned().collect(),
            monitored_by: ties.monitored_by.values().cloned().collect(),
            exit,
            undelivered: ties.undelivered,
        }
    }
}
