//! A semaphore whose waits keep the deadline.
//!
//! There are no channels or locks here: those of `async-channel`, `async-lock` and `tokio::sync` work in fibers. They
//! cost no reduction, so put a [`checkpoint`](crate::checkpoint) in a loop over them.

mod semaphore;

pub use semaphore::{Acquire, AcquireError, AcquireOwned, Permit, Semaphore};
