use std::any::Any;
use std::fmt;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use super::Fiber;
use crate::platform::unwind::{Contained, Payload};

/// Why a fiber gave no result.
#[derive(Debug)]
#[non_exhaustive]
pub enum JoinError {
    /// It, or an ancestor, was cancelled, or its executor was dropped.
    Cancelled,
    /// It panicked, or a child did whose handle was dropped unread.
    Panicked(Panic),
    /// An actor ended with an error that nothing observed.
    Failed(String),
}

impl JoinError {
    pub(crate) fn from_panic(payload: Payload) -> Self {
        Self::Panicked(Panic::new(payload))
    }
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

/// The default `on_failure`.
pub(in crate::kernel) fn print_failure(fiber: &Fiber, error: &JoinError) {
    // Unlike `eprintln!`, this does not panic when standard error is closed.
    _ = writeln!(std::io::stderr(), "nothing joined {fiber}, spawned at {}: {error}", fiber.spawn_site());
}
