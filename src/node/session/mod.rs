//! One connection to one life of a peer. Nothing that goes through it is lost unless all of it is.
//!
//! | Module | Job | Who touches it |
//! |---|---|---|
//! | `outbox`, `windows`, `congestion` | frames on their way out, and how many may be | any thread, under the lock |
//! | `proxy`, `links` | the peer's actors, as local pids, and links to them | any thread |
//! | `inbound`, `frames` | what comes in, and what it asks for | the node's thread |
//!
//! A proxy takes the lock when it is dropped, so nothing that may own a pid is dropped under the lock.

mod congestion;
mod frames;
mod inbound;
mod links;
mod outbox;
mod proxy;
mod windows;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem::take;
use std::sync::Arc;

pub(super) use congestion::TrialSlots;
pub(super) use inbound::Handshake;
use inbound::Inbound;
use links::UnconfirmedLinks;
use outbox::Outbox;
pub(super) use outbox::Outgoing;
pub(super) use proxy::Request;
use windows::Windows;

use super::exports::Origin;
use super::transfer::{Attachments, Awaited, pack};
use super::wire::{Failure, Frame, Kind, LARGEST_HEADER, Stamp};
use super::{Loss, Name, NodeEvent, NodeState, Transfer};
use crate::actor::remote::{ExitWatch, WeakPid, unique};
use crate::actor::{AnyPid, AskError, Exit, Refusal};
use crate::kernel::ext;
use crate::platform::{Lock, MutexGuard, unwind};
use crate::sync::Permit;
use crate::yield_now;

pub(super) struct Session {
    pub(super) node: Arc<NodeState>,
    pub(super) peer: Name,
    pub(super) life: u64,
    /// What this end calls it.
    pub(super) number: u64,
    /// The node in its proxies' ids. Ties are kept by id, so no two sessions in a heap share one.
    alias: u64,
    state: Lock<State>,
    inbound: Lock<Inbound>,
    /// Locked before the state is, and before the lock of any actor.
    unconfirmed_links: Lock<UnconfirmedLinks>,
}

#[derive(Default)]
struct State {
    is_lost: bool,
    /// What the other end calls the session.
    echo: Option<u64>,
    outbox: Outbox,
    windows: Windows,
    replies_sent: u64,
    awaited: BTreeMap<u64, Box<dyn Awaited>>,
    /// By serial.
    proxies: BTreeMap<u64, WeakPid>,
    /// The actors of this heap of whose end the peer will be told.
    announced: BTreeMap<u64, ExitWatch>,
}

impl Session {
    /// Makes a session, which is lost from the start if there is no `permit`.
    pub(super) fn new(node: Arc<NodeState>, peer: Name, life: u64, number: u64, permit: Option<Permit>) -> Arc<Self> {
        let state = Lock::new(State { is_lost: permit.is_none(), ..State::default() });
        let (inbound, unconfirmed_links) = (Lock::new(Inbound::new(permit)), Lock::default());
        Arc::new(Self { node, peer, life, number, alias: unique(), state, inbound, unconfirmed_links })
    }

    pub(super) fn is_lost(&self) -> bool {
        self.state.lock().is_lost
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.state.lock().outbox.bytes()
    }

    /// Sends a frame that no window holds back.
    fn post(self: &Arc<Self>, frame: &Frame<'_>) {
        let outgoing = Outgoing::new(frame, Attachments::default());
        self.commit(self.state.lock(), outgoing);
    }

    pub(super) fn answer<R: Transfer>(self: &Arc<Self>, reply: u64, outcome: Result<R, AskError>) {
        let value = match &outcome {
            Ok(value) => value,
            Err(error) => return self.post(&Frame::Answer { reply, outcome: Err(error.clone().into()) }),
        };
        let has_room = self.state.lock().outbox.has_room_for_answers();
        match if has_room { pack(value, self) } else { Err(Refusal::AtCapacity) } {
            Ok((value, attached)) => {
                let outgoing = Outgoing::new(&Frame::Answer { reply, outcome: Ok(value) }, attached);
                self.commit(self.state.lock(), outgoing);
            }
            Err(reason) => {
                self.report_not_sent(reason, "it was an answer");
                self.post(&Frame::Answer { reply, outcome: Err(Failure::Refused(reason)) });
            }
        }
    }

    pub(super) fn report_not_sent(&self, reason: Refusal, detail: &str) {
        self.node.report(NodeEvent::NotSent { peer: self.peer.to_string(), reason, detail: detail.into() });
    }

    /// Queues a frame, and takes on what is attached to it, as one act. So the news of an actor's end follows each frame
    /// that names it, and replies are numbered in the order in which they arrive.
    fn commit(self: &Arc<Self>, state: MutexGuard<'_, State>, outgoing: Outgoing) {
        self.commit_holding(state, outgoing, ());
    }

