//! Long work that the library starts, done an item at a time between turns.
//!
//! Each item is a step. Unless a priority is given, the work has that of the fiber or the job which defers it.
//! Outside a slice there is no deadline to keep, and all of it is done at once.

use crate::kernel::{Priority, context};
use crate::platform::unwind;
use crate::util::job;

/// Calls `item` until it returns false, on this thread.
pub(crate) fn defer(item: impl FnMut() -> bool + 'static) {
    match context::active() {
        Some(kernel) => kernel.defer(kernel.queue.serving(), Box::new(item)),
        None => job::finish(item),
    }
}

/// As `defer`, for work on which other threads may be waiting. If the executor stops running, another thread does it.
pub(crate) fn defer_shared(priority: Priority, item: impl FnMut() -> bool + Send + 'static) {
    let Some(kernel) = context::active() else { return job::finish(item) };
    // A simulation must not depend on real time, and does all such work before its next step.
    if kernel.host.is_simulated.get() || !kernel.host.may_use_threads {
        kernel.defer(priority, Box::new(item));
    } else {
        kernel.defer(priority, kernel.shared_jobs.get_or_init(Default::default).share(Box::new(item)));
    }
}

/// Does the first item of `work` at once, which is often all of it, and defers the rest as `defer` does.
pub(crate) fn defer_async(work: impl Future<Output = ()> + 'static) {
    let mut item = job::from_future(work);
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
