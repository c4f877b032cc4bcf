use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::frame::{BoxedFrame, CloseGuard, ColdBox, Frame, FrameRef, OutermostRun, make_segment};
use super::segment::{Segments, WatchedCall};
use crate::kernel::{Driving, StackAddr};

/// Calls `child` and waits for its result: recursion that can be preempted, to a depth limited only by memory.
///
/// The child is part of the calling fiber. Its panic unwinds into the caller, and dropping the future drops it and
/// all that it has called, innermost first. Outside a fiber it works the same, with no budget.
///
/// ```
/// use fiberize::{block_on, run};
///
/// async fn depth(n: u64) -> u64 {
///     if n == 0 { 0 } else { run(depth(n - 1)).await + 1 }
/// }
/// assert_eq!(block_on(depth(1_000_000)), 1_000_000);
/// ```
///
/// A child that lies deep is polled by the outermost `run` rather than through its callers. So once started, it may
/// advance while its own `Run` is not polled, and outside any wrapper that its caller put around that `Run`.
///
/// For a child that borrows, see [`with_stack`](crate::with_stack) and [`run_borrowed`](crate::run_borrowed).
///
/// # Panics
/// With the child's panic. It may also panic if it is moved, once started, out of a call that then ends.
#[inline]
pub fn run<F: Future + 'static>(child: F) -> Run<F> {
    Run(Frame::boxed(child))
}

/// The future of [`run`].
// One word wide: anything wider measurably slows every call.
#[must_use = "futures do nothing unless awaited"]
pub struct Run<F: Future>(BoxedFrame<'static, F>);

impl<F: Future + 'static> Future for Run<F> {
    type Output = F::Output;

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.0.as_mut().call(Driving::base(), cx) {
            Some(polled) => polled,
            None => self.poll_elsewhere(cx),
        }
    }
}

impl<F: Future + 'static> Run<F> {
    #[cold]
    #[inline(never)]
    fn poll_elsewhere(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        if Driving::base() == StackAddr::WATCHED {
            return self.poll_watched(cx);
        }
        let polled = match self.0.as_mut().project() {
            FrameRef::InPlace { .. } if Driving::base() == StackAddr::NOWHERE => return self.poll_as_outermost(cx),
            FrameRef::InPlace { .. } => make_segment(&mut self.0, Segments::of_outermost_run(), cx),
            FrameRef::Outermost { driver: Some(driver) } => return driver.get().poll(cx),
            _ => self.0.as_mut().resume(cx),
        };
        if let FrameRef::Segment { handle } = self.0.as_mut().project() {
            handle.get().show_to_watcher();
        }
        polled
    }

    /// Polls a call that is the first under a `timeout`, and tells that of the segments under it.
    fn poll_watched(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        let is_new = matches!(self.0.as_mut().project(), FrameRef::InPlace { coop, .. } if coop.is_new());
        let call = WatchedCall::begin(std::ptr::from_ref(self).addr(), !is_new);
        let polled = Pin::new(&mut *self).poll(cx);
        if let FrameRef::Outermost { driver: Some(driver) } = self.0.as_mut().project() {
            call.note_driver(&driver.get().segments.0);
        }
        polled
    }

    /// Polls the outermost call. Most never have a segment, and so the `OutermostRun` is made only for one that does.
    #[inline]
    fn poll_as_outermost(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut new_segments = NewSegments(None);
        let driving = Driving::begin(&mut new_segments.0);
        let polled = self.0.as_mut().resume(cx);
        drop(driving);
        let Some(segments) = new_segments.0.take_if(|_| polled.is_pending()) else { return polled };
        self.begin_to_drive(segments);
        self.poll_elsewhere(cx)
    }

    fn begin_to_drive(&mut self, segments: Rc<dyn Any>) {
        let frame = Frame::take(&mut self.0);
        let driver = Some(ColdBox::new(OutermostRun {
            frame,
            segments: CloseGuard(Segments::downcast(segments)),
            was_just_polled: true,
        }));
        if let FrameRef::Outermost { driver: empty } = self.0.as_mut().project() {
            *empty = driver;
        }
    }
}

/// The segments made during a poll that may yet return or panic, and so never need them.
struct NewSegments(Option<Rc<dyn Any>>);

impl Drop for NewSegments {
    #[inline]
    fn drop(&mut self) {
        if let Some(segments) = self.0.take() {
            Segments::downcast(segments).close();
        }
    }
}

impl<F: Future> OutermostRun<'static, F> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        let segments = &self.segments.0;
        segments.register_with_fiber();
        let mut lent: Option<Rc<dyn Any>> = Some(segments.clone());
        let _driving = Driving::begin(&mut lent);
        segments.drive(cx, |cx| {
            if std::mem::take(&mut self.was_just_polled) { Poll::Pending } else { self.frame.as_mut().resume(cx) }
        })
    }
}

impl<F: Future> fmt::Debug for Run<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}
