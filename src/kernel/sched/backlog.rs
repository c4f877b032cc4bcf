//! The executor's own work: its inbox, timers, changes that propagate down the tree, deferred jobs, and failures.
//!
//! Each item of it is for some fiber, and is done in the time of that fiber's priority. An item that runs user code
//! is a step, after which the clock is read. The others take nanoseconds, and are done up to `PIECE` at a time.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

use super::arena::{FiberRef, WeakRef};
use super::control::{Propagation, UrgentPropagation};
use super::fiber::Fiber;
use super::remote::Message;
use super::{Handle, Kernel, PIECE};
use crate::kernel::error::JoinError;
use crate::kernel::types::{Priorities, Priority};
use crate::platform::{Instant, StoredWaker, unwind};
use crate::util::{Fifo, Job, Timers};

/// Whom a timer wakes. Naming a fiber of the same executor saves cloning its waker, which is an atomic operation.
pub enum Sleeper {
    Fiber(WeakRef),
    Waker(StoredWaker),
}

/// The executor's own work of one priority.
#[derive(Default)]
pub struct Backlog {
    /// Something has been put in since it was last found empty. Most backlogs are empty, and this spares each batch
    /// a look at all their parts.
    is_in_use: Cell<bool>,
    /// The inbox may hold messages of this priority that its state does not announce.
    has_messages: Cell<bool>,
    /// How many messages of this priority have been taken from the inbox.
    pub messages_read: Cell<u64>,
    pub timers: RefCell<Timers<Instant, Sleeper>>,
    /// The waits of `next_frame`, by the number of the frame that must end first.
    pub frame_waiters: RefCell<Timers<u64, Sleeper>>,
    pub(super) propagations: RefCell<Fifo<Propagation>>,
    pub(super) urgent_propagations: RefCell<Fifo<UrgentPropagation>>,
    /// A queued fiber has changed its priority, and the more urgent of the two is this one.
    pub(super) must_sort_queue: Cell<bool>,
    jobs: RefCell<Fifo<Job>>,
    /// Failures on their way to `on_failure`.
    failures: RefCell<Fifo<(Fiber, JoinError)>>,
    /// The index in `KINDS` to go on from after time has cut the work short, so that no flood of one kind starves
    /// another, or the fibers.
    next_kind: Cell<usize>,
}

/// Does a piece of one kind of work. `Break` means that the time for own work is up.
type DoPiece = fn(&Rc<Kernel>, Priority) -> ControlFlow<()>;

const KINDS: [DoPiece; 6] = [
    Kernel::read_inbox,
    |kernel, priority| {
        kernel.fire(&kernel.backlog(priority).timers, |due| due <= kernel.timer_time.get(), Kernel::wake)
    },
    |kernel, priority| kernel.fire_frame_waiters(priority),
    |kernel, priority| {
        kernel.advance_urgent_propagations(priority);
        kernel.advance_propagations(priority);
        kernel.backlog(priority).must_sort_queue.update(|must_sort| must_sort && kernel.queue.sort(PIECE));
        Continue(())
    },
    |kernel, priority| kernel.run_jobs(priority),
    |kernel, priority| kernel.report_one_failure(priority),
];

pub struct HookPanicked;

impl Kernel {
    #[inline]
    pub fn backlog(&self, priority: Priority) -> &Backlog {
        &self.backlogs[priority as usize]
    }

    /// The backlog of `priority`, for adding to it.
    #[inline]
    pub fn backlog_to_fill(&self, priority: Priority) -> &Backlog {
        let backlog = self.backlog(priority);
        backlog.is_in_use.set(true);
        backlog
    }

    /// Has `job` called between turns until it returns false.
    pub fn defer(&self, priority: Priority, job: Job) {
        self.backlog_to_fill(priority).jobs.borrow_mut().push(job);
        self.budget.cut_batch();
    }

    /// Queues a failure that nothing else will see, for `on_failure`.
    pub fn report(&self, fiber: Fiber, error: JoinError) {
        self.backlog_to_fill(fiber.priority()).failures.borrow_mut().push((fiber, error));
        self.budget.cut_batch();
    }

    /// Ends the waits of `next_frame` that have begun so far.
    pub fn begin_frame(&self) {
        self.frame.update(|number| number + 1);
        self.queue.count_frame();
    }

