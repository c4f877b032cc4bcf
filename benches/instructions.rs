//! The instructions of each operation on one thread: `cargo bench --bench instructions [-- WORKLOAD]`. It needs valgrind.
//!
//! The counts repeat exactly, whatever else the machine is doing. They include the workload's own loop.

#[path = "workloads/mod.rs"]
#[expect(dead_code, reason = "the work on two cores does not repeat exactly")]
mod workloads;

use std::path::Path;
use std::process::Command;

use fiberize::{Clock, Executor, Instant};
use workloads::Workload;

/// Under callgrind real time passes fifty times as fast, and a real clock would be read so much more often.
struct Stopped(Instant);

impl Clock for Stopped {
    fn now(&self) -> Instant {
        self.0
    }

    fn max_stride(&self) -> u32 {
        u32::MAX
    }
}

/// Runs a workload in a process of its own under callgrind, and gives the instructions of its measured part.
fn count(workload: &Workload) -> u64 {
    let profile = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("callgrind.{}", workload.name));
    let run = Command::new("valgrind")
        .args(["--tool=callgrind", "--zero-before=*measurement_begins", "--dump-before=*measurement_ends"])
        .arg(format!("--callgrind-out-file={}", profile.display()))
        .arg(std::env::current_exe().unwrap())
        .env("WORKLOAD", workload.name)
        .output()
        .expect("valgrind must be installed");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let dump = std::fs::read_to_string(format!("{}.1", profile.display())).unwrap();
    dump.lines().find_map(|line| line.strip_prefix("summary: ")).unwrap().parse().unwrap()
}

fn main() {
    let mut all = workloads::kernel::WORKLOADS.iter().chain(workloads::actors::WORKLOADS);
    if let Ok(name) = std::env::var("WORKLOAD") {
        workloads::NEW_EXECUTOR.get_or_init(|| || Executor::builder().clock(Stopped(Instant::now())).build());
        (all.find(|workload| workload.name == name).unwrap().run)();
        return;
    }
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("| Workload | Instructions |\n|---|---|");
    for workload in all.filter(|workload| workload.name.contains(&filter)) {
        println!("| {} | {:.1} |", workload.name, count(workload) as f64 / workload.operations as f64);
    }
}
