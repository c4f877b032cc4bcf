//! The executor's own work: mail, timers, changes that pass down the tree, deferred jobs, and reports of failure.
//!
//! Each item of it is for some fiber, and is done in the time of that fiber's priority. An item that runs user code
//! is a step, after which the clock is read. The others take nanoseconds, and are done up to `PIECE` at a time.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

use super::propagation::Propagation;
use super::{Frame, Kernel, PIECE, Timers};
use crate::kernel::fiber::{Fiber, JoinError, Priority, Spawner};
use crate::kernel::record::WeakRef;
use crate::kernel::remote::Message;
use crate::platform::{Instant, unwind};
use crate::util::{Fifo, Job};

/// The own work of one priority.
#[derive(Default)]
pub(in crate::kernel) struct Backlog {
    /// Something has been put in since it was last found empty. Most backlogs are empty, and this spares each batch
    /// a look at all their parts.
    is_in_use: Cell<bool>,
    /// The inbox may hold messages of this priority that its state does not announce.
    has_messages: Cell<bool>,
    pub(in crate::kernel) messages_read: Cell<u64>,
    pub(in crate::kernel) timers: RefCell<Timers<Instant>>,
    pub(in crate::kernel) frame_waiters: RefCell<Timers<Frame>>,
    pub(super) propagations: RefCell<Fifo<Propagation>>,
    /// Each is a parent of a lower priority, and the index of the next of its `urgent_children`.
    pub(super) short_cuts: RefCell<Fifo<(WeakRef, usize)>>,
    jobs: RefCell<Fifo<Job>>,
    /// Failures on their way to `on_failure`.
    pub(super) failures: RefCell<Fifo<(Fiber, JoinError)>>,
    /// Where the work goes on when time has cut it short, so that no flood of one kind starves another, or the fibers.
    next_stage: Cell<usize>,
}

/// Does a piece of one kind of work. `Break` means that the time for own work is up.
type Stage = fn(&Rc<Kernel>, Priority) -> ControlFlow<()>;

const STAGES: [Stage; 6] = [
    Kernel::read_inbox,
    |kernel, priority| kernel.fire_timers(priority),
    |kernel, priority| kernel.wake_frame_waiters(priority),
    |kernel, priority| {
        kernel.advance_short_cuts(priority);
        kernel.advance_propagations(priority);
        Continue(())
    },
    |kernel, priority| kernel.run_jobs(priority),
    |kernel, priority| kernel.report_one_failure(priority),
];

impl Kernel {
    #[inline]
    pub(in crate::kernel) fn backlog(&self, priority: Priority) -> &Backlog {
        &self.backlogs[priority as usize]
    }

    /// The backlog of `priority`, for adding to it.
    #[inline]
    pub(in crate::kernel) fn backlog_to_fill(&self, priority: Priority) -> &Backlog {
        let backlog = self.backlog(priority);
        backlog.is_in_use.set(true);
        backlog
    }

    /// Has `job` called between turns until it returns false.
    pub(in crate::kernel) fn defer(&self, priority: Priority, job: Job) {
        self.backlog_to_fill(priority).jobs.borrow_mut().push(job);
        self.budget.cut_batch();
    }

    /// Whether something that has been begun for `priority` is unfinished.
    fn has_deferred_work_for(&self, priority: Priority) -> bool {
        let backlog = self.backlog(priority);
        !backlog.propagations.borrow().is_empty()
            || !backlog.short_cuts.borrow().is_empty()
            || !backlog.jobs.borrow().is_empty()
            || self.has_failures_for(priority)
    }

    /// Whether something that has been begun is unfinished. Mail and timers have not been begun.
    pub(in crate::kernel) fn has_deferred_work(&self) -> bool {
        Priority::ALL.into_iter().any(|priority| self.has_deferred_work_for(priority))
    }

    /// Takes note of the messages that have come, and of the time by the timers' clock. `now` is by the other clock.
    pub(in crate::kernel) fn look_for_own_work(&self, now: Instant) {
        for priority in self.inbox.check().iter() {
            self.backlog_to_fill(priority).has_messages.set(true);
        }
        self.update_timer_time(now);
    }

    /// Whether `priority` had own work at the last look, or has been given some since.
    #[inline]
    pub(in crate::kernel) fn has_own_work(&self, priority: Priority) -> bool {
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

    /// Does a piece of each kind of own work. Returns false if the batch must end before the fibers' turns.
    pub(in crate::kernel) fn do_own_work(self: &Rc<Self>, priority: Priority) -> bool {
        let next_stage = &self.backlog(priority).next_stage;
        let waiting_above = self.queue.with_fibers().above(priority);
        for stage in &STAGES[next_stage.get()..] {
            next_stage.update(|stage| stage + 1);
            if stage(self, priority).is_break() || self.queue.with_fibers().above(priority) != waiting_above {
                return false;
            }
        }
        true
    }

    /// Has the next batch of `priority` begin with the first kind of own work.
    pub(in crate::kernel) fn rewind_own_work(&self, priority: Priority) {
        self.backlog(priority).next_stage.set(0);
    }

    /// Ends an item of own work that has run user code.
    pub(super) fn end_own_step(&self) -> ControlFlow<()> {
        if self.budget.has_time_for_own_work(self.now()) { Continue(()) } else { Break(()) }
    }

    fn read_inbox(self: &Rc<Self>, priority: Priority) -> ControlFlow<()> {
        let has_messages = &self.backlog(priority).has_messages;
        for _ in 0..PIECE {
            let message = if has_messages.get() { self.inbox.pop(priority) } else { None };
            self.backlog(priority).messages_read.update(|count| count + u64::from(message.is_some()));
            match message {
                Some(Message::Requests(shared)) => shared.serve_pending(self),
                Some(Message::RemoteJob(job)) => {
                    unwind::call_out(|| job(&Spawner { kernel: self.clone() }));
                    has_messages.set(self.inbox.has_messages_for(priority));
                    self.end_own_step()?;
                }
                None => {
                    has_messages.set(false);
                    break;
                }
            }
        }
        Continue(())
    }

    fn run_jobs(&self, priority: Priority) -> ControlFlow<()> {
        let jobs = &self.backlog(priority).jobs;
        let mut items_left = PIECE;
        while items_left > 0 {
            let Some(mut job) = jobs.borrow_mut().pop() else { break };
            let (mut has_more, mut flow) = (true, Continue(()));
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
}
