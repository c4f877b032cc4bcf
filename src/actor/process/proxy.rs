//! A process that stands for an actor on another node, and mail that comes from one.
#![cfg_attr(not(feature = "node"), allow(dead_code, reason = "only `node` makes proxies"))]

use std::sync::Arc;
use std::time::Duration;

use super::{Action, Flags, Item, LocalQueue, Phase, Process, Rare, Seq, Shared, SystemMessage, teardown};
use crate::actor::remote::{Control, RemoteActor};
use crate::actor::{ActorId, AnyPid, Exit, Pid, Refused};
use crate::kernel::ext::Handle;
use crate::time::sleep;
use crate::{Builder, spawner};

/// A value whose drop says that the actor has turned to the mail that came before it, or has ended.
pub(crate) type CreditGuard = Arc<dyn Send + Sync>;

impl Process {
    /// Makes another process on the same executor, which has no fiber. Unless it stands for a `remote` actor, it is
    /// dead.
    pub(in crate::actor) fn without_fiber(&self, id: ActorId, remote: Option<Arc<dyn RemoteActor>>) -> Self {
        let mut shared = Shared::default();
        match remote {
            Some(remote) => shared.ties().remote = Some(remote),
            None => (shared.phase, shared.ties().reason) = (Phase::Dead, Some(Exit::NoActor)),
        }
        let rare = Rare::new(id.node(), self.priority(), shared);
        let process = Self::new(id.serial(), self.executor().clone(), Some(rare), LocalQueue::unclaimed());
        process.flags.set(Flags::SIMULATED, self.is_simulated());
        process
    }
}

impl AnyPid {
    #[inline]
    pub(crate) fn is_remote(&self) -> bool {
        self.id().node() != 0
    }

    pub(crate) fn remote(&self) -> Option<Arc<dyn RemoteActor>> {
        self.is_remote().then(|| self.process().lock().ties().remote.clone())?
    }

    #[inline]
    pub(in crate::actor) fn remote_if_alive(&self) -> Option<Arc<dyn RemoteActor>> {
        let mut shared = self.is_remote().then(|| self.process().lock())?;
        (shared.phase == Phase::Alive).then(|| shared.ties().remote.clone())?
    }

    /// Passes `control` on and returns true, if this is a proxy.
    pub(in crate::actor) fn forwards(&self, control: Control<'_>) -> bool {
        if let Some(remote) = self.remote_if_alive() {
            remote.tell(control);
        }
        self.is_remote()
    }

    /// What is said of this actor to one who comes too late.
    pub(crate) fn reason_when_absent(&self) -> Exit {
        if self.remote().is_some_and(|remote| remote.is_disconnected()) { Exit::NoConnection } else { Exit::NoActor }
    }

    /// Ends a proxy. Each who is told is left a clone of the `credit`.
    pub(crate) fn end_proxy(&self, reason: Exit, credit: Option<CreditGuard>) {
        let action = self.process().begin_to_end(&mut self.process().lock(), &reason);
        if matches!(action, Action::Cancel) {
            teardown::begin_without_mail(self.clone(), credit);
        }
    }

    /// Ends an actor whose `owner` has been lost. It has the time that a stop may take to read its mail, and as long again if it
    /// traps the signal.
    pub(crate) fn end_with_owner(&self, owner: &Self) {
        let (actor, owner, priority) = (self.clone(), owner.clone(), self.process().priority());
        let start = move |at: &Handle| {
            let end = actor.end_once_idle(owner);
            Builder::new().priority(priority).spawn_on(&at.clone().into_spawner(), end).detach();
        };
        self.process().executor().post(priority, Box::new(start));
    }

    async fn end_once_idle(self, owner: Self) {
        let (mut pause, mut left) = (Duration::ZERO, self.process().stop_limit());
        while self.info().activity.is_some_and(|now| now.queued > 0 || !now.is_waiting) && !left.is_zero() {
            sleep(pause).await;
            left -= pause;
            pause = left.min(2 * pause + Duration::from_millis(1));
        }
        self.take_signal(&owner, &Exit::NoConnection);
        self.enforce_stop_limit(Handle::of(&spawner()));
    }

    pub(crate) fn deliver_refusal(&self, refused: Refused) {
        self.notify(SystemMessage::Refused(refused));
    }

    /// How many actors it is linked to or monitors.
    pub(crate) fn tie_count(&self) -> usize {
        self.process().lock().ties.as_ref().map_or(0, |ties| ties.links.len() + ties.monitors.len())
    }

    /// How many links and monitors will hear of its end.
    pub(crate) fn observer_count(&self) -> usize {
        self.process().lock().ties.as_ref().map_or(0, |ties| ties.links.len() + ties.monitored_by.len())
    }

    pub(crate) fn attach_credit(&self, credit: CreditGuard) {
        let mut shared = self.process().lock();
        let has_mail = shared.phase == Phase::Alive && shared.queued() > 0;
        match shared.queue.as_mut().filter(|_| has_mail) {
            Some(queue) => queue.credits.push(credit),
            None => drop((shared, credit)),
        }
    }
}

impl<M: Send + 'static> Pid<M> {
    /// Delivers a message from another node, or gives it back if the actor has ended. The node has a bound of its own,
    /// so that of the mailbox does not apply.
    pub(crate) fn deliver_from_node(&self, message: M) -> Result<(), M> {
        let process = self.process();
        let mut shared = process.lock();
        if shared.phase != Phase::Alive || self.is_remote() {
            return Err(message);
        }
        let action = process.push_item(&mut shared, Item::Message(Seq::REMOTE, message));
        drop(shared);
        self.perform(action);
        Ok(())
    }
}
