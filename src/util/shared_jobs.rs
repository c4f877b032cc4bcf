//! Deferred jobs on which other threads may be waiting, such as the wakes of a semaphore's waiters.
//!
//! The executor that put such a job off does it between its turns, like any other. But its host may stop calling it,
//! or a fiber may block its thread. So the alarm looks in now and then, and if the executor has done nothing since
//! the last look, a thread of its own finishes the jobs. One lock guards all that they share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use super::Job;
use crate::platform::{Alarm, Instant, Lock, unwind};

/// Longer than the gap between two frames, so that a host which is still running keeps its own work.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) type SendJob = Box<dyn FnMut() -> bool + Send>;

#[derive(Default)]
pub(crate) struct SharedJobs(Lock<State>);

#[derive(Default)]
struct State {
    /// A job is absent while an item of it is being done.
    jobs: BTreeMap<u64, SendJob>,
    last_key: u64,
    /// The executor has done an item since the alarm last looked.
    has_progressed: bool,
    alarm: Option<Alarm>,
}

impl SharedJobs {
    /// Keeps `job`, and returns a job for the executor that does its items for as long as it is still here.
    pub(crate) fn share(self: &Arc<Self>, job: SendJob) -> Job {
        let key = {
            let mut state = self.0.lock();
            state.last_key += 1;
            state.last_key
        };
        self.keep(key, job);
        let this = self.clone();
        Box::new(move || this.do_item(key))
    }

    fn keep(self: &Arc<Self>, key: u64, job: SendJob) {
        let mut state = self.0.lock();
        state.jobs.insert(key, job);
        if state.alarm.as_ref().is_none_or(Alarm::was_lost_in_a_fork) {
            self.set_alarm(&mut state);
        }
    }

    fn set_alarm(self: &Arc<Self>, state: &mut State) {
        state.has_progressed = false;
        state.alarm = Alarm::set(Instant::now() + PATIENCE, self.clone().into());
    }

    /// Does one item of a job, and returns whether the job has more to do.
    fn do_item(self: &Arc<Self>, key: u64) -> bool {
        let mut state = self.0.lock();
        let Some(mut job) = state.jobs.remove(&key) else { return false };
        state.has_progressed = true;
        drop(state);
        let has_more = unwind::call_out(&mut job).unwrap_or(true);
        if has_more {
            self.keep(key, job);
        }
        has_more
    }

    fn finish_all(&self) {
        loop {
            let Some((_, mut job)) = self.0.lock().jobs.pop_first() else { return };
            // No call of the library's is waiting here for a waker's panic.
            unwind::ignore(|| unwind::postpone(|| while unwind::call_out(&mut job).unwrap_or(true) {}));
        }
    }
}

impl Wake for SharedJobs {
    fn wake(self: Arc<Self>) {
        let mut state = self.0.lock();
        state.alarm = None;
        if state.jobs.is_empty() {
            return;
        }
        if state.has_progressed {
            return self.set_alarm(&mut state);
        }
        drop(state);
        // The jobs may take long, and every executor's deadline relies on the alarm's thread.
        let this = self.clone();
        if std::thread::Builder::new().name("fiberize-wakes".into()).spawn(move || this.finish_all()).is_err() {
            self.finish_all();
        }
    }
}
