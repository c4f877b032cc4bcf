//! The strategies that follow a schedule, or draw one.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::footprint::Piece;
use super::record::Strategy;
use super::schedule::{Choice, Kind, Place, Schedule, Thread};

impl Strategy for Schedule {
    fn choose(&mut self, choice: &Choice, _: &[Piece]) -> Option<usize> {
        Some(choice.place.and_then(|place| self.0.get(&place).copied()).unwrap_or(0))
    }
}

/// What every run that is drawn from a seed has.
pub(super) struct Drawn<O> {
    pub(super) order: O,
    pub(super) random: Rng,
    /// The one fault of the run, if any.
    pub(super) fault: Option<(Place, usize)>,
    pub(super) keeps_steps_whole: bool,
}

/// Decides who runs, and when a timer fires.
pub(super) trait RandomOrder {
    fn draw(&mut self, choice: &Choice) -> usize;
}

impl<O: RandomOrder> Strategy for Drawn<O> {
    fn choose(&mut self, choice: &Choice, _: &[Piece]) -> Option<usize> {
        Some(match choice.kind {
            Kind::Fault | Kind::Network => {
                self.fault.filter(|&(it, _)| Some(it) == choice.place).map_or(0, |(_, way)| way)
            }
            Kind::Executors => 1,
            Kind::Placement => below(&mut self.random, choice.ways.len()),
            Kind::Overlap if self.keeps_steps_whole => 0,
            _ => self.order.draw(choice),
        })
    }
}

/// The same on every platform, unlike a draw of a `usize`.
fn below(random: &mut Rng, count: usize) -> usize {
    random.u64(..count as u64) as usize
}

/// Switches at random. Some races need many switches, and others one fiber to get far ahead, so each run draws how often.
pub(super) struct Walk {
    random: Rng,
    /// One in so many choices of each sort is made at random.
    calm: u32,
    calm_of_overlaps: u32,
    calm_of_timers: Option<u32>,
    follows_priorities: bool,
}

impl Walk {
    pub(super) fn new(mut random: Rng) -> Self {
        let (calm, calm_of_overlaps) = (1 << random.u32(..4), 2 << random.u32(..5));
        let calm_of_timers = Some(2 << random.u32(..8)).filter(|_| random.bool());
        Self { calm, calm_of_overlaps, calm_of_timers, follows_priorities: random.bool(), random }
    }
}

impl RandomOrder for Walk {
    fn draw(&mut self, choice: &Choice) -> usize {
        let calm = match choice.kind {
            _ if choice.ways.len() == 1 => None,
            Kind::Successor => Some(1),
            Kind::Overlap => Some(self.calm_of_overlaps),
            Kind::Timer => self.calm_of_timers,
            _ => Some(self.calm),
        };
        if calm.is_some_and(|calm| self.random.u32(..calm) == 0) {
            return below(&mut self.random, choice.ways.len());
        }
        choice.ways.iter().rposition(|way| way.is_free).filter(|_| self.follows_priorities).unwrap_or(0)
    }
}

/// Probabilistic concurrency testing (Burckhardt and others, 2010): each thread has a random rank, and the highest runs. At a few
/// random steps, the one that is running drops below all the others.
pub(super) struct Pct {
    random: Rng,
    ranks: BTreeMap<Thread, u64>,
    /// The steps at which a thread drops, with the rank that it gets.
    drops: BTreeMap<u64, u64>,
    steps: u64,
    latest_rank: u64,
    /// Each timer is a thread that takes one step.
    rank_of_timer: Option<u64>,
}

impl Pct {
    /// No thread begins with a rank that a drop could give.
    const LOWEST_RANK: u64 = 1 << 32;

    pub(super) fn new(mut random: Rng, depth: u32, steps: u64) -> Self {
        let drops = (1..u64::from(depth)).map(|rank| (random.u64(1..=steps.max(1)), rank)).collect();
        Self { random, ranks: BTreeMap::new(), drops, steps: 0, latest_rank: u64::MAX, rank_of_timer: None }
    }

    fn rank(&mut self, thread: Option<Thread>) -> u64 {
        thread.map_or(0, |thread| *self.ranks.entry(thread).or_insert_with(|| self.random.u64(Self::LOWEST_RANK..)))
    }
}

impl RandomOrder for Pct {
    fn draw(&mut self, choice: &Choice) -> usize {
        if choice.kind == Kind::Timer {
            self.rank_of_timer.get_or_insert_with(|| self.random.u64(Self::LOWEST_RANK..));
            let fires = self.rank_of_timer.take_if(|rank| *rank > self.latest_rank).is_some();
            return if fires { 1 + below(&mut self.random, choice.ways.len() - 1) } else { 0 };
        }
        let ranked = (0..choice.ways.len()).map(|way| (self.rank(choice.ways[way].thread), way));
        let (rank, way) = ranked.max().unwrap_or_default();
        self.steps += 1;
        self.latest_rank = self.drops.get(&self.steps).copied().unwrap_or(rank);
        self.ranks.extend(choice.ways[way].thread.map(|thread| (thread, self.latest_rank)));
        way
    }
}
