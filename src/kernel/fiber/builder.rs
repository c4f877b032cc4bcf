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
pub(crate) struct Origin {
    pub(in crate::kernel) options: Option<Box<Options>>,
    pub(in crate::kernel) site: &'static Location<'static>,
}

impl Origin {
    pub(crate) fn at(self, site: &'static Location<'static>) -> Self {
        Self { site, ..self }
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
    pub(crate) fn used_here(self) -> Origin {
        Origin { options: self.0, site: Location::caller() }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(self.0.get_or_insert_default());
        self
    }
}
