//! One run: the real executor, a step at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use super::schedule::{Choice, Kind, Schedule};
use super::{Failure, FailureKind, Sim};
use crate::inspect::{Call, Event, Observation, State};
use crate::kernel::ext::{Driver, Terms, Turns, stepping};
use crate::{Builder, Executor, Fiber, FiberId, JoinHandle, ManualClock, Spawner, Status};

const EVENTS_KEPT: usize = 20;
/// As in a real turn, so that a loop which waits on a checkpoint lets the others run.
const MOST_STEPS_IN_A_ROW: usize = 2000;
const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// Gives a complaint if it went wrong.
pub(super) type Root = Pin<Box<dyn Future<Output = Option<String>>>>;

pub(super) struct Outcome {
    pub(super) choices: Vec<Choice>,
    pub(super) failure: Option<Failure>,
}

type Wrong = (FailureKind, String);

#[derive(Default)]
struct Journal {
    events: VecDeque<Entry>,
    last_calls: BTreeMap<FiberId, &'static Location<'static>>,
    /// The latest turn ended at a syscall, and not by yielding.
    ended_at_a_call: bool,
    unobserved: Option<String>,
}

enum Entry {
    Call(Fiber, Call, &'static Location<'static>),
    Fault(String),
}

impl Journal {
    fn add(&mut self, entry: Entry) {
        self.events.push_back(entry);
        self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
    }

    fn observe(&mut self, seen: &Observation<'_>) {
        match seen.event {
            Event::TurnBegan { .. } => self.ended_at_a_call = false,
            Event::StepEnded { .. } => self.ended_at_a_call = true,
            Event::Syscall { fiber, call, site, .. } => {
                self.ended_at_a_call = true;
                self.last_calls.insert(fiber.id(), site);
                self.add(Entry::Call(fiber.clone(), call, site));
            }
            Event::TurnEnded { fiber, .. } if fiber.is_finished() => _ = self.last_calls.remove(&fiber.id()),
            _ => {}
        }
    }
}

/// Without the executor's number, which differs from run to run.
fn called(id: FiberId, name: Option<&str>) -> String {
    name.map_or_else(|| format!("fiber {}", id.serial()), |name| format!("fiber {} {name:?}", id.serial()))
}

struct Run<'a> {
    options: &'a Sim,
    driver: Driver<'a>,
    at: Spawner,
    clock: ManualClock,
    journal: Rc<RefCell<Journal>>,
    decide: &'a mut dyn FnMut(usize, Kind, usize) -> usize,
    choices: Vec<Choice>,
    /// Who took the latest step, and how many in a row.
    streak: Option<(FiberId, usize)>,
    has_had_its_fault: bool,
}

/// `decide` is given a choice's number, its kind and how many ways it has.
pub(super) fn run(options: &Sim, root: Root, decide: &mut dyn FnMut(usize, Kind, usize) -> usize) -> Outcome {
    let (clock, journal) = (ManualClock::new(), Rc::<RefCell<Journal>>::default());
    let (observing, failing) = (journal.clone(), journal.clone());
    let mut executor = Executor::builder()
        .clock(clock.clone())
        .observe(move |seen| observing.borrow_mut().observe(seen))
        .on_failure(move |fiber, error| {
            let who = format!("{}, spawned at {}", called(fiber.id(), fiber.name()), fiber.spawn_site());
            failing.borrow_mut().unobserved.get_or_insert(format!("nothing joined {who}: {error}"));
        })
        .build();
    let at = executor.spawner();
    stepping::mark_simulated(&at);
    let root = Builder::new().name("root").spawn_on(&at, root);

    let (driver, choices) = (Driver::new(&mut executor), Vec::new());
    let mut run = Run {
        options,
        driver,
        at,
        clock,
        journal: journal.clone(),
        decide,
        choices,
        streak: None,
        has_had_its_fault: false,
    };
    let (ending, choices) = (run.play_out(root), std::mem::take(&mut run.choices));
    drop(run);
    let events = std::mem::take(&mut journal.borrow_mut().events);
    drop(executor);

    let late = journal.borrow_mut().unobserved.take().map(|message| (FailureKind::Unobserved, message));
    let failure = ending.err().or(late).map(|(kind, message)| {
        let in_words = |entry| match entry {
            Entry::Call(fiber, call, site) => format!("{}: {call}, at {site}", called(fiber.id(), fiber.name())),
            Entry::Fault(victim) => format!("{victim} is cancelled, as a fault"),
        };
        let (schedule, last_events) = (Schedule::of(&choices), events.into_iter().map(in_words).collect());
        Failure { kind, message, seed: None, schedule, last_events, runs: 1 }
    });
    Outcome { choices, failure }
}

