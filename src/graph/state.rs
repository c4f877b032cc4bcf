//! The tasks and their edges, and every transition. It runs no user code, and one lock guards all of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::runner::Runner;
use super::task::Work;
use super::{GraphError, Incomplete, TaskError, TaskId, TaskStatus};
use crate::kernel::ext::{ExitInfo, RemoteFiber, RemoteHandle};
use crate::util::{Fifo, Slot, Table, WaitList};

/// A repeat of one of a task's latest edges is not stored. Others are, and count and are released twice.
const RECENT_EDGES: usize = 8;
/// How much room the queue of ready tasks keeps after a burst.
const KEPT_READY: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) serial: u32,
    slot: Slot,
}

type Keys = SmallVec<[Key; 2]>;

pub(super) struct Node {
    serial: u32,
    /// How many edges into it have yet to be released.
    waits_for: u32,
    pub(super) status: TaskStatus,
    /// Whether the task will be skipped when it is started.
    is_doomed: bool,
    is_held: bool,
    work: Option<Arc<dyn Work>>,
    site: &'static Location<'static>,
    /// Either list may name tasks that are gone.
    pub(super) predecessors: Keys,
    pub(super) successors: Keys,
}

#[derive(Default)]
pub(super) struct GraphState {
    pub(super) number: u32,
    nodes: Table<Node>,
    last_serial: u32,
    pub(super) names: BTreeMap<Key, String>,
    /// The earliest created goes first, which keeps the tasks in progress close together in memory.
    ready: BinaryHeap<Reverse<Key>>,
    /// Successors that have yet to hear of a task's end, and whether it went well.
    releases: Fifo<(Keys, bool)>,
    /// Work that will never run, to be dropped outside the lock.
    abandoned: Fifo<Arc<dyn Work>>,
    pub(super) runners: Table<Runner>,
    /// Those that will take more tasks in their next turn, so that their cores need no other.
    pub(super) taking: Vec<Slot>,
    /// Where, and as whom, the graph can report a failure.
    pub(super) last_runner: Option<(RemoteHandle, ExitInfo)>,
    running: usize,
    waiting: usize,
    pub(super) has_requested_worker: bool,
    /// Whether the graph's executors are gone, so that a task that is ready is cancelled.
    pub(super) has_no_executor: bool,
    pub(super) report: Incomplete,
    pub(super) watchers: WaitList,
    pub(super) last_watcher: u64,
}

pub(super) struct Starting {
    pub(super) work: Arc<dyn Work>,
    pub(super) site: &'static Location<'static>,
    pub(super) name: Option<String>,
}

impl GraphState {
    pub(super) fn id(&self, key: Key) -> TaskId {
        TaskId { graph: self.number, key }
    }

    pub(super) fn node(&self, key: Key) -> Option<&Node> {
        self.nodes.get(key.slot).filter(|node| node.serial == key.serial)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = (Key, &Node)> {
        self.nodes.iter().map(|(slot, node)| (Key { serial: node.serial, slot }, node))
    }

    pub(super) fn known(&self, task: TaskId) -> Result<&Node, GraphError> {
        self.node(task.key).filter(|_| task.graph == self.number).ok_or(GraphError::Unknown(task))
    }

    fn unstarted(&mut self, task: TaskId) -> Result<&mut Node, GraphError> {
        match self.known(task)?.status {
            TaskStatus::Created => Ok(&mut self.nodes[task.key.slot]),
            _ => Err(GraphError::AlreadyStarted(task)),
        }
    }

    pub(super) fn create<W: Work + 'static>(
        &mut self,
        site: &'static Location<'static>,
        work: impl FnOnce(TaskId) -> Arc<W>,
    ) -> Arc<W> {
        self.last_serial = self.last_serial.wrapping_add(1);
        let (serial, status, (predecessors, successors)) = (self.last_serial, TaskStatus::Created, Default::default());
        let node = Node {
            serial,
            waits_for: 0,
            status,
            is_doomed: false,
            is_held: true,
            work: None,
            site,
            predecessors,
            successors,
        };
        let slot = self.nodes.insert(node);
        let work = work(self.id(Key { serial, slot }));
        self.nodes[slot].work = Some(work.clone());
        work
    }

