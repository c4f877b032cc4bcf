use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_lite::Stream;

use super::sleep::Due;
use super::{Sleep, now, sleep};
use crate::Instant;

/// Ticks every `period`, the first time one period from now.
///
/// Ticks keep their rhythm however late they are read. A reader that falls behind gets one late tick, and those
/// missed are skipped, so a stall is not followed by a burst.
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
    assert!(!period.is_zero(), "an interval of zero would never wait; give a longer period, or use `yield_now`");
    Interval { period, next: sleep(period) }
}

/// The ticks of [`interval`]. It is also a [`Stream`] that never ends.
#[derive(Debug)]
#[must_use = "an interval does nothing unless its ticks are awaited"]
pub struct Interval {
    period: Duration,
    next: Sleep,
}

impl Interval {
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
        let into_period = Duration::from_nanos_u128((now - due).as_nanos() % self.period.as_nanos());
        self.next = Sleep::new(Due::at(now.checked_add(self.period - into_period)));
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
