use std::collections::VecDeque;

const PAGE: usize = 1024;

/// A first-in, first-out queue.
pub(crate) struct Fifo<T> {
    /// The oldest items. It is empty only if the queue is.
    front: VecDeque<T>,
    later: VecDeque<VecDeque<T>>,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { front: VecDeque::new(), later: VecDeque::new() }
    }
}

impl<T> Fifo<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.front.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        let behind = self.later.back().map_or(0, |last| (self.later.len() - 1) * PAGE + last.len());
        self.front.len() + behind
    }

    pub(crate) fn push(&mut self, item: T) {
        let last = self.later.back_mut().unwrap_or(&mut self.front);
        if last.len() < PAGE {
            last.push_back(item);
        } else {
            self.later.push_back(VecDeque::from([item]));
        }
    }

    pub(crate) fn front_mut(&mut self) -> Option<&mut T> {
        self.front.front_mut()
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.front.pop_front();
        if self.front.is_empty()
            && let Some(page) = self.later.pop_front()
        {
            self.front = page;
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
