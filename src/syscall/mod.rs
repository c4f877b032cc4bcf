//! The futures that fibers await. Each of the five syscalls hands its request to `kernel::dispatch`.

mod checkpoint;
mod frame;
mod park;
mod run;
mod run_borrowed;
mod segment;
mod spawn;
mod stack;

// What `timeout` needs of this layer besides the public API.
pub(crate) use segment::{DeepCalls, Polled};

pub use checkpoint::{Checkpoint, YieldNow, checkpoint, yield_now};
pub use park::{Park, Unpark, park, unpark};
pub use run::{Run, run};
pub use run_borrowed::{RunBorrowed, TooDeep, run_borrowed, try_run_borrowed};
pub use spawn::{Joinable, Spawn, join, spawn};
pub use stack::{Stack, StackRun, with_stack};
