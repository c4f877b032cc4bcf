//! Work that tempts an executor to pass its deadline.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use fiberize::actor::{Builder, Link, Mailbox};
use fiberize::time::{sleep, sleep_until, timeout};
use fiberize::{checkpoint, park, run, spawn};
use futures_util::future::join_all;

use crate::Host;

const MILLION: usize = 1_000_000;
/// How many slow things a load has, and what each takes.
const SLOW_COUNT: usize = 5000;
const SLOW: Duration = Duration::from_micros(100);

pub type Load = fn(&mut Host);

pub const LOADS: &[(&str, Load)] = &[
    ("even steps of 10 µs", even_steps),
    ("cheap steps, then 100 µs", cheap_then_dear),
    ("fire timers", fire_timers),
    ("cancel timers", cancel_timers),
    ("grow and cancel children", cancel_children),
    ("call and return frames", |host| frames(host, |fiber| fiber.unpark())),
    ("cancel frames", |host| frames(host, |fiber| fiber.cancel())),
    ("cancel `#[fiber]` frames", cancel_calls),
    ("cancel a `Gradual` of strings", cancel_strings),
    ("sort", sort),
    ("sort with a comparison of 20 µs", slow_sort),
    ("a chain of linked actors dies", link_cascade),
    ("drop a mailbox", drop_mailbox),
    ("unparks in the inbox", remote_unparks),
    ("spawns in the inbox", remote_spawns),
    ("slow destructors: cancelled children", slow_children),
    ("slow destructors: a mailbox", slow_mail),
    ("slow destructors: delayed messages", slow_delayed_mail),
    ("slow destructors: frames under a timeout", slow_frames),
    ("slow wakers of timers", slow_wakers),
    ("`join_all` of slow branches", slow_branches),
];

fn spin(span: Duration) {
    let began = Instant::now();
    while began.elapsed() < span {}
}

fn even_steps(host: &mut Host) {
    host.run(async {
        for _ in 0..100_000 {
            spin(Duration::from_micros(10));
            checkpoint().await;
        }
    });
}

fn cheap_then_dear(host: &mut Host) {
    host.run(async {
        for _ in 0..100 {
            for _ in 0..50_000 {
                checkpoint().await;
            }
            for _ in 0..100 {
                spin(Duration::from_micros(100));
                checkpoint().await;
            }
        }
    });
}

async fn spawn_a_million<F: Future + 'static>(child: impl Fn() -> F) {
    for _ in 0..MILLION {
        spawn(child()).await.detach();
    }
}

fn fire_timers(host: &mut Host) {
    let due = Instant::now() + Duration::from_secs(2);
    host.run(spawn_a_million(move || sleep_until(due)));
    std::thread::sleep(due - Instant::now());
    host.settle();
}

fn cancel_timers(host: &mut Host) {
    host.run(spawn_a_million(|| sleep(Duration::from_secs(3600)))).cancel();
    host.settle();
}

fn cancel_children(host: &mut Host) {
    host.run(spawn_a_million(pending::<()>)).cancel();
    host.settle();
}

fn frames(host: &mut Host, end: fn(fiberize::Fiber)) {
    async fn down(depth: usize) {
        if depth == 0 { park().await } else { run(down(depth - 1)).await }
    }
    for _ in 0..5 {
        end(host.run(down(MILLION)));
        host.settle();
    }
}

fn sort(host: &mut Host) {
    for _ in 0..10 {
        let numbers = (0..MILLION).map(|_| fastrand::u64(..)).collect();
        host.run(async { drop(fiberize::compute::sort(numbers).await) });
    }
}

async fn idle<M>(_: Mailbox<M>) {
    pending().await
}

fn link_cascade(host: &mut Host) {
    let start = |options: Builder| options.spawn_on(&host.executor.spawner(), idle::<u64>);
    let last = (1..MILLION).fold(start(Builder::new()), |last, _| start(Builder::new().link(&last, Link::Failure)));
    host.settle();
    last.kill();
    host.settle();
}

fn drop_mailbox(host: &mut Host) {
    let actor = Builder::new().spawn_on(&host.executor.spawner(), idle);
    for _ in 0..MILLION {
        actor.send(0_u64).unwrap();
    }
    actor.kill();
    host.settle();
}

