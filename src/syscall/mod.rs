//! The futures that fibers await. Each of the five syscalls hands its request to `kernel::dispatch`.

mod call;
mod checkpoint;
mod frame;
mod park;
mod run;
mod run_borrowed;
mod segment;
mod spawn;
mod stack;
#[cfg(all(feature = "stackful", not(target_family = "wasm")))]
pub mod stackful;

// What `timeout` needs of this layer besides the public API.
pub(crate) use segment::{DeepCalls, Polled};

pub use call::{Awaited, BoxedCall, BoxedFuture, Call, NotACall, Position};
pub use checkpoint::{Checkpoint, SlowCheckpoint, YieldNow, checkpoint, should_yield, try_spend, yield_now};
pub use park::{Park, Unpark, park, unpark};
pub use run::{Run, run};
pub use run_borrowed::{RunBorrowed, TooDeep, run_borrowed, try_run_borrowed};
pub use spawn::{Joinable, Spawn, join, spawn};
pub use stack::{Stack, StackRun, with_stack};
