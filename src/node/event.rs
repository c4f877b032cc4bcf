//! What a node reports, and its errors.

use std::sync::Arc;
use std::{fmt, io};

use crate::actor::{AskError, Exit, Refusal};

/// What [`NodeBuilder::on_event`](super::NodeBuilder::on_event) is told.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeEvent {
    /// Both ends know of a connection.
    #[non_exhaustive]
    Connected {
        /// The other node's name.
        peer: String,
    },
    /// A connection is over.
    #[non_exhaustive]
    Lost {
        /// The other node's name.
        peer: String,
        /// Why it is over.
        reason: Loss,
    },
    /// This node has refused something.
    #[non_exhaustive]
    Refused {
        /// The sender's name, which a packet that cannot be read may lack.
        peer: Option<String>,
        /// Why it was refused.
        reason: Refusal,
        /// What serde said, which may be empty.
        detail: String,
    },
    /// A peer has refused a message or an answer of this node's.
    #[non_exhaustive]
    RefusedBy {
        /// The other node's name.
        peer: String,
        /// Why it was refused.
        reason: Refusal,
        /// What serde said, which may be empty.
        detail: String,
    },
    /// This node could not encode a value for a peer, or had no room for an answer. The sender or the asker has the `reason` too.
    #[non_exhaustive]
    NotSent {
        /// The other node's name.
        peer: String,
        /// Why it was not sent.
        reason: Refusal,
        /// What serde said, which may be empty.
        detail: String,
    },
    /// Another live node has this one's name. Both go on, and a `connect` finds whichever answers first.
    NameClash,
    /// The transport gave this error. If that was in receiving, the node stops.
    TransportFailed(TransportError),
}

/// Why a connection is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Loss {
    /// The peer has missed too many heartbeats.
    Silence,
    /// A packet from it has gone missing.
    Gap,
    /// The peer has stopped, restarted, or lost the connection from its side.
    Closed,
    /// More was queued for it, or held for it, than a node allows.
    Overflow,
    /// The peer has sent a frame that could not be read.
    Malformed,
    /// This node has stopped.
    Stopped,
}

/// Why a node could not do what it was asked.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeError {
    /// The name is not 1 to 64 ASCII letters, digits, `-` and `_`.
    BadName(String),
    /// The transport failed to start, with this error.
    Transport(TransportError),
    /// The other node did not answer, the connection is lost, or this node has stopped.
    NoConnection,
    /// One of the two nodes refused the request or its answer.
    Refused(Refusal),
}

/// An [`io::Error`] of a transport, in a form that can be cloned and compared.
///
/// Two are equal if they have the same kind and the same text.
#[derive(Debug, Clone)]
pub struct TransportError(Arc<io::Error>);

impl TransportError {
    /// The kind of the `io::Error`.
    pub fn kind(&self) -> io::ErrorKind {
        self.0.kind()
    }
}

impl From<io::Error> for TransportError {
    fn from(error: io::Error) -> Self {
        Self(Arc::new(error))
    }
}

impl PartialEq for TransportError {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.to_string() == other.to_string()
    }
}

impl Eq for TransportError {}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for TransportError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

impl From<AskError> for NodeError {
    fn from(error: AskError) -> Self {
        if let AskError::Refused(reason) = error { Self::Refused(reason) } else { Self::NoConnection }
    }
}

impl NodeEvent {
    /// The default hook. A connection's end is told to links, monitors and asks, so only its odd causes are printed.
    pub(super) fn print(self, node: &str) {
        if !matches!(self, Self::Connected { .. } | Self::Lost { reason: Loss::Closed | Loss::Stopped, .. }) {
            crate::platform::print_error(&format!("node {node}: {self}"));
        }
    }
}

impl fmt::Display for NodeEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected { peer } => write!(f, "connected to {peer}"),
            Self::Lost { peer, reason } => write!(f, "lost {peer}: {reason}"),
            Self::Refused { peer: Some(peer), reason, detail } => {
                write!(f, "refused something from {peer}: {}", in_words(*reason, detail))
            }
            Self::Refused { peer: None, reason, detail } => {
                write!(f, "refused a packet: {}", in_words(*reason, detail))
            }
            Self::RefusedBy { peer, reason, detail } => {
                write!(f, "{peer} refused a message: {}", in_words(*reason, detail))
            }
            Self::NotSent { peer, reason, detail } => {
                write!(f, "could not send to {peer}: {}", in_words(*reason, detail))
            }
            Self::NameClash => f.write_str("another live node has this name"),
            Self::TransportFailed(error) => write!(f, "the transport failed: {error}"),
        }
    }
}

/// A detail may quote a message, which must not be able to begin a line of the log.
fn in_words(reason: Refusal, detail: &str) -> String {
    if detail.is_empty() { reason.to_string() } else { format!("{reason} ({})", detail.replace(char::is_control, " ")) }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Silence => "it has gone silent",
            Self::Gap => "a packet has gone missing",
            Self::Closed => "it has stopped, restarted or hung up",
            Self::Overflow => "too much was queued",
            Self::Malformed => "it sent a frame that could not be read",
            Self::Stopped => "this node has stopped",
        })
    }
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadName(name) => write!(f, "the name {name:?} is not 1 to 64 ASCII letters, digits, `-` and `_`"),
            Self::Transport(error) => write!(f, "the transport failed to start: {error}"),
            Self::NoConnection => Exit::NoConnection.fmt(f),
            Self::Refused(reason) => reason.fmt(f),
        }
    }
}

impl std::error::Error for NodeError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Transport(error) => Some(error),
            Self::Refused(reason) => Some(reason),
            Self::BadName(_) | Self::NoConnection => None,
        }
    }
}
