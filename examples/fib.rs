//! Recursive Fibonacci under `#[fiber]`, while the host's heartbeat keeps printing: `cargo run --release --example fib`.

use std::time::{Duration, Instant};

use fiberize::{Executor, Status, fiber};

#[fiber]
async fn fib(n: u64) -> u64 {
    if n < 2 { n } else { fib(n - 1).await + fib(n - 2).await }
}

fn main() {
    let (mut executor, began) = (Executor::new(), Instant::now());
    let table = async {
        for n in 30..=37 {
            println!("fib({n}) = {}", fib(n).await);
        }
    };
    executor.spawn(table).detach();

    let mut next_beat = began;
    loop {
        next_beat += Duration::from_millis(100);
        if executor.run_until(next_beat) == Status::Done {
            break;
        }
        println!("    heartbeat at {:.1} ms", began.elapsed().as_secs_f64() * 1000.0);
    }
}
