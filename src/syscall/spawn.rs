use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::kernel::ext::{Coop, SpawnOptions};
use crate::kernel::{Builder, JoinHandle, NewFiber, SendHandle};
use crate::util::boxing_if_large;

/// Starts a child of the calling fiber, at the back of the queue. The caller goes on.
///
/// The parent finishes only when its children have, and cancelling it cancels them. [`Builder`] has the options.
/// Dropping the future unfinished starts nothing.
///
/// ```
/// use fiberize::{block_on, join, spawn};
///
/// block_on(async {
///     let child = spawn(async { 6 * 7 }).await;
///     assert_eq!(join(child).await.unwrap(), 42);
/// });
/// ```
///
/// # Panics
/// When awaited outside a fiber.
#[inline]
#[track_caller]
pub fn spawn<F: Future + 'static>(child: F) -> Spawn<F::Output> {
    boxing_if_large!(child: F => Builder::new().spawn(child))
}

impl Builder {
    /// The [`spawn`] syscall, with these options.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    #[inline]
    #[track_caller]
    pub fn spawn<F: Future + 'static>(self, child: F) -> Spawn<F::Output> {
        Spawn(ManuallyDrop::new(Some((
            Coop::default(),
            boxing_if_large!(child: F => NewFiber::new(child, SpawnOptions::new(self))),
        ))))
    }
}

/// The future of [`spawn`].
#[must_use = "futures do nothing unless awaited"]
// `drop` does all the dropping, so that the compiler finds it small enough to inline.
pub struct Spawn<T>(ManuallyDrop<Option<(Coop, NewFiber<T>)>>);

impl<T> Spawn<T> {
    #[cold]
    #[inline(never)]
    fn drop_unstarted(&mut self) {
        self.0.take();
    }
}

impl<T> Drop for Spawn<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.drop_unstarted();
        }
    }
}

impl<T> Future for Spawn<T> {
    type Output = JoinHandle<T>;

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<JoinHandle<T>> {
        let (coop, child) =
            self.0.as_mut().expect("a `spawn` was polled after it had finished; make a new one for each fiber");
        let handle = ready!(child.poll_spawn(coop, cx.waker()));
        // The new fiber has taken all that there was to drop.
        self.0 = ManuallyDrop::new(None);
        Poll::Ready(handle)
    }
}

impl<T> fmt::Debug for Spawn<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawn").finish_non_exhaustive()
    }
}

/// Waits until a fiber and all its children have finished, for its result or a [`JoinError`](crate::JoinError).
///
/// The handle is itself the future, so dropping it unfinished gives up the result and cancels nothing.
/// `(&mut handle).await` is the same syscall, and keeps the handle if it is abandoned.
///
/// ```
/// use fiberize::{JoinError, block_on, join, park, spawn};
///
/// block_on(async {
///     let child = spawn(park()).await;
///     child.cancel();
///     assert!(matches!(join(child).await, Err(JoinError::Cancelled)));
/// });
/// ```
///
/// # Errors
/// If the fiber was cancelled, or failed.
///
/// # Panics
/// When awaited after the result was taken, or by the handle's own fiber.
#[inline]
pub fn join<H: Joinable>(handle: H) -> H {
    handle
}

/// What [`join`] takes: a [`JoinHandle`] or a [`SendHandle`]. No other type can implement it.
pub trait Joinable: Future + sealed::Sealed {}

impl<T> Joinable for JoinHandle<T> {}
impl<T> Joinable for SendHandle<T> {}

mod sealed {
    pub trait Sealed {}

    impl<T> Sealed for super::JoinHandle<T> {}
    impl<T> Sealed for super::SendHandle<T> {}
}
