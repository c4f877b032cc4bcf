//! Decides when a turn ends, when a slice ends, and when the clock is read. It knows nothing of fibers.
//!
//! A *slice* is one call of `run_until`. It is made of *batches*, between which the executor reads the clock and
//! does its own work. A batch is made of fibers' *turns*, and a turn of *steps*, each of which costs a reduction.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use super::meter::{Meter, READING_GAP, Stride};
use crate::platform::Instant;

pub const TURN_TIME: Duration = Duration::from_micros(500);
pub const DEFAULT_REDUCTIONS_PER_TURN: u32 = 2000;
/// How long after its turn's end a fiber may still resume the other branches of the poll that is in progress.
const OVERTIME: Duration = Duration::from_micros(100);
/// A stride learnt from other fibers says little about this one, so a turn reads the clock after so many steps.
const STEPS_BEFORE_CLOCK: u64 = 16;
/// How many times as long as its resume took a deep recursion may then work.
const WORK_PER_DESCENT: u32 = 16;
/// What a step is taken to cost while the clock stands still.
const ASSUMED_STEP_NANOS: u64 = 100;

pub struct Budget {
    pub meter: Arc<Meter>,
    pub reductions_per_turn: u64,
    /// The `turn_began_at` of the last turn that was cut short. Comparing the two saves resetting a flag in each turn.
    cut_turn_began_at: Cell<Option<u64>>,
    /// Steps that were let through on the slow path without a reduction.
    free_steps: Cell<u64>,
    /// How often a future has had to yield because a turn was over.
    refusals: Cell<u64>,
    /// The `turn_began_at` of the last turn that has resumed a deep recursion, until its first reading of the clock.
    deep_turn_began_at: Cell<Option<u64>>,
    /// The `turn_began_at` of the last such turn, and the time until which it goes on whatever it spends.
    extension: Cell<Option<(u64, Instant)>>,
    timing: RefCell<Timing>,
}

/// What changes only when the clock is read.
struct Timing {
    stride: Stride,
    last: Reading,
    batch_began: Reading,
    /// The last reading before the running turn. Set at the turn's first reading, which most turns never make.
    turn_began: Instant,
    deadline: Option<Instant>,
    is_out_of_time: bool,
    /// How many more steps may pass with no tick of the clock.
    patience: u64,
    full_patience: u64,
}

#[derive(Clone, Copy)]
struct Reading {
    time: Instant,
    spent: u64,
}

/// What a look at the clock in the middle of a turn has shown.
pub struct Review {
    pub may_go_on: bool,
    pub steps_are_slow: bool,
}

impl Budget {
    pub fn new(reductions_per_turn: u32, has_alarm: bool, max_stride: u32, now: Instant) -> Self {
        let meter = Arc::new(Meter::new());
        let stride = Stride::new(has_alarm.then(|| meter.clone()), max_stride);
        let reading = Reading { time: now, spent: 0 };
        Self {
            meter,
            reductions_per_turn: reductions_per_turn.into(),
            cut_turn_began_at: Cell::new(None),
            free_steps: Cell::new(0),
            refusals: Cell::new(0),
            deep_turn_began_at: Cell::new(None),
            extension: Cell::new(None),
            timing: RefCell::new(Timing {
                stride,
                last: reading,
                batch_began: reading,
                turn_began: now,
                deadline: None,
                is_out_of_time: false,
                patience: 0,
                full_patience: 0,
            }),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.timing.borrow().deadline
    }

    /// The reductions of all time.
    pub fn spent(&self) -> u64 {
        self.meter.spent()
    }

    /// A number that grows with every turn and every step.
    pub fn progress(&self) -> u64 {
        self.meter.spent() + self.free_steps.get()
    }

    pub fn refusals(&self) -> u64 {
        self.refusals.get()
    }

    pub fn note_free_step(&self) {
        self.free_steps.update(|count| count + 1);
    }

    pub fn note_refusal(&self) {
        self.refusals.update(|count| count + 1);
        self.meter.set_credit(false);
    }

    /// Sends the next syscall down the slow path, even if it is the turn's first.
    pub fn stop_fast_paths(&self) {
        self.meter.stop();
        self.meter.set_credit(false);
    }

    /// Ends the slice as if its deadline had passed.
    pub fn expire(&self) {
        self.timing.borrow_mut().is_out_of_time = true;
        self.interrupt();
    }

    /// Whether the executor's own work may go on at `now`, after an item that ran user code. While the clock stands
    /// still it may, as the count of items bounds it.
    pub fn has_time_for_own_work(&self, now: Instant) -> bool {
        let timing = self.timing.borrow();
        let elapsed = now.saturating_duration_since(timing.last.time);
        elapsed.is_zero() || (elapsed < READING_GAP && !timing.has_passed_deadline(now))
    }

    /// Whether the clock is due to be read before the next step.
    #[inline]
    pub fn is_at_limit(&self) -> bool {
        self.meter.is_at_limit()
    }

    pub fn is_out_of_time(&self) -> bool {
        self.timing.borrow().is_out_of_time
    }

    pub fn begin_slice(&self, now: Instant, deadline: Option<Instant>) {
        let length = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(now));
        let timing = &mut *self.timing.borrow_mut();
        timing.full_patience = u64::try_from(length.as_nanos()).unwrap_or(u64::MAX) / ASSUMED_STEP_NANOS;
        timing.patience = timing.full_patience;
        timing.deadline = deadline;
        timing.is_out_of_time = length.is_zero();
        timing.last = Reading { time: now, spent: self.meter.spent() };
        timing.batch_began = timing.last;
    }

