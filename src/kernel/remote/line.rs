//! The part of a fiber that wakers and handles point to, from any thread.
//!
//! On the executor's own thread a request is served at once, with no lock and no read-modify-write. From another,
//! it is merged into the line's pending requests, and only the first posts a letter: so however often a fiber is
//! woken, it holds one place in the inbox.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{Wake, Waker};

use super::{Inbox, Letter};
use crate::kernel::context;
use crate::kernel::fiber::Identity;
use crate::kernel::record::{FiberRef, Flags, SharedRef};
use crate::kernel::state::Kernel;
use crate::platform::atomic::AtomicU8;
use crate::platform::atomic::Ordering::{Acquire, Relaxed, Release};

bitflags::bitflags! {
    /// What may be asked of a fiber.
    #[derive(Clone, Copy, PartialEq)]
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

    /// What makes another fiber as cancelled or as paused as one with `flags`.
    pub(in crate::kernel) fn mirroring(flags: Flags) -> Self {
        match flags {
            _ if flags.contains(Flags::CANCELLED) => Self::CANCEL,
            _ if flags.intersects(Flags::FROZEN) => Self::PAUSE,
            _ => Self::RESUME,
        }
    }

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
    /// Empty once the fiber has finished, and in a spare bell.
    fiber: SharedRef,
    pending: AtomicU8,
    /// Present in the line of a `Fiber`.
    pub(in crate::kernel) identity: Option<Box<Identity>>,
}

impl Line {
    /// `fiber` belongs to the kernel that reads `inbox`.
    pub(in crate::kernel) fn new(
        inbox: Arc<Inbox>,
        fiber: Option<FiberRef>,
        identity: Option<Box<Identity>>,
    ) -> Arc<Self> {
        Arc::new(Self { inbox, fiber: SharedRef::new(fiber), pending: AtomicU8::new(0), identity })
    }

    pub(in crate::kernel) fn hang_up(&self) {
        self.fiber.set(None);
    }

    /// After `true`, all that the fiber did is visible.
    pub(in crate::kernel) fn is_hung_up(&self) -> bool {
        self.fiber.is_empty()
    }

    #[inline]
    pub(in crate::kernel) fn request(self: &Arc<Self>, requests: Requests) {
        if context::with_kernel(|kernel| self.request_from(kernel, requests)).is_none() {
            self.request_from_afar(requests);
        }
    }

    /// As `request`, during a slice of `kernel`.
    #[inline(always)]
    pub(in crate::kernel) fn request_from(self: &Arc<Self>, kernel: &Kernel, requests: Requests) {
        if Arc::ptr_eq(&kernel.inbox, &self.inbox)
            && self.pending.load(Relaxed) == 0
            && let Some(fiber) = kernel.records.resolve(&self.fiber)
        {
            kernel.serve(fiber, requests);
        } else {
            self.request_from_afar(requests);
        }
    }

    #[cold]
    fn request_from_afar(self: &Arc<Self>, requests: Requests) {
        let Some(kernel) = context::resident(&self.inbox) else { return self.post(requests) };
        // What another thread asked earlier must not take effect later.
        if self.pending.load(Relaxed) != 0 && !self.is_hung_up() {
            self.serve_pending(&kernel);
        }
        // The spare bell, which has no fiber of its own, can be rung from a nested executor.
        let borrower = || Some(context::turn_on(&kernel).filter(|&(_, waker)| waker == Arc::as_ptr(self).cast())?.0);
        if let Some(fiber) = kernel.records.resolve(&self.fiber).or_else(borrower) {
            kernel.serve(fiber, requests);
        }
        kernel.tell_host();
    }

    #[inline(never)]
    fn wake_other(self: &Arc<Self>) {
        self.request(Requests::WAKE);
    }

    fn post(self: &Arc<Self>, requests: Requests) {
        // It writes even when nothing changes, to publish what this thread did before asking.
        let merge = |pending| Some(Requests::from_bits_retain(pending).then(requests).bits());
        if self.pending.fetch_update(Release, Relaxed, merge) == Ok(0) {
            self.inbox.post(Letter::Requests(self.clone()));
        }
    }

    /// `kernel` reads this line's inbox.
    pub(in crate::kernel) fn serve_pending(&self, kernel: &Kernel) {
        assert!(Arc::ptr_eq(&kernel.inbox, &self.inbox));
        let requests = Requests::from_bits_retain(self.pending.swap(0, Acquire));
        if let Some(fiber) = kernel.records.resolve(&self.fiber) {
            kernel.serve(fiber, requests);
        }
    }
}

impl Wake for Line {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match context::fiber_with_waker(Arc::as_ptr(self).cast()) {
            Some(running) => running.mark(Flags::WOKEN),
            None => self.wake_other(),
        }
    }
}

/// A fiber's waker.
///
/// Most fibers never clone theirs, so the executor has one spare bell that it lends to each fiber in turn. A fiber
/// that does clone it keeps it, and the executor makes a new spare.
pub(in crate::kernel) struct Bell {
    pub(in crate::kernel) line: Arc<Line>,
    pub(in crate::kernel) waker: Waker,
}

impl Bell {
    pub(in crate::kernel) fn spare(inbox: Arc<Inbox>) -> Self {
        let line = Line::new(inbox, None, None);
        Self { waker: line.clone().into(), line }
    }

    /// Whether a clone of the waker, or a letter from one, is about. A clone made during a poll is seen after it.
    #[inline]
    pub(in crate::kernel) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.line) > 2
    }

    /// `fiber` belongs to the kernel that reads this bell's inbox.
    pub(in crate::kernel) fn give_to(self, fiber: FiberRef) {
        self.line.fiber.set(Some(fiber));
        fiber.extra(|extra| extra.bell = Some(Rc::new(self)));
        fiber.mark(Flags::HAS_BELL);
    }
}
