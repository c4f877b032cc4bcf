//! Charging a reduction for a step, and deciding whether the running fiber may take that step.
//!
//! The fast path is one comparison on the meter. Once the meter is at its limit, the clock decides, and `Fairness`
//! overrules the clock where a refusal would otherwise become starvation.

use std::future::poll_fn;
use std::hint::cold_path;
use std::mem;
use std::panic::Location;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::budget::{DEFAULT_REDUCTIONS_PER_TURN, TURN_TIME};
use super::fairness::{Denial, Fairness};
use super::sched::{Event, FiberRef, Kernel, context};
use super::state::{Flags, Mark};
use super::types::Call;

/// A future that is refused so often while nothing else happens is being polled in a loop, as another crate's
/// `block_on` would poll it, and is let through. `FuturesUnordered` polls one only twice before it yields.
const MOST_REPEATS: u16 = 5;

/// The part of a library future that charges it one reduction at its first poll, and decides when it may resume.
///
/// A `poll_` method that gives `Pending` has woken the waker. The future must then return before it has any effect.
#[derive(Debug)]
pub struct Coop {
    stage: CoopStage,
    /// Means something only in the stage `Refused`.
    denial: Denial,
}

#[derive(Debug, Clone, Copy)]
enum CoopStage {
    New,
    Charged,
    Refused,
}

/// How far the running executor has got, for a future that watches another's poll.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// How often a future has had to yield because a turn was over.
    pub refusals: u64,
    /// Grows with every turn and every step.
    pub progress: u64,
}

impl Coop {
    /// How long a turn lasts at most.
    pub const TURN_TIME: Duration = TURN_TIME;
    /// How many steps a turn has at most, unless the executor's builder says otherwise.
    pub const TURN_STEPS: u32 = DEFAULT_REDUCTIONS_PER_TURN;

    /// Makes the `Coop` of a future that has been suspended already.
    #[inline]
    pub fn suspended() -> Self {
        Self { stage: CoopStage::Charged, denial: Denial::NONE }
    }

    /// Whether its future has yet to be polled.
    #[inline(always)]
    pub fn is_new(&self) -> bool {
        matches!(self.stage, CoopStage::New)
    }

    /// Charges a future that finishes as soon as it may go on, or that passes its later polls on to another.
    #[inline(always)]
    #[track_caller]
    pub fn poll_proceed(&mut self, call: Call, waker: &Waker) -> Poll<()> {
        self.poll_proceed_at(call, Location::caller(), waker)
    }

    /// As `poll_proceed`, for a future that a loop in a library polls: observers are told of `site` instead.
    #[inline(always)]
    pub fn poll_proceed_at(&mut self, call: Call, site: &'static Location<'static>, waker: &Waker) -> Poll<()> {
        if matches!(self.stage, CoopStage::Charged) {
            return Poll::Ready(());
        }
        // Written before the meter is read, this store merges with the one that made the `Coop`.
        let stage = mem::replace(&mut self.stage, CoopStage::Charged);
        if matches!(stage, CoopStage::New) && context::try_spend() {
            return Poll::Ready(());
        }
        self.poll_slowly(stage, call, site, waker)
    }

    /// Charges a future that may wait. One poll of a combinator can resume many of those, each followed by a step, so
    /// a later poll must be let through too, if the future `is_ready`.
    #[inline(always)]
    #[track_caller]
    pub fn poll_charge_wait(&mut self, call: Call, waker: &Waker, is_ready: impl FnOnce() -> bool) -> Poll<()> {
        if matches!(self.stage, CoopStage::Charged) && context::try_resume() {
            return Poll::Ready(());
        }
        let stage = mem::replace(&mut self.stage, CoopStage::Charged);
        if matches!(stage, CoopStage::New) && context::try_spend() {
            return Poll::Ready(());
        }
        cold_path();
        if !matches!(stage, CoopStage::New) && !is_ready() {
            return Poll::Ready(());
        }
        self.poll_slowly(stage, call, Location::caller(), waker)
    }

    /// As `poll_charge_wait`, for a wait whose first poll is free.
    #[inline(always)]
    #[track_caller]
    pub fn poll_charge_resume(&mut self, call: Call, waker: &Waker, is_ready: impl FnOnce() -> bool) -> Poll<()> {
        if self.is_new() {
            self.stage = CoopStage::Charged;
            return Poll::Ready(());
        }
        self.poll_charge_wait(call, waker, is_ready)
    }

