//! A join handle that can change threads, and the way back for its fiber's outcome. One lock guards all that they share.

use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::coop::Coop;
use super::dispatch::{Answer, JoinTarget, Syscall, dispatch};
use super::error::{JoinError, catch_failure};
use super::sched::{ExitInfo, Kernel, RESULT_WAS_TAKEN, RemoteFiber, SpawnOptions, context};
use super::state::Mark;
use super::types::{Call, Priority};
use crate::platform::{Lock, StoredWaker};

type Shared<T> = Lock<Exchange<T>>;

struct Exchange<T> {
    /// Known once the executor has started the fiber.
    fiber: Option<RemoteFiber>,
    /// Kept if there may be a failure to report, which may be that of the output's destructor.
    exit_info: Option<ExitInfo>,
    is_cancelled: bool,
    /// The priority that was asked for last.
    priority: Option<Priority>,
    outcome: Outcome<T>,
}

enum Outcome<T> {
    /// The fiber has not finished, and this waits for it.
    Awaited(Option<StoredWaker>),
    Finished(Result<T, JoinError>),
    /// The result was taken, or the handle dropped.
    Closed,
}

/// As [`JoinHandle`](crate::JoinHandle), but `Send`, and awaitable on any executor.
///
/// Its errors and its drop are the same. [`SendSpawner`](crate::SendSpawner) has an example.
///
/// # Panics
/// If it is polled after its result was taken.
#[must_use = "join it for its result, or call `detach`"]
pub struct SendHandle<T> {
    shared: Arc<Shared<T>>,
    coop: Coop,
    /// The result has been taken, so the drop needs no lock.
    is_result_taken: bool,
}

impl<T: Send + 'static> SendHandle<T> {
    /// Makes a handle for a fiber that `Sender::start` will start.
    #[inline]
    pub(super) fn new() -> (Self, Sender<T>) {
        let exchange = Exchange {
            fiber: None,
            exit_info: None,
            is_cancelled: false,
            priority: None,
            outcome: Outcome::Awaited(None),
        };
        let shared = Arc::new(Lock::new(exchange));
        (Self { shared: shared.clone(), coop: Coop::default(), is_result_taken: false }, Sender(Some(shared)))
    }

    /// Makes a handle for the fiber that `spawn` starts at once, on this thread.
    #[inline]
    pub(super) fn start_here(spawn: impl FnOnce(Sender<T>) -> RemoteFiber) -> Self {
        let (handle, sender) = Self::new();
        let fiber = spawn(sender);
        handle.shared.lock().fiber = Some(fiber);
        handle
    }
}

impl<T> SendHandle<T> {
    /// As [`Fiber::cancel`](crate::Fiber::cancel). A fiber that has not started never will.
    pub fn cancel(&self) {
        let mut exchange = self.shared.lock();
        exchange.is_cancelled = true;
        let fiber = exchange.fiber.clone();
        drop(exchange);
        if let Some(fiber) = fiber {
            fiber.cancel();
        }
    }

    /// As [`Fiber::set_priority`](crate::Fiber::set_priority). A fiber that has yet to start gets the priority when it does.
    pub fn set_priority(&self, priority: Priority) {
        let mut exchange = self.shared.lock();
        exchange.priority = Some(priority);
        let fiber = exchange.fiber.clone();
        drop(exchange);
        if let Some(fiber) = fiber {
            fiber.set_priority(priority);
        }
    }

    /// Gives up the handle, as dropping it does. The fiber runs on.
    pub fn detach(self) {}

    /// As [`Fiber::is_finished`](crate::Fiber::is_finished).
    pub fn is_finished(&self) -> bool {
        self.shared.is_finished()
    }

    /// Takes the result. It gives `None` before the fiber's end, and after the result was taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        let outcome = &mut self.shared.lock().outcome;
        match mem::replace(outcome, Outcome::Closed) {
            Outcome::Finished(result) => {
                self.is_result_taken = true;
                Some(result)
            }
            unchanged => {
                *outcome = unchanged;
                None
            }
        }
    }
}

impl<T> JoinTarget for Shared<T> {
    fn is_finished(&self) -> bool {
        !matches!(self.lock().outcome, Outcome::Awaited(_))
    }

