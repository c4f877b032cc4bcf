//! One round robin for each priority, and the choice between them.
//!
//! Each priority counts the time that it has used, weighted by the inverse of its share. The one that has work and the
//! lowest count is served next. Within a priority, the fibers that a frame has woken go before the others.

use std::cell::Cell;
use std::hint::cold_path;

use super::arena::FiberRef;
use crate::kernel::state::Flags;
use crate::kernel::types::{Priorities, Priority};

/// The weight of a nanosecond for each priority: the inverse of the shares 16:4:1.
const WEIGHT: [u64; 3] = [1, 4, 16];
/// How far `High` may get ahead of its share, in nanoseconds. This is why a newly woken `High` fiber runs next.
const HIGH_CREDIT: u64 = 2_000_000;
/// The most frames in a row in which the frame waiters may take all the turns of their priority.
const MOST_FRAMES_AHEAD: u32 = 8;

#[derive(Default)]
pub struct RunQueue {
    /// The priority whose batch it is.
    serving: Cell<Priority>,
    /// That priority's list. It is moved here so that the usual push and pop need not work out an address.
    served: FiberList,
    others: [FiberList; 3],
    /// The fibers that a frame has woken, by priority.
    for_frame: [FiberList; 3],
    /// How many frames have begun since each priority's round robin last had a batch, or was empty.
    frames_passed_over: [Cell<u32>; 3],
    /// The priorities whose round robins may hold a fiber that now has another.
    mixed: Cell<Priorities>,
    /// What has been taken from those, and has yet to be put where it belongs.
    unsorted: FiberList,
}

/// The runnable fibers of one priority, linked through `Record::next`.
#[derive(Default)]
struct FiberList {
    first: Cell<Option<FiberRef>>,
    last: Cell<Option<FiberRef>>,
    /// The weighted time used, beyond the least among the priorities that have work.
    weighted_time: Cell<u64>,
}

impl FiberList {
    fn is_empty(&self) -> bool {
        self.first.get().is_none()
    }

    fn swap(&self, other: &Self) {
        self.first.swap(&other.first);
        self.last.swap(&other.last);
        self.weighted_time.swap(&other.weighted_time);
    }

    /// Adds `fiber` at the back, and returns whether the list was empty.
    #[inline(always)]
    fn push(&self, fiber: FiberRef) -> bool {
        let before = self.last.replace(Some(fiber));
        match before {
            Some(before) => before.next.set(Some(fiber)),
            None => self.first.set(Some(fiber)),
        }
        before.is_none()
    }

    #[inline(always)]
    fn pop(&self) -> Option<FiberRef> {
        let fiber = self.first.get()?;
        let next = fiber.next.take();
        self.first.set(next);
        if next.is_none() {
            self.last.set(None);
        }
        Some(fiber)
    }

    /// Moves to the back the fibers that are behind `kept` in `other`, or all of them if it is `None`.
    fn take_from(&self, other: &Self, kept: Option<FiberRef>) {
        let Some(first) = kept.map_or_else(|| other.first.take(), |kept| kept.next.take()) else { return };
        self.push(first);
        self.last.set(other.last.replace(kept));
    }

    fn iter(&self) -> impl Iterator<Item = FiberRef> {
        std::iter::successors(self.first.get(), |fiber| fiber.next.get())
    }
}

impl RunQueue {
    fn list(&self, priority: Priority) -> &FiberList {
        if priority == self.serving.get() { &self.served } else { &self.others[priority as usize] }
    }

    /// The priorities that have a fiber in the queue.
    pub fn with_fibers(&self) -> Priorities {
        Priority::all().filter(|&priority| !self.list(priority).is_empty() || self.has_frame_turns(priority)).collect()
    }

    /// Whether a fiber of `priority` that a frame has woken has yet to take its turn.
    pub fn has_frame_turns(&self, priority: Priority) -> bool {
        !self.for_frame[priority as usize].is_empty()
    }

    /// The priority whose turns and own work are being done.
    pub fn serving(&self) -> Priority {
        self.serving.get()
    }

    /// Queues a fiber whose state is `flags`. Returns true if another priority than the one being served has just come
    /// to have work, so that the choice should be made again.
    #[inline(always)]
    pub(super) fn push(&self, fiber: FiberRef, flags: Flags) -> bool {
        if !flags.has_priority(self.serving.get()) {
            cold_path();
            return self.others[fiber.priority() as usize].push(fiber);
        }
        self.push_served(fiber);
        false
    }

    /// Queues a fiber of the priority being served.
    #[inline(always)]
    pub fn push_served(&self, fiber: FiberRef) {
        self.served.push(fiber);
    }

