//! What a fiber can learn about itself without suspending.

use std::time::Duration;

use super::{Fiber, Spawner};
use crate::kernel::context::{START_A_FIBER, require_fiber};

/// The running fiber, which knows its own id, name and priority.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn current() -> Fiber {
    let (kernel, fiber) = require_fiber("`current` was called", START_A_FIBER);
    kernel.state().handle(fiber)
}

/// The running fiber's parent, or `None` for a root.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn parent() -> Option<Fiber> {
    let (kernel, fiber) = require_fiber("`parent` was called", START_A_FIBER);
    let mut state = kernel.state();
    state.records[fiber].links.parent.map(|parent| state.handle(parent))
}

/// How many reductions the running fiber has spent: one for each step, the present one included.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn reductions() -> u64 {
    let (kernel, fiber) = require_fiber("`reductions` was called", START_A_FIBER);
    let state = kernel.state();
    state.records[fiber].reductions + state.budget.spent_in_turn()
}

/// The time until the deadline of the slice in progress. It reads the clock.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn time_left() -> Duration {
    let (kernel, _) = require_fiber("`time_left` was called", START_A_FIBER);
    let deadline = kernel.state().budget.deadline();
    deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(kernel.clock.now()))
}

/// A spawner for the executor of the running fiber.
///
/// # Panics
/// Outside a fiber.
#[track_caller]
pub fn spawner() -> Spawner {
    let (kernel, _) = require_fiber("`spawner` was called", "take one from `Executor::spawner`");
    Spawner { kernel }
}
