use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::Event;
use crate::{ExecutorBuilder, Fiber};

/// A step that took longer than the threshold of [`on_long_step`](ExecutorBuilder::on_long_step).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct LongStep<'a> {
    /// Whose step it was. It knows its name and its spawn site.
    pub fiber: &'a Fiber,
    /// How long the step took.
    pub duration: Duration,
    /// By how much that passed the threshold.
    pub overrun: Duration,
    /// The line of the syscall that ended it. `None` if it ended by yielding, in another crate's future, or with the
    /// fiber's end.
    pub ended_at: Option<&'static Location<'static>>,
}

impl fmt::Display for LongStep<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, spawned at {}, took {:.1?} in one step", self.fiber, self.fiber.spawn_site(), self.duration)?;
        self.ended_at.map_or(Ok(()), |site| write!(f, ", which ended at {site}"))
    }
}

impl ExecutorBuilder {
    /// Calls `hook` after each step that takes longer than `threshold`. It is an [observer](Self::observe).
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let (reports, received) = mpsc::channel();
    /// fiberize::Executor::builder()
    ///     .on_long_step(Duration::from_millis(1), move |step| reports.send(step.duration).unwrap())
    ///     .build()
    ///     .block_on(async { std::thread::sleep(Duration::from_millis(2)) });
    /// assert!(received.try_iter().any(|duration| duration >= Duration::from_millis(2)));
    /// ```
    pub fn on_long_step(self, threshold: Duration, mut hook: impl FnMut(&LongStep<'_>) + 'static) -> Self {
        self.observe(move |seen| {
            let (fiber, duration, ended_at) = match seen.event {
                Event::Syscall { fiber, step, site, .. } => (fiber, step, Some(site)),
                Event::StepEnded { fiber, step } | Event::TurnEnded { fiber, step } => (fiber, step, None),
                _ => return,
            };
            if duration > threshold {
                hook(&LongStep { fiber, duration, overrun: duration - threshold, ended_at });
            }
        })
    }
}
