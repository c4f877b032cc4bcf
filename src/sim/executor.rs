//! One executor of a run, which does as it is told and says how it stands.

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use crate::inspect::{Call, Event, FiberInfo};
use crate::kernel::ext::{Driver, Handle, Runnable, SliceOptions};
use crate::util::probe::{self, Note};
use crate::{Executor, Fiber, FiberId, Instant, ManualClock, Spawner, Status, actor};

#[derive(Clone, Copy)]
pub(super) enum Order {
    Step(FiberId),
    OwnWork,
    /// Runs a slice when no fiber can run. That only clears the queue of those that are on hold.
    Rest,
    BeginFrame,
    Cancel(FiberId),
    Describe,
    /// Cancels every fiber, and goes some way towards their end.
    WindUp,
}

/// What an executor says while it carries out an order.
pub(super) enum Signal {
    Note(Note),
    TurnBegan(Fiber),
    StepEnded,
    Syscall(Fiber, Call, &'static Location<'static>),
    Finished(FiberId),
    Failure(Fiber, String),
}

/// Takes each signal, and answers those that ask.
pub(super) type Listener = Rc<dyn Fn(Signal) -> usize>;

/// How an executor stands after an order. Until its next, only time and its inbox can change that.
#[derive(Default)]
pub(super) struct View {
    pub(super) runnable: Vec<Runnable>,
    pub(super) has_own_work: bool,
    pub(super) next_timer: Option<Instant>,
    pub(super) next_racing_timer: Option<Instant>,
    pub(super) wants_frame: bool,
    pub(super) is_done: bool,
    /// What the order's slice returned.
    pub(super) status: Option<Status>,
    /// Empty, unless the order was to describe them.
    pub(super) fibers: Vec<FiberInfo>,
}

/// Makes an executor, and has this thread's notes heard until the second value is dropped.
pub(super) fn build(clock: ManualClock, listener: Listener) -> (Executor, impl Sized) {
    let (observer, failures) = (listener.clone(), listener.clone());
    let observe = move |event: Event<'_>| match event {
        Event::TurnBegan { fiber, .. } => observer(Signal::TurnBegan(fiber.clone())),
        Event::StepEnded { .. } => observer(Signal::StepEnded),
        Event::Syscall { fiber, call, site, .. } => observer(Signal::Syscall(fiber.clone(), call, site)),
        Event::TurnEnded { fiber, .. } if Handle::has_finished(fiber) => observer(Signal::Finished(fiber.id())),
        _ => 0,
    };
    let executor = Executor::builder()
        .clock(clock)
        .observe(move |seen| _ = observe(seen.event))
        .on_failure(move |fiber, error| _ = failures(Signal::Failure(fiber.clone(), error.to_string())))
        .build();
    (executor, (probe::install(Rc::new(move |note| listener(Signal::Note(note)))), actor::use_simulated_ids()))
}

pub(super) struct Obedient<'a> {
    driver: Driver<'a>,
    at: Spawner,
    /// The names of the fibers whose timers do not race.
    steady: Vec<String>,
}

impl<'a> Obedient<'a> {
    pub(super) fn new(executor: &'a mut Executor, steady: Vec<String>) -> Self {
        let this = Self { at: executor.spawner(), driver: Driver::new(executor), steady };
        this.driver.begin_simulation();
        this
    }

    pub(super) fn obey(&mut self, order: Order) -> View {
        let mut fibers = Vec::new();
        let options = match order {
            Order::Step(fiber) => Some(SliceOptions { only_fiber: Some(fiber), ..SliceOptions::WITHIN_A_FRAME }),
            Order::OwnWork => Some(SliceOptions::OWN_WORK),
            Order::Rest => Some(SliceOptions::WITHIN_A_FRAME),
            Order::BeginFrame => Some(SliceOptions { gives_turns: false, ..SliceOptions::NEW_FRAME }),
            Order::Cancel(fiber) => {
                self.driver.cancel(fiber);
                None
            }
            Order::Describe => {
                fibers = self.at.snapshot().fibers;
                None
            }
            Order::WindUp => {
                Handle::of(&self.at).cancel_all();
                Some(SliceOptions::WITHIN_A_FRAME)
            }
        };
        let status = options.map(|options| self.driver.run_for(Duration::ZERO, options));
        View { status, fibers, ..self.view() }
    }

    pub(super) fn view(&self) -> View {
        let races = |name: Option<&str>| name.is_none_or(|name| !self.steady.iter().any(|steady| steady == name));
        View {
            runnable: self.driver.runnable(),
            has_own_work: self.driver.has_own_work(),
            next_timer: self.driver.next_timer(),
            next_racing_timer: self.driver.next_timer_of(races),
            wants_frame: self.driver.executor().wants_frame(),
            is_done: Handle::of(&self.at).is_done(),
            ..View::default()
        }
    }
}
