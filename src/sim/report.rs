use std::fmt;

use super::{Sharing, Sim};

/// What was tried, when nothing went wrong. Its text also says what was left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many runs there were.
    pub runs: u64,
    /// Whether that was every interleaving within the bound on preemptions, but for those that the options leave out.
    pub is_exhaustive: bool,
    pub(super) left_out: LeftOut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct LeftOut {
    steady_timers: bool,
    memory: Option<&'static str>,
    overlaps: bool,
    pub(super) other_schedules: bool,
}

impl Sim {
    pub(super) fn left_out(&self, has_cores: bool, has_whole_steps: bool) -> LeftOut {
        let memory = match self.sharing {
            Sharing::WithinActors => Some("races on memory that actors or cores share"),
            _ if !has_cores => None,
            Sharing::WithinCores => Some("races on memory that cores share"),
            Sharing::BetweenSteps | Sharing::Anywhere => Some("races within a step on memory that cores share"),
        };
        let steady_timers = self.steady_from < std::time::Duration::MAX || self.steady_fibers != [super::HEARTBEAT];
        LeftOut { steady_timers, memory, overlaps: has_whole_steps, other_schedules: false }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extent = if self.is_exhaustive { "which is every one within the bound" } else { "which may not be all" };
        write!(f, "{} runs passed, {extent}", self.runs)?;
        let LeftOut { steady_timers, memory, overlaps, other_schedules } = self.left_out;
        let overlaps =
            overlaps.then_some("steps that overlap, since one blocked on a lock that another held, or took seconds");
        let timers = steady_timers.then_some("steady timers beating work");
        let others = other_schedules.then_some("any schedule but the one from `Sim::replay` or FIBERIZE_REPLAY");
        let left_out: Vec<_> = [others, timers, memory, overlaps].into_iter().flatten().collect();
        if left_out.is_empty() { Ok(()) } else { write!(f, ". Not covered: {}", left_out.join("; ")) }
    }
}
