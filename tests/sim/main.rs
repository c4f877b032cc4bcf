//! The simulator, and the library under it.

#[path = "../support/mod.rs"]
mod support;

mod library;
mod planted;
mod search;
