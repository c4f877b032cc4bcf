//! Actors, through the public API.
#![expect(clippy::async_yields_async, reason = "handlers answer with promises")]

#[path = "../support/mod.rs"]
mod support;

mod bounded;
mod chains;
mod deadlock;
mod delayed;
mod doubt;
mod dynamic;
mod growth;
mod life;
mod mailbox;
mod random_asks;
mod random_trees;
mod restarts;
mod services;
mod stage;
mod stopping;
mod supervisor;

/// Scenarios whose outcomes were observed on Erlang/OTP 29.0.1, written as Erlang prints them.
mod otp {
    mod processes;
    mod supervisors;
}

/// What needs threads or unwinding.
#[cfg(not(target_family = "wasm"))]
mod native {
    mod failure;
    mod million;
    mod other_threads;
    mod threads;
}
