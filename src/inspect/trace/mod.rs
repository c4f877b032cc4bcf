//! Recording what an observer is told.

mod json;

use std::collections::VecDeque;
use std::fmt;
use std::io;
use std::panic::Location;
use std::sync::Arc;

use super::{Call, Event, Observation};
use crate::platform::Lock;
use crate::{Counters, Fiber, Instant, Status};

/// A recording of the latest slices, turns and syscalls, which [Perfetto](https://ui.perfetto.dev) opens.
///
/// Clones share one buffer, so executors on any threads can record into it. Each gets a track.
///
/// ```
/// use fiberize::{Executor, inspect::Trace};
///
/// let trace = Trace::new(100_000);
/// Executor::builder().observe(trace.recorder()).build().block_on(fiberize::yield_now());
/// let mut json = Vec::new();
/// trace.write_json(&mut json)?;
/// assert!(String::from_utf8_lossy(&json).contains(r#""name":"slice""#));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Trace {
    entries: Arc<Lock<VecDeque<Entry>>>,
    capacity: usize,
}

/// A span is entered whole, when it ends, so that forgetting old entries leaves none half open.
#[derive(Clone)]
struct Entry {
    executor: u64,
    /// Counts the observations of its executor, up to the one at which it began. It orders those of one clock tick.
    number: u64,
    began: Instant,
    ended: Instant,
    what: What,
}

#[derive(Clone)]
enum What {
    Slice(Status, Counters),
    Deadline,
    Turn(Fiber),
    Syscall(Call, &'static Location<'static>),
}

impl Trace {
    /// A trace that keeps the latest `capacity` entries. It reserves about 150 bytes for each at once.
    ///
    /// # Panics
    /// If `capacity` is zero, or more than a `Vec` can hold.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        assert!(capacity > 0, "a trace of zero entries would record nothing; give it a capacity");
        Self { entries: Arc::new(Lock::new(VecDeque::with_capacity(capacity))), capacity }
    }

    /// An observer for one executor. It leaves out `run` and `checkpoint`, which would soon fill any buffer.
    pub fn recorder(&self) -> impl FnMut(&Observation<'_>) + Send + use<> {
        let trace = self.clone();
        let mut slice = None;
        let mut turn = None;
        let mut count = 0;
        move |&Observation { at, executor, event }| {
            count += 1;
            let now = (at, count);
            let record = |(began, number), what| trace.push(Entry { executor, number, began, ended: at, what });
            match event {
                Event::SliceBegan { deadline } => slice = Some((now, deadline)),
                Event::SliceEnded { status, counters } => {
                    let ((began, number), deadline) = slice.take().unwrap_or((now, None));
                    record((began, number), What::Slice(status, counters));
                    // One that was not nearly reached may be years off, and would stretch the timeline to match.
                    let near = deadline.filter(|&deadline| deadline <= at + (at - began));
                    if let Some(deadline) = near {
                        record((deadline.max(began), count), What::Deadline);
                    }
                }
                Event::TurnBegan { .. } => turn = Some(now),
                Event::TurnEnded { fiber, .. } => record(turn.take().unwrap_or(now), What::Turn(fiber.clone())),
                Event::Syscall { call: Call::Run | Call::Checkpoint, .. } | Event::StepEnded { .. } => {}
                Event::Syscall { call, site, .. } => record(now, What::Syscall(call, site)),
            }
        }
    }

    fn push(&self, entry: Entry) {
        let mut entries = self.entries.lock();
        let oldest = if entries.len() == self.capacity { entries.pop_front() } else { None };
        entries.push_back(entry);
        drop((entries, oldest));
    }

    /// Writes what has been recorded. Times count from the oldest entry.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        let entries = self.entries.lock().clone();
        json::write(entries.into(), out)
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
