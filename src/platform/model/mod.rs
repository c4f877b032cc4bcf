//! Under `--cfg loom`: loom's primitives, and no real time, since a model must repeat exactly.

#[path = "../no_alarm.rs"]
mod alarm;

use std::sync::LazyLock;
use std::time::Duration;
pub use std::time::Instant;

pub(crate) use alarm::Alarm;
pub(crate) use loom::sync::{Mutex, MutexGuard, atomic};

/// Loom's threads have small stacks.
pub(crate) const DEFAULT_STACK_LIMIT: usize = 16 << 10;

pub(super) fn now() -> Instant {
    static FROZEN: LazyLock<Instant> = LazyLock::new(Instant::now);
    *FROZEN
}

/// No time passes, so only a wake can end it.
pub(crate) fn park_for(parker: &parking::Parker, _span: Duration) {
    parker.park();
}

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        loom::thread_local!($(#[$doc])* static $name: $type = $value);
    };
}
pub(crate) use per_thread;
