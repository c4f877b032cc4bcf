//! Links and monitors.
//!
//! A tie is entered on both sides, with both locks held, and only if neither actor is dead. An actor that dies takes
//! its own entries, and gives a system message only where it can still remove the other side's. So an exit that races with a tie
//! or its removal gives exactly one system message, or none after a removal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Action, Phase, Process, Seq, Shared, SystemMessage};
use crate::actor::deadlock::{Blocked, WaitEdge};
use crate::actor::remote::{Control, RemoteActor};
use crate::actor::{Activity, ActorId, AnyPid, Down, Exit, Info, Link, Monitor, NoActor, Reply};
use crate::kernel::ext;
use crate::util::WaitList;

#[derive(Default)]
pub(super) struct Ties {
    pub(super) links: BTreeMap<ActorId, (AnyPid, Link)>,
    pub(super) monitored_by: BTreeMap<Monitor, AnyPid>,
    pub(super) monitors: BTreeMap<Monitor, AnyPid>,
    /// Futures that wait for the exit, and whether each counts as seeing a failure.
    pub(super) exit_waiters: WaitList<bool>,
    /// Each frees a name, or leaves a group.
    pub(super) names: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    /// Tells a supervisor that the actor has started.
    pub(super) start: Option<Reply<()>>,
    /// Absent for a normal exit.
    pub(super) reason: Option<Exit>,
    pub(super) undelivered: usize,
    /// The reason of the first signal to stop, for an actor that stops in order.
    pub(super) stop: Option<Exit>,
    /// How long it has for that, if a supervisor has said.
    pub(super) stop_limit: Option<Duration>,
    /// Present from a sweep that finds the actor waiting for promises until its next poll.
    pub(super) blocked: Option<Arc<Blocked>>,
    /// The actor's waits with another waker than its fiber's. They last until their promises are dropped.
    pub(super) indirect_waits: Vec<Weak<WaitEdge>>,
    /// Messages that the mailbox has looked at, and that are still queued or being handled further up the stack.
    pub(super) owed: BTreeSet<Seq>,
    /// The actor on another node, if this is its proxy.
    pub(super) remote: Option<Arc<dyn RemoteActor>>,
}

/// Locks two different actors, in an order on which all threads agree.
fn with_both<T>(one: &AnyPid, other: &AnyPid, use_them: impl FnOnce(&mut Shared, &mut Shared) -> T) -> T {
    let (low, high) = if one.id() < other.id() { (one, other) } else { (other, one) };
    let mut low_side = low.process().lock();
    let mut high_side = high.process().lock();
    if low == one { use_them(&mut low_side, &mut high_side) } else { use_them(&mut high_side, &mut low_side) }
}

impl AnyPid {
    /// Makes a link, or for `None` removes it, wherever the two actors are.
    pub(crate) fn set_link(&self, other: &Self, kind: Option<Link>) -> Result<(), NoActor> {
        // Of two far actors it is always the same whose node is asked, so that calls for one pair keep their order.
        let rank = |actor: &Self| (actor.is_remote(), actor.id());
        let (asked, partner) = if rank(self) > rank(other) { (self, other) } else { (other, self) };
        if partner.is_remote() {
            if !(self.is_alive() && other.is_alive()) {
                return Err(NoActor(()));
            }
            asked.forwards(Control::Link(partner, kind));
            return Ok(());
        }
        let mut tied = None;
        let mut tie = || tied.insert(self.tie_link(other, kind)).is_ok();
        match asked.remote_if_alive() {
            Some(remote) => remote.set_link(partner, kind, &mut tie),
            None => _ = tie(),
        }
        tied.expect("it has been called").map(|finish| finish())
    }

    /// As `set_link`, without telling any other node. It runs no user code, but what it gives must be called, and may.
    pub(crate) fn tie_link(&self, other: &Self, kind: Option<Link>) -> Result<impl FnOnce(), NoActor> {
        let action = match kind {
            _ if self == other => self.process().is_alive().then_some(Action::Nothing).ok_or(NoActor(()))?,
            Some(kind) => self.enter_link(other, kind)?,
            None => with_both(self, other, |ours, theirs| {
                ours.ties().links.remove(&other.id());
                theirs.ties().links.remove(&self.id());
                Action::Nothing
            }),
        };
        Ok(move || self.perform(action))
    }

