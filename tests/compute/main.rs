//! Generators, adaptors, the sort, jobs and the semaphore.

#[path = "../support/mod.rs"]
mod support;

mod adaptors;
mod generator;
mod jobs;
#[cfg(not(target_family = "wasm"))]
mod native;
mod semaphore;
