//! A store of timers. It is a B-tree, which never copies itself to grow, and which forgets a cancelled timer at once.

use std::collections::BTreeMap;

/// Names one timer. Timers that are due together fire in the order in which they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerKey<D> {
    due: D,
    serial: u64,
}

impl<D: Copy> TimerKey<D> {
    /// The key of the timer that was given `serial` before its time was known.
    pub(crate) fn new(due: D, serial: u64) -> Self {
        Self { due, serial }
    }

    pub(crate) fn due(self) -> D {
        self.due
    }
}

/// Waiters of type `W`, ordered by the time `D` at which each is due.
pub(crate) struct Timers<D, W> {
    waiting: BTreeMap<TimerKey<D>, W>,
    last_serial: u64,
}

impl<D, W> Default for Timers<D, W> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), last_serial: 0 }
    }
}

impl<D: Ord + Copy, W> Timers<D, W> {
    pub(crate) fn new_key(&mut self, due: D) -> TimerKey<D> {
        TimerKey { due, serial: self.new_serial() }
    }

    #[inline]
    pub(crate) fn new_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// Sets a timer, and returns the waiter that it had before.
    #[must_use]
    pub(crate) fn set(&mut self, key: TimerKey<D>, waiter: W) -> Option<W> {
        self.waiting.insert(key, waiter)
    }

    #[must_use]
    pub(crate) fn cancel(&mut self, key: TimerKey<D>) -> Option<W> {
        self.waiting.remove(&key)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(crate) fn next_due(&self) -> Option<D> {
        self.waiting.first_key_value().map(|(key, _)| key.due)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (D, &W)> {
        self.waiting.iter().map(|(key, waiter)| (key.due, waiter))
    }

    /// Removes the earliest timer, if its time `has_come`.
    pub(crate) fn pop_if(&mut self, has_come: impl FnOnce(D) -> bool) -> Option<W> {
        Some(self.waiting.first_entry().filter(|timer| has_come(timer.key().due))?.remove())
    }
}
