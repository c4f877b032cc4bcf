//! Nodes in memory, on the manual clock. `tests/nats` and `tests/web_nodes` run the same suite on real transports.

#[path = "../support/mod.rs"]
mod support;

mod conformance;
mod faults;
mod limits;
mod links;
mod load;
mod memory;
mod simulated;
mod stopping;
mod transport;
mod upgrades;
