//! Executors inside other event loops.

#[path = "../support/mod.rs"]
mod support;

mod frames;
mod lend;
#[cfg(not(target_family = "wasm"))]
mod native;
#[cfg(all(target_family = "wasm", feature = "web"))]
mod web;
