use std::collections::BTreeMap;
use std::fmt;

use super::{TaskId, TaskStatus};

/// What a task may fail with. A panic becomes a [`JoinError`](crate::JoinError).
pub type TaskError = Box<dyn std::error::Error + Send + Sync>;

/// Why a graph refused a change. [`Graph::explain`](super::Graph::explain) words it with the tasks' names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum GraphError {
    /// The task is another graph's, or was discarded, or has finished and has no handle left.
    Unknown(TaskId),
    /// The task has been started, or cancelled.
    AlreadyStarted(TaskId),
    /// The edge would close a cycle: each of these tasks would wait for the next, and the last for the first.
    Cycle(Vec<TaskId>),
    /// The task waits for 2²⁵ − 1 others, which is the most that it can.
    TooManyEdges(TaskId),
}

impl GraphError {
    pub(super) fn in_words(&self, name: impl Fn(TaskId) -> String) -> String {
        match self {
            Self::Unknown(task) => {
                format!(
                    "the graph does not know {}: it is another's, or discarded, or finished and unheld",
                    name(*task)
                )
            }
            Self::AlreadyStarted(task) => format!("{} has already been started", name(*task)),
            Self::TooManyEdges(task) => {
                format!("{} waits for 33 million tasks, which is the limit; have others gather them", name(*task))
            }
            Self::Cycle(tasks) => {
                let names: Vec<_> = tasks.iter().chain(tasks.first()).map(|&task| name(task)).collect();
                format!("the edge would close a cycle: {}", names.join(" waits for "))
            }
        }
    }
}

impl fmt::Display for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_words(|task| task.to_string()))
    }
}

impl std::error::Error for GraphError {}

/// What did not run to its end. Each task is reported once, except that a stuck one is for as long as it is stuck.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Incomplete {
    /// Each task that gave an error or panicked, with the cause.
    pub failed: Vec<(TaskId, TaskError)>,
    /// Those that depend on a task that failed or was cancelled.
    pub skipped: Vec<TaskId>,
    /// Those that wait, directly or not, on an unstarted task. They still run if it is started later.
    pub stuck: Vec<TaskId>,
    /// Those that [`Graph::cancel_all`](super::Graph::cancel_all) or [a failure](super::Graph::stop_at_first_failure) ended, or whose
    /// executor was dropped.
    pub cancelled: Vec<TaskId>,
    /// Boxed, so that a `Result` of this stays small.
    pub(super) names: Box<Names>,
}

/// The two are gathered at different times, and merging them would be one long step.
#[derive(Debug, Default)]
pub(super) struct Names {
    pub(super) ended: BTreeMap<TaskId, String>,
    pub(super) stuck: BTreeMap<TaskId, String>,
}

impl Incomplete {
    /// The name of one of these tasks, if it has one.
    pub fn name(&self, task: TaskId) -> Option<&str> {
        self.names.ended.get(&task).or_else(|| self.names.stuck.get(&task)).map(String::as_str)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.failed.is_empty() && [&self.skipped, &self.stuck, &self.cancelled].iter().all(|tasks| tasks.is_empty())
    }

    /// Its text, with at most so many of the failures.
    pub(super) fn in_words(&self, most: usize) -> String {
        let counts = [self.failed.len(), self.skipped.len(), self.stuck.len(), self.cancelled.len()];
        let [failed, skipped, stuck, cancelled] = counts;
        let mut text =
            format!("tasks did not finish: {failed} failed, {skipped} skipped, {stuck} stuck, {cancelled} cancelled");
        for (task, error) in self.failed.iter().take(most) {
            text += &format!("\n  {}: {error}", task.called(self.name(*task)));
        }
        text
    }
}

impl fmt::Display for Incomplete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_words(usize::MAX))
    }
}

impl std::error::Error for Incomplete {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let (_, first_failure) = self.failed.first()?;
        Some(&**first_failure)
    }
}

/// A task that was awaited has ended without an output. [`Graph::finished`](super::Graph::finished) has the cause of a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct NoOutput {
    /// The task that was awaited.
    pub task: TaskId,
    /// How it ended. `None` if it was discarded, or if its graph has been dropped.
    pub status: Option<TaskStatus>,
}

impl fmt::Display for NoOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.status {
            Some(TaskStatus::Failed) => "it failed, and `Graph::finished` says why",
            Some(TaskStatus::Skipped) => "a task that it depends on failed or was cancelled",
            Some(_) => "it was cancelled",
            None => "it was discarded, or its graph was dropped",
        };
        write!(f, "{} has no output: {cause}", self.task)
    }
}

impl std::error::Error for NoOutput {}
