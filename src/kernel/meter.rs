//! The count of reductions, and how far it may run before the clock is read.
//!
//! The [`Meter`] is every syscall's fast path. The alarm's thread zeroes its two limits. That is only a hint to read
//! the clock, so it orders no memory. If it falls in the nanoseconds in which the executor is setting a limit, it is
//! as if the alarm were late.
//!
//! The [`Stride`] sets those limits. A reading of the clock costs as much as twenty checkpoints, so the stride grows
//! while steps are cheap. Steps can turn slow in the middle of a long stride, so it is long only while an alarm that
//! has been punctual stands ready to cut it short.

use std::hint::cold_path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Wake;
use std::time::Duration;

use crate::platform::{Alarm, Instant};

/// The meter of a thread that runs no executor. It allows nothing, so it is never written.
pub static NO_METER: Meter = Meter::new();

/// The count of reductions, and the limit at which the clock must be read. Only loads and stores touch it, never a
/// read-modify-write.
pub struct Meter {
    spent: AtomicU64,
    /// A syscall that finds this reading consults the clock.
    limit: AtomicU64,
    /// A turn that ends at this reading ends the batch.
    batch_limit: AtomicU64,
    /// What `spent` was when the running turn began.
    turn_began_at: AtomicU64,
    /// The running turn has been charged for its first step, and no syscall has yet resumed to take that step.
    has_credit: AtomicBool,
    alarm_rang: AtomicBool,
}

