//! One thread for the process, which wakes wakers at set times and otherwise sleeps.

use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Instant;

use slab::Slab;

static SCHEDULE: Mutex<Schedule> = Mutex::new(Schedule { entries: Slab::new(), next_look: None });
static CHANGED: Condvar = Condvar::new();
static THREAD_RUNS: LazyLock<bool> =
    LazyLock::new(|| std::thread::Builder::new().name("fiberize-alarm".into()).spawn(keep_watch).is_ok());

struct Schedule {
    /// At most two for each executor, so a scan is short. One that has rung stays, empty, until it is dropped.
    entries: Slab<Option<(Instant, Waker)>>,
    /// When the thread will wake by itself.
    next_look: Option<Instant>,
}

/// A wake that is due at a set time. Dropping it calls the wake off, unless that is already under way.
pub(crate) struct Alarm(usize);

impl Alarm {
    /// Whether the target has alarms.
    pub(crate) const EXISTS: bool = true;

    /// `None` if the thread cannot be started.
    pub(crate) fn set(due: Instant, waker: Waker) -> Option<Self> {
        if !*THREAD_RUNS {
            return None;
        }
        let mut schedule = schedule();
        let entry = schedule.entries.insert(Some((due, waker)));
        if schedule.next_look.is_none_or(|look| due < look) {
            drop(schedule);
            CHANGED.notify_one();
        }
        Some(Self(entry))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let _dropped_outside_the_lock = schedule().entries.remove(self.0);
    }
}

fn schedule() -> MutexGuard<'static, Schedule> {
    SCHEDULE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_watch() {
    loop {
        let (mut schedule, now) = (schedule(), Instant::now());
        if let Some((_, waker)) =
            schedule.entries.iter_mut().find_map(|(_, entry)| entry.take_if(|(due, _)| *due <= now))
        {
            drop(schedule);
            // It may be another crate's, and every executor relies on this thread.
            _ = std::panic::catch_unwind(|| waker.wake());
            continue;
        }
        schedule.next_look = schedule.entries.iter().filter_map(|(_, entry)| Some(entry.as_ref()?.0)).min();
        match schedule.next_look {
            Some(look) => drop(CHANGED.wait_timeout(schedule, look - now)),
            None => drop(CHANGED.wait(schedule)),
        }
    }
}
