//! The part of each task that runners reach without the graph's lock: 64 bytes in a page that never moves.
//!
//! Without the lock, a runner may do two things, each by one compare-and-swap of a task's `Word`: end its own task as `Done`,
//! and release an edge of that task, taking the successor if it was the last. It may do neither to a task that is marked
//! `NEEDS_LOCK`. So the lock's holder marks a task before any change that takes more than one swap. Everything else is done under the lock.

use std::array;
use std::sync::{OnceLock, Weak};

use smallvec::SmallVec;

use super::TaskStatus;
use super::cell::Cell;
use super::shared::Shared;
use crate::platform::atomic::AtomicU64;
use crate::platform::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::platform::{Lock, MutexGuard};

/// How many tasks a page has. A model keeps a history of every atomic, so it gets fewer.
pub(super) const PAGE: usize = if cfg!(loom) { 8 } else { 128 };
/// How many successors are kept in the task's own 64 bytes.
const IN_PLACE: usize = 2;

/// A task's place, and which of the tasks that have had that place it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u64);

impl Key {
    #[inline]
    pub(super) fn new(serial: u32, slot: u32) -> Self {
        Self(u64::from(serial) << 32 | u64::from(slot))
    }

    /// The task's number, in the order of creation.
    #[inline]
    pub(super) fn serial(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(super) fn slot(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(super) fn page(self) -> usize {
        self.slot() as usize / PAGE
    }

    #[inline]
    pub(super) fn offset(self) -> usize {
        self.slot() as usize % PAGE
    }
}

pub(super) type Keys = SmallVec<[Key; IN_PLACE]>;

/// A task's state. From the lowest bit: the edges into it that have not been released (25 bits), its successors (2), its
/// status (3), two flags, and its serial number.
#[derive(Clone, Copy)]
pub(super) struct Word(u64);

impl Word {
    pub(super) const MOST_EDGES: u32 = (1 << 25) - 1;
    const SUCCESSORS_SHIFT: u32 = 25;
    const STATUS_SHIFT: u32 = 27;
    const NEEDS_LOCK: u64 = 1 << 30;
    const UNHELD: u64 = 1 << 31;

    #[inline]
    pub(super) fn waits_for(self) -> u32 {
        self.0 as u32 & Self::MOST_EDGES
    }

    /// How many successors are in place, or one more than fit if all of them are in the page's list.
    #[inline]
    fn successors(self) -> usize {
        (self.0 >> Self::SUCCESSORS_SHIFT & 3) as usize
    }

    #[inline]
    fn with_successors(self, count: usize) -> Self {
        Self(self.0 & !(3 << Self::SUCCESSORS_SHIFT) | (count as u64) << Self::SUCCESSORS_SHIFT)
    }

    #[inline]
    pub(super) fn status(self) -> TaskStatus {
        match self.0 >> Self::STATUS_SHIFT & 7 {
            0 => TaskStatus::Created,
            1 => TaskStatus::Waiting,
            2 => TaskStatus::Ready,
            3 => TaskStatus::Running,
            4 => TaskStatus::Done,
            5 => TaskStatus::Failed,
            6 => TaskStatus::Skipped,
            _ => TaskStatus::Cancelled,
        }
    }

    #[inline]
    fn with_status(self, status: TaskStatus) -> Self {
        Self(self.0 & !(7 << Self::STATUS_SHIFT) | (status as u64) << Self::STATUS_SHIFT)
    }

    #[inline]
    pub(super) fn needs_lock(self) -> bool {
        self.0 & Self::NEEDS_LOCK != 0
    }

    /// Whether the task has a handle. Whoever first sees it both final and unheld frees it.
    #[inline]
    pub(super) fn is_held(self) -> bool {
        self.0 & Self::UNHELD == 0
    }

    #[inline]
    fn serial(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Gives a task that is started, and waits for nothing, the status `free`.
    #[inline]
    fn or_if_free(self, free: TaskStatus) -> Self {
        if self.waits_for() == 0 && self.status() == TaskStatus::Waiting { self.with_status(free) } else { self }
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Entry {
    word: AtomicU64,
    successors: [AtomicU64; IN_PLACE],
    cell: Cell,
}

pub(super) struct Page {
    entries: [Entry; PAGE],
    /// The successors of each task that has more than fit in place.
    long_lists: OnceLock<Box<[Lock<Vec<Key>>]>>,
    pub(super) number: usize,
    pub(super) graph: Weak<Shared>,
    pub(super) graph_number: u32,
}

impl Page {
    pub(super) fn new(number: usize, graph: Weak<Shared>, graph_number: u32) -> Self {
        let entries = array::from_fn(|_| Entry::default());
        Self { entries, long_lists: OnceLock::new(), number, graph, graph_number }
    }

    #[inline]
    pub(super) fn node(&self, key: Key) -> Node<'_> {
        Node { page: self, entry: &self.entries[key.offset()], key }
    }

    #[inline]
    pub(super) fn cell(&self, key: Key) -> &Cell {
        &self.entries[key.offset()].cell
    }
}

/// What came of releasing an edge without the lock.
pub(super) enum Released {
    /// The successor still waits, or has ended.
    Counted,
    /// The successor is the caller's to run.
    ToRun,
    /// Nothing has changed, and the edge must be released under the lock.
    Refused,
}

/// A task in its page.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    page: &'a Page,
    entry: &'a Entry,
    key: Key,
}

/// What needs no lock.
impl Node<'_> {
    #[inline]
    pub(super) fn word(self) -> Word {
        Word(self.entry.word.load(Acquire))
    }

    /// Whether the place is this task's, or was last.
    #[inline]
    pub(super) fn is_here(self) -> bool {
        self.word().serial() == self.key.serial()
    }

    /// Ends the caller's own task as `Done`, unless that needs the lock. Gives its word from before, and its successors.
    #[inline]
    pub(super) fn try_finish(self) -> Option<(Word, Keys)> {
        self.end_if(TaskStatus::Done, |word| !word.needs_lock())
    }

    /// Releases an edge into the task. If that frees it, the caller must be willing to take it.
    #[inline]
    pub(super) fn try_release(self, may_take: bool) -> Released {
        let is_gone = |word: Word| word.serial() != self.key.serial() || word.status().is_final();
        let released = self.update(|word| {
            let next =
                (!is_gone(word) && !word.needs_lock()).then(|| Word(word.0 - 1))?.or_if_free(TaskStatus::Running);
            (may_take || next.status() != TaskStatus::Running).then_some(next)
        });
        match released {
            Ok(word) if word.status() == TaskStatus::Running => Released::ToRun,
            Err(word) if !is_gone(word) => Released::Refused,
            _ => Released::Counted,
        }
    }

    /// Gives the new word, or else the one that `change` refused.
    #[inline]
    fn update(self, change: impl Fn(Word) -> Option<Word>) -> Result<Word, Word> {
        let mut word = self.word();
        loop {
            let next = change(word).ok_or(word)?;
            match self.entry.word.compare_exchange(word.0, next.0, AcqRel, Acquire) {
                Ok(_) => return Ok(next),
                Err(now) => word = Word(now),
            }
        }
    }

    /// The swap makes the task free to be replaced, so its successors are read, or their list is locked, before that.
    #[inline]
    fn end_if(self, status: TaskStatus, may_end: impl Fn(Word) -> bool) -> Option<(Word, Keys)> {
        let mut word = self.word();
        while may_end(word) {
            let in_place = self.in_place();
            let list = (word.successors() > IN_PLACE).then(|| self.long_list());
            match (self.entry.word.compare_exchange(word.0, word.with_status(status).0, AcqRel, Acquire), list) {
                (Ok(_), Some(mut list)) => return Some((word, std::mem::take(&mut *list).into())),
                (Ok(_), None) => return Some((word, Keys::from_buf_and_len(in_place, word.successors()))),
                (Err(now), _) => word = Word(now),
            }
        }
        None
    }

    #[inline]
    fn in_place(self) -> [Key; IN_PLACE] {
        self.entry.successors.each_ref().map(|bits| Key(bits.load(Relaxed)))
    }
}

/// What needs the graph's lock.
impl<'a> Node<'a> {
    pub(super) fn cell(self) -> &'a Cell {
        &self.entry.cell
    }

    /// Gives the place to a new task.
    #[inline]
    pub(super) fn create(self) {
        self.entry.word.store(u64::from(self.key.serial()) << 32, Release);
    }

    /// From now on the task changes only under the lock.
    pub(super) fn require_lock(self) -> Word {
        Word(self.entry.word.fetch_or(Word::NEEDS_LOCK, AcqRel))
    }

    pub(super) fn let_go(self) -> Word {
        Word(self.entry.word.fetch_or(Word::UNHELD, AcqRel))
    }

    /// Counts an edge into an unstarted task.
    #[inline]
    pub(super) fn add_wait(self) {
        self.entry.word.fetch_add(1, AcqRel);
    }

    /// Releases an edge into an unfinished task. Returns whether that has made it `Ready`.
    #[inline]
    pub(super) fn release(self) -> bool {
        self.change(|word| Word(word.0 - 1).or_if_free(TaskStatus::Ready)) == TaskStatus::Ready
    }

    /// Gives the new status, which is `Waiting` or `Ready`.
    #[inline]
    pub(super) fn start(self) -> TaskStatus {
        self.change(|word| word.with_status(TaskStatus::Waiting).or_if_free(TaskStatus::Ready))
    }

    /// Changes the status of a task that no runner can take or end meanwhile.
    #[inline]
    pub(super) fn set_status(self, status: TaskStatus) {
        self.change(|word| word.with_status(status));
    }

    #[inline]
    fn change(self, change: impl Fn(Word) -> Word) -> TaskStatus {
        let (Ok(word) | Err(word)) = self.update(|word| Some(change(word)));
        word.status()
    }

    /// Ends a task that no runner can take or end meanwhile. Gives its word from before, and its successors.
    #[inline]
    pub(super) fn end(self, status: TaskStatus) -> (Word, Keys) {
        self.end_if(status, |_| true).expect("any word will do")
    }

    /// Returns false if the task has ended, and so will not release `successor`. A long list is first given to `prune`.
    #[inline(always)]
    pub(super) fn add_successor(self, successor: Key, prune: impl FnOnce(&mut Vec<Key>)) -> bool {
        let count = self.word().successors();
        let count_one_more = || {
            let more = (count + 1).min(IN_PLACE + 1);
            self.update(|word| (!word.status().is_final()).then(|| word.with_successors(more))).is_ok()
        };
        if let Some(place) = self.entry.successors.get(count) {
            place.store(successor.0, Relaxed);
            return count_one_more();
        }
        let mut list = self.long_list();
        let is_added = count_one_more();
        if is_added {
            if count == IN_PLACE {
                list.extend(self.in_place());
            }
            prune(&mut list);
            list.push(successor);
        }
        is_added
    }

    /// One of its successors, which may be a task that is gone.
    pub(super) fn successor(self, index: usize) -> Option<Key> {
        match self.word().successors() {
            count @ ..=IN_PLACE => self.in_place()[..count].get(index).copied(),
            _ => self.long_list().get(index).copied(),
        }
    }

    #[inline(never)]
    fn long_list(self) -> MutexGuard<'a, Vec<Key>> {
        self.page.long_lists.get_or_init(|| (0..PAGE).map(|_| Lock::default()).collect())[self.key.offset()].lock()
    }
}
