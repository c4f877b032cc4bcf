//! Which segment called which. The root stands for the outermost call.

use std::collections::{BTreeMap, BTreeSet};

use crate::util::{Slot, Table};

/// Names a segment for good: unlike a slot, it matches no later one.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) slot: Slot,
    pub(super) serial: u64,
}

pub(super) struct Tree<W> {
    nodes: Table<Node<W>>,
    last_serial: u64,
}

struct Node<W> {
    serial: u64,
    parent: Option<Slot>,
    /// By age.
    children: BTreeMap<u64, Slot>,
    /// Absent while it is polled.
    work: Option<W>,
}

impl<W> Tree<W> {
    /// A tree and its root.
    pub(super) fn new() -> (Self, Key) {
        let mut tree = Self { nodes: Table::default(), last_serial: 0 };
        let root = tree.add(None);
        (tree, root)
    }

    fn add(&mut self, parent: Option<Slot>) -> Key {
        self.last_serial += 1;
        let serial = self.last_serial;
        Key { slot: self.nodes.insert(Node { serial, parent, children: BTreeMap::new(), work: None }), serial }
    }

    pub(super) fn add_under(&mut self, parent: Slot) -> Key {
        let key = self.add(Some(parent));
        self.nodes[parent].children.insert(key.serial, key.slot);
        key
    }

    pub(super) fn key(&self, slot: Slot) -> Key {
        Key { slot, serial: self.nodes[slot].serial }
    }

    pub(super) fn find(&self, key: Key) -> Option<Slot> {
        (self.nodes.get(key.slot)?.serial == key.serial).then_some(key.slot)
    }

    /// Whether `slot` is `top` or lies under it. A segment is younger than its parent, so the climb is usually short.
    pub(super) fn is_within(&self, slot: Slot, top: Key) -> bool {
        self.serials_up_from(slot).find(|&serial| serial <= top.serial) == Some(top.serial)
    }

    /// As `is_within`, for any of the segments with these serials.
    pub(super) fn is_within_any(&self, slot: Slot, tops: &BTreeSet<u64>) -> bool {
        let Some(&oldest) = tops.first() else { return false };
        self.serials_up_from(slot).take_while(|&serial| serial >= oldest).any(|serial| tops.contains(&serial))
    }

    fn serials_up_from(&self, slot: Slot) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(slot), |&slot| self.nodes[slot].parent).map(|slot| self.nodes[slot].serial)
    }

    pub(super) fn work(&mut self, slot: Slot) -> &mut Option<W> {
        &mut self.nodes[slot].work
    }

    /// The child to drop first: a call that becomes a segment late may hold one that did so earlier.
    pub(super) fn oldest_child(&self, slot: Slot) -> Option<Slot> {
        self.nodes[slot].children.values().next().copied()
    }

    /// Removes a segment, and gives its parent and its work.
    pub(super) fn remove(&mut self, slot: Slot) -> (Key, Option<W>) {
        let Node { serial, parent, children, work } = self.nodes.remove(slot);
        let parent = parent.expect("the root is never removed");
        self.nodes[parent].children.remove(&serial);
        // A call that it began may have been moved out of it, for one as its result.
        for (serial, child) in children {
            self.nodes[child].parent = Some(parent);
            self.nodes[parent].children.insert(serial, child);
        }
        (self.key(parent), work)
    }
}
