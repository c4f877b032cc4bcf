//! Containers whose every operation takes bounded time, because they grow by pages and never copy themselves whole.

mod fifo;
mod pool;
mod table;

pub(crate) use fifo::Fifo;
pub(crate) use pool::Pooled;
pub(crate) use table::{Slot, Table};
