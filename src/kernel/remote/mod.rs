//! How other threads reach an executor and its fibers.

mod inbox;
mod line;

pub(super) use inbox::{Inbox, Letter, WakeHook};
pub(super) use line::{Bell, Line, Requests};
