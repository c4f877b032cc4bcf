//! Adding an edge, which keeps the tasks in a topological order or finds the cycle that it would close.
//!
//! An edge that leads to a higher rank needs nothing more. For any other, either the task and what follows it must move up, or
//! the predecessor and what precedes it must move down. Both are searched in step, each only as far as the ranks between the
//! two ends, and the side that is finished first moves.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};

use super::nodes::{Key, Keys, Node, Nodes, RANK_GAP};

/// A repeat of one of a task's latest edges is not stored. Others are, and count and are released twice.
const RECENT_EDGES: usize = 8;

impl Nodes {
    /// Makes `task` wait for `predecessor`, both of which are unfinished. An error is the cycle: `task`, then `predecessor`,
    /// and on through what each waits for.
    #[inline]
    pub(super) fn add_edge(&mut self, task: Key, predecessor: Key) -> Result<(), Vec<Key>> {
        let node = &self[task];
        if node.predecessors.iter().rev().take(RECENT_EDGES).any(|&key| key == predecessor) {
            return Ok(());
        }
        if self[predecessor].rank >= node.rank {
            self.reorder(task, predecessor)?;
        }
        self[task].waits_for += 1;
        self.list(task, predecessor, |node| &mut node.predecessors);
        self.list(predecessor, task, |node| &mut node.successors);
        Ok(())
    }

    /// Adds to one of a task's lists.
    #[inline(always)]
    fn list(&mut self, owner: Key, entry: Key, of: fn(&mut Node) -> &mut Keys) {
        if of(&mut self[owner]).len() >= 2 * RECENT_EDGES {
            self.prune(owner, entry, of);
        }
        of(&mut self[owner]).push(entry);
    }

    /// Looks at two entries of a long list, and removes those whose tasks are gone. So those stay at about half of it, at most.
    #[inline(never)]
    fn prune(&mut self, owner: Key, seed: Key, of: fn(&mut Node) -> &mut Keys) {
        let mut random = fastrand::Rng::with_seed(seed.serial.into());
        for _ in 0..2 {
            let keys = of(&mut self[owner]);
            let index = random.usize(..keys.len());
            let key = keys[index];
            if self.get(key).is_none() {
                of(&mut self[owner]).swap_remove(index);
            }
        }
    }

    #[inline(never)]
    fn reorder(&mut self, task: Key, predecessor: Key) -> Result<(), Vec<Key>> {
        if task == predecessor {
            return Err(vec![task]);
        }
        if self[task].successors.is_empty() {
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
        let mut up = Search::new(self, task, predecessor, 1, |node| &node.successors);
        let mut down = Search::new(self, predecessor, task, -1, |node| &node.predecessors);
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
    neighbours: fn(&Node) -> &[Key],
    came_from: HashMap<Key, Option<Key>>,
    /// What has been reached, and is not known to have to move.
    frontier: BinaryHeap<Reverse<(i64, Key)>>,
    moving: Vec<Key>,
    /// The neighbours of the last of `moving` that have not been tried.
    untried: &'a [Key],
}

enum Step {
    Going,
    /// All that must move has been found, and fits past the other end with so much between any two.
    Done {
        gap: i64,
    },
    Cycle,
}

impl<'a> Search<'a> {
    fn new(nodes: &'a Nodes, start: Key, other_end: Key, sign: i64, neighbours: fn(&Node) -> &[Key]) -> Self {
        let came_from = HashMap::from([(start, None)]);
        let untried = neighbours(&nodes[start]);
        Self {
            nodes,
            other_end,
            sign,
            neighbours,
            came_from,
            frontier: BinaryHeap::new(),
            moving: vec![start],
            untried,
        }
    }

    fn rank(&self, key: Key) -> i64 {
        self.sign * self.nodes[key].rank
    }

    /// Tries one edge, or takes one task off the frontier.
    fn step(&mut self) -> Step {
        if let Some(&next) = self.untried.split_off_first() {
            let is_unfinished = self.nodes.get(next).is_some_and(|node| !self.nodes.status_of(node).is_final());
            if is_unfinished && let Entry::Vacant(entry) = self.came_from.entry(next) {
                entry.insert(self.moving.last().copied());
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
        self.untried = (self.neighbours)(&self.nodes[next]);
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
