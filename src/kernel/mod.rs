//! The kernel: five syscalls, and the executor that answers them.
//!
//! A fiber is an `async` block. Awaiting `run`, `spawn`, `join`, `park` or `unpark` hands a [`Syscall`] to
//! [`dispatch`], which says whether the fiber goes on at once or is suspended. The rest of this folder serves that:
//!
//! | Module | Job |
//! |---|---|
//! | `executor` | the loop that gives fibers their turns |
//! | `state` | the run queue, the timers, and every transition in a fiber's life |
//! | `record` | what is kept for each fiber |
//! | `budget` | when a turn ends, and when a slice does |
//! | `fiber` | bodies, handles, spawners and errors |
//! | `segment` | calls too deep for the native stack |
//! | `remote` | wakers, and the inbox for other threads |
//! | `context` | which fiber this thread is running |
//! | `watch` | observers, and the snapshot behind a snapshot |
//! | `ext` | the hooks that upper layers use |

mod budget;
mod context;
mod executor;
pub(crate) mod ext;
mod fiber;
mod record;
mod remote;
pub(crate) mod segment;
mod state;
mod watch;

use std::task::{Poll, Waker};

pub(crate) use budget::Coop;
#[cfg(not(target_family = "wasm"))]
pub use executor::block_on;
pub use executor::{Counters, Executor, ExecutorBuilder, Status};
pub use fiber::{
    Builder, Fiber, FiberId, JoinError, JoinHandle, Panic, Priority, SendHandle, SendSpawner, Spawner, current, parent,
    reductions, spawner, time_left,
};
use fiber::{Joinable, RawJoinHandle, RawNewFiber};
pub(crate) use fiber::{NewFiber, ParkTicket};
use remote::Requests;
use segment::StackLimit;
pub(crate) use watch::Call;

/// A request from a fiber. Results go back through the `&mut` that it carries.
pub(crate) enum Syscall<'a> {
    /// Call a child. The answer says whether it `fits` in the `limit` left on the native stack.
    Run { limit: StackLimit, fits: &'a mut bool },
    /// Start a fiber. The answer is the `raw` on its outcome.
    Spawn { child: &'a mut RawNewFiber, raw: &'a mut Option<RawJoinHandle> },
    /// Wait until a fiber has finished.
    Join(&'a dyn Joinable),
    /// Take the caller's permit, or wait for it.
    Park(&'a mut ParkTicket),
    /// Give a fiber its permit.
    Unpark(&'a Fiber),
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Answer {
    /// The call has taken effect, with no context switch.
    Resume,
    /// The call has had no effect. The waker will be woken, and the caller then makes the call again.
    Suspend,
}

impl Answer {
    /// What the syscall's future returns.
    #[inline]
    pub(crate) fn then<T>(self, result: impl FnOnce() -> T) -> Poll<T> {
        match self {
            Self::Resume => Poll::Ready(result()),
            Self::Suspend => Poll::Pending,
        }
    }
}

const SPAWN_WITHOUT_A_FIBER: &str = "call `Executor::spawn` or `Spawner::spawn`, which need no fiber";
const UNPARK_WITHOUT_A_FIBER: &str = "call `Fiber::unpark`, which works anywhere";

/// Answers a syscall. It is inlined into each syscall's future, where all but one arm fall away.
#[inline(always)]
#[track_caller]
pub(crate) fn dispatch(call: Syscall<'_>, coop: &mut Coop, waker: &Waker) -> Answer {
    let may_go_on = match call {
        Syscall::Join(fiber) => coop.poll_finish(Call::Join, waker, || fiber.is_finished()),
        Syscall::Park(_) => coop.poll_finish(Call::Park, waker, ParkTicket::has_permit),
        Syscall::Run { .. } => coop.poll_proceed(Call::Run, waker),
        Syscall::Spawn { .. } => coop.poll_proceed(Call::Spawn, waker),
        Syscall::Unpark(_) => coop.poll_proceed(Call::Unpark, waker),
    };
    if !may_go_on {
        return Answer::Suspend;
    }
    match call {
        Syscall::Run { limit, fits } => *fits = limit.is_left(),
        Syscall::Spawn { child, raw } => {
            let (kernel, parent) = context::require_fiber("`spawn` was awaited", SPAWN_WITHOUT_A_FIBER);
            *raw = Some(child.start_on(kernel, Some(parent)));
        }
        Syscall::Join(fiber) => return fiber.finished_or_wait(waker),
        Syscall::Park(ticket) => return ticket.take_permit_or_wait(waker),
        Syscall::Unpark(fiber) => {
            fiber.shared().request_from_fiber(Requests::UNPARK, "`unpark` was awaited", UNPARK_WITHOUT_A_FIBER);
        }
    }
    Answer::Resume
}
