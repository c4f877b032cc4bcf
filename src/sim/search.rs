//! Which runs are tried, whether they repeat, and how a failing one is made short.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

use super::exhaustive::Exhaustive;
use super::random::{Drawn, RandomOrder};
use super::record::Strategy;
use super::run::{Outcome, Root, run};
use super::schedule::Schedule;
use super::{Failure, Report, Sim};

/// How many runs each stage of shrinking may take.
const SHRINK_RUNS: u64 = 500;
/// A failure that comes of chance, and not of its schedule, is unlikely to come so many times again.
const CONFIRMATIONS: usize = 3;

pub(super) struct Search<'a> {
    options: &'a Sim,
    program: &'a dyn Fn() -> Root,
    victims_met: RefCell<BTreeSet<String>>,
    has_met_cores: Cell<bool>,
    /// Set once a run has blocked, since others would.
    keeps_steps_whole: Cell<bool>,
}

#[track_caller]
fn refuse_to_trust(failure: Option<&Failure>) -> ! {
    let seen = failure
        .map_or(String::new(), |failure| format!("\nOne run failed, for what that is worth: {}", failure.message));
    panic!(
        "the program did not repeat itself, so no search of it can be believed; keep `tokio::select!` without `biased`, `HashMap` \
        order, random numbers, real time, threads, and state from earlier runs out of it{seen}"
    )
}

impl<'a> Search<'a> {
    pub(super) fn new(options: &'a Sim, program: &'a dyn Fn() -> Root) -> Self {
        let (victims_met, has_met_cores, keeps_steps_whole) = Default::default();
        Self { options, program, victims_met, has_met_cores, keeps_steps_whole }
    }

    fn run(&self, strategy: Rc<RefCell<dyn Strategy>>) -> Outcome {
        let mut outcome = run(self.options, (self.program)(), strategy);
        self.victims_met.borrow_mut().append(&mut outcome.victims_met);
        self.has_met_cores.update(|had| had || outcome.has_cores);
        outcome
    }

    fn follow(&self, schedule: &Schedule) -> Outcome {
        self.run(Rc::new(RefCell::new(schedule.clone())))
    }

    /// Gives the failure of a run. That run, or else the `first` of a search, must do the same again.
    #[track_caller]
    fn judge(&self, outcome: &Outcome, is_first: bool) -> Result<(), Failure> {
        let kind = |outcome: &Outcome| outcome.failure.as_ref().map(|failure| failure.kind);
        for _ in 0..if outcome.failure.is_some() { CONFIRMATIONS } else { usize::from(is_first) } {
            let again = self.follow(&Schedule::of(&outcome.choices));
            if (again.trace, kind(&again)) != (outcome.trace, kind(outcome)) {
                refuse_to_trust(outcome.failure.as_ref().or(again.failure.as_ref()));
            }
        }
        outcome.failure.clone().map_or(Ok(()), Err)
    }

    fn report(&self, runs: u64, is_exhaustive: bool) -> Report {
        let has_whole_steps = self.keeps_steps_whole.get();
        Report {
            runs,
            is_exhaustive: is_exhaustive && !has_whole_steps,
            left_out: self.options.left_out(self.has_met_cores.get(), has_whole_steps),
        }
    }

    /// A name that no fiber had in any run so far.
    pub(super) fn missing_victim(&self) -> Option<&str> {
        self.options.victims.iter().map(String::as_str).find(|&name| !self.victims_met.borrow().contains(name))
    }

    #[track_caller]
    pub(super) fn replay(&self, schedule: &Schedule) -> Result<Report, Failure> {
        let Outcome { choices, failure, is_blocked, .. } = self.follow(schedule);
        failure.map_or(Ok(()), Err)?;
        assert!(
            Schedule::of(&choices) == *schedule && !is_blocked,
            "the schedule {schedule} does not fit this program and its options, so its passing shows nothing; search again"
        );
        let mut report = self.report(1, false);
        report.left_out.other_schedules = true;
        Ok(report)
    }

