//! The format, in postcard's encoding. A packet is the version's byte, a header, and any number of frames.
//!
//! The order of fields and variants here is the format. `version_1.txt` holds a header and a frame of each kind.

mod frame;
mod reasons;
mod tag;
#[cfg(test)]
mod tests;

pub(super) use frame::{Address, Failure, Frame, Value};
use serde::{Deserialize, Serialize};
pub(super) use tag::Tag;

use crate::actor::Refusal;

const VERSION: u8 = 1;
/// The limit on a packet's bytes. It is under the 1 MiB that a NATS server allows by default.
const LARGEST_PACKET: usize = 1_000_000;
pub(super) const LARGEST_VALUE: usize = 512 << 10;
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
    /// How many packets with frames came before this one.
    pub(super) sequence: u64,
    /// A heartbeat is answered, so a node whose timers are throttled does not seem silent.
    pub(super) wants_answer: bool,
}

impl<'a> Header<'a> {
    pub(super) fn packet(&self, frames: &[u8]) -> Vec<u8> {
        let mut packet = encode(&(VERSION, self));
        packet.extend_from_slice(frames);
        packet
    }

    /// Reads a packet's header, and also gives the frames that follow it.
    pub(super) fn read(packet: &'a [u8]) -> Result<(Self, &'a [u8]), Refusal> {
        match packet {
            _ if packet.len() > LARGEST_PACKET => Err(Refusal::TooLarge),
            [VERSION, rest @ ..] => {
                decode::<Self>(rest).filter(|(header, _)| header.life != 0).ok_or(Refusal::Malformed)
            }
            [version, ..] => Err(Refusal::UnknownVersion(*version)),
            [] => Err(Refusal::Malformed),
        }
    }
}

/// Encodes one of this module's own types.
pub(super) fn encode(part: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(part, Vec::with_capacity(64)).expect("the format's own types can be encoded")
}

/// Decodes one of this module's own types, none of which is recursive, and also gives the bytes that follow.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).ok()
}