    pub fn end_slice(&self) {
        self.timing.borrow_mut().stride.reset();
    }

    pub fn begin_batch(&self) -> Batch<'_> {
        let timing = self.timing.borrow();
        let stride = u64::from(timing.stride.steps());
        let steps_before_clock = STEPS_BEFORE_CLOCK.min(stride.div_ceil(2)).min(self.reductions_per_turn);
        // The last turn to begin still fits in the stride.
        self.meter.set_batch_limit(self.meter.spent() + stride + 1 - steps_before_clock);
        Batch { meter: &self.meter, steps_before_clock }
    }

    /// Ends the batch once the present turn is over.
    #[inline]
    pub fn cut_batch(&self) {
        self.meter.set_batch_limit(0);
    }

    /// Returns what the batch cost in nanoseconds: at least one a reduction, should the clock stand still.
    pub fn end_batch(&self, now: Instant) -> u64 {
        // The executor's own work counts too, so that a slice with no steps in it also ends by count.
        self.meter.begin_step(self.meter.spent(), 0);
        let timing = &mut *self.timing.borrow_mut();
        timing.take_reading(now, self.meter.spent());
        let began = std::mem::replace(&mut timing.batch_began, timing.last);
        (now.saturating_duration_since(began.time).as_nanos() as u64).max(timing.last.spent - began.spent)
    }

    /// The reductions of the running turn so far.
    pub fn spent_in_turn(&self) -> u64 {
        self.meter.spent_in_turn()
    }

    /// Whether the running fiber has spent its reductions. The meter then stands at its limit.
    pub fn has_spent_its_turn(&self) -> bool {
        self.spent_in_turn() >= self.reductions_per_turn && self.extended_until().is_none()
    }

    /// Notes that the running turn is polling its way down through many calls, before it can take a step.
    pub fn note_deep_resume(&self) {
        self.deep_turn_began_at.set(Some(self.meter.turn_began_at()));
        self.meter.stop();
    }

    fn extended_until(&self) -> Option<Instant> {
        let (began_at, until) = self.extension.get()?;
        (began_at == self.meter.turn_began_at()).then_some(until)
    }

    /// Lengthens a turn whose way down to its first step took until `now`, so that it is not all overhead. It gets as long
    /// again even past the deadline, or a recursion whose resume outlasts a slice would make one step in each.
    fn extend_deep_turn(&self, timing: &Timing, descent: Duration, now: Instant) {
        // A slice of no length is a single step.
        if descent < READING_GAP || timing.full_patience == 0 {
            return;
        }
        let wanted = now + descent * WORK_PER_DESCENT;
        let until = timing.deadline.map_or(wanted, |deadline| wanted.min(deadline.max(now + descent)));
        self.extension.set(Some((self.meter.turn_began_at(), until)));
    }

    /// Ends the running fiber's turn at its next syscall.
    pub fn cut_turn(&self) {
        self.cut_turn_began_at.set(Some(self.meter.turn_began_at()));
        self.meter.stop();
    }

    /// Has the running fiber's next syscall read the clock.
    pub fn expect_delay(&self) {
        self.meter.stop();
    }

    /// Has the next syscall read the clock, and ends the batch with the present turn.
    pub fn interrupt(&self) {
        self.expect_delay();
        self.cut_batch();
    }

    /// Whether the running fiber may resume another future at `now`. `None` if no time has passed in its turn.
    pub fn review_resumption(&self, now: Instant) -> Option<bool> {
        let timing = &mut *self.timing.borrow_mut();
        let elapsed = timing.time_in_turn(now, self.meter.turn_began_at());
        if elapsed.is_zero() {
            return None;
        }
        let has_time = elapsed < TURN_TIME + OVERTIME && !timing.has_passed_deadline(now);
        if !has_time {
            self.cut_turn();
            self.cut_batch();
        }
        Some(has_time)
    }

    /// Allows the running fiber more steps, and charges it for the first, unless its turn is over.
    pub fn review_turn(&self, now: Instant) -> Review {
        let timing = &mut *self.timing.borrow_mut();
        let began_at = self.meter.turn_began_at();
        let time_in_turn = timing.time_in_turn(now, began_at);
        if self.deep_turn_began_at.take() == Some(began_at) && self.extended_until().is_none() {
            self.extend_deep_turn(timing, time_in_turn, now);
        }
        let steps_are_slow = timing.take_reading(now, self.meter.spent()) > 2 * READING_GAP;
        if steps_are_slow {
            timing.stride.shorten();
        }
        if steps_are_slow || timing.is_out_of_time {
            self.cut_batch();
        }
        let spent = self.meter.spent();
        let is_extended = self.extended_until().is_some_and(|until| now < until);
        let ends_at = if is_extended { u64::MAX } else { began_at + self.reductions_per_turn };
        let has_time = is_extended || (!timing.is_out_of_time && time_in_turn < TURN_TIME);
        let may_go_on = has_time && spent < ends_at && self.cut_turn_began_at.get() != Some(began_at);
        if may_go_on {
            // Past the deadline the stride is one step, at which an extension would go mostly to reading the clock.
            let least = if is_extended && !steps_are_slow { STEPS_BEFORE_CLOCK } else { 1 };
            self.meter.begin_step(spent, ends_at.min(spent + u64::from(timing.stride.steps()).max(least)));
        } else {
            self.cut_turn();
        }
        Review { may_go_on, steps_are_slow }
    }
}

