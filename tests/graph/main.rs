//! Task graphs.

#[path = "../support/mod.rs"]
mod support;

mod control;
#[cfg(not(target_family = "wasm"))]
mod native;
mod one_thread;
mod tiny;

use fiberize::graph::{Graph, Task, TaskId};

fn idle_tasks(graph: &Graph, count: usize) -> Vec<Task<()>> {
    (0..count).map(|_| graph.create(async || Ok(()))).collect()
}

fn ids<T>(tasks: &[&Task<T>]) -> Vec<TaskId> {
    tasks.iter().map(|task| task.id()).collect()
}
