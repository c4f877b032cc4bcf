//! The state that an actor's fast paths test.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) struct Flags: u32 {
        /// The actor's own fiber waits to receive, with its own waker.
        const RECEIVING = 1;
        /// A receive must look further than the local queue, and a send must look for another receiver.
        const SLOW = 1 << 1;
        const BOUNDED = 1 << 2;
        /// The message in hand is the last that left the local queue.
        const HANDLING_LOCAL = 1 << 3;
        /// The message in hand is `LocalExtra::handling`.
        const HANDLING_OTHER = 1 << 4;
        /// The actor has asked once since it took the message in hand.
        const HAS_ASKED = 1 << 5;
        /// The actor has sent something since then that could hold a `Reply`.
        const HAS_SENT = 1 << 6;
        /// The actor's own fiber is known to do the receiving. In a plain body with children, any of them might.
        const SERVED = 1 << 7;
        /// A suspension of the body does not count as having started.
        const STARTING = 1 << 8;
        /// There is something to settle when the body next suspends.
        const HAS_PENDING_WORK = 1 << 9;
        /// The actor has waited for a promise without recording that.
        const HAS_UNRECORDED_WAITS = 1 << 10;
        /// A sweep has seen those waits already.
        const WAITS_HAVE_LASTED = 1 << 11;
        /// The next poll records every wait.
        const MUST_RECORD = 1 << 12;
        const HAS_RECORDED_WAITS = 1 << 13;
        /// The next sweep will look at the actor.
        const LISTED = 1 << 14;
        /// The actor has asked more than once since it took the message in hand.
        const HAS_ASKED_AGAIN = 1 << 15;
        /// One of its asks since then could hold a `Reply` besides its own.
        const HAS_GIVEN_IN_ASK = 1 << 16;
        /// The actor was made in a simulation. It keeps to the slow paths, since only those tell the simulator what they touch.
        const SIMULATED = 1 << 17;
        /// The library's own code is waiting ahead of the user's body, so a suspension says nothing of what that body is.
        const BEFORE_BODY = 1 << 18;
    }
}

impl Flags {
    pub(super) const HANDLING: Self = Self::HANDLING_LOCAL.union(Self::HANDLING_OTHER);
    /// What is forgotten when the actor turns to its mailbox again.
    pub(super) const OF_MESSAGE_IN_HAND: Self = Self::HANDLING
        .union(Self::HAS_ASKED)
        .union(Self::HAS_SENT)
        .union(Self::HAS_ASKED_AGAIN)
        .union(Self::HAS_GIVEN_IN_ASK);
}

/// Only the actor's thread writes it, so a change is a plain load and store. It orders no memory.
#[derive(Default)]
pub(super) struct FlagsCell(AtomicU32);

impl FlagsCell {
    #[inline(always)]
    pub(super) fn get(&self) -> Flags {
        Flags::from_bits_retain(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn replace(&self, flags: Flags) {
        self.0.store(flags.bits(), Relaxed);
    }

    /// Whether any of `flags` is set.
    #[inline(always)]
    pub(super) fn has(&self, flags: Flags) -> bool {
        self.get().intersects(flags)
    }

    #[inline(always)]
    pub(super) fn insert(&self, flags: Flags) {
        self.replace(self.get() | flags);
    }

    #[inline(always)]
    pub(super) fn remove(&self, flags: Flags) {
        self.replace(self.get() - flags);
    }

    pub(super) fn set(&self, flags: Flags, on: bool) {
        if on { self.insert(flags) } else { self.remove(flags) }
    }
}
