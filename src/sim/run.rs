//! One run: the real executor, a step at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use super::journal::{Entry, Journal, called};
use super::schedule::{Choice, Kind, Schedule};
use super::{Failure, FailureKind, Sim};
use crate::inspect::State;
use crate::kernel::ext::{Driver, SliceOptions};
use crate::{Builder, Executor, FiberId, JoinHandle, ManualClock, Spawner, Status};

/// As long as a real turn. Without it, a loop that waits for another fiber would pass for a livelock.
const MOST_STEPS_PASSED_OVER: usize = 2000;
const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// Gives a complaint if it went wrong.
pub(super) type Root = Pin<Box<dyn Future<Output = Option<String>>>>;

pub(super) struct Outcome {
    pub(super) choices: Vec<Choice>,
    pub(super) failure: Option<Failure>,
    pub(super) victims_met: BTreeSet<String>,
}

type Wrong = (FailureKind, String);

struct Run<'a> {
    options: &'a Sim,
    driver: Driver<'a>,
    at: Spawner,
    clock: ManualClock,
    journal: Rc<RefCell<Journal>>,
    decide: &'a mut dyn FnMut(usize, Kind, usize) -> usize,
    choices: Vec<Choice>,
    latest: Option<FiberId>,
    /// The number of steps for which each runnable fiber has not been chosen.
    passed_over: BTreeMap<FiberId, usize>,
    victims_met: BTreeSet<String>,
    has_had_its_fault: bool,
}

/// Runs `root` once. `decide` is given each choice's number, its kind and how many ways it has.
pub(super) fn run(options: &Sim, root: Root, decide: &mut dyn FnMut(usize, Kind, usize) -> usize) -> Outcome {
    let clock = ManualClock::new();
    let journal = Rc::<RefCell<Journal>>::default();
    let observing = journal.clone();
    let failing = journal.clone();
    let mut executor = Executor::builder()
        .clock(clock.clone())
        .observe(move |seen| observing.borrow_mut().observe(seen))
        .on_failure(move |fiber, error| {
            let who = format!("{}, spawned at {}", called(fiber.id(), fiber.name()), fiber.spawn_site());
            failing.borrow_mut().unobserved.get_or_insert(format!("nothing joined {who}: {error}"));
        })
        .build();
    let at = executor.spawner();
    let root = Builder::new().name("root").spawn_on(&at, root);

    let driver = Driver::new(&mut executor);
    driver.begin_simulation();
    let mut run = Run {
        options,
        driver,
        at,
        clock,
        journal: journal.clone(),
        decide,
        choices: Vec::new(),
        latest: None,
        passed_over: BTreeMap::new(),
        victims_met: BTreeSet::new(),
        has_had_its_fault: false,
    };
    let ending = run.play_out(root);
    let choices = std::mem::take(&mut run.choices);
    let victims_met = std::mem::take(&mut run.victims_met);
    drop(run);
    let events = std::mem::take(&mut journal.borrow_mut().events);
    drop(executor);

    let late = journal.borrow_mut().unobserved.take().map(|message| (FailureKind::Unobserved, message));
    let failure = ending.err().or(late).map(|(kind, message)| {
        let schedule = Schedule::of(&choices);
        let last_events = events.iter().map(Entry::to_string).collect();
        Failure { kind, message, before_shrinking: None, seed: None, schedule, last_events, runs: 1 }
    });
    Outcome { choices, failure, victims_met }
}

