//! The public handle to a fiber, and what a fiber can learn about itself without suspending.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::context::{self, START_A_FIBER};
use super::control::Requests;
use super::remote::{FiberShared, Message};
use crate::kernel::error::JoinError;
use crate::kernel::inbox::Inbox;
use crate::kernel::types::{FiberId, Priority};
use crate::platform::print_error;
use crate::util::probe::{self, Object};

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

impl Fiber {
    /// Whether anything holds it besides its own fiber's record.
    pub(in crate::kernel) fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// What a `Fiber` can tell on any thread, and after the fiber has finished.
pub struct Identity {
    pub id: FiberId,
    pub name: Option<Cow<'static, str>>,
    pub site: &'static Location<'static>,
}

impl Fiber {
    pub(super) fn new(inbox: Arc<Inbox<Message>>, identity: Identity, priority: Priority) -> Self {
        let shared = FiberShared::new(inbox, identity.id.executor(), Some(Box::new(identity)));
        shared.note_priority(priority);
        Self(shared)
    }

    fn identity(&self) -> &Identity {
        self.0.identity.as_ref().expect("a `Fiber` is made with an identity")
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

    /// The priority that it was given or inherited. A descendant shows an ancestor's change by its next turn.
    pub fn priority(&self) -> Priority {
        self.shared().priority()
    }

    /// Changes the priority of the fiber, and of its descendants that were not given one of their own. A timer that is
    /// set already still fires as work of the old priority.
    ///
    /// ```
    /// use fiberize::{Priority, block_on, current};
    ///
    /// block_on(async {
    ///     current().set_priority(Priority::Low);
    ///     assert_eq!(current().priority(), Priority::Low);
    /// });
    /// ```
    pub fn set_priority(&self, priority: Priority) {
        self.0.clone().set_priority(priority);
    }

    /// The place in the source that spawned it.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        self.identity().site
    }

    /// Whether its body and all its children have ended, and their destructors have run.
    pub fn is_finished(&self) -> bool {
        probe::effect(Object::Everything);
        self.shared().is_finished()
    }

    /// Holds the fiber, wherever it is suspended, until [`unpark`](Self::unpark). Its children run on, and wakes
    /// that arrive meanwhile are kept.
    pub fn park(&self) {
        probe::effect(Object::Everything);
        self.shared().request(Requests::HOLD);
    }

    /// Gives the fiber its permit for [`park`](crate::park), and lifts a hold made by [`Fiber::park`].
    pub fn unpark(&self) {
        probe::effect(Object::Everything);
        self.shared().request(Requests::UNPARK);
    }

    /// Holds the fiber and all its descendants until [`resume`](Self::resume). Wakes that arrive meanwhile are kept.
    pub fn pause(&self) {
        probe::effect(Object::Everything);
        self.shared().request(Requests::PAUSE);
    }

    /// Lifts this fiber's [`pause`](Self::pause). A pause of an ancestor or a descendant stays.
    pub fn resume(&self) {
        probe::effect(Object::Everything);
        self.shared().request(Requests::RESUME);
    }

    /// Ends the fiber and all its descendants, held or not. None of them takes another step. Their destructors run
    /// in later turns, children's before their parent's, and only then does a join give
    /// [`Cancelled`](crate::JoinError::Cancelled).
    pub fn cancel(&self) {
        probe::effect(Object::Everything);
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
        match self.name() {
            Some(name) => write!(f, "fiber {} {name:?}", self.id()),
            None => write!(f, "fiber {}", self.id()),
        }
    }
}

impl fmt::Debug for Fiber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_fiber(self.id(), self.name()).fmt(f)
    }
}

/// Prints as the `Fiber` with this id and name does under `{:?}`.
pub fn debug_fiber(id: FiberId, name: Option<&str>) -> impl fmt::Debug {
    fmt::from_fn(move |f| f.debug_struct("Fiber").field("id", &format_args!("{id}")).field("name", &name).finish())
}

/// Prints a failure, as the default `on_failure` does.
pub fn print_failure(fiber: &Fiber, error: &JoinError) {
    print_error(&format!("nothing joined {fiber}, spawned at {}: {error}", fiber.spawn_site()));
}

/// The running fiber, which knows its own id, name and priority.
///
/// ```
/// # use fiberize::{current, parent, reductions, spawn, time_left};
/// # use std::time::Duration;
/// # fiberize::block_on(async {
/// let me = current();
/// let child = spawn(async { (parent(), reductions(), time_left()) }).await;
/// let (its_parent, spent, left) = child.await.unwrap();
/// assert_eq!((its_parent, spent), (Some(me), 1));
/// assert!(left < Duration::from_secs(1));
/// # });
/// ```
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn current() -> Fiber {
    let (kernel, fiber) = context::require_fiber("`current` was called", START_A_FIBER);
    kernel.handle(fiber)
}

/// The running fiber's parent, or `None` for a root.
///
/// [`current`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn parent() -> Option<Fiber> {
    let (kernel, fiber) = context::require_fiber("`parent` was called", START_A_FIBER);
    fiber.parent().map(|parent| kernel.handle(parent))
}

/// How many reductions the running fiber has spent: one for each step, the present one included.
///
/// [`current`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn reductions() -> u64 {
    let (kernel, fiber) = context::require_fiber("`reductions` was called", START_A_FIBER);
    fiber.reductions.get() + kernel.budget.spent_in_turn()
}

/// The time until the deadline of the slice in progress. It reads the clock.
///
/// [`current`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn time_left() -> Duration {
    let (kernel, _) = context::require_fiber("`time_left` was called", START_A_FIBER);
    let now = kernel.now();
    kernel.budget.deadline().map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(now))
}