    /// Takes the slow path. It passes copies there, so that the compiler can keep the `Coop` in a register.
    #[inline(always)]
    fn poll_slowly(
        &mut self,
        stage: CoopStage,
        call: Call,
        site: &'static Location<'static>,
        waker: &Waker,
    ) -> Poll<()> {
        let Some(denial) = decide(stage, self.denial, call, site, waker) else { return Poll::Ready(()) };
        self.stage = CoopStage::Refused;
        self.denial = denial;
        Poll::Pending
    }

    /// Gives up the `Coop` of a suspended future, and returns what `from_denial` needs to make it again.
    #[inline]
    pub(super) fn into_denial(mut self) -> Option<Denial> {
        let stage = mem::replace(&mut self.stage, CoopStage::Charged);
        (matches!(stage, CoopStage::Refused) && self.denial.repeats > 0).then_some(self.denial)
    }

    #[inline]
    pub(super) fn from_denial(denial: Option<Denial>) -> Self {
        denial.map_or_else(Self::suspended, |denial| Self { stage: CoopStage::Refused, denial })
    }

    /// Charges a reduction as a checkpoint does, but observers see it as `call`.
    pub fn proceed(call: Call) -> impl Future<Output = ()> + Send {
        let mut coop = Self::default();
        poll_fn(move |cx| coop.poll_proceed(call, cx.waker()))
    }

    /// Spends a reduction if that needs no reading of the clock. After false, the caller takes a slower path.
    #[inline(always)]
    pub fn try_spend() -> bool {
        context::try_spend()
    }

    /// Spends a reduction in one of the library's own loops. Returns false if the running fiber's turn is over.
    #[inline(always)]
    pub fn spend() -> bool {
        context::try_spend() || Self::spend_by_the_clock()
    }

    /// As `spend`, but it always reads the clock, so it suits work that may have taken long.
    #[cold]
    pub fn spend_by_the_clock() -> bool {
        let Some(kernel) = context::active() else { return true };
        let may_go_on = end_step(&kernel, None);
        // Ending a step may have opened the fast path to a fiber that must stay off it.
        with_watched(&kernel, |_| ());
        if !may_go_on {
            note_refusal(&kernel);
        }
        may_go_on
    }

    /// Notes that the running fiber is being resumed through many calls, which its turn must make up for.
    #[cold]
    pub fn note_deep_resume() {
        if let Some(kernel) = context::active() {
            kernel.budget.note_deep_resume();
        }
    }

    /// Reads the running executor's counts, which are zero outside a slice.
    #[inline]
    pub fn counts() -> Counts {
        let (refusals, progress) = context::refusals_and_progress().unwrap_or_default();
        Counts { refusals, progress }
    }

    /// Tells snapshots that the running fiber, if there is one, waits in `call`.
    #[inline]
    pub fn note_wait(call: Call) {
        if let Some(fiber) = context::running() {
            fiber.state.note_wait(call);
        }
    }

    /// Calls `note_wait` if `polled` is pending, and returns it.
    #[inline]
    pub fn noting_wait<T>(call: Call, polled: Poll<T>) -> Poll<T> {
        if polled.is_pending() {
            Self::note_wait(call);
        }
        polled
    }
}

impl Default for Coop {
    #[inline(always)]
    fn default() -> Self {
        Self { stage: CoopStage::New, denial: Denial::NONE }
    }
}

impl Drop for Coop {
    #[inline(always)]
    fn drop(&mut self) {
        if matches!(self.stage, CoopStage::Refused) {
            note_dropped(self.denial);
        }
    }
}

/// Decides whether a future may go on, and wakes `waker` if it may not. `earlier` is its last refusal, if it had one.
#[cold]
#[inline(never)]
fn decide(
    stage: CoopStage,
    earlier: Denial,
    call: Call,
    site: &'static Location<'static>,
    waker: &Waker,
) -> Option<Denial> {
    let denial = match stage {
        CoopStage::New => decide_on_first_poll(call, site),
        CoopStage::Charged => decide_on_resuming(call, None, waker),
        CoopStage::Refused if context::try_resume() => None,
        CoopStage::Refused => decide_on_resuming(call, Some(earlier), waker),
    };
    if denial.is_some() {
        waker.wake_by_ref();
    }
    denial
}

fn decide_on_first_poll(call: Call, site: &'static Location<'static>) -> Option<Denial> {
    let kernel = context::active()?;
    let has_time = end_step(&kernel, Some((call, site)));
    let may_go_on = with_watched(&kernel, |fairness| fairness.admit_new(call, has_time)).unwrap_or(has_time);
    if may_go_on { None } else { Some(refuse(&kernel, call, 0)) }
}

