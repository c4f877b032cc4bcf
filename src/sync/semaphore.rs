use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::kernel::ext::{self, Call, Toll};
use crate::platform::Lock;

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

struct Counter {
    available: usize,
    /// Available or held.
    total: usize,
    /// By ticket. One whose ticket has left has been given its permits.
    waiting: BTreeMap<u64, Waiter>,
    last_ticket: u64,
}

struct Waiter {
    wanted: usize,
    waker: Waker,
}

impl Counter {
    fn try_take(&mut self, wanted: usize) -> bool {
        let may_take = self.waiting.is_empty() && wanted <= self.available;
        self.available -= if may_take { wanted } else { 0 };
        may_take
    }

    fn can_serve(&self) -> bool {
        self.waiting.first_key_value().is_some_and(|(_, first)| first.wanted <= self.available)
    }

    fn serve_first(&mut self) -> Option<Waker> {
        let first = self.waiting.first_entry().filter(|first| first.get().wanted <= self.available)?.remove();
        self.available -= first.wanted;
        Some(first.waker)
    }
}

impl Semaphore {
    /// A semaphore with so many permits.
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Lock::new(Counter {
            available: permits,
            total: permits,
            waiting: BTreeMap::new(),
            last_ticket: 0,
        })))
    }

    /// Waits for a permit. Dropping the future gives up its place in the queue, and loses no permit.
    pub fn acquire(&self) -> Acquire {
        self.acquire_many(1)
    }

    /// As [`acquire`](Self::acquire), for `count` permits together. Later comers wait behind it, even for fewer, and so
    /// for ever if there will never be so many.
    pub fn acquire_many(&self, count: usize) -> Acquire {
        Acquire { semaphore: self.clone(), wanted: count, ticket: None, toll: Toll::default() }
    }

    /// A permit, if one is available and nobody is waiting.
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
        let (first, has_more) = (counter.serve_first(), counter.can_serve());
        drop(counter);
        first.into_iter().for_each(Waker::wake);
        if has_more {
            let counter = self.0.clone();
            ext::spread(move || {
                let next = counter.lock().serve_first();
                next.map(Waker::wake).is_some()
            });
        }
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
    ticket: Option<u64>,
    toll: Toll,
}

impl Future for Acquire {
    type Output = Permit;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Permit> {
        let Self { semaphore, wanted, ticket, toll } = &mut *self;
        if !toll.pay(Call::Acquire, cx.waker()) {
            return Poll::Pending;
        }
        // Declared before the guard, so that a waker is never dropped under the lock.
        let mut waker = cx.waker().clone();
        let counter = &mut *semaphore.0.lock();
        if let Some(waiter) = ticket.and_then(|ticket| counter.waiting.get_mut(&ticket)) {
            std::mem::swap(&mut waiter.waker, &mut waker);
        } else if ticket.take().is_some() || counter.try_take(*wanted) {
            return Poll::Ready(Permit { semaphore: semaphore.clone(), count: *wanted });
        } else {
            counter.last_ticket += 1;
            counter.waiting.insert(*ticket.insert(counter.last_ticket), Waiter { wanted: *wanted, waker });
        }
        ext::noting_wait(Call::Acquire, Poll::Pending)
    }
}

impl Drop for Acquire {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let unserved = self.semaphore.0.lock().waiting.remove(&ticket);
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
