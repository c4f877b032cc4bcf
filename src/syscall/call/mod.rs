//! What a `#[fiber]` function returns, and what its expansion uses.
//!
//! A frame that borrows from its caller can be run from outside that caller only while the caller is sure to be alive.
//! A future that is a value can be forgotten, so no function can be sure of that. The macro can: it sees that a call is
//! awaited at once, directly in the body of another. Such *nested* calls return in reverse order, so their frames lie
//! on a plain stack. A call that is awaited anywhere else is *outermost*, and owns such a stack, its `Chain`.
//!
//! 1. NESTED: a frame's `Position` is used only by that frame's own body, for a call that it awaits at once. So a frame
//!    has at most one child, and nothing lies beyond the innermost frame.
//! 2. INNERMOST: once a frame has suspended, only the chain polls or drops it, and only when it has no live child.
//!    So the frames from which it borrows are alive and at rest.
//! 3. OWNER: a chain is touched only by whoever has its outermost `Call` exclusively. That is the call's poll, its
//!    drop, or the owner of a pinned future in whose own bytes the call lies, between polls of that future. Such a call
//!    cannot be forgotten, so what it borrows is still there.
//! 4. SPENT: a body that has returned or panicked holds nothing, and is not dropped.
//!
//! A frame gets its position as an argument and not from a thread-local, so none of this rests on a thread having one
//! stack. With a box for each frame instead, a call costs about three times as much; `docs/performance.md` has the figures.
#![expect(unsafe_code)]

mod boxed;
mod chain;
mod chunk;
mod frame;
mod nested;

use std::fmt;
use std::marker::{PhantomData, PhantomPinned};
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

pub use boxed::{BoxedCall, BoxedFuture};
pub(super) use chain::Chain;
pub use chunk::Position;
use frame::Frame;
pub use nested::{Awaited, NotACall};

use super::segment;
use crate::kernel::Borrowing;
use crate::kernel::ext::Coop;

/// The future of a call of a [`#[fiber]`](macro@crate::fiber) function. `A` holds the arguments, and `F` is the body.
///
/// It is `Send` if the arguments and the body are, with all that the body calls and the results of those calls.
#[must_use = "a `#[fiber]` function does nothing unless its call is awaited"]
pub struct Call<A, F> {
    /// Present until the first poll.
    arguments: Option<A>,
    /// Makes the body, straight in its frame. A call that held the body itself would have to copy it there.
    start: fn(A, Position) -> F,
    /// Present from the first poll until the body has returned.
    chain: Option<Arc<Chain>>,
    /// Rule OWNER needs the call to stay where it is.
    marker: PhantomData<(F, PhantomPinned)>,
}

impl<A: FnOnce(Position) -> F, F: Future> Call<A, F> {
    /// Makes a call from the closure that the macro has written.
    ///
    /// # Safety
    /// `F` is an `async` block, or otherwise keeps rule SPENT.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn new(closure: A) -> Self {
        Self {
            arguments: Some(closure),
            start: |closure, position| closure(position),
            chain: None,
            marker: PhantomData,
        }
    }
}

impl<A, F: Future> Future for Call<A, F> {
    type Output = F::Output;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: only the arguments are moved out, and they are not pinned.
        let this = unsafe { self.get_unchecked_mut() };
        let (_borrowing, limit) = Borrowing::begin();
        if this.arguments.is_some() {
            assert!(limit.is_left(), "{NESTED_TOO_DEEPLY}");
            this.start_chain();
        } else if limit.is_used_deeply() {
            Coop::note_deep_resume();
        }
        let chain = this.chain.as_ref().expect("a `#[fiber]` call was polled after it had finished");
        // SAFETY: rule OWNER.
        let Poll::Ready(frame) = (unsafe { chain.poll(cx, limit.for_frames(), Location::caller()) }) else {
            if chain.is_deep() {
                chain.register_with_fiber();
                segment::note_chain(chain);
            }
            return Poll::Pending;
        };
        // SAFETY: that is the frame which `start_chain` built, and the chain has given up its output.
        let output = unsafe { Frame::<F>::take_output(frame) };
        this.chain = None;
        Poll::Ready(output)
    }
}

const NESTED_TOO_DEEPLY: &str = "calls of `#[fiber]` functions are nested too deeply for the native stack, because the \
    recursion passes through a closure, a macro, a wrapper such as `Box::pin` or `timeout`, or a function without the \
    attribute; await each call directly in the body of a `#[fiber]` function";

impl<A, F: Future> Call<A, F> {
    #[inline(never)]
    fn start_chain(&mut self) {
        let Some(arguments) = self.arguments.take() else { return };
        let address = std::ptr::from_ref(self).addr();
        // SAFETY: the frame has the size in these methods, and is given the body that they are for.
        self.chain = Some(unsafe {
            Chain::new(address, &Frame::<F>::METHODS, |frame| Frame::build(frame, self.start, arguments))
        });
    }
}

impl<A, F> Drop for Call<A, F> {
    #[inline]
    fn drop(&mut self) {
        if let Some(chain) = self.chain.take() {
            // SAFETY: rule OWNER.
            unsafe { chain.close() }
        }
    }
}

impl<A, F> fmt::Debug for Call<A, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
