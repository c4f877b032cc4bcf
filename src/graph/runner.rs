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

use super::state::{GraphState, Key, Starting};
use super::{TaskError, TaskStatus};
use crate::kernel::ext::{self, Handle, Placer, RemoteFiber, SpawnOptions};
use crate::platform::{Lock, MutexGuard, StoredWaker, unwind};
use crate::util::Slot;
use crate::{Builder, JoinError, Priority, SendSpawner, yield_now};

const MOST_AT_ONCE: usize = 16;
/// A runner takes more at once while a round takes less than this.
const BRIEF: Duration = Duration::from_micros(20);
/// How many successors are told of an end under one hold of the lock.
const RELEASES: usize = 4 * MOST_AT_ONCE;

pub(super) struct Shared {
    pub(super) state: Lock<GraphState>,
    pub(super) on: SendSpawner,
}

/// A runner, as the state knows it.
pub(super) struct Runner {
    pub(super) fiber: RemoteFiber,
    pub(super) is_cancelled: bool,
}

/// What a runner shares with its tasks' fibers.
#[derive(Default)]
pub(super) struct RunnerState {
    slot: Cell<Option<Slot>>,
    running: Cell<usize>,
    ended: RefCell<Vec<(Key, TaskStatus, Option<TaskError>)>>,
    runner: Cell<Option<StoredWaker>>,
}

impl RunnerState {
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

    fn report_to(&self, state: &mut GraphState) -> Slot {
        for (key, status, error) in self.ended.borrow_mut().drain(..) {
            state.end(key, status, error);
        }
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
    pub(super) fn carry_on(self: &Arc<Self>, state: MutexGuard<'_, GraphState>) {
        unwind::postpone(|| {
            if self.do_a_piece(state) {
                let this = self.clone();
                ext::defer_shared(Handle::current_priority(), move || this.do_a_piece(this.state.lock()));
            }
        });
    }

    /// Draws a bounded part of the consequences of a change. Returns whether there is more to do.
    fn do_a_piece(self: &Arc<Self>, mut state: MutexGuard<'_, GraphState>) -> bool {
        state.pass_on(RELEASES / MOST_AT_ONCE);
        let abandoned = state.take_abandoned();
        let requests_a_worker = state.should_request_worker();
        let watcher = if state.is_at_rest() { state.watchers.pop_first() } else { None };
        let has_more = state.has_more_to_pass_on() || (watcher.is_some() && !state.watchers.is_empty());
        drop(state);

        if requests_a_worker {
            let mut request = WorkerRequest(Some(self.clone()));
            self.on.offer(Priority::Normal, Box::new(move |at| request.answer(at)));
        }
        if let Some(work) = abandoned {
            unwind::ignore(|| work.abandon());
        }
        if let Some(watcher) = watcher {
            watcher.wake();
        }
        has_more
    }

    fn start_runner(self: Arc<Self>, at: &Handle) {
        let mut state = self.state.lock();
        state.has_requested_worker = false;
        if state.taking.iter().any(|&slot| state.runners[slot].fiber.lives_on(at)) {
            return;
        }
        let runner_state = Rc::<RunnerState>::default();
        let graph = self.clone();
        let body = self.clone().run_tasks(runner_state.clone());
        let cleared = runner_state.clone();
        let here = at.remote();
        let fiber = at.spawn_with(SpawnOptions::new(Builder::new().name("graph")), body, move |_, exit_info| {
            let mut state = graph.state.lock();
            let slot = cleared.report_to(&mut state);
            state.runners.remove(slot);
            state.taking.retain(|&other| other != slot);
            state.last_runner = Some((here, exit_info));
            graph.carry_on(state);
        });
        let fiber = fiber.remote().expect("it has had no turn yet");
        let slot = state.runners.insert(Runner { fiber, is_cancelled: false });
        runner_state.slot.set(Some(slot));
        state.taking.push(slot);
    }

    async fn run_tasks(self: Arc<Self>, runner_state: Rc<RunnerState>) {
        let mut batch = Vec::new();
        let mut most = 1;
        loop {
            self.exchange(&runner_state, if runner_state.running.get() == 0 { most } else { 0 }, &mut batch);
            if batch.is_empty() {
                if runner_state.running.get() == 0 {
                    return;
                }
                most = 1;
                runner_state.next_end().await;
                continue;
            }
            let began = Handle::read_clock();
            let count = batch.len();
            runner_state.running.set(count);
            // Their cache misses overlap here, where the lock of each would make them wait for one another.
            black_box(batch.iter().map(|task| Arc::strong_count(&task.work)).max());
            for Starting { work, site, name } in batch.drain(..) {
                let options = name.map_or_else(Builder::new, |name| Builder::new().name(name));
                work.start(runner_state.clone(), SpawnOptions::new(options).at(site));
            }
            yield_now().await;
            most = if Handle::read_clock() - began < BRIEF { (2 * count).min(MOST_AT_ONCE) } else { count.div_ceil(4) };
        }
    }

    /// Reports the tasks that have ended, and takes up to `most` more.
    fn exchange(self: &Arc<Self>, runner_state: &RunnerState, most: usize, batch: &mut Vec<Starting>) {
        let mut state = self.state.lock();
        let slot = runner_state.report_to(&mut state);
        state.pass_on(RELEASES);
        if !state.runners[slot].is_cancelled {
            state.take_ready(most, batch);
        }
        state.taking.retain(|&other| other != slot);
        if !batch.is_empty() {
            state.taking.push(slot);
        }
        self.carry_on(state);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut state = std::mem::take(self.state.get_mut());
        unwind::postpone(|| {
            if let Some((executor, runner)) = state.last_runner.take().filter(|_| !state.report.failed.is_empty()) {
                // Wording the failures runs the `Display` of the tasks' errors.
                let failures = unwind::call_out(|| state.report.to_string()).unwrap_or_default();
                let text = format!("a graph was dropped with failures that `finished` had not reported; {failures}");
                executor.report(&runner, JoinError::Failed(text));
            }
            // A task's closure may own its predecessor, so dropping them together would recurse along a chain.
            state.cancel();
            ext::defer(move || {
                if let Some(work) = state.take_abandoned() {
                    unwind::ignore(|| work.abandon());
                    return true;
                }
                let Some(failure) = state.report.failed.pop() else { return false };
                unwind::discard(failure);
                true
            });
        });
    }
}

/// Dropped unanswered, it means that the executors are gone.
struct WorkerRequest(Option<Arc<Shared>>);

impl WorkerRequest {
    fn answer(&mut self, at: &Handle) {
        if let Some(graph) = self.0.take() {
            graph.start_runner(at);
        }
    }
}

impl Drop for WorkerRequest {
    fn drop(&mut self) {
        if let Some(graph) = self.0.take() {
            let mut state = graph.state.lock();
            state.has_no_executor = true;
            graph.carry_on(state);
        }
    }
}
