//! Telling observers what happens.
//!
//! An observed executor reads the clock at every step, so every syscall leaves the fast path, and it takes every turn
//! by the path for unusual ones. The fast paths therefore hold no check for an observer.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::time::Duration;

use super::Kernel;
use super::arena::FiberRef;
use super::fiber::Fiber;
use crate::kernel::types::{Call, Counters, Status};
use crate::platform::Instant;
use crate::platform::unwind::{self, Contained};

/// What an [observer](crate::ExecutorBuilder::observe) is told.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Observation<'a> {
    /// The time by the clock that deadlines follow.
    pub at: Instant,
    /// The executor's number, as in a [`FiberId`](crate::FiberId).
    pub executor: u64,
    /// What happened.
    pub event: Event<'a>,
}

/// Something that an executor or its running fiber did.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A call of `run_until` or its kin has begun.
    #[non_exhaustive]
    SliceBegan {
        /// `None` if it lies beyond what an `Instant` can hold.
        deadline: Option<Instant>,
    },
    /// That call is about to return.
    #[non_exhaustive]
    SliceEnded {
        /// What it returns.
        status: Status,
        /// What it did.
        counters: Counters,
    },
    /// A fiber is about to be polled, or to have its destructors run.
    #[non_exhaustive]
    TurnBegan {
        /// Whose turn it is.
        fiber: &'a Fiber,
    },
    /// The running fiber has asked for something. It is told once, however often the call is then polled.
    #[non_exhaustive]
    Syscall {
        /// The caller.
        fiber: &'a Fiber,
        /// What it asked.
        call: Call,
        /// The line that awaited or polled it.
        site: &'static Location<'static>,
        /// The length of the step that this has ended.
        step: Duration,
    },
    /// A step has ended with no syscall: a deep call has returned, or some of a cancelled fiber's frames have gone.
    #[non_exhaustive]
    StepEnded {
        /// Whose step it was.
        fiber: &'a Fiber,
        /// How long the step took.
        step: Duration,
    },
    /// The fiber has been suspended, or has finished.
    #[non_exhaustive]
    TurnEnded {
        /// Whose turn it was.
        fiber: &'a Fiber,
        /// The time since its last syscall, or since the turn began.
        step: Duration,
    },
}

pub type Observer = Contained<Box<dyn FnMut(&Observation<'_>)>>;

pub struct Observers {
    list: Box<[RefCell<Observer>]>,
    /// When the observers last returned, so that their own time is part of no step.
    step_began: Cell<Instant>,
}

impl Observers {
    pub fn new(list: Vec<Observer>, now: Instant) -> Self {
        Self { list: list.into_iter().map(RefCell::new).collect(), step_began: Cell::new(now) }
    }

    #[inline]
    pub fn exist(&self) -> bool {
        !self.list.is_empty()
    }

    /// Drops the observers of an executor that is gone, since one may own a spawner and so keep the kernel alive.
    pub fn dismiss(&self) {
        for mut observer in self.list.iter().filter_map(|observer| observer.try_borrow_mut().ok()) {
            *observer = Contained::new(Box::new(|_| {}));
        }
    }
}

impl Kernel {
    /// Tells the observers, if there are any, of the `event` that is made from the length of the step so far.
    #[inline]
    pub fn observe<'a>(&self, event: impl FnOnce(Duration) -> Event<'a>) {
        if self.observers.exist() {
            let at = self.now();
            self.tell_observers(at, event(at.saturating_duration_since(self.observers.step_began.get())));
        }
    }

    /// Tells the observers of the beginning and the end of the turn that `take_turn` gives `fiber`.
    #[inline]
    pub fn observe_turn(&self, fiber: FiberRef, take_turn: impl FnOnce()) {
        let handle = self.observers.exist().then(|| self.handle(fiber));
        if let Some(fiber) = &handle {
            self.observe(|_| Event::TurnBegan { fiber });
        }
        take_turn();
        if let Some(fiber) = &handle {
            self.observe(|step| Event::TurnEnded { fiber, step });
        }
    }

    #[cold]
    fn tell_observers(&self, at: Instant, event: Event<'_>) {
        let Observers { list, step_began } = &self.observers;
        // One that is borrowed has made a syscall itself.
        for mut observer in list.iter().filter_map(|observer| observer.try_borrow_mut().ok()) {
            unwind::call_out(|| observer(&Observation { at, executor: self.number, event }));
        }
        step_began.set(self.now());
    }
}
