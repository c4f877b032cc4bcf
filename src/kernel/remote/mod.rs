//! How other threads reach an executor and its fibers.

mod home;
mod inbox;
mod line;

pub(crate) use home::{FarRef, Home, Placer};
pub(crate) use inbox::Errand;
pub(super) use inbox::{Inbox, Letter, WakeHook};
pub(super) use line::{Bell, Line, Requests};
