//! Getting ready tasks onto cores.
//!
//! While a task is ready and some core has no runner, one *request* is out for a core. The core that answers starts a *runner*:
//! a fiber that takes tasks, runs each as its child in a nested turn, and reports their ends. It goes on past a task that
//! waits, but not past one that computes.
//!
//! It works in *rounds*, each from one hold of the lock to the next. A round is one task, and more only while they prove to be
//! tiny, so that cores neither hoard long tasks nor queue at the lock for short ones. In a longer round, the last task of the batch
//! leads straight on to a successor that it has freed.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::TaskStatus;
use super::cell::Cell;
use super::round::Round;
use super::runners::Runner;
use super::shared::Shared;
use super::task::Start;
use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle, LocalFiber, SpawnOptions};
use crate::{Builder, yield_now};

/// How many ready tasks a runner takes at once. No other core can get at them.
const LARGEST_BATCH: usize = 16;
/// How many tasks it starts in a round, with the successors.
const LONGEST_ROUND: usize = 256;
/// Rounds get longer while they take less than this.
const BRIEF: Duration = Duration::from_micros(20);
/// How many successors are told of an end under one hold of the lock.
const RELEASES: usize = 4 * LARGEST_BATCH;
/// How often a runner that is behind a computing task asks again for other cores.
const REMINDER: Duration = Duration::from_millis(1);
/// A task that computes may take so many turns without running out of time, to start a child or to hear of its end.
const QUIET_TURNS: u32 = 4;
/// After so many turns of a computing task, another is started beside it, which the first may be spinning for. It then doubles.
const PATIENCE: u64 = 1 << 16;

impl Shared {
    /// Answers a request on the core `at`.
    pub(super) fn start_runner(self: Arc<Self>, at: &Handle) {
        let mut state = self.state.lock();
        state.runners.is_requested = false;
        if state.runners.is_taking_on(at) {
            return;
        }
        let (runner, round) = (state.runners.next(), Rc::new(Round::new(self.clone())));
        let run = self.clone().run(runner.clone(), round.clone());
        let (graph, number, here) = (self.clone(), runner.number, at.remote());
        let on_exit = move |_, exit_info| {
            let mut state = graph.state.lock();
            round.close(&mut state);
            state.runners.remove(number);
            state.last_runner = Some((here, exit_info));
            graph.carry_on(state);
        };
        let fiber = at.spawn_with(SpawnOptions::new(Builder::new().name("graph")), run, on_exit);
        state.runners.add(runner, fiber.remote().expect("it has had no turn yet"));
    }

    async fn run(self: Arc<Self>, runner: Runner, round: Rc<Round>) {
        let mut length = 1;
        let mut patience = PATIENCE;
        while self.begin_round(&runner, &round, &mut length) {
            let began = Handle::read_clock();
            let mut started = 0;
            // The rest of a round must not outrun a failure, which may stop the graph.
            while started < length && !round.has_failure.get() {
                if !Coop::try_spend() {
                    // Tasks have turned long, so other cores should have the rest.
                    if started > 0 && Handle::read_clock() - began >= BRIEF {
                        break;
                    }
                    Coop::proceed(Call::Spawn).await;
                }
                if runner.is_cancelled.load(Relaxed) {
                    break;
                }
                if round.has_urgent_news.get() {
                    let mut state = self.state.lock();
                    round.tell(&mut state);
                    state.pass_on(RELEASES);
                    self.carry_on(state);
                }
                let Some((page, key, name)) = round.pop() else { break };
                started += 1;
                round.running.update(|count| count + 1);
                // A successor must not hold up the rest of the batch, which no other core can take.
                round.may_go_on.set(started < length && round.batch.borrow().is_empty());
                let task = Cell::start(page, key, Start { round: round.clone(), name });
                round.may_go_on.set(false);
                if let Some(task) = task {
                    self.wait_while_it_computes(&round, &task, &mut patience).await;
                }
            }
            let is_brief = Handle::read_clock() - began < BRIEF;
            length = if is_brief { (2 * started).clamp(length, LONGEST_ROUND) } else { (started / 4).max(1) };
        }
        // Another runner takes the tasks that become ready from now on.
        round.forget_pages();
        while round.running.get() > 0 {
            round.next_end().await;
            self.report(&round);
        }
    }

    /// Gives `task` turns for as long as it runs out of time in each. One that waits, or yields by itself, lets others start.
    async fn wait_while_it_computes(self: &Arc<Self>, round: &Round, task: &LocalFiber, patience: &mut u64) {
        let mut reported = None;
        let mut quiet_turns = 0;
        for _ in 0..*patience {
            quiet_turns = if task.take_was_preempted() { 0 } else { quiet_turns + 1 };
            if quiet_turns > QUIET_TURNS || !task.may_be_runnable() || Handle::simulator().is_some() {
                return;
            }
            let now = Handle::read_clock();
            if reported.is_none_or(|reported| now - reported >= REMINDER) || round.has_ended_tasks() {
                self.report(round);
                reported = Some(now);
            }
            yield_now().await;
        }
        *patience *= 2;
    }

    fn report(self: &Arc<Self>, round: &Round) {
        let mut state = self.state.lock();
        round.close(&mut state);
        self.carry_on(state);
    }

    /// Ends a round, and takes tasks for another of at most `length`. Returns false if there are none, and then the runner takes
    /// no more.
    fn begin_round(self: &Arc<Self>, runner: &Runner, round: &Round, length: &mut usize) -> bool {
        let mut state = self.state.lock();
        round.close(&mut state);
        state.pass_on(RELEASES);
        // A task that a runner has in hand would use up a limit.
        if state.limit.is_some() {
            *length = 1;
        }
        let share = state.count(TaskStatus::Ready).div_ceil(self.width).min(LARGEST_BATCH).min(*length);
        let count = if runner.is_cancelled.load(Relaxed) { 0 } else { share };
        round.batch.borrow_mut().extend(std::iter::from_fn(|| state.take_ready()).take(count));
        let has_tasks = !round.batch.borrow().is_empty();
        if !has_tasks {
            state.runners.stop_taking(runner.number);
        }
        self.carry_on(state);
        has_tasks
    }
}
