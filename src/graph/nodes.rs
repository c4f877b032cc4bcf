//! Where a graph's tasks are kept, and the list of those that have yet to run.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::TaskStatus;
use super::task::Work;
use crate::util::{Slot, Table};

/// How far apart the ranks of new tasks are, which leaves room to move others between them.
pub(super) const RANK_GAP: i64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) serial: u32,
    slot: Slot,
}

pub(super) type Keys = SmallVec<[Key; 2]>;

pub(super) struct Node {
    serial: u32,
    /// How many edges into it have yet to be released.
    pub(super) waits_for: u32,
    /// How often the graph had been cancelled when the task joined the list. If that has changed, it counts as cancelled.
    epoch: u32,
    status: TaskStatus,
    /// Whether the task will be skipped when it is started.
    pub(super) is_doomed: bool,
    pub(super) is_held: bool,
    pub(super) is_awaited: bool,
    /// Its place in a topological order: every edge between unfinished tasks leads to a higher rank.
    pub(super) rank: i64,
    /// Its neighbours in the list, or its own slot at an end.
    before: Slot,
    after: Slot,
    pub(super) work: Option<Arc<dyn Work>>,
    /// Either list may name tasks that are gone.
    pub(super) predecessors: Keys,
    pub(super) successors: Keys,
}

impl Node {
    pub(super) fn status(&self) -> TaskStatus {
        self.status
    }
}

/// A task is in the list while it is `Created`, `Waiting` or `Ready`. So a cancel or a report need not look at the others.
#[derive(Default)]
pub(super) struct Nodes {
    table: Table<Node>,
    last_serial: u32,
    epoch: u32,
    /// The oldest of the list, and the newest.
    ends: Option<(Slot, Slot)>,
    /// By status: how many tasks have it, or for one that is final, have ever had it.
    counts: [usize; TaskStatus::COUNT],
}

fn is_listed(status: TaskStatus) -> bool {
    matches!(status, TaskStatus::Created | TaskStatus::Waiting | TaskStatus::Ready)
}

impl Nodes {
    #[inline]
    pub(super) fn insert(&mut self) -> Key {
        self.last_serial = self.last_serial.wrapping_add(1);
        let serial = self.last_serial;
        let slot = self.table.insert(Node {
            serial,
            waits_for: 0,
            epoch: 0,
            status: TaskStatus::Created,
            is_doomed: false,
            is_held: true,
            is_awaited: false,
            rank: i64::from(serial) * RANK_GAP,
            before: Slot::default(),
            after: Slot::default(),
            work: None,
            predecessors: Keys::new(),
            successors: Keys::new(),
        });
        self.counts[TaskStatus::Created as usize] += 1;
        self.link(slot);
        Key { serial, slot }
    }

    pub(super) fn remove(&mut self, key: Key) -> Node {
        let status = self[key].status;
        if is_listed(status) {
            self.counts[status as usize] -= 1;
            self.unlink(key.slot);
        }
        self.table.remove(key.slot)
    }

    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<&Node> {
        self.table.get(key.slot).filter(|node| node.serial == key.serial)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut Node> {
        self.table.get_mut(key.slot).filter(|node| node.serial == key.serial)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, &Node)> {
        self.table.iter().map(|(slot, node)| (Key { serial: node.serial, slot }, node))
    }

    pub(super) fn count(&self, status: TaskStatus) -> usize {
        self.counts[status as usize]
    }

    /// The status of `node` as users see it, which is ahead of its own while a cancel is on its way.
    #[inline]
    pub(super) fn status_of(&self, node: &Node) -> TaskStatus {
        if node.epoch != self.epoch && is_listed(node.status) { TaskStatus::Cancelled } else { node.status }
    }

    #[inline]
    pub(super) fn set_status(&mut self, key: Key, status: TaskStatus) {
        let before = std::mem::replace(&mut self[key].status, status);
        self.counts[before as usize] -= 1;
        self.counts[status as usize] += 1;
        match (is_listed(before), is_listed(status)) {
            (true, false) => self.unlink(key.slot),
            (false, true) => self.link(key.slot),
            _ => {}
        }
    }

    /// Has every task in the list count as cancelled.
    pub(super) fn cancel_listed(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    /// A task that counts as cancelled, and has yet to be ended.
    #[inline]
    pub(super) fn next_cancelled(&self) -> Option<Key> {
        self.oldest_listed().filter(|&key| self[key].epoch != self.epoch)
    }

    #[inline]
    pub(super) fn oldest_listed(&self) -> Option<Key> {
        self.ends.map(|(oldest, _)| self.key_of(oldest))
    }

    pub(super) fn listed_after(&self, key: Key) -> Option<Key> {
        Some(self[key].after).filter(|&after| after != key.slot).map(|after| self.key_of(after))
    }

    /// Drops some of the tasks of a graph that has gone. Returns false if there were none.
    pub(super) fn drop_some(&mut self) -> bool {
        self.table.drop_last_page()
    }

    #[inline]
    fn key_of(&self, slot: Slot) -> Key {
        Key { serial: self.table[slot].serial, slot }
    }

    #[inline]
    fn link(&mut self, slot: Slot) {
        let (oldest, newest) = self.ends.unwrap_or((slot, slot));
        self.table[newest].after = slot;
        let node = &mut self.table[slot];
        (node.before, node.after, node.epoch) = (newest, slot, self.epoch);
        self.ends = Some((oldest, slot));
    }

    #[inline]
    fn unlink(&mut self, slot: Slot) {
        let Node { before, after, .. } = self.table[slot];
        let (oldest, newest) = self.ends.expect("the task is in the list");
        if before != slot {
            self.table[before].after = if after == slot { before } else { after };
        }
        if after != slot {
            self.table[after].before = if before == slot { after } else { before };
        }
        let ends = (if oldest == slot { after } else { oldest }, if newest == slot { before } else { newest });
        self.ends = (oldest != newest).then_some(ends);
    }
}

impl Index<Key> for Nodes {
    type Output = Node;

    #[inline]
    fn index(&self, key: Key) -> &Node {
        &self.table[key.slot]
    }
}

impl IndexMut<Key> for Nodes {
    #[inline]
    fn index_mut(&mut self, key: Key) -> &mut Node {
        &mut self.table[key.slot]
    }
}
