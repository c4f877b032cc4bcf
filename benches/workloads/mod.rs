//! What is timed on fiberize, both by the criterion benches and beside the peers.
//!
//! Each workload does a stated number of operations, checks its result, and returns how long they took.

pub mod actors;
pub mod kernel;
pub mod parallel;

use std::hint::black_box;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use fiberize::{Executor, Status};

pub struct Workload {
    pub name: &'static str,
    pub operations: u64,
    pub run: fn() -> Duration,
}

/// Builds the executor of `in_slices`, if that is not to be the default one.
pub static NEW_EXECUTOR: OnceLock<fn() -> Executor> = OnceLock::new();

/// Runs `root` as a host would, in slices of 4 ms, so that keeping the deadline is part of every cost.
pub fn in_slices<T: 'static>(root: impl Future<Output = T> + 'static) -> T {
    let mut executor = NEW_EXECUTOR.get().map_or_else(Executor::new, |new| new());
    let mut handle = executor.spawn(root);
    while !handle.is_finished() {
        assert!(executor.run_for(Duration::from_millis(4)) == Status::OutOfTime || handle.is_finished());
    }
    handle.try_join().unwrap().unwrap()
}

pub async fn timed(work: impl Future<Output = ()>) -> Duration {
    let began = measurement_begins();
    work.await;
    measurement_ends(began)
}

/// Callgrind starts counting when this is called.
#[inline(never)]
fn measurement_begins() -> Instant {
    black_box(Instant::now())
}

/// Callgrind writes its count when this is called.
#[inline(never)]
fn measurement_ends(began: Instant) -> Duration {
    black_box(began.elapsed())
}
