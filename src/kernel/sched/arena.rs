//! Where records live, and the pointers to them.
//!
//! With indices into a slab, `spawn` and `join` took five times as long; `docs/performance.md` has the figures.
//!
//! 1. STABLE: a record is never moved, and only `&Record` is ever made of it. Its page is freed only with the arena,
//!    or by `trim` once all its records are free. `trim` runs between turns, in the executor's own loop.
//! 2. WITHIN: a `FiberRef` never leaves `kernel`, and is given only to the kernel that it came from. It is stored only in
//!    that kernel or beside an `Rc` of it, and only while its record is in use. One in a variable is not used after
//!    user code has run, unless its holder keeps the record in use, as a join handle and a turn do. It is not `Send`.
//! 3. WEAK: a `WeakRef` or a `SharedRef` may outlive its page or the arena, cross threads, and meet another arena. So each
//!    names its arena, which checks that name before it follows the pointer.
//! 4. EMPTIED: a `SharedRef` is emptied before its record is freed.
#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::record::Record;
use crate::kernel::state::Flags;
use crate::platform::atomic::AtomicPtr;

/// Pages double in size between these, so that a small executor is small, and one fiber keeps little memory from
/// going back.
const PAGE_SIZES: (usize, usize) = (8, 128);

/// `trim` leaves so many records, so that a modest load allocates no pages.
const KEPT_RECORDS: usize = 1024;

/// The serial of a free record that `trim` has taken off the free list.
const UNLISTED: u64 = u64::MAX;

/// A pointer to a record that is in use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FiberRef(NonNull<Record>);

impl Deref for FiberRef {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        // SAFETY: rules STABLE and WITHIN.
        unsafe { self.0.as_ref() }
    }
}

/// A reference to a fiber that may be kept after the fiber has finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WeakRef {
    record: NonNull<Record>,
    serial: u64,
    arena: u64,
}

impl WeakRef {
    pub fn serial(self) -> u64 {
        self.serial
    }
}

// SAFETY: rule WEAK.
unsafe impl Send for WeakRef {}
// SAFETY: rule WEAK.
unsafe impl Sync for WeakRef {}

/// A `WeakRef` without the name of its arena, in a value that other threads hold. Only the executor's thread uses it.
#[derive(Default)]
pub struct WeakCell {
    record: std::sync::atomic::AtomicPtr<Record>,
    serial: AtomicU64,
}

impl WeakCell {
    #[inline(always)]
    pub fn set(&self, fiber: FiberRef) {
        self.record.store(fiber.0.as_ptr(), Relaxed);
        self.serial.store(fiber.serial.get(), Relaxed);
    }

    /// # Safety
    /// It has been set to no fiber but one of `arena`.
    #[inline(always)]
    pub unsafe fn get(&self, arena: &Arena) -> Option<WeakRef> {
        let record = NonNull::new(self.record.load(Relaxed))?;
        Some(WeakRef { record, serial: self.serial.load(Relaxed), arena: arena.number })
    }

    #[inline(always)]
    pub fn points_to(&self, fiber: FiberRef) -> bool {
        self.record.load(Relaxed) == fiber.0.as_ptr() && self.serial.load(Relaxed) == fiber.serial.get()
    }
}

/// A reference to a fiber in a value that other threads hold. Only the executor's thread writes it.
pub struct SharedRef {
    record: AtomicPtr<Record>,
    arena: u64,
}

impl SharedRef {
    /// Makes one that can later point into the arena of the executor with this number.
    pub fn empty(executor: u64) -> Self {
        Self { record: AtomicPtr::new(ptr::null_mut()), arena: executor }
    }

    /// # Safety
    /// `fiber` is in the arena that this names, and the caller keeps rule EMPTIED.
    pub unsafe fn point_to(&self, fiber: FiberRef) {
        self.record.store(fiber.0.as_ptr(), Release);
    }

    pub fn clear(&self) {
        self.record.store(ptr::null_mut(), Release);
    }

    /// Whether it points to no fiber. After `true`, all that the executor did before emptying it is visible.
    pub fn is_empty(&self) -> bool {
        self.record.load(Acquire).is_null()
    }
}

/// A page is not a `Box`, whose moves would assert that nothing else points into it.
type Page = Rc<[Record]>;

pub struct Arena {
    /// Unique in the process. It is also the number of its executor.
    number: u64,
    /// The pages, by address.
    pages: RefCell<BTreeMap<usize, Page>>,
    capacity: Cell<usize>,
    first_free: Cell<Option<FiberRef>>,
    /// How many records have ever been allocated, which is also the latest one's serial.
    allocations: Cell<u64>,
    frees: Cell<u64>,
    /// The latest serial when a page was last freed. The page of a later fiber is certainly still there.
    serial_at_last_trim: Cell<u64>,
    /// How many records were in use after the last trim, unless the arena has grown since.
    in_use_after_trim: Cell<Option<usize>>,
    trim: Cell<Option<Trim>>,
}

