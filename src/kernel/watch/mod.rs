//! What can be seen of an executor from outside: events as they happen, and a snapshot of its fibers.

mod call;
mod census;
mod observer;

pub use call::Call;
pub use census::{FiberInfo, State, Wait};
pub use observer::{Event, Observation};
pub(super) use observer::{Observer, Observers};
