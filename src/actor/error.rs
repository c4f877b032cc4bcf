use std::error::Error;
use std::fmt;

use super::{AnyPid, Exit};

/// A message that was not sent, and why.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<M> {
    /// The actor has ended.
    Dead(M),
    /// The mailbox is bounded and has no room, or the actor is on another node and has enough mail on the way.
    Full(M),
    /// The actor is on another node, to which this message cannot go.
    Refused(M, Refusal),
}

impl<M> SendError<M> {
    /// The message.
    pub fn into_message(self) -> M {
        let (Self::Dead(message) | Self::Full(message) | Self::Refused(message, _)) = self;
        message
    }
}

impl SendError<()> {
    pub(super) fn with<M>(self, message: M) -> SendError<M> {
        match self {
            Self::Dead(()) => SendError::Dead(message),
            Self::Full(()) => SendError::Full(message),
            Self::Refused((), reason) => SendError::Refused(message, reason),
        }
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead(_) => f.write_str("Dead(..)"),
            Self::Full(_) => f.write_str("Full(..)"),
            Self::Refused(_, reason) => write!(f, "Refused(.., {reason:?})"),
        }
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead(_) => NoActor(()).fmt(f),
            Self::Full(_) => AskError::Full.fmt(f),
            Self::Refused(_, reason) => reason.fmt(f),
        }
    }
}

impl<M> Error for SendError<M> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Self::Refused(_, reason) = self { Some(reason) } else { None }
    }
}

/// The actor has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NoActor(pub(super) ());

impl fmt::Display for NoActor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the actor has ended")
    }
}

impl Error for NoActor {}

/// Why a promise has no value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum AskError {
    /// The actor ended before it answered. The reason is [`Exit::NoActor`] if it had ended before it was asked.
    Dead(Exit),
    /// As [`SendError::Full`].
    Full,
    /// The request or its answer could not pass between two nodes.
    Refused(Refusal),
    /// The [`Reply`](super::Reply) was dropped by an actor that lived on, or by its delegate.
    NoReply,
    /// Nothing else can end the wait. Each of these actors waits for the next, and the last for the first, whose wait this is.
    Deadlock(Vec<AnyPid>),
    /// Calls of [`Context::get`](super::Context::get) are nested too deeply for the native stack.
    TooDeep,
    /// The time given to [`ask_timeout`](super::Pid::ask_timeout) ran out. The request may still be handled.
    Timeout,
}

impl AskError {
    #[cold]
    pub(super) fn of_unsent<M>(error: &SendError<M>, asked: &AnyPid) -> Self {
        match error {
            SendError::Dead(_) => Self::Dead(asked.reason_when_absent()),
            SendError::Full(_) => Self::Full,
            SendError::Refused(_, reason) => Self::Refused(*reason),
        }
    }
}

impl fmt::Display for AskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead(reason) => write!(f, "the actor ended without answering ({reason})"),
            Self::Full => f.write_str("the actor's mailbox is full"),
            Self::Refused(reason) => reason.fmt(f),
            Self::Timeout => f.write_str("the time ran out before the actor answered"),
            Self::NoReply => f.write_str("the request was dropped without an answer"),
            Self::Deadlock(cycle) => {
                f.write_str("deadlock: ")?;
                for actor in cycle {
                    write!(f, "{actor} waits for ")?;
                }
                cycle.first().map_or(Ok(()), |first| first.fmt(f))
            }
            Self::TooDeep => f.write_str("`get` has re-entered the handler too deeply; chain the work with `then`"),
        }
    }
}

impl Error for AskError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Refused(reason) => Some(reason),
            Self::Dead(Exit::Failed(cause)) => Some(cause.error()),
            _ => None,
        }
    }
}

/// Why something did not pass from one node to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// The value takes more than 512 KiB with its names, or holds more than 4,096 pids and replies.
    TooLarge,
    /// The value nests more than 128 levels deep.
    TooDeep,
    /// The value's `Serialize` failed.
    Unencodable,
    /// The value does not fit the type as the receiver has it. The nodes' events say where.
    Malformed,
    /// The actor or behaviour takes another type.
    WrongType,
    /// The packet is in this version of the format, which the receiver does not know.
    UnknownVersion(u8),
    /// The node has no actor, or no behaviour, of that name.
    UnknownName,
    /// The node has as many peers, spawned actors, or unsent answers for one peer, as it allows.
    AtCapacity,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "the value is over 512 KiB, or 4,096 pids and replies",
            Self::TooDeep => "the value nests more than 128 levels deep",
            Self::Unencodable => "the value's `Serialize` failed",
            Self::Malformed => "it is no value of the type that was expected",
            Self::WrongType => "the actor or behaviour takes another type",
            Self::UnknownVersion(version) => return write!(f, "version {version} of the format is unknown"),
            Self::UnknownName => "the node has nothing of that name, registered for a lookup or offered for a spawn",
            Self::AtCapacity => "the node has as many peers, spawned actors or unsent answers as it allows",
        })
    }
}

impl Error for Refusal {}
