//! What a fiber can learn about itself without suspending.

use std::time::Duration;

use super::{Fiber, Spawner};
use crate::kernel::context::{START_A_FIBER, in_fiber};

/// The running fiber, which knows its own id, name and priority.
///
/// ```
/// # use fiberize::{current, parent, reductions, spawn, time_left};
/// # use std::time::Duration;
/// # fiberize::block_on(async {
/// let me = current();
/// let child = spawn(async { (parent(), reductions(), time_left()) }).await;
/// let (its_parent, spent, left) = child.await.unwrap();
/// assert_eq!((its_parent, spent), (Some(me), 1));
/// assert!(left < Duration::from_secs(1));
/// # });
/// ```
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn current() -> Fiber {
    in_fiber("`current` was called", START_A_FIBER, |kernel, fiber| kernel.handle(fiber))
}

/// The running fiber's parent, or `None` for a root.
///
/// [`current`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn parent() -> Option<Fiber> {
    in_fiber("`parent` was called", START_A_FIBER, |kernel, fiber| fiber.parent().map(|parent| kernel.handle(parent)))
}

/// How many reductions the running fiber has spent: one for each step, the present one included.
///
/// [`current`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn reductions() -> u64 {
    in_fiber("`reductions` was called", START_A_FIBER, |kernel, fiber| {
        fiber.reductions.get() + kernel.budget.spent_in_turn()
    })
}

/// The time until the deadline of the slice in progress. It reads the clock.
///
/// [`current`] has an example.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn time_left() -> Duration {
    in_fiber("`time_left` was called", START_A_FIBER, |kernel, _| {
        let now = kernel.now();
        kernel.budget.deadline().map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(now))
    })
}

/// A spawner for the executor of the running fiber.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn spawner() -> Spawner {
    in_fiber("`spawner` was called", "take one from `Executor::spawner`", |kernel, _| Spawner {
        kernel: kernel.clone(),
    })
}
