//! Why a supervisor could not do as it was told.

use std::fmt;

use crate::actor::{AnyPid, AskError, Exit};

/// A child failed to start.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StartError {
    /// The child's name.
    pub child: String,
    /// Why it ended.
    pub reason: Exit,
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} failed to start ({})", self.child, self.reason)
    }
}

impl std::error::Error for StartError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Exit::Failed(cause) = &self.reason { Some(cause.error()) } else { None }
    }
}

/// Why a supervisor refused a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChildError {
    /// The supervisor has no such child.
    NotFound,
    /// The child of that name is running, as this actor.
    Running(AnyPid),
    /// The child of that name is about to be restarted.
    Restarting,
    /// A child of that name is listed, though stopped.
    AlreadyPresent,
    /// The child failed to start.
    Start(StartError),
    /// The supervisor gave no answer.
    Unreachable(AskError),
    /// A `Child` was given to a supervisor on another thread.
    OtherThread,
    /// The supervisor has its [`max_children`](super::DynamicSupervisor::max_children).
    AtCapacity,
}

impl fmt::Display for ChildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound => f.write_str("the supervisor has no such child"),
            Self::Running(actor) => write!(f, "the child of that name is running, as {actor}; terminate it first"),
            Self::Restarting => f.write_str("the child of that name is about to be restarted; terminate it first"),
            Self::AlreadyPresent => f.write_str("a stopped child has that name; restart or delete it"),
            Self::Start(error) => error.fmt(f),
            Self::OtherThread => {
                f.write_str("a `Child` cannot go to the supervisor's thread; make it there, with `add_with`")
            }
            Self::AtCapacity => f.write_str("the supervisor has as many children as it allows"),
            Self::Unreachable(error) => write!(f, "the supervisor gave no answer: {error}"),
        }
    }
}

impl std::error::Error for ChildError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Start(error) => Some(error),
            Self::Unreachable(error) => Some(error),
            _ => None,
        }
    }
}
