//! The full form of a promise: where an outcome of any kind passes to any waiters. One lock guards all of it.

use std::sync::Arc;
use std::task::{Poll, Waker};

use crate::Priority;
use crate::actor::deadlock::{Source, WaitNode};
use crate::actor::{AnyPid, AskError};
use crate::kernel::ext::{self, Handle};
use crate::platform::{Lock, StoredWaker, unwind};
use crate::util::{WaitList, Waiter, job};

/// The key of the promise that was made with the slot. Its copies have others.
pub(super) const FIRST: u64 = 0;

/// How many waiters besides the first the simulator wakes in the step that settles the promise. Its schedules count on it.
const WOKEN_AT_ONCE_WHEN_SIMULATED: usize = 2;

pub(super) type Outcome<R> = Result<R, AskError>;

pub(super) struct Slot<R> {
    pub(super) producer: AnyPid,
    state: Lock<State<R>>,
    /// `abandon`, for a destructor that cannot ask for `R: 'static`.
    pub(super) abandon: fn(Arc<Self>),
}

struct State<R> {
    is_settled: bool,
    value: Option<R>,
    first_waiter: Option<StoredWaker>,
    rare: Option<Box<Rare<R>>>,
}

struct Rare<R> {
    error: Option<AskError>,
    /// By priority, and then by key.
    other_waiters: [WaitList; 3],
    /// How a shared promise gives out its outcome.
    copy: Option<fn(&R) -> R>,
    node: Option<Arc<WaitNode>>,
    /// The producer no longer owes it.
    is_released: bool,
    /// How many replies it has besides one.
    spare_replies: usize,
}

impl<R> State<R> {
    fn rare(&mut self) -> &mut Rare<R> {
        let new = || {
            let other_waiters = Default::default();
            Box::new(Rare { error: None, other_waiters, copy: None, node: None, is_released: false, spare_replies: 0 })
        };
        self.rare.get_or_insert_with(new)
    }

    fn take(&mut self) -> Option<Outcome<R>> {
        let Some(rare) = &mut self.rare else { return self.value.take().map(Ok) };
        match rare.copy {
            Some(copy) => self.value.as_ref().map(copy).map(Ok).or_else(|| rare.error.clone().map(Err)),
            None => self.value.take().map(Ok).or_else(|| rare.error.take().map(Err)),
        }
    }
}

impl<R> Rare<R> {
    fn remove_waiter(&mut self, key: u64) -> Option<Waiter> {
        self.other_waiters.iter_mut().find_map(|waiters| waiters.remove(key))
    }
}

impl<R> Drop for State<R> {
    fn drop(&mut self) {
        if let Some(unread) = self.value.take() {
            unwind::discard(unread);
        }
    }
}

impl<R: 'static> Slot<R> {
    pub(super) fn new(producer: &AnyPid) -> Arc<Self> {
        let state = Lock::new(State { is_settled: false, value: None, first_waiter: None, rare: None });
        Arc::new(Self { producer: producer.clone(), state, abandon: Self::abandon })
    }

    fn abandon(self: Arc<Self>) {
        if let spares @ 1.. = &mut self.state.lock().rare().spare_replies {
            return *spares -= 1;
        }
        if self.release() {
            self.producer.clone().process().abandon_reply(Box::new(move |error| self.settle(Err(error))));
        } else {
            self.settle(Err(AskError::NoReply));
        }
    }
}

impl<R> Slot<R> {
    /// The first outcome stands.
    pub(super) fn settle(&self, outcome: Outcome<R>) {
        self.producer.process().note_touch();
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_settled, true) {
            drop(state);
            return unwind::discard(outcome);
        }
        match outcome {
            Ok(value) => state.value = Some(value),
            Err(error) => state.rare().error = Some(error),
        }
        let first = state.first_waiter.take();
        let has_rare = state.rare.is_some();
        drop(state);
        if has_rare {
            self.settle_rare(first);
        } else if let Some(first) = first {
            first.wake();
        }
    }

    #[cold]
    fn settle_rare(&self, first: Option<StoredWaker>) {
        let mut state = self.state.lock();
        let node = state.rare().node.take();
        let others = std::mem::take(&mut state.rare().other_waiters);
        drop(state);
        if let Some(node) = node {
            node.close();
        }
        unwind::postpone(|| {
            // A wake is a step, so only one is part of this one.
            let is_simulated = Handle::simulator().is_some();
            let mut wakes_left = if is_simulated { WOKEN_AT_ONCE_WHEN_SIMULATED } else { usize::from(first.is_none()) };
            for (priority, mut waiters) in Priority::all().zip(others) {
                while wakes_left > 0
                    && let Some(waiter) = waiters.pop_first()
                {
                    wakes_left -= 1;
                    waiter.wake();
                }
                if !waiters.is_empty() {
                    ext::defer_shared(priority, job::for_each(waiters, Waiter::wake));
                }
            }
            if let Some(first) = first {
                first.wake();
            }
        });
    }

    /// Settles a new slot as one whose outcome has been taken.
    pub(super) fn mark_taken(&self) {
        self.state.lock().is_settled = true;
    }

    /// Frees the producer from owing the answer. Returns whether it owed it.
    pub(super) fn release(&self) -> bool {
        let mut state = self.state.lock();
        let is_settled = state.is_settled;
        let was_released = std::mem::replace(&mut state.rare().is_released, true);
        let node = state.rare().node.take();
        drop(state);
        if let Some(node) = node {
            node.close();
        }
        !is_settled && !was_released
    }

    pub(super) fn add_reply(&self) {
        self.state.lock().rare().spare_replies += 1;
    }

    pub(super) fn is_settled(&self) -> bool {
        self.state.lock().is_settled
    }

    /// Ready once it is settled, with the outcome if it `takes` and there is still one.
    #[inline]
    pub(super) fn poll(&self, key: u64, takes: bool, waker: &Waker) -> Poll<Option<Outcome<R>>> {
        // Declared before the guard, so that a waker is never dropped under the lock.
        let waker = ext::clone_waker(waker);
        let mut state = self.state.lock();
        if state.is_settled {
            return Poll::Ready(takes.then(|| state.take()).flatten());
        }
        if key == FIRST {
            let earlier = state.first_waiter.replace(waker);
            drop((state, earlier));
        } else {
            let earlier = state.rare().remove_waiter(key);
            state.rare().other_waiters[Handle::current_priority() as usize].push(key, waker, ());
            drop((state, earlier));
        }
        Poll::Pending
    }

    pub(super) fn try_take(&self) -> Option<Outcome<R>> {
        self.state.lock().take()
    }

    pub(super) fn forget_waiter(&self, key: u64) {
        let _waker = self.state.lock().rare().remove_waiter(key);
    }

    pub(super) fn share(&self)
    where
        R: Clone,
    {
        self.state.lock().rare().copy = Some(R::clone);
    }

    /// What the producer owes, if it still does. The first call says what that waits for in turn.
    pub(super) fn node(&self, source: Source, after: Option<Arc<WaitNode>>) -> Option<Arc<WaitNode>> {
        let mut state = self.state.lock();
        let is_owed = !state.is_settled && !state.rare().is_released;
        is_owed.then(|| state.rare().node.get_or_insert_with(|| WaitNode::open(&self.producer, source, after)).clone())
    }
}
