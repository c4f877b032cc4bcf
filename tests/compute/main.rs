//! Generators, adaptors, the sort, jobs and the semaphore.

#[path = "../support/mod.rs"]
mod support;

mod adaptors;
mod generator;
mod gradual;
mod jobs;
#[cfg(not(target_family = "wasm"))]
mod native;
mod semaphore;
mod sort;
#[cfg(not(target_family = "wasm"))]
mod unblock;
