//! A graph's tasks, as the holder of its lock sees them: their pages, their plans, and a list of them by age.

use std::ops::{Index, IndexMut};
use std::sync::{Arc, Weak};

use super::TaskStatus;
use super::page::{Key, Keys, Node, Page};
use super::shared::Shared;
use crate::util::{Slot, Table};

/// How far apart the ranks of new tasks are, which leaves room to move others between them.
pub(super) const RANK_GAP: i64 = 1 << 20;

/// The part of a task that no runner needs.
pub(super) struct Plan {
    serial: u32,
    /// How often the graph had been cancelled when the task was created. If that has changed, it counts as cancelled.
    epoch: u32,
    /// Whether the task will be skipped when it is started.
    pub(super) is_doomed: bool,
    pub(super) is_awaited: bool,
    /// A task that has been discarded keeps its place for as long as it has a handle, but is not found.
    pub(super) is_discarded: bool,
    is_listed: bool,
    /// Its place in a topological order: every edge between unfinished tasks leads to a higher rank.
    pub(super) rank: i64,
    /// Its neighbours in the list, or its own slot at an end.
    before: Slot,
    after: Slot,
    /// It may name tasks that are gone.
    pub(super) predecessors: Keys,
}

/// A task is in the list from its creation until a walk finds that it needs no more care. So each cancel or report looks only
/// at the tasks that have yet to run, and at those that have run since the last.
#[derive(Default)]
pub(super) struct Nodes {
    pub(super) graph: Weak<Shared>,
    pub(super) graph_number: u32,
    plans: Table<Plan>,
    /// Each with the number of its tasks.
    pages: Vec<Option<(Arc<Page>, usize)>>,
    /// The page that was emptied last is kept, so that a graph of few tasks does not keep reallocating it.
    emptied: usize,
    last_serial: u32,
    epoch: u32,
    /// The oldest of the list, and the newest.
    ends: Option<(Slot, Slot)>,
    listed: usize,
    /// How many of those are from before the last cancel. They are the oldest.
    cancelled: usize,
}

impl Nodes {
    #[inline]
    pub(super) fn insert(&mut self) -> (Key, Arc<Page>) {
        // A place that no task has had yet has the number zero.
        self.last_serial = self.last_serial.checked_add(1).unwrap_or(1);
        let serial = self.last_serial;
        let slot = self.plans.insert(Plan {
            serial,
            epoch: self.epoch,
            is_doomed: false,
            is_awaited: false,
            is_discarded: false,
            is_listed: true,
            rank: i64::from(serial) * RANK_GAP,
            before: Slot::default(),
            after: Slot::default(),
            predecessors: Keys::new(),
        });
        self.link(slot);
        let key = Key { serial, slot };
        if self.page(key).is_none() {
            self.add_page(key.page());
        }
        let (page, tasks) = self.pages[key.page()].as_mut().expect("it has just been added");
        *tasks += 1;
        page.node(key).create();
        (key, page.clone())
    }

    #[cold]
    fn add_page(&mut self, number: usize) {
        self.pages.resize(self.pages.len().max(number + 1), None);
        self.pages[number] = Some((Arc::new(Page::new(number, self.graph.clone(), self.graph_number)), 0));
    }

    /// Frees a task that has ended, and has no handle.
    pub(super) fn remove(&mut self, key: Key) {
        self.unlist(key);
        self.plans.remove(key.slot);
        let (_, tasks) = self.pages[key.page()].as_mut().expect("a task has a page");
        *tasks -= 1;
        if *tasks == 0 && self.emptied != key.page() {
            self.pages[self.emptied].take_if(|(_, tasks)| *tasks == 0);
            self.emptied = key.page();
        }
    }

    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<&Plan> {
        self.plans.get(key.slot).filter(|plan| plan.serial == key.serial && !plan.is_discarded)
    }

