//! Targets with threads and an operating system's clock.

mod alarm;

pub(crate) use std::sync::{Mutex, MutexGuard, atomic, mpsc};
pub(crate) use std::thread::JoinHandle;
use std::time::Duration;
pub use std::time::Instant;

pub(crate) use alarm::Alarm;
#[cfg(test)]
pub(crate) use alarm::tests as alarm_tests;
pub(crate) use concurrent_queue::ConcurrentQueue as Queue;

/// A quarter of the 2 MiB that a spawned thread gets.
pub(crate) const DEFAULT_STACK_LIMIT: usize = 512 << 10;

pub(crate) fn now() -> Instant {
    Instant::now()
}

/// Blocks the thread until it is unparked, or for at most `timeout`.
pub(crate) fn park_for(parker: &parking::Parker, timeout: Option<Duration>) {
    match timeout {
        Some(timeout) => _ = parker.park_timeout(timeout),
        None => parker.park(),
    }
}

/// Blocks the thread until a value comes. `None` if none does within `timeout`.
pub(crate) fn receive_within<T>(receiver: &mpsc::Receiver<T>, timeout: Duration) -> Option<T> {
    receiver.recv_timeout(timeout).ok()
}

/// Spins until `condition` holds or `span` has passed, and returns whether it held.
pub(crate) fn spin_until(span: Duration, condition: impl Fn() -> bool) -> bool {
    let began = now();
    while !condition() {
        if began.elapsed() >= span {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

pub(crate) fn spawn_thread(
    name: String,
    stack_size: usize,
    code: impl FnOnce() + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name).stack_size(stack_size).spawn(code)
}

/// Runs `code`, which must not unwind, on a pool of threads that grows as it must and shrinks when it is idle.
#[cfg(feature = "unblock")]
pub(crate) fn run_on_helper_thread(code: impl FnOnce() + Send + 'static) {
    blocking::unblock(code).detach();
}

pub(crate) fn has_ended(thread: &JoinHandle<()>) -> bool {
    thread.is_finished()
}
