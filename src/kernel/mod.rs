//! The kernel: five syscalls, and the executor that answers them.
//!
//! A fiber is an `async` block. Awaiting `run`, `spawn`, `join`, `park` or `unpark` hands a [`Syscall`] to
//! [`dispatch()`], which says whether the fiber goes on at once or is suspended. The rest of this folder serves that.
//!
//! Each module imports only from those above it in this table, and `tests/layers` reads the order from here.
//! An item that is `pub` in one of them is for the kernel alone, unless it is exported below or by `ext`.
//!
//! | Module | Job |
//! |---|---|
//! | `types` | plain values: ids, priorities, calls, statuses, counters |
//! | `error` | `JoinError` and `Panic` |
//! | `state` | a fiber's state word, and its transitions |
//! | `meter` | the count of reductions, and how many may pass between readings of the clock |
//! | `budget` | when a turn ends, and when a slice does |
//! | `fairness` | keeping the end of a turn from starving one branch of a combinator |
//! | `stack` | limits on the native stack |
//! | `inbox` | the queues for other threads, and the executor's sleep |
//! | `sched` | the executor's state: records, the run queue, wakers, and a fiber's life |
//! | `coop` | charging a reduction |
//! | `dispatch` | answering a syscall |
//! | `turn` | polling fibers, and ending them |
//! | `nested` | a child's first turn, inside its parent's poll |
//! | `frames` | which slices begin a frame |
//! | `run_loop` | a slice |
//! | `join` | `JoinHandle` |
//! | `send_handle` | `SendHandle` |
//! | `task` | `Task` and `CancelOnDrop` |
//! | `spawn` | `Builder`, `Spawner` and `SendSpawner` |
//! | `group` | `Group` |
//! | `fork` | a spawn that another executor can steal |
//! | `timer` | waiting for a time or a frame |
//! | `snapshot` | reading every record |
//! | `executor` | `Executor` and its builder |
//! | `job` | `Job`, which has an executor of its own |
//! | `driver` | running slices on a host's behalf |
//! | `block_on` | the driver that blocks |
//! | `ext` | what the layers above `syscall` may use |

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
mod block_on;
mod budget;
mod coop;
mod dispatch;
mod driver;
mod error;
mod executor;
pub(crate) mod ext;
mod fairness;
mod fork;
mod frames;
mod group;
mod inbox;
mod job;
mod join;
mod meter;
mod nested;
mod run_loop;
mod sched;
mod send_handle;
mod snapshot;
mod spawn;
mod stack;
mod state;
mod task;
mod timer;
mod turn;
mod types;

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub use block_on::block_on;
pub use error::{JoinError, Panic};
pub use executor::{Executor, ExecutorBuilder};
pub use group::Group;
pub use job::Job;
pub use join::JoinHandle;
pub use sched::{Event, Fiber, Observation, current, parent, reductions, time_left};
pub use send_handle::SendHandle;
pub use snapshot::{FiberInfo, State, Wait};
pub use spawn::{Builder, SendSpawner, Spawner, spawner};
pub use task::{CancelOnDrop, Task};
pub use types::{Call, Counters, FiberId, Priority, Status};

// What `syscall` needs besides `ext`.
#[cfg(all(feature = "stackful", not(target_family = "wasm")))]
pub(crate) use stack::OwnStack;
pub(crate) use {
    dispatch::{Answer, ParkEntry, Syscall, dispatch},
    join::NewFiber,
    sched::context::{drop_on_cancel, running_executor},
    stack::{Borrowing, Driving, DropInSteps, Order, StackAddr, StackLimit, Watch},
};