    #[inline]
    pub(super) fn page(&self, key: Key) -> Option<&Arc<Page>> {
        self.pages.get(key.page())?.as_ref().map(|(page, _)| page)
    }

    /// The task must not have been freed.
    #[inline]
    pub(super) fn node(&self, key: Key) -> Node<'_> {
        self.page(key).expect("a task has a page").node(key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.plans.iter().filter(|(_, plan)| !plan.is_discarded).map(|(slot, plan)| Key { serial: plan.serial, slot })
    }

    /// Whether the graph has been cancelled since the task was created.
    #[inline]
    pub(super) fn is_cancelled(&self, key: Key) -> bool {
        self[key].epoch != self.epoch
    }

    /// Whether a task is known, and has neither ended nor been cancelled.
    #[inline]
    pub(super) fn is_live(&self, key: Key) -> bool {
        self.get(key).is_some_and(|plan| plan.epoch == self.epoch) && !self.node(key).word().status().is_final()
    }

    /// A task's status as users see it, which is ahead of its own while a cancel is on its way.
    #[inline]
    pub(super) fn status(&self, key: Key) -> Option<TaskStatus> {
        if self.get(key)?.epoch == self.epoch {
            return Some(self.node(key).word().status());
        }
        // Once it has been seen as cancelled, no runner may take it.
        let status = self.node(key).watch().status();
        Some(if status.has_begun() { status } else { TaskStatus::Cancelled })
    }

    /// Has every task that has not begun count as cancelled.
    pub(super) fn cancel_all(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
        self.cancelled = self.listed;
    }

    #[inline]
    pub(super) fn has_cancelled(&self) -> bool {
        self.cancelled > 0
    }

    /// Takes a task from before the last cancel out of the list. It may have begun.
    pub(super) fn take_cancelled(&mut self) -> Option<Key> {
        let key = self.listed_after(None).filter(|_| self.has_cancelled())?;
        self.unlist(key);
        Some(key)
    }

    /// The next of the list, or after `None` its oldest.
    pub(super) fn listed_after(&self, key: Option<Key>) -> Option<Key> {
        let slot = match key {
            Some(key) => Some(self[key].after).filter(|&after| after != key.slot)?,
            None => self.ends?.0,
        };
        Some(Key { serial: self.plans[slot].serial, slot })
    }

    /// Drops some of the tasks of a graph that has gone. Returns false if there were none.
    pub(super) fn drop_some(&mut self) -> bool {
        self.pages.pop().is_some() || self.plans.drop_last_page()
    }

    #[inline]
    fn link(&mut self, slot: Slot) {
        let (oldest, newest) = self.ends.unwrap_or((slot, slot));
        self.plans[newest].after = slot;
        let plan = &mut self.plans[slot];
        (plan.before, plan.after) = (newest, slot);
        self.ends = Some((oldest, slot));
        self.listed += 1;
    }

    /// Takes a task out of the list, if it is there.
    pub(super) fn unlist(&mut self, key: Key) {
        if !std::mem::take(&mut self[key].is_listed) {
            return;
        }
        self.listed -= 1;
        self.cancelled -= usize::from(self.is_cancelled(key));
        let (slot, &Plan { before, after, .. }) = (key.slot, &self[key]);
        let (oldest, newest) = self.ends.expect("the task is in the list");
        if before != slot {
            self.plans[before].after = if after == slot { before } else { after };
        }
        if after != slot {
            self.plans[after].before = if before == slot { after } else { before };
        }
        let ends = (if oldest == slot { after } else { oldest }, if newest == slot { before } else { newest });
        self.ends = (oldest != newest).then_some(ends);
    }
}

impl Index<Key> for Nodes {
    type Output = Plan;

    #[inline]
    fn index(&self, key: Key) -> &Plan {
        &self.plans[key.slot]
    }
}

impl IndexMut<Key> for Nodes {
    #[inline]
    fn index_mut(&mut self, key: Key) -> &mut Plan {
        &mut self.plans[key.slot]
    }
}
