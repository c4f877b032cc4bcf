//! Adding an edge, which keeps the tasks in a topological order or finds the cycle that it would close.
//!
//! An edge that leads to a higher rank needs nothing more. For any other, either the task and what follows it must move up, or
//! the predecessor and what precedes it must move down. Both are searched in step, each only as far as the ranks between the
//! two ends, and the side that is finished first moves.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};

use super::nodes::{Nodes, RANK_GAP};
use super::page::{Key, Word};
use super::state::GraphState;
use super::{GraphError, TaskId, TaskStatus};

/// A repeat of one of a task's latest edges is not stored. Others are, and count and are released twice.
const RECENT_EDGES: usize = 8;
/// A list of edges is pruned as it grows past this.
const LONG: usize = 2 * RECENT_EDGES;

impl GraphState {
    /// Makes an unstarted task wait for `predecessor`.
    #[inline(always)]
    pub(super) fn add_edge(&mut self, task: TaskId, predecessor: TaskId) -> Result<(), GraphError> {
        let (before, after) = (self.find(predecessor)?, self.find_unstarted(task)?);
        let status = before.status();
        if status.is_final() {
            self.nodes[task.key].is_doomed |= status != TaskStatus::Done;
            return Ok(());
        }
        let edges = after.plan.predecessors.as_slice();
        if edges[edges.len().saturating_sub(RECENT_EDGES)..].contains(&predecessor.key) {
            return Ok(());
        }
        if before.plan.rank >= after.plan.rank {
            return self.add_edge_against_the_order(task, predecessor);
        }
        if after.node.word().waits_for() == Word::MOST_EDGES {
            return Err(GraphError::TooManyEdges(task));
        }
        // The edge is counted first, since a runner may release it as soon as it is listed.
        after.node.add_wait();
        if !before.node.add_successor(task.key, |list| self.nodes.prune(list, task.key)) {
            after.node.release();
            return Ok(());
        }
        if edges.len() >= LONG {
            self.nodes.prune_predecessors(task.key, predecessor.key);
        }
        self.nodes[task.key].predecessors.push(predecessor.key);
        Ok(())
    }

    #[inline(never)]
    fn add_edge_against_the_order(&mut self, task: TaskId, predecessor: TaskId) -> Result<(), GraphError> {
        let reordered = self.nodes.reorder(task.key, predecessor.key);
        reordered.map_err(|cycle| GraphError::Cycle(cycle.into_iter().map(|key| self.id(key)).collect()))?;
        self.add_edge(task, predecessor)
    }
}

impl Nodes {
    #[inline(never)]
    fn prune_predecessors(&mut self, task: Key, seed: Key) {
        // Only an end under the lock frees the list.
        self.node(task).require_lock();
        let mut list = std::mem::take(&mut self[task].predecessors).into_vec();
        self.prune(&mut list, seed);
        self[task].predecessors = list.into();
    }

    /// Looks at two entries of a long list, and removes those whose tasks are gone. So those stay at about half of it, at most.
    fn prune(&self, list: &mut Vec<Key>, seed: Key) {
        if list.len() >= LONG {
            let mut random = fastrand::Rng::with_seed(seed.serial().into());
            for _ in 0..2 {
                let index = random.usize(..list.len());
                if self.find(list[index]).is_none() {
                    list.swap_remove(index);
                }
            }
        }
    }

    /// Gives `task` a higher rank than `predecessor`. An error is the cycle: `task`, then `predecessor`, and on through what
    /// each waits for.
    fn reorder(&mut self, task: Key, predecessor: Key) -> Result<(), Vec<Key>> {
        if task == predecessor {
            return Err(vec![task]);
        }
        if self.node(task).successor(0).is_none() {
            self[task].rank = self[predecessor].rank + RANK_GAP;
        } else if self[predecessor].predecessors.is_empty() {
            self[predecessor].rank = self[task].rank - RANK_GAP;
        } else {
            for (key, rank) in self.search(task, predecessor)? {
                self[key].rank = rank;
            }
        }
        Ok(())
    }

