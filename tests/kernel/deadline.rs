//! `run_until` returns by the deadline plus one step, and always makes progress.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fiberize::time::{sleep, timeout};
use fiberize::{Status, checkpoint, current, park, run, run_borrowed, spawn, time_left, unpark, with_stack};
use futures_lite::future::or;

use crate::support::{DEEP, Log, Rig, Tally, fib, ms, result, test, under, us, with};

#[test]
fn queued_items_overrun_each_slice_by_at_most_one_and_keep_their_order() {
    for mut rig in [Rig::new(), Rig::striding()] {
        let (clock, log) = (rig.clock.clone(), Log::default());
        for item in 0..1000 {
            rig.spawn(with!(clock, log => clock.advance(ms(1)); log.push(item))).detach();
        }
        assert!(rig.worst_overshoot(us(10_500)) <= ms(1));
        assert_eq!(log.take(), (0..1000).map(|item| item.to_string()).collect::<Vec<_>>().join(", "));
    }
}

#[test]
fn a_slice_is_used_to_its_deadline() {
    let mut rig = Rig::new();
    rig.spawn(rig.busy(us(7), &Tally::default())).detach();
    assert_eq!(rig.timed(us(4000)), (Status::OutOfTime, us(4004)));
    let deadline = rig.clock.now() + us(70);
    assert_eq!(rig.run_until(deadline), Status::OutOfTime);
    assert_eq!(rig.clock.now(), deadline);
}

#[test]
fn every_waiting_future_can_be_preempted_even_when_it_is_ready() {
    fn overshoot_looping_on(call: impl AsyncFn() + 'static) -> Duration {
        let mut rig = Rig::new();
        let clock = rig.clock.clone();
        let endless = rig.spawn(async move {
            for _ in 0..1000 {
                call().await;
                clock.advance(us(100));
            }
        });
        let worst = rig.worst_overshoot(us(1050));
        assert!(endless.is_finished());
        worst
    }

    let overshoots = [
        overshoot_looping_on(async || checkpoint().await),
        overshoot_looping_on(async || run(async {}).await),
        overshoot_looping_on(async || run_borrowed(async {}).await),
        overshoot_looping_on(async || with_stack(async |stack| stack.run(async {}).await).await),
        overshoot_looping_on(async || spawn(async {}).await.detach()),
        overshoot_looping_on(async || unpark(&current()).await),
        overshoot_looping_on(async || sleep(Duration::ZERO).await),
        overshoot_looping_on(async || timeout(ms(1), async {}).await.unwrap()),
        overshoot_looping_on(async || {
            current().unpark();
            park().await;
        }),
    ];
    assert_eq!(overshoots, [us(50); 9]);
}

#[test]
fn joining_finished_fibers_can_be_preempted() {
    let mut rig = Rig::new();
    let (clock, handles): (_, Vec<_>) = (rig.clock.clone(), (0..100).map(|_| rig.spawn(async {})).collect());
    rig.settle();
    let joiner = rig.spawn(async move {
        for handle in handles {
            handle.await.unwrap();
            clock.advance(us(100));
        }
    });
    assert_eq!(rig.worst_overshoot(us(1050)), us(50));
    assert!(joiner.is_finished());
}

#[test]
fn fib_finishes_when_every_deadline_has_passed() {
    let mut rig = Rig::new();
    let (mut answer, past) = (rig.spawn(fib(5)), rig.clock.now());
    rig.clock.advance(ms(1));
    let calls = (1..100).find(|_| rig.run_until(past) == Status::Done).unwrap();
    assert_eq!(result(&mut answer), 5);
    assert!(calls >= 15, "each of the 15 frames is a step of its own");
}

#[test]
fn a_deep_chain_finishes_one_step_at_a_time() {
    let mut rig = Rig::new();
    let mut answer = rig.spawn(under(DEEP, fib(5)));
    assert!((0..10 * DEEP).any(|_| rig.step() == Status::Done));
    assert_eq!(result(&mut answer), 5);
}

#[test]
fn step_takes_exactly_one_step_of_one_fiber() {
    let mut rig = Rig::striding();
    let (first, second) = (Tally::default(), Tally::default());
    let _fibers = [&first, &second].map(|steps| rig.spawn(rig.busy(Duration::ZERO, steps)));
    for round in 1..50 {
        rig.step();
        assert_eq!((first.get(), second.get()), (round, round - 1));
        rig.step();
    }
}

#[test]
fn a_busy_future_loses_its_race_with_a_timer() {
    for depth in [0, DEEP] {
        let mut rig = Rig::new();
        let (busy, began) = (rig.busy(us(10), &Tally::default()), rig.clock.now());
        rig.finish(async move { or(under(depth, busy), sleep(ms(20))).await });
        assert!((ms(20)..=us(20_500)).contains(&(rig.clock.now() - began)));
    }
}

#[test]
fn a_slice_ends_when_the_clock_is_coarse_or_frozen() {
    for mut rig in [Rig::new(), Rig::striding()] {
        let (clock, steps, ticks) = (rig.clock.clone(), Tally::default(), Rc::new(Cell::new(true)));
        let work = with!(steps, ticks =>
            loop {
                steps.add();
                if ticks.get() && steps.get().is_multiple_of(100_000) {
                    clock.advance(ms(100));
                }
                checkpoint().await;
            }
        );
        rig.spawn(work).detach();
        for slice in 0..12 {
            ticks.set(slice < 8);
            let before = steps.get();
            assert_eq!(rig.run_for(ms(4)), Status::OutOfTime);
            assert!((1..=40_100).contains(&(steps.get() - before)));
        }
    }
}

#[test]
fn without_an_alarm_cheap_steps_turning_dear_overshoot_by_at_most_the_stride() {
    let mut worst = Duration::ZERO;
    for cheap_steps in 5000..5040 {
        let mut rig = Rig::striding();
        let clock = rig.clock.clone();
        let work = rig.spawn(async move {
            for step in 0..cheap_steps + 200 {
                clock.advance(if step < cheap_steps { Duration::from_nanos(2) } else { us(100) });
                checkpoint().await;
            }
        });
        worst = worst.max(rig.worst_overshoot(us(50)));
        assert!(work.is_finished());
    }
    assert!((us(1000)..=32 * us(100)).contains(&worst), "{worst:?}");
}

#[test]
fn a_fiber_reads_the_time_left_in_the_slice() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let mut readings = rig.spawn(async move {
        [0, 1, 9].map(|spent| {
            clock.advance(ms(spent));
            time_left()
        })
    });
    rig.run_for(ms(4));
    assert_eq!(result(&mut readings), [ms(4), ms(3), ms(0)]);
}

#[test]
fn an_endless_budget_is_no_deadline() {
    let mut rig = Rig::new();
    let mut left = rig.spawn(async { time_left() });
    assert_eq!(rig.run_for(Duration::MAX), Status::Done);
    assert_eq!(result(&mut left), Duration::MAX);
}