    fn enter_link(&self, other: &Self, kind: Link) -> Result<Action, NoActor> {
        let reason_when_absent = other.reason_when_absent();
        with_both(self, other, |ours, theirs| match (ours.phase, theirs.phase) {
            (Phase::Alive, Phase::Dead) if ours.traps_exits => {
                Ok(self.apply_signal(ours, other, &reason_when_absent, false))
            }
            (Phase::Dead, _) | (_, Phase::Dead) => Err(NoActor(())),
            _ => {
                ours.ties().links.insert(other.id(), (other.clone(), kind));
                theirs.ties().links.insert(self.id(), (self.clone(), kind));
                Ok(Action::Nothing)
            }
        })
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

    /// Removes one of this actor's monitors. Returns true if it was still tied, and so has given no `Down`.
    pub(in crate::actor) fn untie_monitor(&self, monitor: &Monitor) -> bool {
        let target = self.process().lock().ties().monitors.remove(monitor);
        if let Some(target) = &target {
            target.forget_watcher(monitor);
        }
        target.is_some()
    }

    pub(super) fn forget_watcher(&self, monitor: &Monitor) {
        self.process().lock().ties().monitored_by.remove(monitor);
    }

    /// Takes the exit signal of the linked actor `dead`. Returns whether this actor was there to hear it.
    pub(super) fn receive_link_exit(&self, dead: &Self, reason: &Exit) -> bool {
        self.receive_exit(|shared| {
            let (_, kind) = shared.ties().links.remove(&dead.id())?;
            if self.is_remote() {
                // The other node has the link too, and gives the signal.
                return Some(Action::Nothing);
            }
            Some(self.apply_signal(shared, dead, reason, kind == Link::AnyExit))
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
        let mut shared = self.process().lock();
        let was_alive = shared.phase == Phase::Alive;
        let action = news(&mut shared);
        drop(shared);
        let Some(action) = action else { return false };
        self.perform(action);
        was_alive
    }
}

impl Process {
    pub(in crate::actor) fn poll_exit(&self, key: u64, sees_failure: bool, waker: &Waker) -> Poll<Exit> {
        if let Some(reason) = self.is_dead().then(|| self.reason()).flatten() {
            return Poll::Ready(reason);
        }
        let waker = ext::clone_waker(waker);
        let mut shared = self.lock();
        if shared.phase == Phase::Dead {
            return Poll::Ready(shared.reason());
        }
        let replaced = shared.ties().exit_waiters.replace(key, waker, sees_failure);
        drop((shared, replaced));
        Poll::Pending
    }

    pub(in crate::actor) fn remove_exit_waiter(&self, key: u64) {
        let _waker = self.lock_if_any().and_then(|mut shared| shared.ties.as_mut()?.exit_waiters.remove(key));
    }

    /// Has `free` called during the teardown, unless `key` is released first. Returns false if that has begun.
    pub(in crate::actor) fn hold_name(&self, key: u64, free: Box<dyn FnOnce() + Send>) -> bool {
        let mut shared = self.lock();
        let is_alive = shared.phase == Phase::Alive;
        if is_alive {
            shared.ties().names.insert(key, free);
        }
        is_alive
    }

    pub(in crate::actor) fn release_name(&self, key: u64) {
        let _free = self.lock().ties().names.remove(&key);
    }

    pub(super) fn mark_owed(&self, seq: Seq, is_owed: bool) {
        let mut shared = self.lock();
        if is_owed {
            shared.ties().owed.insert(seq);
        } else if let Some(ties) = &mut shared.ties {
            ties.owed.remove(&seq);
        }
    }

    pub(in crate::actor) fn info(&self) -> Info {
        let plain = &mut Shared { phase: self.phase(), ..Shared::default() };
        let mut locked = self.lock_if_any();
        let shared = locked.as_deref_mut().unwrap_or(plain);
        let fiber = self.fiber.local().filter(|_| self.queue.is_here());
        let activity = fiber.and_then(|fiber| fiber.describe()).map(|(fiber, reductions)| Activity {
            fiber,
            reductions,
            is_waiting: self.is_receiving(),
            queued: self.len_here() + shared.queued(),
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
