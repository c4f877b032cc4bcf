//! A fiber's state word, and every transition of it.
//!
//! Any part of the kernel may read the flags, but only this module writes them. A transition touches nothing but the
//! word. Where something more must follow, it returns that as an action for its caller to carry out.

use std::hint::cold_path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::types::{Call, Priority};

bitflags::bitflags! {
    /// A copy of a fiber's state word.
    // The flags of the fast paths lie in the low 31 bits, where a mask fits in an instruction.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Flags: u64 {
        /// Holds the fiber's `Priority` as a number.
        const PRIORITY = 0b11;
        /// The fiber is in the run queue, or is taking its turn.
        const SCHEDULED = 1 << 2;
        /// The fiber was woken during its own turn or while on hold, and so is owed a turn.
        const WOKEN = 1 << 3;
        /// The next `park` returns at once.
        const HAS_PERMIT = 1 << 4;
        /// A `park` waits with the fiber's own waker.
        const PARKED = 1 << 5;
        /// A `park` may be waiting with another waker, in `Extra::parked`.
        const PARKED_ELSEWHERE = 1 << 6;
        /// `Fiber::park` holds the fiber.
        const HELD = 1 << 7;
        const PAUSED = 1 << 8;
        const ANCESTOR_PAUSED = 1 << 9;
        /// The fiber or an ancestor has been cancelled, or has failed.
        const CANCELLED = 1 << 10;
        /// The body has returned or panicked. Children may remain.
        const BODY_ENDED = 1 << 11;
        const FINISHED = 1 << 12;
        /// A `JoinHandle` will read the outcome, and free the record.
        const JOIN_INTEREST = 1 << 13;
        /// The parent waits to join the fiber, with its own waker.
        const PARENT_JOINS = 1 << 14;
        /// Awaiting the handle has cost its reduction. This is kept here so that the handle is two words.
        const JOIN_IS_CHARGED = 1 << 15;
        const RESULT_TAKEN = 1 << 16;
        /// The fiber's steps take so long that each turn reads the clock after the first.
        const HAS_SLOW_STEPS = 1 << 17;
        /// The record has its `Extra` part.
        const HAS_EXTRA = 1 << 18;
        /// The fiber has a waker of its own, and does not borrow the executor's spare one.
        const HAS_WAKER = 1 << 19;
        /// The fiber's `Fairness` must see its next turn.
        const NEEDS_FAIRNESS = 1 << 20;
        /// The fiber has begun to join another since it was last woken. `start_joined_fork` reads this.
        const IS_JOINING = 1 << 21;
        /// Has a bit for each `Call` in which the fiber has waited since it was last woken. Only snapshots read them.
        const WAITS = ((1 << Call::THAT_WAIT.len()) - 1) << Flags::FIRST_WAIT;
        /// Something has left its subtree, as a root or a message, since it last waited for work. Only snapshots read this.
        const HANDED_OVER = 1 << 31;
        /// The body passes the outcome to a callback.
        const HAS_CALLBACK = 1 << 32;
        /// The fiber is a fork whose work another executor may take, or has taken. It cannot finish meanwhile.
        const STEALABLE = 1 << 33;
        /// The fiber is cancelled when its parent's body ends.
        const DAEMON = 1 << 34;
        const SPAWNED_DAEMONS = 1 << 35;
        /// The fiber is an actor's. Only snapshots read this.
        const ACTOR = 1 << 36;
        /// The fiber was given its priority, and does not follow its parent's.
        const HAS_OWN_PRIORITY = 1 << 37;
        /// The fiber runs no code, and is the parent of those that are spawned into a group.
        const GROUP_ROOT = 1 << 38;
        /// A frame has woken the fiber, which has had no turn since. That outlasts a hold and a change of priority.
        const OWED_FRAME_TURN = 1 << 39;
        /// The fiber or a descendant has run out of time in a turn, since `take_was_preempted` last asked.
        const WAS_PREEMPTED = 1 << 40;
        /// Holds the number of the fiber's group, which is zero for none.
        const GROUP = u64::MAX << Flags::FIRST_GROUP_BIT;
    }
}

impl Flags {
    const FIRST_WAIT: u32 = 22;
    const FIRST_GROUP_BIT: u32 = 41;
    pub const MOST_GROUPS: usize = (u64::MAX >> Self::FIRST_GROUP_BIT) as usize;
    /// What a wake clears.
    const UNTIL_WOKEN: Self = Self::WAITS.union(Self::IS_JOINING);
    pub const ANY_PAUSE: Self = Self::PAUSED.union(Self::ANCESTOR_PAUSED);
    pub const ON_HOLD: Self = Self::ANY_PAUSE.union(Self::HELD);
    /// The body will not be polled again.
    pub const ENDING: Self = Self::CANCELLED.union(Self::BODY_ENDED);

