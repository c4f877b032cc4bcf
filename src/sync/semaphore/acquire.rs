//! Waiting for permits.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::counter::WaiterKey;
use super::{Permit, Semaphore};
use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle};
use crate::platform::StoredWaker;
use crate::util::probe::{self, Note, Object};

/// The semaphore was [closed](Semaphore::close).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct AcquireError;

impl fmt::Display for AcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the semaphore is closed")
    }
}

impl Error for AcquireError {}

/// The future of [`Semaphore::acquire`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Acquire(pub(super) AcquireOwned);

impl Future for Acquire {
    type Output = Permit;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Permit> {
        let acquired = ready!(Pin::new(&mut self.0).poll(cx));
        Poll::Ready(acquired.expect("`acquire` found its semaphore closed; use `acquire_owned`, which gives an error"))
    }
}

/// The future of [`Semaphore::acquire_owned`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct AcquireOwned {
    semaphore: Semaphore,
    wanted: usize,
    key: Option<WaiterKey>,
    coop: Coop,
}

impl Future for AcquireOwned {
    type Output = Result<Permit, AcquireError>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { semaphore, wanted, key, coop } = &mut *self;
        let may_be_served = || {
            let counter = semaphore.0.lock();
            key.is_none_or(|key| !counter.is_waiting(key)) || counter.next_to_serve().is_some() || counter.is_closed
        };
        ready!(coop.poll_charge_wait(Call::Acquire, cx.waker(), may_be_served));
        probe::touch(Object::Semaphores);
        // Declared before the guard, so that a waker is never dropped under the lock.
        let mut waker = StoredWaker::new(cx.waker());
        let mut counter = semaphore.0.lock();
        if counter.is_closed && key.is_none_or(|key| counter.is_waiting(key)) {
            let waiter = key.take().and_then(|key| counter.remove_waiter(key));
            drop((counter, waiter));
            return Poll::Ready(Err(AcquireError));
        }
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
            return Poll::Ready(Ok(self.semaphore.permit(self.wanted)));
        }
        probe::note(|| Note::Wait(self.semaphore.resource()));
        Coop::noting_wait(Call::Acquire, Poll::Pending)
    }
}

impl AcquireOwned {
    pub(super) fn new(semaphore: Semaphore, wanted: usize) -> Self {
        Self { semaphore, wanted, key: None, coop: Coop::default() }
    }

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

impl Drop for AcquireOwned {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let unserved = self.semaphore.0.lock().remove_waiter(key);
        // Even with nothing to give back, it may have been holding up those behind it.
        self.semaphore.release(if unserved.is_some() { 0 } else { self.wanted });
    }
}
