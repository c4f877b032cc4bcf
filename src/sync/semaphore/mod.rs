mod acquire;
mod counter;

use std::fmt;
use std::sync::Arc;

pub use acquire::{Acquire, AcquireError, AcquireOwned};
use counter::Counter;

use crate::Priority;
use crate::kernel::ext;
use crate::platform::{Lock, unwind};
use crate::util::probe::{self, Note, Object, Resource};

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

impl Semaphore {
    /// A semaphore with so many permits.
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Lock::new(Counter::new(permits))))
    }

    /// Waits for a permit. Dropping the future gives up its place in the queue, and loses no permit.
    ///
    /// # Panics
    /// When awaited, if the semaphore is [closed](Self::close). Use [`acquire_owned`](Self::acquire_owned) if it may be.
    pub fn acquire(&self) -> Acquire {
        self.acquire_many(1)
    }

    /// As [`acquire`](Self::acquire), for `count` permits together. Later comers wait behind it, even for fewer, and so
    /// for ever if there will never be so many.
    pub fn acquire_many(&self, count: usize) -> Acquire {
        Acquire(self.acquire_many_owned(count))
    }

    /// As [`acquire`](Self::acquire), but it gives an error if the semaphore is [closed](Self::close).
    pub fn acquire_owned(&self) -> AcquireOwned {
        self.acquire_many_owned(1)
    }

    /// As [`acquire_many`](Self::acquire_many), but it gives an error if the semaphore is [closed](Self::close).
    pub fn acquire_many_owned(&self, count: usize) -> AcquireOwned {
        AcquireOwned::new(self.clone(), count)
    }

    /// A permit, if the semaphore is open and one is available that no waiter needs.
    #[must_use = "dropping a permit gives it back at once"]
    pub fn try_acquire(&self) -> Option<Permit> {
        self.try_acquire_many(1)
    }

    /// As [`try_acquire`](Self::try_acquire), for `count` permits together.
    #[must_use = "dropping a permit gives it back at once"]
    pub fn try_acquire_many(&self, count: usize) -> Option<Permit> {
        self.note_effect();
        let is_taken = self.0.lock().try_take(count);
        is_taken.then(|| self.permit(count))
    }

    /// How many permits nobody holds.
    pub fn available(&self) -> usize {
        self.note_effect();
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

    /// Does away with up to `count` available permits that no waiter needs, and returns how many that were.
    pub fn forget_permits(&self, count: usize) -> usize {
        self.note_effect();
        self.0.lock().forget(count)
    }

    /// Ends every wait, present and future, with an error from [`acquire_owned`](Self::acquire_owned) and with a panic from
    /// [`acquire`](Self::acquire). Permits that are held stay valid.
    ///
    /// ```
    /// let downloads = fiberize::sync::Semaphore::new(1);
    /// downloads.close();
    /// assert!(fiberize::block_on(downloads.acquire_owned()).is_err());
    /// ```
    pub fn close(&self) {
        self.note_effect();
        if std::mem::replace(&mut self.0.lock().is_closed, true) {
            return;
        }
        unwind::postpone(|| {
            for priority in Priority::all() {
                let (this, mut next) = (self.clone(), 0);
                ext::defer_shared(priority, move || {
                    let waiter = this.0.lock().waiting[priority as usize].take_waker_in(next..);
                    let Some((number, waker)) = waiter else { return false };
                    next = number + 1;
                    waker.wake();
                    true
                });
            }
        });
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.note_effect();
        self.0.lock().is_closed
    }

    fn release(&self, count: usize) {
        self.note_effect();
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
        probe::touch(Object::Semaphores);
        let Some(first) = self.0.lock().serve_first() else { return false };
        first.wake();
        true
    }
}

/// What a simulator is told.
impl Semaphore {
    /// Makes one for the library's own use, which may be under a lock. So a simulator runs no other core at its calls.
    #[cfg(feature = "node")]
    pub(crate) fn internal(permits: usize) -> Self {
        let this = Self::new(permits);
        this.0.lock().is_internal = true;
        this
    }

    fn note_effect(&self) {
        if probe::may_be_heard() && !self.0.lock().is_internal {
            probe::effect(Object::Semaphores);
        }
    }

    fn resource(&self) -> Resource {
        Resource::Permit(Arc::as_ptr(&self.0).addr())
    }

    fn permit(&self, count: usize) -> Permit {
        probe::note(|| Note::Hold(self.resource()));
        Permit { semaphore: self.clone(), count }
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available", &self.available()).finish_non_exhaustive()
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

    /// How many permits this holds.
    pub fn num_permits(&self) -> usize {
        self.count
    }

    /// Takes over the permits of `other`.
    ///
    /// # Panics
    /// If they are another semaphore's.
    #[track_caller]
    pub fn merge(&mut self, mut other: Self) {
        let is_same = Arc::ptr_eq(&self.semaphore.0, &other.semaphore.0);
        assert!(is_same, "permits of two semaphores cannot be merged; keep them apart");
        self.count += std::mem::take(&mut other.count);
    }

    /// Moves `count` of the permits to a new `Permit`, unless there are fewer.
    pub fn split(&mut self, count: usize) -> Option<Self> {
        self.count = self.count.checked_sub(count)?;
        Some(self.semaphore.permit(count))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        probe::note(|| Note::Release(self.semaphore.resource()));
        self.semaphore.release(self.count);
    }
}