    /// What a root fiber inherits in place of a parent's flags.
    pub fn above_roots(is_stopping: bool) -> Self {
        let normal = Self::of(Priority::Normal);
        if is_stopping { normal | Self::CANCELLED } else { normal }
    }

    /// The bit of `WAITS` for `call`, which is one of `Call::THAT_WAIT`.
    #[inline(always)]
    pub fn waiting_in(call: Call) -> Self {
        Self::from_bits_retain(1 << (Self::FIRST_WAIT + call as u32))
    }

    #[inline(always)]
    fn of(priority: Priority) -> Self {
        Self::from_bits_retain(priority as u64)
    }

    #[inline(always)]
    pub fn has_priority(self, priority: Priority) -> bool {
        (self & Self::PRIORITY).bits() as u8 == priority as u8
    }

    #[inline]
    pub fn priority(self) -> Priority {
        match (self & Self::PRIORITY).bits() {
            0 => Priority::High,
            1 => Priority::Normal,
            _ => Priority::Low,
        }
    }

    /// The index of the fiber's group among its executor's.
    #[inline]
    pub fn group(self) -> Option<usize> {
        ((self.bits() >> Self::FIRST_GROUP_BIT) as usize).checked_sub(1)
    }

    fn with_priority(self, priority: Priority) -> Self {
        (self - Self::PRIORITY) | Self::of(priority)
    }

    /// What a child's flags become under a parent whose flags are `parent`.
    #[inline]
    fn inheriting_from(mut self, parent: Self) -> Self {
        self.set(Self::ANCESTOR_PAUSED, parent.intersects(Self::ANY_PAUSE));
        if parent.contains(Self::CANCELLED) || (self.contains(Self::DAEMON) && parent.contains(Self::BODY_ENDED)) {
            self.insert(Self::CANCELLED);
        }
        if self.contains(Self::HAS_OWN_PRIORITY) { self } else { self.with_priority(parent.priority()) }
    }
}

/// Who takes a new fiber's outcome.
#[derive(Clone, Copy)]
pub enum Kind {
    WithJoinHandle,
    WithCallback,
    /// A fork that has a callback, and that stays out of the run queue while other executors may take its work.
    Stealable,
    /// Has a callback, and stays out of the run queue because its parent is about to give it a nested turn.
    Nested,
}

/// A change to a fiber's priority, or to whether it is cancelled or on hold.
#[derive(Clone, Copy)]
pub enum Control {
    Cancel,
    Hold(bool),
    Pause(bool),
    SetPriority(Priority),
    /// Takes over a cancel, a pause, a resume or a priority from a parent that has these flags.
    Inherit(Flags),
}

/// A flag that only records a fact, and whose change needs nothing more done.
#[derive(Clone, Copy)]
pub enum Mark {
    ParentJoins,
    JoinIsCharged,
    HasSlowSteps,
    HasExtra,
    HasWaker,
    NeedsFairness,
    SpawnedDaemons,
    HandedOver,
    HasCallback,
    OwedFrameTurn,
    WasPreempted,
    Actor,
}

/// What must follow a transition that may have made a fiber runnable.
#[must_use]
pub enum OnWake {
    /// Put the fiber, which now has these flags, in the run queue.
    Enqueue(Flags),
    Nothing,
}

/// What must follow the end of a turn.
#[must_use]
pub enum OnSuspend {
    /// Put the fiber back in the run queue.
    Requeue,
    Nothing,
}

/// What must follow a `Control`.
#[must_use]
pub enum OnControl {
    /// Reschedule the fiber, and have its children inherit anew if the change `affects_children`.
    Changed {
        affects_children: bool,
    },
    Nothing,
}

/// Which waits a new permit must wake.
#[must_use]
pub struct OnPermit {
    pub wakes_the_fiber: bool,
    pub wakes_other_wakers: bool,
}

/// What the reader of a finished fiber's result finds.
#[must_use]
pub enum OnTakeResult {
    TakeOutput,
    TakeError,
    AlreadyTaken,
}

/// A fiber's state word. Only the executor's thread touches it.
// It is an atomic so that it is always written whole. Given a `Cell`, the compiler sets a flag with a one-byte store,
// and the next load of the word stalls on that store for as long as the rest of a context switch takes.
pub struct FiberState(AtomicU64);

impl FiberState {
    /// The state of a record that is not in use.
    pub fn finished() -> Self {
        Self(AtomicU64::new(Flags::FINISHED.bits()))
    }

    #[inline(always)]
    pub fn get(&self) -> Flags {
        Flags::from_bits_retain(self.0.load(Relaxed))
    }

