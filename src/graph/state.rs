//! Every transition of a graph's tasks. It runs no user code, and one lock guards all of it.
//!
//! A change does a bounded amount at once, and leaves its consequences to `pass_on`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use super::nodes::{Key, Keys, Nodes};
use super::runners::Runners;
use super::task::Work;
use super::{GraphError, Incomplete, TaskError, TaskId, TaskStatus};
use crate::kernel::ext::{ExitInfo, RemoteHandle};
use crate::platform::StoredWaker;
use crate::util::{Fifo, WaitList};

/// How much room the queue of ready tasks keeps after a burst.
const KEPT_READY: usize = 1024;

#[derive(Default)]
pub(super) struct GraphState {
    pub(super) number: u32,
    pub(super) nodes: Nodes,
    pub(super) names: BTreeMap<Key, String>,
    /// The earliest created goes first, which keeps the tasks in progress close together in memory.
    ready: BinaryHeap<Reverse<Key>>,
    /// Successors that have yet to hear of a task's end, and whether it went well.
    releases: Fifo<(<Keys as IntoIterator>::IntoIter, bool)>,
    /// Work that will never run, to be dropped outside the lock.
    abandoned: Fifo<Arc<dyn Work>>,
    pub(super) runners: Runners,
    /// Where, and as whom, the graph can report a failure.
    pub(super) last_runner: Option<(RemoteHandle, ExitInfo)>,
    /// How many tasks may be running at once.
    pub(super) limit: Option<usize>,
    pub(super) stops_at_failure: bool,
    /// Whether a failure has stopped the graph and has yet to be reported, so that a task that is ready is cancelled.
    has_stopped: bool,
    /// Whether the graph's executors are gone, with the same effect.
    pub(super) has_no_executor: bool,
    /// Grows with each change by a user that can move a task which has been started.
    pub(super) version: u64,
    pub(super) report: Incomplete,
    /// Those who wait for the graph, which have no task, and those who wait for a task.
    pub(super) watchers: WaitList<(), (Option<Key>, u64)>,
    pub(super) last_watcher: u64,
    /// Tasks that have ended, and whose watchers have yet to be woken.
    awaited: Fifo<Key>,
}

/// A task that a runner has taken.
pub(super) struct Taken {
    pub(super) key: Key,
    pub(super) work: Arc<dyn Work>,
    pub(super) name: Option<String>,
}

impl GraphState {
    #[inline]
    pub(super) fn id(&self, key: Key) -> TaskId {
        TaskId { graph: self.number, key }
    }

    #[inline]
    pub(super) fn status(&self, task: TaskId) -> Result<TaskStatus, GraphError> {
        match self.nodes.get(task.key).filter(|_| task.graph == self.number) {
            Some(node) => Ok(self.nodes.status_of(node)),
            None => Err(GraphError::Unknown(task)),
        }
    }

    #[inline]
    fn check_unstarted(&self, task: TaskId) -> Result<(), GraphError> {
        if self.status(task)? == TaskStatus::Created { Ok(()) } else { Err(GraphError::AlreadyStarted(task)) }
    }

