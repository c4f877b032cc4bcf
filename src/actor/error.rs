use std::error::Error;
use std::fmt;

use super::{AnyPid, Exit};

/// A message that was not sent, and why.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<M> {
    /// The actor has ended.
    Dead(M),
    /// Its mailbox is bounded, and has no room.
    Full(M),
}

impl<M> SendError<M> {
    /// The message.
    pub fn into_message(self) -> M {
        let (Self::Dead(message) | Self::Full(message)) = self;
        message
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Dead(_)) { "Dead(..)" } else { "Full(..)" })
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead(_) => NoActor(()).fmt(f),
            Self::Full(_) => AskError::Full.fmt(f),
        }
    }
}

impl<M> Error for SendError<M> {}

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
    /// Its mailbox is bounded, and has no room.
    Full,
    /// The [`Reply`](super::Reply) was dropped by an actor that lived on, or by its delegate.
    NoReply,
    /// The wait can never end. Each of these actors waits for the next, and the last for the first, whose wait this is.
    Deadlock(Vec<AnyPid>),
    /// Calls of [`Context::get`](super::Context::get) are nested too deeply for the native stack.
    TooDeep,
}

impl<M> From<&SendError<M>> for AskError {
    fn from(refusal: &SendError<M>) -> Self {
        match refusal {
            SendError::Dead(_) => Self::Dead(Exit::NoActor),
            SendError::Full(_) => Self::Full,
        }
    }
}

impl fmt::Display for AskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead(reason) => write!(f, "the actor ended without answering ({reason})"),
            Self::Full => f.write_str("the actor's mailbox is full"),
            Self::NoReply => f.write_str("the request was dropped without an answer"),
            Self::Deadlock(cycle) => {
                f.write_str("deadlock: ")?;
                cycle.iter().try_for_each(|actor| write!(f, "{actor} waits for "))?;
                cycle.iter().take(1).try_for_each(|first| first.fmt(f))
            }
            Self::TooDeep => f.write_str("`get` has re-entered the handler too deeply; chain the work with `then`"),
        }
    }
}

impl Error for AskError {}