    /// As `commit`, under an `outer` lock, which it frees before it wakes anyone.
    fn commit_holding(self: &Arc<Self>, mut state: MutexGuard<'_, State>, outgoing: Outgoing, outer: impl Sized) {
        if state.is_lost {
            return drop((state, outer));
        }
        let Outgoing { bytes, is_answer, charge, attached: Attachments { actors, replies } } = outgoing;
        if let Some((actor, cost)) = charge {
            state.windows.charge(actor, cost);
        }
        for take_over in replies {
            let number = state.replies_sent;
            state.replies_sent += 1;
            state.awaited.insert(number, take_over());
        }
        let watches: Vec<_> = actors.iter().filter_map(|actor| self.announce(&mut state, actor)).collect();
        let has_room = state.outbox.push(&bytes, is_answer, self.node.settings.largest_packet - LARGEST_HEADER);
        drop(outer);
        unwind::postpone(|| {
            self.release(state);
            for begin in watches {
                begin();
            }
            if !has_room {
                self.lose(Loss::Overflow);
            }
        });
    }

    /// Has the peer told of the actor's end. What it gives must be called once the lock is free.
    fn announce(self: &Arc<Self>, state: &mut State, actor: &AnyPid) -> Option<impl FnOnce() + use<>> {
        let serial = actor.id().serial();
        let Entry::Vacant(place) = state.announced.entry(serial) else { return None };
        let session = self.clone();
        let (watch, begin) = ExitWatch::prepare(actor, move |reason| {
            let news = Outgoing::new(&Frame::Exited { actor: serial, reason }, Attachments::default());
            let mut state = session.state.lock();
            let _watch = state.announced.remove(&serial);
            session.commit(state, news);
        });
        place.insert(watch);
        Some(begin)
    }

    /// Unlocks, and gets the writer's attention if there is something new for it.
    fn release(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let is_established = state.echo.is_some();
        let needs_a_turn = !state.is_lost && state.outbox.request_turn(is_established);
        drop(state);
        if needs_a_turn {
            self.node.write_queue.queue_turn(self);
        }
    }

    /// Sends a packet that asks for an answer.
    pub(super) fn call(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.outbox.add_beat(true);
        self.release(state);
    }

    /// Lets the session ask for a trial slot again, if it has been refused one.
    pub(super) fn retry_slot(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.outbox.lacks_a_slot = false;
        self.release(state);
    }

    /// Takes the session's next packet, when the writer has come to this session.
    pub(super) fn take_packet(self: &Arc<Self>) -> Option<Vec<u8>> {
        let taken = self.inbound.lock().acknowledge();
        let mut state = Some(self.state.lock()).filter(|state| !state.is_lost)?;
        let echo = state.echo;
        let (sequence, wants_answer, piece) = state.outbox.take(echo.is_some(), &self.node.trial_slots);
        if state.outbox.lacks_a_slot {
            self.node.trial_slots.enlist(self);
        }
        self.release(state);
        let stamp = Stamp { to: self.life, session: self.number, echo, sequence, taken, wants_answer };
        Some(self.node.header(Kind::Data(stamp)).packet(&piece))
    }

    /// Ends the session. The first reason stands.
    pub(super) fn lose(self: &Arc<Self>, reason: Loss) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_lost, true) {
            return;
        }
        let echo = state.echo;
        drop(state);
        unwind::postpone(|| {
            self.node.forget(self);
            if let Some(session) = echo {
                self.node.signal(&self.peer, Kind::Close { to: self.life, session });
            }
            self.node.report(NodeEvent::Lost { peer: self.peer.to_string(), reason });
            ext::defer_async(self.clone().clear(reason));
        });
    }

    /// Ends all that a lost session held, and yields between the items.
    async fn clear(self: Arc<Self>, reason: Loss) {
        let (awaited, proxies, announced, _outbox) = {
            let State { awaited, proxies, announced, outbox, .. } = &mut *self.state.lock();
            (take(awaited), take(proxies), take(announced), take(outbox))
        };
        for reply in awaited.into_values() {
            _ = reply.answer(Err(AskError::Dead(Exit::NoConnection)));
            yield_now().await;
        }
        for proxy in proxies.into_values() {
            if let Some(actor) = proxy.upgrade() {
                actor.end_proxy(Exit::NoConnection, None);
            }
            yield_now().await;
        }
        self.wake_senders(0..=u64::MAX).await;
        let owner = self.control_pid();
        for (serial, _watch) in announced {
            // A node that stops kills all that peers have spawned.
            if reason != Loss::Stopped
                && let Some(orphan) = self.node.exports.actor_from(serial, Origin::Session(self.number))
            {
                orphan.end_with_owner(&owner);
            }
            yield_now().await;
        }
        while self.unconfirmed_links.lock().pop_first().is_some() {
            yield_now().await;
        }
        self.attach_credits().await;
        self.inbound.lock().close();
    }

    /// Wakes those who wait for room with these actors. It yields between them.
    async fn wake_senders(&self, actors: std::ops::RangeInclusive<u64>) {
        let mut after = (*actors.start(), 0);
        while let Some((place, sender)) = { self.state.lock().windows.next_sender(after, *actors.end()) } {
            after = place;
            sender.wake();
            yield_now().await;
        }
    }
}
