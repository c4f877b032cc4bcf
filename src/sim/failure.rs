use std::fmt;

use super::{REPLAY, Schedule};

/// A run that went wrong, and how to see it again.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// What sort of wrong.
    pub kind: FailureKind,
    /// The panic or the error, or who waits on whom.
    pub message: String,
    /// The message as first found, if shrinking changed it. That may be a second fault.
    pub before_shrinking: Option<Box<str>>,
    /// The seed that found it, if one did.
    pub seed: Option<u64>,
    /// The run, after shrinking.
    pub schedule: Schedule,
    /// The run's last syscalls and faults, oldest first.
    pub last_events: Vec<String>,
    /// How many runs it took to find.
    pub runs: u64,
}

/// What sort of wrong a run went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// The root panicked, gave an error, or was cancelled.
    Root,
    /// Another fiber or an actor failed, and nothing saw it.
    Unobserved,
    /// The root has not finished, and nothing can run and no timer is set, or it waits for fibers that wait for each other.
    Deadlock,
    /// The run passed the [step limit](super::Sim::step_limit).
    Livelock,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run {}", self.runs)?;
        if let Some(seed) = &self.seed {
            write!(f, ", with the seed {seed},")?;
        }
        writeln!(f, " failed: {}", self.message.trim_end())?;
        if let Some(first) = &self.before_shrinking {
            writeln!(f, "before shrinking: {}", first.trim_end())?;
        }
        writeln!(f, "its last events:")?;
        for event in &self.last_events {
            writeln!(f, "  {event}")?;
        }
        write!(f, "to replay it, run this test alone with {REPLAY}={}", self.schedule)
    }
}

impl std::error::Error for Failure {}
