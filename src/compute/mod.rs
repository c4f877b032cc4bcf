//! Turning a long computation into a fiber. All but [`Latest`] also works outside one, with no budget.

mod adaptors;
mod generator;
mod latest;
mod progress;
mod sort;

pub use adaptors::{Cooperative, chunks, chunks_mut, drop_gradually, iter, stream};
pub use generator::{Generator, Give, Items, Yielder, generator};
pub use latest::Latest;
pub use progress::Progress;
pub use sort::{sort, sort_by, sort_by_key};
