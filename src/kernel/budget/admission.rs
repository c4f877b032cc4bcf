//! Whether a syscall may go on once the meter is at its limit: every syscall's slow path.
//!
//! Usually the clock decides. The rest of this file keeps a refusal from becoming starvation, for code that does not
//! simply pass the yield on to the executor:
//!
//! | The fiber | So that it makes progress |
//! |---|---|
//! | polls several branches, of which the first uses up every turn | the branch that has been refused longest goes first in the next turn |
//! | polls a refused future again and again, as another crate's `block_on` does | the future is let through |
//! | drops a refused future and makes a new one, as a race with a ready future does | a new one of that kind is let through in a later turn, or after many drops in this one |

use std::panic::Location;

use smallvec::SmallVec;

use super::meter;
use crate::kernel::context;
use crate::kernel::record::{FiberRef, Flags};
use crate::kernel::state::Kernel;
use crate::kernel::watch::{Call, Event};

/// A future that is refused so often while nothing else happens is being polled in a loop. Combinators stay below
/// this: `FuturesUnordered` polls a future that wakes itself twice before it yields.
const MOST_REPEATS: u8 = 5;
/// A fiber that drops so many refused futures in one turn is not going to yield.
const MOST_DROPS_IN_A_TURN: u32 = 64;
/// How many dropped futures are remembered, which bounds the steps that their successors can add to a turn.
const MOST_OWED: usize = 8;

/// What a future remembers of having been refused. Its two times are the low bits of [`Budget::progress`].
///
/// [`Budget::progress`]: super::Budget::progress
#[derive(Debug, Clone, Copy, Default)]
// Packed, so that a toll is one word.
#[repr(Rust, packed)]
pub(super) struct Refusal {
    /// The `Call` as a number in the high half. The low half counts its refusals on resuming, at `latest`.
    call_and_repeats: u8,
    latest: u16,
    earliest: u32,
}

impl Refusal {
    fn new(call: Call, repeats: u8, latest: u64, earliest: u32) -> Self {
        Self { call_and_repeats: (call as u8) << 4 | repeats, latest: latest as u16, earliest }
    }

    fn call(self) -> u8 {
        self.call_and_repeats >> 4
    }

    fn repeats(self) -> u8 {
        self.call_and_repeats & 0xf
    }

    /// Whether nothing has happened since it was last refused.
    fn is_at(self, progress: u64) -> bool {
        self.latest == progress as u16
    }

    /// Whether its future was refused at its first poll, and has not been polled since.
    pub(super) fn is_first(self) -> bool {
        self.repeats() == 0
    }
}

/// Whether `one` is no later than `other`, given that both have wrapped around.
fn is_no_later(one: u32, other: u32) -> bool {
    other.wrapping_sub(one).cast_signed() >= 0
}

/// What a fiber's refused futures are owed. Few fibers ever have one.
#[derive(Default)]
pub(in crate::kernel) struct Starved {
    /// The `earliest` of the oldest future that has been refused on resuming in this turn.
    oldest_refused: Option<u32>,
    /// That of the turn before, until the future has gone on. Meanwhile younger ones give way.
    goes_first: Option<u32>,
    /// The kind of each future that was dropped as it yielded, and the turn in which it was.
    owed: SmallVec<[(u8, u64); 2]>,
    /// The fiber's reductions at the latest such drop.
    last_drop: Option<u64>,
    drops_in_turn: u32,
    /// Varies the number of drops that lets a future through, so that it is not always the same one of a loop.
    wants_one_more: bool,
}

impl Starved {
    /// Whether the fiber's syscalls must all take the slow path.
    fn needs_watching(&self) -> bool {
        self.oldest_refused.is_some() || self.goes_first.is_some() || !self.owed.is_empty()
    }

    /// Whether a new future is let through in the place of one that was dropped.
    fn take_owed(&mut self, call: Call, turn: u64) -> bool {
        let Some(place) = self.owed.iter().position(|&(kind, _)| kind == call as u8) else { return false };
        if self.owed[place].1 != turn {
            self.owed.remove(place);
            return true;
        }
        if self.drops_in_turn < MOST_DROPS_IN_A_TURN + u32::from(self.wants_one_more) {
            return false;
        }
        self.drops_in_turn = 0;
        self.wants_one_more = !self.wants_one_more;
        true
    }
}

