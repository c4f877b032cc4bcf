//! What the kernel keeps for each fiber.

use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::{Rc, Weak};
use std::task::Waker;

use crate::kernel::fiber::{BoxedBody, Fiber, JoinError, Priority};
use crate::kernel::remote::Bell;
use crate::kernel::segment::Segments;
use crate::kernel::store::{Key, Links, Node, Slot};

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(in crate::kernel) struct Flags: u16 {
        /// In the run queue, or taking its turn.
        const SCHEDULED = 1;
        /// Woken during its own turn or while held: it is owed a turn.
        const WOKEN = 1 << 1;
        const HAS_PERMIT = 1 << 2;
        /// A `park` waits with the fiber's own waker.
        const PARKED = 1 << 3;
        /// By `Fiber::park`.
        const HELD = 1 << 4;
        const PAUSED = 1 << 5;
        const ANCESTOR_PAUSED = 1 << 6;
        /// By request, by inheritance or by a failure.
        const CANCELLED = 1 << 7;
        /// The body has returned or panicked. Children may remain.
        const BODY_ENDED = 1 << 8;
        const FINISHED = 1 << 9;
        const DAEMON = 1 << 10;
        const SPAWNED_DAEMONS = 1 << 11;
        /// A handle on this thread will read the outcome, and remove the record.
        const CLAIMED = 1 << 12;
        /// The body itself passes on the outcome.
        const DELIVERS = 1 << 13;
        /// The parent waits to join, with its own waker.
        const PARENT_JOINS = 1 << 14;
        const STEPS_ARE_DEAR = 1 << 15;
    }
}

impl Flags {
    pub(in crate::kernel) const FROZEN: Self = Self::PAUSED.union(Self::ANCESTOR_PAUSED);
    pub(in crate::kernel) const ON_HOLD: Self = Self::FROZEN.union(Self::HELD);
    /// The body will not be polled again.
    pub(in crate::kernel) const ENDING: Self = Self::CANCELLED.union(Self::BODY_ENDED);
}

/// Most of an idle fiber's memory. What only some fibers need is in [`Extra`].
pub(in crate::kernel) struct Record {
    /// Absent during its turn, and for the root of `block_on`, which lives on that call's stack.
    pub(in crate::kernel) body: Option<BoxedBody>,
    pub(in crate::kernel) extra: Option<Box<Extra>>,
    pub(in crate::kernel) site: &'static Location<'static>,
    pub(in crate::kernel) serial: u64,
    pub(in crate::kernel) reductions: u64,
    pub(in crate::kernel) links: Links,
    pub(super) next_in_queue: Option<Slot>,
    pub(in crate::kernel) flags: Flags,
    pub(in crate::kernel) priority: Priority,
}

#[derive(Default)]
pub(in crate::kernel) struct Extra {
    pub(in crate::kernel) bell: Option<Rc<Bell>>,
    pub(in crate::kernel) handle: Option<Fiber>,
    /// Whoever waits to join, unless `PARENT_JOINS` says so.
    pub(in crate::kernel) joiner: Option<Waker>,
    /// The `park`s that wait with a waker other than the fiber's own, by ticket.
    pub(in crate::kernel) parked: BTreeMap<u64, Waker>,
    pub(in crate::kernel) failure: Option<JoinError>,
    /// Whom an unread failure fails in turn. Set when the fiber finishes and so leaves the tree.
    pub(in crate::kernel) former_parent: Option<Key>,
    /// The fiber's deep calls, which a cancel drops piece by piece.
    pub(in crate::kernel) segments: Vec<Weak<Segments<'static>>>,
}

impl Record {
    pub(in crate::kernel) fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    #[inline]
    pub(in crate::kernel) fn has_children(&self) -> bool {
        self.links.oldest_child.is_some()
    }

    pub(in crate::kernel) fn has_failed(&self) -> bool {
        self.extra.as_ref().is_some_and(|extra| extra.failure.is_some())
    }

    /// How the fiber ended. A failure is given out once.
    #[inline]
    pub(in crate::kernel) fn take_verdict(&mut self) -> Result<(), JoinError> {
        if !self.flags.contains(Flags::CANCELLED) {
            return Ok(());
        }
        Err(self.extra.as_mut().and_then(|extra| extra.failure.take()).unwrap_or(JoinError::Cancelled))
    }
}

impl Node for Record {
    #[inline]
    fn serial(&self) -> u64 {
        self.serial
    }

    #[inline]
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}