    #[inline(always)]
    fn set(&self, flags: Flags) {
        self.0.store(flags.bits(), Relaxed);
    }

    #[inline(always)]
    fn insert(&self, flags: Flags) {
        self.set(self.get() | flags);
    }

    #[inline(always)]
    fn remove(&self, flags: Flags) {
        self.set(self.get() - flags);
    }

    /// Begins the life of a child of a fiber whose flags are `parent`. With no `priority`, it has the parent's.
    #[inline(always)]
    pub fn start(&self, kind: Kind, parent: Flags, priority: Option<Priority>, is_daemon: bool) -> OnWake {
        let mut flags = match kind {
            Kind::WithJoinHandle => Flags::JOIN_INTEREST | Flags::SCHEDULED,
            Kind::WithCallback => Flags::HAS_CALLBACK | Flags::SCHEDULED,
            Kind::Stealable => Flags::HAS_CALLBACK | Flags::STEALABLE,
            Kind::Nested => Flags::HAS_CALLBACK,
        };
        flags |= parent & (Flags::PRIORITY | Flags::GROUP);
        if let Some(priority) = priority {
            flags = flags.with_priority(priority) | Flags::HAS_OWN_PRIORITY;
        }
        flags.set(Flags::DAEMON, is_daemon);
        if parent.intersects(Flags::ANY_PAUSE | Flags::ENDING) {
            cold_path();
            flags = flags.inheriting_from(parent);
        }
        self.set(flags);
        if matches!(kind, Kind::Stealable | Kind::Nested) { OnWake::Nothing } else { OnWake::Enqueue(flags) }
    }

    /// Makes a new root the parent of the group that has `index`. Its body is never polled.
    pub fn become_group_root(&self, index: usize) {
        let group = Flags::from_bits_retain((index as u64 + 1) << Flags::FIRST_GROUP_BIT);
        self.insert(group | Flags::GROUP_ROOT | Flags::BODY_ENDED);
    }

    /// Sees to it that the fiber gets a turn, now or when its holds are lifted.
    #[inline(always)]
    pub fn wake(&self) -> OnWake {
        let flags = self.get() - Flags::UNTIL_WOKEN;
        if flags.intersects(Flags::SCHEDULED | Flags::ON_HOLD) {
            self.set(flags | Flags::WOKEN);
            return OnWake::Nothing;
        }
        self.set(flags | Flags::SCHEDULED);
        OnWake::Enqueue(flags)
    }

    /// Wakes the fiber during its own turn, so that it gets another.
    #[inline(always)]
    pub fn wake_while_running(&self) {
        self.insert(Flags::WOKEN);
    }

    /// Gives the fiber a turn unless it has one, even if it is on hold.
    #[inline]
    pub fn schedule(&self) -> OnWake {
        let flags = self.get();
        self.set(flags | Flags::SCHEDULED);
        if flags.contains(Flags::SCHEDULED) { OnWake::Nothing } else { OnWake::Enqueue(flags) }
    }

    /// Unparks a fiber that waits in `park` and for nothing else. Any other is left as it is, and gives `None`.
    #[inline(always)]
    pub fn try_unpark(&self) -> Option<OnWake> {
        let flags = self.get();
        if flags & (Flags::PARKED | Flags::PARKED_ELSEWHERE | Flags::SCHEDULED | Flags::ON_HOLD) != Flags::PARKED {
            return None;
        }
        self.set((flags - Flags::PARKED - Flags::UNTIL_WOKEN) | Flags::HAS_PERMIT | Flags::SCHEDULED);
        Some(OnWake::Enqueue(flags))
    }

    pub fn give_permit(&self) -> OnPermit {
        let flags = self.get();
        self.set((flags - Flags::PARKED - Flags::PARKED_ELSEWHERE) | Flags::HAS_PERMIT);
        OnPermit {
            wakes_the_fiber: flags.contains(Flags::PARKED),
            wakes_other_wakers: flags.contains(Flags::PARKED_ELSEWHERE),
        }
    }

    /// Takes the permit and returns true, or else notes that a `park` waits for it.
    #[inline(always)]
    #[must_use]
    pub fn take_permit_or_park(&self, has_own_waker: bool) -> bool {
        let flags = self.get();
        if !flags.contains(Flags::HAS_PERMIT) {
            let parked = if has_own_waker { Flags::PARKED } else { Flags::PARKED_ELSEWHERE };
            self.set(flags | parked | Flags::waiting_in(Call::Park));
            return false;
        }
        self.set(flags - Flags::HAS_PERMIT);
        true
    }

    /// Notes that the running fiber waits in `call`.
    #[inline(always)]
    pub fn note_wait(&self, call: Call) {
        let joining = if call == Call::Join { Flags::IS_JOINING } else { Flags::empty() };
        self.insert(Flags::waiting_in(call) | joining);
    }

