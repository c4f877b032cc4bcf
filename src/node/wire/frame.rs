//! What one node tells another. A field called `actor` is a serial on the node where that actor lives.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, Serializer};

use super::Tag;
use super::reasons::{EncodedLink, EncodedRefusal};
use crate::actor::{AskError, Exit, Link, Refusal};

#[derive(Serialize, Deserialize)]
pub(in crate::node) enum Frame<'a> {
    Send {
        actor: u64,
        tag: Tag,
        #[serde(borrow)]
        value: Value<'a>,
    },
    /// Asks for the actor that has a name. The frame's value is a reply.
    Lookup {
        name: String,
        tag: Tag,
        value: Value<'a>,
    },
    /// Asks for an actor to be started. The frame's value is the argument and a reply.
    Spawn {
        name: String,
        /// Those of its messages and of its argument.
        tags: [Tag; 2],
        is_detached: bool,
        value: Value<'a>,
    },
    /// Both ends count the replies that pass each way, and so know each by the same number.
    Answer {
        reply: u64,
        outcome: Result<Value<'a>, Failure>,
    },
    Refused {
        #[serde(with = "EncodedRefusal")]
        reason: Refusal,
        detail: String,
    },
    /// The actor has turned to mail of this cost.
    Credit {
        actor: u64,
        cost: u64,
    },
    /// Asks for an `Exited`. To send a pid of one's own is to promise one unasked.
    Watch {
        actor: u64,
    },
    Exited {
        actor: u64,
        reason: Exit,
    },
    /// Makes a link, or removes it.
    Link {
        actor: u64,
        with: Address,
        kind: Option<LinkKind>,
    },
    /// Answers a `Link` from the node that does not decide for that pair.
    LinkConfirmed {
        actor: u64,
        with: u64,
    },
    Monitor {
        actor: u64,
        target: Address,
        number: u64,
    },
    Demonitor {
        actor: u64,
        number: u64,
    },
    Signal {
        actor: u64,
        from: Address,
        reason: Exit,
    },
    Kill {
        actor: u64,
    },
}

impl Frame<'_> {
    /// Says what a frame of this length costs, if it may leave something in a mailbox: the actor whose window it counts
    /// against, the node itself being 0, and about how much the receiver will hold.
    pub(in crate::node) fn charge(&self, length: usize) -> Option<(u64, u64)> {
        let (actor, attachments) = match self {
            Self::Send { actor, value, .. } => (*actor, value.attachments()),
            Self::Lookup { value, .. } | Self::Spawn { value, .. } => (0, value.attachments()),
            Self::Link { actor, kind: Some(_), .. } | Self::Monitor { actor, .. } | Self::Signal { actor, .. } => {
                (*actor, 1)
            }
            _ => return None,
        };
        Some((actor, (length + 32 + 256 * attachments) as u64))
    }
}

/// A user's value. In its bytes, a pid is an `Address`, and a reply has its index among the value's.
#[derive(Serialize, Deserialize)]
pub(in crate::node) struct Value<'a> {
    pub(in crate::node) pids: u16,
    pub(in crate::node) replies: u16,
    #[serde(borrow, serialize_with = "as_bytes")]
    pub(in crate::node) bytes: Cow<'a, [u8]>,
}

impl Value<'_> {
    pub(in crate::node) fn attachments(&self) -> usize {
        usize::from(self.pids) + usize::from(self.replies)
    }
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::node) struct LinkKind(#[serde(with = "EncodedLink")] pub(in crate::node) Link);

#[derive(Serialize, Deserialize)]
pub(in crate::node) enum Address {
    Senders(u64),
    Receivers(u64),
    Elsewhere { node: String, life: u64, serial: u64 },
}

/// The errors that a reply can be settled with.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::node) enum Failure {
    Dead(Exit),
    NoReply,
    Refused(#[serde(with = "EncodedRefusal")] Refusal),
}

impl From<AskError> for Failure {
    fn from(error: AskError) -> Self {
        match error {
            AskError::Dead(reason) => Self::Dead(reason),
            AskError::Refused(reason) => Self::Refused(reason),
            _ => Self::NoReply,
        }
    }
}

impl From<Failure> for AskError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Dead(reason) => Self::Dead(reason),
            Failure::NoReply => Self::NoReply,
            Failure::Refused(reason) => Self::Refused(reason),
        }
    }
}
