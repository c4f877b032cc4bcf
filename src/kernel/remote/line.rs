//! The part of a fiber that wakers and handles point to, from any thread.
//!
//! On the executor's own thread a request is served at once, with no lock and no read-modify-write. From another,
//! it is merged into the line's pending requests, and only the first posts a letter: so however often a fiber is
//! woken, it holds one place in the inbox.

use std::sync::Arc;
use std::task::{Wake, Waker};

use super::{Inbox, Letter};
use crate::kernel::context;
use crate::kernel::store::Slot;
use crate::platform::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::platform::atomic::{AtomicU8, AtomicU32};

bitflags::bitflags! {
    /// What may be asked of a fiber.
    #[derive(Clone, Copy)]
    pub(in crate::kernel) struct Requests: u8 {
        const WAKE = 1;
        const GIVE_PERMIT = 1 << 1;
        const HOLD = 1 << 2;
        const RELEASE = 1 << 3;
        const PAUSE = 1 << 4;
        const RESUME = 1 << 5;
        const CANCEL = 1 << 6;
    }
}

impl Requests {
    pub(in crate::kernel) const UNPARK: Self = Self::GIVE_PERMIT.union(Self::RELEASE);

    /// The effect of `self` followed by `later`.
    fn then(mut self, later: Self) -> Self {
        for opposites in [Self::HOLD | Self::RELEASE, Self::PAUSE | Self::RESUME] {
            if later.intersects(opposites) {
                self.remove(opposites);
            }
        }
        self | later
    }
}

pub(in crate::kernel) struct Line {
    pub(in crate::kernel) inbox: Arc<Inbox>,
    /// The fiber's slot, or zero once it has finished. Only the executor's thread writes it.
    slot: AtomicU32,
    pending: AtomicU8,
}

impl Line {
    pub(in crate::kernel) fn new(inbox: Arc<Inbox>, slot: Option<Slot>) -> Arc<Self> {
        Arc::new(Self { inbox, slot: AtomicU32::new(slot.map_or(0, Slot::to_bits)), pending: AtomicU8::new(0) })
    }

    /// For the executor's thread.
    #[inline]
    pub(in crate::kernel) fn slot(&self) -> Option<Slot> {
        Slot::from_bits(self.slot.load(Relaxed))
    }

    pub(in crate::kernel) fn hang_up(&self) {
        self.slot.store(0, Release);
    }

    /// After `true`, all that the fiber did is visible.
    pub(in crate::kernel) fn is_hung_up(&self) -> bool {
        self.slot.load(Acquire) == 0
    }

    #[inline(always)]
    pub(in crate::kernel) fn request(self: &Arc<Self>, requests: Requests) {
        let Some(kernel) = context::owner_of(&self.inbox) else { return self.post(requests) };
        // What another thread asked earlier must not take effect later.
        if self.pending.load(Relaxed) != 0 {
            kernel.serve_pending(self);
        }
        if let Some(slot) = self.slot() {
            kernel.update(|state| state.serve(slot, requests));
        }
    }

    fn post(self: &Arc<Self>, requests: Requests) {
        // It writes even when nothing changes, to publish what this thread did before asking.
        let merge = |pending| Some(Requests::from_bits_retain(pending).then(requests).bits());
        if self.pending.fetch_update(Release, Relaxed, merge) == Ok(0) {
            self.inbox.post(Letter::Requests(self.clone()));
        }
    }

    pub(in crate::kernel) fn take_pending(&self) -> Requests {
        Requests::from_bits_retain(self.pending.swap(0, Acquire))
    }
}

impl Wake for Line {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !context::note_self_wake(Arc::as_ptr(self).cast()) {
            self.wake_from_outside();
        }
    }
}

impl Line {
    #[inline(never)]
    fn wake_from_outside(self: &Arc<Self>) {
        self.request(Requests::WAKE);
    }
}

/// A fiber's waker.
///
/// Most fibers never clone theirs, so the executor has one spare bell that it points at each fiber in turn. A fiber
/// that does clone it keeps it, and the executor makes a new spare.
pub(in crate::kernel) struct Bell {
    pub(in crate::kernel) line: Arc<Line>,
    pub(in crate::kernel) waker: Waker,
}

impl Bell {
    pub(in crate::kernel) fn new(inbox: Arc<Inbox>) -> Self {
        let line = Line::new(inbox, None);
        Self { waker: line.clone().into(), line }
    }

    #[inline]
    pub(in crate::kernel) fn point_at(&self, slot: Slot) {
        self.line.slot.store(slot.to_bits(), Relaxed);
    }

    /// Whether a clone of the waker, or a letter from one, is about. A clone made during a poll is seen after it.
    #[inline]
    pub(in crate::kernel) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.line) > 2
    }
}
