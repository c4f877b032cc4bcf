//! The tree of unfinished fibers.

use std::cell::Cell;

use super::{FiberRef, Record};

#[derive(Default)]
pub(super) struct TreeLinks {
    parent: Cell<Option<FiberRef>>,
    youngest_child: Cell<Option<FiberRef>>,
    older: Cell<Option<FiberRef>>,
    younger: Cell<Option<FiberRef>>,
}

impl Record {
    #[inline]
    pub(in crate::kernel) fn parent(&self) -> Option<FiberRef> {
        self.links.parent.get()
    }

    #[inline]
    pub(in crate::kernel) fn youngest_child(&self) -> Option<FiberRef> {
        self.links.youngest_child.get()
    }

    pub(in crate::kernel) fn older_sibling(&self) -> Option<FiberRef> {
        self.links.older.get()
    }

    #[inline]
    pub(in crate::kernel) fn has_children(&self) -> bool {
        self.youngest_child().is_some()
    }
}

impl FiberRef {
    #[inline]
    pub(in crate::kernel) fn adopt(self, child: Self) {
        let older = self.links.youngest_child.replace(Some(child));
        child.links.parent.set(Some(self));
        child.links.older.set(older);
        child.links.younger.set(None);
        if let Some(older) = older {
            older.links.younger.set(Some(child));
        }
    }

    /// Leaves the tree, and returns the parent.
    #[inline]
    pub(in crate::kernel) fn unlink(self) -> Option<Self> {
        let parent = self.links.parent.take()?;
        let (older, younger) = (self.links.older.get(), self.links.younger.get());
        match younger {
            Some(younger) => younger.links.older.set(older),
            None => parent.links.youngest_child.set(older),
        }
        if let Some(older) = older {
            older.links.younger.set(younger);
        }
        Some(parent)
    }
}
