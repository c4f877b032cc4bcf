//! The claim on a fiber's outcome, from the `spawn` that makes it to the `join` that spends it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::{BoxedBody, Builder, Fiber, JoinError, SpawnOptions, Stage};
use crate::kernel::record::{FiberRef, Flags};
use crate::kernel::state::Kernel;
use crate::kernel::{Answer, Call, Coop, Syscall, context, dispatch, ext};
use crate::platform::StoredWaker;

pub(super) const RESULT_WAS_TAKEN: &str =
    "a fiber's handle was polled after its result was taken; keep the result from the first `await` or `try_join`";

/// A fiber that can be waited for.
pub(crate) trait Joinable {
    fn is_finished(&self) -> bool;

    fn finished_or_wait(&self, waker: &Waker) -> Answer;
}

/// A fiber not yet started, whose output is a `T`.
pub(crate) struct NewFiber<T> {
    raw: RawNewFiber,
    output: PhantomData<fn() -> T>,
}

/// The part of a [`NewFiber`] that does not depend on its type.
pub(crate) struct RawNewFiber {
    body: Option<BoxedBody>,
    options: SpawnOptions,
}

impl<T> NewFiber<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn new<F: Future<Output = T> + 'static>(options: Builder, future: F) -> Self {
        let body = Some(BoxedBody::new(Stage::Running { future }));
        Self { raw: RawNewFiber { body, options: options.used_here() }, output: PhantomData }
    }

    /// Makes the `Spawn` syscall.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_spawn(&mut self, coop: &mut Coop, waker: &Waker) -> Poll<JoinHandle<T>> {
        let mut raw = None;
        _ = dispatch(Syscall::Spawn { child: &mut self.raw, raw: &mut raw }, coop, waker);
        raw.map_or(Poll::Pending, |raw| Poll::Ready(JoinHandle { raw, output: PhantomData }))
    }

    #[inline]
    pub(super) fn start_as_root(mut self, kernel: &Rc<Kernel>) -> JoinHandle<T> {
        JoinHandle { raw: self.raw.start_on(kernel.clone(), None), output: PhantomData }
    }
}

impl RawNewFiber {
    #[inline(always)]
    pub(in crate::kernel) fn start_on(&mut self, kernel: Rc<Kernel>, caller: Option<FiberRef>) -> RawJoinHandle {
        RawJoinHandle::start(kernel, self.body.take(), &mut self.options, caller)
    }
}

/// Keeps a fiber's record, so that its outcome can be read.
pub(crate) struct RawJoinHandle {
    kernel: Rc<Kernel>,
    fiber: FiberRef,
}

impl RawJoinHandle {
    #[inline(always)]
    pub(in crate::kernel) fn start(
        kernel: Rc<Kernel>,
        body: Option<BoxedBody>,
        options: &mut SpawnOptions,
        caller: Option<FiberRef>,
    ) -> Self {
        Self { fiber: kernel.spawn(body, options, caller, Flags::JOIN_INTEREST), kernel }
    }

    #[inline]
    pub(in crate::kernel) fn is_finished(&self) -> bool {
        self.fiber.is(Flags::FINISHED)
    }

    pub(in crate::kernel) fn is_on(&self, fiber: FiberRef) -> bool {
        self.fiber == fiber
    }

    /// It calls no hook.
    pub(in crate::kernel) fn cancel_quietly(&self) {
        self.kernel.cancel(self.fiber);
    }

    /// The outcome of a finished fiber: its body, with the output inside, or why there is none.
    #[inline]
    pub(in crate::kernel) fn take_outcome(&self) -> Result<Option<BoxedBody>, JoinError> {
        let (fiber, flags) = (self.fiber, self.fiber.flags.get());
        fiber.flags.set(flags | Flags::RESULT_TAKEN);
        if flags.intersects(Flags::RESULT_TAKEN | Flags::CANCELLED) {
            return Err(self.take_error(flags));
        }
        Ok(fiber.body.take())
    }

    #[cold]
    fn take_error(&self, flags: Flags) -> JoinError {
        assert!(!flags.contains(Flags::RESULT_TAKEN), "{RESULT_WAS_TAKEN}");
        self.fiber.body.take();
        self.fiber.take_error()
    }

    /// The `Coop` of the handle's `join`, which is kept in the record so that the handle is two words.
    #[inline(always)]
    fn take_coop(&self) -> Coop {
        if self.fiber.is(Flags::JOIN_IS_CHARGED) { self.take_charged_coop() } else { Coop::default() }
    }