    /// As `note_wait`, for a wait that ends one piece of work. What the fiber has handed over was part of that.
    #[inline(always)]
    pub fn begin_waiting_for_work(&self, call: Call) {
        self.set((self.get() - Flags::HANDED_OVER) | Flags::waiting_in(call));
    }

    /// Cancels the fiber, or changes its holds or its priority. A finished fiber stays as it is.
    pub fn control(&self, control: Control) -> OnControl {
        let before = self.get();
        let mut flags = before;
        match control {
            Control::Cancel => flags.insert(Flags::CANCELLED),
            Control::Hold(on) => flags.set(Flags::HELD, on),
            Control::Pause(on) => flags.set(Flags::PAUSED, on),
            Control::SetPriority(priority) => flags = flags.with_priority(priority) | Flags::HAS_OWN_PRIORITY,
            Control::Inherit(parent) => flags = flags.inheriting_from(parent),
        }
        if flags == before || before.contains(Flags::FINISHED) {
            return OnControl::Nothing;
        }
        self.set(flags);
        let inherited = |parent| Flags::empty().inheriting_from(parent);
        OnControl::Changed { affects_children: inherited(before) != inherited(flags) }
    }

    /// Notes that a fork's work is its own executor's again.
    pub fn end_stealing(&self) {
        self.remove(Flags::STEALABLE);
    }

    /// Takes a fiber that has left the run queue, and has no use for a turn now, off the schedule. It stays owed one.
    pub fn skip_turn(&self) {
        self.set((self.get() - Flags::SCHEDULED) | Flags::WOKEN);
    }

    /// Counts the turn that is beginning as the one that the fiber was owed.
    pub fn begin_owed_turn(&self) {
        self.remove(Flags::WOKEN | Flags::OWED_FRAME_TURN);
    }

    /// Ends a turn after which the fiber is unfinished. `flags` is the current state, which the caller has just read.
    #[inline(always)]
    pub fn suspend(&self, flags: Flags) -> OnSuspend {
        if flags.intersects(Flags::WOKEN | Flags::CANCELLED) {
            self.set(flags - Flags::WOKEN - Flags::UNTIL_WOKEN);
            OnSuspend::Requeue
        } else {
            self.set(flags - Flags::SCHEDULED);
            OnSuspend::Nothing
        }
    }

    /// Notes that the body is not to be polled again.
    pub fn end_body(&self) {
        self.insert(Flags::BODY_ENDED);
    }

    /// Ends the fiber's life. `flags` is the current state, which the caller has just read.
    #[inline(always)]
    pub fn finish(&self, flags: Flags) {
        self.set(flags | Flags::FINISHED);
    }

    /// Notes that the handle reads the result of the finished fiber.
    #[inline(always)]
    pub fn take_result(&self) -> OnTakeResult {
        let flags = self.get();
        if flags & (Flags::FINISHED | Flags::RESULT_TAKEN | Flags::CANCELLED) == Flags::FINISHED {
            self.set(flags | Flags::RESULT_TAKEN);
            return OnTakeResult::TakeOutput;
        }
        cold_path();
        assert!(flags.contains(Flags::FINISHED), "only a finished fiber has a result");
        self.set(flags | Flags::RESULT_TAKEN);
        if flags.contains(Flags::RESULT_TAKEN) { OnTakeResult::AlreadyTaken } else { OnTakeResult::TakeError }
    }

    /// Notes that the handle of an unfinished fiber is gone.
    pub fn drop_join_interest(&self) {
        self.remove(Flags::JOIN_INTEREST);
    }

    #[inline(always)]
    pub fn mark(&self, mark: Mark, on: bool) {
        let flag = match mark {
            Mark::ParentJoins => Flags::PARENT_JOINS,
            Mark::JoinIsCharged => Flags::JOIN_IS_CHARGED,
            Mark::HasSlowSteps => Flags::HAS_SLOW_STEPS,
            Mark::HasExtra => Flags::HAS_EXTRA,
            Mark::HasWaker => Flags::HAS_WAKER,
            Mark::NeedsFairness => Flags::NEEDS_FAIRNESS,
            Mark::SpawnedDaemons => Flags::SPAWNED_DAEMONS,
            Mark::HandedOver => Flags::HANDED_OVER,
            Mark::HasCallback => Flags::HAS_CALLBACK,
            Mark::OwedFrameTurn => Flags::OWED_FRAME_TURN,
            Mark::WasPreempted => Flags::WAS_PREEMPTED,
            Mark::Actor => Flags::ACTOR,
        };
        if on { self.insert(flag) } else { self.remove(flag) }
    }
}
