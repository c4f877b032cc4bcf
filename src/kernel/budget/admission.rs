//! Whether a syscall may go on once the meter is at its limit: every syscall's slow path.
//!
//! Usually the clock decides. `fairness` overrules it where a refusal would otherwise become starvation.

use std::panic::Location;
use std::task::Waker;

use super::fairness::Fairness;
use super::meter;
use crate::kernel::context;
use crate::kernel::record::{FiberRef, Flags};
use crate::kernel::state::Kernel;
use crate::kernel::watch::{Call, Event};

/// A future that is refused so often while nothing else happens is being polled in a loop, as another crate's
/// `block_on` would poll it, and is let through. `FuturesUnordered` polls one only twice before it yields.
const MOST_REPEATS: u16 = 5;

/// What a future remembers of having been refused.
#[derive(Debug, Clone, Copy)]
// Seven bytes, so that a `Coop` is exactly one word and is made with one store.
#[repr(Rust, packed)]
pub(super) struct Refusal {
    call: Call,
    /// How often it has been refused on resuming, at this `progress`.
    repeats: u16,
    /// The low bits of the budget's progress.
    progress: u32,
}

impl Default for Refusal {
    fn default() -> Self {
        Self { call: Call::Join, repeats: 0, progress: 0 }
    }
}

impl Refusal {
    fn new(kernel: &Kernel, call: Call, repeats: u16) -> Self {
        kernel.budget.note_refusal();
        Self { call, repeats, progress: kernel.budget.progress() as u32 }
    }

    /// Whether its future was refused at its first poll, and has not been polled since.
    pub(super) fn is_first(self) -> bool {
        self.repeats == 0
    }

    /// Whether no step has been taken since.
    fn is_current(self, kernel: &Kernel) -> bool {
        self.progress == kernel.budget.progress() as u32
    }
}

/// Lends the fiber's `Fairness`, and then keeps the fiber on the slow path for as long as that needs.
fn with_fairness<T>(kernel: &Kernel, fiber: FiberRef, use_it: impl FnOnce(&mut Fairness) -> T) -> T {
    let (outcome, watches_turns, watches_calls) = fiber.extra(|extra| {
        let fairness = extra.fairness.get_or_insert_default();
        (use_it(fairness), fairness.watches_turns(), fairness.watches_calls())
    });
    fiber.mark_if(Flags::IS_WATCHED, watches_turns);
    if watches_calls {
        kernel.budget.stop_fast_paths();
    }
    outcome
}

/// As `with_fairness`, for the running fiber if it is being watched.
fn with_watched<T>(kernel: &Kernel, use_it: impl FnOnce(&mut Fairness) -> T) -> Option<T> {
    let fiber = kernel.running().filter(|fiber| fiber.is(Flags::IS_WATCHED))?;
    Some(with_fairness(kernel, fiber, use_it))
}

/// Prepares a turn that has just begun on the slow path.
pub(in crate::kernel) fn begin_turn(kernel: &Kernel, fiber: FiberRef) {
    with_watched(kernel, |fairness| fairness.begin_turn(fiber.reductions.get(), kernel.budget.reductions_per_turn));
}

/// Decides on a future's first poll. Returns `None` if it may go on.
pub(super) fn admit_new(call: Call, site: &'static Location<'static>) -> Option<Refusal> {
    let kernel = context::active()?;
    let has_time = end_step(&kernel, Some((call, site)));
    let may_go_on = with_watched(&kernel, |fairness| fairness.admit_new(call, has_time)).unwrap_or(has_time);
    (!may_go_on).then(|| Refusal::new(&kernel, call, 0))
}

/// Decides on a later poll of a future that is ready. Returns `None` if it may go on.
pub(super) fn admit_resumed(call: Call, earlier: Option<Refusal>, waker: &Waker) -> Option<Refusal> {
    let kernel = context::active()?;
    let repeats = earlier.filter(|earlier| earlier.is_current(&kernel)).map_or(0, |earlier| earlier.repeats);
    let by_place = with_watched(&kernel, Fairness::admit_resumed).flatten();
    if repeats == MOST_REPEATS || by_place.unwrap_or_else(|| has_time_to_resume(&kernel)) {
        kernel.budget.note_free_step();
        return None;
    }
    if by_place.is_none() {
        let has_the_fibers_waker = kernel.running_with_waker(waker.data()).is_some();
        with_fairness(&kernel, kernel.running()?, |fairness| fairness.note_out_of_time(has_the_fibers_waker));
    }
    Some(Refusal::new(&kernel, call, repeats + 1))
}

/// Whether the running turn has time for the step that follows a suspension. Only time can refuse it, and not the
/// count of reductions, so each branch of a combinator takes a step in each turn while steps are cheap.
pub(in crate::kernel) fn has_time_to_resume(kernel: &Kernel) -> bool {
    if kernel.running().is_none() {
        return true;
    }
    let Some(has_time) = kernel.budget.review_resumption(kernel.now()) else { return true };
    tell_observers(kernel, None);
    has_time
}

/// Notes that a refused future has been dropped.
#[cold]
#[inline(never)]
pub(super) fn note_dropped(refusal: Refusal) {
    context::with_running(|kernel, fiber| {
        // One that lost to another of this library's futures, or was polled again, has had its chance.
        if refusal.is_first() && refusal.is_current(kernel) && !fiber.is(Flags::ENDING) {
            with_fairness(kernel, fiber, |fairness| fairness.note_dropped(refusal.call, fiber.reductions.get()));
        }
    });
}

/// Spends a reduction in one of the library's own loops. Returns false if the running fiber's turn is over.
#[inline(always)]
pub(crate) fn spend() -> bool {
    meter::try_spend() || spend_by_the_clock()
}

/// As `spend`, but it always reads the clock: for work that may have taken long.
#[cold]
pub(crate) fn spend_by_the_clock() -> bool {
    let Some(kernel) = context::active() else { return true };
    let may_go_on = end_step(&kernel, None);
    with_watched(&kernel, |_| ());
    if !may_go_on {
        kernel.budget.note_refusal();
    }
    may_go_on
}

/// Ends a step with `call`, or else in the library's own loop. Returns whether the turn goes on.
fn end_step(kernel: &Kernel, call: Option<(Call, &'static Location<'static>)>) -> bool {
    if kernel.running().is_none() {
        return true;
    }
    tell_observers(kernel, call);
    // The batch's end will read the clock, if that is due.
    if kernel.budget.has_spent_its_turn() {
        return false;
    }
    let review = kernel.budget.review_turn(kernel.now());
    if let Some(fiber) = kernel.running() {
        fiber.mark_if(Flags::HAS_SLOW_STEPS, review.steps_are_slow);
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