    #[inline]
    fn take_charged_coop(&self) -> Coop {
        self.fiber.peek_extra(|extra| extra.join_coop.take()).unwrap_or_else(Coop::suspended)
    }

    #[inline(never)]
    fn keep_coop(&self, coop: Coop) {
        self.fiber.mark(Flags::JOIN_IS_CHARGED);
        if let Some(coop) = coop.keep_if_overdue() {
            self.fiber.extra(|extra| extra.join_coop = Some(coop));
        }
    }

    #[inline(never)]
    fn wait(&self, waker: &Waker) -> Answer {
        let is_own = context::running() == Some(self.fiber);
        assert!(!is_own, "a fiber cannot join itself; give its handle to another fiber");
        let joiner = context::fiber_woken_by(waker);
        let is_parent = joiner.is_some() && self.fiber.parent() == joiner;
        self.kernel.set_joiner(self.fiber, is_parent, (!is_parent).then(|| StoredWaker::new(waker)));
        ext::note_wait(Call::Join);
        Answer::Suspend
    }
}

impl Joinable for RawJoinHandle {
    fn is_finished(&self) -> bool {
        self.is_finished()
    }

    #[inline]
    fn finished_or_wait(&self, waker: &Waker) -> Answer {
        if self.is_finished() { Answer::Resume } else { self.wait(waker) }
    }
}

impl Drop for RawJoinHandle {
    #[inline]
    fn drop(&mut self) {
        self.kernel.drop_join_interest(self.fiber);
    }
}

/// The right to a fiber's result. Awaiting it is the [`join`](crate::join) syscall, and also works outside a fiber,
/// on the executor's thread.
///
/// Dropping it cancels nothing. If the fiber panics and the handle is dropped unread, the same panic fails the
/// fiber's parent, or, failing that, goes to [`on_failure`](crate::ExecutorBuilder::on_failure).
///
/// To wait for a while and keep it, await `&mut handle`.
///
/// ```
/// # use fiberize::{JoinError, park, spawn};
/// # fiberize::block_on(async {
/// let stuck = spawn(park()).await;
/// stuck.cancel();
/// assert!(matches!(stuck.await, Err(JoinError::Cancelled)));
/// # });
/// ```
///
/// # Errors
/// Awaiting it gives a [`JoinError`] if the fiber was cancelled or has failed.
///
/// # Panics
/// If it is polled after its result was taken, or by its own fiber.
#[must_use = "join it for its result, or call `detach`"]
pub struct JoinHandle<T> {
    raw: RawJoinHandle,
    output: PhantomData<fn() -> T>,
}

impl<T> JoinHandle<T> {
    /// A handle that steers the fiber from any thread.
    pub fn fiber(&self) -> Fiber {
        self.raw.kernel.handle(self.raw.fiber)
    }

    /// As [`Fiber::cancel`].
    pub fn cancel(&self) {
        self.raw.cancel_quietly();
        self.raw.kernel.tell_host();
    }

    /// Gives up the handle, as dropping it does. The fiber runs on, still its parent's child.
    pub fn detach(self) {}

    /// As [`Fiber::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.raw.is_finished()
    }

    /// The result, once: `None` before the end and after it was taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        (!self.raw.fiber.is(Flags::RESULT_TAKEN) && self.is_finished()).then(|| self.take_result())
    }

    #[inline(always)]
    fn take_result(&mut self) -> Result<T, JoinError> {
        let body = self.raw.take_outcome()?.expect("only the root of `block_on` has no body");
        // SAFETY: only a `NewFiber<T>` makes a `JoinHandle<T>`, for the claim on its own body, whose output is a `T`.
        #[allow(unsafe_code)]
        Ok(unsafe { body.into_output() })
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut coop = self.raw.take_coop();
        let answer = dispatch(Syscall::Join(&self.raw), &mut coop, cx.waker());
        if answer == Answer::Suspend {
            self.raw.keep_coop(coop);
        }
        answer.then(|| self.take_result())
    }
}

impl<T> PartialEq for JoinHandle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.fiber() == other.fiber()
    }
}

impl<T> Eq for JoinHandle<T> {}

impl<T> Hash for JoinHandle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fiber().hash(state);
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinHandle").field(&self.fiber()).finish()
    }
}
