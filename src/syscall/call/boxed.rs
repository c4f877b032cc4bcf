//! The form of a call that a trait object can return.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Call, Position};

/// The future of a call of a `#[fiber(boxed)]` function, which borrows for `'a` and gives a `T`. It is not `Send`.
pub type BoxedCall<'a, T> = Call<Box<dyn FnOnce(Position) -> BoxedFuture<'a, T> + 'a>, BoxedFuture<'a, T>>;

/// A body whose type has been erased.
pub struct BoxedFuture<'a, T>(Option<Pin<Box<dyn Future<Output = T> + 'a>>>);

impl<'a, T> BoxedCall<'a, T> {
    /// Makes a call from the closure that the macro has written.
    #[doc(hidden)]
    #[inline]
    pub fn boxed<F: Future<Output = T> + 'a>(closure: impl FnOnce(Position) -> F + 'a) -> Self {
        // SAFETY: a `BoxedFuture` keeps rule SPENT.
        unsafe { Self::new(Box::new(move |position| BoxedFuture(Some(Box::pin(closure(position)))))) }
    }
}

impl<T> Future for BoxedFuture<'_, T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // The box is taken out for the poll, so that a return or a panic frees it.
        let mut body = self.0.take().expect("a frame is not polled after it has ended");
        let polled = body.as_mut().poll(cx);
        if polled.is_pending() {
            self.0 = Some(body);
        }
        polled
    }
}

impl<T> fmt::Debug for BoxedFuture<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoxedFuture").finish_non_exhaustive()
    }
}
