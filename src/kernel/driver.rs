//! Running an executor on a host's behalf.

use std::task::{Context, Poll};
use std::time::Duration;

use super::executor::Executor;
use super::run_loop::{Deadline, SliceOptions};
use super::sched::{Fiber, FiberRef, Kernel, Sleeper};
use super::types::{FiberId, Priority, Status};
use crate::platform::{Instant, StoredWaker};

/// Runs an executor's slices, and is what the executor notifies for as long as it lives.
pub struct Driver<'a>(&'a mut Executor);

#[cfg_attr(target_family = "wasm", allow(dead_code, reason = "some of it is for hosts that sleep on a thread"))]
impl<'a> Driver<'a> {
    pub fn new(executor: &'a mut Executor) -> Self {
        Self(executor)
    }

    pub fn executor(&self) -> &Executor {
        self.0
    }

    fn kernel(&self) -> &Kernel {
        &self.0.run_loop.kernel
    }

    pub fn run_for(&mut self, budget: Duration, options: SliceOptions) -> Status {
        self.0.run_loop.run_slice(Deadline::After(budget), options, None)
    }

    /// Whether work that has been put off is unfinished. Slices with `SliceOptions::OWN_WORK` finish it.
    pub fn has_deferred_work(&self) -> bool {
        self.kernel().has_deferred_work()
    }

    /// How long to sleep after `Waiting` or `Done`, in real time, unless the executor is notified first.
    pub fn park_timeout(&self) -> Option<Duration> {
        self.0.run_loop.park_timeout
    }

    /// Whether the executor has been notified. The read is relaxed: spin on it, but never sleep on it.
    pub fn seems_notified(&self) -> bool {
        !self.kernel().inbox.is_asleep()
    }

    /// Ready once the sleeping executor has been notified of work.
    pub fn poll_notified(&self, cx: &mut Context<'_>) -> Poll<()> {
        let inbox = &self.kernel().inbox;
        inbox.driver.register(StoredWaker::new(cx.waker()));
        if inbox.is_asleep() { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// What a driver needs where a panic is a trap, which runs no destructor.
#[cfg(all(target_family = "wasm", feature = "web"))]
impl Driver<'_> {
    /// Whether a slice has neither returned nor unwound.
    pub fn was_cut_off(&self) -> bool {
        self.kernel().host.phase.get() == super::sched::Phase::InSlice
    }

    /// Runs `slice`. If that says by `None` that it has trapped, this does what its skipped destructors would have.
    pub fn recover_from_trap<T>(&mut self, slice: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let _borrowing = super::stack::Borrowing::begin();
        let outcome = crate::platform::unwind::survive_trap(|| slice(self));
        super::sched::context::leave(self.kernel());
        outcome
    }
}

/// A fiber that could take a turn.
#[derive(Clone, Copy)]
pub struct Runnable {
    pub id: FiberId,
    pub priority: Priority,
    /// The fiber of the actor that it is, or is a part of.
    pub actor: Option<FiberId>,
}

/// What a driver needs to choose each step itself, as the simulator does.
impl Driver<'_> {
    /// Marks the executor as simulated, so that nothing depends on real time. Fibers learn of it from
    /// `Handle::simulator`.
    pub fn begin_simulation(&self) {
        self.kernel().host.is_simulated.set(true);
    }

    /// Whether the executor knew of something to do besides giving turns when it last looked. A message or a timer may have
    /// come since.
    pub fn has_own_work(&self) -> bool {
        !self.kernel().with_own_work().is_empty()
    }

    /// Lists the fibers that could take a turn, in the order of the run queue.
    pub fn runnable(&self) -> Vec<Runnable> {
        let kernel = self.kernel();
        let describe = |fiber: FiberRef| {
            let root = std::iter::successors(Some(fiber), |fiber| fiber.parent()).last().unwrap_or(fiber);
            let actor = root.is_actor().then(|| kernel.id_of(root));
            Runnable { id: kernel.id_of(fiber), priority: fiber.priority(), actor }
        };
        kernel.queue.fibers().filter(|fiber| fiber.has_use_for_a_turn()).map(describe).collect()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.kernel().next_timer()
    }

    /// When the next timer is due, of those whose fiber's name, if it has one, `is_wanted`.
    pub fn next_timer_of(&self, is_wanted: impl Fn(Option<&str>) -> bool) -> Option<Instant> {
        let kernel = self.kernel();
        let is_wanted = |sleeper: &Sleeper| {
            let fiber = if let Sleeper::Fiber(fiber) = sleeper { kernel.records.upgrade(*fiber) } else { None };
            let handle = fiber.and_then(|fiber| fiber.peek_extra(|extra| extra.handle.clone()));
            is_wanted(handle.as_ref().and_then(Fiber::name))
        };
        let first = |priority| Some(kernel.backlog(priority).timers.borrow().iter().find(|(_, it)| is_wanted(it))?.0);
        Priority::all().filter_map(first).min()
    }

    /// Cancels the fiber that has `id`. It takes as long as there are fibers.
    pub fn cancel(&self, id: FiberId) {
        let kernel = self.kernel();
        if let Some(fiber) = kernel.records.all().into_iter().find(|&fiber| kernel.id_of(fiber) == id) {
            kernel.cancel(fiber);
        }
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.kernel().dismiss_driver();
    }
}
