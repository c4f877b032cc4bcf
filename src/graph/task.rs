//! A task's handle, and its work.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::panic::Location;
use std::rc::Rc;
use std::sync::{Arc, OnceLock, Weak};

use super::TaskError;
use super::nodes::Key;
use super::runner::RunnerState;
use super::shared::Shared;
use crate::Builder;
use crate::kernel::ext::{self, Handle, LocalFiber, SpawnOptions};
use crate::platform::{Lock, unwind};

/// A task's number. It means something for as long as the task is unfinished, or has a handle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub(super) graph: u32,
    pub(super) key: Key,
}

impl TaskId {
    pub(super) fn called(self, name: Option<&str>) -> String {
        name.map_or_else(|| self.to_string(), |name| format!("{name:?}"))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {}", self.key.serial)
    }
}

/// Where a task is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskStatus {
    /// The task has not been started.
    Created,
    /// The task has been started, and some predecessor is not done.
    Waiting,
    /// The task waits for a core.
    Ready,
    /// A core has taken the task, which has not finished.
    Running,
    /// The task has its output.
    Done,
    /// The task gave an error, or panicked.
    Failed,
    /// A task that it depends on has failed or was cancelled.
    Skipped,
    /// The task was cancelled.
    Cancelled,
}

impl TaskStatus {
    pub(super) const COUNT: usize = Self::Cancelled as usize + 1;

    #[inline]
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Skipped | Self::Cancelled)
    }
}

/// How many of a graph's tasks have each [`TaskStatus`]. Those that have ended stay counted after they are freed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Those that have not been started.
    pub created: usize,
    /// Those that have been started, and wait for a predecessor.
    pub waiting: usize,
    /// Those that wait for a core.
    pub ready: usize,
    /// Those that a core has taken.
    pub running: usize,
    /// Those that have given their outputs.
    pub done: usize,
    /// Those that gave an error, or panicked.
    pub failed: usize,
    /// Those that depend on one that failed or was cancelled.
    pub skipped: usize,
    /// Those that were cancelled.
    pub cancelled: usize,
}

impl Counts {
    /// How many have ended, in any way.
    pub fn ended(&self) -> usize {
        self.done + self.failed + self.skipped + self.cancelled
    }

    /// How many have been created, and not discarded.
    pub fn total(&self) -> usize {
        self.created + self.waiting + self.ready + self.running + self.ended()
    }
}

/// A task's id, and its output once it is done. It can be awaited. Dropping it stops nothing.
pub struct Task<T>(pub(super) Arc<Cell<T, dyn Send + Sync>>);

/// One allocation for the work and its output. When it goes, the graph may forget the task.
pub(super) struct Cell<T, W: ?Sized> {
    pub(super) id: TaskId,
    pub(super) graph: Weak<Shared>,
    pub(super) site: &'static Location<'static>,
    pub(super) output: OnceLock<T>,
    pub(super) work: W,
}

impl<T, W: ?Sized> Drop for Cell<T, W> {
    fn drop(&mut self) {
        if let Some(graph) = self.graph.upgrade() {
            graph.state.lock().let_go(self.id.key);
        }
        // One unwinding may drop several handles, and a second panic would abort the process.
        if std::thread::panicking() {
            unwind::discard(self.output.take());
        }
    }
}

pub(super) trait Work: Send + Sync {
    /// Starts it as a child of the running fiber, and returns that child unless it has finished already.
    fn start(self: Arc<Self>, runner_state: Rc<RunnerState>, name: Option<String>) -> Option<LocalFiber>;

    /// Drops the closure, which a handle would otherwise keep.
    fn abandon(&self);
}

impl<T, F> Work for Cell<T, Lock<Option<F>>>
where
    T: Send + Sync + 'static,
    F: AsyncFnOnce() -> Result<T, TaskError> + Send + 'static,
{
    fn start(self: Arc<Self>, runner_state: Rc<RunnerState>, name: Option<String>) -> Option<LocalFiber> {
        let options = SpawnOptions::new(name.map_or_else(Builder::new, |name| Builder::new().name(name))).at(self.site);
        let work = self.work.lock().take().expect("a task starts once");
        Handle::run_child_with(
            options,
            || async move { work().await },
            move |result, _| {
                let outcome = result.map(|result| result.map(|output| _ = self.output.set(output)));
                // With no handle left, this drops the output.
                let key = self.id.key;
                let dropped = ext::catch_failure(move || drop(self));
                runner_state.task_ended(key, dropped.and(outcome));
            },
        )
    }

    fn abandon(&self) {
        let _dropped_outside_the_lock = self.work.lock().take();
    }
}

impl<T> Task<T> {
    /// The task's number.
    pub fn id(&self) -> TaskId {
        self.0.id
    }

    /// `None` unless it is done.
    pub fn output(&self) -> Option<&T> {
        self.0.output.get()
    }
}

impl<T> Clone for Task<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Task<T> {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl<T> Eq for Task<T> {}

impl<T> Hash for Task<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.id().key.serial).finish()
    }
}

/// The output of a task that is done, as [`Graph::after`](super::Graph::after) hands it to a successor.
pub struct Output<T>(pub(super) Task<T>);

impl<T> Deref for Output<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.output().expect("only a task that is done is wrapped")
    }
}

impl<T: fmt::Debug> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Display> fmt::Display for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
