//! Keeping a paused executor awake enough to answer its node's peers.

use std::cell::Cell;

use crate::Executor;
use crate::kernel::ext::Handle;

#[derive(Default)]
struct Holders(Cell<usize>);

/// While there is one, the executor's `High` fibers go on under [`WhenHidden::Pause`](super::WhenHidden::Pause).
#[cfg(feature = "node")]
pub(crate) struct StayAwake(std::rc::Rc<Holders>);

#[cfg(feature = "node")]
impl StayAwake {
    pub(crate) fn new() -> Self {
        let holders = Handle::current("a node was started", "start it in a fiber").local::<Holders>();
        holders.0.update(|count| count + 1);
        Self(holders)
    }
}

#[cfg(feature = "node")]
impl Drop for StayAwake {
    fn drop(&mut self) {
        self.0.0.update(|count| count - 1);
    }
}

pub(super) fn must_stay_awake(executor: &Executor) -> bool {
    Handle::of(&executor.spawner()).local::<Holders>().0.get() > 0
}