impl Meter {
    pub const fn new() -> Self {
        Self {
            spent: AtomicU64::new(0),
            limit: AtomicU64::new(0),
            batch_limit: AtomicU64::new(0),
            turn_began_at: AtomicU64::new(0),
            has_credit: AtomicBool::new(false),
            alarm_rang: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn spent(&self) -> u64 {
        self.spent.load(Relaxed)
    }

    /// Charges a turn for its first step, and lets it take so many `steps` in all.
    #[inline(always)]
    pub fn begin_turn(&self, steps: u64) {
        let spent = self.spent();
        self.turn_began_at.store(spent, Relaxed);
        self.begin_step(spent, spent + steps);
        self.set_credit(true);
    }

    #[inline(always)]
    pub fn turn_began_at(&self) -> u64 {
        self.turn_began_at.load(Relaxed)
    }

    /// The reductions of the running turn so far.
    #[inline(always)]
    pub fn spent_in_turn(&self) -> u64 {
        self.spent() - self.turn_began_at()
    }

    /// Charges for a step at the reading `spent`, and lets more follow until the meter reads `limit`.
    #[inline]
    pub fn begin_step(&self, spent: u64, limit: u64) {
        self.spent.store(spent + 1, Relaxed);
        self.limit.store(limit, Relaxed);
    }

    #[inline]
    pub fn set_credit(&self, has_credit: bool) {
        self.has_credit.store(has_credit, Relaxed);
    }

    /// Whether the next step must read the clock.
    #[inline]
    pub fn is_at_limit(&self) -> bool {
        self.spent() >= self.limit.load(Relaxed)
    }

    #[inline(always)]
    pub fn try_spend(&self) -> bool {
        let spent = self.spent();
        if spent >= self.limit.load(Relaxed) {
            cold_path();
            return false;
        }
        self.spent.store(spent + 1, Relaxed);
        true
    }

    #[inline(always)]
    pub fn try_resume(&self) -> bool {
        if self.has_credit.load(Relaxed) {
            self.set_credit(false);
            return true;
        }
        self.try_spend()
    }

    /// Sends the next syscall to the clock.
    pub fn stop(&self) {
        self.limit.store(0, Relaxed);
    }

    #[inline]
    pub fn batch_limit(&self) -> u64 {
        self.batch_limit.load(Relaxed)
    }

    #[inline]
    pub fn set_batch_limit(&self, limit: u64) {
        self.batch_limit.store(limit, Relaxed);
    }

    pub fn alarm_rang(&self) -> bool {
        self.alarm_rang.load(Relaxed)
    }

    pub fn forget_alarm(&self) {
        self.alarm_rang.store(false, Relaxed);
    }
}

impl Wake for Meter {
    fn wake(self: Arc<Self>) {
        self.alarm_rang.store(true, Relaxed);
        self.set_batch_limit(0);
        self.stop();
    }
}

/// The time between readings that the stride aims for.
pub const READING_GAP: Duration = Duration::from_micros(20);
const GUARDED_STRIDE: u32 = 4096;
/// The alarm's thread wakes late, and ringing early costs only some extra readings.
const ALARM_LEAD: Duration = Duration::from_micros(100);
/// A distant deadline is guarded in stages, so that a turn also ends soon after its steps turn slow.
const ALARM_HORIZON: Duration = Duration::from_millis(5);
/// Arming takes a system call, so a slice first makes this many cheap steps with a reading after each.
const STEPS_BEFORE_ARMING: u32 = 32;

pub struct Stride {
    steps: u32,
    limit_without_alarm: u32,
    /// The meter whose limits the alarm zeroes, or `None` if there is to be no alarm.
    guarded: Option<Arc<Meter>>,
    alarm: Option<Alarm>,
    cheap_steps: u32,
}

impl Stride {
    pub fn new(guarded: Option<Arc<Meter>>, limit_without_alarm: u32) -> Self {
        let limit_without_alarm = limit_without_alarm.clamp(1, GUARDED_STRIDE);
        Self { steps: 1, limit_without_alarm, guarded, alarm: None, cheap_steps: 0 }
    }

    /// How many steps may pass before the next reading of the clock: one, if the alarm has rung.
    pub fn steps(&self) -> u32 {
        if self.guarded.as_ref().is_some_and(|meter| meter.alarm_rang()) { 1 } else { self.steps }
    }

    pub fn shorten(&mut self) {
        self.steps = 1;
    }

    /// Calls off the alarm, and forgets what steps cost.
    pub fn reset(&mut self) {
        self.steps = 1;
        self.alarm = None;
        self.cheap_steps = 0;
        if let Some(meter) = &self.guarded {
            meter.forget_alarm();
        }
    }

    /// Learns that `steps` steps took `elapsed`, up to `now`.
    pub fn adapt(&mut self, steps: u64, elapsed: Duration, now: Instant, deadline: Option<Instant>) {
        let fitting = steps.max(1) * READING_GAP.as_nanos() as u64 / (elapsed.as_nanos() as u64).max(1);
        let wanted = fitting.clamp(1, 2 * u64::from(self.steps)) as u32;
        self.steps = if wanted == 1 { 1 } else { wanted.min(self.limit(now, deadline)) };
    }

    fn limit(&mut self, now: Instant, deadline: Option<Instant>) -> u32 {
        let (Some(meter), Some(deadline)) = (&self.guarded, deadline) else { return self.limit_without_alarm };
        if meter.alarm_rang() && deadline.saturating_duration_since(now) > ALARM_LEAD {
            meter.forget_alarm();
            self.alarm = None;
        }
        if self.alarm.is_none() {
            self.cheap_steps = self.cheap_steps.saturating_add(1);
            if self.cheap_steps <= STEPS_BEFORE_ARMING || deadline.saturating_duration_since(now) <= ALARM_LEAD {
                return 1;
            }
            self.alarm = Alarm::set((deadline - ALARM_LEAD).min(now + ALARM_HORIZON), meter.clone().into());
        }
        if self.alarm.as_ref().is_some_and(Alarm::is_punctual) { GUARDED_STRIDE } else { self.limit_without_alarm }
    }
}

#[cfg(all(test, not(any(loom, target_family = "wasm"))))]
mod tests {
    use std::task::Wake;

    use super::*;
    use crate::platform::alarm_tests;

    #[test]
    fn an_alarm_whose_waits_are_late_leaves_the_stride_as_short_as_no_alarm_does() {
        alarm_tests::make_timed_waits_endless();
        let now = Instant::now();
        let mut stride = Stride::new(Some(Arc::new(Meter::new())), 32);
        for _ in 0..100 {
            stride.adapt(1, Duration::from_nanos(1), now, Some(now + Duration::from_secs(1)));
        }
        assert!(stride.alarm.is_some());
        assert_eq!(stride.steps(), 32);
    }

    #[test]
    fn the_alarm_is_set_again_until_the_deadline_is_near() {
        alarm_tests::pretend_to_be_punctual();
        // So far off that only the test rings the alarm.
        let meter = Arc::new(Meter::new());
        let now = Instant::now() + Duration::from_secs(3600);
        let mut stride = Stride::new(Some(meter.clone()), 32);
        for (time_left, expected) in [(Duration::from_secs(1), GUARDED_STRIDE), (ALARM_LEAD, 1)] {
            meter.clone().wake();
            assert_eq!(stride.steps(), 1);
            for _ in 0..100 {
                stride.adapt(1, Duration::from_nanos(1), now, Some(now + time_left));
            }
            assert_eq!(stride.steps(), expected);
        }
    }
}
