//! One thread for the process, which wakes wakers at set times. It starts on demand, and ends when it is idle.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::platform::unwind;

/// How long the thread stays with no alarm set. A library that has been unloaded must leave no thread behind.
const LINGER: Duration = Duration::from_millis(500);
/// The thread spins through a wait this short. The system's timers may tick as seldom as every 15.6 ms.
const LONGEST_SPIN: Duration = Duration::from_micros(20);
/// A timed wait that ends no later than this counts as punctual.
const TOLERANCE: Duration = Duration::from_micros(250);

/// Waits on `Service::changed` for at most so long. Returns whether that time ran out.
type TimedWait = for<'a> fn(&Condvar, MutexGuard<'a, Schedule>, Duration) -> (MutexGuard<'a, Schedule>, bool);

/// The thread of one process, and its work.
struct Service {
    process: u32,
    schedule: Mutex<Schedule>,
    changed: Condvar,
    timed_wait: TimedWait,
    /// The service of a child process, after a `fork`. The child has no thread, and its copy of this one's lock may be
    /// held for ever.
    successor: OnceLock<Box<Service>>,
}

#[derive(Default)]
struct Schedule {
    /// By when each is due, and then by number.
    alarms: BTreeMap<(Instant, u64), Waker>,
    last_number: u64,
    has_thread: bool,
    /// When the thread will wake by itself.
    next_look: Option<Instant>,
    /// A bit for each of the latest timed waits, the newest lowest, set if it was punctual.
    punctual_waits: u8,
}

/// A wake that is due at a set time. Dropping it calls the wake off, unless that is already under way.
pub(crate) struct Alarm {
    service: &'static Service,
    key: (Instant, u64),
    is_punctual: bool,
}

impl Alarm {
    /// Whether the target has alarms.
    pub(crate) const EXISTS: bool = true;

    /// Sets an alarm that wakes `waker` at `due`, unless the alarm's thread cannot be started.
    pub(crate) fn set(due: Instant, waker: Waker) -> Option<Self> {
        Service::current().set(due, waker)
    }

    /// Whether most of the thread's latest timed waits had ended on time when it was set.
    pub(crate) fn is_punctual(&self) -> bool {
        self.is_punctual
    }

    /// Whether this is the child of a `fork` that came after it was set, so that it will never ring.
    pub(crate) fn was_lost_in_a_fork(&self) -> bool {
        self.service.process != std::process::id()
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if self.was_lost_in_a_fork() {
            return;
        }
        let mut schedule = self.service.lock();
        let waker = schedule.alarms.remove(&self.key);
        // The thread must not sleep on towards a distant alarm that is gone.
        if schedule.alarms.is_empty() && schedule.next_look.is_some_and(|look| look > Instant::now() + LINGER) {
            self.service.changed.notify_one();
        }
        drop(schedule);
        unwind::discard(waker);
    }
}

impl Service {
    fn new(timed_wait: TimedWait) -> Self {
        // One punctual wait is enough to be trusted at first.
        let schedule = Mutex::new(Schedule { punctual_waits: 1, ..Schedule::default() });
        Self { process: std::process::id(), schedule, changed: Condvar::new(), timed_wait, successor: OnceLock::new() }
    }

    fn current() -> &'static Self {
        static FIRST: OnceLock<Box<Service>> = OnceLock::new();
        #[cfg(test)]
        if let Some(service) = tests::REPLACED.get() {
            return service;
        }
        let mut place = &FIRST;
        loop {
            let service = place.get_or_init(|| Box::new(Self::new(wait_timeout)));
            // The number of a process that has ended can be used again, so only the last in the line counts.
            if service.successor.get().is_none() && service.process == std::process::id() {
                return service;
            }
            place = &service.successor;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&'static self, due: Instant, waker: Waker) -> Option<Alarm> {
        let mut schedule = self.lock();
        if !schedule.has_thread {
            std::thread::Builder::new().name("fiberize-alarm".into()).spawn(|| self.keep_watch()).ok()?;
            schedule.has_thread = true;
        }
        schedule.last_number += 1;
        let key = (due, schedule.last_number);
        schedule.alarms.insert(key, waker);
        let is_punctual = (schedule.punctual_waits & 0b1111).count_ones() >= 2;
        // A thread that should have woken already may sleep on until the system's next tick.
        let would_miss_it = schedule.next_look.is_some_and(|look| due < look || look <= Instant::now() + LONGEST_SPIN);
        drop(schedule);
        if would_miss_it {
            self.changed.notify_one();
        }
        Some(Alarm { service: self, key, is_punctual })
    }

    fn keep_watch(&self) {
        let mut schedule = self.lock();
        let mut idle_since = Instant::now();
        let mut last_number = schedule.last_number;
        loop {
            let now = Instant::now();
            let next_due = schedule.alarms.first_key_value().map(|(&(due, _), _)| due);
            if next_due.is_some() || std::mem::replace(&mut last_number, schedule.last_number) != last_number {
                idle_since = now;
            }
            match next_due {
                Some(due) if due <= now + LONGEST_SPIN => {
                    let alarm = schedule.alarms.pop_first();
                    drop(schedule);
                    while Instant::now() < due {
                        std::hint::spin_loop();
                    }
                    if let Some((_, waker)) = alarm {
                        // It may be another crate's, and every executor relies on this thread.
                        unwind::ignore(|| unwind::StoredWaker::from(waker).wake());
                    }
                    schedule = self.lock();
                }
                Some(due) => schedule = self.wait_until(schedule, due),
                None if now < idle_since + LINGER => schedule = self.wait_until(schedule, idle_since + LINGER),
                None => break,
            }
        }
        schedule.has_thread = false;
    }

    /// Sleeps until `look` or until it is notified, and notes whether the system woke it on time.
    fn wait_until<'a>(&'a self, mut schedule: MutexGuard<'a, Schedule>, look: Instant) -> MutexGuard<'a, Schedule> {
        schedule.next_look = Some(look);
        let span = look.saturating_duration_since(Instant::now());
        let (mut schedule, has_timed_out) = (self.timed_wait)(&self.changed, schedule, span);
        schedule.next_look = None;
        let is_late = look.elapsed() > TOLERANCE;
        if has_timed_out || is_late {
            schedule.punctual_waits = (schedule.punctual_waits << 1) | u8::from(!is_late);
        }
        schedule
    }
}

fn wait_timeout<'a>(
    changed: &Condvar,
    schedule: MutexGuard<'a, Schedule>,
    span: Duration,
) -> (MutexGuard<'a, Schedule>, bool) {
    let (schedule, outcome) = changed.wait_timeout(schedule, span).unwrap_or_else(PoisonError::into_inner);
    (schedule, outcome.timed_out())
}

