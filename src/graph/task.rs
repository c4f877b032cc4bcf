//! A task's handle, and its work.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::panic::Location;
use std::rc::Rc;

use super::TaskError;
use super::cell::{Reader, Work, Writer};
use super::page::{Key, Page};
use super::round::Round;
use crate::Builder;
use crate::kernel::ext::{self, Handle, LocalFiber, SpawnOptions};
use crate::platform::unwind;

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
        write!(f, "task {}", self.key.serial())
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
    pub(super) fn has_begun(self) -> bool {
        self == Self::Running || self.is_final()
    }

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
pub struct Task<T>(pub(super) Reader<T>);

impl Page {
    /// Notes that the last handle of a task has gone, so that the graph may forget it, and then drops its output.
    pub(super) fn let_go<T>(&self, key: Key, output: Option<T>) {
        if let Some(graph) = self.graph.upgrade() {
            graph.state.lock().let_go(key);
        }
        // One unwinding may drop several handles, and a second panic would abort the process.
        if std::thread::panicking() {
            unwind::discard(output);
        }
    }
}

/// What a runner gives to a task that it starts.
pub(super) struct Start {
    pub(super) round: Rc<Round>,
    pub(super) name: Option<String>,
}

impl<F, T> Work for F
where
    T: Send + Sync + 'static,
    F: AsyncFnOnce() -> Result<T, TaskError> + Send + 'static,
{
    type Output = T;

    #[inline]
    fn start(self, writer: Writer<T>, site: &'static Location<'static>, start: Start) -> Option<LocalFiber> {
        let Start { round, name } = start;
        Handle::run_child_with(
            SpawnOptions::new(name.map_or_else(Builder::new, |name| Builder::new().name(name))).at(site),
            || async move { self().await },
            move |result, _| {
                let mut output = None;
                let outcome = result.map(|result| result.map(|value| output = Some(value)));
                let (unread, page, key) = writer.finish(output);
                let dropped = ext::catch_failure(move || drop(unread));
                round.task_ended(&page, key, dropped.and(outcome));
            },
        )
    }
}

impl<T> Task<T> {
    /// The task's number.
    #[inline]
    pub fn id(&self) -> TaskId {
        TaskId { graph: self.0.page().graph_number, key: self.0.key() }
    }

    /// `None` unless it is done.
    pub fn output(&self) -> Option<&T> {
        self.0.get()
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
        f.debug_tuple("Task").field(&self.id().key.serial()).finish()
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
