//! The messages that an `Actor` has put aside.

use crate::util::Fifo;

pub(super) struct Stash<M> {
    aside: Fifo<M>,
    /// Runs of messages to handle before the mailbox's, the next one last. None is empty.
    released: Vec<Fifo<M>>,
}

impl<M> Default for Stash<M> {
    fn default() -> Self {
        Self { aside: Fifo::default(), released: Vec::new() }
    }
}

impl<M> Stash<M> {
    pub(super) fn put_aside(&mut self, message: M) {
        self.aside.push(message);
    }

    /// Those that are aside were handled before any that are still released, and so go in front of them.
    pub(super) fn release_all(&mut self) {
        if !self.aside.is_empty() {
            self.released.push(std::mem::take(&mut self.aside));
        }
    }

    pub(super) fn has_released(&self) -> bool {
        !self.released.is_empty()
    }

    pub(super) fn pop_released(&mut self) -> Option<M> {
        let message = self.released.last_mut()?.pop();
        self.released.pop_if(|run| run.is_empty());
        message
    }
}
