//! Loom models: `RUSTFLAGS="--cfg loom" cargo test -p downstream`.

use fiberize::actor::{Builder, Event, Mailbox, Reply};
use fiberize::{block_on, current, park, Executor};
use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};
use loom::sync::Arc;

fn spawn(code: impl FnOnce() + Send + 'static) -> loom::thread::JoinHandle<()> {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(code).unwrap()
}

fn model(scenario: fn()) {
    let mut options = loom::model::Builder::new();
    options.preemption_bound = Some(2);
    options.check(move || spawn(scenario).join().unwrap());
}

#[test]
fn executors_on_two_threads_spawn_ask_and_unpark() {
    model(|| {
        let mut executor = Executor::new();
        let there = executor.send_spawner();
        executor.block_on(async {
            let me = current();
            spawn(move || {
                let echo = Builder::new().spawn_via(&there, async |mut mailbox: Mailbox<Reply<u8>>| {
                    let Event::Message(reply) = mailbox.recv().await else { unreachable!() };
                    reply.send(7);
                });
                assert_eq!(block_on(echo.ask(|reply| reply)), Ok(7));
                block_on(there.spawn(async move || me.unpark())).unwrap();
            });
            park().await;
        });
    });
}

#[test]
fn a_race_between_fibers_on_two_threads_is_found() {
    static TOTALS_SEEN: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    model(|| {
        let count = Arc::new(AtomicU32::new(0));
        let increment =
            |count: Arc<AtomicU32>| spawn(move || block_on(async { count.store(count.load(Relaxed) + 1, Relaxed) }));
        for thread in [increment(count.clone()), increment(count.clone())] {
            thread.join().unwrap();
        }
        TOTALS_SEEN.fetch_or(count.load(Relaxed), Relaxed);
    });
    assert_eq!(TOTALS_SEEN.load(Relaxed), 1 | 2);
}
