//! By how much 2 ms slices pass their deadline: `cargo bench --bench overshoot [-- LOAD]`.
//!
//! Each load also runs on a control, an executor that reads the clock at every step, which shows what the machine's
//! own noise adds. It fails if a call took 4 ms of the thread's CPU time.

use std::future::pending;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use fiberize::actor::{Builder, Link, Mailbox};
use fiberize::time::{sleep, sleep_until};
use fiberize::{Clock, Executor, Status, checkpoint, park, run, spawn};

const BUDGET: Duration = Duration::from_millis(2);
const MILLION: usize = 1_000_000;

type Load = fn(&mut Host);

const LOADS: &[(&str, Load)] = &[
    ("even steps of 10 µs", even_steps),
    ("cheap steps, then 100 µs", cheap_then_dear),
    ("fire timers", fire_timers),
    ("cancel timers", cancel_timers),
    ("grow and cancel children", cancel_children),
    ("call and return frames", |host| frames(host, |fiber| fiber.unpark())),
    ("cancel frames", |host| frames(host, |fiber| fiber.cancel())),
    ("sort", sort),
    ("a chain of linked actors dies", link_cascade),
    ("drop a mailbox", drop_mailbox),
    ("unparks in the inbox", remote_unparks),
    ("spawns in the inbox", remote_spawns),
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

async fn idle(_: Mailbox<u64>) {
    pending().await
}

fn link_cascade(host: &mut Host) {
    let start = |options: Builder| options.spawn_on(&host.executor.spawner(), idle);
    let last = (1..MILLION).fold(start(Builder::new()), |last, _| start(Builder::new().link(&last, Link::Failure)));
    host.settle();
    last.kill();
    host.settle();
}

fn drop_mailbox(host: &mut Host) {
    let actor = Builder::new().spawn_on(&host.executor.spawner(), idle);
    (0..MILLION).for_each(|_| actor.send(0).unwrap());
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

struct Host {
    executor: Executor,
    /// By the wall clock, for each call that ran out of time.
    overshoots: Vec<Duration>,
    most_cpu: Duration,
}

impl Host {
    fn run(&mut self, fiber: impl Future<Output = ()> + 'static) -> fiberize::Fiber {
        let fiber = self.executor.spawn(fiber).fiber();
        self.settle();
        fiber
    }

    fn settle(&mut self) {
        loop {
            let (cpu, deadline) = (ThreadTime::now(), Instant::now() + BUDGET);
            let status = self.executor.run_until(deadline);
            let overshoot = deadline.elapsed();
            self.most_cpu = self.most_cpu.max(cpu.elapsed());
            if status != Status::OutOfTime {
                return;
            }
            self.overshoots.push(overshoot);
        }
    }
}

struct AtEveryStep;

impl Clock for AtEveryStep {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn max_stride(&self) -> u32 {
        1
    }
}

/// Returns the most CPU time that a call took, and the table's cells.
fn measure(load: Load, executor: Executor) -> (Duration, String) {
    let mut host = Host { executor, overshoots: Vec::new(), most_cpu: Duration::ZERO };
    load(&mut host);
    assert_eq!(host.executor.fiber_count(), 0);
    host.overshoots.sort();
    let [p50, p99, max] =
        [50, 99, 100].map(|rank| host.overshoots[(host.overshoots.len() - 1) * rank / 100].as_micros());
    (host.most_cpu, format!("{p50} / {p99} / {max} | {:.2}", host.most_cpu.as_secs_f64() * 1000.0))
}

fn main() -> ExitCode {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("| Load | Overshoot, µs: p50 / p99 / max | Longest call, CPU ms | Control: overshoot | Control: call |");
    println!("|---|---|---|---|---|");
    let mut most_cpu = Duration::ZERO;
    for &(name, load) in LOADS.iter().filter(|(name, _)| name.contains(&filter)) {
        let (cpu, ours) = measure(load, Executor::new());
        let (_, control) = measure(load, Executor::builder().clock(AtEveryStep).build());
        println!("| {name} | {ours} | {control} |");
        most_cpu = most_cpu.max(cpu);
    }
    if most_cpu < 2 * BUDGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
