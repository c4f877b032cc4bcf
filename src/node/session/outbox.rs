//! Frames that wait for the writer, cut into pieces that each become a packet.
//!
//! Answers and credit share this one queue. So a peer gets credit for more asks only after the answers to its earlier ones,
//! which bounds the answers here by the asks that fit its windows.

use std::collections::VecDeque;
use std::mem::{replace, take};

use super::congestion::Congestion;
use crate::actor::Refusal;
use crate::node::transfer::Attachments;
use crate::node::wire::{Frame, LARGEST_FRAME};
use crate::util::shrink_if_sparse;

/// Windows keep messages well below this. Signals cannot be refused, so past it the session is lost.
const MOST_BYTES: usize = 64 << 20;

/// A frame, ready to be queued.
pub(in crate::node) struct Outgoing {
    pub(super) bytes: Vec<u8>,
    pub(super) is_answer: bool,
    pub(super) charge: Option<(u64, u64)>,
    pub(super) attached: Attachments,
}

impl Outgoing {
    pub(super) fn new(frame: &Frame<'_>, attached: Attachments) -> Self {
        let bytes = frame.to_bytes();
        Self { charge: frame.charge(bytes.len()), is_answer: matches!(frame, Frame::Answer { .. }), bytes, attached }
    }

    /// Encodes a frame that has a name in it, and refuses one that the name makes too large.
    pub(in crate::node) fn bounded(frame: &Frame<'_>, attached: Attachments) -> Result<Self, Refusal> {
        Some(Self::new(frame, attached)).filter(|this| this.bytes.len() <= LARGEST_FRAME).ok_or(Refusal::TooLarge)
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    pieces: VecDeque<Vec<u8>>,
    bytes: usize,
    /// How many of those may be answers.
    answer_bytes: usize,
    pub(super) congestion: Congestion,
    /// A packet is due, even with no piece, and whether it wants an answer.
    beat: Option<bool>,
    has_a_turn: bool,
}

impl Outbox {
    /// Queues a frame, and returns whether the outbox is still within its bound.
    pub(super) fn push(&mut self, frame: &[u8], is_answer: bool, largest_piece: usize) -> bool {
        let room = self.pieces.back().map_or(0, |last| largest_piece - last.len());
        let (first, rest) = frame.split_at(room.min(frame.len()));
        if let Some(last) = self.pieces.back_mut() {
            last.extend_from_slice(first);
        }
        self.pieces.extend(rest.chunks(largest_piece).map(<[u8]>::to_vec));
        self.bytes += frame.len();
        if is_answer {
            self.answer_bytes += frame.len();
        }
        self.bytes - self.answer_bytes <= MOST_BYTES
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn add_beat(&mut self, wants_answer: bool) {
        *self.beat.get_or_insert(false) |= wants_answer;
    }

    /// Pieces wait until the other end `is_established`.
    fn may_send_a_piece(&self, is_established: bool) -> bool {
        is_established && self.bytes > 0 && self.congestion.has_room()
    }

    /// Whether it needs a turn with the writer that it does not have.
    pub(super) fn request_turn(&mut self, is_established: bool) -> bool {
        (self.beat.is_some() || self.may_send_a_piece(is_established)) && !replace(&mut self.has_a_turn, true)
    }

    /// Uses its turn: a packet's sequence number, whether that wants an answer, and its piece, which may be empty.
    pub(super) fn take(&mut self, is_established: bool) -> (u64, bool, Vec<u8>) {
        let sequence = self.congestion.pieces_sent();
        let piece =
            self.may_send_a_piece(is_established).then(|| self.pieces.pop_front()).flatten().unwrap_or_default();
        if !piece.is_empty() {
            self.congestion.on_sent(piece.len());
            self.bytes -= piece.len();
            self.answer_bytes = self.answer_bytes.min(self.bytes);
            shrink_if_sparse(&mut self.pieces);
        }
        self.has_a_turn = false;
        (sequence, take(&mut self.beat).unwrap_or(false), piece)
    }
}