/// Lends what the running fiber is owed, and then keeps the fiber on the slow path if that is anything.
fn with_starved<T>(kernel: &Kernel, fiber: FiberRef, use_it: impl FnOnce(&mut Starved) -> T) -> T {
    let (outcome, needs_watching) = fiber.extra(|extra| {
        let starved = extra.starved.get_or_insert_default();
        (use_it(starved), starved.needs_watching())
    });
    if needs_watching {
        fiber.mark(Flags::STEPS_ARE_DEAR);
        kernel.budget.expect_delay();
    }
    outcome
}

/// As `with_starved`, if the running fiber has ever been owed anything.
fn peek_starved<T>(kernel: &Kernel, use_it: impl FnOnce(&mut Starved) -> Option<T>) -> Option<T> {
    let fiber = kernel.running()?;
    fiber.peek_extra(|extra| extra.starved.as_ref().map(|_| ()))?;
    with_starved(kernel, fiber, use_it)
}

/// Prepares a turn that has just begun on the slow path.
pub(in crate::kernel) fn begin_turn(kernel: &Kernel, fiber: FiberRef) {
    // A loop whose futures always fall on the end of a turn drops one in every turn, so older drops are forgotten.
    let forgets_before = fiber.reductions.get().saturating_sub(2 * kernel.budget.reductions_per_turn.max(64));
    let goes_first = peek_starved(kernel, |starved| {
        if starved.last_drop.take_if(|reductions| *reductions < forgets_before).is_some() {
            starved.owed.clear();
        }
        starved.drops_in_turn = 0;
        // If the others gave way to a future that was not polled, they must not lose this turn too.
        let was_in_vain = starved.goes_first.is_some();
        starved.goes_first = starved.oldest_refused.take().filter(|_| !was_in_vain);
        starved.goes_first
    });
    if goes_first.is_some() {
        kernel.budget.meter.set_credit(false);
    }
}

/// Decides on a future's first poll. Returns `None` if it may go on.
pub(super) fn admit_new(call: Call, site: &'static Location<'static>) -> Option<Refusal> {
    let kernel = context::active()?;
    let may_go_on = end_step(&kernel, Some((call, site)));
    let is_owed = peek_starved(&kernel, |starved| starved.take_owed(call, kernel.budget.turn()).then_some(()));
    if may_go_on || is_owed.is_some() {
        return None;
    }
    let progress = kernel.budget.note_refusal();
    Some(Refusal::new(call, 0, progress, progress as u32))
}

/// Decides on a later poll of a future that is ready. Returns `None` if it may go on.
pub(super) fn admit_resumed(call: Call, earlier: Option<Refusal>) -> Option<Refusal> {
    let kernel = context::active()?;
    let progress = kernel.budget.progress();
    // A future that has been waiting counts as older than one that is refused at the same moment.
    let earliest = earlier.map_or((progress as u32).wrapping_sub(1), |earlier| earlier.earliest);
    let repeats = earlier.filter(|earlier| earlier.is_at(progress)).map_or(0, Refusal::repeats);
    let by_age = peek_starved(&kernel, |starved| {
        let is_oldest = is_no_later(earliest, starved.goes_first?);
        if is_oldest {
            starved.goes_first = None;
        }
        Some(is_oldest)
    });
    if repeats == MOST_REPEATS || by_age.unwrap_or_else(|| has_time_to_resume(&kernel)) {
        kernel.budget.note_free_step();
        return None;
    }
    with_starved(&kernel, kernel.running()?, |starved| {
        if starved.oldest_refused.is_none_or(|oldest| is_no_later(earliest, oldest)) {
            starved.oldest_refused = Some(earliest);
        }
    });
    Some(Refusal::new(call, repeats + 1, kernel.budget.note_refusal(), earliest))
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
        if !refusal.is_first() || !refusal.is_at(kernel.budget.progress()) || fiber.is(Flags::ENDING) {
            return;
        }
        with_starved(kernel, fiber, |starved| {
            starved.drops_in_turn += 1;
            // A single drop is no loop.
            let is_repeated = starved.last_drop.replace(fiber.reductions.get()).is_some();
            if is_repeated && starved.owed.len() < MOST_OWED {
                starved.owed.push((refusal.call(), kernel.budget.turn()));
            }
        });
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
    peek_starved(&kernel, |_| Some(()));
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
        fiber.mark_if(Flags::STEPS_ARE_DEAR, review.steps_are_dear);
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
