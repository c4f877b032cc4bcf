//! The frame of a child that may become a segment: what `run` and `Stack::run` share.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::segment::{SegmentHandle, Segments};
use crate::kernel::ext::Coop;
use crate::kernel::{Answer, StackAddr, StackLimit, Syscall, dispatch};
use crate::util::Pooled;

pub(super) type BoxedFrame<'env, F> = Pin<Pooled<Frame<'env, F>>>;

pin_project! {
    /// A child's frame never moves. When the child's place changes, the caller is given a new frame instead.
    #[project = FrameRef]
    pub(super) enum Frame<'env, F: Future> {
        InPlace { coop: Coop, #[pin] child: F },
        /// The child has become a segment.
        Segment { handle: ColdBox<SegmentHandle<'env, F::Output>> },
        /// The child is the outermost `run`, and there are segments under it.
        Outermost { driver: Option<ColdBox<OutermostRun<'env, F>>> },
    }
}

/// A box for what few frames hold. Its destructor stays out of line, which keeps every frame's own small.
pub(super) struct ColdBox<T>(ManuallyDrop<Option<Box<T>>>);

impl<T> ColdBox<T> {
    pub(super) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Some(Box::new(value))))
    }

    pub(super) fn get(&mut self) -> &mut T {
        self.0.as_mut().expect("it is emptied only when dropped")
    }
}

impl<T> Drop for ColdBox<T> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        self.0.take();
    }
}

/// The outermost `run`, once it has segments to poll.
pub(super) struct OutermostRun<'env, F: Future> {
    pub(super) frame: BoxedFrame<'env, F>,
    pub(super) segments: CloseGuard<'static>,
    /// Makes the next poll skip the frame, as a second poll in the same turn would undo a yield.
    pub(super) was_just_polled: bool,
}

/// Closes segments when dropped. They hold frames that point back at them, so counting references is not enough.
pub(super) struct CloseGuard<'env>(pub(super) Rc<Segments<'env>>);

impl Drop for CloseGuard<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<'env, F: Future> Frame<'env, F> {
    #[inline]
    pub(super) fn boxed(child: F) -> BoxedFrame<'env, F> {
        Pooled::pin(Self::InPlace { coop: Coop::default(), child })
    }

    /// Takes the frame out of `place`, and leaves a new one whose `driver` is empty.
    // As a function of its own, it keeps the copies that a debug build makes out of frames that stay on the stack.
    #[inline]
    pub(super) fn take(place: &mut BoxedFrame<'env, F>) -> BoxedFrame<'env, F> {
        std::mem::replace(place, Pooled::pin(Self::Outermost { driver: None }))
    }

    /// Makes the `Run` syscall under a driver at `base`. `None` means that the child cannot be polled in place.
    #[inline(always)]
    #[track_caller]
    pub(super) fn call(self: Pin<&mut Self>, base: StackAddr, cx: &mut Context<'_>) -> Option<Poll<F::Output>> {
        let FrameRef::InPlace { coop, child } = self.project() else { return None };
        match make_syscall(coop, base, cx.waker()) {
            Poll::Pending => Some(Poll::Pending),
            Poll::Ready(true) => Some(child.poll(cx)),
            Poll::Ready(false) => None,
        }
    }

    /// Polls the child wherever it is, with no check of the stack.
    pub(super) fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.project() {
            FrameRef::InPlace { child, .. } => child.poll(cx),
            FrameRef::Segment { handle } => handle.get().poll(cx.waker()),
            FrameRef::Outermost { .. } => unreachable!("`Run` polls a driver itself"),
        }
    }
}

/// Makes the `Run` syscall, whose answer is whether the child fits on the native stack.
// Inlined into a debug build, its variables would take kilobytes at every level of a recursion.
#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
fn make_syscall(coop: &mut Coop, base: StackAddr, waker: &Waker) -> Poll<bool> {
    let mut fits = false;
    // There are two calls so that each is compiled for a limit of constant size.
    let answer = if coop.is_new() {
        dispatch(Syscall::Run { limit: StackLimit::to_call(base), fits: &mut fits }, coop, waker)
    } else {
        dispatch(Syscall::Run { limit: StackLimit::to_resume(base), fits: &mut fits }, coop, waker)
    };
    match answer {
        Answer::Resume => Poll::Ready(fits),
        Answer::Suspend => Poll::Pending,
    }
}

/// Turns a child that is in place into one of `segments`.
pub(super) fn make_segment<'env, F: Future + 'env>(
    frame: &mut BoxedFrame<'env, F>,
    segments: Rc<Segments<'env>>,
    cx: &mut Context<'_>,
) -> Poll<F::Output> {
    let mut child = Frame::take(frame);
    let child = std::future::poll_fn(move |cx| child.as_mut().resume(cx));
    frame.set(Frame::Segment { handle: ColdBox::new(SegmentHandle::new(segments, child, cx.waker())) });
    Poll::Pending
}
