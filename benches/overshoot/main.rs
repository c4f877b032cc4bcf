//! By how much 2 ms slices pass their deadline, and how long a `High` fiber waits in a flood:
//! `cargo bench --bench overshoot [-- LOAD]`.
//!
//! Each load also runs on a control, an executor that reads the clock at every step, which shows what the machine's
//! own noise adds. It fails if a call took 4 ms of the thread's CPU time.

mod latency;
mod loads;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use fiberize::{Clock, Executor, Status};
use latency::FLOODS;
use loads::{LOADS, Load};

const BUDGET: Duration = Duration::from_millis(2);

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

    println!("\n| Flood | The `High` fiber runs after, µs: median / max | The flood is over after, µs |");
    println!("|---|---|---|");
    for &(name, flood) in FLOODS.iter().filter(|(name, _)| name.contains(&filter)) {
        let mut runs = [(); 5].map(|()| latency::measure(flood));
        runs.sort();
        let [median, max, whole] = [runs[2].0, runs[4].0, runs[2].1].map(|span| span.as_micros());
        println!("| {name} | {median} / {max} | {whole} |");
    }
    if most_cpu < 2 * BUDGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
