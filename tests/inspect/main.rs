//! Snapshots, counters, observers and traces.

#[path = "../support/mod.rs"]
mod support;

mod observer;
mod snapshot;
mod trace;