    #[inline]
    pub(super) fn create<W: Work + 'static>(&mut self, work: impl FnOnce(TaskId) -> Arc<W>) -> Arc<W> {
        let key = self.nodes.insert();
        let work = work(self.id(key));
        self.nodes[key].work = Some(work.clone());
        work
    }

    #[inline]
    pub(super) fn add_edge(&mut self, task: TaskId, predecessor: TaskId) -> Result<(), GraphError> {
        let before = self.status(predecessor)?;
        self.check_unstarted(task)?;
        if before.is_final() {
            self.nodes[task.key].is_doomed |= before != TaskStatus::Done;
            return Ok(());
        }
        let added = self.nodes.add_edge(task.key, predecessor.key);
        added.map_err(|cycle| GraphError::Cycle(cycle.into_iter().map(|key| self.id(key)).collect()))
    }

    #[inline]
    pub(super) fn start(&mut self, task: TaskId) -> Result<(), GraphError> {
        self.check_unstarted(task)?;
        self.version += 1;
        self.nodes.set_status(task.key, TaskStatus::Waiting);
        self.review(task.key);
        Ok(())
    }

    pub(super) fn discard(&mut self, task: TaskId) -> Result<(), GraphError> {
        self.check_unstarted(task)?;
        self.version += 1;
        let node = self.nodes.remove(task.key);
        self.names.remove(&task.key);
        if node.is_awaited {
            self.awaited.push(task.key);
        }
        self.abandon(node.work);
        self.release(node.successors, true);
        Ok(())
    }

    /// Has every unfinished task end as cancelled.
    pub(super) fn cancel(&mut self) {
        self.version += 1;
        self.ready = BinaryHeap::new();
        self.nodes.cancel_listed();
        self.runners.cancel_all();
    }

    /// Moves a started task on, if it has nothing more to wait for.
    #[inline]
    fn review(&mut self, key: Key) {
        let node = &self.nodes[key];
        if (node.waits_for > 0 && !node.is_doomed) || self.nodes.status_of(node) != TaskStatus::Waiting {
            return;
        }
        if node.is_doomed {
            return self.end(key, TaskStatus::Skipped, None);
        }
        self.make_ready(key);
    }

    #[inline]
    fn make_ready(&mut self, key: Key) {
        self.nodes.set_status(key, TaskStatus::Ready);
        self.ready.push(Reverse(key));
    }

    /// Whether a task is ready, and may run now.
    #[inline]
    pub(super) fn has_task_to_take(&self) -> bool {
        !self.ready.is_empty()
            && !self.cancels_ready_tasks()
            && self.limit.is_none_or(|limit| self.nodes.count(TaskStatus::Running) < limit)
    }

    fn cancels_ready_tasks(&self) -> bool {
        self.has_stopped || self.has_no_executor
    }

    /// Takes a task that is ready. It counts as running from now on.
    #[inline]
    pub(super) fn take_ready(&mut self) -> Option<Taken> {
        let Reverse(key) = self.has_task_to_take().then(|| self.ready.pop())??;
        self.nodes.set_status(key, TaskStatus::Running);
        self.shrink_ready();
        let work = self.nodes[key].work.take().expect("a task that is ready has its work");
        Some(Taken { key, work, name: self.names.get(&key).cloned() })
    }

    #[inline]
    fn shrink_ready(&mut self) {
        if self.ready.is_empty() {
            self.ready.shrink_to(KEPT_READY);
        }
    }

    /// Takes back a task that its runner has not begun. If that runner `is_cancelled`, so is the task.
    pub(super) fn give_back(&mut self, Taken { key, work, .. }: Taken, is_cancelled: bool) {
        self.nodes[key].work = Some(work);
        if is_cancelled { self.end(key, TaskStatus::Cancelled, None) } else { self.make_ready(key) }
    }

    #[inline]
    pub(super) fn end(&mut self, key: Key, status: TaskStatus, error: Option<TaskError>) {
        if status != TaskStatus::Done {
            self.add_to_report(key, status, error);
        }
        self.nodes.set_status(key, status);
        let node = &mut self.nodes[key];
        node.predecessors = Keys::new();
        let (work, successors, is_held) = (node.work.take(), std::mem::take(&mut node.successors), node.is_held);
        if node.is_awaited {
            self.awaited.push(key);
        }
        self.abandon(work);
        self.release(successors, status == TaskStatus::Done);
        if !is_held {
            self.free(key);
        }
    }

    #[cold]
    fn add_to_report(&mut self, key: Key, status: TaskStatus, error: Option<TaskError>) {
        let id = self.id(key);
        if self.nodes[key].status() == TaskStatus::Created {
            return;
        }
        match (status, error) {
            (TaskStatus::Skipped, _) => self.report.skipped.push(id),
            (_, Some(error)) => self.report.failed.push((id, error)),
            (_, None) => self.report.cancelled.push(id),
        }
        self.report.names.ended.extend(self.names.get(&key).map(|name| (id, name.clone())));
        if status == TaskStatus::Failed && self.stops_at_failure && !std::mem::replace(&mut self.has_stopped, true) {
            self.runners.cancel_all();
        }
    }

    /// Notes that the last handle of a task has gone.
    pub(super) fn let_go(&mut self, key: Key) {
        if let Some(node) = self.nodes.get_mut(key) {
            node.is_held = false;
            if node.status().is_final() {
                self.free(key);
            }
        }
    }

    fn free(&mut self, key: Key) {
        self.nodes.remove(key);
        self.names.remove(&key);
    }

    #[inline]
    fn abandon(&mut self, work: Option<Arc<dyn Work>>) {
        if let Some(work) = work {
            self.abandoned.push(work);
        }
    }

    #[inline]
    fn release(&mut self, successors: Keys, went_well: bool) {
        if !successors.is_empty() {
            self.releases.push((successors.into_iter(), went_well));
        }
    }

    /// Ends one task that has been cancelled, and tells about `most` successors of their predecessors' ends.
    pub(super) fn pass_on(&mut self, mut most: usize) {
        let refused =
            |state: &mut Self| state.cancels_ready_tasks().then(|| state.ready.pop())?.map(|Reverse(key)| key);
        if let Some(key) = self.nodes.next_cancelled().or_else(|| refused(self)) {
            self.end(key, TaskStatus::Cancelled, None);
            self.shrink_ready();
        }
        while most > 0
            && let Some((successors, went_well)) = self.releases.front_mut()
        {
            let went_well = *went_well;
            let next = successors.next();
            if successors.len() == 0 {
                self.releases.pop();
            }
            if let Some(key) = next
                && let Some(node) = self.nodes.get_mut(key)
            {
                node.waits_for -= 1;
                node.is_doomed |= !went_well;
                self.review(key);
            }
            most -= 1;
        }
    }

    pub(super) fn take_abandoned(&mut self) -> Option<Arc<dyn Work>> {
        self.abandoned.pop()
    }

    /// Takes the waker of one whose task has ended, or of one who waits for the graph if that is at rest.
    pub(super) fn take_watcher(&mut self) -> Option<StoredWaker> {
        let task = self.awaited.front_mut().copied();
        if task.is_none() && !self.is_at_rest() {
            return None;
        }
        let found = self.watchers.first_in((task, 0)..=(task, u64::MAX)).map(|(key, ())| key);
        if found.is_none() {
            self.awaited.pop();
        }
        Some(self.watchers.remove(found?)?.waker)
    }

    /// Whether a call of `pass_on` or of a `take_` method has something to do that no runner will.
    #[inline]
    pub(super) fn has_more_to_do(&self) -> bool {
        self.has_more_to_pass_on()
            || self.runners.has_more_to_cancel()
            || !self.awaited.is_empty()
            || (!self.watchers.is_empty() && self.is_at_rest() && self.watchers.first_in(..=(None, u64::MAX)).is_some())
    }

    #[inline]
    fn has_more_to_pass_on(&self) -> bool {
        !self.releases.is_empty()
            || !self.abandoned.is_empty()
            || (self.cancels_ready_tasks() && !self.ready.is_empty())
            || self.nodes.next_cancelled().is_some()
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.nodes.count(TaskStatus::Running) == 0 && self.ready.is_empty() && !self.has_more_to_pass_on()
    }

    /// Takes the report of a graph that is at rest. A failure that has stopped it is then forgotten.
    pub(super) fn take_report(&mut self) -> Incomplete {
        self.has_stopped = false;
        std::mem::take(&mut self.report)
    }
}
