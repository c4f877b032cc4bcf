//! Times fiberize beside its peers: `cargo run --profile bench -p peers [WORKLOAD]`.
//!
//! Each contender gets a process of its own, since the allocator slows down once a process has had a second thread,
//! and resident memory seldom falls. The contenders take turns for five rounds, and the best of each counts.

mod actors;
mod executors;
mod frameworks;
mod kernel;
mod parallel;
#[path = "../../workloads/mod.rs"]
mod workloads;

use std::process::Command;
use std::time::Duration;

use workloads::Workload;

const US: &str = "fiberize";

type Contender = (&'static str, fn() -> Duration);

struct Case {
    workload: &'static str,
    contender: &'static str,
    /// Nanoseconds for an operation, or bytes for a workload whose name says so.
    cost: Box<dyn Fn() -> f64>,
}

/// One of our workloads, followed by the peers' forms of it.
fn contest(ours: &'static [Workload], name: &str, peers: &[Contender]) -> Vec<Case> {
    let workload = ours.iter().find(|workload| workload.name == name).unwrap();
    let case = |&(contender, run): &Contender| {
        let cost = move || (0..3).map(|_| run()).min().unwrap().as_nanos() as f64 / workload.operations as f64;
        Case { workload: workload.name, contender, cost: Box::new(cost) }
    };
    [(US, workload.run)].iter().chain(peers).map(case).collect()
}

/// Gives a function that says by how much resident memory has grown since, for each of `count` things.
fn bytes_each(count: u64) -> impl Fn() -> f64 {
    let resident = || memory_stats::memory_stats().unwrap().physical_mem as f64;
    let before = resident();
    move || (resident() - before) / count as f64
}

fn in_its_own_process(case: usize) -> f64 {
    let child = Command::new(std::env::current_exe().unwrap()).env("CASE", case.to_string()).output().unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    String::from_utf8_lossy(&child.stdout).trim().parse().unwrap()
}

fn main() {
    let cases: Vec<_> = [kernel::cases(), actors::cases(), parallel::cases()].into_iter().flatten().collect();
    if let Ok(case) = std::env::var("CASE") {
        return println!("{}", (cases[case.parse::<usize>().unwrap()].cost)());
    }
    let filter = std::env::args().nth(1).unwrap_or_default();
    let chosen: Vec<_> = cases.iter().enumerate().filter(|(_, case)| case.workload.contains(&filter)).collect();
    println!("| Workload | fiberize | Peers, best first | Best peer ÷ fiberize |\n|---|---|---|---|");
    for contest in chosen.chunk_by(|(_, a), (_, b)| a.workload == b.workload) {
        let mut best: Vec<_> = contest.iter().map(|(_, case)| (f64::MAX, case.contender)).collect();
        for _ in 0..5 {
            for ((cost, _), (index, _)) in best.iter_mut().zip(contest) {
                *cost = cost.min(in_its_own_process(*index));
            }
        }
        let (ours, _) = best.remove(0);
        best.sort_by(|a, b| a.0.total_cmp(&b.0));
        let peers: Vec<_> = best.iter().map(|(cost, name)| format!("{name} {cost:.1}")).collect();
        println!("| {} | {ours:.1} | {} | {:.2} |", contest[0].1.workload, peers.join(", "), best[0].0 / ours);
    }
}
