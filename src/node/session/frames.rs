//! Doing what a frame says.

use std::sync::Arc;

use super::Session;
use crate::actor::{AnyPid, Exit, Link, Refusal, Reply, far};
use crate::checkpoint;
use crate::kernel::ext;
use crate::node::transfer::Incoming;
use crate::node::wire::{Address, Failure, Frame, MOST_ATTACHMENTS, Tag, Value};
use crate::node::{Loss, NodeEvent};

/// Peers can give an actor only so many links and monitors.
const MOST_TIES: usize = 1 << 17;

impl Session {
    /// An error is a fault of the peer's node, and not of one of its actors.
    pub(super) async fn obey(self: &Arc<Self>, frame: Frame<'_>) -> Result<(), Loss> {
        match frame {
            Frame::Send { actor, tag, value } => self.deliver(actor, tag, &self.incoming(&value)?).await,
            Frame::Lookup { name, tag, value } => {
                let request = self.incoming(&value)?;
                self.fail_if(self.look_up(&name, tag, &request), &request).await;
            }
            Frame::Spawn { name, tag, value } => {
                let request = self.incoming(&value)?;
                self.fail_if(self.spawn(&name, tag, &request), &request).await;
            }
            Frame::Answer { reply, outcome } => self.take_answer(reply, outcome).await?,
            Frame::Refused(reason) => self.hub.report(NodeEvent::RefusedBy { peer: self.peer.to_string(), reason }),
            Frame::Credit { actor, cost } => {
                self.state.lock().windows.credit(actor, cost);
                while self.admit_one() {
                    checkpoint().await;
                }
            }
            Frame::Watch { actor } => self.watch(actor),
            Frame::Exited { actor, reason } => self.mourn(actor, reason).await,
            Frame::Link { actor, with, kind } => self.link(actor, &with, kind)?,
            Frame::Unlink { actor, with } => self.unlink(actor, &with)?,
            Frame::Unlinked { actor, with } => {
                let unlinking = &mut self.state.lock().unlinking;
                let left = unlinking.remove(&(actor, with)).ok_or(Loss::Malformed)? - 1;
                unlinking.extend((left > 0).then_some(((actor, with), left)));
            }
            Frame::Monitor { actor, target, number } => {
                if let Some((watcher, target)) = self.new_tie(actor, &target)? {
                    // A monitor that is given twice is one monitor.
                    watcher.demonitor(&far::monitor(self.life, number));
                    watcher.tie_monitor(&target, &far::monitor(self.life, number));
                }
            }
            Frame::Demonitor { actor, number } => {
                self.hub.exports.actor(actor).inspect(|watcher| watcher.demonitor(&far::monitor(self.life, number)));
            }
            Frame::Signal { actor, from, reason } => {
                self.pair(actor, &from)?.into_iter().for_each(|(target, from)| from.signal(&target, reason.clone()));
            }
            Frame::Kill { actor } => self.hub.exports.actor(actor).iter().for_each(AnyPid::kill),
        }
        Ok(())
    }

