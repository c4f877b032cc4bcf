//! A graph's tasks, as the holder of its lock sees them: their pages, their plans, and a list of them by age.

use std::array;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, Weak};

use super::TaskStatus;
use super::cell::Filler;
use super::page::{Key, Keys, Node, PAGE, Page};
use super::shared::Shared;

/// How far apart the ranks of new tasks are, which leaves room to move others between them.
pub(super) const RANK_GAP: i64 = 1 << 20;
const ALL_VACANT: u128 = u128::MAX >> (128 - PAGE);

/// The part of a task that no runner needs.
#[derive(Default)]
pub(super) struct Plan {
    /// Zero if the place is vacant, or its task has been discarded and only keeps it for a handle.
    serial: u32,
    /// How often the graph had been cancelled when the task was created. If that has changed, it counts as cancelled.
    epoch: u32,
    /// Whether the task will be skipped when it is started.
    pub(super) is_doomed: bool,
    pub(super) is_awaited: bool,
    is_listed: bool,
    /// Its place in a topological order: every edge between unfinished tasks leads to a higher rank.
    pub(super) rank: i64,
    /// The slots of its neighbours in the list, or its own at an end.
    before: u32,
    after: u32,
    /// Some of these may be gone.
    pub(super) predecessors: Keys,
}

/// A page, and the plans of its tasks.
struct Block {
    filler: Filler,
    /// A bit for each place.
    vacant: u128,
    plans: [Plan; PAGE],
}

/// Both parts of a task.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub(super) plan: &'a Plan,
    pub(super) node: Node<'a>,
    /// Whether the graph has been cancelled since the task was created.
    pub(super) is_cancelled: bool,
}

impl Found<'_> {
    /// Its status as users see it, which is ahead of its own while a cancel is on its way.
    #[inline]
    pub(super) fn status(self) -> TaskStatus {
        if !self.is_cancelled {
            return self.node.word().status();
        }
        // Once it has been seen as cancelled, no runner may take it.
        let status = self.node.require_lock().status();
        if status.has_begun() { status } else { TaskStatus::Cancelled }
    }
}

/// A task is in the list from its creation until a walk finds that it needs no more care. So each cancel or report looks only
/// at the tasks that have yet to run, and at those that have run since the last.
#[derive(Default)]
pub(super) struct Nodes {
    pub(super) graph: Weak<Shared>,
    pub(super) graph_number: u32,
    blocks: Vec<Option<Box<Block>>>,
    /// The blocks that are not full, with those that have been freed.
    with_room: Vec<usize>,
    /// The block that was emptied last is kept, so that a graph of few tasks does not keep reallocating it.
    emptied: usize,
    last_serial: u32,
    epoch: u32,
    /// The slots of the oldest of the list, and of the newest.
    ends: Option<(u32, u32)>,
    listed: usize,
    /// How many of those are from before the last cancel. They are the oldest.
    cancelled: usize,
}

impl Nodes {
    #[inline]
    pub(super) fn insert(&mut self) -> (Key, &mut Filler) {
        self.last_serial = self.last_serial.checked_add(1).unwrap_or(1);
        let number = match self.with_room.last() {
            Some(&number) if self.blocks[number].is_some() => number,
            _ => self.add_block(),
        };
        let vacant = self.block(number).vacant;
        let key = Key::new(self.last_serial, (number * PAGE) as u32 + vacant.trailing_zeros());
        if vacant & (vacant - 1) == 0 {
            self.with_room.pop();
        }
        let (oldest, newest) = self.ends.unwrap_or((key.slot(), key.slot()));
        self.plan_mut(newest).after = key.slot();
        self.ends = Some((oldest, key.slot()));
        self.listed += 1;
        let epoch = self.epoch;
        let block = self.block_mut(number);
        block.vacant &= block.vacant - 1;
        let plan = &mut block.plans[key.offset()];
        (plan.serial, plan.epoch, plan.rank) = (key.serial(), epoch, i64::from(key.serial()) * RANK_GAP);
        (plan.is_listed, plan.before, plan.after) = (true, newest, key.slot());
        block.filler.page().node(key).create();
        (key, &mut block.filler)
    }

    /// Makes a block the last of those with room, and gives its number.
    #[cold]
    fn add_block(&mut self) -> usize {
        let number = self.with_room.last().copied().unwrap_or_else(|| {
            assert!(self.blocks.len() < u32::MAX as usize / PAGE, "a graph holds at most four billion tasks");
            self.with_room.push(self.blocks.len());
            self.blocks.push(None);
            self.blocks.len() - 1
        });
        let filler = Filler::new(Page::new(number, self.graph.clone(), self.graph_number));
        let plans = array::from_fn(|_| Plan::default());
        self.blocks[number] = Some(Box::new(Block { filler, vacant: ALL_VACANT, plans }));
        number
    }

