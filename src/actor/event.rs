//! What a mailbox gives, and the ties that bring news of an exit.

use super::id::unique;
use super::{AnyPid, Exit, Refusal};

/// Something that has reached a mailbox.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<M> {
    /// What was sent or asked.
    Message(M),
    /// A monitored actor has ended.
    Down(Down),
    /// An exit signal, which only an actor that [traps](super::Mailbox::trap_exits) them lives to see.
    Exit(Signal),
    /// A message from another node could not be read. This stands in its place, and later messages follow.
    Refused(Refused),
}

/// Which exits of one actor end the other. A link works both ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Link {
    /// All of them.
    AnyExit,
    /// All but [`Exit::Normal`], as in Erlang.
    Failure,
}

/// One actor's watch on another. It gives at most one [`Down`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Monitor {
    /// Where it was numbered.
    pub(super) node: u64,
    pub(super) number: u64,
}

impl Monitor {
    pub(super) fn new() -> Self {
        Self { node: 0, number: unique() }
    }
}

/// The news from a monitor.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Down {
    /// The monitor that gave it.
    pub monitor: Monitor,
    /// The actor that has ended.
    pub actor: AnyPid,
    /// Why it did.
    pub reason: Exit,
}

/// An exit signal, from a link or from [`AnyPid::signal`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signal {
    /// The actor that has ended, or sent it.
    pub from: AnyPid,
    /// Why the actor ended.
    pub reason: Exit,
}

/// A message from another node that is missing, because it is not of this build's type. Any ask in it has failed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused {
    /// The name of the node that sent it.
    pub node: String,
    /// The kind of fault.
    pub reason: Refusal,
    /// What serde has said of it, such as the name of an unknown variant. It may be empty.
    pub detail: String,
}
