//! Which restarts are recent, and so how long to back off, and when to give up.
//!
//! A restart is forgotten once what was restarted has been up for the whole period. Time spent stopping, backing off or
//! starting is no sign of health, and does not count.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::Instant;
use crate::actor::Exit;
use crate::kernel::ext::LocalFiber;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// So many restarts are allowed in this period.
    pub(super) intensity: (usize, Duration),
    /// The first delay, and the longest.
    pub(super) backoff: (Duration, Duration),
}

impl Default for Limits {
    fn default() -> Self {
        Self { intensity: (3, Duration::from_secs(5)), backoff: (Duration::ZERO, Duration::ZERO) }
    }
}

pub(super) struct History {
    limits: Limits,
    /// What has recent restarts, by number: a child, or all those that restart together.
    units: BTreeMap<u64, Unit>,
    /// When the oldest restart of each unit that is up will be forgotten.
    expiries: BTreeSet<(Instant, u64)>,
    /// How many restarts the units have in all.
    recent: usize,
}

#[derive(Default)]
struct Unit {
    /// Its uptime at each restart, oldest first.
    restarts: VecDeque<Duration>,
    /// How long it had been up in all, when it last went down.
    uptime: Duration,
    up_since: Option<Instant>,
}

impl Unit {
    fn expiry(&self, period: Duration) -> Option<Instant> {
        self.up_since?.checked_add(self.restarts.front()?.checked_add(period)?.saturating_sub(self.uptime))
    }
}

impl History {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, units: BTreeMap::new(), expiries: BTreeSet::new(), recent: 0 }
    }

    /// Counts a restart of `unit`, which is down until `note_up`. Gives the back-off, or `None` if there have been too many.
    pub(super) fn count_restart(&mut self, unit: u64, now: Instant) -> Option<Duration> {
        self.forget_expired(now);
        let earlier = self.recent;
        let own_earlier = self.units.get(&unit).map_or(0, |unit| unit.restarts.len());
        self.recent += 1;
        self.change(unit, |unit| {
            unit.uptime += unit.up_since.take().map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
            unit.restarts.push_back(unit.uptime);
        });
        let Limits { intensity: (most, _), backoff: (first, longest) } = self.limits;
        (earlier < most).then(|| first.saturating_mul(1 << own_earlier.min(31)).min(longest.max(first)))
    }

    /// Notes that the restart of `unit` is over, or has been called off.
    pub(super) fn note_up(&mut self, unit: u64, now: Instant) {
        self.change(unit, |unit| _ = unit.up_since.get_or_insert(now));
    }

    fn forget_expired(&mut self, now: Instant) {
        while let Some(&(_, unit)) = self.expiries.first().filter(|(expiry, _)| *expiry <= now) {
            self.change(unit, |unit| _ = unit.restarts.pop_front());
            self.recent -= 1;
        }
    }

    /// Changes a unit, and keeps `expiries` in step with it.
    fn change(&mut self, number: u64, change: impl FnOnce(&mut Unit)) {
        let (_, period) = self.limits.intensity;
        let mut unit = self.units.remove(&number).unwrap_or_default();
        if let Some(expiry) = unit.expiry(period) {
            self.expiries.remove(&(expiry, number));
        }
        change(&mut unit);
        self.expiries.extend(unit.expiry(period).map(|expiry| (expiry, number)));
        if !unit.restarts.is_empty() {
            self.units.insert(number, unit);
        }
    }
}

/// Has `on_failure` told why the running supervisor gives up, unless something sees its end.
pub(super) fn give_up(child: &str, reason: &Exit) -> Exit {
    LocalFiber::fail_running(format!(
        "a supervisor gave up, as its children restarted too often; the last was {child:?} ({reason})"
    ));
    Exit::Shutdown
}
