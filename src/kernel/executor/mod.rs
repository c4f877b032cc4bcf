//! The executor: its public face here, and its loop in `runner` and `turn`.

#[cfg(not(target_family = "wasm"))]
mod block_on;
mod builder;
mod counters;
mod runner;
mod turn;

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

#[cfg(not(target_family = "wasm"))]
pub use block_on::block_on;
pub use builder::ExecutorBuilder;
pub use counters::Counters;
use runner::{Deadline, Runner};
pub(crate) use runner::{SliceOptions, Turns};

use super::context;
use super::fiber::{JoinHandle, SendSpawner, Spawner, print_failure};
use super::state::{Kernel, Phase};
use crate::platform::Instant;
use crate::platform::unwind::{self, Contained};

/// Runs fibers on the calling thread, a slice of time at a time.
///
/// ```
/// use fiberize::{Executor, Status, checkpoint};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let mut sum = executor.spawn(async {
///     let mut sum = 0;
///     for n in 0..1_000_000u64 {
///         sum += n;
///         checkpoint().await;
///     }
///     sum
/// });
/// while executor.run_for(Duration::from_millis(4)) == Status::OutOfTime {
///     // Draw a frame, read input.
/// }
/// assert_eq!(sum.try_join().unwrap().unwrap(), 499_999_500_000);
/// ```
///
/// Dropping it cancels every fiber and runs their destructors, which is the one call that no deadline bounds.
pub struct Executor {
    pub(in crate::kernel) runner: Runner,
}

/// Why a slice ended, and so when the host should call again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// No fiber exists.
    Done,
    /// There is more to run: call again soon. No `on_wake` will say so.
    OutOfTime,
    /// Every fiber waits: call again at `next_timer`, or when [`on_wake`](ExecutorBuilder::on_wake) is called.
    Waiting {
        /// When the earliest timer is due, by the clock that timers follow. A wait for
        /// [`next_frame`](crate::host::next_frame) counts as a timer that is due now.
        next_timer: Option<Instant>,
    },
}

impl Executor {
    /// An executor with the default options.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Options for an executor.
    pub fn builder() -> ExecutorBuilder {
        ExecutorBuilder::default()
    }

    /// Starts a root fiber. It takes its first step in a later slice.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, fiber: F) -> JoinHandle<F::Output> {
        self.spawner().spawn(fiber)
    }

    /// Starts root fibers from this thread, also while the executor is running.
    pub fn spawner(&self) -> Spawner {
        Spawner { kernel: self.runner.kernel.clone() }
    }

    /// Starts root fibers from any thread.
    pub fn send_spawner(&self) -> SendSpawner {
        SendSpawner::of(&self.runner.kernel)
    }

    /// Runs fibers until `deadline`, or until none can run. It never blocks.
    ///
    /// It returns by the deadline plus one step, a step being a fiber's code between two syscalls. It always makes
    /// progress, even if the deadline has passed.
    ///
    /// # Panics
    /// With the first panic of a hook, a clock, an observer or another crate's waker, once the slice is over. Nothing
    /// is lost, and the executor stays usable, as after [`Status::OutOfTime`]. A fiber's panic goes to its handle instead.
    pub fn run_until(&mut self, deadline: Instant) -> Status {
        self.runner.run_slice(Deadline::At(deadline), SliceOptions::USUAL, None)
    }

    /// As [`run_until`](Self::run_until), with a deadline `budget` from now.
    ///
    /// # Panics
    /// As `run_until`.
    pub fn run_for(&mut self, budget: Duration) -> Status {
        self.runner.run_for(budget, SliceOptions::USUAL, None)
    }

    /// Does the least that is progress: one step of one fiber, or a piece of the executor's own work.
    ///
    /// ```
    /// use fiberize::{Executor, Status, yield_now};
    ///
    /// let mut executor = Executor::new();
    /// executor.spawn(yield_now()).detach();
    /// assert_eq!([executor.step(), executor.step()], [Status::OutOfTime, Status::Done]);
    /// ```
    ///
    /// # Panics
    /// As [`run_until`](Self::run_until).
    pub fn step(&mut self) -> Status {
        self.run_for(Duration::ZERO)
    }

    /// How many fibers have not finished. One sent by a [`SendSpawner`] counts from the slice that receives it.
    pub fn fiber_count(&self) -> usize {
        self.runner.kernel.alive()
    }

    /// What the latest slice did.
    pub fn last_slice(&self) -> Counters {
        self.runner.last_slice
    }

    /// What all slices have done.
    pub fn totals(&self) -> Counters {
        self.runner.totals
    }
}

impl Default for Executor {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").field("fiber_count", &self.fiber_count()).finish_non_exhaustive()
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let kernel = &self.runner.kernel;
        kernel.close();
        shutdown(kernel);
        context::deregister(kernel);
        kernel.observers.dismiss();
        // The hook may own a spawner, and so the kernel. It is kept only if a handle may yet need it.
        let has_unread_failure = kernel.records.all().iter().any(|fiber| fiber.has_failed());
        if !has_unread_failure && let Ok(mut hook) = kernel.host.on_failure.try_borrow_mut() {
            let _dropped_once_it_is_free = std::mem::replace(&mut *hook, Contained::new(Box::new(print_failure)));
            drop(hook);
        }
    }
}

/// Finishes the fibers of a closed executor, unless that is already under way.
pub(super) fn shutdown(kernel: &Rc<Kernel>) {
    if kernel.host.phase.get() == Phase::InSlice {
        return;
    }
    let mut runner = Runner::new(kernel.clone());
    // A hook's panic has been printed already, and must not keep destructors from running.
    loop {
        unwind::ignore(|| _ = runner.run_for(Duration::MAX, SliceOptions::USUAL, None));
        if kernel.host.phase.get() == Phase::Asleep && kernel.alive() == 0 {
            break;
        }
    }
    kernel.host.phase.set(Phase::BetweenSlices);
}