/// What the turns of one batch need, small enough to stay in registers.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    meter: &'a Meter,
    /// How many steps a turn may take before its first reading of the clock.
    steps_before_clock: u64,
}

impl Batch<'_> {
    /// Has the turn read the clock after its first step, for a fiber whose steps are known to be slow.
    pub fn reading_clock_after_one_step(self) -> Self {
        Self { steps_before_clock: 1, ..self }
    }

    #[inline(always)]
    pub fn begin_turn(self) {
        self.meter.begin_turn(self.steps_before_clock);
    }

    #[inline(always)]
    pub fn spent_in_turn(self) -> u64 {
        self.meter.spent_in_turn()
    }

    #[inline(always)]
    pub fn is_over(self) -> bool {
        self.meter.spent() >= self.meter.batch_limit()
    }
}

impl Timing {
    /// How long the turn that began at the meter's reading `began_at` has lasted, at most.
    fn time_in_turn(&mut self, now: Instant, began_at: u64) -> Duration {
        if self.last.spent <= began_at {
            self.turn_began = self.last.time;
        }
        now.saturating_duration_since(self.turn_began)
    }

    fn has_passed_deadline(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Notes a reading of the clock, and returns the time since the one before.
    fn take_reading(&mut self, now: Instant, spent: u64) -> Duration {
        let before = std::mem::replace(&mut self.last, Reading { time: now, spent });
        let steps = self.last.spent - before.spent;
        let elapsed = now.saturating_duration_since(before.time);
        self.patience = if elapsed.is_zero() { self.patience.saturating_sub(steps) } else { self.full_patience };
        self.is_out_of_time |= self.patience == 0 || self.has_passed_deadline(now);
        self.stride.adapt(steps, elapsed, now, self.deadline);
        elapsed
    }
}