#[cfg(test)]
pub(crate) mod tests {
    use std::cell::Cell;
    use std::sync::{Arc, mpsc};
    use std::task::Wake;

    use super::*;

    thread_local!(pub(super) static REPLACED: Cell<Option<&'static Service>> = const { Cell::new(None) });

    fn replace_service(timed_wait: TimedWait) -> &'static Service {
        /// Keeps the tests' services reachable, so that a leak checker does not report them.
        static SERVICES: Mutex<Vec<&Service>> = Mutex::new(Vec::new());
        let service = Box::leak(Box::new(Service::new(timed_wait)));
        SERVICES.lock().unwrap().push(service);
        REPLACED.set(Some(service));
        service
    }

    /// Gives this thread's alarms a system whose timers are so coarse that a timed wait never ends by itself.
    pub(crate) fn make_timed_waits_endless() {
        replace_service(|changed, schedule, _| (changed.wait(schedule).unwrap(), false));
    }

    /// Has this thread's alarms count as punctual, and never ring by a timer.
    pub(crate) fn pretend_to_be_punctual() {
        make_timed_waits_endless();
        Service::current().lock().punctual_waits = u8::MAX;
    }

    struct Sends(mpsc::Sender<()>);

    impl Wake for Sends {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    /// Sets an alarm, and waits for it to ring. Returns whether it counted as punctual.
    fn wait_for_alarm(span: Duration) -> bool {
        let (sender, rang) = mpsc::channel();
        let due = Instant::now() + span;
        let alarm = Alarm::set(due, Arc::new(Sends(sender)).into()).unwrap();
        rang.recv().unwrap();
        assert!(Instant::now() >= due);
        alarm.is_punctual()
    }

    #[test]
    fn an_alarm_that_has_been_trusted_loses_that_trust_when_its_waits_turn_late() {
        let service = replace_service(|changed, schedule, span| wait_timeout(changed, schedule, span + 8 * TOLERANCE));
        service.lock().punctual_waits = u8::MAX;
        assert!(wait_for_alarm(Duration::from_millis(5)));
        assert!((0..100).any(|_| !wait_for_alarm(Duration::from_millis(5))));
    }

    #[test]
    fn a_moment_needs_no_timer_even_behind_an_overdue_alarm() {
        make_timed_waits_endless();
        for _ in 0..100 {
            let _overdue = Alarm::set(Instant::now() + 5 * LONGEST_SPIN, Waker::noop().clone());
            std::thread::sleep(10 * LONGEST_SPIN);
            wait_for_alarm(LONGEST_SPIN / 2);
        }
    }

    #[test]
    fn the_thread_ends_when_it_is_idle_and_starts_again() {
        let service = replace_service(wait_timeout);
        for _ in 0..2 {
            let distant = Alarm::set(Instant::now() + Duration::from_secs(3600), Waker::noop().clone());
            wait_for_alarm(Duration::from_millis(1));
            assert!(service.lock().has_thread);
            drop(distant);
            while service.lock().has_thread {
                std::thread::sleep(LINGER / 10);
            }
        }
    }
}
