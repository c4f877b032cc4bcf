//! How other threads reach an executor and its fibers.

mod home;
mod inbox;
mod line;

pub(crate) use home::{Placer, RemoteFiber, RemoteHandle};
pub(crate) use inbox::RemoteJob;
pub(super) use inbox::{Inbox, Message, WakeHook};
pub(super) use line::{FiberShared, FiberWaker, Requests};
