//! Doing what a frame says.

use std::sync::Arc;

use super::Session;
use crate::actor::{AnyPid, Exit, Link, Refusal, Refused, Reply, remote};
use crate::checkpoint;
use crate::kernel::ext;
use crate::node::encoding::Error;
use crate::node::exports::Origin;
use crate::node::transfer::Incoming;
use crate::node::wire::{Address, Failure, Frame, LinkKind, MOST_ATTACHMENTS, Tag, Value};
use crate::node::{Loss, NodeEvent};

/// Peers can give an actor only so many links and monitors.
const MOST_TIES: usize = 1 << 17;

impl Session {
    /// An error is a fault of the peer's node, and not of one of its actors.
    pub(super) async fn handle_frame(self: &Arc<Self>, frame: Frame<'_>) -> Result<(), Loss> {
        match frame {
            Frame::Send { actor, tag, value } => self.deliver(actor, tag, &self.incoming(&value)?).await,
            Frame::Lookup { name, tag, value } => {
                let request = self.incoming(&value)?;
                self.fail_if(self.look_up(&name, tag, &request), &request).await;
            }
            Frame::Spawn { name, tags, is_detached, value } => {
                let origin = if is_detached { Origin::Detached } else { Origin::Session(self.number) };
                let request = self.incoming(&value)?;
                self.fail_if(self.spawn(&name, tags, origin, &request), &request).await;
            }
            Frame::Answer { reply, outcome } => self.take_answer(reply, outcome).await?,
            Frame::Refused { reason, detail } => {
                let detail = Error::new(reason, detail).detail.into();
                self.node.report(NodeEvent::RefusedBy { peer: self.peer.to_string(), reason, detail });
            }
            Frame::Credit { actor, cost } => {
                self.state.lock().windows.credit(actor, cost);
                while self.admit_one() {
                    checkpoint().await;
                }
            }
            Frame::Watch { actor } => self.watch(actor),
            Frame::Exited { actor, reason } => self.on_exit(actor, reason).await,
            Frame::Link { actor, with, kind } => self.link(actor, &with, kind.map(|LinkKind(kind)| kind))?,
            Frame::LinkConfirmed { actor, with } => self.on_link_confirmed((actor, with))?,
            Frame::Monitor { actor, target, number } => {
                let ((watcher, target), monitor) = (self.new_tie(actor, &target)?, remote::monitor(self.life, number));
                // A monitor that is given twice is one monitor.
                watcher.demonitor(&monitor);
                watcher.tie_monitor(&target, &monitor);
            }
            Frame::Demonitor { actor, number } => self.own_actor(actor).demonitor(&remote::monitor(self.life, number)),
            Frame::Signal { actor, from, reason } => {
                let (target, from) = self.pair(actor, &from)?;
                from.signal(&target, reason);
            }
            Frame::Kill { actor } => self.own_actor(actor).kill(),
        }
        Ok(())
    }