    /// Gives the new ranks of the side that is quicker to search.
    fn search(&self, task: Key, predecessor: Key) -> Result<Vec<(Key, i64)>, Vec<Key>> {
        let mut up = Search::new(self, task, predecessor, 1, |nodes, key, index| nodes.node(key).successor(index));
        let mut down =
            Search::new(self, predecessor, task, -1, |nodes, key, index| nodes[key].predecessors.get(index).copied());
        let mut cycle = loop {
            match up.step() {
                Step::Going => {}
                Step::Done { gap } => return Ok(up.new_ranks(gap)),
                Step::Cycle => break up.way_back(),
            }
            match down.step() {
                Step::Going => {}
                Step::Done { gap } => return Ok(down.new_ranks(gap)),
                Step::Cycle => break down.way_back().into_iter().rev().collect(),
            }
        };
        cycle.rotate_right(1);
        Err(cycle)
    }
}

/// Finds what must move past `other_end`, in the order of its ranks. Going down, every rank is negated.
struct Search<'a> {
    nodes: &'a Nodes,
    other_end: Key,
    sign: i64,
    neighbour: Neighbour,
    came_from: HashMap<Key, Option<Key>>,
    /// What has been reached, and is not known to have to move.
    frontier: BinaryHeap<Reverse<(i64, Key)>>,
    moving: Vec<Key>,
    /// How many neighbours of the last of `moving` have been tried.
    tried: usize,
}

/// Gives one of a task's neighbours on one side, by its index.
type Neighbour = fn(&Nodes, Key, usize) -> Option<Key>;

enum Step {
    Going,
    /// All that must move has been found, and fits past the other end with so much between any two.
    Done {
        gap: i64,
    },
    Cycle,
}

impl<'a> Search<'a> {
    fn new(nodes: &'a Nodes, start: Key, other_end: Key, sign: i64, neighbour: Neighbour) -> Self {
        let came_from = HashMap::from([(start, None)]);
        Self {
            nodes,
            other_end,
            sign,
            neighbour,
            came_from,
            frontier: BinaryHeap::new(),
            moving: vec![start],
            tried: 0,
        }
    }

    fn rank(&self, key: Key) -> i64 {
        self.sign * self.nodes[key].rank
    }

    /// Tries one edge, or takes one task off the frontier.
    fn step(&mut self) -> Step {
        let last = self.moving[self.moving.len() - 1];
        if let Some(next) = (self.neighbour)(self.nodes, last, self.tried) {
            self.tried += 1;
            if self.nodes.find_live(next).is_some()
                && let Entry::Vacant(entry) = self.came_from.entry(next)
            {
                entry.insert(Some(last));
                self.frontier.push(Reverse((self.rank(next), next)));
            }
            return if next == self.other_end { Step::Cycle } else { Step::Going };
        }
        let Some(Reverse((rank, next))) = self.frontier.pop() else { return Step::Done { gap: RANK_GAP } };
        // Asking for room that grows with the square of the count keeps ranks from getting so close that they move again soon.
        let places = self.moving.len() as i64 + 1;
        let gap = (rank - self.rank(self.other_end)) / places;
        if gap >= places.min(RANK_GAP) {
            return Step::Done { gap: gap.min(RANK_GAP) };
        }
        self.moving.push(next);
        self.tried = 0;
        Step::Going
    }

    /// No task moves back, since its other neighbours may be right behind it.
    fn new_ranks(&self, gap: i64) -> Vec<(Key, i64)> {
        let bound = self.rank(self.other_end);
        let ranks = self.moving.iter().zip(1..).map(|(&key, place)| (key, self.rank(key).max(bound + gap * place)));
        ranks.map(|(key, rank)| (key, self.sign * rank)).collect()
    }

    fn way_back(&self) -> Vec<Key> {
        std::iter::successors(Some(self.other_end), |key| self.came_from[key]).collect()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::graph::Graph;

    #[test]
    fn an_edge_past_the_limit_is_refused() {
        let executor = crate::Executor::new();
        let graph = Graph::new(executor.send_spawner());
        let [first, second, task] = [(); 3].map(|()| graph.create(async || Ok(())).id());
        let page = graph.0.state.lock().nodes.page(task.key).unwrap().clone();
        for _ in 1..Word::MOST_EDGES {
            page.node(task.key).add_wait();
        }
        assert_eq!(graph.blocked_by(task, first), Ok(()));
        assert_eq!(graph.blocked_by(task, second), Err(GraphError::TooManyEdges(task)));
        assert_eq!(graph.status(task), Ok(TaskStatus::Created));
    }
}
