use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_lite::Stream;

use super::sleep::Due;
use super::{Sleep, now, sleep, sleep_until};
use crate::Instant;

/// Ticks every `period`, the first time one period from now.
///
/// Ticks keep their rhythm however late they are read. A reader that falls behind gets one late tick, and those
/// missed are skipped, so a stall is not followed by a burst. [`MissedTickBehavior`] has other ways. For a first tick
/// at once, use [`interval_at`] or [`Interval::reset_immediately`].
///
/// ```
/// use std::time::Duration;
///
/// fiberize::block_on(async {
///     let mut heartbeat = fiberize::time::interval(Duration::from_millis(1));
///     let (first, second) = (heartbeat.tick().await, heartbeat.tick().await);
///     assert!(second - first >= Duration::from_millis(1));
/// });
/// ```
///
/// # Panics
/// If `period` is zero.
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    Interval::new(sleep(period), period)
}

/// As [`interval`], but the first tick is at `start`, which is a time by [`now`].
///
/// ```
/// use fiberize::time::{MissedTickBehavior, interval_at, now};
/// use std::time::Duration;
///
/// fiberize::block_on(async {
///     let start = now();
///     let mut physics = interval_at(start, Duration::from_millis(1));
///     physics.set_missed_tick_behavior(MissedTickBehavior::Burst);
///     assert_eq!([physics.tick().await, physics.tick().await], [start, start + physics.period()]);
/// });
/// ```
///
/// # Panics
/// If `period` is zero.
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    Interval::new(sleep_until(start), period)
}

/// When the tick after a late one is due.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum MissedTickBehavior {
    /// A period after the late one was due. So missed ticks come at once, until the reader has caught up.
    Burst,
    /// A period after the late one was read. A tick counts as late after 5 ms, so that the usual small delays add no drift.
    Delay,
    /// At the next time that is in the old rhythm.
    #[default]
    Skip,
}

const TOLERATED_DELAY: Duration = Duration::from_millis(5);

/// The ticks of [`interval`]. It is also a [`Stream`] that never ends.
#[derive(Debug)]
#[must_use = "an interval does nothing unless its ticks are awaited"]
pub struct Interval {
    period: Duration,
    missed_tick_behavior: MissedTickBehavior,
    next: Sleep,
}

impl Interval {
    #[track_caller]
    fn new(first: Sleep, period: Duration) -> Self {
        assert!(!period.is_zero(), "an interval of zero would never wait; give a longer period, or use `yield_now`");
        Self { period, missed_tick_behavior: MissedTickBehavior::default(), next: first }
    }

    /// The time between two ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// What follows a late tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.missed_tick_behavior
    }

    /// Sets what follows a late tick. The default is `Skip`.
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.missed_tick_behavior = behavior;
    }

    /// Makes the next tick due a period from now.
    pub fn reset(&mut self) {
        self.reset_after(self.period);
    }

    /// Makes the next tick due now.
    pub fn reset_immediately(&mut self) {
        self.reset_after(Duration::ZERO);
    }

    /// Makes the next tick due `span` from now.
    pub fn reset_after(&mut self, span: Duration) {
        self.next.reset_after(span);
    }

    /// Makes the next tick due at `deadline`.
    pub fn reset_at(&mut self, deadline: Instant) {
        self.next.reset(deadline);
    }

    /// Waits for the next tick, and gives the time at which it was due. Dropping the future loses no tick.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub fn tick(&mut self) -> Tick<'_> {
        Tick(self)
    }

    #[track_caller]
    fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        let due = ready!(self.next.poll_due(cx.waker()));
        let now = now();
        let late = now - due;
        let period_began = match self.missed_tick_behavior {
            MissedTickBehavior::Delay if late > TOLERATED_DELAY => now,
            MissedTickBehavior::Burst | MissedTickBehavior::Delay => due,
            MissedTickBehavior::Skip => now - Duration::from_nanos_u128(late.as_nanos() % self.period.as_nanos()),
        };
        self.next = Sleep::new(Due::at(period_began.checked_add(self.period)));
        Poll::Ready(due)
    }
}

impl Stream for Interval {
    type Item = Instant;

    #[track_caller]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Instant>> {
        self.poll_tick(cx).map(Some)
    }
}

/// The future of [`Interval::tick`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Tick<'a>(&'a mut Interval);

impl Future for Tick<'_> {
    type Output = Instant;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Instant> {
        self.0.poll_tick(cx)
    }
}
