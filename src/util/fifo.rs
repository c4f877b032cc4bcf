use std::collections::VecDeque;
use std::vec;

/// Small enough for allocators to keep at hand, for an item of a few words.
const PAGE: usize = 64;

/// A first-in, first-out queue.
pub(crate) struct Fifo<T> {
    first: vec::IntoIter<T>,
    /// Full pages.
    middle: VecDeque<Vec<T>>,
    /// A queue that stays short uses only this, as a ring.
    last: VecDeque<T>,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { first: vec::IntoIter::default(), middle: VecDeque::new(), last: VecDeque::new() }
    }
}

impl<T> Fifo<T> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.as_slice().is_empty() && self.middle.is_empty() && self.last.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.first.len() + self.middle.len() * PAGE + self.last.len()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        if self.last.len() == self.last.capacity() {
            self.make_room();
        }
        // Knowing that there is room, the compiler writes the item straight into its place.
        assert!(self.last.len() != self.last.capacity());
        self.last.push_back(item);
    }

    #[cold]
    fn make_room(&mut self) {
        match self.last.len() {
            PAGE => self.middle.push_back(std::mem::replace(&mut self.last, VecDeque::with_capacity(PAGE)).into()),
            length => self.last.reserve_exact(length.max(4)),
        }
    }

    pub(crate) fn front_mut(&mut self) -> Option<&mut T> {
        let page = self.middle.front_mut().and_then(|page| page.first_mut());
        self.first.as_mut_slice().first_mut().or(page).or(self.last.front_mut())
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        if self.first.len() == 0 {
            if self.middle.is_empty() {
                return self.last.pop_front();
            }
            self.turn_page();
        }
        self.first.next()
    }

    #[cold]
    fn turn_page(&mut self) {
        self.first = self.middle.pop_front().unwrap_or_default().into_iter();
        super::shrink_if_sparse(&mut self.middle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_as_one_deque_across_pages() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut fifo = Fifo::default();
        let mut model = VecDeque::new();
        for item in 0..400 * PAGE {
            let growing = (item / (10 * PAGE)).is_multiple_of(2);
            if (random.u8(..4) > 0) == growing {
                fifo.push(item);
                model.push_back(item);
            } else {
                assert_eq!(fifo.pop(), model.pop_front());
            }
            assert_eq!((fifo.len(), fifo.is_empty()), (model.len(), model.is_empty()));
        }
    }
}
