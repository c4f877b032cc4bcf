//! The format, in postcard's encoding. A packet is the version's byte, a header, and a piece of the session's stream.
//! That stream is frames, each behind three bytes of length, and is cut wherever a packet is full.
//!
//! The order of fields and variants here is the format, and `version_2.txt` holds packets of every kind. Every version begins
//! with its byte and the sender's name, so that a node can say whom it cannot understand.

mod frame;
mod reasons;
mod tag;
#[cfg(test)]
mod tests;

pub(super) use frame::{Address, Failure, Frame, LinkKind, Value};
use serde::{Deserialize, Serialize};
pub(super) use tag::{Tag, TypeNames};

use super::encoding::{Error, LARGEST_VALUE};
use crate::actor::Refusal;

const VERSION: u8 = 2;
/// A link of 64 kB a second sends it in a quarter of a second, and only so long can it hold up a heartbeat.
pub(super) const LARGEST_PACKET: usize = 16 << 10;
pub(super) const LARGEST_HEADER: usize = 144;
/// A value, and what a frame has around it.
pub(super) const LARGEST_FRAME: usize = LARGEST_VALUE + 1024;
const LENGTH_BYTES: usize = 3;
/// How many pids and replies a value may hold.
pub(super) const MOST_ATTACHMENTS: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(super) struct Header<'a> {
    pub(super) from: &'a str,
    pub(super) life: u64,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Kind {
    /// Asks for a `Here`.
    Seek,
    Here,
    Data(Stamp),
    /// The session that the life `to` knows by this number is over.
    Close {
        to: u64,
        session: u64,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// The receiver's life.
    pub(super) to: u64,
    /// The sender's number for the session, and the receiver's, if the sender knows it.
    pub(super) session: u64,
    pub(super) echo: Option<u64>,
    /// How many pieces came before this packet, and how many of the receiver's the sender has taken.
    pub(super) sequence: u64,
    pub(super) taken: u64,
    /// A heartbeat is answered, so a node whose timers are throttled does not seem silent.
    pub(super) wants_answer: bool,
}

impl<'a> Header<'a> {
    pub(super) fn packet(&self, piece: &[u8]) -> Vec<u8> {
        let mut packet = encode(&(VERSION, self), Vec::with_capacity(LARGEST_HEADER + piece.len()));
        packet.extend_from_slice(piece);
        packet
    }

    /// Reads a packet's header, and also gives the piece that follows it.
    pub(super) fn read(packet: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        match packet {
            [VERSION, ..] if packet.len() > LARGEST_PACKET => {
                Err(Error::new(Refusal::Malformed, "no node sends a packet of over 16 KiB"))
            }
            [VERSION, rest @ ..] => {
                decode::<Self>(rest).filter(|(header, _)| header.life != 0).ok_or(Refusal::Malformed.into())
            }
            [version, ..] => {
                let detail = format!("this node speaks version {VERSION}, so upgrade a cluster's nodes together");
                Err(Error::new(Refusal::UnknownVersion(*version), detail))
            }
            [] => Err(Refusal::Malformed.into()),
        }
    }

    /// The name that a packet of any version gives for its sender.
    pub(super) fn sender_of(packet: &[u8]) -> Option<&str> {
        decode::<(u8, &str)>(packet).map(|((_, name), _)| name)
    }
}

impl<'a> Frame<'a> {
    /// The frame as it stands in a stream.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        bytes.resize(LENGTH_BYTES, 0);
        let mut bytes = encode(self, bytes);
        let length = (bytes.len() - LENGTH_BYTES).to_le_bytes();
        bytes[..LENGTH_BYTES].copy_from_slice(&length[..LENGTH_BYTES]);
        bytes
    }

    /// Reads the first frame of `stream` and gives the bytes that it takes there, unless only a part of it has come.
    pub(super) fn read(stream: &'a [u8]) -> Result<Option<(Self, usize)>, Refusal> {
        let Some((&[low, middle, high], rest)) = stream.split_first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        match rest.get(..length).map(decode) {
            _ if length > LARGEST_FRAME => Err(Refusal::TooLarge),
            None => Ok(None),
            Some(Some((frame, []))) => Ok(Some((frame, LENGTH_BYTES + length))),
            Some(_) => Err(Refusal::Malformed),
        }
    }
}

/// Appends one of this module's own types to `bytes`.
fn encode(part: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(part, bytes).expect("the format's own types can be encoded")
}

/// Decodes one of this module's own types, none of which is recursive, and also gives the bytes that follow.
fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).ok()
}
