use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::kernel::Call;

bitflags::bitflags! {
    /// The state of a fiber.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(in crate::kernel) struct Flags: u32 {
        /// In the run queue, or taking its turn.
        const SCHEDULED = 1;
        /// Woken during its own turn or while on hold: it is owed a turn.
        const WOKEN = 1 << 1;
        const HAS_PERMIT = 1 << 2;
        /// A `park` waits with the fiber's own waker.
        const PARKED = 1 << 3;
        /// A `park` may be waiting in `Extra::parked`.
        const PARKED_ELSEWHERE = 1 << 4;
        /// By `Fiber::park`.
        const HELD = 1 << 5;
        const PAUSED = 1 << 6;
        const ANCESTOR_PAUSED = 1 << 7;
        /// By request, by inheritance or by a failure.
        const CANCELLED = 1 << 8;
        /// The body has returned or panicked. Children may remain.
        const BODY_ENDED = 1 << 9;
        const FINISHED = 1 << 10;
        const DAEMON = 1 << 11;
        const SPAWNED_DAEMONS = 1 << 12;
        /// A handle on this thread will read the outcome, and free the record.
        const JOIN_INTEREST = 1 << 13;
        /// The body itself passes on the outcome.
        const HAS_CALLBACK = 1 << 14;
        /// The parent waits to join, with its own waker.
        const PARENT_JOINS = 1 << 15;
        /// The handle's `Coop`, kept here so that the handle is two words.
        const JOIN_IS_CHARGED = 1 << 16;
        const RESULT_TAKEN = 1 << 17;
        const HAS_SLOW_STEPS = 1 << 18;
        const HAS_EXTRA = 1 << 19;
        const HAS_WAKER = 1 << 20;
        /// Its `Fairness` must see its next turn.
        const IS_WATCHED = 1 << 21;
        /// A bit for each `Call` in which it has waited since it was last woken. Only snapshots read them.
        const WAITS = ((1 << Call::THAT_WAIT.len()) - 1) << Flags::FIRST_WAIT;
        /// A fork whose work another executor may take, or has taken. It cannot finish meanwhile.
        const STEALABLE = 1 << 31;
    }
}

impl Flags {
    const FIRST_WAIT: u32 = 22;
    pub(in crate::kernel) const FROZEN: Self = Self::PAUSED.union(Self::ANCESTOR_PAUSED);
    pub(in crate::kernel) const ON_HOLD: Self = Self::FROZEN.union(Self::HELD);
    /// The body will not be polled again.
    pub(in crate::kernel) const ENDING: Self = Self::CANCELLED.union(Self::BODY_ENDED);

    /// For one of `Call::THAT_WAIT`.
    #[inline(always)]
    pub(in crate::kernel) fn waiting_in(call: Call) -> Self {
        Self::from_bits_retain(1 << (Self::FIRST_WAIT + call as u32))
    }

    /// What a child's flags become under a parent with `parent`.
    #[inline]
    pub(in crate::kernel) fn inheriting_from(mut self, parent: Self) -> Self {
        self.set(Self::ANCESTOR_PAUSED, parent.intersects(Self::FROZEN));
        if parent.contains(Self::CANCELLED) || (self.contains(Self::DAEMON) && parent.contains(Self::BODY_ENDED)) {
            self.insert(Self::CANCELLED);
        }
        self
    }
}

/// A `Cell<Flags>` that is always read and written whole.
///
/// No other thread sees it. Given a `Cell`, the compiler sets a flag with a one-byte store, and the next four-byte
/// load stalls on that store for as long as the rest of a context switch takes.
pub(in crate::kernel) struct FlagsCell(AtomicU32);

impl FlagsCell {
    pub(super) fn new(flags: Flags) -> Self {
        Self(AtomicU32::new(flags.bits()))
    }

    #[inline]
    pub(in crate::kernel) fn get(&self) -> Flags {
        Flags::from_bits_retain(self.0.load(Relaxed))
    }

    #[inline]
    pub(in crate::kernel) fn set(&self, flags: Flags) {
        self.0.store(flags.bits(), Relaxed);
    }
}
