//! One waiter's hold on the full form of a promise.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::slot::{FIRST, Outcome, Slot};
use crate::actor::deadlock::{Source, WaitEdge, WaitNode};
use crate::actor::id::unique;
use crate::actor::{AnyPid, AskError};
use crate::kernel::Call;
use crate::kernel::ext::Coop;

pub(in crate::actor) struct Reader<R> {
    pub(super) slot: Arc<Slot<R>>,
    source: Source,
    key: u64,
    waiting: Option<Arc<WaitEdge>>,
}

impl<R> Reader<R> {
    pub(super) fn first(slot: Arc<Slot<R>>, source: Source) -> Self {
        Self { slot, source, key: FIRST, waiting: None }
    }

    pub(in crate::actor) fn copy(&self) -> Self {
        Self { slot: self.slot.clone(), source: self.source, key: unique(), waiting: None }
    }

    pub(in crate::actor) fn node(&self) -> Option<Arc<WaitNode>> {
        self.slot.node(self.source, None)
    }

    /// Has `waker` woken when it is settled, which may be now. That is no wait of the running actor.
    pub(in crate::actor) fn wake_when_settled(&self, waker: Waker) {
        if self.slot.poll(self.key, false, &waker).is_ready() {
            waker.wake_by_ref();
        }
    }

    pub(in crate::actor) fn try_take(&self) -> Option<Outcome<R>> {
        self.slot.try_take()
    }

    #[track_caller]
    pub(super) fn poll_outcome(&mut self, waker: &Waker) -> Poll<Outcome<R>> {
        let taken = "a promise was polled after its result was taken; keep the result, or use `shared`";
        Poll::Ready(ready!(self.poll_slot(true, waker))?.expect(taken))
    }

    /// Ready with an error for a deadlock, and otherwise as `Slot::poll` is.
    fn poll_slot(&mut self, takes: bool, waker: &Waker) -> Poll<Result<Option<Outcome<R>>, AskError>> {
        self.slot.producer.process().note_touch();
        let earlier_wait = self.waiting.take();
        if let Poll::Ready(outcome) = self.slot.poll(self.key, takes, waker) {
            return Poll::Ready(Ok(outcome));
        }
        if let Some(cycle) = earlier_wait.and_then(|wait| wait.cycle()) {
            return Poll::Ready(Err(AskError::Deadlock(cycle)));
        }
        self.waiting = WaitEdge::begin(|| self.node(), waker);
        Coop::noting_wait(Call::Promise, Poll::Pending)
    }
}

impl<R> Drop for Reader<R> {
    fn drop(&mut self) {
        if self.key != FIRST {
            self.slot.forget_waiter(self.key);
        }
    }
}

/// A promise without its type, which can be waited for but gives no value.
pub(in crate::actor) trait AnyPromise {
    /// What will fulfil it, if it is unsettled and `actor` is its producer.
    fn owed_by(&self, actor: &AnyPid) -> Option<Source>;

    fn watch(&self) -> Box<dyn AnyPromise>;

    /// An error is a deadlock.
    fn poll_settled(&mut self, waker: &Waker) -> Poll<Result<(), AskError>>;
}

impl<R: 'static> AnyPromise for Reader<R> {
    fn owed_by(&self, actor: &AnyPid) -> Option<Source> {
        (self.slot.producer == *actor && !self.slot.is_settled()).then_some(self.source)
    }

    fn watch(&self) -> Box<dyn AnyPromise> {
        Box::new(self.copy())
    }

    fn poll_settled(&mut self, waker: &Waker) -> Poll<Result<(), AskError>> {
        self.poll_slot(false, waker).map_ok(drop)
    }
}