    pub(super) fn add_edge(&mut self, task: TaskId, predecessor: TaskId) -> Result<(), GraphError> {
        let before = self.known(predecessor)?.status;
        let node = self.unstarted(task)?;
        node.is_doomed |= before.is_final() && before != TaskStatus::Done;
        if before.is_final() || node.predecessors.iter().rev().take(RECENT_EDGES).any(|&key| key == predecessor.key) {
            return Ok(());
        }
        if let Some(cycle) = self.way_between(task.key, predecessor.key) {
            return Err(GraphError::Cycle(cycle.into_iter().map(|key| self.id(key)).collect()));
        }
        self.nodes[task.key.slot].waits_for += 1;
        self.list(task.key, predecessor.key, |node| &mut node.predecessors);
        self.list(predecessor.key, task.key, |node| &mut node.successors);
        Ok(())
    }

    /// Adds to one of a task's lists, and clears out the tasks that are gone instead of growing it.
    #[inline(always)]
    fn list(&mut self, owner: Key, entry: Key, of: fn(&mut Node) -> &mut Keys) {
        let keys = of(&mut self.nodes[owner.slot]);
        if keys.len() < keys.capacity() {
            return keys.push(entry);
        }
        let mut keys = std::mem::take(keys);
        keys.retain(|&mut key| self.node(key).is_some());
        keys.reserve(keys.len());
        keys.push(entry);
        *of(&mut self.nodes[owner.slot]) = keys;
    }

    pub(super) fn start(&mut self, task: TaskId) -> Result<(), GraphError> {
        self.unstarted(task)?.status = TaskStatus::Waiting;
        self.waiting += 1;
        self.review(task.key);
        Ok(())
    }

    pub(super) fn discard(&mut self, task: TaskId) -> Result<(), GraphError> {
        self.unstarted(task)?;
        let node = self.nodes.remove(task.key.slot);
        self.names.remove(&task.key);
        self.abandon(node.work);
        self.release(node.successors, true);
        Ok(())
    }

    /// Moves a started task on, if it has nothing more to wait for.
    fn review(&mut self, key: Key) {
        let node = &mut self.nodes[key.slot];
        if node.status != TaskStatus::Waiting || (node.waits_for > 0 && !node.is_doomed) {
            return;
        }
        self.waiting -= 1;
        if node.is_doomed {
            return self.end(key, TaskStatus::Skipped, None);
        }
        node.status = TaskStatus::Ready;
        self.ready.push(Reverse(key));
    }

    /// Takes tasks that are ready. They count as running from now on.
    pub(super) fn take_ready(&mut self, most: usize, batch: &mut Vec<Starting>) {
        let count = most.min(self.ready.len());
        self.running += count;
        for Reverse(key) in std::iter::from_fn(|| self.ready.pop()).take(count) {
            let node = &mut self.nodes[key.slot];
            node.status = TaskStatus::Running;
            let work = node.work.take().expect("a task is ready once");
            batch.push(Starting { work, site: node.site, name: self.names.get(&key).cloned() });
        }
        if self.ready.is_empty() {
            self.ready.shrink_to(KEPT_READY);
        }
    }

    /// Whether a core must be called, which the caller then does.
    pub(super) fn should_request_worker(&mut self) -> bool {
        !self.ready.is_empty() && !self.has_no_executor && !std::mem::replace(&mut self.has_requested_worker, true)
    }

