//! The simulator, and the library under it.

#[path = "../support/mod.rs"]
mod support;

mod library;
mod misleading;
mod planted;
mod search;
mod stored;
