//! Packets as they come in: whether any is missing, and how much of them this node holds.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::Session;
use super::windows::PEER_WINDOW;
use crate::actor::remote::CreditGuard;
use crate::actor::{Exit, Refusal};
use crate::node::wire::{Frame, Stamp, decode};
use crate::node::{Loss, NodeEvent};
use crate::sync::Permit;
use crate::{checkpoint, yield_now};

/// Credit is given for mail of this cost at a time. It is far below any window, so what is left over holds up nobody.
const CREDIT_STEP: u64 = 64 << 10;
/// A peer that keeps to its window stays below this, unless it sends signals by the hundred thousand that nobody reads.
const MOST_HELD: u64 = 2 * PEER_WINDOW;
/// Each who is tied to an actor gets a copy of its reason. Past this much unread, those are clipped to a short one.
const MOST_REASON_BYTES: usize = 16 << 20;
const SHORT_REASON: usize = 256;

#[derive(Default)]
pub(super) struct Inbound {
    packets_taken: u64,
    replies_taken: u64,
    silent_beats: u32,
    /// The cost of each actor's mail since its last credit guard.
    uncredited: BTreeMap<u64, u64>,
    uncredited_in_all: u64,
    held: Option<Arc<Held>>,
}

/// The cost of the peer's mail that has not been read. The peer keeps its permit until that is so, even once it is lost.
struct Held {
    cost: AtomicU64,
    reason_bytes: AtomicUsize,
    _permit: Permit,
}

/// Gives credit when it is dropped.
struct UnreadMail {
    session: Arc<Session>,
    held: Arc<Held>,
    actor: u64,
    cost: u64,
}

impl Drop for UnreadMail {
    fn drop(&mut self) {
        self.held.cost.fetch_sub(self.cost, Relaxed);
        self.session.post(&Frame::Credit { actor: self.actor, cost: self.cost });
    }
}

struct UnreadReasons {
    held: Arc<Held>,
    bytes: usize,
}

impl Drop for UnreadReasons {
    fn drop(&mut self) {
        self.held.reason_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// How the peer's number for a session compares with the one that it gave before.
pub(in crate::node) enum Handshake {
    Same,
    Stale,
    Newer,
}

impl Inbound {
    pub(super) fn new(permit: Option<Permit>) -> Self {
        Self {
            held: permit.map(|permit| Arc::new(Held { cost: 0.into(), reason_bytes: 0.into(), _permit: permit })),
            ..Self::default()
        }
    }

    pub(super) fn close(&mut self) {
        self.held = None;
    }

    pub(super) fn number_replies(&mut self, count: u16) -> Range<u64> {
        self.replies_taken += u64::from(count);
        self.replies_taken - u64::from(count)..self.replies_taken
    }
}

impl Session {
    pub(in crate::node) fn handshake(self: &Arc<Self>, theirs: u64) -> Handshake {
        let mut state = self.state.lock();
        match state.echo.map(|known| theirs.cmp(&known)) {
            _ if state.is_lost => Handshake::Stale,
            Some(Less) => Handshake::Stale,
            Some(Greater) => Handshake::Newer,
            Some(Equal) => Handshake::Same,
            None => {
                state.echo = Some(theirs);
                self.release(state);
                self.node.report(NodeEvent::Connected { peer: self.peer.to_string() });
                Handshake::Same
            }
        }
    }

    pub(in crate::node) fn beat(self: &Arc<Self>) {
        let mut inbound = self.inbound.lock();
        inbound.silent_beats = inbound.silent_beats.saturating_add(1);
        let is_silent = inbound.silent_beats > self.node.settings.patience;
        drop(inbound);
        if is_silent { self.lose(Loss::Silence) } else { self.call() }
    }

    pub(in crate::node) async fn receive(self: &Arc<Self>, stamp: Stamp, mut frames: &[u8]) {
        let place = {
            let mut inbound = self.inbound.lock();
            let place = stamp.sequence.cmp(&inbound.packets_taken);
            inbound.silent_beats = 0;
            inbound.packets_taken += u64::from(place == Equal && !frames.is_empty());
            place
        };
        match place {
            Greater => return self.lose(Loss::Gap),
            Less => return,
            Equal if stamp.wants_answer => {
                let mut state = self.state.lock();
                state.outbox.add_beat(false);
                self.release(state);
            }
            Equal => {}
        }
        while !frames.is_empty() && !self.is_lost() {
            if let Err(reason) = self.take_frame(&mut frames).await {
                if reason == Loss::Malformed {
                    self.report_refusal(Refusal::Malformed);
                }
                self.lose(reason);
            }
            checkpoint().await;
        }
    }

    async fn take_frame(self: &Arc<Self>, frames: &mut &[u8]) -> Result<(), Loss> {
        let (frame, rest) = decode::<Frame<'_>>(frames).ok_or(Loss::Malformed)?;
        let charge = frame.charge(frames.len() - rest.len());
        *frames = rest;
        self.handle_frame(frame).await?;
        let Some((actor, cost)) = charge else { return Ok(()) };
        let (held, is_due) = {
            let mut inbound = self.inbound.lock();
            *inbound.uncredited.entry(actor).or_default() += cost;
            inbound.uncredited_in_all += cost;
            let held = inbound.held.as_ref().map_or(0, |held| held.cost.fetch_add(cost, Relaxed));
            (held, inbound.uncredited_in_all >= CREDIT_STEP)
        };
        if is_due {
            self.attach_credits().await;
        }
        if held > MOST_HELD { Err(Loss::Overflow) } else { Ok(()) }
    }

    /// Clips the text of a reason of which so many `copies` will be made, to the room that unread ones have left.
    pub(super) fn clip_reason(&self, reason: &mut Exit, copies: usize) -> Option<CreditGuard> {
        let (Exit::Stopped(text) | Exit::Panicked(text) | Exit::Error(text)) = reason else { return None };
        let held = self.inbound.lock().held.clone().filter(|_| text.len() > SHORT_REASON)?;
        let room = MOST_REASON_BYTES.saturating_sub(held.reason_bytes.load(Relaxed)).checked_div(copies)?;
        text.truncate(text.floor_char_boundary(room.max(SHORT_REASON)));
        let bytes = text.len() * copies;
        held.reason_bytes.fetch_add(bytes, Relaxed);
        Some(Arc::new(UnreadReasons { held, bytes }))
    }

    /// Puts a credit guard behind the mail of each actor that has uncredited mail, and yields between actors.
    pub(super) async fn attach_credits(self: &Arc<Self>) {
        let (uncredited, held) = {
            let mut inbound = self.inbound.lock();
            inbound.uncredited_in_all = 0;
            (std::mem::take(&mut inbound.uncredited), inbound.held.clone())
        };
        let Some(held) = held else { return };
        for (count, (actor, cost)) in (1..).zip(uncredited) {
            let credit = UnreadMail { session: self.clone(), held: held.clone(), actor, cost };
            if let Some(reader) = self.node.exports.actor(actor) {
                reader.attach_credit(Arc::new(credit));
            }
            if count % 16 == 0 {
                yield_now().await;
            }
        }
    }

    pub(super) fn report_refusal(&self, reason: Refusal) {
        self.node.report(NodeEvent::Refused { peer: Some(self.peer.to_string()), reason });
    }
}
