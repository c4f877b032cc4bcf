//! The part of a fiber that wakers and handles point to, from any thread.
//!
//! On the executor's own thread a request is served at once, with no lock and no read-modify-write. From another,
//! it is merged into the line's pending requests, and only the first posts a message: so however often a fiber is
//! woken, it holds one place in the inbox.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{Wake, Waker};

use super::{Inbox, Message};
use crate::kernel::context;
use crate::kernel::fiber::{Identity, Priority};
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

pub(in crate::kernel) struct FiberShared {
    pub(in crate::kernel) inbox: Arc<Inbox>,
    /// Empty once the fiber has finished, and in a spare waker.
    fiber: SharedRef,
    pending: AtomicU8,
    /// The queue for its messages, as an index of `Priority::ALL`. Any queue is right, so it orders no memory.
    priority: std::sync::atomic::AtomicU8,
    /// Present in the line of a `Fiber`.
    pub(in crate::kernel) identity: Option<Box<Identity>>,
}

impl FiberShared {
    /// `fiber` belongs to the kernel that reads `inbox`.
    pub(in crate::kernel) fn new(
        inbox: Arc<Inbox>,
        fiber: Option<FiberRef>,
        identity: Option<Box<Identity>>,
    ) -> Arc<Self> {
        // A spare waker can be woken before its fiber is known, and that may be a `High` one.
        let priority = (fiber.map_or(Priority::High, |fiber| fiber.priority.get()) as u8).into();
        Arc::new(Self { inbox, fiber: SharedRef::new(fiber), pending: AtomicU8::new(0), priority, identity })
    }

    /// Its fiber, if that is one of `kernel`'s and has not finished.
    pub(in crate::kernel) fn resolve(&self, kernel: &Kernel) -> Option<FiberRef> {
        if Arc::ptr_eq(&kernel.inbox, &self.inbox) { kernel.records.resolve(&self.fiber) } else { None }
    }

    pub(in crate::kernel) fn mark_finished(&self) {
        self.fiber.set(None);
    }

    /// After `true`, all that the fiber did is visible.
    pub(in crate::kernel) fn is_finished(&self) -> bool {
        self.fiber.is_empty()
    }

    #[inline]
    pub(in crate::kernel) fn request(self: &Arc<Self>, requests: Requests) {
        if !self.try_request_in_slice(requests, |_| true) {
            self.request_slowly(requests);
        }
    }

    /// As `request`, for a caller that must be a fiber.
    ///
    /// # Panics
    /// If it is none, with a message made of `what` happened and the `remedy`.
    #[inline(always)]
    #[track_caller]
    pub(in crate::kernel) fn request_from_fiber(self: &Arc<Self>, requests: Requests, what: &str, remedy: &str) {
        if !self.try_request_in_slice(requests, |kernel| kernel.running().is_some()) {
            if context::running().is_none() {
                context::refuse(what, remedy);
            }
            self.request_slowly(requests);
        }
    }

    /// Serves the requests at once, if the fiber's own executor is the active one and `may_ask`.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn try_request_in_slice(&self, requests: Requests, may_ask: fn(&Kernel) -> bool) -> bool {
        // SAFETY: neither `may_ask` nor `serve` runs user code.
        let served = unsafe {
            context::with_uncounted(
                #[inline(always)]
                |kernel| {
                    if !may_ask(kernel) || !Arc::ptr_eq(&kernel.inbox, &self.inbox) || self.pending.load(Relaxed) != 0 {
                        return None;
                    }
                    kernel.serve(kernel.records.resolve(&self.fiber)?, requests);
                    Some(())
                },
            )
        };
        served.is_some()
    }

    #[cold]
    fn request_slowly(self: &Arc<Self>, requests: Requests) {
        let Some(kernel) = context::local_kernel(&self.inbox) else { return self.post(requests) };
        // What another thread asked earlier must not take effect later.
        if self.pending.load(Relaxed) != 0 && !self.is_finished() {
            self.serve_pending(&kernel);
        }
        // The spare waker, which has no fiber of its own, can be woken from a nested executor.
        let borrower = || kernel.running_with_waker(Arc::as_ptr(self).cast());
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
            self.inbox.post(Priority::ALL[usize::from(self.priority.load(Relaxed))], Message::Requests(self.clone()));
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

impl Wake for FiberShared {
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
/// Most fibers never clone theirs, so the executor has one spare waker that it lends to each fiber in turn. A fiber
/// that does clone it keeps it, and the executor makes a new spare.
pub(in crate::kernel) struct FiberWaker {
    pub(in crate::kernel) shared: Arc<FiberShared>,
    pub(in crate::kernel) waker: Waker,
}

impl FiberWaker {
    pub(in crate::kernel) fn spare(inbox: Arc<Inbox>) -> Self {
        let shared = FiberShared::new(inbox, None, None);
        Self { waker: shared.clone().into(), shared }
    }

    /// Whether a clone of the waker, or a message from one, is about. A clone made during a poll is seen after it.
    #[inline]
    pub(in crate::kernel) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.shared) > 2
    }

    /// `fiber` belongs to the kernel that reads this waker's inbox.
    pub(in crate::kernel) fn give_to(self, fiber: FiberRef) {
        self.shared.fiber.set(Some(fiber));
        self.shared.priority.store(fiber.priority.get() as u8, Relaxed);
        fiber.extra(|extra| extra.own_waker = Some(Rc::new(self)));
        fiber.mark(Flags::HAS_WAKER);
    }
}
