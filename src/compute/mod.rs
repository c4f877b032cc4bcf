//! Turning a long computation into a fiber. All but [`Latest`] also works outside one, with no budget.

mod adaptors;
mod generator;
mod gradual;
mod latest;
mod progress;
mod sort;
#[cfg(all(feature = "unblock", not(target_family = "wasm")))]
mod unblock;

pub use adaptors::{Cooperative, chunks, chunks_mut, future, iter, stream};
pub use generator::{Generator, Give, Items, Yielder, generator};
pub use gradual::{Gradual, drop_gradually, drop_tree_gradually};
pub use latest::Latest;
pub use progress::Progress;
pub use sort::{sort, sort_by, sort_by_cached_key, sort_by_key};
#[cfg(all(feature = "unblock", not(target_family = "wasm")))]
pub use unblock::{Unblock, is_cancelled, unblock};
