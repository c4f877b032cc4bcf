//! What a simulator needs, besides slices of one step. No ordinary run passes through here.

use crate::kernel::{FiberId, SendSpawner, Spawner, context};

pub(crate) fn mark_simulated(at: &Spawner) {
    at.kernel.host.is_simulated.set(true);
}

/// The running executor, if it is a simulator's.
pub(crate) fn simulator() -> Option<SendSpawner> {
    context::active().filter(|kernel| kernel.host.is_simulated.get()).map(|kernel| SendSpawner::of(&kernel))
}

/// Whether the executor has something to do besides giving turns.
pub(crate) fn has_own_work(at: &Spawner) -> bool {
    let kernel = &at.kernel;
    let timer_is_due = kernel.next_timer().is_some_and(|due| due <= kernel.timer_now());
    !kernel.with_own_work().is_empty() || kernel.inbox.has_messages() || timer_is_due
}

/// The fibers that could take a turn, in the order of the run queue.
pub(crate) fn runnable(at: &Spawner) -> Vec<FiberId> {
    at.kernel.queue.fibers().filter(|fiber| fiber.has_use_for_a_turn()).map(|fiber| at.kernel.id_of(fiber)).collect()
}

/// It takes as long as there are fibers.
pub(crate) fn cancel(at: &Spawner, id: FiberId) {
    let mut fibers = at.kernel.records.all().into_iter();
    fibers.find(|&fiber| at.kernel.id_of(fiber) == id).into_iter().for_each(|fiber| at.kernel.cancel(fiber));
}
