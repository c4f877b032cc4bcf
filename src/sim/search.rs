//! Which runs are tried, and how a failing one is made short.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::run::{Outcome, Root, run};
use super::schedule::{Choice, Kind, Schedule};
use super::{Failure, Report, Sim};

/// How many runs each stage of shrinking may take.
const SHRINK_RUNS: u64 = 500;

pub(super) struct Search<'a> {
    options: &'a Sim,
    program: &'a dyn Fn() -> Root,
    victims_met: RefCell<BTreeSet<String>>,
}

impl<'a> Search<'a> {
    pub(super) fn new(options: &'a Sim, program: &'a dyn Fn() -> Root) -> Self {
        Self { options, program, victims_met: RefCell::default() }
    }

    fn run(&self, decide: &mut dyn FnMut(usize, Kind, usize) -> usize) -> Outcome {
        let mut outcome = run(self.options, (self.program)(), decide);
        self.victims_met.borrow_mut().append(&mut outcome.victims_met);
        outcome
    }

    fn follow(&self, schedule: &Schedule) -> Outcome {
        self.run(&mut |number, _, _| schedule.0.get(&number).copied().unwrap_or(0))
    }

    /// A name that no fiber had in any run so far.
    pub(super) fn missing_victim(&self) -> Option<&str> {
        self.options.victims.iter().map(String::as_str).find(|&name| !self.victims_met.borrow().contains(name))
    }

    #[track_caller]
    pub(super) fn replay(&self, schedule: &Schedule) -> Result<Report, Failure> {
        let Outcome { choices, failure, .. } = self.follow(schedule);
        failure.map_or(Ok(()), Err)?;
        assert!(
            Schedule::of(&choices) == *schedule,
            "the schedule {schedule} does not fit this program and its victims, so its passing shows nothing; search again"
        );
        Ok(Report { runs: 1, is_exhaustive: false })
    }

    /// Tries random schedules. Each seed is run once whole, and once more for each fault that it could have had.
    pub(super) fn at_random(&self, seeds: Range<u64>) -> Result<Report, Failure> {
        let mut runs = 0;
        for seed in seeds {
            let mut attempt = |fault: Option<(usize, usize)>| {
                let mut random = fastrand::Rng::with_seed(seed);
                // Some races need many switches, and others one fiber to get far ahead.
                let calm = 1 << random.u32(..4);
                let outcome = self.run(&mut |number, kind, ways| match kind {
                    Kind::Fault => fault.filter(|&(place, _)| place == number).map_or(0, |(_, way)| way),
                    Kind::Preemption if random.u32(..calm) > 0 => 0,
                    Kind::Preemption | Kind::Successor => random.u64(..ways as u64) as usize,
                });
                runs += 1;
                outcome
                    .failure
                    .map_or(Ok(outcome.choices), |failure| Err(Failure { seed: Some(seed), runs, ..failure }))
            };
            for (place, choice) in
                attempt(None)?.into_iter().enumerate().filter(|(_, choice)| choice.kind == Kind::Fault)
            {
                for way in 1..choice.ways {
                    attempt(Some((place, way))).map(drop)?;
                }
            }
        }
        Ok(Report { runs, is_exhaustive: false })
    }

    pub(super) fn exhaustively(&self, preemptions: usize, most_runs: u64) -> Result<Report, Failure> {
        let mut schedule = Schedule::default();
        let mut earlier = Vec::<Choice>::new();
        for runs in 1..=most_runs {
            let Outcome { choices, failure, .. } = self.follow(&schedule);
            failure.map_or(Ok(()), |failure| Err(Failure { runs, ..failure }))?;
            let shared = schedule.0.keys().next_back().map_or(0, |last| last + 1);
            let forks = |choices: &[Choice]| {
                Vec::from_iter(choices.iter().take(shared).map(|choice| (choice.kind, choice.ways)))
            };
            assert!(
                Schedule::of(&choices) == schedule && forks(&choices) == forks(&earlier),
                "the program did not repeat itself; keep real time, threads, random numbers and `HashMap` order out of it"
            );
            let Some(next) = Schedule::after(&choices, preemptions) else {
                return Ok(Report { runs, is_exhaustive: true });
            };
            schedule = next;
            earlier = choices;
        }
        Ok(Report { runs: most_runs, is_exhaustive: false })
    }

    /// Looks for a failure of the same kind with fewer departures.
    pub(super) fn shrink(&self, found: Failure) -> Failure {
        let mut best = found.clone();
        let mut runs_left = SHRINK_RUNS;
        let is_better = |other: &Failure, best: &Failure| {
            other.kind == best.kind && other.schedule.departures() < best.schedule.departures()
        };
        // A departure shifts the numbers of all later choices, so first try runs that are simple from the start.
        for preemptions in 0..(best.schedule.departures().saturating_sub(1)).min(3) {
            if let Some(simple) =
                self.exhaustively(preemptions, SHRINK_RUNS).err().filter(|other| is_better(other, &best))
            {
                best = simple;
                break;
            }
        }
        let mut span = best.schedule.departures();
        while span > 0 && runs_left > 0 {
            let places: Vec<_> = best.schedule.0.keys().copied().collect();
            let mut better = None;
            for dropped in places.rchunks(span).take(runs_left as usize) {
                runs_left -= 1;
                let mut shorter = best.schedule.clone();
                shorter.0.retain(|place, _| dropped.binary_search(place).is_err());
                better = self.follow(&shorter).failure.filter(|other| is_better(other, &best));
                if better.is_some() {
                    break;
                }
            }
            match better {
                Some(better) => best = better,
                None => span /= 2,
            }
        }
        let before_shrinking = (found.message != best.message).then(|| found.message.into());
        Failure { before_shrinking, seed: found.seed, runs: found.runs, ..best }
    }
}
