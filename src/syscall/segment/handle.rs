//! The caller's end of a segment.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::rc::Rc;
use std::task::{Poll, Waker, ready};

use futures_lite::FutureExt;

use super::{Key, Segments, watch};
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::platform::unwind::{self, Payload};
use crate::util::oneshot;

/// Waits for a segment's result. Dropping it drops the segment, and all that the segment has called.
pub(crate) struct SegmentHandle<'env, T> {
    segments: Rc<Segments<'env>>,
    key: Key,
    /// Closes when the segment ends, with a result or by being dropped.
    result: oneshot::Receiver<Result<T, Payload>>,
    coop: Coop,
}

impl<'env, T: 'env> SegmentHandle<'env, T> {
    /// Makes `child` a segment, which wakes `caller` when it ends.
    pub(crate) fn new(segments: Rc<Segments<'env>>, child: impl Future<Output = T> + 'env, caller: &Waker) -> Self {
        segments.refuse_to_wait_above_the_driver();
        let (sender, result) = oneshot::channel();
        result.register(caller);
        let key = segments.add(Box::pin(async move {
            #[expect(clippy::redundant_async_block, reason = "it takes the child's destructor inside the catch")]
            let result = AssertUnwindSafe(async { child.await }).catch_unwind().await;
            if result.is_err() {
                // Unwinding is slow, so the clock is read after it.
                Coop::spend_by_the_clock();
            }
            sender.send(result);
        }));
        watch::note_wait_for_segment(|| true);
        Self { segments, key, result, coop: Coop::suspended() }
    }
}

impl<T> SegmentHandle<'_, T> {
    pub(crate) fn poll(&mut self, caller: &Waker) -> Poll<T> {
        if self.result.is_closed() {
            ready!(self.coop.poll_charge_wait(Call::Run, caller, || true));
        }
        if let Some(result) = self.result.try_take() {
            return Poll::Ready(result.unwrap_or_else(|payload| resume_unwind(payload)));
        }
        assert!(
            !self.result.is_closed(),
            "a `run` was polled after it had finished, or after the call that began it had ended; \
             await it where it was first polled, or `spawn` the work instead"
        );
        self.segments.refuse_to_wait_above_the_driver();
        self.result.register(caller);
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
        if !self.result.is_closed() {
            self.result.deregister();
            self.segments.drop_subtree(self.key);
        } else if let Some(Err(payload)) = self.result.try_take() {
            // In place, the child's panic would have reached the caller by now.
            unwind::resume(payload);
        }
    }
}
