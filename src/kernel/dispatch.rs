//! The five syscalls, and the function that answers them.

use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::task::{Poll, Waker};

use super::coop::Coop;
use super::sched::context::{self, START_A_FIBER};
use super::sched::{Fiber, Kernel, RawJoinHandle, RawNewFiber, Requests, WeakRef};
use super::stack::StackLimit;
use super::state::Flags;
use super::types::Call;
use crate::platform::StoredWaker;

/// A request from a fiber. Results go back through the `&mut` that it carries.
pub enum Syscall<'a> {
    /// Call a child. The answer says whether it `fits` within the `limit` on the native stack.
    Run { limit: StackLimit, fits: &'a mut bool },
    /// Start a fiber. The answer is its `handle`.
    Spawn { child: &'a mut RawNewFiber, handle: &'a mut Option<RawJoinHandle> },
    /// Wait until a fiber has finished.
    Join(&'a dyn JoinTarget),
    /// Take the caller's permit, or wait for it.
    Park(&'a mut ParkEntry),
    /// Give a fiber its permit.
    Unpark(&'a Fiber),
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Answer {
    /// The call has taken effect, with no context switch.
    Resume,
    /// The call has had no effect. The waker will be woken, and the caller then makes the call again.
    Suspend,
}

impl Answer {
    /// Makes what the syscall's future returns.
    #[inline(always)]
    pub fn then<T>(self, result: impl FnOnce() -> T) -> Poll<T> {
        match self {
            Self::Resume => Poll::Ready(result()),
            Self::Suspend => Poll::Pending,
        }
    }
}

/// A fiber that can be waited for.
pub trait JoinTarget {
    fn is_finished(&self) -> bool;

    /// Resumes if the fiber has finished, and otherwise has its end wake `waker`.
    fn finished_or_wait(&self, waker: &Waker) -> Answer;
}

const SPAWN_WITHOUT_A_FIBER: &str = "call `Executor::spawn` or `Spawner::spawn`, which need no fiber";

const UNPARK_WITHOUT_A_FIBER: &str = "call `Fiber::unpark`, which works anywhere";

/// Answers a syscall. It is inlined into each syscall's future, where all but one arm fall away.
#[inline(always)]
#[track_caller]
pub fn dispatch(call: Syscall<'_>, coop: &mut Coop, waker: &Waker) -> Answer {
    let charged = match call {
        Syscall::Join(fiber) => coop.poll_charge_wait(Call::Join, waker, || fiber.is_finished()),
        Syscall::Park(_) => coop.poll_charge_wait(Call::Park, waker, has_permit),
        Syscall::Run { .. } => coop.poll_proceed(Call::Run, waker),
        Syscall::Spawn { .. } => coop.poll_proceed(Call::Spawn, waker),
        Syscall::Unpark(_) => coop.poll_proceed(Call::Unpark, waker),
    };
    if charged.is_pending() {
        return Answer::Suspend;
    }
    match call {
        Syscall::Run { limit, fits } => *fits = limit.is_left(),
        Syscall::Spawn { child, handle } => {
            let (kernel, parent) = context::require_fiber("`spawn` was awaited", SPAWN_WITHOUT_A_FIBER);
            *handle = Some(child.start(kernel, Some(parent)));
        }
        Syscall::Join(fiber) => return fiber.finished_or_wait(waker),
        Syscall::Park(entry) => return entry.take_permit_or_wait(waker),
        Syscall::Unpark(fiber) => {
            fiber.shared().request_from_fiber(Requests::UNPARK, "`unpark` was awaited", UNPARK_WITHOUT_A_FIBER);
        }
    }
    Answer::Resume
}

/// Whether a `park` of the running fiber would finish.
fn has_permit() -> bool {
    context::running().is_some_and(|fiber| fiber.is(Flags::HAS_PERMIT))
}

/// One `park`'s place among the wakers that a permit wakes. A `park` that has the fiber's own waker needs none.
// `drop` does all the dropping, so that the compiler finds it small enough to inline.
#[derive(Default)]
pub struct ParkEntry(ManuallyDrop<Option<Box<Parked>>>);

struct Parked {
    kernel: Rc<Kernel>,
    fiber: WeakRef,
    key: u64,
}

impl ParkEntry {
    #[inline(always)]
    fn take_permit_or_wait(&mut self, waker: &Waker) -> Answer {
        match context::fiber_woken_by(waker) {
            Some(fiber) if fiber.state.take_permit_or_park(true) => Answer::Resume,
            Some(_) => Answer::Suspend,
            None => self.take_permit_or_leave_waker(waker),
        }
    }

    #[cold]
    fn take_permit_or_leave_waker(&mut self, waker: &Waker) -> Answer {
        // These two run user code, which must not get between the check for a permit and the wait for one.
        self.withdraw();
        let waker = StoredWaker::new(waker);
        let (kernel, fiber) = context::require_fiber("`park` was awaited", START_A_FIBER);
        if fiber.state.take_permit_or_park(false) {
            return Answer::Resume;
        }
        let key = kernel.add_parked(fiber, waker);
        *self.0 = Some(Box::new(Parked { fiber: kernel.records.downgrade(fiber), kernel, key }));
        Answer::Suspend
    }

    #[cold]
    fn withdraw(&mut self) {
        let Some(parked) = self.0.take() else { return };
        if let Some(fiber) = parked.kernel.records.upgrade(parked.fiber) {
            let _waiter = fiber.extra(|extra| extra.parked.remove(parked.key));
        }
    }
}

impl Drop for ParkEntry {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.withdraw();
        }
    }
}
