//! Choosing the core for a spawn. All that it reads is a hint, and orders no memory.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use super::pool::WorkerPool;
use crate::kernel::ext::{Placer, RemoteHandle, RemoteJob};
use crate::platform::{now, per_thread};
use crate::{Instant, Priority};

/// A core that is in a slice counts as having so many more fibers.
const BUSY: usize = 1000;
/// A slice that has lasted so long is held up in one step.
const BLOCKED: Duration = Duration::from_millis(10);
const IDLE: u64 = u64::MAX;

/// What a core tells those who place work. It writes this twice a slice, so it is kept off the line that idle cores spin on.
#[repr(align(128))]
pub(super) struct Load {
    /// Its fibers, and those that have been placed on it since it counted them.
    fibers: AtomicUsize,
    /// When its slice began, in microseconds since `origin`, or `IDLE`.
    slice_began: AtomicU64,
    origin: Instant,
}

impl Load {
    pub(super) fn new() -> Self {
        Self { fibers: 0.into(), slice_began: IDLE.into(), origin: now() }
    }

    pub(super) fn publish(&self, fibers: usize, is_busy: bool) {
        self.fibers.store(fibers, Relaxed);
        self.slice_began.store(if is_busy { self.micros() } else { IDLE }, Relaxed);
    }

    fn micros(&self) -> u64 {
        now().saturating_duration_since(self.origin).as_micros() as u64
    }

    fn is_blocked(&self) -> bool {
        self.micros().saturating_sub(self.slice_began.load(Relaxed)) > BLOCKED.as_micros() as u64
    }
}

pub(super) struct Placement(pub(super) Arc<WorkerPool>);

impl Placement {
    /// The lighter of two cores that are `eligible`, which this thread takes in rotation.
    fn lighter(&self, eligible: impl Fn(usize) -> bool, weight: impl Fn(&Load) -> usize) -> usize {
        per_thread! {
            static NEXT: Cell<usize> = Cell::new(0);
        }
        let cores = &self.0.cores;
        let first = NEXT.with(|next| next.replace(next.get().wrapping_add(1))) % cores.len();
        let from =
            |start: usize| (start..start + cores.len()).map(|index| index % cores.len()).find(|&index| eligible(index));
        let [one, other] = [first, first + cores.len() / 2].map(|start| from(start).unwrap_or(first));
        let lighter = std::cmp::min_by_key(one, other, |&index| weight(&cores[index].load));
        cores[lighter].load.fibers.fetch_add(1, Relaxed);
        lighter
    }
}

impl Placer for Placement {
    /// What is placed here stays for good, so whether a core is busy just now says little. One that is blocked could not
    /// even start it.
    fn choose(&self) -> RemoteHandle {
        let cores = &self.0.cores;
        let can_start = |index: usize| !cores[index].load.is_blocked() || cores[index].handle().is_here();
        cores[self.lighter(can_start, |load| load.fibers.load(Relaxed))].handle().clone()
    }

    fn offer(&self, priority: Priority, job: RemoteJob) {
        let weight =
            |load: &Load| load.fibers.load(Relaxed) + if load.slice_began.load(Relaxed) == IDLE { 0 } else { BUSY };
        self.0.place(self.lighter(|_| true, weight), priority, job);
    }

    fn width(&self) -> usize {
        self.0.cores.len()
    }
}

/// Places work on one core, behind all that has been sent to it so far at any priority.
pub(super) struct BehindEarlierWork(pub(super) RemoteHandle);

impl Placer for BehindEarlierWork {
    fn choose(&self) -> RemoteHandle {
        self.0.clone()
    }

    fn offer(&self, _: Priority, job: RemoteJob) {
        let queue_behind = |job: RemoteJob, priority| -> RemoteJob {
            let handle = self.0.clone();
            Box::new(move |_| handle.post(priority, job))
        };
        let job = queue_behind(queue_behind(job, Priority::High), Priority::Normal);
        self.0.post(Priority::Low, job);
    }
}
