//! The kernel's workloads, as each peer would have them written.

use std::future::pending;
use std::hint::black_box;
use std::time::Duration;

use event_listener::{Event, IntoNotification, listener};
use futures_lite::future::{block_on, yield_now};
use reblessive::{Stack, Stk};
use tokio::sync::Notify;

use crate::executors::{Compio, Joined, Peer, Tokio, on_each};
use crate::workloads::kernel::{FIB_30, MILLION, TURN, WORKLOADS, sum_with, yielder};
use crate::workloads::timed;
use crate::{Case, US, bytes_each, contest};

pub fn cases() -> Vec<Case> {
    let contests = [
        // Monoio polls a task that yields again at once, which is no switch.
        contest(WORKLOADS, "switch", &on_each!(switch: Tokio, AsyncExecutor, Compio)),
        contest(WORKLOADS, "spawn-join", &on_each!(spawn_join)),
        contest(WORKLOADS, "park", &[("tokio `Notify`", notify), ("event-listener on compio", events)]),
        contest(WORKLOADS, "fib", &[("`Box::pin`", boxed_fib), ("reblessive", reblessive_fib)]),
        contest(WORKLOADS, "fib, attribute", &[("`Box::pin`", boxed_fib), ("reblessive", reblessive_fib)]),
        contest(WORKLOADS, "deep", &[("reblessive", reblessive_deep)]),
        contest(WORKLOADS, "deep, attribute", &[("reblessive", reblessive_deep)]),
        contest(WORKLOADS, "checkpoint", &[("tokio `consume_budget`", consume_budget)]),
        contest(WORKLOADS, "timeout", &[("tokio", timeouts)]),
    ];
    let idlers = [(US, idle_fibers as fn() -> f64)].into_iter().chain(on_each!(idle_tasks));
    let memory =
        idlers.map(|(contender, cost)| Case { workload: "idle fiber, bytes", contender, cost: Box::new(cost) });
    contests.into_iter().flatten().chain(memory).collect()
}

fn switch<P: Peer>() -> Duration {
    P::block_on(async |peer| {
        let rounds = async {
            let mut switches = 0;
            for handle in (0..1000).map(|id| peer.spawn(yielder(id))).collect::<Vec<_>>() {
                switches += handle.await.output();
            }
            assert!(switches > 900_000);
        };
        timed(rounds).await
    })
}

fn spawn_join<P: Peer>() -> Duration {
    P::block_on(async |peer| {
        let rounds = async {
            let (mut handles, mut sum) = (Vec::with_capacity(1000), 0);
            for _ in 0..1000 {
                handles.extend((0..1000_u64).map(|number| peer.spawn(async move { number })));
                for handle in handles.drain(..) {
                    sum += handle.await.output();
                }
            }
            assert_eq!(sum, 499_500_000);
        };
        timed(rounds).await
    })
}

fn both_sides<P: Peer, F: Future<Output = ()> + Send + 'static>(side: impl Fn(usize) -> F) -> Duration {
    TURN.set(0);
    P::block_on(async |peer| {
        let (first, second) = (peer.spawn(side(0)), peer.spawn(side(1)));
        timed(async { _ = (first.await, second.await) }).await
    })
}

fn take_turn(side: usize, trip: u64) {
    assert_eq!(TURN.replace(TURN.get() + 1), 2 * trip + side as u64);
}

fn notify() -> Duration {
    let bells = &*Box::leak(Box::new([Notify::new(), Notify::new()]));
    bells[0].notify_one();
    both_sides::<Tokio, _>(|side| async move {
        for trip in 0..MILLION {
            bells[side].notified().await;
            take_turn(side, trip);
            bells[1 - side].notify_one();
        }
    })
}

fn events() -> Duration {
    static EVENTS: [Event; 2] = [Event::new(), Event::new()];
    both_sides::<Compio, _>(|side| async move {
        for trip in 0..MILLION {
            if TURN.get() % 2 != side as u64 {
                listener!(EVENTS[side] => woken);
                woken.await;
            }
            take_turn(side, trip);
            EVENTS[1 - side].notify(1.relaxed());
        }
    })
}

fn boxed_fib() -> Duration {
    async fn fib(n: u64) -> u64 {
        if n <= 2 { 1 } else { Box::pin(fib(n - 1)).await + Box::pin(fib(n - 2)).await }
    }
    block_on(timed(async { assert_eq!(fib(black_box(30)).await, FIB_30) }))
}

fn reblessive_fib() -> Duration {
    async fn fib(stk: &mut Stk, n: u64) -> u64 {
        if n <= 2 { 1 } else { stk.run(|stk| fib(stk, n - 1)).await + stk.run(|stk| fib(stk, n - 2)).await }
    }
    block_on(timed(async {
        assert_eq!(Stack::new().enter(|stk| fib(stk, black_box(30))).finish_async().await, FIB_30)
    }))
}

fn reblessive_deep() -> Duration {
    async fn down(stk: &mut Stk, n: u64) -> u64 {
        if n == 0 {
            yield_now().await;
            return 0;
        }
        stk.run(|stk| down(stk, n - 1)).await + 1
    }
    let depth = black_box(MILLION);
    block_on(timed(async { assert_eq!(Stack::new().enter(|stk| down(stk, depth)).finish_async().await, MILLION) }))
}

fn consume_budget() -> Duration {
    Tokio::block_on(async |peer| peer.spawn(timed(sum_with(tokio::task::coop::consume_budget))).await.output())
}

fn timeouts() -> Duration {
    const HOUR: Duration = Duration::from_secs(3600);
    let rounds = async {
        for _ in 0..MILLION {
            tokio::time::timeout(HOUR / 2, yield_now()).await.unwrap();
        }
    };
    Tokio::block_on(async |peer| {
        for _ in 0..MILLION {
            drop(tokio::spawn(tokio::time::sleep(HOUR)));
        }
        peer.spawn(timed(rounds)).await.output()
    })
}

// In both, tasks start in batches, so that a swollen run queue is not counted.

fn idle_fibers() -> f64 {
    let (mut executor, bytes) = (fiberize::Executor::new(), bytes_each(MILLION));
    let mut handles = Vec::with_capacity(MILLION as usize);
    for _ in 0..1000 {
        handles.extend((0..1000).map(|_| executor.spawn(pending::<()>())));
        executor.run_for(Duration::MAX);
    }
    bytes()
}

fn idle_tasks<P: Peer>() -> f64 {
    P::block_on(async |peer| {
        let (bytes, mut handles) = (bytes_each(MILLION), Vec::with_capacity(MILLION as usize));
        for _ in 0..1000 {
            handles.extend((0..1000).map(|_| peer.spawn(pending::<()>())));
            peer.spawn(async {}).await;
        }
        bytes()
    })
}
