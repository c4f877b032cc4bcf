//! Where a promise's outcome passes from its reply to its waiters. One lock guards all of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::deadlock::{Debt, Origin};
use crate::actor::{AnyPid, AskError};
use crate::kernel::ext;
use crate::platform::Lock;

/// The key of the promise that was made with the slot. Its copies have others.
pub(super) const FIRST: u64 = 0;

pub(super) type Outcome<R> = Result<R, AskError>;
type Copier<R> = fn(&Outcome<R>) -> Outcome<R>;

pub(super) struct Slot<R> {
    pub(super) producer: AnyPid,
    state: Lock<State<R>>,
    /// `abandon`, for a destructor that cannot ask for `R: 'static`.
    pub(super) abandon: fn(Arc<Self>),
}

struct State<R> {
    is_settled: bool,
    outcome: Option<Outcome<R>>,
    first_waiter: Option<Waker>,
    rare: Option<Box<Rare<R>>>,
}

struct Rare<R> {
    other_waiters: BTreeMap<u64, Waker>,
    /// How a shared promise gives out its outcome.
    copy: Option<Copier<R>>,
    debt: Option<Arc<Debt>>,
    /// The producer no longer owes it.
    is_released: bool,
}

impl<R> State<R> {
    fn rare(&mut self) -> &mut Rare<R> {
        let new = || Box::new(Rare { other_waiters: BTreeMap::new(), copy: None, debt: None, is_released: false });
        self.rare.get_or_insert_with(new)
    }

    fn take(&mut self) -> Option<Outcome<R>> {
        match self.rare.as_ref().and_then(|rare| rare.copy) {
            Some(copy) => self.outcome.as_ref().map(copy),
            None => self.outcome.take(),
        }
    }
}

impl<R: 'static> Slot<R> {
    #[inline]
    pub(super) fn new(producer: &AnyPid) -> Arc<Self> {
        let state = Lock::new(State { is_settled: false, outcome: None, first_waiter: None, rare: None });
        Arc::new(Self { producer: producer.clone(), state, abandon: Self::abandon })
    }

    fn abandon(self: Arc<Self>) {
        match self.release() {
            true => self.producer.clone().process().abandon_reply(Box::new(move |error| self.settle(Err(error)))),
            false => self.settle(Err(AskError::NoReply)),
        }
    }
}

impl<R> Slot<R> {
    /// The first outcome stands.
    #[inline]
    pub(super) fn settle(&self, outcome: Outcome<R>) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_settled, true) {
            return;
        }
        state.outcome = Some(outcome);
        let first = state.first_waiter.take();
        let rare = state.rare.as_mut().map(|rare| (rare.debt.take(), std::mem::take(&mut rare.other_waiters)));
        drop(state);
        rare.into_iter().for_each(|(debt, others)| settle_rare(debt, others));
        first.into_iter().for_each(Waker::wake);
    }

    /// Ends the producer's debt. Returns whether it had one.
    pub(super) fn release(&self) -> bool {
        let mut state = self.state.lock();
        let is_settled = state.is_settled;
        let (was_released, debt) = (std::mem::replace(&mut state.rare().is_released, true), state.rare().debt.take());
        drop(state);
        debt.inspect(|debt| debt.close());
        !is_settled && !was_released
    }

    pub(super) fn is_settled(&self) -> bool {
        self.state.lock().is_settled
    }

    /// Ready once it is settled, with the outcome if it `takes` and there is still one.
    #[inline]
    pub(super) fn poll(&self, key: u64, takes: bool, waker: &Waker) -> Poll<Option<Outcome<R>>> {
        // Declared before the guard, so that a waker is never dropped under the lock.
        let mut waker = Some(ext::keep_waker(waker));
        let mut state = self.state.lock();
        if state.is_settled {
            return Poll::Ready(takes.then(|| state.take()).flatten());
        }
        waker = match key {
            FIRST => std::mem::replace(&mut state.first_waiter, waker),
            _ => waker.and_then(|waker| state.rare().other_waiters.insert(key, waker)),
        };
        drop((state, waker));
        Poll::Pending
    }

    pub(super) fn try_take(&self) -> Option<Outcome<R>> {
        self.state.lock().take()
    }

    pub(super) fn forget_waiter(&self, key: u64) {
        let _waker = self.state.lock().rare().other_waiters.remove(&key);
    }

    pub(super) fn share(&self)
    where
        R: Clone,
    {
        self.state.lock().rare().copy = Some(Outcome::clone);
    }

    /// What the producer owes, if it still does. The first call says what that waits for in turn.
    pub(super) fn debt(&self, origin: Origin, after: Option<Arc<Debt>>) -> Option<Arc<Debt>> {
        let mut state = self.state.lock();
        let is_owed = !state.is_settled && !state.rare().is_released;
        is_owed.then(|| state.rare().debt.get_or_insert_with(|| Debt::open(&self.producer, origin, after)).clone())
    }
}

#[cold]
fn settle_rare(debt: Option<Arc<Debt>>, mut waiters: BTreeMap<u64, Waker>) {
    debt.inspect(|debt| debt.close());
    let mut wake_one = move || waiters.pop_first().map(|(_, waiter)| waiter.wake()).is_some();
    if wake_one() && wake_one() {
        ext::spread(wake_one);
    }
}
