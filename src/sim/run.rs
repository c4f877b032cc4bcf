//! One run: the real executors, a step at a time.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::cores::{Core, Home};
use super::executor::{self, Obedient, Order};
use super::footprint::{Footprint, Piece};
use super::journal::Fibers;
use super::record::{Record, Strategy};
use super::schedule::{Choice, Kind, Schedule, Thread};
use super::threads::Watch;
use super::{Failure, FailureKind, Sim};
use crate::inspect::State;
use crate::kernel::ext::{CoreMaker, Handle};
use crate::{Builder, Instant, JoinHandle, ManualClock, Status};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
/// A root that seems stuck is given so many more timers, since a permit or a reply may have been handed to a fiber that sleeps.
const TIMERS_BEFORE_DEADLOCK: u64 = 1000;
const ROOT: Thread = Thread { core: 0, serial: 1 };

/// Gives a complaint if it went wrong.
pub(super) type Root = Pin<Box<dyn Future<Output = Option<String>>>>;

pub(super) enum End {
    Passed,
    Failed(FailureKind, String),
    /// The strategy had no use for the rest of it.
    Abandoned,
    /// A core has blocked while another had stopped in a step.
    Blocked,
}

pub(super) struct Outcome {
    pub(super) choices: Vec<Choice>,
    pub(super) pieces: Vec<Piece>,
    /// Those who could still have run when the root finished, if there are several cores. What they would touch is unknown.
    pub(super) unfinished: Vec<Thread>,
    pub(super) trace: u64,
    pub(super) failure: Option<Failure>,
    pub(super) is_blocked: bool,
    pub(super) has_cores: bool,
    pub(super) victims_met: BTreeSet<String>,
}

pub(super) struct Run {
    pub(super) options: Sim,
    pub(super) clock: ManualClock,
    pub(super) record: RefCell<Record>,
    pub(super) cores: RefCell<Vec<Rc<Core>>>,
    pub(super) watch: Arc<Watch>,
    root: OnceCell<RefCell<JoinHandle<Option<String>>>>,
    end: RefCell<Option<End>>,
    pub(super) latest: Cell<Option<Thread>>,
    /// Who goes next, if a step has stopped for that one.
    pub(super) chosen: Cell<Option<Thread>>,
    /// Whether the order in hand is the simulator's own business, and no step that could stop.
    pub(super) is_aside: Cell<bool>,
    /// The number of steps for which each candidate has not been chosen.
    pub(super) passed_over: RefCell<BTreeMap<Thread, usize>>,
    steps: Cell<u64>,
    rounds_since_a_step: Cell<u64>,
    timers_since_the_root_ran: Cell<u64>,
    victims_met: RefCell<BTreeSet<String>>,
    pub(super) has_had_its_fault: Cell<bool>,
}

/// Runs `root` once.
pub(super) fn run(options: &Sim, root: Root, strategy: Rc<RefCell<dyn Strategy>>) -> Outcome {
    let run = Rc::new(Run::new(options.clone(), strategy));
    let (listener, maker) = (Rc::downgrade(&run), Rc::downgrade(&run));
    let listener = move |signal| listener.upgrade().map_or(0, |run| run.hear_home(signal));
    let (mut executor, _probe) = executor::build(run.clock.clone(), Rc::new(listener));
    let at = executor.spawner();
    Handle::of(&at).local::<CoreMaker>().get_or_init(|| Box::new(move |count| maker.upgrade()?.add_cores(count)));
    run.cores.borrow_mut().push(Core::new(None, Handle::of(&at).remote()));
    run.root.get_or_init(|| Builder::new().name("root").spawn_on(&at, root).into());

    let mut home = Obedient::new(&mut executor, options.steady_fibers.clone());
    run.core(0).view.replace(home.view());
    while run.end.borrow().is_none() {
        if let Err(end) = run.advance(Some(&mut home)) {
            run.end_with(end);
        }
    }
    let (trace, last_events) = (run.record.borrow().trace(), run.record.borrow().journal.last_events());
    let (has_cores, pieces) = (run.cores.borrow().len() > 1, std::mem::take(&mut run.record.borrow_mut().pieces));
    let has_passed = matches!(*run.end.borrow(), Some(End::Passed));
    let unfinished = if has_cores && has_passed { run.candidates() } else { Vec::new() };
    run.wind_up(&mut home);
    drop(home);
    drop(executor);

    let Record { choices, unobserved, .. } = &mut *run.record.borrow_mut();
    let end = run.end.replace(Some(End::Passed));
    let is_blocked = matches!(end, Some(End::Blocked));
    let wrong = match end {
        Some(End::Failed(kind, message)) => Some((kind, message)),
        Some(End::Passed) => unobserved.take().map(|message| (FailureKind::Unobserved, message)),
        _ => None,
    };
    let failure = wrong.map(|(kind, message)| {
        let schedule = Schedule::of(choices);
        Failure { kind, message, before_shrinking: None, seed: None, schedule, last_events, runs: 1 }
    });
    let (choices, victims_met) = (std::mem::take(choices), run.victims_met.take());
    Outcome { choices, pieces, unfinished, trace, failure, is_blocked, has_cores, victims_met }
}

