//! The options of a new fiber, and the handles that start root fibers.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::join::{JoinHandle, NewFiber};
use super::sched::{CustomOptions, Handle, RemoteFiber, RemoteHandle, RemoteJob, SpawnOptions, context};
use super::send_handle::SendHandle;
use super::task::Task;
use super::types::Priority;
use crate::platform::unwind::Contained;
use crate::util::boxing_if_large;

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
pub struct Builder(Option<Box<CustomOptions>>);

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

    /// Sets the fiber's priority. Without this, a child has its parent's and a root has `Normal`.
    pub fn priority(self, priority: Priority) -> Self {
        self.with(|options| options.priority = Some(priority))
    }

    /// Has the fiber cancelled when its parent's body ends, where an ordinary child is waited for.
    /// A root has no parent, so this means nothing for one.
    pub fn daemon(self) -> Self {
        self.with(|options| options.is_daemon = true)
    }

    /// Makes the fiber no child of the one that spawns it, so that it may outlive that one. It stays in that one's
    /// [`Group`](crate::Group).
    pub fn root(self) -> Self {
        self.with(|options| options.is_root = true)
    }

    /// Starts a root fiber, as [`Spawner::spawn`] does.
    #[inline]
    #[track_caller]
    pub fn spawn_on<F: Future + 'static>(self, at: &Spawner, fiber: F) -> JoinHandle<F::Output> {
        let new_fiber = boxing_if_large!(fiber: F => NewFiber::new(fiber, SpawnOptions::new(self)));
        let handle = new_fiber.start_on(&at.0);
        at.0.announce_spawn();
        handle
    }

    /// Starts a root fiber, as [`Spawner::spawn_task`] does.
    #[track_caller]
    pub fn spawn_task_on<F: Future<Output: Send> + 'static>(self, at: &Spawner, fiber: F) -> Task<F::Output> {
        let (kernel, options) = (&at.0.kernel, SpawnOptions::new(self));
        let handle = boxing_if_large!(fiber: F => SendHandle::start_here(|sender| {
            let fiber = kernel.spawn_with_callback(fiber, sender.into_callback(), options, at.0.parent_of_new());
            RemoteFiber::new(kernel, fiber)
        }));
        let task = handle.cancel_on_drop();
        at.0.announce_spawn();
        task
    }

    /// Starts a root fiber from any thread, as [`SendSpawner::spawn`] does.
    #[track_caller]
    pub fn spawn_via<T: Send + 'static>(
        self,
        at: &SendSpawner,
        body: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> SendHandle<T> {
        let options = SpawnOptions::new(self);
        let priority = options.root_priority();
        let (handle, sender) = SendHandle::new();
        if let Some(caller) = context::running() {
            caller.note_hand_over();
        }
        // A tuple fixes the order of dropping: a job that never runs drops the body before it reports the cancel.
        let captured = (Contained::new(body), sender);
        let start = move |executor: &Handle| {
            let (body, sender) = { captured };
            let body = body.into_inner();
            sender.start(&executor.kernel, options, async move { body().await });
        };
        at.offer(priority, Box::new(start));
        handle
    }

    fn with(mut self, change: impl FnOnce(&mut CustomOptions)) -> Self {
        change(self.0.get_or_insert_default());
        self
    }
}

impl SpawnOptions {
    /// Takes the builder's options, and names the caller as the place that spawned the fiber.
    #[inline]
    #[track_caller]
    pub fn new(builder: Builder) -> Self {
        Self { custom: builder.0, site: Location::caller() }
    }
}

/// Starts root fibers from synchronous code on the executor's thread.
///
/// ```
/// let mut executor = fiberize::Executor::new();
/// let spawner = executor.spawner();
/// let on_click = move || spawner.spawn(async { "saved" });
/// assert_eq!(executor.block_on(on_click()).unwrap(), "saved");
/// ```
#[derive(Clone)]
pub struct Spawner(pub(super) Handle);

impl Spawner {
    /// Starts a root fiber. If the executor has been dropped, it joins as [`Cancelled`](crate::JoinError::Cancelled).
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, fiber: F) -> JoinHandle<F::Output> {
        boxing_if_large!(fiber: F => Builder::new().spawn_on(self, fiber))
    }

    /// As [`spawn`](Self::spawn), but dropping the [`Task`] cancels the fiber, on whichever thread that happens.
    #[track_caller]
    pub fn spawn_task<F: Future<Output: Send> + 'static>(&self, fiber: F) -> Task<F::Output> {
        boxing_if_large!(fiber: F => Builder::new().spawn_task_on(self, fiber))
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner").finish_non_exhaustive()
    }
}

/// A spawner for the executor of the running fiber, and for its [`Group`](crate::Group) if it is in one.
///
/// # Panics
/// Outside a fiber.
#[inline]
#[track_caller]
pub fn spawner() -> Spawner {
    let (kernel, fiber) = context::require_fiber("`spawner` was called", "take one from `Executor::spawner`");
    Spawner(Handle { group: kernel.group_of(fiber), kernel })
}

/// Starts root fibers from any thread.
///
/// ```
/// use fiberize::Executor;
///
/// let mut executor = Executor::new();
/// let spawner = executor.send_spawner();
/// let handle = std::thread::spawn(move || spawner.spawn(async || 6 * 7)).join().unwrap();
/// assert_eq!(executor.block_on(handle).unwrap(), 42);
/// ```
#[derive(Clone)]
pub struct SendSpawner(pub(super) Target);

/// Where a `SendSpawner` starts its fibers.
#[derive(Clone)]
pub(super) enum Target {
    One(RemoteHandle),
    Several(Arc<dyn Placer>),
}

impl SendSpawner {
    /// Starts a root fiber. `body` is called on the executor's thread, so its future need not be `Send`.
    /// If the executor has been dropped, the fiber joins as [`Cancelled`](crate::JoinError::Cancelled).
    #[track_caller]
    pub fn spawn<T: Send + 'static>(&self, body: impl AsyncFnOnce() -> T + Send + 'static) -> SendHandle<T> {
        Builder::new().spawn_via(self, body)
    }
}

impl fmt::Debug for SendSpawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSpawner").finish_non_exhaustive()
    }
}

/// Decides on which executor work runs.
pub trait Placer: Send + Sync + 'static {
    /// Picks an executor for work that must know its place now.
    fn choose(&self) -> RemoteHandle;

    /// Runs `job` on any of the executors, between turns. If they are gone, it drops the job instead.
    fn offer(&self, priority: Priority, job: RemoteJob);

    /// How many executors it chooses among.
    fn width(&self) -> usize {
        1
    }

    /// Makes a spawner whose fibers this places.
    fn into_spawner(self) -> SendSpawner
    where
        Self: Sized,
    {
        SendSpawner(Target::Several(Arc::new(self)))
    }
}

impl Placer for SendSpawner {
    fn choose(&self) -> RemoteHandle {
        match &self.0 {
            Target::One(executor) => executor.clone(),
            Target::Several(placer) => placer.choose(),
        }
    }

    fn offer(&self, priority: Priority, job: RemoteJob) {
        match &self.0 {
            Target::One(executor) => executor.post(priority, job),
            Target::Several(placer) => placer.offer(priority, job),
        }
    }

    fn width(&self) -> usize {
        match &self.0 {
            Target::One(_) => 1,
            Target::Several(placer) => placer.width(),
        }
    }
}
