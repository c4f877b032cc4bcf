//! Seeing what fibers are doing.
//!
//! | Question | Tool | Cost while in use |
//! |---|---|---|
//! | What is each fiber waiting for? | [`Executor::snapshot`](crate::Executor::snapshot) | one pass over the fibers |
//! | Do slices overshoot? | [`Executor::last_slice`](crate::Executor::last_slice) | none |
//! | Which step is too long? | [`on_long_step`](crate::ExecutorBuilder::on_long_step) | that of an observer |
//! | What happened when? | [`Trace`], or [`observe`](crate::ExecutorBuilder::observe) | three clock readings a step |

mod long_step;
mod snapshot;
mod trace;
#[cfg(feature = "tracing")]
mod tracing;

pub use long_step::LongStep;
pub use snapshot::Snapshot;
pub use trace::Trace;

#[cfg(feature = "tracing")]
pub use self::tracing::to_tracing;
pub use crate::kernel::{Call, Event, FiberInfo, Observation, State, Wait};
