use std::collections::VecDeque;

const PAGE: usize = 1024;

/// A first-in, first-out queue of items that have a size.
pub(crate) struct Fifo<T> {
    /// Full pages, but for the first. None is empty.
    earlier: VecDeque<VecDeque<T>>,
    last: VecDeque<T>,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { earlier: VecDeque::new(), last: VecDeque::new() }
    }
}

impl<T> Fifo<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.earlier.is_empty() && self.last.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.earlier.front().map_or(0, |first| first.len() + (self.earlier.len() - 1) * PAGE) + self.last.len()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        if self.last.len() == self.last.capacity() {
            self.make_room();
        }
        self.last.push_back(item);
    }

    #[cold]
    fn make_room(&mut self) {
        if self.last.len() >= PAGE {
            self.earlier.push_back(std::mem::replace(&mut self.last, VecDeque::with_capacity(PAGE)));
        }
    }

    pub(crate) fn front_mut(&mut self) -> Option<&mut T> {
        self.earlier.front_mut().unwrap_or(&mut self.last).front_mut()
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let Some(first) = self.earlier.front_mut() else { return self.last.pop_front() };
        let item = first.pop_front();
        if first.is_empty() {
            self.earlier.pop_front();
        }
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_as_one_deque_across_pages() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut fifo, mut model) = (Fifo::default(), VecDeque::new());
        for item in 0..40 * PAGE {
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
