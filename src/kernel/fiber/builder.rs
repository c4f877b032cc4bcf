use std::borrow::Cow;
use std::panic::Location;

use super::{JoinHandle, SendHandle, SendSpawner, Spawner};

/// A fiber's claim on a busy executor. The three share its time 16:4:1, so none starves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
// As a byte among other options, it stalls a wider load in every `spawn`.
#[repr(u32)]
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
pub struct Builder {
    name: Option<Name>,
    priority: Option<Priority>,
    is_daemon: bool,
    is_root: bool,
}

/// Boxed, to keep the options of an unnamed fiber small.
type Name = Box<Cow<'static, str>>;

/// A builder's options, and where it was used.
pub(in crate::kernel) struct Origin {
    pub(in crate::kernel) name: Option<Name>,
    pub(in crate::kernel) site: &'static Location<'static>,
    pub(in crate::kernel) priority: Option<Priority>,
    pub(in crate::kernel) is_daemon: bool,
    pub(in crate::kernel) is_root: bool,
}

impl Builder {
    /// The options that a plain `spawn` uses.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the fiber, for reports and for [`Fiber::name`](crate::Fiber::name).
    pub fn name(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: Some(Box::new(name.into())), ..self }
    }

    /// Without this, a child has its parent's priority and a root has `Normal`.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// The fiber is cancelled when its parent's body ends, where an ordinary child is waited for.
    /// A root has no parent, so this means nothing for one.
    pub fn daemon(self) -> Self {
        Self { is_daemon: true, ..self }
    }

    /// The fiber is no child of the one that spawns it, and may outlive it.
    pub fn root(self) -> Self {
        Self { is_root: true, ..self }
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
        SendHandle::start(&at.inbox, self.used_here(), body)
    }

    #[inline]
    #[track_caller]
    pub(in crate::kernel) fn used_here(self) -> Origin {
        let Self { name, priority, is_daemon, is_root } = self;
        Origin { name, site: Location::caller(), priority, is_daemon, is_root }
    }
}
