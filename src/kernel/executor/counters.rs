use std::time::Duration;

/// What an executor did, in [one slice](crate::Executor::last_slice) or [in all](crate::Executor::totals).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of `run_until` and its kin.
    pub slices: u64,
    /// Steps of fibers, which is also the reductions that they spent.
    pub steps: u64,
    /// Turns given to fibers.
    pub turns: u64,
    /// Time spent in slices.
    pub time: Duration,
    /// The part of that time which lay past a deadline.
    pub overshoot: Duration,
    /// The greatest overshoot of one slice.
    pub worst_overshoot: Duration,
}

impl Counters {
    pub(super) fn add(&mut self, more: &Self) {
        self.slices += more.slices;
        self.steps += more.steps;
        self.turns += more.turns;
        self.time += more.time;
        self.overshoot += more.overshoot;
        self.worst_overshoot = self.worst_overshoot.max(more.worst_overshoot);
    }
}
