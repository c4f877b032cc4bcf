//! The permits and the waiters, which one lock guards.

use crate::Priority;
use crate::platform::StoredWaker;
use crate::util::{WaitList, Waiter};

#[derive(Default)]
pub(super) struct Counter {
    pub(super) available: usize,
    /// Available or held.
    pub(super) total: usize,
    /// By priority, and then by order of arrival, with the permits that each wants. One that has left has been given its permits.
    pub(super) waiting: [WaitList<usize>; 3],
    /// The permits that they want together.
    wanted: u128,
    arrivals: u64,
    /// Nobody is served any more. Those who wait stay listed until they have seen that.
    pub(super) is_closed: bool,
    pub(super) is_internal: bool,
}

/// Where a waiter is in `Counter::waiting`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct WaiterKey {
    pub(super) priority: Priority,
    pub(super) number: u64,
}

impl Counter {
    pub(super) fn new(permits: usize) -> Self {
        Self { available: permits, total: permits, ..Self::default() }
    }

    /// Does away with up to `count` permits that no waiter needs, and returns how many that were.
    pub(super) fn forget(&mut self, count: usize) -> usize {
        let count = (self.available as u128).saturating_sub(self.wanted).min(count as u128) as usize;
        self.available -= count;
        self.total -= count;
        count
    }

    /// Takes permits, if that leaves enough for every waiter.
    pub(super) fn try_take(&mut self, wanted: usize) -> bool {
        let may_take = !self.is_closed && self.wanted + wanted as u128 <= self.available as u128;
        if may_take {
            self.available -= wanted;
        }
        may_take
    }

    pub(super) fn add_waiter(&mut self, priority: Priority, wanted: usize, waker: StoredWaker) -> WaiterKey {
        self.wanted += wanted as u128;
        self.arrivals += 1;
        self.waiting[priority as usize].push(self.arrivals, waker, wanted);
        WaiterKey { priority, number: self.arrivals }
    }

    pub(super) fn is_waiting(&self, key: WaiterKey) -> bool {
        self.waiting[key.priority as usize].contains(key.number)
    }

    pub(super) fn remove_waiter(&mut self, key: WaiterKey) -> Option<Waiter<usize>> {
        let waiter = self.waiting[key.priority as usize].remove(key.number)?;
        self.wanted -= waiter.value as u128;
        Some(waiter)
    }

    pub(super) fn has_enough_for_all(&self) -> bool {
        self.wanted <= self.available as u128
    }

    /// The first waiter of each priority that has one, highest first, and the permits that it wants.
    pub(super) fn firsts(&self) -> impl Iterator<Item = (WaiterKey, usize)> {
        Priority::all().filter_map(|priority| {
            let (number, &wanted) = self.waiting[priority as usize].first_in(..)?;
            Some((WaiterKey { priority, number }, wanted))
        })
    }

    /// The oldest waiter, if there are enough permits for it. With enough for all, nobody loses by going last, so it is
    /// the most urgent.
    pub(super) fn next_to_serve(&self) -> Option<WaiterKey> {
        if self.is_closed {
            return None;
        }
        if self.has_enough_for_all() {
            return self.firsts().next().map(|(key, _)| key);
        }
        let (key, wanted) = self.firsts().min_by_key(|(key, _)| key.number)?;
        (wanted <= self.available).then_some(key)
    }

    /// Gives a waiter its permits, which must be available.
    pub(super) fn serve(&mut self, key: WaiterKey) -> Option<StoredWaker> {
        let waiter = self.remove_waiter(key)?;
        self.available -= waiter.value;
        Some(waiter.waker)
    }

    pub(super) fn serve_first(&mut self) -> Option<StoredWaker> {
        self.serve(self.next_to_serve()?)
    }

    /// The highest priority among the waiters. Each waits for those before it, so all are served at that one.
    pub(super) fn most_urgent(&self) -> Priority {
        self.firsts().next().map_or(Priority::Normal, |(key, _)| key.priority)
    }
}
