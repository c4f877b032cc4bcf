//! Finding a wait that can never end.
//!
//! An actor that suspends on promises, and not on its mailbox, publishes those waits under its own lock, and then
//! follows them through the locks of others. Of the actors that close a cycle, the last to publish therefore sees all
//! of it. The search is not atomic, so a cycle counts only if every hop still holds when looked at again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;

use crate::actor::AnyPid;
use crate::actor::process::{Ticket, running_actor};
use crate::kernel::ext::{self, Fifo};
use crate::platform::Lock;
use crate::platform::atomic::fence;
use crate::yield_now;

/// What will fulfil a promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::actor) enum Origin {
    Request(Ticket),
    /// A chained step, by its number, or other work that its producer owes until it is done.
    Work(u64),
}

/// An unsettled promise, without its type.
pub(in crate::actor) struct Debt {
    producer: AnyPid,
    origin: Origin,
    /// `None` once it is closed. Until then, the nearest promise before it that is not a step of the same actor.
    after: Lock<Option<Option<Arc<Debt>>>>,
}

/// One actor's wait for a promise. The promise owns it, so it is gone when that is dropped.
pub(in crate::actor) struct Waiting {
    debt: Arc<Debt>,
    waker: Waker,
    cycle: Lock<Option<Vec<AnyPid>>>,
}

impl Debt {
    pub(super) fn open(producer: &AnyPid, origin: Origin, after: Option<Arc<Self>>) -> Arc<Self> {
        producer.process().debts.fetch_add(1, Relaxed);
        let is_own_step = |debt: &Self| debt.producer == *producer && matches!(debt.origin, Origin::Work(_));
        let after = after.and_then(|debt| if is_own_step(&debt) { debt.after.lock().clone()? } else { Some(debt) });
        Arc::new(Self { producer: producer.clone(), origin, after: Lock::new(Some(after)) })
    }

    pub(super) fn close(&self) {
        let _after = self.after.lock().take();
        self.producer.process().debts.fetch_sub(1, Relaxed);
    }

    /// The debts that must be settled before this one can be.
    fn held_up_by(&self) -> Vec<Arc<Self>> {
        let Some(after) = self.after.lock().clone() else { return Vec::new() };
        let ticket = if let Origin::Request(ticket) = self.origin { Some(ticket) } else { None };
        let waits = self.producer.process().waits_that_hold_up(ticket).unwrap_or_default();
        waits.iter().filter(|wait| wait.cycle.lock().is_none()).map(|wait| wait.debt.clone()).chain(after).collect()
    }
}

impl Waiting {
    /// Tells the running actor, if there is one, that it waits for the debt.
    #[inline]
    pub(super) fn begin(debt: impl FnOnce() -> Option<Arc<Debt>>, waker: &Waker) -> Option<Arc<Self>> {
        let actor = running_actor(AnyPid::clone)?;
        let wait = Arc::new(Self { debt: debt()?, waker: ext::keep_waker(waker), cycle: Lock::new(None) });
        actor.process().begin_wait(wait.clone());
        Some(wait)
    }

    pub(super) fn cycle(&self) -> Option<Vec<AnyPid>> {
        self.cycle.lock().clone()
    }

    /// For a wait that `waiter` has just published.
    pub(in crate::actor) fn look_for_a_cycle(self: Arc<Self>, waiter: &AnyPid) {
        // Of the actors that have each added a debt to the next, the last past this fence sees its own.
        fence(SeqCst);
        let is_still_awaited = Arc::strong_count(&self) > 1;
        if !is_still_awaited || waiter.process().debts.load(Relaxed) == 0 {
            return;
        }
        let (start, wait, waiter) = (self.debt.clone(), Arc::downgrade(&self), waiter.clone());
        ext::spread_async(async move {
            let Some(cycle) = cycle_through(start, &waiter).await else { return };
            if let Some(wait) = wait.upgrade() {
                *wait.cycle.lock() = Some(cycle);
                let mut waker = Some(wait.waker.clone());
                ext::spread(move || waker.take().map(Waker::wake).is_some());
            }
        });
    }
}

/// The actors on a shortest way from `start` back to it, through a debt of `waiter`, which comes first.
async fn cycle_through(start: Arc<Debt>, waiter: &AnyPid) -> Option<Vec<AnyPid>> {
    // Each debt that has been reached, and the one before it.
    let mut reached = BTreeMap::from([(Arc::as_ptr(&start), (start.clone(), None))]);
    let (mut frontier, mut debt) = (Fifo::default(), start.clone());
    loop {
        for next in debt.held_up_by() {
            if Arc::ptr_eq(&next, &start) && debt.producer == *waiter {
                let way_back = std::iter::successors(Some(&debt), |debt| reached[&Arc::as_ptr(debt)].1.as_ref());
                return confirm(way_back, &start).await;
            }
            reached.entry(Arc::as_ptr(&next)).or_insert_with(|| {
                frontier.push(next.clone());
                (next, Some(debt.clone()))
            });
        }
        debt = frontier.pop()?;
        yield_now().await;
    }
}

async fn confirm(way_back: impl Iterator<Item = &Arc<Debt>>, start: &Arc<Debt>) -> Option<Vec<AnyPid>> {
    let (mut cycle, mut later) = (Vec::new(), start);
    for debt in way_back {
        debt.held_up_by().iter().find(|next| Arc::ptr_eq(next, later))?;
        if cycle.last() != Some(&debt.producer) {
            cycle.push(debt.producer.clone());
        }
        later = debt;
        yield_now().await;
    }
    if cycle.len() > 1 && cycle.last() == cycle.first() {
        cycle.pop();
    }
    cycle[1..].reverse();
    Some(cycle)
}
