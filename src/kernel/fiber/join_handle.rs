//! The claim on a fiber's outcome, from the `spawn` that makes it to the `join` that spends it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::{Body, BoxedBody, Builder, Fiber, JoinError, Origin, Stage};
use crate::kernel::core::Kernel;
use crate::kernel::remote::Requests;
use crate::kernel::state::Flags;
use crate::kernel::store::{Pooled, Slot};
use crate::kernel::{Answer, Syscall, Toll, context, dispatch};

pub(super) const RESULT_WAS_TAKEN: &str =
    "a fiber's handle was polled after its result was taken; keep the result from the first `await` or `try_join`";

/// A fiber that can be waited for.
pub(crate) trait Joinable {
    fn finished_or_wait(&self, waker: &Waker) -> Answer;
}

/// A fiber not yet started, whose output is a `T`.
pub(crate) struct Child<T> {
    pub(crate) offspring: Offspring,
    read: Reader<T>,
}

/// The part of a [`Child`] that does not depend on its type.
pub(crate) struct Offspring {
    body: Option<BoxedBody>,
    origin: Origin,
    claim: Option<Claim>,
}

/// Made where the body's type is known, so that the handle's type need not be `'static`.
type Reader<T> = fn(Pin<&mut dyn Body>) -> Option<T>;

impl<T> Child<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn new<F: Future<Output = T> + 'static>(options: Builder, future: F) -> Self {
        fn read<F: Future + 'static>(body: Pin<&mut dyn Body>) -> Option<F::Output> {
            let mut output = None;
            body.move_output(&mut output);
            output
        }
        let body = Some(Pooled::pin_body(Stage::Running { future }));
        Self { offspring: Offspring { body, origin: options.used_here(), claim: None }, read: read::<F> }
    }

    /// The handle of a child that has been started.
    #[inline]
    pub(crate) fn handle(&mut self) -> JoinHandle<T> {
        JoinHandle { claim: self.offspring.claim.take().expect("the child has been started"), read: self.read }
    }
}

impl Offspring {
    /// Starts it under the running fiber.
    #[inline]
    pub(in crate::kernel) fn start(&mut self) {
        let remedy = "call `Executor::spawn` or `Spawner::spawn`, which need no fiber";
        let (kernel, caller) = context::require_fiber("`spawn` was awaited", remedy);
        self.start_on(kernel, Some(caller));
    }

    #[inline]
    pub(super) fn start_on(&mut self, kernel: Rc<Kernel>, caller: Option<Slot>) {
        let body = self.body.take().expect("a `spawn` was polled after it had finished; make a new one for each fiber");
        self.claim = Some(Claim::start(kernel, Some(body), &mut self.origin, caller));
    }
}

/// Keeps a fiber's record, so that its outcome can be read.
pub(in crate::kernel) struct Claim {
    kernel: Rc<Kernel>,
    slot: Slot,
    // These two are the handle's. Here they fit in padding.
    toll: Toll,
    is_spent: bool,
}

impl Claim {
    #[inline]
    pub(in crate::kernel) fn start(
        kernel: Rc<Kernel>,
        body: Option<BoxedBody>,
        origin: &mut Origin,
        caller: Option<Slot>,
    ) -> Self {
        let slot = kernel.state().spawn(body, origin, caller, Flags::CLAIMED);
        Self { kernel, slot, toll: Toll::default(), is_spent: false }
    }

    #[inline]
    pub(in crate::kernel) fn is_finished(&self) -> bool {
        self.kernel.state().records[self.slot].flags.contains(Flags::FINISHED)
    }

    pub(in crate::kernel) fn cancel(&self) {
        if !self.is_finished() {
            self.kernel.update(|state| state.serve(self.slot, Requests::CANCEL));
        }
    }

    /// The outcome of a finished fiber: its body, with the output inside, or why there is none.
    #[inline]
    pub(in crate::kernel) fn spend(&mut self) -> Result<Option<BoxedBody>, JoinError> {
        self.is_spent = true;
        let record = &mut self.kernel.state().records[self.slot];
        record.take_verdict().map(|()| record.body.take())
    }

    #[inline(never)]
    fn wait(&self, waker: &Waker) -> Answer {
        let joiner = context::fiber_woken_by(waker, &self.kernel);
        assert!(joiner != Some(self.slot), "a fiber cannot join itself; give its handle to another fiber");
        let is_parent = joiner.is_some() && self.kernel.state().records[self.slot].links.parent == joiner;
        let other = (!is_parent).then(|| waker.clone());
        let _replaced = self.kernel.state().set_joiner(self.slot, is_parent, other);
        Answer::Suspend
    }
}

impl Joinable for Claim {
    #[inline]
    fn finished_or_wait(&self, waker: &Waker) -> Answer {
        if self.is_finished() { Answer::Resume } else { self.wait(waker) }
    }
}

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        let _remains = self.kernel.update(|state| state.give_up_claim(self.slot));
    }
}

/// The right to a fiber's result. Awaiting it is the [`join`](crate::join) syscall, and also works outside a fiber,
/// on the executor's thread.
///
/// Dropping it cancels nothing. If the fiber panics and the handle is dropped unread, the same panic fails the
/// fiber's parent, or, failing that, goes to [`on_failure`](crate::ExecutorBuilder::on_failure).
///
/// # Panics
/// If it is polled after its result was taken, or by its own fiber.
#[must_use = "join it for its result, or call `detach`"]
pub struct JoinHandle<T> {
    claim: Claim,
    read: Reader<T>,
}

impl<T> JoinHandle<T> {
    /// A handle that steers the fiber from any thread.
    pub fn fiber(&self) -> Fiber {
        self.claim.kernel.state().handle(self.claim.slot)
    }

    /// As [`Fiber::cancel`].
    pub fn cancel(&self) {
        self.claim.cancel();
    }

    /// Gives up the handle, as dropping it does. The fiber runs on, still its parent's child.
    pub fn detach(self) {}

    /// As [`Fiber::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }

    /// The result, once: `None` before the end and after it was taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        (!self.claim.is_spent && self.is_finished()).then(|| self.take_result())
    }

    #[inline]
    fn take_result(&mut self) -> Result<T, JoinError> {
        let output = self.claim.spend()?.and_then(|mut body| (self.read)(body.as_mut()));
        Ok(output.expect("a fiber that finished well has left its output"))
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        assert!(!self.claim.is_spent, "{RESULT_WAS_TAKEN}");
        let mut toll = std::mem::take(&mut self.claim.toll);
        let answer = dispatch(Syscall::Join(&self.claim), &mut toll, cx.waker());
        self.claim.toll = toll;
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
