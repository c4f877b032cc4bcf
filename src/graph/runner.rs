//! Getting ready tasks onto cores, and telling those who wait for the graph.
//!
//! While any task is ready, one *call* is out for a core. The core that answers starts a *runner*: a fiber that takes
//! tasks, runs them as its children, and reports their ends. It takes one at a time, and more only while they prove to
//! be tiny, so that cores neither hoard long tasks nor queue at the lock for short ones.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::plan::{Key, Plan, Starting};
use super::{TaskError, TaskStatus};
use crate::kernel::ext::{self, RemoteFiber, RemoteHandle, Slot};
use crate::platform::{Lock, MutexGuard, StoredWaker, unwind};
use crate::{Builder, JoinError, Priority, SendSpawner, Spawner, yield_now};

const MOST_AT_ONCE: usize = 16;
/// A runner takes more at once while a round takes less than this.
const BRIEF: Duration = Duration::from_micros(20);
/// How many successors are told of an end under one hold of the lock.
const RELEASES: usize = 4 * MOST_AT_ONCE;

pub(super) struct Shared {
    pub(super) plan: Lock<Plan>,
    pub(super) on: SendSpawner,
}

/// A runner, as the plan knows it.
pub(super) struct Runner {
    pub(super) fiber: RemoteFiber,
    pub(super) is_cancelled: bool,
}

/// What a runner shares with its tasks' fibers.
#[derive(Default)]
pub(super) struct Bench {
    slot: Cell<Option<Slot>>,
    running: Cell<usize>,
    ended: RefCell<Vec<(Key, TaskStatus, Option<TaskError>)>>,
    runner: Cell<Option<StoredWaker>>,
}

impl Bench {
    pub(super) fn task_ended(&self, key: Key, outcome: Result<Result<(), TaskError>, JoinError>) {
        let (status, error) = match outcome {
            Ok(Ok(())) => (TaskStatus::Done, None),
            Ok(Err(error)) => (TaskStatus::Failed, Some(error)),
            Err(JoinError::Cancelled) => (TaskStatus::Cancelled, None),
            Err(panic) => (TaskStatus::Failed, Some(panic.into())),
        };
        self.running.update(|count| count - 1);
        self.ended.borrow_mut().push((key, status, error));
        if let Some(runner) = self.runner.take() {
            runner.wake();
        }
    }

    fn report_to(&self, plan: &mut Plan) -> Slot {
        self.ended.borrow_mut().drain(..).for_each(|(key, status, error)| plan.end(key, status, error));
        self.slot.get().expect("a runner is entered before its first turn")
    }