fn remote_unparks(host: &mut Host) {
    let fibers: Vec<_> = (0..MILLION).map(|_| host.executor.spawn(park()).fiber()).collect();
    host.settle();
    std::thread::scope(|scope| _ = scope.spawn(|| fibers.iter().for_each(fiberize::Fiber::unpark)));
    host.settle();
}

fn remote_spawns(host: &mut Host) {
    let spawner = host.executor.send_spawner();
    std::thread::spawn(move || (0..MILLION).for_each(|_| spawner.spawn(async || ()).detach())).join().unwrap();
    host.settle();
}

/// It is slow to drop, and to wake.
#[derive(Debug)]
struct Slow;

impl Drop for Slow {
    fn drop(&mut self) {
        spin(SLOW);
    }
}

impl Wake for Slow {
    fn wake(self: Arc<Self>) {
        drop(self);
    }
}

fn slow_children(host: &mut Host) {
    let parent = host.run(async {
        for _ in 0..SLOW_COUNT {
            spawn(async { (Slow, park().await).1 }).await.detach();
        }
    });
    parent.cancel();
    host.settle();
}

fn slow_mail(host: &mut Host) {
    let actor = Builder::new().spawn_on(&host.executor.spawner(), idle);
    for _ in 0..SLOW_COUNT {
        actor.send(Slow).unwrap();
    }
    actor.kill();
    host.settle();
}

fn slow_delayed_mail(host: &mut Host) {
    let (actor, delay) = (Builder::new().spawn_on(&host.executor.spawner(), idle), Duration::from_millis(100));
    host.run(async move {
        for _ in 0..SLOW_COUNT {
            actor.send_after(Slow, delay);
            checkpoint().await;
        }
        actor.kill();
    });
    std::thread::sleep(delay);
    host.settle();
}

/// The frames of one segment are dropped in one step, so each of these takes only 5 µs.
fn slow_frames(host: &mut Host) {
    struct State;

    impl Drop for State {
        fn drop(&mut self) {
            spin(SLOW / 20);
        }
    }

    async fn down(depth: usize) {
        let _state = State;
        if depth == 0 { park().await } else { run(down(depth - 1)).await }
    }
    let limit = Duration::from_millis(100);
    host.run(async move { assert!(timeout(limit, down(20 * SLOW_COUNT)).await.is_err()) });
    std::thread::sleep(limit);
    host.settle();
}

fn slow_wakers(host: &mut Host) {
    let due = Instant::now() + Duration::from_millis(100);
    let holder = host.run(async move {
        let mut timers = Vec::new();
        for _ in 0..SLOW_COUNT {
            let (mut timer, waker) = (sleep_until(due), Waker::from(Arc::new(Slow)));
            // At the end of a turn, the poll would yield and not keep the waker.
            fiberize::yield_now().await;
            assert!(Pin::new(&mut timer).poll(&mut Context::from_waker(&waker)).is_pending());
            timers.push(timer);
        }
        park().await;
    });
    std::thread::sleep(due - Instant::now());
    host.settle();
    holder.unpark();
    host.settle();
}

fn slow_branches(host: &mut Host) {
    let branch = async |_| {
        for _ in 0..SLOW_COUNT / 25 {
            checkpoint().await;
            spin(SLOW);
        }
    };
    host.run(async move { _ = join_all((0..25).map(branch)).await });
}

fn cancel_calls(host: &mut Host) {
    #[fiberize::fiber]
    async fn down(left: &mut usize) {
        *left -= 1;
        if *left == 0 {
            fiberize::current().cancel();
            park().await;
        }
        down(left).await;
    }
    host.run(async { _ = spawn(async { down(&mut { MILLION }).await }).await.await });
}

fn cancel_strings(host: &mut Host) {
    #[fiberize::fiber]
    async fn gather() {
        let mut strings = fiberize::compute::Gradual::new(Vec::with_capacity(2 * MILLION));
        for number in 0..2 * MILLION {
            strings.push(number.to_string());
        }
        fiberize::current().cancel();
        park().await;
    }
    host.run(async { _ = spawn(gather()).await.await });
}

fn slow_sort(host: &mut Host) {
    let numbers = (0..SLOW_COUNT).map(|number| number * 7919 % SLOW_COUNT).collect();
    host.run(async {
        let sorted = fiberize::compute::sort_by(numbers, |a: &usize, b| {
            spin(Duration::from_micros(20));
            a.cmp(b)
        });
        assert!(sorted.await.is_sorted());
    });
}
