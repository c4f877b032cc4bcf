//! Containers whose every operation takes bounded time, because they grow by pages and never copy themselves whole.

mod fifo;
mod pool;
mod table;

use std::collections::VecDeque;

pub(crate) use fifo::Fifo;
pub(crate) use pool::{List, Pooled};
pub(crate) use table::{Slot, Table};

/// Pushes onto a list whose entries go stale, and clears those out instead of growing.
pub(crate) fn push_pruning<T>(list: &mut Vec<T>, entry: T, is_live: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(is_live);
        list.reserve(list.len());
    }
    list.push(entry);
}

/// Gives back most of the memory of a queue that a burst has left nearly empty. It copies only what is left, and so
/// waits until that is little.
pub(crate) fn shrink_if_sparse<T>(queue: &mut VecDeque<T>) {
    const FEW: usize = 64;
    if queue.len() <= FEW && queue.capacity() > 16 * FEW {
        queue.shrink_to(2 * FEW);
    }
}