    async fn next_end(&self) {
        poll_fn(|cx| {
            self.runner.set(Some(StoredWaker::new(cx.waker())));
            if self.ended.borrow().is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

impl Shared {
    /// Draws the consequences of a change: the first of them at once, and the rest a piece at a time.
    pub(super) fn carry_on(self: &Arc<Self>, plan: MutexGuard<'_, Plan>) {
        unwind::postpone(|| {
            if self.do_a_piece(plan) {
                let this = self.clone();
                ext::defer_shared(ext::current_priority(), move || this.do_a_piece(this.plan.lock()));
            }
        });
    }

    /// Returns whether there is more to do.
    fn do_a_piece(self: &Arc<Self>, mut plan: MutexGuard<'_, Plan>) -> bool {
        plan.pass_on(RELEASES / MOST_AT_ONCE);
        let (abandoned, calls_a_core) = (plan.take_abandoned(), plan.should_call());
        let watcher = if plan.is_at_rest() { plan.watchers.pop_first() } else { None };
        let has_more = plan.has_more_to_pass_on() || (watcher.is_some() && !plan.watchers.is_empty());
        drop(plan);

        if calls_a_core {
            let mut call = Call(Some(self.clone()));
            self.on.offer(Priority::Normal, Box::new(move |at| call.answer(at)));
        }
        if let Some(work) = abandoned {
            unwind::ignore(|| work.abandon());
        }
        if let Some((_, watcher)) = watcher {
            watcher.wake();
        }
        has_more
    }

    fn answer_call(self: Arc<Self>, at: &Spawner) {
        let (here, mut plan) = (RemoteHandle::of(at), self.plan.lock());
        plan.is_calling = false;
        if plan.taking.iter().any(|&slot| plan.runners[slot].fiber.is_at(&here)) {
            return;
        }
        let (bench, graph) = (Rc::<Bench>::default(), self.clone());
        let (body, cleared) = (self.clone().run_tasks(bench.clone()), bench.clone());
        let fiber = ext::start_root(at, Builder::new().name("graph").used_here(), body, move |_, exit_info| {
            let mut plan = graph.plan.lock();
            let slot = cleared.report_to(&mut plan);
            plan.runners.remove(slot);
            plan.taking.retain(|&other| other != slot);
            plan.last_runner = Some((here, exit_info));
            graph.carry_on(plan);
        });
        let slot = plan.runners.insert(Runner { fiber, is_cancelled: false });
        bench.slot.set(Some(slot));
        plan.taking.push(slot);
    }

    async fn run_tasks(self: Arc<Self>, bench: Rc<Bench>) {
        let (mut batch, mut most) = (Vec::new(), 1);
        loop {
            self.exchange(&bench, if bench.running.get() == 0 { most } else { 0 }, &mut batch);
            if batch.is_empty() {
                if bench.running.get() == 0 {
                    return;
                }
                most = 1;
                bench.next_end().await;
                continue;
            }
            let began = ext::clock_now();
            let count = batch.len();
            bench.running.set(count);
            // Their cache misses overlap here, where the lock of each would make them wait for one another.
            black_box(batch.iter().map(|task| Arc::strong_count(&task.work)).max());
            for Starting { work, site, name } in batch.drain(..) {
                let options = name.map_or_else(Builder::new, |name| Builder::new().name(name));
                work.start(bench.clone(), options.used_here().at(site));
            }
            yield_now().await;
            most = if ext::clock_now() - began < BRIEF { (2 * count).min(MOST_AT_ONCE) } else { count.div_ceil(4) };
        }
    }

    /// Reports the tasks that have ended, and takes up to `most` more.
    fn exchange(self: &Arc<Self>, bench: &Bench, most: usize, batch: &mut Vec<Starting>) {
        let mut plan = self.plan.lock();
        let slot = bench.report_to(&mut plan);
        plan.pass_on(RELEASES);
        if !plan.runners[slot].is_cancelled {
            plan.take_ready(most, batch);
        }
        plan.taking.retain(|&other| other != slot);
        plan.taking.extend(Some(slot).filter(|_| !batch.is_empty()));
        self.carry_on(plan);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut plan = std::mem::take(self.plan.get_mut());
        unwind::postpone(|| {
            if let Some((home, runner)) = plan.last_runner.take().filter(|_| !plan.report.failed.is_empty()) {
                // Wording the failures runs the `Display` of the tasks' errors.
                let failures = unwind::call_out(|| plan.report.to_string()).unwrap_or_default();
                let text = format!("a graph was dropped with failures that `finished` had not reported; {failures}");
                home.report(&runner, JoinError::Failed(text));
            }
            // A task's closure may own its predecessor, so dropping them together would recurse along a chain.
            plan.cancel();
            ext::defer(move || {
                if let Some(work) = plan.take_abandoned() {
                    unwind::ignore(|| work.abandon());
                    return true;
                }
                plan.report.failed.pop().map(unwind::discard).is_some()
            });
        });
    }
}

/// Dropped unanswered, it means that the executors are gone.
struct Call(Option<Arc<Shared>>);

impl Call {
    fn answer(&mut self, at: &Spawner) {
        self.0.take().into_iter().for_each(|graph| graph.answer_call(at));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(graph) = self.0.take() {
            let mut plan = graph.plan.lock();
            plan.is_stranded = true;
            graph.carry_on(plan);
        }
    }
}
