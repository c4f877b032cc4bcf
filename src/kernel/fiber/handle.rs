use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use super::Priority;
use crate::kernel::remote::{FiberShared, Requests};

/// A fiber's number, unique in the process. It prints as the executor's number, a dot, and the fiber's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FiberId {
    pub(in crate::kernel) executor: u64,
    pub(in crate::kernel) serial: u64,
}

impl FiberId {
    /// The number of its executor, as an [`Observation`](crate::inspect::Observation) gives it.
    pub fn executor(self) -> u64 {
        self.executor
    }

    /// Its number on its executor.
    pub(crate) fn serial(self) -> u64 {
        self.serial
    }
}

impl fmt::Display for FiberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.executor, self.serial)
    }
}

/// A handle that steers a fiber from anywhere: another fiber, the host, a callback or another thread.
///
/// On the executor's thread a request takes effect at once; a fiber that it stops in mid-step stops at its next
/// syscall. From another thread it takes effect soon after the turn in progress. On a finished fiber it does nothing.
///
/// ```
/// use fiberize::{Executor, Status, park};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let fiber = executor.spawn(park()).fiber();
/// assert_eq!(executor.run_for(Duration::from_secs(1)), Status::Waiting { next_timer: None });
///
/// std::thread::spawn(move || fiber.unpark()).join().unwrap();
/// assert_eq!(executor.run_for(Duration::from_secs(1)), Status::Done);
/// ```
#[derive(Clone)]
pub struct Fiber(Arc<FiberShared>);

pub(in crate::kernel) struct Identity {
    pub(in crate::kernel) id: FiberId,
    pub(in crate::kernel) name: Option<Cow<'static, str>>,
    pub(in crate::kernel) site: &'static Location<'static>,
    pub(in crate::kernel) priority: Priority,
}

impl Fiber {
    pub(in crate::kernel) fn new(shared: Arc<FiberShared>) -> Self {
        Self(shared)
    }

    fn identity(&self) -> &Identity {
        self.0.identity.as_ref().expect("a handle's line has an identity")
    }

    #[inline]
    pub(in crate::kernel) fn shared(&self) -> &Arc<FiberShared> {
        &self.0
    }

    #[inline]
    pub(in crate::kernel) fn into_shared(self) -> Arc<FiberShared> {
        self.0
    }

    /// The fiber's number.
    pub fn id(&self) -> FiberId {
        self.identity().id
    }

    /// The name that [`Builder::name`](crate::Builder::name) gave it.
    pub fn name(&self) -> Option<&str> {
        self.identity().name.as_deref()
    }

    /// The priority that it was given or inherited.
    pub fn priority(&self) -> Priority {
        self.identity().priority
    }

    /// The place in the source that spawned it.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        self.identity().site
    }

    /// Whether its body and all its children have ended, and their destructors have run.
    pub fn is_finished(&self) -> bool {
        self.shared().is_finished()
    }

    /// Holds the fiber, wherever it is suspended, until [`unpark`](Self::unpark). Its children run on, and wakes
    /// that arrive meanwhile are kept.
    pub fn park(&self) {
        self.shared().request(Requests::HOLD);
    }

    /// Gives the fiber its permit for [`park`](crate::park), and lifts a hold made by [`Fiber::park`].
    pub fn unpark(&self) {
        self.shared().request(Requests::UNPARK);
    }

    /// Holds the fiber and all its descendants until [`resume`](Self::resume). Wakes that arrive meanwhile are kept.
    pub fn pause(&self) {
        self.shared().request(Requests::PAUSE);
    }

    /// Lifts this fiber's [`pause`](Self::pause). A pause of an ancestor or a descendant stays.
    pub fn resume(&self) {
        self.shared().request(Requests::RESUME);
    }

    /// Ends the fiber and all its descendants, held or not. None of them takes another step. Their destructors run
    /// in later turns, children's before their parent's, and only then does a join give
    /// [`Cancelled`](crate::JoinError::Cancelled).
    pub fn cancel(&self) {
        self.shared().request(Requests::CANCEL);
    }
}

impl PartialEq for Fiber {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Fiber {}

impl Hash for Fiber {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Display for Fiber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fiber {}", self.id())?;
        self.name().map_or(Ok(()), |name| write!(f, " {name:?}"))
    }
}

impl fmt::Debug for Fiber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fiber").field("id", &format_args!("{}", self.id())).field("name", &self.name()).finish()
    }
}
