//! What differs between targets: clocks, the alarm, and whose atomics, locks and thread-locals are used.

#[cfg(not(loom))]
mod cell;
mod clock;
mod console;
#[cfg_attr(all(feature = "tokio", not(any(loom, target_family = "wasm"))), path = "tokio_budget.rs")]
mod host_budget;
mod manual_clock;
#[cfg_attr(loom, path = "model/per_thread.rs")]
mod per_thread;
pub(crate) mod unwind;

#[cfg_attr(loom, path = "model/mod.rs")]
#[cfg_attr(all(not(loom), target_family = "wasm"), path = "wasm.rs")]
#[cfg_attr(all(not(loom), not(target_family = "wasm")), path = "native/mod.rs")]
mod target;

#[cfg(not(loom))]
pub(crate) use cell::UnsafeCell;
pub use clock::Clock;
pub(crate) use clock::SystemClock;
pub(crate) use console::print_error;
pub(crate) use host_budget::lift_host_budget;
#[cfg(loom)]
pub(crate) use loom::cell::UnsafeCell;
pub use manual_clock::ManualClock;
pub(crate) use per_thread::per_thread;
pub use target::Instant;
#[cfg(all(test, not(any(loom, target_family = "wasm"))))]
pub(crate) use target::alarm_tests;
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub(crate) use target::park_for;
#[cfg(all(feature = "unblock", not(target_family = "wasm")))]
pub(crate) use target::run_on_helper_thread;
pub(crate) use target::{Alarm, DEFAULT_STACK_LIMIT, MutexGuard, Queue, atomic};
#[cfg(not(target_family = "wasm"))]
pub(crate) use target::{JoinHandle, has_ended, mpsc, now, receive_within, spawn_thread, spin_until};
pub(crate) use unwind::StoredWaker;

/// A mutex that ignores poison: no lock in this crate guards an update that a panic can leave half done.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(target::Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(target::Mutex::new(value))
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
