//! Handles that own their fibers.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::join::JoinHandle;
use super::send_handle::SendHandle;

/// A handle that is `Send` and `Sync`, and that cancels its fiber when it is dropped. So it can be a component in an ECS.
///
/// The future need not be `Send`, but its output must. A drop on the executor's thread stops the fiber at once. One on another
/// thread is a message, so the fiber may take a further turn, and must not count on its entity being there.
///
/// ```
/// use fiberize::{Executor, Status, Task, park};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let task: Task<()> = executor.spawn_task(park());
/// std::thread::spawn(move || drop(task)).join().unwrap();
/// assert_eq!(executor.run_for(Duration::from_secs(1)), Status::Done);
/// ```
pub type Task<T> = CancelOnDrop<SendHandle<T>>;

/// A [`JoinHandle`] or a [`SendHandle`] that cancels its fiber when it is dropped. It is awaited and used as that handle is.
///
/// ```
/// use fiberize::{block_on, park, spawn};
///
/// block_on(async {
///     let _stuck = spawn(park()).await.cancel_on_drop();
/// });
/// ```
#[must_use = "dropping it cancels the fiber"]
pub struct CancelOnDrop<H> {
    /// Absent once it has been unwrapped.
    handle: Option<H>,
    cancel: fn(&H),
}

const IS_THERE: &str = "only giving up the wrapper empties it";

impl<T> JoinHandle<T> {
    /// Makes a handle that cancels the fiber when it is dropped.
    pub fn cancel_on_drop(self) -> CancelOnDrop<Self> {
        CancelOnDrop { handle: Some(self), cancel: Self::cancel }
    }
}

impl<T> SendHandle<T> {
    /// Makes a handle that cancels the fiber when it is dropped.
    pub fn cancel_on_drop(self) -> Task<T> {
        CancelOnDrop { handle: Some(self), cancel: Self::cancel }
    }
}

impl<H> CancelOnDrop<H> {
    /// Gives back the plain handle, whose drop cancels nothing.
    pub fn into_inner(mut self) -> H {
        self.handle.take().expect(IS_THERE)
    }

    /// Gives up the handle, and lets the fiber run on.
    pub fn detach(self) {
        self.into_inner();
    }
}

impl<H> Deref for CancelOnDrop<H> {
    type Target = H;

    fn deref(&self) -> &H {
        self.handle.as_ref().expect(IS_THERE)
    }
}

impl<H> DerefMut for CancelOnDrop<H> {
    fn deref_mut(&mut self) -> &mut H {
        self.handle.as_mut().expect(IS_THERE)
    }
}

impl<H: Future + Unpin> Future for CancelOnDrop<H> {
    type Output = H::Output;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<H::Output> {
        Pin::new(&mut **self.get_mut()).poll(cx)
    }
}

impl<H> Drop for CancelOnDrop<H> {
    fn drop(&mut self) {
        if let Some(handle) = &self.handle {
            (self.cancel)(handle);
        }
    }
}

impl<H: fmt::Debug> fmt::Debug for CancelOnDrop<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelOnDrop").field(&**self).finish()
    }
}
