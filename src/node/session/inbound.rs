//! Packets as they come in: whether any is missing, and how much of them this node holds.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Session;
use super::windows::PEER_WINDOW;
use crate::actor::{AnyPid, Refusal};
use crate::node::hub::Seat;
use crate::node::wire::{Frame, Stamp, decode};
use crate::node::{Loss, NodeEvent};
use crate::{checkpoint, yield_now};

/// Credit is given for mail of this cost at a time. It is far below any window, so what is left over holds up nobody.
const CREDIT_STEP: u64 = 64 << 10;
/// A peer that keeps to its window stays below this, unless it sends signals by the hundred thousand that nobody reads.
const MOST_HELD: u64 = 2 * PEER_WINDOW;

#[derive(Default)]
pub(super) struct Inbound {
    packets_taken: u64,
    replies_taken: u64,
    silent_beats: u32,
    /// For each actor, the cost of its mail since its last receipt.
    unreceipted: BTreeMap<u64, u64>,
    unreceipted_in_all: u64,
    held: Option<Arc<Held>>,
}

/// The cost of the peer's mail that has not been read. The peer keeps its seat until that is so, even once it is lost.
struct Held {
    cost: AtomicU64,
    _seat: Seat,
}

/// Counts mail as read when it is dropped.
struct Receipt {
    held: Arc<Held>,
    cost: u64,
    /// The actor for which the peer has charged itself, if it has.
    creditor: Option<(Arc<Session>, u64)>,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.held.cost.fetch_sub(self.cost, Relaxed);
        self.creditor.iter().for_each(|&(ref session, actor)| session.post(&Frame::Credit { actor, cost: self.cost }));
    }
}

/// How the peer's number for a session compares with the one that it gave before.
pub(in crate::node) enum Meeting {
    Same,
    Stale,
    Newer,
}

impl Inbound {
    pub(super) fn new(seat: Option<Seat>) -> Self {
        Self { held: seat.map(|seat| Arc::new(Held { cost: AtomicU64::new(0), _seat: seat })), ..Self::default() }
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
    pub(in crate::node) fn meet(self: &Arc<Self>, theirs: u64) -> Meeting {
        let mut state = self.state.lock();
        match state.echo.map(|known| theirs.cmp(&known)) {
            _ if state.is_lost => Meeting::Stale,
            Some(Less) => Meeting::Stale,
            Some(Greater) => Meeting::Newer,
            Some(Equal) => Meeting::Same,
            None => {
                state.echo = Some(theirs);
                self.release(state);
                self.hub.report(NodeEvent::Connected { peer: self.peer.to_string() });
                Meeting::Same
            }
        }
    }

    pub(in crate::node) fn beat(self: &Arc<Self>) {
        let mut inbound = self.inbound.lock();
        inbound.silent_beats = inbound.silent_beats.saturating_add(1);
        let is_silent = inbound.silent_beats > self.hub.settings.patience;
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
        self.obey(frame).await?;
        let Some((actor, cost)) = charge else { return Ok(()) };
        let (held, is_due) = {
            let mut inbound = self.inbound.lock();
            *inbound.unreceipted.entry(actor).or_default() += cost;
            inbound.unreceipted_in_all += cost;
            let held = inbound.held.as_ref().map_or(0, |held| held.cost.fetch_add(cost, Relaxed));
            (held, inbound.unreceipted_in_all >= CREDIT_STEP)
        };
        if is_due {
            self.leave_receipts().await;
        }
        if held > MOST_HELD { Err(Loss::Overflow) } else { Ok(()) }
    }

    /// Counts what a frame has left in a mailbox, beyond what the peer could know of.
    pub(super) fn hold(&self, reader: &AnyPid, cost: u64) -> Result<(), Loss> {
        let Some(held) = self.inbound.lock().held.clone() else { return Ok(()) };
        let before = held.cost.fetch_add(cost, Relaxed);
        reader.leave_receipt(Box::new(Receipt { held, cost, creditor: None }));
        if before > MOST_HELD { Err(Loss::Overflow) } else { Ok(()) }
    }

    /// It yields between its items.
    pub(super) async fn leave_receipts(self: &Arc<Self>) {
        let (unreceipted, held) = {
            let mut inbound = self.inbound.lock();
            inbound.unreceipted_in_all = 0;
            (std::mem::take(&mut inbound.unreceipted), inbound.held.clone())
        };
        let Some(held) = held else { return };
        for (count, (actor, cost)) in (1..).zip(unreceipted) {
            let receipt = Receipt { held: held.clone(), cost, creditor: Some((self.clone(), actor)) };
            if let Some(reader) = self.hub.exports.actor(actor) {
                reader.leave_receipt(Box::new(receipt));
            }
            if count % 16 == 0 {
                yield_now().await;
            }
        }
    }

    pub(super) fn report_refusal(&self, reason: Refusal) {
        self.hub.report(NodeEvent::Refused { peer: Some(self.peer.to_string()), reason });
    }
}
