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

/// Sleeps for at most `timeout`. WASI and Emscripten may have no other thread, and then a parker cannot wait. In case they
/// do have one, this returns soon.
#[cfg(not(target_os = "unknown"))]
pub(crate) fn park_for(_: &parking::Parker, timeout: Option<std::time::Duration>) {
    let longest = std::time::Duration::from_millis(10);
    std::thread::sleep(timeout.map_or(longest, |timeout| timeout.min(longest)));
}
