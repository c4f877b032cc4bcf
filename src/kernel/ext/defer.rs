//! Long work that the library starts, done an item at a time between turns.
//!
//! Each item is a step. Unless a priority is given, the work has that of the fiber or the job which defers it.
//! Outside a slice there is no deadline to keep, and all of it is done at once.

use std::task::{Context, Waker};

use crate::kernel::{Priority, context};
use crate::platform::unwind;

/// Calls `item` until it returns false, on this thread.
pub(crate) fn defer(item: impl FnMut() -> bool + 'static) {
    match context::active() {
        Some(kernel) => kernel.defer(kernel.queue.serving(), Box::new(item)),
        None => finish_now(item),
    }
}

/// As `defer`, for work on which other threads may be waiting. If the executor stops running, another thread does it.
pub(crate) fn defer_shared(priority: Priority, item: impl FnMut() -> bool + Send + 'static) {
    let Some(kernel) = context::active() else { return finish_now(item) };
    // A simulation must not depend on real time, and does all such work before its next step.
    if kernel.host.is_simulated.get() || !kernel.host.may_use_threads {
        kernel.defer(priority, Box::new(item));
    } else {
        kernel.defer(priority, kernel.shared_jobs.get_or_init(Default::default).share(Box::new(item)));
    }
}

/// Makes a job of `work`, which yields between its items and waits for nothing.
pub(crate) fn job_of<F: Future<Output = ()>>(work: F) -> impl FnMut() -> bool {
    let mut work = Some(Box::pin(work));
    move || {
        // A future that has panicked must not be polled again.
        let Some(mut unfinished) = work.take() else { return false };
        if unfinished.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            work = Some(unfinished);
        }
        work.is_some()
    }
}

/// Does the first item of `work` at once, which is often all of it, and defers the rest as `defer` does.
pub(crate) fn defer_async(work: impl Future<Output = ()> + 'static) {
    let mut item = job_of(work);
    unwind::postpone(|| {
        if item() {
            defer(item);
        }
    });
}

/// The priority of the running fiber or job, or `Normal` outside a slice.
pub(crate) fn current_priority() -> Priority {
    context::active().map_or(Priority::Normal, |kernel| kernel.queue.serving())
}

fn finish_now(mut item: impl FnMut() -> bool) {
    unwind::postpone(|| while unwind::call_out(&mut item).unwrap_or(true) {});
}
