//! Every transition of a graph's tasks that is made under its lock. It runs no user code.
//!
//! A change does a bounded amount at once, and leaves its consequences to `pass_on`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::panic::Location;

use super::cell::{Reader, Work};
use super::nodes::{Found, Nodes, Plan};
use super::page::{Key, Keys, Word};
use super::runners::Runners;
use super::{GraphError, Incomplete, TaskError, TaskId, TaskStatus};
use crate::kernel::ext::{ExitInfo, RemoteHandle};
use crate::platform::StoredWaker;
use crate::util::{Fifo, WaitList};

/// How much room the queue of ready tasks keeps after a burst.
const KEPT_READY: usize = 1024;

#[derive(Default)]
pub(super) struct GraphState {
    pub(super) nodes: Nodes,
    /// By status: how many tasks have it, or for one that is final, have ever had it. Runners add their own changes later.
    counts: [usize; TaskStatus::COUNT],
    pub(super) names: BTreeMap<Key, String>,
    /// The earliest created goes first, which keeps the tasks in progress close together in memory.
    ready: BinaryHeap<Reverse<Key>>,
    /// Successors that have yet to hear of a task's end, and whether it went well.
    releases: Fifo<(<Keys as IntoIterator>::IntoIter, bool)>,
    /// Work that will never run, to be dropped outside the lock.
    abandoned: Fifo<Box<dyn Send>>,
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
    pub(super) name: Option<String>,
}

impl GraphState {
    #[inline]
    pub(super) fn id(&self, key: Key) -> TaskId {
        TaskId { graph: self.nodes.graph_number, key }
    }