impl Run {
    fn new(options: Sim, strategy: Rc<RefCell<dyn Strategy>>) -> Self {
        Self {
            options,
            clock: ManualClock::new(),
            record: Record::new(strategy).into(),
            cores: RefCell::default(),
            watch: Arc::default(),
            root: OnceCell::new(),
            end: RefCell::new(None),
            latest: Cell::new(None),
            chosen: Cell::new(None),
            is_aside: Cell::new(false),
            passed_over: RefCell::default(),
            steps: Cell::new(0),
            rounds_since_a_step: Cell::new(0),
            timers_since_the_root_ran: Cell::new(0),
            victims_met: RefCell::default(),
            has_had_its_fault: Cell::new(false),
        }
    }

    /// The first end stands.
    pub(super) fn end_with(&self, end: End) {
        self.end.borrow_mut().get_or_insert(end);
    }

    pub(super) fn is_over(&self) -> bool {
        self.end.borrow().is_some() || self.watch.is_released.load(Relaxed)
    }

    pub(super) fn count_a_step(&self, thread: Thread) {
        self.steps.update(|steps| steps + 1);
        self.rounds_since_a_step.set(0);
        if thread == ROOT {
            self.timers_since_the_root_ran.set(0);
        }
    }

    /// Does the next thing, or gives the run's end.
    pub(super) fn advance(&self, mut home: Home<'_, '_>) -> Result<(), End> {
        if self.is_over() {
            return Err(End::Blocked);
        }
        if let Some(chosen) = self.chosen.take() {
            self.let_run(home, chosen);
            return Ok(());
        }
        let limit = self.options.step_limit;
        if self.steps.get() > limit || self.rounds_since_a_step.get() > limit {
            let fibers = self.fibers(home);
            let who_waits = self.record.borrow().journal.who_waits(&fibers);
            let has_returned = fibers.get(&ROOT).is_some_and(|root| root.state == State::WaitingForChildren);
            let cause = if has_returned { ", since it waits for its children, detached or not" } else { "" };
            let message = format!("the root has not finished in {limit} steps{cause}:\n{who_waits}");
            return Err(End::Failed(FailureKind::Livelock, message));
        }
        self.rounds_since_a_step.update(|rounds| rounds + 1);
        if let Some(message) = self.record.borrow_mut().unobserved.take() {
            return Err(End::Failed(FailureKind::Unobserved, message));
        }
        if self.do_own_work(home.as_deref_mut())? {
            return Ok(());
        }
        if let Some(result) = home.as_ref().and_then(|_| self.root.get()?.borrow_mut().try_join()) {
            let complaint = result.unwrap_or_else(|error| Some(error.to_string()));
            return Err(complaint.map_or(End::Passed, |complaint| End::Failed(FailureKind::Root, complaint)));
        }
        if self.inject_a_fault(home.as_deref_mut())? {
            return Ok(());
        }
        let candidates = self.candidates();
        if candidates.is_empty() {
            return self.let_time_pass(home);
        }
        if !self.race_a_timer(home.as_deref_mut())? {
            self.let_run(home, self.choose_a_step(candidates)?);
        }
        Ok(())
    }

    /// Gives `order` to each core that is not in a step.
    fn order_all(&self, mut home: Home<'_, '_>, order: Order) {
        let cores = self.cores.borrow().clone();
        for (index, _) in cores.iter().enumerate().filter(|(_, core)| core.busy_with.get().is_none()) {
            self.order_aside(home.as_deref_mut(), index, order);
        }
    }

    fn order_aside(&self, home: Home<'_, '_>, core: usize, order: Order) {
        self.is_aside.set(true);
        self.order(home, Thread::own_work(core), order);
        self.is_aside.set(false);
    }

    fn fibers(&self, home: Home<'_, '_>) -> Fibers {
        self.order_all(home, Order::Describe);
        let mut all = Fibers::new();
        for (index, core) in self.cores.borrow().iter().enumerate() {
            let fibers = std::mem::take(&mut core.view.borrow_mut().fibers);
            all.extend(fibers.into_iter().map(|fiber| (Thread { core: index, serial: fiber.id.serial() }, fiber)));
        }
        all
    }

