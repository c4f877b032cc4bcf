use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::Priority;
use crate::kernel::Call;
use crate::kernel::ext::{self, Coop, Handle};
use crate::platform::{Lock, StoredWaker, unwind};
use crate::util::{WaitList, Waiter};

/// Permits, given first come, first served. Clones share them, across threads too. It works on any executor.
///
/// ```
/// use fiberize::sync::Semaphore;
///
/// fiberize::block_on(async {
///     let downloads = Semaphore::new(1);
///     let permit = downloads.acquire().await;
///     assert!(downloads.try_acquire().is_none());
///     drop(permit);
///     assert_eq!(downloads.available(), 1);
/// });
/// ```
#[derive(Clone)]
pub struct Semaphore(Arc<Lock<Counter>>);

#[derive(Default)]
struct Counter {
    available: usize,
    /// Available or held.
    total: usize,
    /// By priority, and then by order of arrival, with the permits that each wants. One that has left has been given its permits.
    waiting: [WaitList<usize>; 3],
    /// The permits that they want together.
    wanted: u128,
    arrivals: u64,
}

/// Where a waiter is in `Counter::waiting`.
#[derive(Debug, Clone, Copy, PartialEq)]
struct WaiterKey {
    priority: Priority,
    number: u64,
}

impl Counter {
    /// Takes permits, if that leaves enough for every waiter.
    fn try_take(&mut self, wanted: usize) -> bool {
        let may_take = self.wanted + wanted as u128 <= self.available as u128;
        if may_take {
            self.available -= wanted;
        }
        may_take
    }

    fn add_waiter(&mut self, priority: Priority, wanted: usize, waker: StoredWaker) -> WaiterKey {
        self.wanted += wanted as u128;
        self.arrivals += 1;
        self.waiting[priority as usize].push(self.arrivals, waker, wanted);
        WaiterKey { priority, number: self.arrivals }
    }

    fn is_waiting(&self, key: WaiterKey) -> bool {
        self.waiting[key.priority as usize].contains(key.number)
    }

    fn remove_waiter(&mut self, key: WaiterKey) -> Option<Waiter<usize>> {
        let waiter = self.waiting[key.priority as usize].remove(key.number)?;
        self.wanted -= waiter.value as u128;
        Some(waiter)
    }

    fn has_enough_for_all(&self) -> bool {
        self.wanted <= self.available as u128
    }

    /// The first waiter of each priority that has one, highest first, and the permits that it wants.
    fn firsts(&self) -> impl Iterator<Item = (WaiterKey, usize)> {
        Priority::all().filter_map(|priority| {
            let (number, &wanted) = self.waiting[priority as usize].first_in(..)?;
            Some((WaiterKey { priority, number }, wanted))
        })
    }

    /// The oldest waiter, if there are enough permits for it. With enough for all, nobody loses by going last, so it is
    /// the most urgent.
    fn next_to_serve(&self) -> Option<WaiterKey> {
        if self.has_enough_for_all() {
            return self.firsts().next().map(|(key, _)| key);
        }
        let (key, wanted) = self.firsts().min_by_key(|(key, _)| key.number)?;
        (wanted <= self.available).then_some(key)
    }

    /// Gives a waiter its permits, which must be available.
    fn serve(&mut self, key: WaiterKey) -> Option<StoredWaker> {
        let waiter = self.remove_waiter(key)?;
        self.available -= waiter.value;
        Some(waiter.waker)
    }

    fn serve_first(&mut self) -> Option<StoredWaker> {
        self.serve(self.next_to_serve()?)
    }

    /// The highest priority among the waiters. Each waits for those before it, so all are served at that one.
    fn most_urgent(&self) -> Priority {
        self.firsts().next().map_or(Priority::Normal, |(key, _)| key.priority)
    }
}

