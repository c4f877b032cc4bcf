use std::ops::{Index, IndexMut};

use slab::Slab;

const PAGE: usize = 1024;

/// A place in a [`Table`]. It is reused once its entry is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot(u32);

impl Slot {
    fn new(page: usize, offset: usize) -> Self {
        Self(u32::try_from(page * PAGE + offset).expect("a table holds at most four billion entries"))
    }

    fn page(self) -> usize {
        self.0 as usize / PAGE
    }

    fn offset(self) -> usize {
        self.0 as usize % PAGE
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
    pub(crate) fn insert(&mut self, entry: T) -> Slot {
        let number = self.with_room.last().copied().unwrap_or_else(|| self.add_page());
        let page = &mut self.pages[number];
        let slot = Slot::new(number, page.insert(entry));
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

    pub(crate) fn remove(&mut self, slot: Slot) -> T {
        let (number, offset) = (slot.page(), slot.offset());
        let page = &mut self.pages[number];
        if page.len() == PAGE {
            self.with_room.push(number);
        }
        page.remove(offset)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        let pages = self.pages.iter().enumerate();
        pages.flat_map(|(number, page)| page.iter().map(move |(offset, entry)| (Slot::new(number, offset), entry)))
    }

    pub(crate) fn get(&self, slot: Slot) -> Option<&T> {
        self.pages.get(slot.page())?.get(slot.offset())
    }
}

impl<T> Index<Slot> for Table<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        &self.pages[slot.page()][slot.offset()]
    }
}

impl<T> IndexMut<Slot> for Table<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.pages[slot.page()][slot.offset()]
    }
}
