//! Keeping a refusal from becoming starvation, in a fiber that does not simply pass each yield on to the executor.
//!
//! A combinator polls its branches in order, so the first could use up every turn. Once a branch has found no time
//! left, the branches take turns in going first, and those before that one give way.
//!
//! A race against a ready future drops a syscall's future as it yields, and a loop of such races would never get
//! anywhere if each fell on the end of a turn. Once that has happened in two turns running, or many times in one, a new
//! future of that kind is let through.

use fastrand::Rng;
use smallvec::SmallVec;

use super::types::Call;

/// What a future remembers of having been refused its step, because the turn was over.
#[derive(Debug, Clone, Copy)]
// Seven bytes, so that a `Coop` is exactly one word and is made with one store.
#[repr(Rust, packed)]
pub struct Denial {
    pub call: Call,
    /// How often the future has been refused on resuming, at this `progress`. Zero after its first poll.
    pub repeats: u16,
    /// The low bits of `Budget::progress` at the time.
    pub progress: u32,
}

impl Denial {
    /// Fills the field of a future that has not been refused.
    pub const NONE: Self = Self { call: Call::Join, repeats: 0, progress: 0 };
}

/// The number of turns for which the branches are watched after one of them has found no time left.
const WATCHED_TURNS: u8 = 16;
/// How many of one turn's dropped futures are remembered, which bounds the steps that their successors add to a turn.
const MOST_OWED_IN_A_TURN: usize = 8;
/// A fiber that drops so many refused futures in one turn is not going to yield.
const MOST_DROPS_IN_A_TURN: usize = 64;

/// What a fiber's refused futures are owed. Few fibers ever have one.
pub struct Fairness {
    branches: Branches,
    drops: Drops,
    /// Breaks up cycles in which the same future always loses. The seed is fixed, so that runs repeat.
    random: Rng,
}

#[derive(Default)]
struct Branches {
    watched_turns_left: u8,
    /// The place, among the branches that are ready, of the one that goes first in this turn.
    first: usize,
    /// How many have yet to give way to it. `None` once it has gone, and in a turn that is not watched.
    to_give_way: Option<usize>,
    /// The next turn's `first`.
    next_first: usize,
    /// The branch at `first` has had its step in this turn.
    first_has_gone: bool,
    /// The branches are polled with wakers of the combinator's own.
    have_own_wakers: bool,
}

#[derive(Default)]
struct Drops {
    /// The kind of each dropped future that no new one has made up for, oldest first, and the turn of its drop.
    owed: SmallVec<[(Call, u64); 2]>,
    /// The fiber's reductions before this turn, which name the turn.
    turn: u64,
    count_in_turn: usize,
}

impl Default for Fairness {
    fn default() -> Self {
        Self { branches: Branches::default(), drops: Drops::default(), random: Rng::with_seed(0) }
    }
}

impl Fairness {
    /// Whether the fiber's next turn must begin on the slow path.
    pub fn watches_turns(&self) -> bool {
        self.branches.watched_turns_left > 0 || self.watches_calls()
    }

    /// Whether the fiber's next syscall must take the slow path.
    pub fn watches_calls(&self) -> bool {
        self.branches.to_give_way.is_some() || !self.drops.owed.is_empty()
    }

    /// Begins a watched turn. `reductions` is the fiber's total from earlier turns.
    pub fn begin_turn(&mut self, reductions: u64, reductions_per_turn: u64) {
        let Self { branches, drops, random } = self;
        branches.watched_turns_left = branches.watched_turns_left.saturating_sub(1);
        branches.first = std::mem::take(&mut branches.next_first);
        if branches.have_own_wakers && branches.watched_turns_left > 0 {
            // Such a combinator moves a refused branch to the back of its queue. If `first` moved in step with that,
            // the same branches could lose every time.
            branches.first ^= usize::from(random.bool());
        }
        // The turn's first resumption is always let through, as it is on the fast path.
        branches.to_give_way = Some(branches.first);
        branches.first_has_gone = false;

        // A loop whose futures always fall on the end of a turn drops one in every turn, so older drops are forgotten.
        let forgets_before = reductions.saturating_sub(4 * reductions_per_turn.max(16));
        drops.owed.retain(|&mut (_, turn)| turn >= forgets_before);
        drops.turn = reductions;
        drops.count_in_turn = 0;
        if branches.watched_turns_left == 0 && drops.owed.is_empty() {
            branches.to_give_way = None;
        }
    }

    /// Whether a branch that is ready may resume, or `None` if the clock decides.
    pub fn admit_resumed(&mut self) -> Option<bool> {
        let branches = &mut self.branches;
        branches.to_give_way = branches.to_give_way?.checked_sub(1);
        branches.first_has_gone = branches.to_give_way.is_none();
        Some(branches.first_has_gone)
    }

    /// Notes that a branch was ready, and found no time left.
    pub fn note_out_of_time(&mut self, has_the_fibers_waker: bool) {
        let branches = &mut self.branches;
        branches.watched_turns_left = WATCHED_TURNS;
        branches.have_own_wakers = !has_the_fibers_waker;
        if std::mem::take(&mut branches.first_has_gone) {
            branches.next_first = branches.first + 1;
        }
    }

    /// Whether a new future may go on, given whether the turn `has_time` for it.
    pub fn admit_new(&mut self, call: Call, has_time: bool) -> bool {
        // The turn has had its first step without a resumption, so the clock must decide on any that follows.
        if self.branches.to_give_way == Some(0) && self.branches.first == 0 {
            self.branches.to_give_way = None;
            self.branches.first_has_gone = true;
        }
        let drops = &mut self.drops;
        let Some(oldest) = drops.owed.iter().position(|&(kind, _)| kind == call) else { return has_time };
        let first_turn = drops.owed[oldest].1;
        let was_dropped_again =
            drops.owed.iter().any(|&(kind, turn)| kind == call && turn != first_turn && turn != drops.turn);
        if has_time || was_dropped_again {
            drops.owed.remove(oldest);
            return true;
        }
        let is_let_through = drops.count_in_turn >= MOST_DROPS_IN_A_TURN && self.random.u8(..8) == 0;
        if is_let_through {
            drops.count_in_turn = 0;
        }
        is_let_through
    }

    /// Notes that a future was dropped as it yielded. `reductions` are as for `begin_turn`.
    pub fn note_dropped(&mut self, call: Call, reductions: u64) {
        let drops = &mut self.drops;
        if std::mem::replace(&mut drops.turn, reductions) != reductions {
            drops.count_in_turn = 0;
        }
        drops.count_in_turn += 1;
        let owed_for_this_turn = drops.owed.iter().filter(|&&(_, turn)| turn == reductions).count();
        if owed_for_this_turn < MOST_OWED_IN_A_TURN && drops.owed.len() < 3 * MOST_OWED_IN_A_TURN {
            drops.owed.push((call, reductions));
        }
    }
}
