//! WebAssembly: one thread, and the embedder's clock.

#[path = "no_alarm.rs"]
mod alarm;

pub(crate) use std::sync::{Mutex, MutexGuard, atomic};

pub(crate) use alarm::Alarm;
pub(crate) use concurrent_queue::ConcurrentQueue as Queue;
pub use web_time::Instant;

/// The engine has a stack of its own, which cannot be measured, and which holds only some thousands of calls.
pub(crate) const DEFAULT_STACK_LIMIT: usize = 32 << 10;

pub(super) fn now() -> Instant {
    Instant::now()
}
