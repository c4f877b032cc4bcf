use std::borrow::Cow;
use std::panic::Location;

use super::{JoinHandle, SendHandle, SendSpawner, Spawner};

/// A fiber's claim on a busy executor. The three share its time 16:4:1, so none starves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Priority {
    /// Runs next when it is woken, unless `High` fibers have just had more than their share.
    High,
    /// The priority of a root fiber that is given none.
    #[default]
    Normal,
    /// For work that can wait.
    Low,
}

impl Priority {
    /// Highest first.
    pub(crate) const ALL: [Self; 3] = [Self::High, Self::Normal, Self::Low];
}

/// A set of priorities.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::kernel) struct Priorities(u8);

impl Priorities {
    /// The bits that a set can have.
    pub(in crate::kernel) const MASK: u8 = 0b111;

    pub(in crate::kernel) fn bit_of(priority: Priority) -> u8 {
        1 << priority as u8
    }

    pub(in crate::kernel) fn from_bits(bits: u8) -> Self {
        Self(bits & Self::MASK)
    }

    pub(in crate::kernel) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(in crate::kernel) fn contains(self, priority: Priority) -> bool {
        self.0 & Self::bit_of(priority) != 0
    }

    pub(in crate::kernel) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Those of them that are higher than `priority`.
    pub(in crate::kernel) fn above(self, priority: Priority) -> Self {
        Self(self.0 & (Self::bit_of(priority) - 1))
    }

    /// Those of them that are no lower than `priority`.
    pub(in crate::kernel) fn down_to(self, priority: Priority) -> Self {
        Self(self.0 & (2 * Self::bit_of(priority) - 1))
    }

    /// Highest first.
    pub(in crate::kernel) fn iter(self) -> impl Iterator<Item = Priority> {
        Priority::ALL.into_iter().filter(move |&priority| self.contains(priority))
    }
}

impl FromIterator<Priority> for Priorities {
    fn from_iter<I: IntoIterator<Item = Priority>>(priorities: I) -> Self {
        Self(priorities.into_iter().fold(0, |bits, priority| bits | Self::bit_of(priority)))
    }
}

/// Options for a new fiber.
///
/// ```
/// use fiberize::{Builder, Priority, block_on, current};
///
/// block_on(async {
///     let options = Builder::new().name("indexer").priority(Priority::Low);
///     let indexer = options.spawn(async { current().priority() }).await;
///     assert_eq!(indexer.fiber().name(), Some("indexer"));
///     assert_eq!(indexer.await.unwrap(), Priority::Low);
/// });
/// ```
#[derive(Debug, Clone, Default)]
#[must_use = "a builder starts nothing until one of its `spawn` methods is called"]
pub struct Builder(Option<Box<Options>>);

/// Boxed, so that a plain `spawn` has one word to carry and one test to make.
#[derive(Debug, Clone, Default)]
pub(in crate::kernel) struct Options {
    pub(in crate::kernel) name: Option<Cow<'static, str>>,
    pub(in crate::kernel) priority: Option<Priority>,
    pub(in crate::kernel) is_daemon: bool,
    pub(in crate::kernel) is_root: bool,
}

/// A builder's options, and where it was used.
pub(crate) struct SpawnOptions {
    pub(in crate::kernel) options: Option<Box<Options>>,
    pub(in crate::kernel) site: &'static Location<'static>,
}

impl SpawnOptions {
    pub(crate) fn at(self, site: &'static Location<'static>) -> Self {
        Self { site, ..self }
    }

    /// The priority that a root fiber with these options has.
    pub(crate) fn root_priority(&self) -> Priority {
        self.options.as_ref().and_then(|options| options.priority).unwrap_or_default()
    }
}

impl Builder {
    /// The options that a plain `spawn` uses.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the fiber, for reports and for [`Fiber::name`](crate::Fiber::name).
    pub fn name(self, name: impl Into<Cow<'static, str>>) -> Self {
        self.with(|options| options.name = Some(name.into()))
    }

    /// Without this, a child has its parent's priority and a root has `Normal`.
    pub fn priority(self, priority: Priority) -> Self {
        self.with(|options| options.priority = Some(priority))
    }

    /// The fiber is cancelled when its parent's body ends, where an ordinary child is waited for.
    /// A root has no parent, so this means nothing for one.
    pub fn daemon(self) -> Self {
        self.with(|options| options.is_daemon = true)
    }

    /// The fiber is no child of the one that spawns it, and may outlive it.
    pub fn root(self) -> Self {
        self.with(|options| options.is_root = true)
    }

    /// Starts a root fiber, as [`Spawner::spawn`] does.
    #[track_caller]
    pub fn spawn_on<F: Future + 'static>(self, at: &Spawner, fiber: F) -> JoinHandle<F::Output> {
        at.spawn_with(self, fiber)
    }

    /// Starts a root fiber from any thread, as [`SendSpawner::spawn`] does.
    #[track_caller]
    pub fn spawn_via<T: Send + 'static>(
        self,
        at: &SendSpawner,
        body: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> SendHandle<T> {
        SendHandle::start(at, self.used_here(), body)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn used_here(self) -> SpawnOptions {
        SpawnOptions { options: self.0, site: Location::caller() }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(self.0.get_or_insert_default());
        self
    }
}