    /// Notes something that may affect every step, as the passing of time does.
    fn disturb_everything(&self) {
        let footprint = Footprint { is_everything: true, ..Footprint::default() };
        self.record.borrow_mut().begin_piece(Thread::own_work(0), footprint, false);
    }

    /// Cancels a victim if the schedule says so, and returns whether it did.
    fn inject_a_fault(&self, mut home: Home<'_, '_>) -> Result<bool, End> {
        if self.has_had_its_fault.get() || self.options.victims.is_empty() || self.is_any_stopped() {
            return Ok(false);
        }
        self.order_all(home.as_deref_mut(), Order::Describe);
        let mut victims = Vec::new();
        for (index, core) in self.cores.borrow().iter().enumerate() {
            let fibers = std::mem::take(&mut core.view.borrow_mut().fibers)
                .into_iter()
                .filter(|it| it.state != State::Cancelling);
            let named = fibers.filter_map(|fiber| Some((index, fiber.id, fiber.name?)));
            victims.extend(named.filter(|(.., name)| self.options.victims.contains(name)));
        }
        self.victims_met.borrow_mut().extend(victims.iter().map(|(.., name)| name.clone()));
        let way = self.record.borrow_mut().choose_of(Kind::Fault, victims.len() + 1, true).ok_or(End::Abandoned)?;
        let Some((core, fiber, name)) = way.checked_sub(1).map(|place| &victims[place]) else { return Ok(false) };
        self.record.borrow_mut().journal.on_fault(Thread { core: *core, serial: fiber.serial() }, Some(name));
        self.disturb_everything();
        self.order_aside(home, *core, Order::Cancel(*fiber));
        self.has_had_its_fault.set(true);
        Ok(true)
    }

    fn earliest(&self, timer: impl Fn(&Core) -> Option<Instant>) -> Option<Instant> {
        self.cores.borrow().iter().filter_map(|core| timer(core)).min()
    }

    /// Fires a timer or begins a frame while there is work to do, if the schedule says so. Returns whether it did.
    fn race_a_timer(&self, home: Home<'_, '_>) -> Result<bool, End> {
        let now = self.clock.now();
        let later = |core: &Core| core.view.borrow().next_racing_timer.filter(|&due| due > now);
        let wants_frame =
            self.cores.borrow().iter().any(|core| core.view.borrow().wants_frame) && !self.is_any_stopped();
        let timer = self.earliest(later).map(|due| (due - now, false));
        let races = timer.into_iter().chain(wants_frame.then_some((FRAME, true)));
        let races: Vec<_> = races.filter(|&(span, _)| span < self.options.steady_from).collect();
        if races.is_empty() {
            return Ok(false);
        }
        let way = self.record.borrow_mut().choose_of(Kind::Timer, races.len() + 1, false).ok_or(End::Abandoned)?;
        let Some((span, is_frame)) = way.checked_sub(1).map(|place| races[place]) else { return Ok(false) };
        self.record.borrow_mut().journal.remark(format!("{span:?} pass while there is work to do"));
        self.move_the_clock(home, span, is_frame);
        // That was the preemption, so whoever it has woken may go next.
        self.latest.set(None);
        Ok(true)
    }

    fn move_the_clock(&self, home: Home<'_, '_>, span: Duration, is_frame: bool) {
        self.disturb_everything();
        self.clock.advance(span);
        if is_frame {
            self.order_all(home, Order::BeginFrame);
        }
    }

    /// Advances the clock when nothing can run.
    fn let_time_pass(&self, mut home: Home<'_, '_>) -> Result<(), End> {
        self.disturb_everything();
        self.order_all(home.as_deref_mut(), Order::Rest);
        let status = |core: &Core| core.view.borrow().status;
        if self.cores.borrow().iter().any(|core| status(core) == Some(Status::OutOfTime) || core.inbox.has_messages()) {
            return Ok(());
        }
        let due =
            self.earliest(|core| if let Status::Waiting { next_timer } = status(core)? { next_timer } else { None });
        self.timers_since_the_root_ran.update(|count| count + 1);
        if due.is_none() || self.timers_since_the_root_ran.get().is_multiple_of(TIMERS_BEFORE_DEADLOCK) {
            let (fibers, record) = (self.fibers(home.as_deref_mut()), self.record.borrow());
            if due.is_none() || record.journal.is_stuck(ROOT, &fibers) {
                let message = format!("the root can never finish:\n{}", record.journal.who_waits(&fibers));
                return Err(End::Failed(FailureKind::Deadlock, message));
            }
        }
        // An executor that has only frames to wait for asks to be run at once.
        let span = due.map_or(Duration::ZERO, |due| due.saturating_duration_since(self.clock.now()));
        self.move_the_clock(home, if span.is_zero() { FRAME } else { span }, span.is_zero());
        Ok(())
    }
}
