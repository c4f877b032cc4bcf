//! Giving fibers an event loop's spare time.
//!
//! | Host | Use |
//! |---|---|
//! | a frame loop | [`Executor::run_until`](crate::Executor::run_until), with a deadline from a [`Pacer`] |
//! | an event loop that sleeps | the same, and [`on_wake`](crate::ExecutorBuilder::on_wake) to end its sleep |
//! | tokio, or any async runtime | `Executor::drive` |
//! | a page, a worker or Node | `host::web::attach`, on wasm with the feature `web` |

#[cfg(any(not(target_family = "wasm"), feature = "web"))]
mod drive;
#[cfg(feature = "instant")]
mod instant;
mod lend;
#[cfg(not(target_family = "wasm"))]
mod native;
mod next_frame;
mod pacer;
#[cfg(all(target_family = "wasm", feature = "web"))]
pub mod web;

#[cfg(feature = "instant")]
pub use instant::deadline_from;
pub use lend::{LendError, Lendable, lend, lend_ref, lend_scoped, try_with, try_with_ref, with, with_ref, with_scoped};
#[cfg(not(target_family = "wasm"))]
use native as outer_loop;
pub use next_frame::{NextFrame, next_frame};
pub use pacer::Pacer;
#[cfg(all(target_family = "wasm", feature = "web"))]
use web::event_loop as outer_loop;
