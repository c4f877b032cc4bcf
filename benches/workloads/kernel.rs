use std::cell::Cell;
use std::hint::black_box;
use std::time::Duration;

use fiberize::time::timeout;
use fiberize::{checkpoint, current, fiber, park, run, spawn, unpark};
use futures_lite::future::yield_now;

use super::{Workload, in_slices, timed};

pub const MILLION: u64 = 1_000_000;
pub const CHECKPOINTS: u64 = 20 * MILLION;
pub const FIB_30: u64 = 832_040;

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "switch", operations: MILLION, run: switch },
    Workload { name: "spawn-join", operations: MILLION, run: spawn_join },
    Workload { name: "park", operations: MILLION, run: park_round_trip },
    Workload { name: "fib", operations: 2 * FIB_30 - 1, run: fib },
    Workload { name: "deep", operations: MILLION, run: deep },
    Workload { name: "fib, attribute", operations: 2 * FIB_30 - 1, run: fib_under_the_attribute },
    Workload { name: "deep, attribute", operations: MILLION, run: deep_under_the_attribute },
    Workload { name: "checkpoint", operations: CHECKPOINTS, run: checkpoints },
    Workload { name: "timeout", operations: MILLION, run: timeouts },
];

thread_local!(pub static TURN: Cell<u64> = const { Cell::new(0) });

/// Yields a thousand times, and counts the yields after which another task had run.
pub async fn yielder(id: u64) -> u64 {
    let mut switches = 0;
    for _ in 0..1000 {
        TURN.set(id);
        yield_now().await;
        switches += u64::from(TURN.get() != id);
    }
    switches
}

fn switch() -> Duration {
    in_slices(timed(async {
        let (mut handles, mut switches) = (Vec::new(), 0);
        for id in 0..1000 {
            handles.push(spawn(yielder(id)).await);
        }
        for handle in handles {
            switches += handle.await.unwrap();
        }
        assert!(switches > 900_000);
    }))
}

fn spawn_join() -> Duration {
    in_slices(timed(async {
        let (mut handles, mut sum) = (Vec::with_capacity(1000), 0);
        for _ in 0..1000 {
            for number in 0..1000_u64 {
                handles.push(spawn(async move { number }).await);
            }
            for handle in handles.drain(..) {
                sum += handle.await.unwrap();
            }
        }
        assert_eq!(sum, 499_500_000);
    }))
}

fn park_round_trip() -> Duration {
    in_slices(timed(async {
        let me = current();
        let echo = async move {
            for trip in 0..MILLION {
                park().await;
                TURN.set(trip);
                unpark(&me).await;
            }
        };
        let other = spawn(echo).await.fiber();
        for trip in 0..MILLION {
            unpark(&other).await;
            park().await;
            assert_eq!(TURN.get(), trip);
        }
    }))
}

fn fib() -> Duration {
    async fn fib(n: u64) -> u64 {
        if n <= 2 { 1 } else { run(fib(n - 1)).await + run(fib(n - 2)).await }
    }
    in_slices(timed(async { assert_eq!(fib(black_box(30)).await, FIB_30) }))
}

fn deep() -> Duration {
    async fn down(n: u64) -> u64 {
        if n == 0 {
            yield_now().await;
            return 0;
        }
        run(down(n - 1)).await + 1
    }
    in_slices(timed(async { assert_eq!(down(black_box(MILLION)).await, MILLION) }))
}

pub async fn sum_with<F: Future<Output = ()>>(pause: impl Fn() -> F) {
    let mut sum = 0;
    for number in 0..CHECKPOINTS {
        sum += black_box(number);
        pause().await;
    }
    assert_eq!(sum, CHECKPOINTS * (CHECKPOINTS - 1) / 2);
}

fn checkpoints() -> Duration {
    in_slices(timed(sum_with(checkpoint)))
}

/// Sets and cancels timers, beside a million that stay.
fn timeouts() -> Duration {
    const HOUR: Duration = Duration::from_secs(3600);
    in_slices(async {
        for _ in 0..MILLION {
            fiberize::Builder::new().daemon().spawn(fiberize::time::sleep(HOUR)).await.detach();
        }
        yield_now().await;
        timed(async {
            for _ in 0..MILLION {
                timeout(HOUR / 2, yield_now()).await.unwrap();
            }
        })
        .await
    })
}

fn fib_under_the_attribute() -> Duration {
    #[fiber]
    async fn fib(n: u64) -> u64 {
        if n <= 2 { 1 } else { fib(n - 1).await + fib(n - 2).await }
    }
    in_slices(timed(async { assert_eq!(fib(black_box(30)).await, FIB_30) }))
}

fn deep_under_the_attribute() -> Duration {
    #[fiber]
    async fn down(n: u64) -> u64 {
        if n == 0 {
            yield_now().await;
            return 0;
        }
        down(n - 1).await + 1
    }
    in_slices(timed(async { assert_eq!(down(black_box(MILLION)).await, MILLION) }))
}
