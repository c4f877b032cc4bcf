//! How much of a session's stream may be on its way, unacknowledged.
//!
//! A transport may buffer all that it is given, and then heartbeats and other peers' packets wait behind that. So the window
//! grows only while acknowledgements come about as soon as on an idle link, and shrinks while they are late, as in LEDBAT.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Instant;
use crate::time::now;
use crate::util::shrink_if_sparse;

const SMALLEST_WINDOW: usize = 32 << 10;
const LARGEST_WINDOW: usize = 4 << 20;
/// A receiver acknowledges once it has taken this much. It is under any window, so no sender waits for it in vain.
pub(super) const ACKNOWLEDGED_STEP: usize = SMALLEST_WINDOW / 4;
/// How long packets may wait in buffers.
const TARGET_DELAY: Duration = Duration::from_millis(200);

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
            idle_round_trip: Duration::MAX,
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

    pub(super) fn on_sent(&mut self, piece_length: usize) {
        self.in_flight.push_back(Sent { at: now(), cost: cost_of(piece_length), was_alone: self.cost_in_flight == 0 });
        self.cost_in_flight += cost_of(piece_length);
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
            self.idle_round_trip = round_trip;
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
