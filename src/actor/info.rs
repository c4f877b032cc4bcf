use super::{AnyPid, Exit};
use crate::FiberId;

/// An actor at one moment, from [`AnyPid::info`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// `None` unless this was asked on the actor's own thread, while its fiber exists.
    pub activity: Option<Activity>,
    /// Whether exit signals reach it as events.
    pub traps_exits: bool,
    /// The actors that it is linked to.
    pub links: Vec<AnyPid>,
    /// The actors that it monitors, once for each monitor.
    pub monitors: Vec<AnyPid>,
    /// The actors that monitor it, once for each monitor.
    pub monitored_by: Vec<AnyPid>,
    /// `None` while it is alive.
    pub exit: Option<Exit>,
    /// How many messages were in its mailbox when it ended.
    pub undelivered: usize,
}

/// What only an actor's own thread can tell.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// The actor's fiber, as a [snapshot](crate::inspect::Snapshot) lists it.
    pub fiber: FiberId,
    /// Whether it waits to receive.
    pub is_waiting: bool,
    /// How many messages and signals are in its mailbox.
    pub queued: usize,
    /// The reductions that it spent in the turns that are over.
    pub reductions: u64,
}

impl AnyPid {
    /// Describes the actor, without disturbing it. It takes as long as the actor has links and monitors.
    pub fn info(&self) -> Info {
        self.process().info()
    }
}
