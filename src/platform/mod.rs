//! What differs between targets: clocks, the alarm, and whose atomics, locks and thread-locals are used.

mod clock;
mod manual_clock;

#[cfg_attr(loom, path = "model/mod.rs")]
#[cfg_attr(not(loom), path = "native/mod.rs")]
mod target;

pub use clock::Clock;
pub(crate) use clock::SystemClock;
pub use manual_clock::ManualClock;
pub use target::Instant;
pub(crate) use target::{Alarm, DEFAULT_STACK_LIMIT, Queue, atomic, park_for, per_thread};

/// A mutex that ignores poison: no lock in this crate guards an update that a panic can leave half done.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(target::Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(target::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> target::MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