    pub(super) fn end(&mut self, key: Key, status: TaskStatus, error: Option<TaskError>) {
        let id = self.id(key);
        let node = &mut self.nodes[key.slot];
        let was_started = node.status != TaskStatus::Created;
        self.running -= usize::from(std::mem::replace(&mut node.status, status) == TaskStatus::Running);
        node.predecessors = Keys::new();
        let work = node.work.take();
        let successors = std::mem::take(&mut node.successors);
        match (status, error) {
            (TaskStatus::Done, _) => {}
            (TaskStatus::Skipped, _) => self.report.skipped.push(id),
            (_, Some(error)) => self.report.failed.push((id, error)),
            (_, None) if was_started => self.report.cancelled.push(id),
            (_, None) => {}
        }
        if status != TaskStatus::Done && was_started {
            self.report.names.extend(self.names.get(&key).map(|name| (id, name.clone())));
        }
        self.abandon(work);
        self.release(successors, status == TaskStatus::Done);
        self.free_if_unused(key);
    }

    /// Notes that the last handle of a task has gone.
    pub(super) fn let_go(&mut self, key: Key) {
        if self.node(key).is_some() {
            self.nodes[key.slot].is_held = false;
            self.free_if_unused(key);
        }
    }

    fn free_if_unused(&mut self, key: Key) {
        if !self.nodes[key.slot].is_held && self.nodes[key.slot].status.is_final() {
            self.nodes.remove(key.slot);
            self.names.remove(&key);
        }
    }

    fn abandon(&mut self, work: Option<Arc<dyn Work>>) {
        if let Some(work) = work {
            self.abandoned.push(work);
        }
    }

    fn release(&mut self, successors: Keys, went_well: bool) {
        if !successors.is_empty() {
            self.releases.push((successors, went_well));
        }
    }

    /// Tells up to `most` successors of their predecessors' ends.
    pub(super) fn pass_on(&mut self, most: usize) {
        if let Some(Reverse(key)) = self.has_no_executor.then(|| self.ready.pop()).flatten() {
            self.end(key, TaskStatus::Cancelled, None);
        }
        for _ in 0..most {
            let Some((successors, went_well)) = self.releases.front_mut() else { break };
            let next = successors.pop();
            let went_well = *went_well;
            if successors.is_empty() {
                self.releases.pop();
            }
            if let Some(key) = next.filter(|&key| self.node(key).is_some()) {
                let node = &mut self.nodes[key.slot];
                node.waits_for -= 1;
                node.is_doomed |= !went_well;
                self.review(key);
            }
        }
    }

    pub(super) fn take_abandoned(&mut self) -> Option<Arc<dyn Work>> {
        self.abandoned.pop()
    }

    pub(super) fn has_more_to_pass_on(&self) -> bool {
        !self.releases.is_empty() || !self.abandoned.is_empty() || (self.has_no_executor && !self.ready.is_empty())
    }

    pub(super) fn has_consequences(&self) -> bool {
        self.has_more_to_pass_on()
            || !self.watchers.is_empty()
            || (!self.ready.is_empty() && !self.has_requested_worker)
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.running == 0 && self.ready.is_empty() && !self.has_more_to_pass_on()
    }

    /// Ends every unfinished task that is not running, and gives the runners of those that are.
    pub(super) fn cancel(&mut self) -> Vec<RemoteFiber> {
        let is_idle = |node: &Node| !node.status.is_final() && node.status != TaskStatus::Running;
        let idle: Vec<_> = self.keys().filter(|(_, node)| is_idle(node)).map(|(key, _)| key).collect();
        self.ready = BinaryHeap::new();
        self.waiting = 0;
        for key in idle {
            self.end(key, TaskStatus::Cancelled, None);
        }
        let runners: Vec<_> = self.runners.iter().map(|(slot, runner)| (slot, runner.fiber.clone())).collect();
        for &(slot, _) in &runners {
            self.runners[slot].is_cancelled = true;
        }
        self.taking.clear();
        runners.into_iter().map(|(_, fiber)| fiber).collect()
    }

    /// Takes the report of a graph that is at rest.
    pub(super) fn take_report(&mut self) -> Incomplete {
        let mut report = std::mem::take(&mut self.report);
        let stuck = self.keys().filter(|(_, node)| node.status == TaskStatus::Waiting).take(self.waiting);
        report.stuck = stuck.map(|(key, _)| self.id(key)).collect();
        report.names.extend(report.stuck.iter().filter_map(|&id| Some((id, self.names.get(&id.key)?.clone()))));
        report
    }
}
