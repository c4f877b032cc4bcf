//! Fibers in an event loop that sleeps: `cargo run --release --example calloop`.
//!
//! A fiber computes, sleeps, and waits for another thread. The loop turns only when there is something to do.

use std::error::Error;
use std::time::{Duration, Instant};

use calloop::EventLoop;
use fiberize::{Executor, Status, current, park, run, time::sleep};

async fn fib(n: u64) -> u64 {
    if n < 2 { n } else { run(fib(n - 1)).await + run(fib(n - 2)).await }
}

async fn job() {
    let turns = || fiberize::host::with(|turns: &mut u32| std::mem::take(turns)).expect("the loop lends its count");
    let answer = fib(33).await;
    println!("computed {answer} in {} turns of the loop", turns());

    sleep(Duration::from_millis(300)).await;
    println!("slept through {} turn", turns());

    let me = current();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(300));
        me.unpark();
    });
    park().await;
    println!("waited for a thread through {} turn", turns());
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut event_loop = EventLoop::<()>::try_new()?;
    let (ping, pings) = calloop::ping::make_ping()?;
    event_loop.handle().insert_source(pings, |(), (), ()| {})?;

    let mut executor = Executor::builder().on_wake(move || ping.ping()).build();
    executor.spawn(job()).detach();

    let mut turns = 0_u32;
    loop {
        turns += 1;
        let timeout = match fiberize::host::lend(&mut turns, || executor.run_for(Duration::from_millis(4))) {
            Status::OutOfTime => Some(Duration::ZERO),
            Status::Waiting { next_timer } => next_timer.map(|due| due.saturating_duration_since(Instant::now())),
            Status::Done => return Ok(()),
        };
        event_loop.dispatch(timeout, &mut ())?;
    }
}