/// How far `trim` has got. Counting each page's free records as they come and go would slow every spawn.
#[derive(Clone, Copy)]
enum Trim {
    /// Marking the records that were free when it began, of which this is the next.
    Unlisting(Option<FiberRef>),
    /// Freeing pages, or listing their free records again, from this address on.
    Freeing(usize),
}

impl Arena {
    pub fn new() -> Self {
        static ARENAS_MADE: AtomicU64 = AtomicU64::new(0);
        Self {
            number: ARENAS_MADE.fetch_add(1, Relaxed),
            pages: RefCell::default(),
            capacity: Cell::new(0),
            first_free: Cell::new(None),
            allocations: Cell::new(0),
            frees: Cell::new(0),
            serial_at_last_trim: Cell::new(0),
            in_use_after_trim: Cell::new(None),
            trim: Cell::new(None),
        }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// Returns a record with a new serial, and with no body, no extra part and no relatives.
    #[inline]
    pub(super) fn alloc(&self) -> FiberRef {
        let fiber = self.first_free.get().unwrap_or_else(|| self.add_page());
        self.first_free.set(fiber.next.take());
        self.allocations.update(|count| count + 1);
        fiber.serial.set(self.allocations.get());
        fiber
    }

    /// Takes back the record of a finished fiber. A free record stays marked as finished.
    ///
    /// # Safety
    /// The record is one of this arena's and is in use, and no `FiberRef` or `SharedRef` to it is used again.
    #[inline]
    pub(super) unsafe fn free(&self, fiber: FiberRef) {
        self.frees.update(|count| count + 1);
        self.push_free(fiber);
    }

    #[inline]
    fn push_free(&self, fiber: FiberRef) {
        fiber.next.set(self.first_free.replace(Some(fiber)));
    }

    /// How many fibers there have ever been.
    pub fn allocations(&self) -> u64 {
        self.allocations.get()
    }

    fn in_use(&self) -> usize {
        (self.allocations.get() - self.frees.get()) as usize
    }

    /// Adds a page of free records, and returns the first.
    #[cold]
    fn add_page(&self) -> FiberRef {
        let size = self.capacity.get().clamp(PAGE_SIZES.0, PAGE_SIZES.1);
        let page: Page = (0..size).map(|_| Record::unused()).collect();
        for pair in page.windows(2) {
            pair[0].next.set(Some(FiberRef(NonNull::from(&pair[1]))));
        }
        let first = FiberRef(NonNull::from(&page[0]));
        self.pages.borrow_mut().insert(page.as_ptr().addr(), page);
        self.capacity.update(|capacity| capacity + size);
        self.in_use_after_trim.set(None);
        first
    }

    /// Lists the unfinished fibers, oldest first. It takes as long as there are records.
    pub fn unfinished(&self) -> Vec<FiberRef> {
        let mut fibers = self.all();
        fibers.retain(|fiber| !fiber.is(Flags::FINISHED));
        fibers.sort_by_key(|fiber| fiber.serial.get());
        fibers
    }

    /// Lists every record, in use or free. It takes as long as there are records.
    pub fn all(&self) -> Vec<FiberRef> {
        let pages = self.pages.borrow();
        let records = pages.values().flat_map(|page| page.iter());
        records.map(|record| FiberRef(record.into())).collect()
    }

    /// Makes a weak reference to a fiber, which by rule WITHIN is one of this arena's.
    #[inline]
    pub fn downgrade(&self, fiber: FiberRef) -> WeakRef {
        debug_assert!(self.record_at(fiber.0.addr().get()) == Some(fiber), "the fiber is another executor's");
        WeakRef { record: fiber.0, serial: fiber.serial.get(), arena: self.number }
    }

    /// The fiber that `shared` points to, if that is one of this arena's.
    #[inline]
    pub fn resolve(&self, shared: &SharedRef) -> Option<FiberRef> {
        if shared.arena != self.number {
            return None;
        }
        NonNull::new(shared.record.load(Relaxed)).map(FiberRef)
    }

    /// The fiber that `weak` names, if that is one of this arena's and has not finished.
    #[inline]
    pub fn upgrade(&self, weak: WeakRef) -> Option<FiberRef> {
        if weak.arena != self.number {
            return None;
        }
        let page_is_there = weak.serial > self.serial_at_last_trim.get();
        let fiber = if page_is_there { FiberRef(weak.record) } else { self.record_at(weak.record.addr().get())? };
        (fiber.serial.get() == weak.serial && !fiber.is(Flags::FINISHED)).then_some(fiber)
    }

    #[inline(never)]
    fn record_at(&self, address: usize) -> Option<FiberRef> {
        let pages = self.pages.borrow();
        let (start, page) = pages.range(..=address).next_back()?;
        Some(FiberRef(page.get((address - start) / size_of::<Record>())?.into()))
    }

    /// Whether a trim would probably free much. After one that could not, half the fibers must end first.
    pub fn is_sparse(&self) -> bool {
        let capacity = self.capacity.get();
        let in_use = self.in_use();
        capacity > 2 * KEPT_RECORDS
            && in_use < capacity / 4
            && self.in_use_after_trim.get().is_none_or(|before| in_use < before.div_ceil(2))
            && self.trim.get().is_none()
    }

    /// Does a page's worth of freeing the pages that are empty. Returns false once that is done.
    ///
    /// # Safety
    /// No turn is in progress, so no variable holds a `FiberRef` to a record that has been freed.
    pub unsafe fn trim(&self) -> bool {
        let next = match self.trim.get() {
            None => {
                // Records that are freed from now on are not seen by this trim, so the count is noted now.
                self.in_use_after_trim.set(Some(self.in_use()));
                Some(Trim::Unlisting(self.first_free.take()))
            }
            Some(Trim::Unlisting(None)) => Some(Trim::Freeing(0)),
            Some(Trim::Unlisting(mut next)) => {
                for _ in 0..PAGE_SIZES.1 {
                    let Some(record) = next else { break };
                    record.serial.set(UNLISTED);
                    next = record.next.take();
                }
                Some(Trim::Unlisting(next))
            }
            Some(Trim::Freeing(from)) => self.free_or_relist_page(from).map(Trim::Freeing),
        };
        self.trim.set(next);
        next.is_some()
    }

    /// Deals with the first page at or after the address `from`, and returns the address to go on from.
    fn free_or_relist_page(&self, from: usize) -> Option<usize> {
        let mut pages = self.pages.borrow_mut();
        let (&start, page) = pages.range(from..).next()?;
        let is_unlisted = |record: &Record| record.serial.get() == UNLISTED;
        if page.iter().all(is_unlisted) && self.capacity.get() - page.len() >= KEPT_RECORDS {
            self.capacity.update(|capacity| capacity - page.len());
            self.serial_at_last_trim.set(self.allocations.get());
            pages.remove(&start);
        } else {
            for record in page.iter().rev().filter(|record| is_unlisted(record)) {
                record.serial.set(0);
                self.push_free(FiberRef(record.into()));
            }
        }
        Some(start + 1)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::kernel::state::Kind;

    fn alloc(arena: &Arena) -> WeakRef {
        let fiber = arena.alloc();
        _ = fiber.state.start(Kind::Stealable, Flags::above_roots(false), None, false);
        arena.downgrade(fiber)
    }

    #[test]
    fn trimming_amid_churn_frees_only_empty_pages_and_loses_no_record() {
        let arena = Arena::new();
        let mut random = fastrand::Rng::with_seed(1);
        let mut live = Vec::new();
        let mut dead = Vec::new();
        let mut free = |weak: WeakRef| {
            let fiber = arena.upgrade(weak).unwrap();
            fiber.state.finish(fiber.state.get());
            // SAFETY: only weak references to it are left.
            unsafe { arena.free(fiber) };
            dead.push(weak);
        };
        for _ in 0..5 {
            live.extend((0..20_000).map(|_| alloc(&arena)));
            random.shuffle(&mut live);
            for weak in live.split_off(20) {
                free(weak);
            }
            assert!(arena.is_sparse());
            // SAFETY: only weak references are held.
            while unsafe { arena.trim() } {
                live.push(alloc(&arena));
                free(live.swap_remove(random.usize(..live.len())));
            }
            assert!(arena.capacity.get() <= 30 * PAGE_SIZES.1);
            let listed = std::iter::successors(arena.first_free.get(), |record| record.next.get()).count();
            assert_eq!((listed + live.len(), arena.unfinished().len()), (arena.capacity.get(), live.len()));
        }
        assert!(live.iter().all(|&weak| arena.upgrade(weak).is_some()));
        assert!(dead.iter().all(|&weak| arena.upgrade(weak).is_none()));
    }

    #[test]
    fn a_reference_means_nothing_to_another_arena() {
        let ours = Arena::new();
        let theirs = Arena::new();
        alloc(&ours);
        let weak = alloc(&theirs);
        let shared = SharedRef::empty(theirs.number());
        // SAFETY: the fiber is in the arena that `shared` names, and only the other arena reads it from now on.
        unsafe { shared.point_to(theirs.upgrade(weak).unwrap()) };
        drop(theirs);
        assert!(ours.upgrade(weak).is_none() && ours.resolve(&shared).is_none());
    }
}
