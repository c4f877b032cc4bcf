//! Packets as they come in: whether any is missing, and how much of them this node holds.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::Session;
use super::congestion::{ACKNOWLEDGED_STEP, cost_of};
use super::windows::PEER_WINDOW;
use crate::actor::remote::CreditGuard;
use crate::actor::{Exit, Refusal};
use crate::node::builder::Settings;
use crate::node::wire::{Frame, Stamp};
use crate::node::{Loss, NodeEvent};
use crate::sync::Permit;
use crate::time::now;
use crate::{Instant, checkpoint, yield_now};

/// Credit is given for mail of this cost at a time. It is far below any window, so what is left over holds up nobody.
const CREDIT_STEP: u64 = 64 << 10;
/// A peer that keeps to its window stays below this, unless it sends signals by the hundred thousand that nobody reads.
const MOST_HELD: u64 = 2 * PEER_WINDOW;
/// Each who is tied to an actor gets a copy of its reason. Past this much unread, those are clipped to a short one.
const MOST_REASON_BYTES: usize = 16 << 20;
const SHORT_REASON: usize = 256;
/// However late this node's heartbeats are, a peer may miss this many. So a stall here is not held against it.
const FORGIVEN_BEATS: u32 = 2;

#[derive(Default)]
pub(super) struct Inbound {
    pieces_taken: u64,
    /// The cost of those that the peer has not been told of.
    unacknowledged: usize,
    /// The beginning of a frame, whose rest is in later pieces.
    partial_frame: Vec<u8>,
    replies_taken: u64,
    /// When the first heartbeat was that the peer has not answered, and how many there have been.
    silence: Option<(Instant, u32)>,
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
        self.partial_frame = Vec::new();
    }

    /// Gives how many pieces have been taken, for a packet that tells the peer.
    pub(super) fn acknowledge(&mut self) -> u64 {
        self.unacknowledged = 0;
        self.pieces_taken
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

    /// Silence is counted by the clock, since a hidden tab may run its timers only once a minute.
    pub(in crate::node) fn beat(self: &Arc<Self>) {
        let (Settings { heartbeat, patience, .. }, now) = (&self.node.settings, now());
        let mut inbound = self.inbound.lock();
        let (since, beats) = inbound.silence.get_or_insert((now, 0));
        *beats = beats.saturating_add(1);
        let is_silent = *beats > FORGIVEN_BEATS.min(*patience) && now - *since >= heartbeat.saturating_mul(*patience);
        let has_missed_a_beat = *beats > 1;
        drop(inbound);
        if has_missed_a_beat {
            self.state.lock().outbox.congestion.give_up_slots();
        }
        if is_silent { self.lose(Loss::Silence) } else { self.call() }
    }

    pub(in crate::node) async fn receive(self: &Arc<Self>, stamp: Stamp, piece: &[u8]) {
        let (place, owes_acknowledgement) = {
            let mut inbound = self.inbound.lock();
            let place = stamp.sequence.cmp(&inbound.pieces_taken);
            inbound.silence = None;
            if place == Equal && !piece.is_empty() {
                inbound.pieces_taken += 1;
                inbound.unacknowledged += cost_of(piece.len());
            }
            (place, inbound.unacknowledged >= ACKNOWLEDGED_STEP)
        };
        match place {
            Greater => return self.lose(Loss::Gap),
            Less => return,
            Equal => {}
        }
        self.state.lock().outbox.congestion.on_acknowledged(stamp.taken);
        self.node.trial_slots.offer(self.number);
        {
            let mut state = self.state.lock();
            if stamp.wants_answer || owes_acknowledgement {
                state.outbox.add_beat(false);
            }
            self.release(state);
        }
        if let Err(reason) = self.take_piece(piece).await {
            if reason == Loss::Malformed {
                self.node.report_refusal(Some(&self.peer), Refusal::Malformed.into());
            }
            self.lose(reason);
        }
    }

    async fn take_piece(self: &Arc<Self>, piece: &[u8]) -> Result<(), Loss> {
        let mut stream = std::mem::take(&mut self.inbound.lock().partial_frame);
        stream.extend_from_slice(piece);
        let mut read = 0;
        while let Some((frame, length)) = Frame::read(&stream[read..]).map_err(|_| Loss::Malformed)? {
            if self.is_lost() {
                return Ok(());
            }
            read += length;
            self.take_frame(frame, length).await?;
            checkpoint().await;
        }
        self.inbound.lock().partial_frame = if read == 0 { stream } else { stream[read..].to_vec() };
        Ok(())
    }

    async fn take_frame(self: &Arc<Self>, frame: Frame<'_>, length: usize) -> Result<(), Loss> {
        let charge = frame.charge(length);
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
}
