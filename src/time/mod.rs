//! Timers. They follow the executor's [timer clock](crate::ExecutorBuilder::timer_clock), or in a
//! [`Group`](crate::Group) that group's time.
//!
//! A span counts from the call that makes the timer, or, if that call is outside a fiber, from the first poll.
//! One too long for an [`Instant`], such as `Duration::MAX`, never ends. Awaiting a timer costs a reduction, and
//! panics outside a fiber.
//!
//! ```
//! use fiberize::time::{sleep, timeout};
//! use std::time::Duration;
//!
//! fiberize::block_on(async {
//!     let slow = sleep(Duration::from_secs(3600));
//!     assert!(timeout(Duration::from_millis(1), slow).await.is_err());
//! });
//! ```

mod interval;
mod limit;
mod sleep;
mod timeout;

pub use interval::{Interval, MissedTickBehavior, Tick, interval, interval_at};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Elapsed, Timeout, timeout};

use crate::Instant;
use crate::kernel::ext::Timer;

/// The time by the clock that the running fiber's timers follow. [`sleep`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn now() -> Instant {
    Timer::now("`time::now` was called")
}