    fn incoming<'a>(self: &'a Arc<Self>, value: &'a Value<'_>) -> Result<Incoming<'a>, Loss> {
        let replies = match value.replies {
            0 => 0..0,
            count if usize::from(count) > MOST_ATTACHMENTS => return Err(Loss::Malformed),
            count => self.inbound.lock().number_replies(count),
        };
        Ok(Incoming { session: self, bytes: &value.bytes, replies })
    }

    async fn deliver(self: &Arc<Self>, actor: u64, tag: Tag, message: &Incoming<'_>) {
        match self.hub.exports.intake(actor).map(|intake| intake?.deliver(tag, message)) {
            Some(Ok(())) => {}
            Some(Err(reason)) => self.refuse(reason, message).await,
            None => self.fail(Failure::Dead(Exit::NoActor), message).await,
        }
    }

    fn look_up(&self, name: &str, tag: Tag, request: &Incoming<'_>) -> Result<(), Refusal> {
        let (actor, message_type) = self.hub.registry.find(name).ok_or(Refusal::UnknownName)?;
        if Tag::named(message_type) != tag {
            return Err(Refusal::WrongType);
        }
        request.unpack(None).map(|reply: Reply<AnyPid>| reply.send(actor))
    }

    fn spawn(&self, name: &str, tag: Tag, request: &Incoming<'_>) -> Result<(), Refusal> {
        let behaviour = self.hub.behaviours.lock().get(name).cloned().ok_or(Refusal::UnknownName)?;
        if behaviour.tag == tag { (behaviour.spawn)(request) } else { Err(Refusal::WrongType) }
    }

    async fn take_answer(self: &Arc<Self>, reply: u64, outcome: Result<Value<'_>, Failure>) -> Result<(), Loss> {
        let answer = outcome.as_ref().map(|value| self.incoming(value));
        let answer = answer.map_or_else(|failure| Ok(Err(failure.clone().into())), |answer| answer.map(Ok))?;
        let awaited = self.state.lock().awaited.remove(&reply);
        let settled = awaited.ok_or(Loss::Malformed)?.answer(answer.as_ref().map_err(Clone::clone));
        if let (Err(reason), Ok(answer)) = (settled, &answer) {
            self.refuse(reason, answer).await;
        }
        Ok(())
    }

    /// Tells both nodes, and the replies in `value`.
    async fn refuse(self: &Arc<Self>, reason: Refusal, value: &Incoming<'_>) {
        self.report_refusal(reason);
        self.post(&Frame::Refused(reason));
        self.fail(Failure::Refused(reason), value).await;
    }

    async fn fail_if(self: &Arc<Self>, outcome: Result<(), Refusal>, request: &Incoming<'_>) {
        if let Err(reason) = outcome {
            self.fail(Failure::Refused(reason), request).await;
        }
    }

    async fn fail(self: &Arc<Self>, failure: Failure, value: &Incoming<'_>) {
        for reply in value.replies.clone() {
            self.post(&Frame::Answer { reply, outcome: Err(failure.clone()) });
            checkpoint().await;
        }
    }

    /// Returns false once no waiting sender can go.
    fn admit_one(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        let Some(turn) = (!state.is_lost).then(|| state.windows.take_turn()).flatten() else { return false };
        if let Some((frame, sender)) = turn {
            self.commit(state, frame);
            sender.wake();
        }
        true
    }

    fn watch(self: &Arc<Self>, serial: u64) {
        let Some(actor) = self.hub.exports.actor(serial) else {
            return self.post(&Frame::Exited { actor: serial, reason: Exit::NoActor });
        };
        let begin = Some(self.state.lock())
            .filter(|state| !state.is_lost)
            .and_then(|mut state| self.announce(&mut state, &actor));
        begin.into_iter().for_each(|begin| begin());
    }

    /// It returns once all have been told, so that no later frame overtakes the news.
    async fn mourn(self: &Arc<Self>, serial: u64, reason: Exit) {
        let stand_in = {
            let mut state = self.state.lock();
            state.windows.shut(serial);
            state.stand_ins.remove(&serial).and_then(|stand_in| stand_in.upgrade())
        };
        let session = self.clone();
        ext::spread_async(async move { session.wake_senders(serial..=serial).await });
        if let Some(actor) = stand_in {
            actor.bury(reason);
            actor.exited().await;
        }
    }

    /// An actor of this node, unless it has ended, and another.
    fn pair(self: &Arc<Self>, ours: u64, other: &Address) -> Result<Option<(AnyPid, AnyPid)>, Loss> {
        let Some(ours) = self.hub.exports.actor(ours) else { return Ok(None) };
        Ok(Some((ours, self.actor_at(other).map_err(|_| Loss::Malformed)?)))
    }

    fn new_tie(self: &Arc<Self>, ours: u64, other: &Address) -> Result<Option<(AnyPid, AnyPid)>, Loss> {
        let pair = self.pair(ours, other)?;
        if pair.as_ref().is_some_and(|(ours, _)| ours.tie_count() >= MOST_TIES) {
            Err(Loss::Overflow)
        } else {
            Ok(pair)
        }
    }

    /// A link to an actor of the sender is already tied there. Any other is asked for as it would be here.
    fn link(self: &Arc<Self>, actor: u64, with: &Address, kind: Link) -> Result<(), Loss> {
        let Some((ours, other)) = self.new_tie(actor, with)? else { return Ok(()) };
        match *with {
            Address::Senders(theirs) if self.state.lock().unlinking.contains_key(&(actor, theirs)) => {}
            Address::Senders(_) => _ = ours.tie_link(&other, kind),
            _ => ours.link(&other, kind).unwrap_or_else(|_| other.signal(&ours, Exit::NoActor)),
        }
        Ok(())
    }

    fn unlink(self: &Arc<Self>, actor: u64, with: &Address) -> Result<(), Loss> {
        let pair = self.pair(actor, with)?;
        if let Address::Senders(theirs) = *with {
            pair.inspect(|(ours, other)| ours.untie_link(other));
            self.post(&Frame::Unlinked { actor: theirs, with: actor });
        } else {
            pair.inspect(|(ours, other)| ours.unlink(other));
        }
        Ok(())
    }
}