    /// Makes a task unknown. It keeps its place until it is removed.
    pub(super) fn forget(&mut self, key: Key) {
        self.unlist(key);
        self[key].serial = 0;
    }

    /// Frees the place of a task that has ended, and has no handle.
    pub(super) fn remove(&mut self, key: Key) {
        self.unlist(key);
        let block = self.blocks[key.page()].as_mut().expect("a task has a block");
        block.plans[key.offset()] = Plan::default();
        if block.vacant == 0 {
            self.with_room.push(key.page());
        }
        block.vacant |= 1 << key.offset();
        if block.vacant == ALL_VACANT && self.emptied != key.page() {
            self.blocks[self.emptied].take_if(|block| block.vacant == ALL_VACANT);
            self.emptied = key.page();
        }
    }

    #[inline]
    pub(super) fn find(&self, key: Key) -> Option<Found<'_>> {
        let block = self.blocks.get(key.page())?.as_ref()?;
        let plan = Some(&block.plans[key.offset()]).filter(|plan| plan.serial == key.serial())?;
        Some(Found { plan, node: block.filler.page().node(key), is_cancelled: plan.epoch != self.epoch })
    }

    /// Finds a task that has neither ended nor been cancelled.
    #[inline]
    pub(super) fn find_live(&self, key: Key) -> Option<Found<'_>> {
        self.find(key).filter(|found| !found.is_cancelled && !found.node.word().status().is_final())
    }

    #[inline]
    pub(super) fn page(&self, key: Key) -> Option<&Arc<Page>> {
        Some(self.blocks.get(key.page())?.as_ref()?.filler.page())
    }

    /// The task must not have been removed.
    #[inline]
    pub(super) fn node(&self, key: Key) -> Node<'_> {
        self.page(key).expect("a task has a block").node(key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        let blocks = self.blocks.iter().flatten();
        let plans = blocks.flat_map(|block| block.plans.iter().zip((block.filler.page().number * PAGE) as u32..));
        plans.filter(|(plan, _)| plan.serial != 0).map(|(plan, slot)| Key::new(plan.serial, slot))
    }

    /// Has every task so far count as cancelled, unless it has begun.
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
        let key = self.has_cancelled().then(|| self.listed_after(None))??;
        self.unlist(key);
        Some(key)
    }

    /// The next of the list, or after `None` its oldest.
    pub(super) fn listed_after(&self, key: Option<Key>) -> Option<Key> {
        let slot = match key {
            Some(key) => Some(self[key].after).filter(|&after| after != key.slot())?,
            None => self.ends?.0,
        };
        Some(Key::new(self.plan(slot).serial, slot))
    }

    /// Takes a task out of the list, if it is there.
    pub(super) fn unlist(&mut self, key: Key) {
        if !std::mem::take(&mut self[key].is_listed) {
            return;
        }
        let (slot, &Plan { before, after, epoch, .. }) = (key.slot(), &self[key]);
        self.listed -= 1;
        self.cancelled -= usize::from(epoch != self.epoch);
        let (oldest, newest) = self.ends.expect("the task is in the list");
        if before != slot {
            self.plan_mut(before).after = if after == slot { before } else { after };
        }
        if after != slot {
            self.plan_mut(after).before = if before == slot { after } else { before };
        }
        let ends = (if oldest == slot { after } else { oldest }, if newest == slot { before } else { newest });
        self.ends = (oldest != newest).then_some(ends);
    }

    /// Drops some of the tasks of a graph that has gone. Returns false if there were none.
    pub(super) fn drop_some(&mut self) -> bool {
        self.blocks.pop().is_some()
    }

    #[inline]
    fn block(&self, number: usize) -> &Block {
        self.blocks[number].as_ref().expect("a task has a block")
    }

    #[inline]
    fn block_mut(&mut self, number: usize) -> &mut Block {
        self.blocks[number].as_mut().expect("a task has a block")
    }

    #[inline]
    fn plan(&self, slot: u32) -> &Plan {
        &self.block(slot as usize / PAGE).plans[slot as usize % PAGE]
    }

    #[inline]
    fn plan_mut(&mut self, slot: u32) -> &mut Plan {
        &mut self.block_mut(slot as usize / PAGE).plans[slot as usize % PAGE]
    }
}

impl Index<Key> for Nodes {
    type Output = Plan;

    #[inline]
    fn index(&self, key: Key) -> &Plan {
        self.plan(key.slot())
    }
}

impl IndexMut<Key> for Nodes {
    #[inline]
    fn index_mut(&mut self, key: Key) -> &mut Plan {
        self.plan_mut(key.slot())
    }
}
