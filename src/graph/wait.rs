//! Waiting for a graph, or for one of its tasks.

use std::fmt;
use std::future::poll_fn;
use std::mem::take;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use super::nodes::Key;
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
    next: Option<Key>,
    found: Incomplete,
}

impl Stuck {
    /// Lists a piece more, and gives the whole report once that is the last. It begins again if the graph has changed.
    fn advance(&mut self, state: &mut GraphState) -> Option<Incomplete> {
        if self.version != Some(state.version) {
            *self = Self { version: Some(state.version), next: state.nodes.oldest_listed(), ..Self::default() };
        }
        for _ in 0..PIECE {
            let Some(key) = self.next.filter(|_| self.found.stuck.len() < state.nodes.count(TaskStatus::Waiting))
            else {
                let mut report = state.take_report();
                (report.stuck, report.names.stuck) = (take(&mut self.found.stuck), take(&mut self.found.names.stuck));
                return Some(report);
            };
            if state.nodes[key].status() == TaskStatus::Waiting {
                self.found.stuck.push(state.id(key));
                self.found.names.stuck.extend(state.names.get(&key).map(|name| (state.id(key), name.clone())));
            }
            self.next = state.nodes.listed_after(key);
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
        let watcher = Watcher { graph: self.0.graph.clone(), task: Some(self.id().key), number: None };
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
        let has_ended = |state: &mut GraphState| match state.status(id) {
            Ok(status) if !status.is_final() => {
                state.nodes[id.key].is_awaited = true;
                None
            }
            status => Some(status.ok()),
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
