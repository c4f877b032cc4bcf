use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::{Clock, Instant, Lock, StoredWaker, target, unwind};

/// A clock that moves only when told to: for tests, and for game time that can stop.
///
/// Clones share one time. Any thread may advance it, which wakes the idle executors whose timers fall due.
///
/// ```
/// use fiberize::{Executor, ManualClock, time::sleep};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let mut executor = Executor::builder().clock(clock.clone()).build();
/// let nap = executor.spawn(sleep(Duration::from_secs(3600)));
/// executor.run_for(Duration::from_millis(4));
/// assert!(!nap.is_finished());
///
/// clock.advance(Duration::from_secs(3600));
/// executor.run_for(Duration::from_millis(4));
/// assert!(nap.is_finished());
/// ```
#[derive(Debug, Clone)]
pub struct ManualClock(Arc<Lock<ClockState>>);

#[derive(Debug)]
struct ClockState {
    now: Instant,
    /// One for each idle executor that has a timer.
    sleepers: Vec<(Instant, StoredWaker)>,
}

impl ManualClock {
    /// A clock stopped at the present moment.
    pub fn new() -> Self {
        Self(Arc::new(Lock::new(ClockState { now: target::now(), sleepers: Vec::new() })))
    }

    /// The time that the clock shows.
    pub fn now(&self) -> Instant {
        self.0.lock().now
    }

    /// Moves the clock forward.
    ///
    /// # Panics
    /// If the new time does not fit an [`Instant`].
    #[track_caller]
    pub fn advance(&self, span: Duration) {
        let mut state = self.0.lock();
        let now = state.now.checked_add(span).expect("the clock cannot show a time so late; advance it by less");
        state.now = now;
        let due: Vec<_> = state.sleepers.extract_if(.., |(when, _)| *when <= now).collect();
        drop(state);
        unwind::postpone(|| {
            for (_, sleeper) in due {
                sleeper.wake();
            }
        });
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Instant {
        self.now()
    }

    fn max_stride(&self) -> u32 {
        1
    }

    fn wait_for(&self, when: Instant, waker: &Waker) -> Option<Duration> {
        let mut state = self.0.lock();
        if when <= state.now {
            return Some(Duration::ZERO);
        }
        match state.sleepers.iter_mut().find(|(_, sleeper)| sleeper.will_wake(waker)) {
            Some((earlier_wish, _)) => *earlier_wish = when,
            None => state.sleepers.push((when, StoredWaker::new(waker))),
        }
        None
    }
}
