//! Cooperative fibers on an executor that returns by a deadline.
//!
//! Write a long computation as ordinary `async` code, and give it the time that your event loop can spare:
//!
//! ```
//! use fiberize::{Executor, Status, fiber};
//! use std::time::Duration;
//!
//! #[fiber]
//! async fn fib(n: u64) -> u64 {
//!     if n < 2 { n } else { fib(n - 1).await + fib(n - 2).await }
//! }
//!
//! let mut executor = Executor::new();
//! let mut answer = executor.spawn(fib(25));
//! while executor.run_for(Duration::from_millis(4)) == Status::OutOfTime {
//!     // Draw a frame, read input.
//! }
//! assert_eq!(answer.try_join().unwrap().unwrap(), 75_025);
//! ```
//!
//! [`#[fiber]`](macro@fiber) puts a preemption point in each loop and at each call. The [manual] has a recipe for each kind
//! of code and of host.
//!
//! A fiber talks to its [`Executor`] through five syscalls: [`run`], [`spawn`], [`join`], [`park`] and [`unpark`].
//! Each costs a *reduction*, as does a [`checkpoint`], and is a point where the fiber can be preempted. The code
//! between two of them is a *step*, and [`Executor::run_until`] returns by its deadline plus one step.
//! Any other future works in a fiber too.
//!
//! | Feature | Adds |
//! |---|---|
//! | `macros`, by default | `#[fiber]` |
//! | `unblock`, by default | `compute::unblock` |
//! | `stackful` | blocking code on a stack of its own |
//! | `web` | on wasm, `host::web` and `Executor::drive` |
//! | `node` | actors across heaps; with `web`, on workers too |
//! | `nats` | `node`, `web`, and a transport through NATS |
//! | `pinning` | `CoresBuilder::pinned` |
//! | `tokio` | slices inside a tokio task are not stalled by its budget |
//! | `tracing` | an observer that reports to that crate |
//! | `instant` | deadlines from that crate's instants |
#![cfg_attr(docsrs, feature(doc_cfg), doc(auto_cfg(hide(loom))))]
#![warn(clippy::disallowed_methods)]

#[cfg(not(target_has_atomic = "64"))]
compile_error!("fiberize needs 64-bit atomics, which this target lacks");

pub mod actor;
pub mod compute;
pub mod cores;
pub mod graph;
pub mod host;
pub mod inspect;
mod kernel;
#[cfg(all(doc, feature = "macros"))]
#[cfg_attr(docsrs, doc(auto_cfg = false))]
pub mod manual;
#[cfg(feature = "node")]
pub mod node;
mod platform;
pub mod sim;
pub mod sync;
mod syscall;
pub mod time;
mod util;

#[cfg(feature = "macros")]
#[doc = include_str!("syscall/call/fiber.md")]
pub use fiberize_macros::fiber;
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub use kernel::block_on;
pub use kernel::{
    Builder, CancelOnDrop, Counters, Executor, ExecutorBuilder, Fiber, FiberId, Group, Job, JoinError, JoinHandle,
    Panic, Priority, SendHandle, SendSpawner, Spawner, Status, Task, current, parent, reductions, spawner, time_left,
};
pub use platform::{Clock, Instant, ManualClock};
#[cfg(all(feature = "stackful", not(target_family = "wasm")))]
pub use syscall::stackful;
pub use syscall::{
    Joinable, Run, RunBorrowed, Stack, StackRun, TooDeep, checkpoint, join, park, run, run_borrowed, should_yield,
    spawn, try_run_borrowed, unpark, with_stack, yield_now,
};

/// The types of the syscalls' futures, for the rare code that must name one.
pub mod futures {
    pub use crate::syscall::{BoxedCall, Call, Checkpoint, Park, Spawn, Unpark, YieldNow};
}

/// What the expansion of `#[fiber]` names. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::syscall::{Awaited, BoxedFuture, NotACall, Position, SlowCheckpoint, try_spend};

    /// The macros inside which `#[fiber]` rewrites an `.await`. Each evaluates its arguments in place.
    pub mod macros {
        pub use std::{
            assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, eprint, eprintln, format,
            format_args, matches, panic, print, println, todo, unimplemented, unreachable, vec, write, writeln,
        };
    }

    /// The type `!`, which can be written only as a function's result.
    pub type Never = <fn() -> ! as Returns>::Output;

    pub trait Returns {
        type Output;
    }

    impl<T> Returns for fn() -> T {
        type Output = T;
    }
}