    /// When the earliest timer of any priority is due.
    pub fn next_timer(&self) -> Option<Instant> {
        self.backlogs.iter().filter_map(|backlog| backlog.timers.borrow().next_due()).min()
    }

    pub fn has_frame_waiters(&self) -> bool {
        self.backlogs.iter().any(|backlog| backlog.frame_waiters.borrow().next_due().is_some())
    }

    /// Whether a fiber of `priority` whose frame has come has yet to be woken, or to take its turn.
    pub fn has_frame_work(&self, priority: Priority) -> bool {
        self.queue.has_frame_turns(priority) || self.has_due_frame_waiters(priority)
    }

    fn has_due_frame_waiters(&self, priority: Priority) -> bool {
        self.backlog(priority).frame_waiters.borrow().next_due().is_some_and(|frame| frame < self.frame.get())
    }

    /// Whether work of `priority` has been begun, and is unfinished.
    fn has_deferred_work_for(&self, priority: Priority) -> bool {
        let backlog = self.backlog(priority);
        !backlog.propagations.borrow().is_empty()
            || !backlog.urgent_propagations.borrow().is_empty()
            || backlog.must_sort_queue.get()
            || !backlog.jobs.borrow().is_empty()
            || self.has_failures_for(priority)
    }

    /// Whether any work has been begun, and is unfinished. Unread messages and timers have not been begun.
    pub fn has_deferred_work(&self) -> bool {
        Priority::all().any(|priority| self.has_deferred_work_for(priority))
    }

    /// Whether a timer or a frame waiter of `priority` has yet to be woken.
    pub fn has_due_timers(&self, priority: Priority) -> bool {
        self.backlog(priority).timers.borrow().next_due().is_some_and(|due| due <= self.timer_time.get())
            || self.has_due_frame_waiters(priority)
    }

    /// Whether `on_failure` has yet to hear of a fiber of `priority`. False inside the hook, whose caller will come
    /// back for them.
    pub fn has_failures_for(&self, priority: Priority) -> bool {
        !self.backlog(priority).failures.borrow().is_empty() && self.host.on_failure.try_borrow_mut().is_ok()
    }

    /// Takes note of the messages that have come, and of the timers that are due. `now` is by the deadline's clock.
    pub fn look_for_own_work(&self, now: Instant) {
        for priority in self.inbox.check().iter() {
            self.backlog_to_fill(priority).has_messages.set(true);
        }
        if self.host.timer_clock.is_none() {
            self.timer_time.set(now);
        } else if self.next_timer().is_some() {
            self.timer_time.set(self.timer_now());
        }
        self.take_due_timers_of_groups();
    }

    /// The priorities for which the executor has work of its own.
    pub fn with_own_work(&self) -> Priorities {
        Priority::all().filter(|&priority| self.has_own_work(priority)).collect()
    }

    /// Whether `priority` had own work at the last look, or has been given some since.
    #[inline]
    pub fn has_own_work(&self, priority: Priority) -> bool {
        let backlog = self.backlog(priority);
        if !backlog.is_in_use.get() {
            return false;
        }
        if backlog.has_messages.get() || self.has_deferred_work_for(priority) || self.has_due_timers(priority) {
            return true;
        }
        let waits = !backlog.timers.borrow().is_empty() || !backlog.frame_waiters.borrow().is_empty();
        backlog.is_in_use.set(waits || !backlog.failures.borrow().is_empty());
        false
    }

    /// Does a piece of each kind of own work. Returns false if the batch must end before the fibers' turns, because time
    /// is up or a fiber of a higher priority has been woken.
    pub fn do_own_work(self: &Rc<Self>, priority: Priority) -> bool {
        let next_kind = &self.backlog(priority).next_kind;
        let waiting_above = self.queue.with_fibers().above(priority);
        for do_piece in &KINDS[next_kind.get()..] {
            next_kind.update(|kind| kind + 1);
            if do_piece(self, priority).is_break() || self.queue.with_fibers().above(priority) != waiting_above {
                return false;
            }
        }
        true
    }

    /// Has the next batch of `priority` begin with the first kind of own work.
    pub fn rewind_own_work(&self, priority: Priority) {
        self.backlog(priority).next_kind.set(0);
    }

