//! Getting ready tasks onto cores.
//!
//! While a task is ready and some core has no runner, one *request* is out for a core. The core that answers starts a *runner*:
//! a fiber that takes tasks, runs each as its child in a nested turn, and reports their ends. It takes one at a time, and more
//! only while they prove to be tiny, so that cores neither hoard long tasks nor queue at the lock for short ones. It goes on
//! past a task that waits, but not past one that computes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::nodes::Key;
use super::shared::Shared;
use super::state::{GraphState, Taken};
use super::{TaskError, TaskStatus};
use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle, LocalFiber, SpawnOptions};
use crate::platform::StoredWaker;
use crate::{Builder, JoinError, yield_now};

const MOST_AT_ONCE: usize = 16;
/// A runner takes more at once while a round takes less than this.
const BRIEF: Duration = Duration::from_micros(20);
/// How many successors are told of an end under one hold of the lock.
const RELEASES: usize = 4 * MOST_AT_ONCE;
/// How often a runner that is behind a computing task asks again for other cores.
const REMINDER: Duration = Duration::from_millis(1);
/// A task that computes may take so many turns without running out of time, to start a child or to hear of its end.
const QUIET_ROUNDS: u32 = 4;
/// After so many turns of a computing task, another is started beside it, which the first may be spinning for. It then doubles.
const PATIENCE: u64 = 1 << 16;

/// What a runner shares with its tasks' fibers.
#[derive(Default)]
pub(super) struct RunnerState {
    number: Cell<u64>,
    /// The tasks that it has taken, and not begun.
    batch: RefCell<VecDeque<Taken>>,
    running: Cell<usize>,
    ended: RefCell<Vec<(Key, TaskStatus, Option<TaskError>)>>,
    /// Whether one of those has failed.
    has_failure: Cell<bool>,
    waker: Cell<Option<StoredWaker>>,
}

impl RunnerState {
    #[inline]
    pub(super) fn task_ended(&self, key: Key, outcome: Result<Result<(), TaskError>, JoinError>) {
        let (status, error) = match outcome {
            Ok(Ok(())) => (TaskStatus::Done, None),
            Ok(Err(error)) => (TaskStatus::Failed, Some(error)),
            Err(JoinError::Cancelled) => (TaskStatus::Cancelled, None),
            Err(panic) => (TaskStatus::Failed, Some(panic.into())),
        };
        self.running.update(|count| count - 1);
        self.has_failure.update(|had| had || error.is_some());
        self.ended.borrow_mut().push((key, status, error));
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    /// Reports the tasks that have ended, and gives back those that have not begun.
    fn report_to(&self, state: &mut GraphState) {
        self.has_failure.set(false);
        for (key, status, error) in self.ended.borrow_mut().drain(..) {
            state.end(key, status, error);
        }
        let is_cancelled = state.runners.is_cancelled(self.number.get());
        for task in self.batch.borrow_mut().drain(..) {
            state.give_back(task, is_cancelled);
        }
    }

    async fn next_end(&self) {
        poll_fn(|cx| {
            self.waker.set(Some(StoredWaker::new(cx.waker())));
            if self.ended.borrow().is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

impl Shared {
    /// Answers a request on the core `at`.
    pub(super) fn start_runner(self: Arc<Self>, at: &Handle) {
        let mut state = self.state.lock();
        state.runners.is_requested = false;
        if state.runners.is_taking_on(at) {
            return;
        }
        let runner = Rc::<RunnerState>::default();
        let (graph, ended, here) = (self.clone(), runner.clone(), at.remote());
        let on_exit = move |_, exit_info| {
            let mut state = graph.state.lock();
            ended.report_to(&mut state);
            state.runners.remove(ended.number.get());
            state.last_runner = Some((here, exit_info));
            graph.carry_on(state);
        };
        let fiber =
            at.spawn_with(SpawnOptions::new(Builder::new().name("graph")), self.clone().run(runner.clone()), on_exit);
        runner.number.set(state.runners.add(fiber.remote().expect("it has had no turn yet")));
    }

    async fn run(self: Arc<Self>, runner: Rc<RunnerState>) {
        let mut most = 1;
        let mut patience = PATIENCE;
        while let count @ 1.. = self.exchange(&runner, most) {
            let began = Handle::read_clock();
            // Their cache misses overlap here, where the lock of each would make them wait for one another.
            black_box(runner.batch.borrow().iter().map(|task| Arc::strong_count(&task.work)).max());
            // The rest of a batch must not outrun a failure, which may stop the graph.
            while !runner.batch.borrow().is_empty() && !runner.has_failure.get() {
                if !Coop::try_spend() {
                    // Tasks have turned long, so other cores should have the rest.
                    if runner.batch.borrow().len() < count && Handle::read_clock() - began >= BRIEF {
                        break;
                    }
                    Coop::proceed(Call::Spawn).await;
                }
                let Some(Taken { work, name, .. }) = runner.batch.borrow_mut().pop_front() else { break };
                runner.running.update(|count| count + 1);
                if let Some(task) = work.start(runner.clone(), name) {
                    self.wait_while_it_computes(&runner, &task, &mut patience).await;
                }
            }
            most = if Handle::read_clock() - began < BRIEF { (2 * count).min(MOST_AT_ONCE) } else { count.div_ceil(4) };
        }
        // Another runner takes the tasks that become ready from now on.
        while runner.running.get() > 0 {
            runner.next_end().await;
            self.report(&runner);
        }
    }

    /// Gives `task` turns for as long as it runs out of time in each. One that waits, or yields by itself, lets others start.
    async fn wait_while_it_computes(self: &Arc<Self>, runner: &RunnerState, task: &LocalFiber, patience: &mut u64) {
        let mut reported = None;
        let mut quiet_rounds = 0;
        for _ in 0..*patience {
            quiet_rounds = if task.take_was_preempted() { 0 } else { quiet_rounds + 1 };
            if quiet_rounds > QUIET_ROUNDS || !task.may_be_runnable() || Handle::simulator().is_some() {
                return;
            }
            let now = Handle::read_clock();
            if reported.is_none_or(|reported| now - reported >= REMINDER) || !runner.ended.borrow().is_empty() {
                self.report(runner);
                reported = Some(now);
            }
            yield_now().await;
        }
        *patience *= 2;
    }

    fn report(self: &Arc<Self>, runner: &RunnerState) {
        let mut state = self.state.lock();
        runner.report_to(&mut state);
        self.carry_on(state);
    }

    /// Reports, and takes up to `most` more tasks. Returns how many; after none, the runner takes no more.
    fn exchange(self: &Arc<Self>, runner: &RunnerState, most: usize) -> usize {
        let mut state = self.state.lock();
        runner.report_to(&mut state);
        state.pass_on(RELEASES);
        let number = runner.number.get();
        // No other core can take a task from a batch, and it would use up a limit there.
        let share = if state.limit.is_some() { 1 } else { state.nodes.count(TaskStatus::Ready).div_ceil(self.width) };
        let most = if state.runners.is_cancelled(number) { 0 } else { most.min(share) };
        runner.batch.borrow_mut().extend(std::iter::from_fn(|| state.take_ready()).take(most));
        let count = runner.batch.borrow().len();
        if count == 0 {
            state.runners.stop_taking(number);
        }
        self.carry_on(state);
        count
    }
}
