//! Why a fiber gave no result.

use std::any::Any;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use crate::platform::unwind::{self, Contained, Payload};

/// Why a fiber gave no result.
#[derive(Debug)]
#[non_exhaustive]
pub enum JoinError {
    /// The fiber or an ancestor was cancelled, or its executor was dropped.
    Cancelled,
    /// The fiber panicked, or a child did whose handle was dropped unread.
    Panicked(Panic),
    /// An actor ended with an error that nothing observed, or a graph was dropped with failures that it had not
    /// reported.
    Failed(String),
}

impl JoinError {
    /// Whether it is [`Cancelled`](Self::Cancelled).
    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Cancelled)
    }

    /// Whether it is [`Panicked`](Self::Panicked). This and `is_cancelled` are both false for [`Failed`](Self::Failed).
    pub fn is_panic(&self) -> bool {
        matches!(self, Self::Panicked(_))
    }
}

/// Runs user code, and turns its panic into a failure.
#[inline(always)]
pub fn catch_failure<T>(code: impl FnOnce() -> T) -> Result<T, JoinError> {
    unwind::catch(code).map_err(|payload| JoinError::Panicked(Panic::new(payload)))
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("the fiber was cancelled"),
            Self::Panicked(panic) => write!(f, "the fiber panicked: {}", panic.message()),
            Self::Failed(reason) => write!(f, "the fiber failed: {reason}"),
        }
    }
}

impl std::error::Error for JoinError {}

/// A panic that a fiber ended with.
pub struct Panic(Box<Caught>);

struct Caught {
    message: String,
    /// Never locked: the mutex only makes the error `Sync`.
    payload: Mutex<Contained<Payload>>,
}

impl Panic {
    fn new(payload: Payload) -> Self {
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let message = text.unwrap_or("(a payload that is not a string)").to_owned();
        Self(Box::new(Caught { message, payload: Mutex::new(Contained::new(payload)) }))
    }

    /// The text given to `panic!`, or a note that the payload is something else.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The payload, as [`std::panic::resume_unwind`] takes it.
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.0.payload.into_inner().unwrap_or_else(PoisonError::into_inner).into_inner()
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}
