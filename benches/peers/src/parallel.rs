//! The workloads of two cores, as each peer would have them written.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::AcqRel};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::executors::{Peer, Tokio};
use crate::workloads::parallel::{
    CUT_OFF, FIB_27, FIB_32, ITEMS, SIDE, TRIPS, WORKLOADS, plain_fib, random_items, transform,
};
use crate::workloads::timed;
use crate::{Case, contest};

pub fn cases() -> Vec<Case> {
    let contests = [
        contest(WORKLOADS, "fork-join, µs", &[("rayon", fork_join)]),
        contest(WORKLOADS, "fork", &[("rayon", fork_at_every_call)]),
        contest(WORKLOADS, "parallel map", &[("rayon", map)]),
        contest(WORKLOADS, "parallel sort", &[("rayon", sort)]),
        contest(WORKLOADS, "ask across cores", &[("two tokio runtimes", ask_across)]),
        contest(WORKLOADS, "wavefront", &[("tokio with counters", wavefront)]),
    ];
    contests.into_iter().flatten().collect()
}

fn time_on_rayon(work: impl FnOnce() + Send) -> Duration {
    rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(|| {
        let began = Instant::now();
        work();
        began.elapsed()
    })
}

fn fib<const LARGEST_PLAIN: u64>(n: u64) -> u64 {
    if n <= LARGEST_PLAIN {
        return plain_fib(n);
    }
    let (one, other) = rayon::join(|| fib::<LARGEST_PLAIN>(n - 1), || fib::<LARGEST_PLAIN>(n - 2));
    one + other
}

fn fork_join() -> Duration {
    time_on_rayon(|| assert_eq!(fib::<CUT_OFF>(black_box(32)), FIB_32))
}

fn fork_at_every_call() -> Duration {
    time_on_rayon(|| assert_eq!(fib::<2>(black_box(27)), FIB_27))
}

fn map() -> Duration {
    let items = Vec::from_iter(0..ITEMS);
    time_on_rayon(|| drop(black_box(items.into_par_iter().map(transform).collect::<Vec<_>>())))
}

fn sort() -> Duration {
    let mut items = random_items();
    time_on_rayon(move || black_box(&mut items).par_sort())
}

fn ask_across() -> Duration {
    let (counter, mut requests) = mpsc::unbounded_channel::<oneshot::Sender<u64>>();
    std::thread::spawn(move || {
        Tokio::block_on(async |_| {
            for total in 1..=TRIPS {
                requests.recv().await.unwrap().send(total).unwrap();
            }
        });
    });
    let asks = async {
        for total in 1..=TRIPS {
            let (reply, answer) = oneshot::channel();
            counter.send(reply).unwrap();
            assert_eq!(answer.await, Ok(total));
        }
    };
    Tokio::block_on(async |_| timed(asks).await)
}

/// There is no graph: a task knows its two successors, and spawns each whose count it takes to zero.
fn wavefront() -> Duration {
    fn start(square: Arc<(Vec<AtomicU8>, Notify)>, at: usize) {
        tokio::spawn(async move {
            let successors = [(at + SIDE < SIDE * SIDE).then_some(at + SIDE), (at % SIDE + 1 < SIDE).then_some(at + 1)];
            let ready = successors.into_iter().flatten().filter(|&next| square.0[next].fetch_sub(1, AcqRel) == 1);
            for next in ready {
                start(square.clone(), next);
            }
            if at + 1 == SIDE * SIDE {
                square.1.notify_one();
            }
        });
    }
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap().block_on(timed(async {
        let counts = (0..SIDE * SIDE).map(|at| AtomicU8::new(u8::from(at >= SIDE) + u8::from(at % SIDE > 0)));
        let square = Arc::new((counts.collect(), Notify::new()));
        start(square.clone(), 0);
        square.1.notified().await;
    }))
}