fn decide_on_resuming(call: Call, earlier: Option<Denial>, waker: &Waker) -> Option<Denial> {
    let kernel = context::active()?;
    let repeats = earlier.filter(|&earlier| is_current(&kernel, earlier)).map_or(0, |earlier| earlier.repeats);
    let by_place = with_watched(&kernel, Fairness::admit_resumed).flatten();
    if repeats == MOST_REPEATS || by_place.unwrap_or_else(|| has_time_to_resume(&kernel)) {
        kernel.budget.note_free_step();
        return None;
    }
    if by_place.is_none() {
        let has_the_fibers_waker = kernel.running_with_waker(waker.data()).is_some();
        with_fairness(&kernel, kernel.running()?, |fairness| fairness.note_out_of_time(has_the_fibers_waker));
    }
    Some(refuse(&kernel, call, repeats + 1))
}

fn note_refusal(kernel: &Kernel) {
    kernel.budget.note_refusal();
    if let Some(fiber) = kernel.running().filter(|fiber| fiber.parent().is_some()) {
        fiber.mark_with_ancestors(Mark::WasPreempted);
    }
}

fn refuse(kernel: &Kernel, call: Call, repeats: u16) -> Denial {
    note_refusal(kernel);
    Denial { call, repeats, progress: kernel.budget.progress() as u32 }
}

/// Whether no step has been taken since `denial`.
fn is_current(kernel: &Kernel, denial: Denial) -> bool {
    denial.progress == kernel.budget.progress() as u32
}

/// Notes that a future has been dropped after `denial`.
#[cold]
#[inline(never)]
fn note_dropped(denial: Denial) {
    context::with_running(|kernel, fiber| {
        // A future that lost to another of this library's, or was polled again, has had its chance.
        if denial.repeats == 0 && is_current(kernel, denial) && !fiber.is(Flags::ENDING) {
            with_fairness(kernel, fiber, |fairness| fairness.note_dropped(denial.call, fiber.reductions.get()));
        }
    });
}

/// Lends the fiber's `Fairness`, and then keeps the fiber on the slow path for as long as that needs.
fn with_fairness<T>(kernel: &Kernel, fiber: FiberRef, use_it: impl FnOnce(&mut Fairness) -> T) -> T {
    let (outcome, watches_turns, watches_calls) = fiber.extra(|extra| {
        let fairness = extra.fairness.get_or_insert_default();
        (use_it(fairness), fairness.watches_turns(), fairness.watches_calls())
    });
    fiber.state.mark(Mark::NeedsFairness, watches_turns);
    if watches_calls {
        kernel.budget.stop_fast_paths();
    }
    outcome
}

/// As `with_fairness`, for the running fiber if it is being watched.
fn with_watched<T>(kernel: &Kernel, use_it: impl FnOnce(&mut Fairness) -> T) -> Option<T> {
    let fiber = kernel.running().filter(|fiber| fiber.is(Flags::NEEDS_FAIRNESS))?;
    Some(with_fairness(kernel, fiber, use_it))
}

/// Tells the fiber's `Fairness`, if that is watching, of the turn that has just begun.
pub(super) fn begin_watched_turn(kernel: &Kernel, fiber: FiberRef) {
    with_watched(kernel, |fairness| fairness.begin_turn(fiber.reductions.get(), kernel.budget.reductions_per_turn));
}

/// Whether the running turn has time for the step that follows a suspension. Only time can refuse it, and not the
/// count of reductions, so each branch of a combinator takes a step in each turn while steps are cheap.
pub fn has_time_to_resume(kernel: &Kernel) -> bool {
    if kernel.running().is_none() {
        return true;
    }
    let Some(has_time) = kernel.budget.review_resumption(kernel.now()) else { return true };
    tell_observers(kernel, None);
    has_time
}

/// Ends a step with `call`, or else in the library's own loop. Returns whether the turn goes on.
fn end_step(kernel: &Kernel, call: Option<(Call, &'static Location<'static>)>) -> bool {
    let Some(fiber) = kernel.running() else { return true };
    tell_observers(kernel, call);
    // The batch's end will read the clock, if that is due.
    if kernel.budget.has_spent_its_turn() {
        return false;
    }
    let review = kernel.budget.review_turn(kernel.now());
    // The clock and the observers are user code, and may have switched stacks.
    if kernel.running() == Some(fiber) {
        fiber.state.mark(Mark::HasSlowSteps, review.steps_are_slow);
    }
    review.may_go_on
}

fn tell_observers(kernel: &Kernel, call: Option<(Call, &'static Location<'static>)>) {
    if kernel.observers.exist()
        && let Some(fiber) = kernel.running()
    {
        let fiber = &kernel.handle(fiber);
        kernel.observe(|step| match call {
            Some((call, site)) => Event::Syscall { fiber, call, site, step },
            None => Event::StepEnded { fiber, step },
        });
    }
}
