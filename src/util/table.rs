use std::ops::{Index, IndexMut};

use slab::Slab;

const PAGE: usize = 1024;

/// A place in a [`Table`]. It is reused once its entry is removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot(u32);

impl Slot {
    #[inline]
    fn new(page: usize, offset: usize) -> Self {
        Self(u32::try_from(page * PAGE + offset).expect("a table holds at most four billion entries"))
    }

    #[inline]
    fn page(self) -> usize {
        self.0 as usize / PAGE
    }

    #[inline]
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
        // Most tables stay small, so the first page grows on demand.
        if number > 0 && page.capacity() == 0 {
            page.reserve_exact(PAGE);
        }
        let slot = Slot::new(number, page.insert(entry));
        if page.len() == PAGE {
            self.with_room.pop();
        }
        slot
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        let number = self.pages.len();
        self.pages.push(Slab::new());
        self.with_room.push(number);
        number
    }

    pub(crate) fn remove(&mut self, slot: Slot) -> T {
        let number = slot.page();
        let offset = slot.offset();
        let page = &mut self.pages[number];
        if page.len() == PAGE {
            self.with_room.push(number);
        }
        let entry = page.remove(offset);
        // The page that takes the next insert is kept, so that a table at a page's edge does not keep reallocating it.
        if page.is_empty() && self.with_room.last() != Some(&number) {
            *page = Slab::new();
        } else if page.len() == PAGE - 1
            && let [.., earlier, _] = self.with_room[..]
            && self.pages[earlier].is_empty()
        {
            self.pages[earlier] = Slab::new();
        }
        entry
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_pages_go_back_in_any_order_of_removal() {
        let mut table = Table::default();
        type Reorder = fn(&mut [(Slot, usize)]);
        let orders: [Reorder; 3] = [|_| {}, <[_]>::reverse, |entries| fastrand::Rng::with_seed(1).shuffle(entries)];
        for reorder in orders {
            let mut entries: Vec<_> = (0..20 * PAGE).map(|entry| (table.insert(entry), entry)).collect();
            reorder(&mut entries);
            assert!(entries.into_iter().all(|(slot, entry)| table.remove(slot) == entry));
            assert_eq!(table.pages.iter().map(Slab::capacity).sum::<usize>(), PAGE);
        }
    }
}
