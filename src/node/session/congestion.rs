//! How much of a session's stream may be on its way, unacknowledged.
//!
//! A transport may buffer all that it is given, and then heartbeats and other peers' packets wait behind that. So the window
//! grows only while acknowledgements come about as soon as on an idle link, and shrinks while they are late, as in LEDBAT.
//!
//! Many smallest windows would still fill such a buffer. So while its window is the smallest, a session sends a large piece only
//! with one of the node's few *trial slots*, which it holds until that piece is acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Session;
use crate::Instant;
use crate::platform::Lock;
use crate::sync::{Permit, Semaphore};
use crate::time::now;
use crate::util::shrink_if_sparse;

const SMALLEST_WINDOW: usize = 32 << 10;
const LARGEST_WINDOW: usize = 4 << 20;
/// A receiver acknowledges once it has taken this much. It is under any window, so no sender waits for it in vain.
pub(super) const ACKNOWLEDGED_STEP: usize = SMALLEST_WINDOW / 4;
/// How long packets may wait in buffers.
const TARGET_DELAY: Duration = Duration::from_millis(200);
/// A longer round trip is put down to buffers, which other sessions may have filled.
const LONGEST_IDLE_ROUND_TRIP: Duration = Duration::from_millis(500);
const TRIAL_SLOTS: usize = 4;

pub(in crate::node) struct TrialSlots {
    slots: Semaphore,
    /// The sessions that have been refused one, by number.
    refused: Lock<BTreeMap<u64, Weak<Session>>>,
}

impl TrialSlots {
    pub(in crate::node) fn new() -> Self {
        Self { slots: Semaphore::internal(TRIAL_SLOTS), refused: Lock::default() }
    }

    pub(super) fn enlist(&self, session: &Arc<Session>) {
        self.refused.lock().insert(session.number, Arc::downgrade(session));
    }

    /// Lets the sessions that were refused try again, in rotation from the one `after` that number.
    pub(in crate::node) fn offer(&self, after: u64) {
        if self.slots.available() > 0 {
            let mut earlier = std::mem::take(&mut *self.refused.lock());
            let later = earlier.split_off(&(after + 1));
            for session in later.values().chain(earlier.values()).filter_map(Weak::upgrade) {
                session.retry_slot();
            }
        }
    }
}

/// What a piece counts for, with its packet's header.
pub(super) fn cost_of(piece_length: usize) -> usize {
    piece_length + 64
}

/// A piece that has not been acknowledged.
struct Sent {
    at: Instant,
    cost: usize,
    /// Whether no other was on its way.
    was_alone: bool,
    slot: Option<Permit>,
}

pub(super) struct Congestion {
    window: usize,
    acknowledged: u64,
    in_flight: VecDeque<Sent>,
    cost_in_flight: usize,
    idle_round_trip: Duration,
}

impl Default for Congestion {
    fn default() -> Self {
        Self {
            window: SMALLEST_WINDOW,
            acknowledged: 0,
            in_flight: VecDeque::new(),
            cost_in_flight: 0,
            idle_round_trip: LONGEST_IDLE_ROUND_TRIP,
        }
    }
}

impl Congestion {
    pub(super) fn has_room(&self) -> bool {
        self.cost_in_flight < self.window
    }

    pub(super) fn pieces_sent(&self) -> u64 {
        self.acknowledged + self.in_flight.len() as u64
    }

    /// Counts a piece as sent, unless it needs a slot and none is free.
    pub(super) fn try_send(&mut self, piece_length: usize, slots: &TrialSlots) -> bool {
        let cost = cost_of(piece_length);
        // A smaller piece is not acknowledged at once.
        let needs_a_slot = self.window == SMALLEST_WINDOW && cost >= ACKNOWLEDGED_STEP;
        let slot = needs_a_slot.then(|| slots.slots.try_acquire()).flatten();
        if needs_a_slot && slot.is_none() {
            return false;
        }
        self.in_flight.push_back(Sent { at: now(), cost, was_alone: self.cost_in_flight == 0, slot });
        self.cost_in_flight += cost;
        true
    }

    /// Gives back the slots of a session whose peer may never acknowledge.
    pub(super) fn give_up_slots(&mut self) {
        for sent in &mut self.in_flight {
            sent.slot = None;
        }
    }

    /// The peer says that it has `taken` so many pieces.
    pub(super) fn on_acknowledged(&mut self, taken: u64) {
        let count = taken.min(self.pieces_sent()).saturating_sub(self.acknowledged) as usize;
        let Some(newest) = count.checked_sub(1) else { return };
        let round_trip = now().saturating_duration_since(self.in_flight[newest].at);
        let was_idle = self.in_flight[0].was_alone;
        let cost: usize = self.in_flight.drain(..count).map(|sent| sent.cost).sum();
        // A route can get longer. That shows in pieces which waited neither behind others nor for a later acknowledgement.
        if round_trip < self.idle_round_trip || (was_idle && cost >= ACKNOWLEDGED_STEP) {
            self.idle_round_trip = round_trip.min(LONGEST_IDLE_ROUND_TRIP);
        }
        if round_trip - self.idle_round_trip > TARGET_DELAY {
            self.window = self.window.saturating_sub(cost / 2).max(SMALLEST_WINDOW);
        } else if self.cost_in_flight >= self.window / 2 {
            // A window that is not in use has not shown that the link could take more.
            self.window = (self.window + cost).min(LARGEST_WINDOW);
        }
        self.acknowledged += count as u64;
        self.cost_in_flight -= cost;
        shrink_if_sparse(&mut self.in_flight);
    }
}