    /// Takes the next fiber of the priority being served.
    #[inline(always)]
    pub fn pop_served(&self) -> Option<FiberRef> {
        self.served.pop()
    }

    /// Calls `wake`, which gives no turn. The fibers of the priority being served that it queues count as a frame's.
    pub(super) fn waking_for_frame<T>(&self, wake: impl FnOnce() -> T) -> T {
        let last_before = self.served.last.get();
        let outcome = wake();
        self.for_frame[self.serving.get() as usize].take_from(&self.served, last_before);
        outcome
    }

    /// Queues a fiber that a frame has woken.
    pub(super) fn push_for_frame(&self, fiber: FiberRef) {
        self.for_frame[fiber.priority() as usize].push(fiber);
    }

    /// Notes that a frame begins.
    pub(super) fn count_frame(&self) {
        for priority in Priority::all() {
            let is_waiting = !self.list(priority).is_empty();
            self.frames_passed_over[priority as usize]
                .update(|count| if is_waiting { count.saturating_add(1) } else { 0 });
        }
    }

    /// Decides whether the batch that begins is for the frame's fibers, or else for the round robin.
    pub fn begin_batch_for_frame(&self) -> bool {
        let passed_over = &self.frames_passed_over[self.serving.get() as usize];
        let is_for_frame = self.has_frame_turns(self.serving.get()) && passed_over.get() <= MOST_FRAMES_AHEAD;
        if !is_for_frame {
            passed_over.set(0);
        }
        is_for_frame
    }

    /// Takes the next fiber of the priority being served that a frame has woken.
    pub fn pop_for_frame(&self) -> Option<FiberRef> {
        self.for_frame[self.serving.get() as usize].pop()
    }

    /// Notes that a fiber which no longer has `priority` is in that one's round robin, or will be after its turn.
    pub(super) fn note_mixed(&self, priority: Priority) {
        self.mixed.update(|mixed| mixed.union(Priorities::from_iter([priority])));
    }

    /// Puts up to `count` fibers of the mixed round robins where they belong. Returns whether any are left.
    pub(super) fn sort(&self, count: usize) -> bool {
        for priority in self.mixed.take().iter() {
            self.unsorted.take_from(self.list(priority), None);
        }
        for fiber in std::iter::from_fn(|| self.unsorted.pop()).take(count) {
            self.list(fiber.priority()).push(fiber);
        }
        !self.unsorted.is_empty()
    }

    /// Turns to the one of `candidates` that is furthest behind its share. One that `has_frame_work` has `High`'s credit.
    pub fn choose(&self, candidates: Priorities, has_frame_work: impl Fn(Priority) -> bool) -> Option<Priority> {
        let handicap = |priority| if priority == Priority::High || has_frame_work(priority) { 0 } else { HIGH_CREDIT };
        let used = |&priority: &Priority| self.list(priority).weighted_time.get() + handicap(priority);
        let chosen = candidates.iter().min_by_key(used)?;
        self.switch_to(chosen);
        Some(chosen)
    }

    fn switch_to(&self, chosen: Priority) {
        if chosen != self.serving.get() {
            self.served.swap(&self.others[self.serving.replace(chosen) as usize]);
            self.served.swap(&self.others[chosen as usize]);
        }
    }

    /// Lists the fibers of the round robins, in order of priority and then of arrival.
    pub fn fibers(&self) -> impl Iterator<Item = FiberRef> {
        Priority::all().flat_map(|priority| self.list(priority).iter())
    }

    /// Makes the fiber that `is_it` the next to be served. Returns false if no such fiber is queued.
    pub fn move_to_front(&self, is_it: impl Fn(FiberRef) -> bool) -> bool {
        let Some(chosen) = self.fibers().find(|&fiber| is_it(fiber)) else { return false };
        self.switch_to(chosen.priority());
        let others: Vec<_> = std::iter::from_fn(|| self.served.pop()).filter(|&fiber| fiber != chosen).collect();
        self.push_served(chosen);
        for fiber in others {
            self.push_served(fiber);
        }
        true
    }

    /// Charges the priority being served for a batch. Those that are `busy` have work of some kind left.
    pub fn charge(&self, nanos: u64, busy: Priorities) {
        let cost = nanos.min(u64::MAX >> 8) * WEIGHT[self.serving.get() as usize];
        self.served.weighted_time.update(|time| time + cost);
        // Only differences matter. An idle priority catches up with the busy ones, but saves nothing up.
        let least = busy.iter().map(|priority| self.list(priority).weighted_time.get()).min().unwrap_or(u64::MAX);
        for priority in Priority::all() {
            self.list(priority).weighted_time.update(|time| time.saturating_sub(least));
        }
    }
}