impl Run<'_> {
    fn play_out(&mut self, mut root: JoinHandle<Option<String>>) -> Result<(), Wrong> {
        for _ in 0..self.options.step_limit {
            if let Some(message) = self.journal.borrow_mut().unobserved.take() {
                return Err((FailureKind::Unobserved, message));
            }
            if stepping::has_own_work(&self.at) {
                self.slice(Turns::Nobody, false);
            } else if let Some(result) = root.try_join() {
                let complaint = result.unwrap_or_else(|error| Some(error.to_string()));
                return complaint.map_or(Ok(()), |complaint| Err((FailureKind::Root, complaint)));
            } else if !self.inject_a_fault() {
                match self.choose_a_fiber() {
                    Some(fiber) => _ = self.slice(Turns::Only(fiber), false),
                    None => self.let_time_pass()?,
                }
            }
        }
        let limit = self.options.step_limit;
        Err((FailureKind::Livelock, format!("the root has not finished in {limit} steps:\n{}", self.who_waits())))
    }

    fn slice(&mut self, turns: Turns, is_a_frame: bool) -> Status {
        self.driver.run_for(Duration::ZERO, Terms { turns, is_a_frame, ..Terms::USUAL })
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
        let mut runnable = stepping::runnable(&self.at);
        let place = self.streak.and_then(|(last, _)| runnable.iter().position(|&fiber| fiber == last));
        let steps = self.streak.map_or(0, |(_, steps)| steps);
        if let Some(place) = place {
            let goes_on = self.journal.borrow().ended_at_a_call && steps < MOST_STEPS_IN_A_ROW;
            if goes_on { runnable[..=place].rotate_right(1) } else { runnable[place..].rotate_left(1) }
        }
        let way = self.choose(if place.is_some() { Kind::Preemption } else { Kind::Successor }, runnable.len());
        let chosen = *runnable.get(way)?;
        self.streak = Some((chosen, if self.streak.is_some_and(|(last, _)| last == chosen) { steps + 1 } else { 1 }));
        Some(chosen)
    }

    /// Returns whether it did.
    fn inject_a_fault(&mut self) -> bool {
        if self.has_had_its_fault || self.options.victims.is_empty() {
            return false;
        }
        let mut victims = self.at.snapshot().fibers;
        victims.retain(|fiber| {
            fiber.state != State::Cancelling
                && fiber.name.as_ref().is_some_and(|name| self.options.victims.contains(name))
        });
        let Some(place) = self.choose(Kind::Fault, victims.len() + 1).checked_sub(1) else { return false };
        self.journal.borrow_mut().add(Entry::Fault(called(victims[place].id, victims[place].name.as_deref())));
        stepping::cancel(&self.at, victims[place].id);
        self.has_had_its_fault = true;
        true
    }

    /// For when nothing can run. The slice only clears the queue of fibers that are on hold.
    fn let_time_pass(&mut self) -> Result<(), Wrong> {
        match self.slice(Turns::Fair, false) {
            Status::Waiting { next_timer: Some(due) } if due > self.clock.now() => {
                self.clock.advance(due - self.clock.now())
            }
            Status::Waiting { next_timer: Some(_) } => {
                self.clock.advance(FRAME);
                self.slice(Turns::Nobody, true);
            }
            Status::Waiting { next_timer: None } => {
                return Err((FailureKind::Deadlock, format!("the root can never finish:\n{}", self.who_waits())));
            }
            Status::OutOfTime | Status::Done => {}
        }
        Ok(())
    }

    fn who_waits(&self) -> String {
        let (fibers, journal) = (self.at.snapshot().fibers, self.journal.borrow());
        let names: BTreeMap<_, _> =
            fibers.iter().map(|fiber| (fiber.id, called(fiber.id, fiber.name.as_deref()))).collect();
        let describe = |fiber: &crate::inspect::FiberInfo| {
            let on = |other: Option<FiberId>| {
                other.and_then(|id| names.get(&id)).map_or(String::new(), |name| format!(" of {name}"))
            };
            let waits: String =
                fiber.waits.iter().map(|wait| format!(", in {}{}", wait.call, on(wait.fiber))).collect();
            let site = journal
                .last_calls
                .get(&fiber.id)
                .map_or(String::new(), |site| format!("; its last call was at {site}"));
            format!("  {}: {:?}{waits}{site}\n", names[&fiber.id], fiber.state)
        };
        fibers.iter().map(describe).collect()
    }
}
