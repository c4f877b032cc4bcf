//! Jobs that are put off for as long as the executor has something better to do.

use std::cell::{Cell, RefCell};

use super::Kernel;
use crate::kernel::types::Priority;
use crate::util::Job;

/// A busy executor puts a job off for so many batches, and one more for each `FIBERS_PER_BATCH` fibers that it has. So
/// a job whose cost grows with the fibers takes a small share of the time.
const BATCHES: usize = 256;
const FIBERS_PER_BATCH: usize = 32;

#[derive(Default)]
pub struct IdleJobs {
    until_idle: RefCell<Vec<Job>>,
    /// How many more batches those may be put off. It is zero if there are none.
    batches_left: Cell<usize>,
}

impl Kernel {
    /// As `defer`, once the executor has nothing else to do, or has put `job` off for long enough.
    pub fn defer_until_idle(&self, job: Job) {
        // A simulation does all of its own work before its next step.
        if self.host.is_simulated.get() {
            return self.defer(self.queue.serving(), job);
        }
        let jobs = &self.idle_jobs;
        jobs.until_idle.borrow_mut().push(job);
        if jobs.batches_left.get() == 0 {
            jobs.batches_left.set(BATCHES + self.alive() / FIBERS_PER_BATCH);
        }
    }

    /// Ends a batch, and defers the jobs whose time has come. Returns whether there were any.
    #[inline]
    pub fn release_idle_jobs(&self, is_idle: bool) -> bool {
        let jobs = &self.idle_jobs;
        match jobs.batches_left.get() {
            0 => false,
            left if left > 1 && !is_idle => {
                jobs.batches_left.set(left - 1);
                false
            }
            _ => {
                jobs.batches_left.set(0);
                for job in jobs.until_idle.take() {
                    self.defer(Priority::Normal, job);
                }
                true
            }
        }
    }
}
