//! The simulator, and the library under it.

#[path = "../support/mod.rs"]
mod support;

mod library;
mod misleading;
#[cfg(not(target_family = "wasm"))]
mod overlaps;
mod planted;
#[cfg(not(target_family = "wasm"))]
mod random_programs;
mod reports;
mod search;
mod stored;
mod timers;
