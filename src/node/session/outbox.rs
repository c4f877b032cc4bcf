//! Frames that wait for the writer, in batches that each become a packet.

use std::collections::VecDeque;
use std::mem::{replace, take};

use crate::actor::Refusal;
use crate::node::transfer::Attachments;
use crate::node::wire::{Frame, LARGEST_VALUE, encode};

/// A batch takes no more frames once it is this long.
const BATCH: usize = 32 << 10;
/// Windows keep messages well below this. Answers and signals cannot be refused, so past it the session is lost.
const MOST_BYTES: usize = 64 << 20;

/// A frame, ready to be queued.
pub(in crate::node) struct Outgoing {
    pub(super) bytes: Vec<u8>,
    pub(super) charge: Option<(u64, u64)>,
    pub(super) attached: Attachments,
}

impl Outgoing {
    pub(super) fn new(frame: &Frame<'_>, attached: Attachments) -> Self {
        let bytes = encode(frame);
        Self { charge: frame.charge(bytes.len()), bytes, attached }
    }

    /// Encodes a frame that has a name in it, and refuses one that the name makes too large.
    pub(in crate::node) fn bounded(frame: &Frame<'_>, attached: Attachments) -> Result<Self, Refusal> {
        Some(Self::new(frame, attached)).filter(|this| this.bytes.len() <= LARGEST_VALUE).ok_or(Refusal::TooLarge)
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    batches: VecDeque<Vec<u8>>,
    bytes: usize,
    batches_taken: u64,
    /// A packet is due, even with no frames, and whether it wants an answer.
    beat: Option<bool>,
    has_a_turn: bool,
}

impl Outbox {
    /// Queues a frame, and returns whether the outbox is still within its bound.
    pub(super) fn push(&mut self, frame: &[u8]) -> bool {
        match self.batches.back_mut().filter(|batch| batch.len() < BATCH) {
            Some(batch) => batch.extend_from_slice(frame),
            None => self.batches.push_back(frame.to_vec()),
        }
        self.bytes += frame.len();
        self.bytes <= MOST_BYTES
    }

    pub(super) fn has_frames(&self) -> bool {
        !self.batches.is_empty()
    }

    pub(super) fn add_beat(&mut self, wants_answer: bool) {
        *self.beat.get_or_insert(false) |= wants_answer;
    }

    /// Whether it needs a turn with the writer that it does not have. Frames wait until the other end `is_established`.
    pub(super) fn request_turn(&mut self, is_established: bool) -> bool {
        (self.beat.is_some() || (is_established && self.has_frames())) && !replace(&mut self.has_a_turn, true)
    }

    /// Uses its turn: a packet's sequence number, whether that wants an answer, and its frames.
    pub(super) fn take(&mut self, is_established: bool) -> (u64, bool, Vec<u8>) {
        let sequence = self.batches_taken;
        let frames = self.batches.pop_front_if(|_| is_established).unwrap_or_default();
        self.batches_taken += u64::from(!frames.is_empty());
        self.bytes -= frames.len();
        self.has_a_turn = false;
        (sequence, take(&mut self.beat).unwrap_or(false), frames)
    }
}
