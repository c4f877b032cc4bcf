use std::task::Waker;
use std::time::Duration;

use super::{Instant, target};

/// The most steps between two clock readings when no alarm guards the deadline.
const UNGUARDED_STRIDE: u32 = 32;

/// A source of time, for an executor's [deadlines](crate::ExecutorBuilder::clock) or only its
/// [timers](crate::ExecutorBuilder::timer_clock).
///
/// [`ManualClock`](crate::ManualClock) serves tests and game time. Implement this for anything else.
///
/// ```
/// use fiberize::{Clock, Executor, Instant, time::sleep};
/// use std::{task::Waker, time::Duration};
///
/// /// An hour passes in a millisecond.
/// struct Racing(Instant);
///
/// impl Clock for Racing {
///     fn now(&self) -> Instant {
///         self.0 + self.0.elapsed() * 3_600_000
///     }
///
///     fn wait_for(&self, when: Instant, _: &Waker) -> Option<Duration> {
///         Some(when.saturating_duration_since(self.now()) / 3_600_000)
///     }
/// }
///
/// let mut executor = Executor::builder().timer_clock(Racing(Instant::now())).build();
/// executor.block_on(sleep(Duration::from_secs(3600)));
/// ```
pub trait Clock: 'static {
    /// The time now. It must never go backwards.
    fn now(&self) -> Instant;

    /// The most steps that an executor may take between two readings, and so the most by which it can pass a
    /// deadline when cheap steps turn slow. The default is 32; a clock that is cheap to read should say 1.
    fn max_stride(&self) -> u32 {
        UNGUARDED_STRIDE
    }

    /// Tells an idle executor how to wait until this clock reads `when`: for the real time returned, or, given
    /// `None`, until the clock wakes `waker`. The default suits a clock that keeps pace with real time.
    fn wait_for(&self, when: Instant, waker: &Waker) -> Option<Duration> {
        let _ = waker;
        Some(when.saturating_duration_since(self.now()))
    }
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        target::now()
    }
}
