//! A process that stands for an actor on another node, and mail that comes from one.
#![cfg_attr(not(feature = "node"), allow(dead_code, reason = "only `node` makes stand-ins"))]

use std::sync::Arc;

use super::confined::Confined;
use super::{Item, Nudge, Phase, Process, Shared, Ticket, post, teardown};
use crate::actor::far::{Far, Order};
use crate::actor::{ActorId, AnyPid, Exit, Pid};
use crate::platform::Lock;

/// It is dropped once the actor has turned to the mail that came before it, or has ended.
pub(crate) type Receipt = Arc<dyn Send + Sync>;

impl Process {
    /// Another process on the same executor, which has no fiber. Unless it stands for a `far` actor, it is dead.
    pub(in crate::actor) fn bodiless(&self, id: ActorId, far: Option<Arc<dyn Far>>) -> Self {
        let mut shared = Shared::default();
        match far {
            Some(far) => shared.ties().far = Some(far),
            None => (shared.phase, shared.ties().reason) = (Phase::Dead, Some(Exit::NoActor)),
        }
        Self {
            id,
            home: self.home.clone(),
            priority: self.priority,
            desk: Confined::empty(),
            shared: Lock::new(shared),
            must_post: true.into(),
            has_loose_ends: false.into(),
            debts: 0.into(),
            new_lane: post::new_lane::<()>,
        }
    }
}

impl AnyPid {
    #[inline]
    pub(crate) fn is_far(&self) -> bool {
        self.id().node() != 0
    }

    pub(crate) fn far(&self) -> Option<Arc<dyn Far>> {
        self.is_far().then(|| self.process().shared.lock().ties().far.clone())?
    }

    #[inline]
    pub(in crate::actor) fn far_if_alive(&self) -> Option<Arc<dyn Far>> {
        let mut shared = self.is_far().then(|| self.process().shared.lock())?;
        (shared.phase == Phase::Alive).then(|| shared.ties().far.clone())?
    }

    /// If this is a stand-in, passes `order` on and returns true.
    pub(in crate::actor) fn relays(&self, order: Order<'_>) -> bool {
        if let Some(far) = self.far_if_alive() {
            far.tell(order);
        }
        self.is_far()
    }

    /// What is said of this actor to one who comes too late.
    pub(crate) fn absence(&self) -> Exit {
        if self.far().is_some_and(|far| far.is_cut_off()) { Exit::NoConnection } else { Exit::NoActor }
    }

    /// Ends a stand-in. Each who is told is left a clone of the `receipt`.
    pub(crate) fn bury(&self, reason: Exit, receipt: Option<Receipt>) {
        let nudge = self.process().begin_to_end(&mut self.process().shared.lock(), reason);
        if matches!(nudge, Nudge::Cancel) {
            teardown::begin_without_mail(self.clone(), receipt);
        }
    }

    /// How many actors it is linked to or monitors.
    pub(crate) fn tie_count(&self) -> usize {
        self.process().shared.lock().ties.as_ref().map_or(0, |ties| ties.links.len() + ties.watched.len())
    }

    /// How many links and monitors will hear of its end.
    pub(crate) fn audience(&self) -> usize {
        self.process().shared.lock().ties.as_ref().map_or(0, |ties| ties.links.len() + ties.watchers.len())
    }

    pub(crate) fn leave_receipt(&self, receipt: Receipt) {
        let mut shared = self.process().shared.lock();
        let is_alive = shared.phase == Phase::Alive;
        match shared.post.as_mut().filter(|post| is_alive && post.lane.len() > 0) {
            Some(post) => post.receipts.push(receipt),
            None => drop((shared, receipt)),
        }
    }
}

impl<M: Send + 'static> Pid<M> {
    /// Its node has a bound of its own, so that of the mailbox does not apply. It gives the message back if the actor
    /// has ended.
    pub(crate) fn deliver_from_afar(&self, message: M) -> Result<(), M> {
        let process = self.process();
        let mut shared = process.shared.lock();
        if shared.phase != Phase::Alive || self.is_far() {
            return Err(message);
        }
        let nudge = process.post_item(&mut shared, Item::Message(Ticket::FROM_AFAR, message));
        drop(shared);
        self.nudge(nudge);
        Ok(())
    }
}
