//! What a timeout gives does not depend on where turns and slices end, and it keeps the deadline as it drops its work.

use std::future::ready;
use std::pin::Pin;
use std::time::Duration;

use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{ManualClock, Status, checkpoint, park, run, spawn, yield_now};
use futures_lite::future::zip;
use futures_util::future::join_all;

use crate::support::{DEEP, IDLE, Log, Rig, Tally, ms, on_drop, result, test, under, us, with};

/// Runs `body` with every short length of turn, in long slices and in slices of one step.
#[track_caller]
fn wherever_turns_end<F: Future<Output = bool> + 'static>(body: impl Fn(ManualClock) -> F) {
    for (turn, budget) in (1..=6).flat_map(|turn| [(turn, Duration::ZERO), (turn, ms(1))]) {
        let mut rig = Rig::with(|builder, _| builder.reductions_per_turn(turn));
        let mut fiber = rig.spawn(body(rig.clock.clone()));
        while !fiber.is_finished() {
            if rig.run_for(budget) != Status::OutOfTime {
                rig.clock.advance(ms(100));
            }
        }
        assert!(result(&mut fiber), "with turns of {turn} and a budget of {budget:?}");
    }
}

#[test]
fn a_limit_that_has_passed_never_beats_ready_work() {
    wherever_turns_end(async |_| timeout(Duration::ZERO, Semaphore::new(1).acquire()).await.is_ok());
    wherever_turns_end(async |_| timeout(Duration::ZERO, under(5, ready(()))).await.is_ok());
    wherever_turns_end(async |_| timeout(Duration::ZERO, timeout(Duration::ZERO, checkpoint())).await == Ok(Ok(())));
    wherever_turns_end(async |clock| {
        let late = async {
            clock.advance(ms(5));
            checkpoint().await;
        };
        timeout(ms(1), late).await.is_ok()
    });
    wherever_turns_end(async |_| {
        let child = spawn(async {}).await;
        sleep(ms(1)).await;
        timeout(Duration::ZERO, child).await.is_ok()
    });
}

#[test]
fn a_ready_call_wins_at_every_depth() {
    async fn descend(depth: usize) -> bool {
        depth == 0 || (timeout(Duration::ZERO, run(ready(()))).await.is_ok() && run(descend(depth - 1)).await)
    }
    wherever_turns_end(|_| descend(DEEP));
}

#[test]
fn work_that_fell_due_first_wins_after_a_stall() {
    wherever_turns_end(async |_| timeout(ms(10), async { (sleep(ms(5)).await, checkpoint().await) }).await.is_ok());
    wherever_turns_end(async |_| timeout(ms(10), join_all((0..300).map(|_| sleep(ms(5))))).await.is_ok());
    wherever_turns_end(|_| run(async { timeout(ms(10), under(100, sleep(ms(5)))).await.is_ok() }));
}

#[test]
fn a_permit_that_is_free_wins_while_its_waiters_are_being_woken() {
    wherever_turns_end(async |clock| {
        let semaphore = Semaphore::new(0);
        let earlier = spawn(join_all((0..300).map(|_| semaphore.acquire()))).await;
        let release = async {
            sleep(ms(1)).await;
            semaphore.add_permits(301);
            clock.advance(ms(500));
        };
        let last = async {
            sleep(us(1)).await;
            timeout(ms(150), semaphore.acquire()).await
        };
        zip(release, last).await.1.is_ok() && earlier.await.is_ok()
    });
}

#[test]
fn work_that_waits_or_stays_busy_is_timed_out() {
    wherever_turns_end(async |_| timeout(Duration::ZERO, park()).await.is_err());
    wherever_turns_end(async |_| timeout(Duration::ZERO, yield_now()).await.is_err());
    for (depth_of_limit, depth_of_work) in [(0, 0), (0, DEEP), (1, DEEP), (DEEP, DEEP)] {
        for cost in [Duration::from_nanos(1), us(10), us(400)] {
            let mut rig = Rig::new();
            let (busy, began) = (under(depth_of_work, rig.busy(cost, &Tally::default())), rig.clock.now());
            assert!(rig.finish(under(depth_of_limit, async { timeout(us(10), busy).await })).is_err());
            assert!(rig.clock.now() - began <= ms(5), "{:?}", rig.clock.now() - began);
        }
    }
}

const FRAMES: usize = 20_000;

async fn descend(depth: usize, clock: ManualClock, log: Log) {
    let _frame = (log.guard(depth), on_drop(with_clock(&clock)));
    if depth == 0 { park().await } else { run(descend(depth - 1, clock, log)).await }
}

fn with_clock(clock: &ManualClock) -> impl FnOnce() + use<> {
    let clock = clock.clone();
    move || clock.advance(us(1))
}

#[test]
fn a_deep_run_is_dropped_piece_by_piece_and_innermost_first() {
    type Work = Pin<Box<dyn Future<Output = bool>>>;
    let limited: [fn(ManualClock, Log) -> Work; 7] = [
        |clock, log| Box::pin(async { timeout(ms(10), run(descend(FRAMES, clock, log))).await.is_err() }),
        |clock, log| Box::pin(async { timeout(ms(10), descend(FRAMES, clock, log)).await.is_err() }),
        |clock, log| Box::pin(run(async { timeout(ms(10), descend(FRAMES, clock, log)).await.is_err() })),
        // These frames are small, so some that began in place become a segment when they are resumed.
        |clock, log| Box::pin(run(async { timeout(ms(10), under(DEEP, descend(FRAMES, clock, log))).await.is_err() })),
        |clock, log| Box::pin(under(DEEP, async { timeout(ms(10), descend(FRAMES, clock, log)).await.is_err() })),
        |clock, log| Box::pin(async { timeout(ms(10), timeout(ms(900), descend(FRAMES, clock, log))).await.is_err() }),
        |clock, log| Box::pin(async { timeout(ms(10), run(Box::pin(descend(FRAMES, clock, log)))).await.is_err() }),
    ];
    for (case, start) in limited.into_iter().enumerate() {
        let (mut rig, log) = (Rig::new(), Log::default());
        let work = start(rig.clock.clone(), log.clone());
        let mut fiber = rig.spawn(with!(log => (work.await, log.take())));
        rig.settle();
        rig.clock.advance(ms(10));
        // A segment holds 16 KiB of calls, and on wasm each takes as little as 16 bytes.
        let worst = rig.worst_overshoot(ms(1));
        assert!(worst <= us(1024), "case {case}: {worst:?}");
        let innermost_first = (0..=FRAMES).map(|depth| depth.to_string()).collect::<Vec<_>>().join(", ");
        assert!(result(&mut fiber) == (true, innermost_first));
    }
}

#[test]
fn a_deep_run_that_is_only_borrowed_survives_the_timeout() {
    for depth in [0, 1, DEEP] {
        let mut rig = Rig::new();
        let mut fiber = rig.spawn(under(depth, async {
            let mut deep = run(under(DEEP, async { (park().await, 7).1 }));
            assert!(timeout(ms(1), &mut deep).await.is_err());
            assert!(timeout(ms(1), async { (&mut deep).await }).await.is_err());
            deep.await
        }));
        assert_eq!(rig.play_out(), IDLE);
        fiber.fiber().unpark();
        rig.settle();
        assert_eq!(result(&mut fiber), 7);
    }
}
