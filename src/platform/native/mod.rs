//! Targets with threads and an operating system's clock.

mod alarm;

pub(crate) use std::sync::{Mutex, MutexGuard, atomic};
use std::time::Duration;
pub use std::time::Instant;

pub(crate) use alarm::Alarm;
pub(crate) use concurrent_queue::ConcurrentQueue as Queue;

/// A quarter of the 2 MiB that a spawned thread gets.
pub(crate) const DEFAULT_STACK_LIMIT: usize = 512 << 10;

pub(super) fn now() -> Instant {
    Instant::now()
}

pub(crate) fn park_for(parker: &parking::Parker, span: Duration) {
    parker.park_timeout(span);
}