    fn incoming<'a>(self: &'a Arc<Self>, value: &'a Value<'_>) -> Result<Incoming<'a>, Loss> {
        if value.attachments() > MOST_ATTACHMENTS.min(value.bytes.len()) {
            return Err(Loss::Malformed);
        }
        let replies = if value.replies == 0 { 0..0 } else { self.inbound.lock().number_replies(value.replies) };
        Ok(Incoming { session: self, bytes: &value.bytes, pids: value.pids, replies })
    }

    async fn deliver(self: &Arc<Self>, actor: u64, tag: Tag, message: &Incoming<'_>) {
        match self.node.exports.sink(actor).map(|sink| sink?.deliver(tag, message)) {
            Some(Ok(())) => {}
            Some(Err(error)) => {
                let (node, detail) = (self.peer.to_string(), error.detail.to_string());
                self.own_actor(actor).deliver_refusal(Refused { node, reason: error.reason, detail });
                self.refuse(error, message).await;
            }
            None => self.fail(Failure::Dead(Exit::NoActor), message).await,
        }
    }

    fn look_up(&self, name: &str, tag: Tag, request: &Incoming<'_>) -> Result<(), Error> {
        let (actor, message_type) = self.node.registry.find(name).ok_or(Refusal::UnknownName)?;
        let expected = self.node.settings.type_names.name_of(message_type);
        if Tag::of(&expected) != tag {
            return Err(Error::wrong_type("its messages", &expected));
        }
        request.unpack(None).map(|reply: Reply<AnyPid>| reply.send(actor))
    }

    fn spawn(&self, name: &str, tags: [Tag; 2], origin: Origin, request: &Incoming<'_>) -> Result<(), Error> {
        let behaviour = self.node.behaviours.lock().get(name).cloned().ok_or(Refusal::UnknownName)?;
        for ((what, expected), tag) in ["its messages", "its argument"].iter().zip(&behaviour.type_names).zip(tags) {
            if Tag::of(expected) != tag {
                return Err(Error::wrong_type(what, expected));
            }
        }
        (behaviour.spawn)(request, origin)
    }

    async fn take_answer(self: &Arc<Self>, reply: u64, outcome: Result<Value<'_>, Failure>) -> Result<(), Loss> {
        let answer = outcome.as_ref().map(|value| self.incoming(value));
        let answer = answer.map_or_else(|failure| Ok(Err(failure.clone().into())), |answer| answer.map(Ok))?;
        let awaited = self.state.lock().awaited.remove(&reply);
        let settled = awaited.ok_or(Loss::Malformed)?.answer(answer.as_ref().map_err(Clone::clone));
        if let (Err(error), Ok(answer)) = (settled, &answer) {
            self.refuse(error, answer).await;
        }
        Ok(())
    }

    /// Tells both nodes, and the replies in `value`.
    async fn refuse(self: &Arc<Self>, error: Error, value: &Incoming<'_>) {
        let reason = error.reason;
        self.post(&Frame::Refused { reason, detail: error.detail.to_string() });
        self.node.report_refusal(Some(&self.peer), error);
        self.fail(Failure::Refused(reason), value).await;
    }

    /// Answers a request that has failed. Only if there is more to say than its caller's error can are the nodes told.
    async fn fail_if(self: &Arc<Self>, outcome: Result<(), Error>, request: &Incoming<'_>) {
        match outcome {
            Ok(()) => {}
            Err(error) if error.detail.is_empty() => self.fail(Failure::Refused(error.reason), request).await,
            Err(error) => self.refuse(error, request).await,
        }
    }

    async fn fail(self: &Arc<Self>, failure: Failure, value: &Incoming<'_>) {
        for reply in value.replies.clone() {
            self.post(&Frame::Answer { reply, outcome: Err(failure.clone()) });
            checkpoint().await;
        }
    }

    /// Lets one waiting sender's frame go. Returns false if none can.
    fn admit_one(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        let Some(turn) = (!state.is_lost).then(|| state.windows.take_turn()).flatten() else { return false };
        if let Some(sender) = turn {
            self.commit(state, sender.value);
            sender.waker.wake();
        }
        true
    }

    fn watch(self: &Arc<Self>, serial: u64) {
        let Some(actor) = self.node.exports.actor(serial) else {
            return self.post(&Frame::Exited { actor: serial, reason: Exit::NoActor });
        };
        let begin = Some(self.state.lock())
            .filter(|state| !state.is_lost)
            .and_then(|mut state| self.announce(&mut state, &actor));
        if let Some(begin) = begin {
            begin();
        }
    }

    /// Tells all who are tied to a remote actor of its exit. It returns once they have been told, so that no later
    /// frame overtakes the news.
    async fn on_exit(self: &Arc<Self>, serial: u64, mut reason: Exit) {
        let proxy = {
            let mut state = self.state.lock();
            state.windows.shut(serial);
            state.proxies.remove(&serial).and_then(|proxy| proxy.upgrade())
        };
        let session = self.clone();
        ext::defer_async(async move { session.wake_senders(serial..=serial).await });
        if let Some(actor) = proxy {
            let credit = self.clip_reason(&mut reason, actor.observer_count());
            actor.end_proxy(reason, credit);
            actor.exited().await;
        }
    }

    /// An actor of this node, which may have ended, and another.
    fn pair(self: &Arc<Self>, ours: u64, other: &Address) -> Result<(AnyPid, AnyPid), Loss> {
        Ok((self.own_actor(ours), self.actor_at(other).map_err(|_| Loss::Malformed)?))
    }

    fn new_tie(self: &Arc<Self>, ours: u64, other: &Address) -> Result<(AnyPid, AnyPid), Loss> {
        Some(self.pair(ours, other)?).filter(|(ours, _)| ours.tie_count() < MOST_TIES).ok_or(Loss::Overflow)
    }

    /// A link to an actor of the sender is already tied there. Any other is asked for as it would be here, and since its
    /// caller has gone on, a failure is a signal.
    fn link(self: &Arc<Self>, actor: u64, with: &Address, kind: Option<Link>) -> Result<(), Loss> {
        let (ours, other) = if kind.is_some() { self.new_tie(actor, with)? } else { self.pair(actor, with)? };
        if let Address::Senders(_) = with {
            self.on_link(&ours, &other, kind);
        } else if kind.is_none() {
            // The link of an actor that has ended may have a signal still to give.
            if ours.is_alive() && other.is_alive() {
                ours.unlink(&other);
            }
        } else if ours.set_link(&other, kind).is_err() {
            if ours.is_alive() {
                other.signal(&ours, other.reason_when_absent())
            } else {
                ours.signal(&other, Exit::NoActor)
            }
        }
        Ok(())
    }
}
