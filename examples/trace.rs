//! Finds a long step, and writes a trace for <https://ui.perfetto.dev>: `cargo run --release --example trace [FILE]`.

use std::time::Duration;

use fiberize::inspect::Trace;
use fiberize::{Builder, Executor, Status, compute, time::sleep};

const BUDGET: Duration = Duration::from_millis(4);

fn main() -> Result<(), String> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "trace.json".into());
    let trace = Trace::new(100_000);
    let mut executor =
        Executor::builder().observe(trace.recorder()).on_long_step(BUDGET, |step| println!("{step}")).build();

    let numbers: Vec<_> = (0..1_000_000).map(|_| fastrand::u64(..)).collect();
    let mut copy = numbers.clone();
    let blocking = async move {
        sleep(3 * BUDGET).await;
        copy.sort();
        sleep(BUDGET).await;
    };
    Builder::new().name("blocking sort").spawn_on(&executor.spawner(), blocking).detach();
    Builder::new().name("cooperative sort").spawn_on(&executor.spawner(), compute::sort(numbers)).detach();

    executor.run_for(BUDGET);
    print!("{}", executor.snapshot());
    while executor.run_for(BUDGET) != Status::Done {
        std::thread::sleep(BUDGET);
    }
    println!("{:#?}", executor.totals());

    let written = std::fs::File::create(&path).and_then(|file| trace.write_json(file));
    written.map_err(|error| format!("{}: {error}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}
