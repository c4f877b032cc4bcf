//! The items that are older than those in an actor's local queue, in order of arrival.

use std::any::Any;
use std::collections::BTreeMap;

use super::{Item, Key, SystemMessage};
use crate::util::Fifo;

pub(super) struct SaveQueue<M> {
    /// What scans have passed over, by place in the order of arrival.
    passed: BTreeMap<u64, Item<M>>,
    /// The places of those that can be looked for by key.
    places: BTreeMap<Key, u64>,
    last_place: u64,
    /// The scan in progress has looked at the items up to this place.
    scanned_up_to: u64,
    pub(super) collected: Collected<M>,
}

/// What has been taken from the shared queue, and not yet looked at.
pub(super) struct Collected<M> {
    /// These came before any of the `items`.
    pub(super) early: Fifo<Box<SystemMessage>>,
    pub(super) items: Fifo<Item<M>>,
}

impl<M> Collected<M> {
    pub(super) fn pop(&mut self) -> Option<Item<M>> {
        self.early.pop().map(Item::SystemMessage).or_else(|| self.items.pop())
    }
}

pub(super) trait AnySaveQueue: Any {
    fn len(&self) -> usize;

    fn is_empty(&self) -> bool;

    /// Begins a new scan, at the oldest item.
    fn rewind(&mut self);
}

impl<M> SaveQueue<M> {
    pub(super) fn new() -> Self {
        let collected = Collected { early: Fifo::default(), items: Fifo::default() };
        Self { passed: BTreeMap::new(), places: BTreeMap::new(), last_place: 0, scanned_up_to: 0, collected }
    }

    /// Has the scan in progress go on at the item with `key`, or else at the first that no scan has passed over.
    pub(super) fn skip_to(&mut self, key: &Key) {
        self.scanned_up_to = self.places.get(key).map_or(self.last_place, |place| place - 1);
    }

    /// Takes out the next item that an earlier scan has passed over, and gives its place.
    pub(super) fn next_seen(&mut self) -> Option<(u64, Item<M>)> {
        let (&place, _) = self.passed.range(self.scanned_up_to + 1..).next()?;
        self.scanned_up_to = place;
        self.passed.remove_entry(&place)
    }

    /// Keeps `item` for a later scan, at the `place` that it had, or else behind the others.
    pub(super) fn pass_over(&mut self, place: Option<u64>, item: Item<M>) {
        let place = place.unwrap_or_else(|| {
            self.last_place += 1;
            self.places.extend(item.key().map(|key| (key, self.last_place)));
            self.last_place
        });
        self.scanned_up_to = place;
        self.passed.insert(place, item);
    }

    /// Forgets an item from `next_seen` that will not come back.
    pub(super) fn forget(&mut self, item: &Item<M>) {
        if let Some(key) = item.key() {
            self.places.remove(&key);
        }
    }
}

impl<M: 'static> AnySaveQueue for SaveQueue<M> {
    fn len(&self) -> usize {
        self.passed.len() + self.collected.early.len() + self.collected.items.len()
    }

    fn is_empty(&self) -> bool {
        self.passed.is_empty() && self.collected.early.is_empty() && self.collected.items.is_empty()
    }

    fn rewind(&mut self) {
        self.scanned_up_to = 0;
    }
}
