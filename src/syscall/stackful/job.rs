//! Switching to a job's stack and back.
//!
//! 1. ON ITS STACK: a job's `Yielder` and waker are used only by code that is on that job's stack, and so only while
//!    `switch_to` is running it. The address of the caller's frame is checked for that, since `RUNNING` says nothing of
//!    another crate's coroutines.
//! 2. BEFORE EXIT: a suspended job may borrow a thread-local, so it is neither resumed nor unwound once its thread is seen
//!    to be destroying those.
#![expect(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::panic::resume_unwind;
use std::ptr::NonNull;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::stacks;
use crate::kernel::ext::PollScope;
use crate::kernel::{OwnStack, StackAddr};
use crate::platform::per_thread;
use crate::platform::unwind::{self, Payload};

per_thread! {
    /// The innermost job that is running. It is empty again before the thread exits.
    static RUNNING: ManuallyDrop<Cell<Option<Rc<Shared>>>> = ManuallyDrop::new(Cell::new(None));
}

thread_local! {
    /// Made by the thread's first job. Thread-locals are destroyed newest first, so this goes before any that was in use
    /// by then, such as one that holds the job's executor.
    static EXIT_MARKER: Vec<u8> = const { Vec::new() };
}

fn thread_is_exiting() -> bool {
    EXIT_MARKER.try_with(|_| ()).is_err()
}

/// What the stack of a cancelled job is unwound with.
struct Cancelled;

/// What the code on a job's stack needs of its job.
pub(super) struct Shared {
    stack: Range<usize>,
    /// Set once the job has started. It lies on the job's stack, outside every frame of the user's.
    yielder: Cell<NonNull<Yielder<(), ()>>>,
    /// The waker that `switch_to` was last given.
    waker: Cell<NonNull<Waker>>,
    is_cancelled: Cell<bool>,
}

/// A closure on a stack of its own. Dropping one that has started unwinds that stack.
pub(super) struct Job<T: 'static> {
    /// Absent once the closure has ended.
    coroutine: Option<Coroutine<(), (), Result<T, Payload>, DefaultStack>>,
    shared: Rc<Shared>,
    stack_size: usize,
}

impl<T> Job<T> {
    pub(super) fn new(code: Box<dyn FnOnce() -> T>, stack_size: usize) -> Self {
        let stack = stacks::take(stack_size);
        let shared = Rc::new(Shared {
            stack: stack.limit().get()..stack.base().get(),
            yielder: Cell::new(NonNull::dangling()),
            waker: Cell::new(NonNull::dangling()),
            is_cancelled: Cell::new(false),
        });
        let own = shared.clone();
        let coroutine = Coroutine::with_stack(stack, move |yielder, ()| {
            own.yielder.set(yielder.into());
            unwind::catch(code)
        });
        Self { coroutine: Some(coroutine), shared, stack_size }
    }

    /// Runs the closure until it returns, or else gives the job back once it has suspended.
    pub(super) fn resume(mut self, waker: &Waker) -> Result<T, Self> {
        assert!(!thread_is_exiting(), "a `stackful::run` was polled by the destructor of a thread-local");
        match self.switch_to(waker) {
            Some(outcome) => Ok(outcome.unwrap_or_else(|payload| resume_unwind(payload))),
            None => Err(self),
        }
    }

    /// Runs the closure until it suspends, or ends with the outcome that this returns.
    fn switch_to(&mut self, waker: &Waker) -> Option<Result<T, Payload>> {
        self.shared.waker.set(waker.into());
        let own_stack = OwnStack::enter(self.stack_size);
        let outer = RUNNING.with(|running| running.replace(Some(self.shared.clone())));
        // It cannot unwind, as the closure's panic is caught on its own stack.
        let resumed = self.coroutine.as_mut().expect("a job that has ended is not resumed").resume(());
        RUNNING.with(|running| running.set(outer));
        drop(own_stack);
        let CoroutineResult::Return(outcome) = resumed else { return None };
        stacks::give_back(self.coroutine.take()?.into_stack(), self.stack_size);
        Some(outcome)
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if self.coroutine.is_none() {
            return;
        }
        if cfg!(panic = "abort") || thread_is_exiting() {
            // The stack cannot be unwound, and values on it may be pinned or lent to other threads.
            return mem::forget(self.coroutine.take());
        }
        self.shared.is_cancelled.set(true);
        match self.switch_to(Waker::noop()).expect("a cancelled job does not suspend") {
            Err(payload) if !payload.is::<Cancelled>() => unwind::resume(payload),
            _ => {}
        }
    }
}

/// The job on whose stack the caller is, if that may be suspended here.
pub(super) fn suspendable() -> Option<Rc<Shared>> {
    let job = RUNNING.with(|running| {
        let job = running.take();
        running.set(job.clone());
        job
    });
    job.filter(|job| job.is_the_callers() && OwnStack::may_switch())
}

impl Shared {
    fn is_the_callers(&self) -> bool {
        StackAddr::here().is_in(&self.stack)
    }

    /// Polls with the job's waker until `poll` is ready, and suspends the job in between.
    ///
    /// # Panics
    /// If the caller is not on the job's stack.
    #[track_caller]
    pub(super) fn block_on<T>(&self, mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
        assert!(self.is_the_callers());
        loop {
            if self.is_cancelled.get() && !std::thread::panicking() {
                resume_unwind(Box::new(Cancelled));
            }
            let no_switch = PollScope::forbid_switch();
            // SAFETY: rule ON ITS STACK. The job is not suspended during the poll, so the waker outlasts it.
            if let Poll::Ready(output) = poll(&mut Context::from_waker(unsafe { self.waker.get().as_ref() })) {
                return output;
            }
            drop(no_switch);
            // Other fibers would otherwise run on a thread that says that it is panicking.
            assert!(
                !std::thread::panicking(),
                "`stackful::wait` had to wait in a destructor, during a panic or a cancel"
            );
            // SAFETY: rule ON ITS STACK.
            unsafe { self.yielder.get().as_ref() }.suspend(());
            // The thread may be panicking now, but that panic is the dropper's: a job that unwinds never suspends.
            if self.is_cancelled.get() {
                resume_unwind(Box::new(Cancelled));
            }
        }
    }
}
