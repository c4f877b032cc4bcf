//! A forest threaded through a table. Links are slots, so nothing is dropped or walked by recursion.

use super::{Slot, Table};

/// Names a node for good: unlike a slot, it matches no later node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) slot: Slot,
    pub(crate) serial: u64,
}

/// A node's relatives. Siblings form a ring, in order of age.
#[derive(Clone, Copy)]
pub(crate) struct Links {
    pub(crate) parent: Option<Slot>,
    pub(crate) oldest_child: Option<Slot>,
    older: Slot,
    younger: Slot,
}

impl Links {
    /// The links of a node at `slot` that has no relatives.
    #[inline]
    pub(crate) fn alone(slot: Slot) -> Self {
        Self { parent: None, oldest_child: None, older: slot, younger: slot }
    }
}

pub(crate) trait Node {
    fn serial(&self) -> u64;
    fn links(&mut self) -> &mut Links;
}

impl<T: Node> Table<T> {
    #[inline]
    pub(crate) fn key(&self, slot: Slot) -> Key {
        Key { slot, serial: self[slot].serial() }
    }

    #[inline]
    pub(crate) fn find(&self, key: Key) -> Option<Slot> {
        (self.get(key.slot)?.serial() == key.serial).then_some(key.slot)
    }

    /// Makes `child`, which has no parent, the youngest child of `parent`.
    #[inline]
    pub(crate) fn adopt(&mut self, parent: Slot, child: Slot) {
        let oldest = *self[parent].links().oldest_child.get_or_insert(child);
        let youngest = std::mem::replace(&mut self[oldest].links().older, child);
        self[youngest].links().younger = child;
        let links = self[child].links();
        (links.parent, links.older, links.younger) = (Some(parent), youngest, oldest);
    }

    /// Takes `child` from its parent, and returns that parent.
    #[inline]
    pub(crate) fn disown(&mut self, child: Slot) -> Option<Slot> {
        let links = self[child].links();
        let parent = links.parent.take()?;
        let (older, younger) = (std::mem::replace(&mut links.older, child), links.younger);
        let oldest = &mut self[parent].links().oldest_child;
        if younger == child {
            *oldest = None;
        } else {
            if *oldest == Some(child) {
                *oldest = Some(younger);
            }
            self[older].links().younger = younger;
            self[younger].links().older = older;
        }
        Some(parent)
    }

    pub(crate) fn younger_sibling(&mut self, child: Slot) -> Option<Slot> {
        let Links { parent, younger, .. } = *self[child].links();
        (self[parent?].links().oldest_child != Some(younger)).then_some(younger)
    }
}