    #[inline(always)]
    pub(super) fn find(&self, task: TaskId) -> Result<Found<'_>, GraphError> {
        match self.nodes.find(task.key) {
            Some(found) if task.graph == self.nodes.graph_number => Ok(found),
            _ => Err(GraphError::Unknown(task)),
        }
    }

    #[inline(always)]
    pub(super) fn find_unstarted(&self, task: TaskId) -> Result<Found<'_>, GraphError> {
        let found = self.find(task)?;
        if found.status() == TaskStatus::Created { Ok(found) } else { Err(GraphError::AlreadyStarted(task)) }
    }

    pub(super) fn status(&self, task: TaskId) -> Result<TaskStatus, GraphError> {
        self.find(task).map(Found::status)
    }

    #[inline]
    pub(super) fn count(&self, status: TaskStatus) -> usize {
        self.counts[status as usize]
    }

    #[inline]
    pub(super) fn recount(&mut self, tasks: usize, from: TaskStatus, to: TaskStatus) {
        self.counts[from as usize] -= tasks;
        self.counts[to as usize] += tasks;
    }

    #[inline]
    pub(super) fn create<W: Work>(&mut self, work: W, site: &'static Location<'static>) -> Reader<W::Output> {
        self.counts[TaskStatus::Created as usize] += 1;
        let (key, filler) = self.nodes.insert();
        filler.fill(key, work, site)
    }

    /// Returns whether the task has gone further than to wait.
    #[inline]
    pub(super) fn start(&mut self, task: TaskId) -> Result<bool, GraphError> {
        let Found { plan: &Plan { is_doomed, .. }, node, .. } = self.find_unstarted(task)?;
        if is_doomed {
            node.require_lock();
        }
        let status = node.start();
        self.version += 1;
        self.recount(1, TaskStatus::Created, status);
        if is_doomed {
            self.end(task.key, TaskStatus::Skipped, None);
        } else if status == TaskStatus::Ready {
            self.ready.push(Reverse(task.key));
        }
        Ok(is_doomed || status == TaskStatus::Ready)
    }

    pub(super) fn discard(&mut self, task: TaskId) -> Result<(), GraphError> {
        self.find_unstarted(task)?;
        self.version += 1;
        self.counts[TaskStatus::Created as usize] -= 1;
        self.nodes.forget(task.key);
        self.names.remove(&task.key);
        let (word, successors) = self.nodes.node(task.key).end(TaskStatus::Cancelled);
        self.release(successors, true);
        self.clean_up(task.key, word);
        Ok(())
    }

    /// Has every unfinished task end as cancelled.
    pub(super) fn cancel(&mut self) {
        self.version += 1;
        self.ready = BinaryHeap::new();
        self.nodes.cancel_all();
        self.runners.cancel_all();
    }

    /// Whether a task is ready, and may run now.
    #[inline]
    pub(super) fn has_task_to_take(&self) -> bool {
        !self.ready.is_empty()
            && !self.cancels_ready_tasks()
            && self.limit.is_none_or(|limit| self.count(TaskStatus::Running) < limit)
    }

    fn cancels_ready_tasks(&self) -> bool {
        self.has_stopped || self.has_no_executor
    }

    /// Takes a task that is ready. It counts as running from now on.
    #[inline]
    pub(super) fn take_ready(&mut self) -> Option<Taken> {
        let Reverse(key) = self.has_task_to_take().then(|| self.ready.pop())??;
        self.nodes.node(key).set_status(TaskStatus::Running);
        self.recount(1, TaskStatus::Ready, TaskStatus::Running);
        self.shrink_ready();
        Some(Taken { key, name: self.names.get(&key).cloned() })
    }

    #[inline]
    fn shrink_ready(&mut self) {
        if self.ready.is_empty() {
            self.ready.shrink_to(KEPT_READY);
        }
    }

    /// Takes back a task that its runner has not begun.
    pub(super) fn give_back(&mut self, key: Key) {
        if self.nodes.find_live(key).is_none() {
            return self.end(key, TaskStatus::Cancelled, None);
        }
        self.nodes.node(key).set_status(TaskStatus::Ready);
        self.recount(1, TaskStatus::Running, TaskStatus::Ready);
        self.ready.push(Reverse(key));
    }

    /// Ends a task that no runner can take or end meanwhile.
    #[inline]
    pub(super) fn end(&mut self, key: Key, status: TaskStatus, error: Option<TaskError>) {
        let (word, successors) = self.nodes.node(key).end(status);
        self.recount(1, word.status(), status);
        if status != TaskStatus::Done && word.status() != TaskStatus::Created {
            self.add_to_report(key, status, error);
        }
        self.release(successors, status == TaskStatus::Done);
        self.clean_up(key, word);
    }

    /// Lets go of all that a task which has ended no longer needs.
    #[inline]
    fn clean_up(&mut self, key: Key, word: Word) {
        let plan = &mut self.nodes[key];
        plan.predecessors = Keys::new();
        if plan.is_awaited {
            self.awaited.push(key);
        }
        if let Some(work) = self.nodes.node(key).cell().abandon() {
            self.abandoned.push(work);
        }
        if !word.is_held() {
            self.free(key);
        }
    }

    #[cold]
    fn add_to_report(&mut self, key: Key, status: TaskStatus, error: Option<TaskError>) {
        let id = self.id(key);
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
        if self.nodes.node(key).let_go().status().is_final() {
            self.free(key);
        }
    }

    pub(super) fn free(&mut self, key: Key) {
        self.nodes.remove(key);
        self.names.remove(&key);
    }

    /// Has `successors` hear of a predecessor's end.
    #[inline]
    pub(super) fn release(&mut self, successors: Keys, went_well: bool) {
        if !successors.is_empty() {
            self.releases.push((successors.into_iter(), went_well));
        }
    }

    /// Ends one task that has been cancelled, and tells about `most` successors of their predecessors' ends.
    pub(super) fn pass_on(&mut self, mut most: usize) {
        if let Some(key) = self.nodes.take_cancelled() {
            // One that has begun is its runner's to end.
            if !self.nodes.node(key).require_lock().status().has_begun() {
                self.end(key, TaskStatus::Cancelled, None);
            }
        } else if self.cancels_ready_tasks()
            && let Some(Reverse(key)) = self.ready.pop()
        {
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
            match next.filter(|&key| self.nodes.find_live(key).is_some()) {
                Some(key) if went_well => self.release_edge(key),
                Some(key) => self.doom(key),
                None => {}
            }
            most -= 1;
        }
    }

    #[inline]
    fn release_edge(&mut self, key: Key) {
        if self.nodes.node(key).release() {
            self.recount(1, TaskStatus::Waiting, TaskStatus::Ready);
            self.ready.push(Reverse(key));
        }
    }

    /// Has a task be skipped. The edge that says so is not released, so no runner can take the task.
    fn doom(&mut self, key: Key) {
        self.nodes[key].is_doomed = true;
        if self.nodes.node(key).word().status() == TaskStatus::Waiting {
            self.end(key, TaskStatus::Skipped, None);
        }
    }

    pub(super) fn take_abandoned(&mut self) -> Option<Box<dyn Send>> {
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
            || self.nodes.has_cancelled()
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.count(TaskStatus::Running) == 0 && self.ready.is_empty() && !self.has_more_to_pass_on()
    }

    /// Takes the report of a graph that is at rest. A failure that has stopped it is then forgotten.
    pub(super) fn take_report(&mut self) -> Incomplete {
        self.has_stopped = false;
        std::mem::take(&mut self.report)
    }
}
