//! A queue of pooled nodes. Empty, it is one word and owns nothing, and its nodes are usually still in the cache.
//!
//! 8. RING: the nodes form a ring that the list alone owns, `last` leading to the first. Each holds a valid item, in a
//!    block that came from `blocks::take` with its layout. A list is not `Send`.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::blocks;

#[repr(transparent)]
pub(crate) struct List<T> {
    last: Option<NonNull<Node<T>>>,
}

struct Node<T> {
    next: NonNull<Self>,
    item: T,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { last: None }
    }
}

impl<T> List<T> {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        let node = blocks::take(Layout::new::<Node<T>>()).cast::<Node<T>>();
        // SAFETY: the block is ours and fits a node, and rule RING for the one before it.
        unsafe {
            let next =
                self.last.replace(node).map_or(node, |mut before| std::mem::replace(&mut before.as_mut().next, node));
            node.write(Node { next, item });
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let mut last = self.last?;
        // SAFETY: rule RING. The first node leaves the ring before its block goes back.
        unsafe {
            let first = last.as_ref().next;
            let Node { next, item } = first.read();
            if first == last {
                self.last = None;
            } else {
                last.as_mut().next = next;
            }
            blocks::give_back(first.cast(), Layout::new::<Node<T>>());
            Some(item)
        }
    }
}

impl<T> Drop for List<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
