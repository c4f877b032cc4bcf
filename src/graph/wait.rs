//! Waiting for a graph, or for one of its tasks.

use std::fmt;
use std::future::poll_fn;
use std::mem::take;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use super::page::Key;
use super::shared::Shared;
use super::state::GraphState;
use super::{Graph, Incomplete, NoOutput, Output, Task, TaskStatus};
use crate::checkpoint;
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::platform::StoredWaker;

/// How many tasks are looked at in one step, to find those that are stuck.
const PIECE: usize = 64;

/// A place among a graph's watchers.
struct Watcher {
    graph: Weak<Shared>,
    task: Option<Key>,
    /// Present once it has waited.
    number: Option<u64>,
}

impl Watcher {
    /// Gives what `look` finds, or else has the next change that matters wake `cx`.
    fn poll<T>(
        &mut self,
        graph: &Shared,
        cx: &Context<'_>,
        look: impl FnOnce(&mut GraphState) -> Option<T>,
    ) -> Poll<T> {
        let waker = StoredWaker::new(cx.waker());
        let mut state = graph.state.lock();
        if let Some(found) = look(&mut state) {
            return Poll::Ready(found);
        }
        state.last_watcher += 1;
        let number = *self.number.get_or_insert(state.last_watcher);
        let replaced = state.watchers.replace((self.task, number), waker, ());
        drop((state, replaced));
        Poll::Pending
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let (Some(number), Some(graph)) = (self.number, self.graph.upgrade()) {
            let _waker = graph.state.lock().watchers.remove((self.task, number));
        }
    }
}

/// The stuck tasks of a graph that is at rest, as far as they have been listed.
#[derive(Default)]
struct Stuck {
    /// The graph's `version` when the listing began.
    version: Option<u64>,
    /// The last unfinished task that has been looked at. No such task is freed while the version stays.
    last: Option<Key>,
    found: Incomplete,
}

impl Stuck {
    /// Lists a piece more, and gives the whole report once that is the last. It begins again if the graph has changed.
    fn advance(&mut self, state: &mut GraphState) -> Option<Incomplete> {
        if self.version != Some(state.version) {
            *self = Self { version: Some(state.version), ..Self::default() };
        }
        for _ in 0..PIECE {
            let is_any_left = self.found.stuck.len() < state.count(TaskStatus::Waiting);
            let Some(key) = state.nodes.listed_after(self.last).filter(|_| is_any_left) else {
                let mut report = state.take_report();
                (report.stuck, report.names.stuck) = (take(&mut self.found.stuck), take(&mut self.found.names.stuck));
                return Some(report);
            };
            let status = state.nodes.node(key).word().status();
            if status.is_final() {
                state.nodes.unlist(key);
                continue;
            }
            if status == TaskStatus::Waiting {
                self.found.stuck.push(state.id(key));
                self.found.names.stuck.extend(state.names.get(&key).map(|name| (state.id(key), name.clone())));
            }
            self.last = Some(key);
        }
        None
    }
}

impl Graph {
    /// Resolves once no started task is running or able to run. A task must not await it. Dropping it loses nothing.
    ///
    /// # Errors
    /// With what has gone wrong since the last report, so of several callers only one is told. If the graph is dropped with a failure that none has given out,
    /// that goes to `on_failure`.
    pub async fn finished(&self) -> Result<(), Incomplete> {
        let mut watcher = Watcher { graph: Arc::downgrade(&self.0), task: None, number: None };
        let mut stuck = Stuck::default();
        loop {
            checkpoint().await;
            let at_rest =
                poll_fn(|cx| watcher.poll(&self.0, cx, |state| state.is_at_rest().then(|| stuck.advance(state))));
            if let Some(report) = at_rest.await {
                return if report.is_empty() { Ok(()) } else { Err(report) };
            }
        }
    }
}

/// Awaiting a task waits until it has ended, on any thread and under any executor. It does not start the task. If another
/// task awaits it, that one counts as running meanwhile, and is never reported as stuck.
///
/// ```
/// let mut executor = fiberize::Executor::new();
/// let graph = fiberize::graph::Graph::new(executor.send_spawner());
/// let answer = graph.create(async || Ok(42));
/// graph.start(answer.id())?;
/// assert_eq!(*executor.block_on(async { answer.await })?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<T> IntoFuture for Task<T> {
    type Output = Result<Output<T>, NoOutput>;
    type IntoFuture = Ended<T>;

    fn into_future(self) -> Ended<T> {
        let watcher = Watcher { graph: self.0.page().graph.clone(), task: Some(self.id().key), number: None };
        Ended { watcher, task: self, coop: Coop::default() }
    }
}

/// The future of a [`Task`]. Dropping it stops nothing.
#[must_use = "futures do nothing unless awaited"]
pub struct Ended<T> {
    watcher: Watcher,
    task: Task<T>,
    coop: Coop,
}

impl<T> Future for Ended<T> {
    type Output = Result<Output<T>, NoOutput>;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { watcher, task, coop } = self.get_mut();
        ready!(coop.poll_charge_wait(Call::Join, cx.waker(), || task.output().is_some()));
        let id = task.id();
        let has_ended = |state: &mut GraphState| {
            if state.status(id).is_ok() {
                // Only an end under the lock wakes anyone.
                state.nodes.node(id.key).require_lock();
                state.nodes[id.key].is_awaited = true;
            }
            Some(state.status(id).ok()).filter(|status| status.is_none_or(TaskStatus::is_final))
        };
        let status = match watcher.graph.upgrade() {
            Some(graph) => ready!(Coop::noting_wait(Call::Join, watcher.poll(&graph, cx, has_ended))),
            None => None,
        };
        Poll::Ready(if task.output().is_some() { Ok(Output(task.clone())) } else { Err(NoOutput { task: id, status }) })
    }
}

impl<T> fmt::Debug for Ended<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ended").field(&self.task).finish()
    }
}
