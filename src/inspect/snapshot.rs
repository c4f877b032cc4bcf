use std::fmt;

use super::{FiberInfo, State};
use crate::actor::{AnyPid, AskError, suspected_cycles};
use crate::kernel::ext::Handle;
use crate::{Executor, Instant, Spawner};

/// Deeper fibers are not indented further, so that the text grows only with their number.
const MOST_INDENTS: usize = 32;

/// An executor's fibers at one moment. It prints as a tree, a line for each.
///
/// ```
/// let mut executor = fiberize::Executor::new();
/// executor.spawn(fiberize::park()).detach();
/// executor.run_for(std::time::Duration::from_secs(1));
/// assert!(executor.snapshot().to_string().contains("waiting in park"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The unfinished fibers, each followed by its descendants, and older ones first.
    pub fibers: Vec<FiberInfo>,
    /// The time by the clock that timers follow.
    pub taken_at: Instant,
    /// Cycles of actors, each of which waits for an answer from the next, and the last from the first. None has been given
    /// [`Deadlock`](AskError::Deadlock), because something else may yet end one of its waits.
    ///
    /// A cycle is listed once the executor has been idle since it formed, or has been busy for some hundreds of batches.
    pub suspected_deadlocks: Vec<Vec<AnyPid>>,
}

impl Executor {
    /// Describes every fiber, and polls none. It takes time in proportion to the fibers and timers, in one go.
    /// [`Snapshot`] has an example.
    #[must_use]
    pub fn snapshot(&self) -> Snapshot {
        self.spawner().snapshot()
    }
}

impl Spawner {
    /// As [`Executor::snapshot`]. It also works from a fiber or a hook.
    #[must_use]
    pub fn snapshot(&self) -> Snapshot {
        let (fibers, taken_at) = Handle::of(self).snapshot();
        Snapshot { fibers, taken_at, suspected_deadlocks: suspected_cycles(Handle::of(self)) }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for fiber in &self.fibers {
            write!(f, "{:1$}fiber {2}", "", 2 * fiber.depth.min(MOST_INDENTS), fiber.id)?;
            if let Some(name) = &fiber.name {
                write!(f, " {name:?}")?;
            }
            write!(f, "{}: {}", if fiber.is_actor { ", an actor" } else { "" }, in_words(fiber))?;
            for (number, wait) in fiber.waits.iter().enumerate() {
                write!(f, " {} {}", if number == 0 { "in" } else { "and" }, wait.call)?;
                if let Some(other) = &wait.fiber {
                    write!(f, " of fiber {other}")?;
                }
                let left = wait.until.map(|due| due.saturating_duration_since(self.taken_at));
                if let Some(left) = &left {
                    write!(f, " for {left:.1?} more")?;
                }
            }
            writeln!(f, "; {:?}, {} reductions, spawned at {}", fiber.priority, fiber.reductions, fiber.spawn_site)?;
        }
        for cycle in &self.suspected_deadlocks {
            writeln!(f, "suspected {}", AskError::Deadlock(cycle.clone()))?;
        }
        Ok(())
    }
}

fn in_words(fiber: &FiberInfo) -> &'static str {
    match fiber.state {
        State::Running => "running",
        State::Ready => "ready",
        State::Waiting => "waiting",
        State::Held => "held",
        State::Paused => "paused",
        State::WaitingForChildren => "waiting for its children",
        State::Cancelling => "cancelling",
    }
}