impl Run<'_> {
    fn play_out(&mut self, mut root: JoinHandle<Option<String>>) -> Result<(), Wrong> {
        let limit = self.options.step_limit;
        let mut steps = 0;
        let mut rounds_since_a_step = 0;
        while steps <= limit && rounds_since_a_step <= limit {
            rounds_since_a_step += 1;
            if let Some(message) = self.journal.borrow_mut().unobserved.take() {
                return Err((FailureKind::Unobserved, message));
            }
            if self.driver.has_own_work() {
                self.slice(SliceOptions::OWN_WORK);
            } else if let Some(result) = root.try_join() {
                let complaint = result.unwrap_or_else(|error| Some(error.to_string()));
                return complaint.map_or(Ok(()), |complaint| Err((FailureKind::Root, complaint)));
            } else if !self.inject_a_fault() {
                match self.choose_a_fiber() {
                    Some(fiber) => {
                        self.slice(SliceOptions { only_fiber: Some(fiber), ..SliceOptions::WITHIN_A_FRAME });
                        steps += 1;
                        rounds_since_a_step = 0;
                    }
                    None => self.let_time_pass()?,
                }
            }
        }
        Err((FailureKind::Livelock, format!("the root has not finished in {limit} steps:\n{}", self.who_waits())))
    }

    fn slice(&mut self, options: SliceOptions) -> Status {
        self.driver.run_for(Duration::ZERO, options)
    }

    fn choose(&mut self, kind: Kind, ways: usize) -> usize {
        if ways < 2 {
            return 0;
        }
        let taken = Some((self.decide)(self.choices.len(), kind, ways)).filter(|&way| way < ways).unwrap_or(0);
        self.choices.push(Choice { kind, ways, taken });
        taken
    }

    fn choose_a_fiber(&mut self) -> Option<FiberId> {
        let runnable = self.driver.runnable();
        let waited = |fiber: &FiberId| self.passed_over.get(fiber).map_or(0, |steps| steps + 1);
        self.passed_over = runnable.iter().map(|fiber| (*fiber, waited(fiber))).collect();
        let patience = MOST_STEPS_PASSED_OVER + runnable.len();
        let overdue = runnable.iter().copied().find(|fiber| self.passed_over[fiber] > patience);
        let chosen = overdue.or_else(|| self.choose_among(runnable))?;
        self.passed_over.remove(&chosen);
        self.latest = Some(chosen);
        Some(chosen)
    }

    /// The usual way is to go on with the latest fiber, unless it has yielded or waits.
    fn choose_among(&mut self, mut runnable: Vec<FiberId>) -> Option<FiberId> {
        let place = runnable.iter().position(|&fiber| Some(fiber) == self.latest);
        match place {
            Some(place) if self.journal.borrow().ended_at_a_call => runnable[..=place].rotate_right(1),
            Some(place) => runnable[place..].rotate_left(1),
            None => {}
        }
        let way = self.choose(if place.is_some() { Kind::Preemption } else { Kind::Successor }, runnable.len());
        runnable.get(way).copied()
    }

    /// Cancels a victim if the schedule says so, and returns whether it did.
    fn inject_a_fault(&mut self) -> bool {
        if self.has_had_its_fault || self.options.victims.is_empty() {
            return false;
        }
        let mut victims = self.at.snapshot().fibers;
        victims.retain(|fiber| {
            fiber.state != State::Cancelling
                && fiber.name.as_ref().is_some_and(|name| self.options.victims.contains(name))
        });
        self.victims_met.extend(victims.iter().filter_map(|victim| victim.name.clone()));
        let Some(place) = self.choose(Kind::Fault, victims.len() + 1).checked_sub(1) else { return false };
        self.journal.borrow_mut().add_fault(&victims[place]);
        self.driver.cancel(victims[place].id);
        self.has_had_its_fault = true;
        true
    }

    /// Advances the clock when nothing can run. The slice only clears the queue of fibers that are on hold.
    fn let_time_pass(&mut self) -> Result<(), Wrong> {
        match self.slice(SliceOptions::WITHIN_A_FRAME) {
            Status::Waiting { next_timer: Some(due) } if due > self.clock.now() => {
                self.clock.advance(due - self.clock.now())
            }
            Status::Waiting { next_timer: Some(_) } => {
                self.clock.advance(FRAME);
                self.slice(SliceOptions { gives_turns: false, ..SliceOptions::NEW_FRAME });
            }
            Status::Waiting { next_timer: None } => {
                return Err((FailureKind::Deadlock, format!("the root can never finish:\n{}", self.who_waits())));
            }
            Status::OutOfTime | Status::Done => {}
        }
        Ok(())
    }

    fn who_waits(&self) -> String {
        self.journal.borrow().who_waits(&self.at.snapshot().fibers)
    }
}