    fn finished_or_wait(&self, waker: &Waker) -> Answer {
        let exchange = self.lock();
        let Outcome::Awaited(earlier_waker) = &exchange.outcome else { return Answer::Resume };
        let local_child = context::with_running(|kernel, joiner| {
            let child = exchange.fiber.as_ref()?.resolve(kernel)?;
            kernel.start_joined_fork(joiner, child);
            Some(child)
        });
        Coop::note_wait(Call::Join);
        if let (Some(Some(child)), Some(joiner), None) = (local_child, context::fiber_woken_by(waker), earlier_waker)
            && child.parent() == Some(joiner)
        {
            child.state.mark(Mark::ParentJoins, true);
            return Answer::Suspend;
        }
        // A waker is neither cloned nor dropped under the lock.
        drop(exchange);
        let mut waker = Some(StoredWaker::new(waker));
        let mut exchange = self.lock();
        let Outcome::Awaited(waiting) = &mut exchange.outcome else { return Answer::Resume };
        mem::swap(waiting, &mut waker);
        Answer::Suspend
    }
}

impl<T> Future for SendHandle<T> {
    type Output = Result<T, JoinError>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, coop, .. } = &mut *self;
        dispatch(Syscall::Join(&**shared), coop, cx.waker()).then(|| self.try_join().expect(RESULT_WAS_TAKEN))
    }
}

impl<T> Drop for SendHandle<T> {
    fn drop(&mut self) {
        if self.is_result_taken {
            return;
        }
        let outcome = mem::replace(&mut self.shared.lock().outcome, Outcome::Closed);
        if let Outcome::Finished(result) = outcome {
            drop_unread(&self.shared, result);
        }
    }
}

impl<T> PartialEq for SendHandle<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl<T> Eq for SendHandle<T> {}

impl<T> Hash for SendHandle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.shared).hash(state);
    }
}

impl<T> fmt::Debug for SendHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendHandle").field("is_finished", &self.is_finished()).finish_non_exhaustive()
    }
}

/// The fiber's end of a `SendHandle`. Dropped unused, it reports a cancel.
pub struct Sender<T>(Option<Arc<Shared<T>>>);

impl<T: 'static> Sender<T> {
    /// Starts the fiber as a root of `kernel`.
    pub fn start(self, kernel: &Kernel, options: SpawnOptions, future: impl Future<Output = T> + 'static) {
        let Some(shared) = self.0.clone() else { return };
        let fiber = kernel.spawn_with_callback(future, self.into_callback(), options, None);
        let mut exchange = shared.lock();
        exchange.fiber = Some(RemoteFiber::new(kernel, fiber));
        if let Some(priority) = exchange.priority {
            kernel.set_priority(fiber, priority);
        }
        if exchange.is_cancelled {
            kernel.cancel(fiber);
        }
    }

    /// Makes the callback that gives a fiber's outcome to the handle.
    #[inline]
    pub fn into_callback(mut self) -> impl FnOnce(Result<T, JoinError>, ExitInfo) {
        move |result, exit_info| self.deliver(result, Some(exit_info))
    }
}

impl<T> Sender<T> {
    fn deliver(&mut self, result: Result<T, JoinError>, exit_info: Option<ExitInfo>) {
        let Some(shared) = self.0.take() else { return };
        let mut exchange = shared.lock();
        if result.is_err() || mem::needs_drop::<T>() {
            exchange.exit_info = exit_info;
        }
        let Outcome::Awaited(waker) = &mut exchange.outcome else {
            drop(exchange);
            return drop_unread(&shared, result);
        };
        let waker = waker.take();
        exchange.outcome = Outcome::Finished(result);
        drop(exchange);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl<T> Drop for Sender<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.deliver(Err(JoinError::Cancelled), None);
        }
    }
}

/// Drops a result that nobody will read, and passes on its error, or the panic of its output's destructor.
fn drop_unread<T>(shared: &Shared<T>, result: Result<T, JoinError>) {
    let Err(error) = result.and_then(|output| catch_failure(|| drop(output))) else { return };
    let mut exchange = shared.lock();
    let fiber = exchange.fiber.take();
    let exit_info = exchange.exit_info.take();
    drop(exchange);
    if let (Some(fiber), Some(exit_info)) = (fiber, exit_info) {
        fiber.executor.report(&exit_info, error);
    }
}
