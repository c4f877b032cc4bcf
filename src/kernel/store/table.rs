use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use slab::Slab;

const PAGE: usize = 1024;

/// A place in a [`Table`]. It is reused once its entry is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot(NonZeroU32);

impl Slot {
    #[inline]
    fn new(page: usize, offset: usize) -> Self {
        let bits = u32::try_from(page * PAGE + offset + 1).ok();
        bits.and_then(Self::from_bits).expect("an executor holds fewer than 2^32 fibers")
    }

    /// `None` for zero, which is no slot's number.
    #[inline]
    pub(crate) fn from_bits(bits: u32) -> Option<Self> {
        NonZeroU32::new(bits).map(Self)
    }

    #[inline]
    pub(crate) fn to_bits(self) -> u32 {
        self.0.get()
    }

    #[inline]
    fn page_and_offset(self) -> (usize, usize) {
        let index = self.0.get() as usize - 1;
        (index / PAGE, index % PAGE)
    }
}

/// A slab of slabs.
pub(crate) struct Table<T> {
    pages: Vec<Slab<T>>,
    with_room: Vec<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), with_room: Vec::new() }
    }
}

impl<T> Table<T> {
    #[inline]
    pub(crate) fn insert_with(&mut self, entry: impl FnOnce(Slot) -> T) -> Slot {
        let number = self.with_room.last().copied().unwrap_or_else(|| self.add_page());
        let page = &mut self.pages[number];
        let slot = Slot::new(number, page.vacant_key());
        page.insert(entry(slot));
        if page.len() == PAGE {
            self.with_room.pop();
        }
        slot
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        let number = self.pages.len();
        // Most tables stay small, so the first page grows on demand.
        self.pages.push(Slab::with_capacity(if number == 0 { 0 } else { PAGE }));
        self.with_room.push(number);
        number
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) -> T {
        let (number, offset) = slot.page_and_offset();
        let page = &mut self.pages[number];
        if page.len() == PAGE {
            self.with_room.push(number);
        }
        page.remove(offset)
    }

    #[inline]
    pub(crate) fn get(&self, slot: Slot) -> Option<&T> {
        let (number, offset) = slot.page_and_offset();
        self.pages.get(number)?.get(offset)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        let pages = self.pages.iter().enumerate();
        pages.flat_map(|(number, page)| page.iter().map(move |(offset, entry)| (Slot::new(number, offset), entry)))
    }
}

impl<T> Index<Slot> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: Slot) -> &T {
        let (number, offset) = slot.page_and_offset();
        &self.pages[number][offset]
    }
}

impl<T> IndexMut<Slot> for Table<T> {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        let (number, offset) = slot.page_and_offset();
        &mut self.pages[number][offset]
    }
}
