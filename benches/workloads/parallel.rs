//! Work on two cores.

use std::hint::black_box;
use std::time::{Duration, Instant};

use fiberize::actor::Builder;
use fiberize::cores::{self, Cores, fork};
use fiberize::graph::{Graph, Task};
use fiberize::{block_on, run};

use super::{Workload, timed};

pub const FIB_32: u64 = 2_178_309;
/// Below it, `fib` is a plain function.
pub const CUT_OFF: u64 = 12;
pub const FIB_27: u64 = 196_418;
pub const ITEMS: u64 = 1_000_000;
pub const TRIPS: u64 = 5000;
pub const SIDE: usize = 512;

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "fork-join, µs", operations: 1000, run: fork_join },
    Workload { name: "fork", operations: FIB_27 - 1, run: fork_at_every_call },
    Workload { name: "parallel map", operations: ITEMS, run: map },
    Workload { name: "parallel sort", operations: ITEMS, run: sort },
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

/// Forks at each call above `LARGEST_PLAIN`.
async fn fib<const LARGEST_PLAIN: u64>(n: u64) -> u64 {
    if n <= LARGEST_PLAIN {
        return plain_fib(n);
    }
    let other = fork(move || fib::<LARGEST_PLAIN>(n - 2)).await;
    run(fib::<LARGEST_PLAIN>(n - 1)).await + other.await.unwrap()
}

fn fork_join() -> Duration {
    two_cores().block_on(|| timed(async { assert_eq!(fib::<CUT_OFF>(black_box(32)).await, FIB_32) }))
}

fn fork_at_every_call() -> Duration {
    two_cores().block_on(|| timed(async { assert_eq!(fib::<2>(black_box(27)).await, FIB_27) }))
}

/// Takes some tens of nanoseconds.
pub fn transform(item: u64) -> u64 {
    plain_fib(4 + item % 4)
}

pub fn random_items() -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..ITEMS).map(|_| random.u64(..)).collect()
}

fn map() -> Duration {
    let items = Vec::from_iter(0..ITEMS);
    two_cores().block_on(|| timed(async { drop(black_box(cores::map(items, transform).await)) }))
}

fn sort() -> Duration {
    let items = random_items();
    two_cores().block_on(|| timed(async { drop(black_box(cores::sort(items).await)) }))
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
    for task in tasks.iter().rev() {
        graph.start(task.id()).unwrap();
    }
    block_on(graph.finished()).unwrap();
    began.elapsed()
}
