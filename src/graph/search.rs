//! Finding the cycle that an edge would close.
//!
//! It searches from both ends in step, and stops when either search runs out. So an edge costs as much as the smaller
//! side, and a chain costs the same whichever end it is built from.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::state::{GraphState, Key, Node};

struct Search<'a> {
    state: &'a GraphState,
    neighbours: fn(&Node) -> &[Key],
    came_from: HashMap<Key, Option<Key>>,
    /// Each task on the way, and its neighbours that have not been tried.
    way: Vec<(Key, &'a [Key])>,
}

impl<'a> Search<'a> {
    fn new(state: &'a GraphState, start: Key, neighbours: fn(&Node) -> &[Key]) -> Self {
        let way = vec![(start, state.node(start).map_or(&[][..], neighbours))];
        Self { state, neighbours, came_from: HashMap::from([(start, None)]), way }
    }

    /// Tries one edge, and gives its far end. `None` once there is none left.
    fn step(&mut self) -> Option<Key> {
        loop {
            let (from, untried) = self.way.last_mut()?;
            let Some(&next) = untried.split_off_first() else {
                self.way.pop();
                continue;
            };
            if let (Some(node), Entry::Vacant(entry)) = (self.state.node(next), self.came_from.entry(next)) {
                entry.insert(Some(*from));
                self.way.push((next, (self.neighbours)(node)));
            }
            return Some(next);
        }
    }

    fn way_back_from(&self, end: Key) -> impl Iterator<Item = Key> {
        std::iter::successors(Some(end), |key| self.came_from[key])
    }
}

impl GraphState {
    /// Finds whether `last` waits for `first`, directly or not. The path is `first`, then `last`, and on through what
    /// each waits for.
    #[inline]
    pub(super) fn way_between(&self, first: Key, last: Key) -> Option<Vec<Key>> {
        if first == last {
            return Some(vec![first]);
        }
        if self.node(first)?.successors.is_empty() || self.node(last)?.predecessors.is_empty() {
            return None;
        }
        let mut forward = Search::new(self, first, |node| &node.successors);
        let mut backward = Search::new(self, last, |node| &node.predecessors);
        let mut way: Vec<_> = loop {
            if forward.step()? == last {
                break forward.way_back_from(last).collect();
            }
            if backward.step()? == first {
                break backward.way_back_from(first).collect::<Vec<_>>().into_iter().rev().collect();
            }
        };
        way.rotate_right(1);
        Some(way)
    }
}
