//! A join handle that can change threads, and the way back for its fiber's outcome. One lock guards all that they share.
//!
//! Most forks are joined in place, and share nothing with their handles. So a fork's handle has only a `Ticket`, until it or the
//! fork needs more.
//!
//! 1. FORK: a `Ticket<T>` names a fiber whose body has the output `T`, and gives its outcome to `Sender::of_fork` unless the
//!    handle has taken that body.

use std::hash::{Hash, Hasher};
use std::hint::cold_path;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use super::coop::Coop;
use super::dispatch::{Answer, JoinTarget, Syscall, dispatch};
use super::error::{JoinError, catch_failure};
use super::nested;
use super::sched::{ExitInfo, Kernel, RESULT_WAS_TAKEN, RemoteFiber, SpawnOptions, context};
use super::state::{Flags, Mark};
use super::types::{Call, Priority};
use crate::platform::{Lock, StoredWaker};
use crate::util::probe::{self, Object};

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
    /// Empty only in the handle of a fork, until that needs it.
    shared: OnceLock<Arc<Shared<T>>>,
    ticket: Option<Ticket<T>>,
    coop: Coop,
    /// The result has been taken, so nothing that is shared matters any more.
    is_result_taken: bool,
}

struct Ticket<T> {
    fork: RemoteFiber,
    /// `Exchange::of_fork`, for methods that cannot ask for `T: Send`.
    claim: fn(&RemoteFiber) -> Arc<Shared<T>>,
}

impl<T: Send + 'static> Exchange<T> {
    fn new(fiber: Option<RemoteFiber>) -> Shared<T> {
        Lock::new(Self { fiber, exit_info: None, is_cancelled: false, priority: None, outcome: Outcome::Awaited(None) })
    }

    fn of_fork(fork: &RemoteFiber) -> Arc<Shared<T>> {
        fork.claim(|| Self::new(Some(fork.clone())))
    }
}

impl<T: Send + 'static> SendHandle<T> {
    /// Makes a handle for a fiber that `Sender::start` will start.
    #[inline]
    pub(super) fn new() -> (Self, Sender<T>) {
        let shared = Arc::new(Exchange::new(None));
        let handle =
            Self { shared: shared.clone().into(), ticket: None, coop: Coop::default(), is_result_taken: false };
        (handle, Sender(Some(shared)))
    }

    /// # Safety
    /// Rule FORK holds for `fork`, and this is its one handle.
    #[inline(always)]
    #[expect(unsafe_code)]
    pub(super) unsafe fn of_fork(fork: RemoteFiber) -> Self {
        let ticket = Some(Ticket { fork, claim: Exchange::of_fork });
        Self { shared: OnceLock::new(), ticket, coop: Coop::default(), is_result_taken: false }
    }

    /// Makes a handle for the fiber that `spawn` starts at once, on this thread.
    #[inline]
    pub(super) fn start_here(spawn: impl FnOnce(Sender<T>) -> RemoteFiber) -> Self {
        let (handle, sender) = Self::new();
        let fiber = spawn(sender);
        handle.shared().lock().fiber = Some(fiber);
        handle
    }
}

impl<T> SendHandle<T> {
    /// What it shares with its fiber. The result must not have been taken, since then a fork may be gone.
    fn shared(&self) -> &Shared<T> {
        self.shared.get_or_init(|| {
            let Ticket { fork, claim } = self.ticket.as_ref().expect("any other handle shares from the start");
            claim(fork)
        })
    }

    /// Runs a fork that has not started to its end, in the caller's turn, if that can be done.
    #[inline(never)]
    #[expect(unsafe_code)]
    fn try_join_in_place(&self) -> Option<T> {
        let ticket = self.ticket.as_ref()?;
        let kernel = context::active()?;
        let joiner = nested::nesting_fiber(&kernel)?;
        let fork = ticket.fork.resolve(&kernel).filter(|fork| fork.is(Flags::STEALABLE))?;
        // SAFETY: both have just been found on this kernel.
        let body = unsafe { nested::try_run(&kernel, joiner, fork) }?;
        kernel.note_brief_fork();
        // SAFETY: rule FORK.
        Some(unsafe { body.into_output() })
    }

