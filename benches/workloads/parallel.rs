//! Work on two cores.

use std::hint::black_box;
use std::time::{Duration, Instant};

use fiberize::actor::Builder;
use fiberize::cores::{Cores, fork};
use fiberize::graph::{Graph, Task};
use fiberize::{block_on, run};

use super::{Workload, timed};

pub const FIB_32: u64 = 2_178_309;
/// Below it, `fib` is a plain function.
pub const CUT_OFF: u64 = 12;
pub const TRIPS: u64 = 5000;
pub const SIDE: usize = 512;

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "fork-join, µs", operations: 1000, run: fork_join },
    Workload { name: "ask across cores", operations: TRIPS, run: ask_across },
    Workload { name: "wavefront", operations: (SIDE * SIDE) as u64, run: wavefront },
];

#[inline(never)]
pub fn plain_fib(n: u64) -> u64 {
    if n <= 2 { 1 } else { black_box(plain_fib(n - 1)) + black_box(plain_fib(n - 2)) }
}

fn two_cores() -> Cores {
    Cores::with_threads(2).unwrap()
}

fn fork_join() -> Duration {
    async fn fib(n: u64) -> u64 {
        if n <= CUT_OFF {
            return plain_fib(n);
        }
        let other = fork(move || fib(n - 2)).await;
        run(fib(n - 1)).await + other.await.unwrap()
    }
    two_cores().block_on(|| timed(async { assert_eq!(fib(black_box(32)).await, FIB_32) }))
}

fn ask_across() -> Duration {
    let cores = two_cores();
    let counter = Builder::new().spawn_via(&cores.core(1).unwrap(), super::actors::counter);
    let asks = async move {
        for total in 1..=TRIPS {
            assert_eq!(counter.ask(Some).await, Ok(total));
        }
    };
    block_on(cores.core(0).unwrap().spawn(|| timed(asks))).unwrap()
}

/// A square of empty tasks, each of which waits for those above it and to its left.
fn wavefront() -> Duration {
    let (cores, began) = (two_cores(), Instant::now());
    let (graph, mut tasks) = (Graph::new(cores.spawner()), Vec::<Task<()>>::with_capacity(SIDE * SIDE));
    for at in 0..SIDE * SIDE {
        let task = graph.create(async || Ok(()));
        for before in [(at >= SIDE).then(|| at - SIDE), (at % SIDE > 0).then(|| at - 1)].into_iter().flatten() {
            graph.blocked_by(task.id(), tasks[before].id()).unwrap();
        }
        tasks.push(task);
    }
    tasks.iter().rev().for_each(|task| graph.start(task.id()).unwrap());
    block_on(graph.finished()).unwrap();
    began.elapsed()
}
