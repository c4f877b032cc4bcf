//! How many steps may pass between two readings of the clock.
//!
//! A reading costs as much as twenty checkpoints, so the stride grows while steps are cheap. Steps can turn dear in
//! the middle of a long stride, so it is long only while the alarm stands ready to cut it short.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::platform::{Alarm, Instant};

/// The time between readings that the stride aims for.
pub(super) const READING_GAP: Duration = Duration::from_micros(20);
const GUARDED_STRIDE: u32 = 4096;
/// The alarm's thread wakes late, and ringing early costs only some extra readings.
const ALARM_LEAD: Duration = Duration::from_micros(200);
/// Arming takes a system call, so a slice first makes this many cheap steps with a reading after each.
const STEPS_BEFORE_ARMING: u32 = 32;

pub(in crate::kernel) struct Stride {
    steps: u32,
    limit_without_alarm: u32,
    alarm: Option<Alarm>,
    guard: Guard,
}

enum Guard {
    Unarmed { cheap_steps: u32 },
    Armed,
}

impl Stride {
    pub(in crate::kernel) fn new(alarm: Option<Alarm>, limit_without_alarm: u32) -> Self {
        let limit_without_alarm = limit_without_alarm.clamp(1, GUARDED_STRIDE);
        Self { steps: 1, limit_without_alarm, alarm, guard: Guard::Unarmed { cheap_steps: 0 } }
    }

    #[inline]
    pub(super) fn steps(&self) -> u32 {
        self.steps
    }

    pub(super) fn alarm_flag(&self) -> &'static AtomicBool {
        static NEVER_RINGS: AtomicBool = AtomicBool::new(false);
        self.alarm.as_ref().map_or(&NEVER_RINGS, Alarm::flag)
    }

    pub(super) fn shorten(&mut self) {
        self.steps = 1;
    }

    /// Disarms the alarm, and forgets what steps cost.
    pub(super) fn reset(&mut self) {
        if let (Guard::Armed, Some(alarm)) = (&self.guard, &self.alarm) {
            alarm.disarm();
        }
        (self.steps, self.guard) = (1, Guard::Unarmed { cheap_steps: 0 });
    }

    /// Learns that `steps` steps took `elapsed`, up to `now`.
    pub(super) fn adapt(&mut self, steps: u64, elapsed: Duration, now: Instant, deadline: Option<Instant>) {
        let fitting = steps.max(1) * READING_GAP.as_nanos() as u64 / (elapsed.as_nanos() as u64).max(1);
        let wanted = fitting.clamp(1, 2 * u64::from(self.steps)) as u32;
        self.steps = if wanted == 1 { 1 } else { wanted.min(self.limit(now, deadline)) };
    }

    fn limit(&mut self, now: Instant, deadline: Option<Instant>) -> u32 {
        let (Some(alarm), Some(deadline)) = (&self.alarm, deadline) else { return self.limit_without_alarm };
        match &mut self.guard {
            Guard::Armed if alarm.flag().load(Relaxed) => 1,
            Guard::Armed => GUARDED_STRIDE,
            Guard::Unarmed { .. } if deadline.saturating_duration_since(now) <= ALARM_LEAD => 1,
            Guard::Unarmed { cheap_steps } if *cheap_steps < STEPS_BEFORE_ARMING => {
                *cheap_steps += 1;
                1
            }
            Guard::Unarmed { .. } if alarm.arm(deadline - ALARM_LEAD) => {
                self.guard = Guard::Armed;
                GUARDED_STRIDE
            }
            Guard::Unarmed { .. } => self.limit_without_alarm,
        }
    }
}