    /// Tells handles apart.
    fn key(&self) -> (usize, u64) {
        match &self.ticket {
            Some(ticket) => ticket.fork.key(),
            None => (std::ptr::from_ref(self.shared()).addr(), 0),
        }
    }

    /// As [`Fiber::cancel`](crate::Fiber::cancel). A fiber that has not started never will.
    pub fn cancel(&self) {
        probe::effect(Object::Everything);
        if self.is_result_taken {
            return;
        }
        let mut exchange = self.shared().lock();
        exchange.is_cancelled = true;
        let fiber = exchange.fiber.clone();
        drop(exchange);
        if let Some(fiber) = fiber {
            fiber.cancel();
        }
    }

    /// As [`Fiber::set_priority`](crate::Fiber::set_priority). A fiber that has yet to start gets the priority when it does.
    pub fn set_priority(&self, priority: Priority) {
        if self.is_result_taken {
            return;
        }
        let mut exchange = self.shared().lock();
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
        probe::effect(Object::Handles);
        self.is_result_taken || self.shared().is_finished()
    }

    /// Takes the result. It gives `None` before the fiber's end, and after the result was taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        probe::effect(Object::Handles);
        if self.is_result_taken {
            return None;
        }
        let mut exchange = self.shared().lock();
        match mem::replace(&mut exchange.outcome, Outcome::Closed) {
            Outcome::Finished(result) => {
                drop(exchange);
                self.is_result_taken = true;
                Some(result)
            }
            unchanged => {
                exchange.outcome = unchanged;
                None
            }
        }
    }

    /// Waits for the fiber. `is_charged` says that this poll has paid its reduction already.
    #[inline(never)]
    #[track_caller]
    fn poll_shared(&mut self, waker: &Waker, is_charged: bool, polled: &mut Poll<Result<T, JoinError>>) {
        probe::touch(Object::Handles);
        assert!(!self.is_result_taken, "{RESULT_WAS_TAKEN}");
        self.shared();
        let shared = &**self.shared.get().expect("it has just been claimed");
        let answer = if is_charged {
            shared.finished_or_wait(waker)
        } else {
            dispatch(Syscall::Join(shared), &mut self.coop, waker)
        };
        *polled = answer.then(|| self.try_join().expect(RESULT_WAS_TAKEN));
    }

    #[inline(never)]
    fn close(&self) {
        let outcome = mem::replace(&mut self.shared().lock().outcome, Outcome::Closed);
        if let Outcome::Finished(result) = outcome {
            drop_unread(self.shared(), result);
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

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let may_run_here = self.coop.is_new() && self.shared.get().is_none();
        if may_run_here {
            ready!(self.coop.poll_charge_wait(Call::Join, cx.waker(), || true));
            if let Some(output) = self.try_join_in_place() {
                self.is_result_taken = true;
                return Poll::Ready(Ok(output));
            }
        }
        cold_path();
        // The result goes through a place of its own, so that the usual one can stay in registers.
        let mut polled = Poll::Pending;
        self.poll_shared(cx.waker(), may_run_here, &mut polled);
        match polled {
            Poll::Ready(Ok(output)) => Poll::Ready(Ok(output)),
            other => other,
        }
    }
}

impl<T> Drop for SendHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_result_taken {
            self.close();
        }
    }
}

impl<T> PartialEq for SendHandle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<T> Eq for SendHandle<T> {}

impl<T> Hash for SendHandle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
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

impl<T: Send + 'static> Sender<T> {
    /// The end that a fork has, which it asks for once.
    pub(super) fn of_fork(fork: &RemoteFiber) -> Self {
        Self(Some(Exchange::of_fork(fork)))
    }
}

impl<T> Sender<T> {
    pub(super) fn deliver(&mut self, result: Result<T, JoinError>, exit_info: Option<ExitInfo>) {
        let Some(shared) = self.0.take() else { return };
        probe::effect(Object::Handles);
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