impl Semaphore {
    /// A semaphore with so many permits.
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Lock::new(Counter { available: permits, total: permits, ..Counter::default() })))
    }

    /// Waits for a permit. Dropping the future gives up its place in the queue, and loses no permit.
    pub fn acquire(&self) -> Acquire {
        self.acquire_many(1)
    }

    /// As [`acquire`](Self::acquire), for `count` permits together. Later comers wait behind it, even for fewer, and so
    /// for ever if there will never be so many.
    pub fn acquire_many(&self, count: usize) -> Acquire {
        Acquire { semaphore: self.clone(), wanted: count, key: None, coop: Coop::default() }
    }

    /// A permit, if one is available that no waiter needs.
    #[must_use = "dropping a permit gives it back at once"]
    pub fn try_acquire(&self) -> Option<Permit> {
        self.try_acquire_many(1)
    }

    /// As [`try_acquire`](Self::try_acquire), for `count` permits together.
    #[must_use = "dropping a permit gives it back at once"]
    pub fn try_acquire_many(&self, count: usize) -> Option<Permit> {
        self.0.lock().try_take(count).then(|| Permit { semaphore: self.clone(), count })
    }

    /// How many permits nobody holds.
    pub fn available(&self) -> usize {
        self.0.lock().available
    }

    /// Makes `count` more permits.
    ///
    /// # Panics
    /// If there would be more than `usize::MAX`.
    #[track_caller]
    pub fn add_permits(&self, count: usize) {
        let mut counter = self.0.lock();
        counter.total = counter.total.checked_add(count).expect("a semaphore cannot have so many permits; add fewer");
        drop(counter);
        self.release(count);
    }

    fn release(&self, count: usize) {
        let mut counter = self.0.lock();
        counter.available += count;
        let Some(first) = counter.serve_first() else { return };
        let more_for = counter.next_to_serve().map(|_| counter.most_urgent());
        drop(counter);
        let Some(priority) = more_for else { return first.wake() };
        let this = self.clone();
        unwind::postpone(|| {
            first.wake();
            ext::defer_shared(priority, move || this.wake_first());
        });
    }

    /// Serves and wakes the first waiter. Returns false if there are no permits for it.
    fn wake_first(&self) -> bool {
        let Some(first) = self.0.lock().serve_first() else { return false };
        first.wake();
        true
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available", &self.available()).finish_non_exhaustive()
    }
}

/// The future of [`Semaphore::acquire`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Acquire {
    semaphore: Semaphore,
    wanted: usize,
    key: Option<WaiterKey>,
    coop: Coop,
}

impl Future for Acquire {
    type Output = Permit;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Permit> {
        let Self { semaphore, wanted, key, coop } = &mut *self;
        let may_be_served = || {
            let counter = semaphore.0.lock();
            key.is_none_or(|key| !counter.is_waiting(key)) || counter.next_to_serve().is_some()
        };
        ready!(coop.poll_charge_wait(Call::Acquire, cx.waker(), may_be_served));
        // Declared before the guard, so that a waker is never dropped under the lock.
        let mut waker = StoredWaker::new(cx.waker());
        let mut counter = semaphore.0.lock();
        let waiting = match *key {
            None if counter.firsts().next().is_none() && counter.try_take(*wanted) => None,
            None => Some(counter.add_waiter(Handle::current_priority(), *wanted, waker)),
            Some(key) => {
                let is_waiting = counter.waiting[key.priority as usize].swap_waker(key.number, &mut waker);
                is_waiting.then_some(key)
            }
        };
        *key = waiting;
        let is_behind_free_permits = waiting.is_some() && counter.next_to_serve().is_some();
        drop(counter);
        if waiting.is_none() || (is_behind_free_permits && self.serve_those_ahead(cx)) {
            self.key = None;
            return Poll::Ready(Permit { semaphore: self.semaphore.clone(), count: self.wanted });
        }
        Coop::noting_wait(Call::Acquire, Poll::Pending)
    }
}

impl Acquire {
    /// Hands out permits that a release has yet to, since a timeout must not beat one that is this waiter's by right.
    /// Returns whether this waiter now has its own.
    #[cold]
    fn serve_those_ahead(&mut self, cx: &Context<'_>) -> bool {
        // The simulator hands them out before its next step, and its schedules count on that order.
        let Some(key) = self.key.filter(|_| Handle::simulator().is_none()) else { return false };
        loop {
            let mut counter = self.semaphore.0.lock();
            if counter.has_enough_for_all() || counter.next_to_serve() == Some(key) || !counter.is_waiting(key) {
                let own_waker = counter.serve(key);
                drop((counter, own_waker));
                return true;
            }
            drop(counter);
            // Each wake is a step.
            if !Coop::spend_by_the_clock() {
                cx.waker().wake_by_ref();
                return false;
            }
            if !self.semaphore.wake_first() {
                return false;
            }
        }
    }
}

impl Drop for Acquire {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let unserved = self.semaphore.0.lock().remove_waiter(key);
        // Even with nothing to give back, it may have been holding up those behind it.
        self.semaphore.release(if unserved.is_some() { 0 } else { self.wanted });
    }
}

/// Permits that go back to their semaphore when this is dropped. It borrows nothing, so it can move to another fiber.
#[derive(Debug)]
#[must_use = "dropping it gives the permits back at once"]
pub struct Permit {
    semaphore: Semaphore,
    count: usize,
}

impl Permit {
    /// Uses the permits up, instead of giving them back.
    ///
    /// ```
    /// let tickets = fiberize::sync::Semaphore::new(3);
    /// tickets.try_acquire_many(2).unwrap().forget();
    /// assert_eq!(tickets.available(), 1);
    /// tickets.add_permits(4);
    /// assert_eq!(tickets.available(), 5);
    /// ```
    pub fn forget(mut self) {
        self.semaphore.0.lock().total -= std::mem::take(&mut self.count);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.semaphore.release(self.count);
    }
}