    /// Ends an item of own work that has run user code, by reading the clock.
    fn end_own_step(&self) -> ControlFlow<()> {
        if self.budget.has_time_for_own_work(self.now()) { Continue(()) } else { Break(()) }
    }

    fn read_inbox(self: &Rc<Self>, priority: Priority) -> ControlFlow<()> {
        let backlog = self.backlog(priority);
        for _ in 0..PIECE {
            let message = if backlog.has_messages.get() { self.inbox.pop(priority) } else { None };
            let Some(message) = message else {
                backlog.has_messages.set(false);
                break;
            };
            backlog.messages_read.update(|count| count + 1);
            match message {
                Message::Requests(fiber) => fiber.serve_pending(self),
                Message::Wake(fiber) => self.wake_if_unfinished(fiber),
                Message::Job(job) => {
                    unwind::call_out(|| job(&Handle::new(self.clone())));
                    backlog.has_messages.set(self.inbox.has_messages_for(priority));
                    self.end_own_step()?;
                }
            }
        }
        Continue(())
    }

    pub(super) fn wake_if_unfinished(&self, fiber: WeakRef) {
        if let Some(fiber) = self.records.upgrade(fiber) {
            self.wake(fiber);
        }
    }

    fn fire_frame_waiters(&self, priority: Priority) -> ControlFlow<()> {
        let fire = |wake| self.fire(&self.backlog(priority).frame_waiters, |frame| frame < self.frame.get(), wake);
        if self.host.is_simulated.get() {
            // The simulator chooses each turn itself, and its schedules number the fibers by their places in the round robin.
            return fire(Self::wake);
        }
        // A combinator's waker queues its fiber as any wake does, so what it has queued is moved afterwards.
        self.queue.waking_for_frame(|| fire(Self::wake_for_frame))
    }

    /// Wakes a piece of the sleepers whose time `has_come`.
    fn fire<D: Ord + Copy>(
        &self,
        timers: &RefCell<Timers<D, Sleeper>>,
        has_come: impl Fn(D) -> bool,
        wake: fn(&Self, FiberRef),
    ) -> ControlFlow<()> {
        for _ in 0..PIECE {
            let Some(sleeper) = timers.borrow_mut().pop_if(&has_come) else { break };
            match sleeper {
                Sleeper::Fiber(fiber) => {
                    if let Some(fiber) = self.records.upgrade(fiber) {
                        wake(self, fiber);
                    }
                }
                Sleeper::Waker(waker) => {
                    waker.wake();
                    self.end_own_step()?;
                }
            }
        }
        Continue(())
    }

    /// Does a piece of the deferred jobs. One that is unfinished afterwards goes to the back of the queue.
    fn run_jobs(&self, priority: Priority) -> ControlFlow<()> {
        let jobs = &self.backlog(priority).jobs;
        let mut items_left = PIECE;
        while items_left > 0 {
            let Some(mut job) = jobs.borrow_mut().pop() else { break };
            let mut has_more = true;
            let mut flow = Continue(());
            while has_more && items_left > 0 && flow.is_continue() {
                items_left -= 1;
                has_more = unwind::call_out(&mut job).unwrap_or(true);
                flow = self.end_own_step();
            }
            if has_more {
                self.backlog_to_fill(priority).jobs.borrow_mut().push(job);
            } else {
                unwind::discard(job);
            }
            flow?;
        }
        Continue(())
    }

    /// Hands `on_failure` the oldest failure of `priority` that nothing else will see.
    pub fn report_one_failure(&self, priority: Priority) -> ControlFlow<()> {
        match self.call_on_failure(priority) {
            None => Continue(()),
            Some(Ok(())) => self.end_own_step(),
            Some(Err(HookPanicked)) => {
                // A slice passes on one panic, and this hook may be how the host wants to hear of each failure.
                self.budget.expire();
                Break(())
            }
        }
    }

    /// Calls `on_failure` with the oldest failure of `priority`. Returns `None` if there was nothing to report.
    pub fn call_on_failure(&self, priority: Priority) -> Option<Result<(), HookPanicked>> {
        // If the hook itself brought this failure about, its caller will come back for it.
        let mut hook = self.host.on_failure.try_borrow_mut().ok()?;
        let (fiber, error) = self.backlog(priority).failures.borrow_mut().pop()?;
        Some(unwind::call_out(|| hook(&fiber, &error)).ok_or(HookPanicked))
    }
}
