//! The tree of unfinished fibers.

use std::cell::Cell;

use super::{FiberRef, Record};

#[derive(Default)]
pub(super) struct Family {
    parent: Cell<Option<FiberRef>>,
    youngest_child: Cell<Option<FiberRef>>,
    older: Cell<Option<FiberRef>>,
    younger: Cell<Option<FiberRef>>,
}

impl Record {
    #[inline]
    pub(in crate::kernel) fn parent(&self) -> Option<FiberRef> {
        self.family.parent.get()
    }

    #[inline]
    pub(in crate::kernel) fn youngest_child(&self) -> Option<FiberRef> {
        self.family.youngest_child.get()
    }

    pub(in crate::kernel) fn older_sibling(&self) -> Option<FiberRef> {
        self.family.older.get()
    }

    #[inline]
    pub(in crate::kernel) fn has_children(&self) -> bool {
        self.youngest_child().is_some()
    }
}

impl FiberRef {
    #[inline]
    pub(in crate::kernel) fn adopt(self, child: Self) {
        let older = self.family.youngest_child.replace(Some(child));
        child.family.parent.set(Some(self));
        child.family.older.set(older);
        child.family.younger.set(None);
        if let Some(older) = older {
            older.family.younger.set(Some(child));
        }
    }

    /// Leaves the tree, and returns the parent.
    #[inline]
    pub(in crate::kernel) fn leave_home(self) -> Option<Self> {
        let parent = self.family.parent.take()?;
        let (older, younger) = (self.family.older.get(), self.family.younger.get());
        match younger {
            Some(younger) => younger.family.older.set(older),
            None => parent.family.youngest_child.set(older),
        }
        if let Some(older) = older {
            older.family.younger.set(younger);
        }
        Some(parent)
    }
}
