//! Plain values that the rest of the kernel passes around.

use std::fmt;
use std::time::Duration;

use crate::platform::Instant;

/// A fiber's number, unique in the process. It prints as the executor's number, a dot, and the fiber's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FiberId {
    pub(super) executor: u64,
    pub(super) serial: u64,
}

impl FiberId {
    /// The number of its executor, as an [`Observation`](crate::inspect::Observation) gives it.
    pub fn executor(self) -> u64 {
        self.executor
    }

    /// The fiber's number on its executor, counting from 1.
    pub fn serial(self) -> u64 {
        self.serial
    }
}

impl fmt::Display for FiberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.executor, self.serial)
    }
}

/// A fiber's share of a busy executor. The three share its time 16:4:1, so none starves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Priority {
    /// Runs next when it is woken, unless `High` fibers have just had more than their share.
    High,
    /// The priority of a root fiber that is given none.
    #[default]
    Normal,
    /// Suits work that can wait.
    Low,
}

impl Priority {
    /// Lists every priority, highest first.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::High, Self::Normal, Self::Low].into_iter()
    }
}

/// A set of priorities.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Priorities(u8);

impl Priorities {
    /// The bits that a set can have.
    pub const MASK: u8 = 0b111;

    pub fn bit_of(priority: Priority) -> u8 {
        1 << priority as u8
    }

    pub fn from_bits(bits: u8) -> Self {
        Self(bits & Self::MASK)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, priority: Priority) -> bool {
        self.0 & Self::bit_of(priority) != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Those of them that are higher than `priority`.
    pub fn above(self, priority: Priority) -> Self {
        Self(self.0 & (Self::bit_of(priority) - 1))
    }

    /// Those of them that are no lower than `priority`.
    pub fn down_to(self, priority: Priority) -> Self {
        Self(self.0 & (2 * Self::bit_of(priority) - 1))
    }

    /// Highest first.
    pub fn iter(self) -> impl Iterator<Item = Priority> {
        Priority::all().filter(move |&priority| self.contains(priority))
    }
}

impl FromIterator<Priority> for Priorities {
    fn from_iter<I: IntoIterator<Item = Priority>>(priorities: I) -> Self {
        Self(priorities.into_iter().fold(0, |bits, priority| bits | Self::bit_of(priority)))
    }
}

/// An operation that costs a reduction: a syscall, or another of this library's futures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// [`join`](crate::join), or awaiting a handle.
    Join,
    /// [`park`](crate::park).
    Park,
    /// A [timer](crate::time).
    Sleep,
    /// [`next_frame`](crate::host::next_frame).
    NextFrame,
    /// Taking permits from a [`Semaphore`](crate::sync::Semaphore).
    Acquire,
    /// Receiving from a [`Mailbox`](crate::actor::Mailbox).
    Receive,
    /// Waiting for room in a bounded mailbox.
    Send,
    /// Awaiting a [`Promise`](crate::actor::Promise).
    Promise,
    /// [`AnyPid::exited`](crate::actor::AnyPid::exited).
    Exited,
    /// Any form of [`run`](crate::run).
    Run,
    /// [`spawn`](crate::spawn).
    Spawn,
    /// [`unpark`](crate::unpark).
    Unpark,
    /// [`checkpoint`](crate::checkpoint), or an item of [`compute`](crate::compute).
    Checkpoint,
}

impl Call {
    /// The calls that can wait. They come first in the enum, so that each has a bit in a fiber's state.
    pub(super) const THAT_WAIT: [Self; 9] = [
        Self::Join,
        Self::Park,
        Self::Sleep,
        Self::NextFrame,
        Self::Acquire,
        Self::Receive,
        Self::Send,
        Self::Promise,
        Self::Exited,
    ];
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Join => "join",
            Self::Park => "park",
            Self::Sleep => "sleep",
            Self::NextFrame => "next_frame",
            Self::Acquire => "acquire",
            Self::Receive => "recv",
            Self::Send => "send_wait",
            Self::Promise => "a promise",
            Self::Exited => "exited",
            Self::Run => "run",
            Self::Spawn => "spawn",
            Self::Unpark => "unpark",
            Self::Checkpoint => "checkpoint",
        })
    }
}

/// Why a slice ended, and so when the host should call again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// No fiber exists, and nothing is left to clean up.
    Done,
    /// There is more to run: call again soon. No `on_wake` will say so.
    OutOfTime,
    /// Every fiber waits: call again at `next_timer`, or when [`on_wake`](crate::ExecutorBuilder::on_wake) is called.
    Waiting {
        /// When the earliest timer is due, by the clock that timers follow. A wait for
        /// [`next_frame`](crate::host::next_frame) counts as a timer that is due a sixtieth of a second after its
        /// frame began, unless the host [begins the frames](crate::Executor::begin_frame).
        next_timer: Option<Instant>,
    },
}

/// What an executor did, in [one slice](crate::Executor::last_slice) or [in all](crate::Executor::totals).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of `run_until` and its kin.
    pub slices: u64,
    /// Steps of fibers, which is also the reductions that they spent.
    pub steps: u64,
    /// Turns given to fibers.
    pub turns: u64,
    /// Time spent in slices.
    pub time: Duration,
    /// The part of that time which lay past a deadline.
    pub overshoot: Duration,
    /// The greatest overshoot of one slice.
    pub worst_overshoot: Duration,
}

impl Counters {
    /// Adds the counters of one more slice.
    pub(super) fn add(&mut self, more: &Self) {
        self.slices += more.slices;
        self.steps += more.steps;
        self.turns += more.turns;
        self.time += more.time;
        self.overshoot += more.overshoot;
        self.worst_overshoot = self.worst_overshoot.max(more.worst_overshoot);
    }
}
