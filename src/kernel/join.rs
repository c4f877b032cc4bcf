//! The typed ends of a local fiber: what `spawn` holds before it starts, and the handle that `join` waits on.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::coop::Coop;
use super::dispatch::{Answer, JoinTarget, Syscall, dispatch};
use super::error::JoinError;
use super::sched::{
    BoxedBody, Fiber, FiberRef, Handle, RawJoinHandle, RawNewFiber, SpawnOptions, Stage, context, debug_fiber,
};
use super::state::{Flags, Mark};
use super::types::{Call, FiberId};

/// A fiber that has not been started, whose output is a `T`.
pub struct NewFiber<T> {
    raw: RawNewFiber,
    output: PhantomData<fn() -> T>,
}

impl<T> NewFiber<T> {
    #[inline]
    pub fn new<F: Future<Output = T> + 'static>(future: F, options: SpawnOptions) -> Self {
        let body = Some(BoxedBody::new(Stage::Running { future }));
        Self { raw: RawNewFiber { body, options }, output: PhantomData }
    }

    /// Makes the `Spawn` syscall.
    #[inline(always)]
    #[track_caller]
    pub fn poll_spawn(&mut self, coop: &mut Coop, waker: &Waker) -> Poll<JoinHandle<T>> {
        let mut handle = None;
        _ = dispatch(Syscall::Spawn { child: &mut self.raw, handle: &mut handle }, coop, waker);
        handle.map_or(Poll::Pending, |raw| Poll::Ready(JoinHandle { raw, output: PhantomData }))
    }

    #[inline]
    pub(super) fn start_on(mut self, executor: &Handle) -> JoinHandle<T> {
        JoinHandle { raw: self.raw.start(executor.kernel.clone(), executor.parent_of_new()), output: PhantomData }
    }
}

impl JoinTarget for RawJoinHandle {
    fn is_finished(&self) -> bool {
        self.is_finished()
    }

    #[inline]
    fn finished_or_wait(&self, waker: &Waker) -> Answer {
        if self.is_finished() { Answer::Resume } else { wait_for(self, waker) }
    }
}

#[inline(never)]
fn wait_for(handle: &RawJoinHandle, waker: &Waker) -> Answer {
    assert!(context::running() != Some(handle.fiber()), "a fiber cannot join itself; give its handle to another fiber");
    handle.set_joiner(waker);
    Coop::note_wait(Call::Join);
    Answer::Suspend
}

/// Makes the `Coop` of a handle's poll from what `store_coop` has left in the record. So the handle is two words.
#[inline(always)]
fn load_coop(fiber: FiberRef) -> Coop {
    if !fiber.is(Flags::JOIN_IS_CHARGED) {
        return Coop::default();
    }
    Coop::from_denial(fiber.peek_extra(|extra| extra.join_denial.take()))
}

#[inline(never)]
fn store_coop(fiber: FiberRef, coop: Coop) {
    fiber.state.mark(Mark::JoinIsCharged, true);
    if let Some(denial) = coop.into_denial() {
        fiber.extra(|extra| extra.join_denial = Some(denial));
    }
}

/// The right to a fiber's result. Awaiting it is the [`join`](crate::join) syscall, and also works outside a fiber,
/// on the executor's thread.
///
/// Dropping it cancels nothing, unlike dropping what [`cancel_on_drop`](Self::cancel_on_drop) gives. If the fiber panics and the handle is dropped unread, the same panic fails the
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
        self.raw.kernel().handle(self.raw.fiber())
    }

    /// As [`Fiber::cancel`].
    pub fn cancel(&self) {
        self.raw.kernel().cancel(self.raw.fiber());
        self.raw.kernel().tell_host();
    }

    /// Gives up the handle, as dropping it does. The fiber runs on, still its parent's child.
    pub fn detach(self) {}

    /// As [`Fiber::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.raw.is_finished()
    }

    /// Takes the result. It gives `None` before the fiber's end, and after the result was taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        if !self.is_finished() || self.raw.is_result_taken() {
            return None;
        }
        Some(self.take_result())
    }

    #[inline(always)]
    #[expect(unsafe_code)]
    fn take_result(&mut self) -> Result<T, JoinError> {
        let body = self.raw.take_outcome()?.expect("only the root of `block_on` has no body");
        // SAFETY: only a `NewFiber<T>` makes a `JoinHandle<T>`, and for its own body, whose output is a `T`.
        Ok(unsafe { body.into_output() })
    }

    fn id(&self) -> FiberId {
        self.raw.kernel().id_of(self.raw.fiber())
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut coop = load_coop(self.raw.fiber());
        let answer = dispatch(Syscall::Join(&self.raw), &mut coop, cx.waker());
        if answer == Answer::Suspend {
            store_coop(self.raw.fiber(), coop);
        }
        if answer == Answer::Resume { Poll::Ready(self.take_result()) } else { Poll::Pending }
    }
}

impl<T> PartialEq for JoinHandle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl<T> Eq for JoinHandle<T> {}

impl<T> Hash for JoinHandle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Only a fiber that has a name is sure to have its `Fiber` already, and printing must not make one.
        match self.raw.fiber().peek_extra(|extra| extra.handle.clone()) {
            Some(fiber) => f.debug_tuple("JoinHandle").field(&fiber).finish(),
            None => f.debug_tuple("JoinHandle").field(&debug_fiber(self.id(), None)).finish(),
        }
    }
}
