//! Frames that wait for the writer, cut into pieces that each become a packet.
//!
//! Answers and credit share this one queue. So a peer gets credit for more asks only after the answers that are waiting for it.

use std::collections::VecDeque;
use std::mem::{replace, take};

use super::congestion::{Congestion, TrialSlots};
use crate::actor::Refusal;
use crate::node::transfer::Attachments;
use crate::node::wire::{Frame, LARGEST_FRAME};
use crate::util::shrink_if_sparse;

/// Windows keep messages well below this. Signals cannot be refused, so past it the session is lost.
const MOST_BYTES: usize = 64 << 20;
/// Asks that have been read cannot be held back, so past this their answers are refused.
const MOST_ANSWER_BYTES: usize = 512 << 20;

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
struct Piece {
    bytes: Vec<u8>,
    answer_bytes: usize,
}

#[derive(Default)]
pub(super) struct Outbox {
    pieces: VecDeque<Piece>,
    bytes: usize,
    /// How many of those are answers.
    answer_bytes: usize,
    /// Whether the next piece waits for a trial slot.
    pub(super) lacks_a_slot: bool,
    pub(super) congestion: Congestion,
    /// A packet is due, even with no piece, and whether it wants an answer.
    beat: Option<bool>,
    has_a_turn: bool,
}

impl Outbox {
    /// Queues a frame, and returns whether the outbox is still within its bound.
    pub(super) fn push(&mut self, mut frame: &[u8], is_answer: bool, largest_piece: usize) -> bool {
        while !frame.is_empty() {
            if self.pieces.back().is_none_or(|last| last.bytes.len() == largest_piece) {
                self.pieces.push_back(Piece::default());
            }
            let last = self.pieces.back_mut().expect("one has room now");
            let (part, rest) = frame.split_at(frame.len().min(largest_piece - last.bytes.len()));
            let answer_bytes = if is_answer { part.len() } else { 0 };
            last.bytes.extend_from_slice(part);
            last.answer_bytes += answer_bytes;
            self.bytes += part.len();
            self.answer_bytes += answer_bytes;
            frame = rest;
        }
        self.bytes - self.answer_bytes <= MOST_BYTES
    }

    pub(super) fn has_room_for_answers(&self) -> bool {
        self.answer_bytes < MOST_ANSWER_BYTES
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn add_beat(&mut self, wants_answer: bool) {
        *self.beat.get_or_insert(false) |= wants_answer;
    }

    /// Pieces wait until the other end `is_established`.
    fn may_send_a_piece(&self, is_established: bool) -> bool {
        is_established && self.bytes > 0 && self.congestion.has_room() && !self.lacks_a_slot
    }

    /// Whether it needs a turn with the writer that it does not have.
    pub(super) fn request_turn(&mut self, is_established: bool) -> bool {
        (self.beat.is_some() || self.may_send_a_piece(is_established)) && !replace(&mut self.has_a_turn, true)
    }

    /// Uses its turn: a packet's sequence number, whether that wants an answer, and its piece, which may be empty.
    pub(super) fn take(&mut self, is_established: bool, slots: &TrialSlots) -> (u64, bool, Vec<u8>) {
        let sequence = self.congestion.pieces_sent();
        let mut piece = Piece::default();
        if self.may_send_a_piece(is_established) {
            let sent = self.pieces.pop_front_if(|next| self.congestion.try_send(next.bytes.len(), slots));
            self.lacks_a_slot = sent.is_none();
            piece = sent.unwrap_or_default();
            self.bytes -= piece.bytes.len();
            self.answer_bytes -= piece.answer_bytes;
            shrink_if_sparse(&mut self.pieces);
        }
        self.has_a_turn = false;
        (sequence, take(&mut self.beat).unwrap_or(false), piece.bytes)
    }
}
