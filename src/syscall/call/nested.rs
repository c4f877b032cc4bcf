//! An `.await` that stands directly in the body of a `#[fiber]` function.
//!
//! The macro turns `x.await` into `Awaited(x).enter(position).await`. If `x` is a `Call`, that finds the inherent method,
//! which pushes a frame. Any other future gets the method of `NotACall`, which gives it back.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::chunk::Chunk;
use super::frame::{Frame, Header, Methods};
use super::{Call, Position};
use crate::kernel::ext::Coop;
use crate::platform::unwind;

/// The operand of an `.await`. The type is this crate's, so that no method of the user's can take the place of `enter`.
#[derive(Debug)]
pub struct Awaited<T>(pub T);

/// Gives `enter` to every operand that is not a `Call`.
pub trait NotACall<T> {
    /// Returns the operand.
    ///
    /// # Safety
    /// It needs nothing, and is `unsafe` only to match the method that it stands in for.
    unsafe fn __fiberize_enter(self, position: Position) -> T;
}

impl<T> NotACall<T> for Awaited<T> {
    #[inline(always)]
    unsafe fn __fiberize_enter(self, _: Position) -> T {
        self.0
    }
}

impl<A, F: Future> Awaited<Call<A, F>> {
    /// Pushes the call's frame.
    ///
    /// # Safety
    /// The caller is the body that was given `position`, and awaits the result at once. That is rule NESTED.
    #[inline(always)]
    pub unsafe fn __fiberize_enter(self, position: Position) -> Nested<F, F::Output> {
        // A call that can still be moved has never been polled, so the arguments are all that it owns.
        let mut call = ManuallyDrop::new(self.0);
        let Some(arguments) = call.arguments.take() else { unreachable!("a call that has been polled is pinned") };
        // SAFETY: rule NESTED.
        let frame = unsafe { Frame::push(position, call.start, arguments) };
        Nested { frame: frame.cast(), callers_chunk: Some(position.chunk), marker: PhantomData }
    }
}

/// A call whose frame has been pushed. It is polled once to run the body in place. If that suspends, the chain takes the
/// frame over, and by rule INNERMOST the second poll comes only when the output is there.
///
/// It has no destructor. Its caller is dropped only after the chain has dropped the frame, or by the frame's own panic.
pub struct Nested<F, T> {
    frame: NonNull<Header>,
    /// Present until the first poll has suspended.
    callers_chunk: Option<NonNull<Chunk>>,
    marker: PhantomData<(F, T)>,
}

// SAFETY: it stands for the body and the output in its frame, and rule OWNER covers the chain.
unsafe impl<F: Send, T: Send> Send for Nested<F, T> {}
// SAFETY: a shared reference to it gives access to nothing.
unsafe impl<F, T> Sync for Nested<F, T> {}

impl<F, T> Unpin for Nested<F, T> {}

impl<F: Future<Output = T>, T> Future for Nested<F, T> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        let frame = this.frame.cast::<Frame<F>>();
        // SAFETY: by rule NESTED this is polled only by the caller's `.await`, so the chunk and the chain are alive. On the
        // first poll the frame holds a new body, and on the second its output.
        unsafe {
            let Some(chunk) = this.callers_chunk else { return Poll::Ready(Frame::take_output(frame)) };
            let may_run = (chunk.as_ref().limit.get().is_left() && Coop::try_spend())
                || admit_slowly(chunk.as_ref(), this.frame, &Frame::<F>::METHODS, Location::caller(), cx.waker());
            let polled = if may_run { Frame::poll(frame, cx) } else { Poll::Pending };
            if polled.is_pending() {
                std::hint::cold_path();
                this.callers_chunk = None;
                chunk.as_ref().chain.as_ref().take_over(Frame::header(frame));
            }
            polled
        }
    }
}

/// Charges for a call whose fast path has failed, and returns whether its new `frame` may be polled in place.
///
/// # Safety
/// `frame` holds a body that has these `methods` and has never been polled, and `chunk` is its caller's.
#[cold]
#[inline(never)]
unsafe fn admit_slowly(
    chunk: &Chunk,
    frame: NonNull<Header>,
    methods: &'static Methods,
    site: &'static Location<'static>,
    waker: &Waker,
) -> bool {
    /// Drops the body if the waker panics, which is before the chain knows of the frame.
    struct Unpolled(NonNull<Header>, &'static Methods);

    impl Drop for Unpolled {
        fn drop(&mut self) {
            // SAFETY: the frame holds its body, and the panic ends the only caller that could reach it.
            unwind::ignore(|| unsafe { (self.1.drop_body)(self.0) });
        }
    }

    // SAFETY: a chunk does not outlive its chain.
    let chain = unsafe { chunk.chain.as_ref() };
    let unpolled = Unpolled(frame, methods);
    let has_time = chain.charge(site, waker);
    mem::forget(unpolled);
    if has_time && !chunk.limit.get().is_left() {
        chain.note_out_of_stack();
        return false;
    }
    has_time
}

impl<F, T> fmt::Debug for Nested<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nested").finish_non_exhaustive()
    }
}
