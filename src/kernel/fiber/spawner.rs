use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::{Builder, JoinHandle, NewFiber, Priority, SendHandle};
use crate::kernel::executor::shutdown;
use crate::kernel::remote::{Message, Placer, RemoteHandle, RemoteJob};
use crate::kernel::state::Kernel;

/// Starts root fibers from synchronous code on the executor's thread.
///
/// ```
/// let mut executor = fiberize::Executor::new();
/// let spawner = executor.spawner();
/// let on_click = move || spawner.spawn(async { "saved" });
/// assert_eq!(executor.block_on(on_click()).unwrap(), "saved");
/// ```
#[derive(Clone)]
pub struct Spawner {
    pub(in crate::kernel) kernel: Rc<Kernel>,
}

impl Spawner {
    /// Starts a root fiber. If the executor has been dropped, it joins as [`Cancelled`](crate::JoinError::Cancelled).
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, fiber: F) -> JoinHandle<F::Output> {
        self.spawn_with(Builder::new(), fiber)
    }

    #[inline]
    #[track_caller]
    pub(super) fn spawn_with<F: Future + 'static>(&self, options: Builder, fiber: F) -> JoinHandle<F::Output> {
        let handle = NewFiber::new(options, fiber).start_as_root(&self.kernel);
        self.announce_root();
        handle
    }

    #[inline]
    pub(crate) fn announce_root(&self) {
        self.kernel.tell_host();
        if self.kernel.is_closed() {
            shutdown(&self.kernel);
        }
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner").finish_non_exhaustive()
    }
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
pub struct SendSpawner(pub(in crate::kernel) Target);

#[derive(Clone)]
pub(in crate::kernel) enum Target {
    One(RemoteHandle),
    Several(Arc<dyn Placer>),
}

impl SendSpawner {
    pub(in crate::kernel) fn of(kernel: &Kernel) -> Self {
        Self(Target::One(RemoteHandle(kernel.inbox.clone())))
    }

    /// Where its next fiber would go.
    pub(crate) fn choose(&self) -> RemoteHandle {
        match &self.0 {
            Target::One(home) => home.clone(),
            Target::Several(placer) => placer.choose(),
        }
    }

    /// Runs `job` on one of its executors, between turns. If they are gone, it is dropped instead.
    pub(crate) fn offer(&self, priority: Priority, job: RemoteJob) {
        match &self.0 {
            Target::One(home) => home.0.post(priority, Message::RemoteJob(job)),
            Target::Several(placer) => placer.offer(priority, job),
        }
    }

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
