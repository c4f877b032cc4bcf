//! One core's loop: run a slice; when idle, find work, spin briefly, and sleep.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::time::Duration;

use parking::Parker;

use super::pool::{Core, OwnForks, WorkerPool};
use crate::kernel::ext::{Driver, Fork, Handle, SliceOptions};
use crate::platform::{park_for, spin_until, unwind};
use crate::{Executor, Priority, Status};

const SLICE: Duration = Duration::from_millis(1);
/// About what a sleep and a wake cost, so that spinning at most doubles the price of waiting.
const SPIN: Duration = Duration::from_micros(50);

pub(super) fn work(pool: &Arc<WorkerPool>, index: usize, parker: &Parker, mut executor: Executor) {
    let core = &pool.cores[index];
    let at = Handle::of(&executor.spawner()).clone();
    at.install_fork_queue(OwnForks(pool.clone(), index));
    let unparker = Waker::from(parker.unparker());
    let mut driver = Driver::new(&mut executor);
    let mut throttle = ForkThrottle::default();
    let mut round = || {
        core.load.publish(driver.executor().fiber_count(), true);
        // While work is on offer, a core that has nothing as urgent must not spend a whole slice on what it has.
        let options = SliceOptions { ends_without: pool.best_offer(), ..SliceOptions::USUAL };
        let is_idle = driver.run_for(SLICE, options) != Status::OutOfTime;
        if pool.take_work(index, &at, at.runnable_priority()) {
            return;
        }
        if !is_idle {
            return throttle.after_a_busy_slice(core, &at);
        }
        core.load.publish(driver.executor().fiber_count(), false);
        let park_timeout = driver.park_timeout();
        if spin_until(park_timeout.map_or(SPIN, |park_timeout| park_timeout.min(SPIN)), || {
            driver.seems_notified() || pool.best_offer().is_some()
        }) {
            return;
        }
        pool.sleep_or_steal(index, &at, || {
            if driver.poll_notified(&mut Context::from_waker(&unparker)).is_pending() {
                park_for(parker, park_timeout.map(|timeout| timeout.saturating_sub(SPIN)));
            }
        });
    };
    while !pool.is_stopping.load(Relaxed) {
        // A hook's panic has been printed, and has nowhere else to go.
        unwind::ignore(|| unwind::postpone(&mut round));
    }
    core.close();
    at.cancel_all();
    // A fiber whose fork another core has taken finishes only after that fork, so the inbox must stay open until then.
    while driver.executor().fiber_count() > 0 {
        unwind::ignore(|| {
            let is_waiting = matches!(driver.run_for(SLICE, SliceOptions::USUAL), Status::Waiting { .. });
            if is_waiting && driver.poll_notified(&mut Context::from_waker(&unparker)).is_pending() {
                parker.park();
            }
        });
    }
    unwind::discard(driver);
}

/// How a busy core gets round to the forks that nobody joins, without taking those that another core soon could.
#[derive(Default)]
struct ForkThrottle {
    last: Option<Arc<dyn Fork>>,
    slices_since: u32,
    count: usize,
}

impl ForkThrottle {
    /// How many slices the last fork may compute for before another starts beside it.
    const PATIENCE: u32 = 100;
    /// A recursion's queue is no longer than this, and its oldest forks are large.
    const KEPT_FOR_THIEVES: usize = 32;

    fn after_a_busy_slice(&mut self, core: &Core, at: &Handle) {
        self.slices_since += 1;
        self.count = match self.last.as_ref().map(|fork| fork.is_runnable(at)) {
            Some(Some(true)) if self.slices_since < Self::PATIENCE => return,
            Some(None) if self.slices_since == 1 => {
                (2 * self.count).min(1 + core.fork_count().saturating_sub(Self::KEPT_FOR_THIEVES) / 2)
            }
            _ => 1,
        };
        self.last = (0..self.count)
            .map_while(|_| Priority::all().find_map(|priority| core.start_own_fork(at, priority)))
            .last();
        self.slices_since = 0;
    }
}
