//! One round robin for each priority, and the choice between them.
//!
//! Each priority counts the time that it has used, weighted by the inverse of its share. The one that has work and the
//! lowest count is served next.

use std::cell::Cell;
use std::hint::cold_path;

use super::arena::FiberRef;
use crate::kernel::state::Flags;
use crate::kernel::types::{Priorities, Priority};

/// The weight of a nanosecond for each priority: the inverse of the shares 16:4:1.
const WEIGHT: [u64; 3] = [1, 4, 16];
/// How far `High` may get ahead of its share, in nanoseconds. This is why a newly woken `High` fiber runs next.
const HIGH_CREDIT: u64 = 2_000_000;

#[derive(Default)]
pub struct RunQueue {
    /// The priority whose batch it is.
    serving: Cell<Priority>,
    /// That priority's list. It is moved here so that the usual push and pop need not work out an address.
    served: FiberList,
    others: [FiberList; 3],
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
}

impl RunQueue {
    fn list(&self, priority: Priority) -> &FiberList {
        if priority == self.serving.get() { &self.served } else { &self.others[priority as usize] }
    }

    /// The priorities that have a fiber in the queue.
    pub fn with_fibers(&self) -> Priorities {
        Priority::all().filter(|&priority| !self.list(priority).is_empty()).collect()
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

    /// Turns to the one of `candidates` that is furthest behind its share.
    pub fn choose(&self, candidates: Priorities) -> Option<Priority> {
        let handicap = |priority| if priority == Priority::High { 0 } else { HIGH_CREDIT };
        let used = |&priority: &Priority| self.list(priority).weighted_time.get() + handicap(priority);
        let chosen = candidates.iter().min_by_key(used)?;
        self.apply_requests(chosen);
        Some(chosen)
    }

    fn apply_requests(&self, chosen: Priority) {
        if chosen != self.serving.get() {
            self.served.swap(&self.others[self.serving.replace(chosen) as usize]);
            self.served.swap(&self.others[chosen as usize]);
        }
    }

    /// Lists every fiber in the queue, in order of priority and then of arrival.
    pub fn fibers(&self) -> impl Iterator<Item = FiberRef> {
        let lists = Priority::all().map(|priority| self.list(priority));
        lists.flat_map(|list| std::iter::successors(list.first.get(), |fiber| fiber.next.get()))
    }

    /// Makes the fiber that `is_it` the next to be served. Returns false if no such fiber is queued.
    pub fn move_to_front(&self, is_it: impl Fn(FiberRef) -> bool) -> bool {
        let Some(chosen) = self.fibers().find(|&fiber| is_it(fiber)) else { return false };
        self.apply_requests(chosen.priority());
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
