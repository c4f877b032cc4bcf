//! The kernel, its syscalls and timers, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod branches;
mod budget;
mod deadline;
mod executor;
mod group;
mod holds;
mod job;
mod own_work;
mod park;
mod priority;
mod run;
mod spawn;
mod stack;
mod task;
mod time;
mod timeout;
mod tree;

/// What needs threads or unwinding.
#[cfg(not(target_family = "wasm"))]
mod native {
    mod block_on;
    mod failure;
    mod memory;
    mod million;
    mod misuse;
    mod random_programs;
    mod stackful;
    mod stranded;
    mod threads;
}
