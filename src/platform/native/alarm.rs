//! One thread for the process, which raises flags at set times and otherwise sleeps.
//!
//! A flag is only a hint to read the clock, so it orders no memory, and a stray one does no harm.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

static SCHEDULE: Mutex<Schedule> = Mutex::new(Schedule { entries: Vec::new(), vacant: Vec::new(), next_look: None });
static CHANGED: Condvar = Condvar::new();
static THREAD_RUNS: LazyLock<bool> =
    LazyLock::new(|| std::thread::Builder::new().name("fiberize-alarm".into()).spawn(keep_watch).is_ok());

struct Schedule {
    entries: Vec<Entry>,
    vacant: Vec<usize>,
    /// When the thread will wake by itself.
    next_look: Option<Instant>,
}

struct Entry {
    due: Option<Instant>,
    /// Reused and never freed, so that a thread-local can point to it without a count or `unsafe`.
    flag: &'static AtomicBool,
}

/// An executor's entry in the schedule.
pub(crate) struct Alarm {
    entry: usize,
    flag: &'static AtomicBool,
}

impl Alarm {
    /// `None` on targets that have no alarm.
    pub(crate) fn new() -> Option<Self> {
        let mut schedule = schedule();
        let entry = schedule.vacant.pop().unwrap_or_else(|| {
            schedule.entries.push(Entry { due: None, flag: Box::leak(Box::default()) });
            schedule.entries.len() - 1
        });
        Some(Self { entry, flag: schedule.entries[entry].flag })
    }

    pub(crate) fn flag(&self) -> &'static AtomicBool {
        self.flag
    }

    /// Has the flag raised at `due`. Returns false if the thread cannot be started.
    pub(crate) fn arm(&self, due: Instant) -> bool {
        if !*THREAD_RUNS {
            return false;
        }
        let mut schedule = schedule();
        schedule.entries[self.entry].due = Some(due);
        if schedule.next_look.is_none_or(|look| due < look) {
            drop(schedule);
            CHANGED.notify_one();
        }
        true
    }

    /// Lowers the flag, and keeps it down until the next `arm`.
    pub(crate) fn disarm(&self) {
        schedule().entries[self.entry].due = None;
        self.flag.store(false, Relaxed);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.disarm();
        schedule().vacant.push(self.entry);
    }
}

fn schedule() -> MutexGuard<'static, Schedule> {
    SCHEDULE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_watch() {
    let mut schedule = schedule();
    loop {
        let now = Instant::now();
        for entry in &mut schedule.entries {
            if entry.due.take_if(|due| *due <= now).is_some() {
                entry.flag.store(true, Relaxed);
            }
        }
        schedule.next_look = schedule.entries.iter().filter_map(|entry| entry.due).min();
        schedule = match schedule.next_look {
            Some(look) => CHANGED.wait_timeout(schedule, look - now).unwrap_or_else(PoisonError::into_inner).0,
            None => CHANGED.wait(schedule).unwrap_or_else(PoisonError::into_inner),
        };
    }
}
