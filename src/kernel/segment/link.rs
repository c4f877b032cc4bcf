//! The caller's end of a segment.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::rc::Rc;
use std::task::{Poll, Waker};

use futures_lite::FutureExt;

use super::{Key, Segments, watch};
use crate::kernel::budget::admission;
use crate::kernel::{Call, Coop};
use crate::platform::StoredWaker;
use crate::platform::unwind::{self, Payload};

/// Waits for a segment's result. Dropping it drops the segment, and all that the segment has called.
pub(crate) struct SegmentHandle<'env, T> {
    segments: Rc<Segments<'env>>,
    key: Key,
    shared: Rc<Shared<T>>,
    coop: Coop,
}

struct Shared<T> {
    result: Cell<Option<Result<T, Payload>>>,
    caller: Cell<Option<StoredWaker>>,
    has_ended: Cell<bool>,
}

/// Tells the caller that the segment has ended, with a result or by being dropped.
struct Farewell<T>(Rc<Shared<T>>);

impl<T> Drop for Farewell<T> {
    fn drop(&mut self) {
        self.0.has_ended.set(true);
        if let Some(caller) = self.0.caller.take() {
            caller.wake();
        }
    }
}

impl<'env, T: 'env> SegmentHandle<'env, T> {
    /// Makes `child` a segment, which wakes `caller` when it ends.
    pub(crate) fn new(segments: Rc<Segments<'env>>, child: impl Future<Output = T> + 'env, caller: &Waker) -> Self {
        segments.refuse_to_wait_above_the_driver();
        let caller = Cell::new(Some(StoredWaker::new(caller)));
        let shared = Rc::new(Shared { result: Cell::new(None), caller, has_ended: Cell::new(false) });
        let farewell = Farewell(shared.clone());
        let key = segments.add(Box::pin(async move {
            #[expect(clippy::redundant_async_block, reason = "it takes the child's destructor inside the catch")]
            let result = AssertUnwindSafe(async { child.await }).catch_unwind().await;
            if result.is_err() {
                // Unwinding is slow.
                admission::spend_by_the_clock();
            }
            farewell.0.result.set(Some(result));
            drop(farewell);
        }));
        watch::note_wait_for_segment(|| true);
        Self { segments, key, shared, coop: Coop::suspended() }
    }
}

impl<T> SegmentHandle<'_, T> {
    pub(crate) fn poll(&mut self, caller: &Waker) -> Poll<T> {
        if self.shared.has_ended.get() && !self.coop.poll_finish(Call::Run, caller, || true) {
            return Poll::Pending;
        }
        if let Some(result) = self.shared.result.take() {
            return Poll::Ready(result.unwrap_or_else(|payload| resume_unwind(payload)));
        }
        assert!(
            !self.shared.has_ended.get(),
            "a `run` was polled after it had finished, or after the call that began it had ended; \
             await it where it was first polled, or `spawn` the work instead"
        );
        self.segments.refuse_to_wait_above_the_driver();
        let known = self.shared.caller.take().filter(|known| known.will_wake(caller));
        self.shared.caller.set(known.or_else(|| Some(StoredWaker::new(caller))));
        watch::note_wait_for_segment(|| !self.segments.ready.is_empty());
        Poll::Pending
    }
}

impl<T> SegmentHandle<'static, T> {
    /// Tells a watcher that owns this call of the segment, so that it can drop it piece by piece.
    pub(crate) fn show_to_watcher(&self) {
        watch::note_segment(&self.segments, self.key);
    }
}

impl<T> Drop for SegmentHandle<'_, T> {
    fn drop(&mut self) {
        if !self.shared.has_ended.get() {
            self.shared.caller.take();
            self.segments.drop_subtree(self.key);
        } else if let Some(Err(payload)) = self.shared.result.take() {
            // In place, the child's panic would have reached the caller by now.
            unwind::resume(payload);
        }
    }
}
