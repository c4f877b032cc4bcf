//! An `.await` that stands directly in the body of a `#[fiber]` function.
//!
//! The macro turns `x.await` into `Awaited(x).enter(position.entry()).await`. If `x` is a `Call`, that finds the inherent method,
//! which pushes a frame. Any other future gets the method of `NotACall`, which gives it back.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::frame::{Frame, Methods};
use super::{Call, Chain, Position};
use crate::kernel::ext::Coop;
use crate::platform::unwind;

/// The operand of an `.await`. The type is this crate's, so that no method of the user's can take the place of `enter`.
#[derive(Debug)]
pub struct Awaited<T>(pub T);

/// The right to push one frame.
#[derive(Debug)]
pub struct Entry(Position);

impl Position {
    /// # Safety
    /// The caller is the body that was given this position. It passes the entry straight to `__fiberize_enter`, and awaits
    /// the result at once. That is rule NESTED.
    #[inline(always)]
    pub unsafe fn entry(self) -> Entry {
        Entry(self)
    }
}

/// Gives `enter` to every operand that is not a `Call`.
pub trait NotACall<T> {
    /// Returns the operand.
    fn __fiberize_enter(self, entry: Entry) -> T;
}

impl<T> NotACall<T> for Awaited<T> {
    #[inline]
    fn __fiberize_enter(self, _: Entry) -> T {
        self.0
    }
}

impl<A, F: Future> Awaited<Call<A, F>> {
    /// Pushes the call's frame.
    // Inlined into a debug build, its variables would take a kilobyte of native stack at every `.await`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __fiberize_enter(self, Entry(position): Entry) -> Nested<F, F::Output> {
        // A call that can still be moved has never been polled, so the arguments are all that it owns.
        let mut call = ManuallyDrop::new(self.0);
        let Some(arguments) = call.arguments.take() else { unreachable!("a call that has been polled is pinned") };
        // SAFETY: whoever made the entry vouches for rule NESTED.
        unsafe {
            let frame = position.push_child(Frame::<F>::SIZE);
            Frame::build(frame, call.start, arguments);
            Nested { frame, has_suspended: false, marker: PhantomData }
        }
    }
}

/// A call whose frame has been pushed. It is polled once to run the body in place. If that suspends, the chain takes the
/// frame over, and by rule INNERMOST the second poll comes only when the output is there.
///
/// It has no destructor. Its caller is dropped only after the chain has dropped the frame, or by the frame's own panic.
// Packed, it fits in the padding after the state byte of its caller's future.
#[repr(Rust, packed)]
pub struct Nested<F, T> {
    frame: Position,
    has_suspended: bool,
    /// Stands for the body and the output in the frame, so that this is `Send` only if they are.
    marker: PhantomData<(F, T)>,
}

impl<F, T> Unpin for Nested<F, T> {}

impl<F: Future<Output = T>, T> Future for Nested<F, T> {
    type Output = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        let frame = this.frame;
        // SAFETY: by rule NESTED this is polled only by the caller's `.await`, so the frame is live. On the first poll it
        // holds a new body, and on the second its output.
        unsafe {
            if this.has_suspended {
                return Poll::Ready(Frame::<F>::take_output(frame));
            }
            let may_run = (frame.chunk().limit.get().is_left() && Coop::try_spend())
                || admit_slowly(frame, &Frame::<F>::METHODS, Location::caller(), cx.waker());
            let polled = if may_run { Frame::<F>::poll(frame, cx) } else { Poll::Pending };
            if polled.is_pending() {
                std::hint::cold_path();
                this.has_suspended = true;
                Chain::take_over(frame, &Frame::<F>::METHODS);
            }
            polled
        }
    }
}

/// Charges for a call whose fast path has failed, and returns whether its new `frame` may be polled in place.
///
/// # Safety
/// `frame` holds a body that has these `methods`, and has never been polled.
#[cold]
#[inline(never)]
unsafe fn admit_slowly(
    frame: Position,
    methods: &'static Methods,
    site: &'static Location<'static>,
    waker: &Waker,
) -> bool {
    /// Drops the body if the waker panics, which is before the chain knows of the frame.
    struct Unpolled(Position, &'static Methods);

    impl Drop for Unpolled {
        fn drop(&mut self) {
            // SAFETY: the frame holds its body, and the panic ends the only caller that could reach it.
            unwind::ignore(|| unsafe { (self.1.drop_body)(self.0) });
        }
    }

    // SAFETY: the frame is live, and a chunk does not outlive its chain.
    let (chunk, chain) = unsafe { (frame.chunk(), frame.chunk().chain.as_ref()) };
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