    /// Tries random schedules. Each seed is run once whole, and once more for each fault that it could have had. An `order` is
    /// also told the most steps that a run has had.
    #[track_caller]
    pub(super) fn at_random<O: RandomOrder + 'static>(
        &self,
        seeds: Range<u64>,
        order: impl Fn(Rng, u64) -> O,
    ) -> Result<Report, Failure> {
        let (mut runs, mut most_steps) = (0, 0);
        for seed in seeds {
            let (mut faults, steps) = (vec![None], most_steps);
            while let Some(fault) = faults.pop() {
                let (mut random, keeps_steps_whole) = (Rng::with_seed(seed), self.keeps_steps_whole.get());
                let drawn = Drawn { order: order(random.fork(), steps), random, fault, keeps_steps_whole };
                let outcome = self.run(Rc::new(RefCell::new(drawn)));
                if outcome.is_blocked {
                    self.keeps_steps_whole.set(true);
                    faults = vec![None];
                    continue;
                }
                runs += 1;
                self.judge(&outcome, runs == 1).map_err(|failure| Failure { seed: Some(seed), runs, ..failure })?;
                most_steps =
                    most_steps.max(outcome.choices.iter().filter(|it| it.ways[0].thread.is_some()).count() as u64);
                for choice in outcome.choices.iter().rev().filter(|choice| fault.is_none() && choice.kind.is_fault()) {
                    faults.extend((1..choice.ways.len()).rev().map(|way| choice.place.zip(Some(way))));
                }
            }
        }
        Ok(self.report(runs, false))
    }

    #[track_caller]
    pub(super) fn exhaustively(&self, preemptions: usize, most_runs: u64) -> Result<Report, Failure> {
        let walk = Rc::new(RefCell::new(Exhaustive::new(preemptions, self.keeps_steps_whole.get())));
        for runs in 1..=most_runs {
            let outcome = self.run(walk.clone());
            if outcome.is_blocked {
                self.keeps_steps_whole.set(true);
                return self.exhaustively(preemptions, most_runs);
            }
            self.judge(&outcome, runs == 1).map_err(|failure| Failure { runs, ..failure })?;
            let has_more = walk.borrow_mut().advance(&outcome);
            if walk.borrow().has_diverged {
                refuse_to_trust(None);
            }
            if !has_more {
                return Ok(self.report(runs, true));
            }
        }
        Ok(self.report(most_runs, false))
    }

    /// Looks for a failure of the same kind with fewer departures.
    #[track_caller]
    pub(super) fn shrink(&self, found: Failure) -> Failure {
        let mut best = found.clone();
        let mut runs_left = SHRINK_RUNS;
        let size = |failure: &Failure| failure.schedule.departures().len();
        let is_better = |other: &Failure, best: &Failure| other.kind == best.kind && size(other) < size(best);
        // A departure shifts the numbers of all later choices, so first try runs that are simple from the start.
        for preemptions in 0..size(&best).saturating_sub(1).min(3) {
            if let Some(simple) = self.exhaustively(preemptions, SHRINK_RUNS).err().filter(|it| is_better(it, &best)) {
                best = simple;
                break;
            }
        }
        let mut span = size(&best);
        while span > 0 && runs_left > 0 {
            let mut better = None;
            for dropped in best.schedule.departures().rchunks(span).take(runs_left as usize) {
                runs_left -= 1;
                let mut shorter = best.schedule.clone();
                shorter.0.retain(|place, _| dropped.binary_search(place).is_err());
                let outcome = self.follow(&shorter);
                // Each run that blocks takes seconds.
                runs_left = if outcome.is_blocked { 0 } else { runs_left };
                if outcome.failure.as_ref().is_some_and(|other| is_better(other, &best)) {
                    better = self.judge(&outcome, false).err();
                }
                if better.is_some() || runs_left == 0 {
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
