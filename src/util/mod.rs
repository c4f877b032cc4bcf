//! Building blocks that know nothing of fibers.
//!
//! | Module | Gives |
//! |---|---|
//! | `fifo`, `table`, `timers` | containers that never copy themselves whole, so that every operation is short |
//! | `pool` | a box and a list whose memory comes from the thread's own pool, and a cache of blocks that cross threads |
//! | `wait_list` | many waiters, kept under their owner's lock |
//! | `waker_slot` | one waiter, which any thread may wake |
//! | `oneshot` | one value for one waiter, on one thread |
//! | `job`, `shared_jobs` | long work that is done an item at a time |
//! | `probe` | notes for the simulator, of what a step touches |

mod fifo;
pub(crate) mod job;
mod large;
pub(crate) mod oneshot;
mod pool;
pub(crate) mod probe;
mod shared_jobs;
mod table;
mod timers;
mod wait_list;
mod waker_slot;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Wake, Waker};

pub(crate) use fifo::Fifo;
pub(crate) use job::Job;
pub(crate) use large::{boxing_if_large, is_large};
pub(crate) use pool::{List, Pooled, cache};
pub(crate) use shared_jobs::SharedJobs;
pub(crate) use table::{Slot, Table};
pub(crate) use timers::{TimerKey, Timers};
pub(crate) use wait_list::{WaitList, Waiter};
pub(crate) use waker_slot::WakerSlot;

/// Makes a waker that calls `on_wake`.
pub(crate) fn waker_fn(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct WakerFn<F>(F);

    impl<F: Fn()> Wake for WakerFn<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    Arc::new(WakerFn(on_wake)).into()
}

/// Pushes onto a list whose entries go stale, and clears those out instead of growing.
pub(crate) fn push_pruning<T>(list: &mut Vec<T>, entry: T, is_live: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(is_live);
        list.reserve(list.len());
    }
    list.push(entry);
}

/// Gives back most of the memory of a queue that a burst has left nearly empty. It copies only what is left, and so
/// waits until that is little.
pub(crate) fn shrink_if_sparse<T>(queue: &mut VecDeque<T>) {
    const FEW: usize = 64;
    if queue.len() <= FEW && queue.capacity() > 16 * FEW {
        queue.shrink_to(2 * FEW);
    }
}
