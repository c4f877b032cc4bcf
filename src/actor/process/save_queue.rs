//! The items that are older than those in an actor's local queue, in order of arrival.

use std::any::Any;
use std::collections::VecDeque;

use super::Item;
use crate::util::{Fifo, shrink_if_sparse};

pub(super) struct SaveQueue<M> {
    /// What the scan in progress has passed over.
    pub(super) passed: Fifo<Item<M>>,
    /// What earlier scans did.
    set_aside: VecDeque<Fifo<Item<M>>>,
    /// What has been taken from the shared queue, and not yet looked at.
    pub(super) collected: Fifo<Item<M>>,
}

pub(super) trait AnySaveQueue: Any {
    fn len(&self) -> usize;

    fn is_empty(&self) -> bool;

    /// Begins a new scan, at the oldest item.
    fn rewind(&mut self);
}

impl<M> SaveQueue<M> {
    pub(super) fn new() -> Self {
        Self { passed: Fifo::default(), set_aside: VecDeque::new(), collected: Fifo::default() }
    }

    /// The next item that an earlier scan has passed over.
    pub(super) fn next_seen(&mut self) -> Option<Item<M>> {
        let item = self.set_aside.front_mut()?.pop();
        self.set_aside.pop_front_if(|run| run.is_empty());
        shrink_if_sparse(&mut self.set_aside);
        item
    }
}

impl<M: 'static> AnySaveQueue for SaveQueue<M> {
    fn len(&self) -> usize {
        self.set_aside.iter().chain([&self.passed, &self.collected]).map(Fifo::len).sum()
    }

    fn is_empty(&self) -> bool {
        self.passed.is_empty() && self.set_aside.is_empty() && self.collected.is_empty()
    }

    fn rewind(&mut self) {
        if !self.passed.is_empty() {
            self.set_aside.push_front(std::mem::take(&mut self.passed));
        }
    }
}
