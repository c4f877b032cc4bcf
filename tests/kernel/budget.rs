//! Round robin, turns and priorities.

use std::time::Duration;

use fiberize::{Priority, checkpoint, current, park, reductions, run, spawn, unpark, yield_now};

use crate::support::{DEEP, Log, Rig, Tally, at, finish, ms, test, under, us, with};

/// The lengths of the first turns of two fibers whose steps cost `cost`.
fn turn_lengths(mut rig: Rig, cost: Duration) -> Vec<usize> {
    let (clock, log) = (rig.clock.clone(), Log::default());
    for name in ["a", "b"] {
        let work = with!(clock, log =>
            for _ in 0..10_000 {
                clock.advance(cost);
                log.push(name);
                checkpoint().await;
            }
        );
        rig.spawn(work).detach();
    }
    rig.run_for(Duration::from_secs(10));
    let steps = log.take();
    steps.split(", ").collect::<Vec<_>>().chunk_by(|a, b| a == b).map(<[_]>::len).take(4).collect()
}

#[test]
fn a_turn_ends_after_2000_reductions() {
    assert_eq!(turn_lengths(Rig::new(), Duration::from_nanos(1)), [2000; 4]);
    assert_eq!(turn_lengths(Rig::striding(), Duration::from_nanos(1)), [2000; 4]);
}

#[test]
fn a_turn_ends_after_500_microseconds() {
    assert_eq!(turn_lengths(Rig::new(), us(10)), [50; 4]);
}

#[test]
fn the_reductions_in_a_turn_can_be_set() {
    for length in [1, 3, 100] {
        assert_eq!(
            turn_lengths(Rig::with(|builder, _| builder.reductions_per_turn(length)), us(1)),
            [length as usize; 4]
        );
    }
}

#[test]
fn yield_now_goes_to_the_back_at_any_depth() {
    for depth in [0, 3, DEEP] {
        let (mut rig, log) = (Rig::new(), Log::default());
        let fibers = ["a", "b", "c"].map(|name| {
            let rounds = with!(log =>
                park().await;
                for _ in 0..3 {
                    log.push(name);
                    yield_now().await;
                }
            );
            rig.spawn(under(depth, rounds)).fiber()
        });
        rig.settle();
        for fiber in fibers.iter() {
            fiber.unpark();
        }
        rig.settle();
        assert_eq!(log.take(), "a, b, c, a, b, c, a, b, c");
    }
}

#[test]
fn cheap_and_dear_fibers_both_advance_in_every_round() {
    for mut rig in [Rig::new(), Rig::striding()] {
        let (cheap, dear) = (Tally::default(), Tally::default());
        let _fibers = [rig.spawn(rig.busy(us(1), &cheap)), rig.spawn(rig.busy(us(400), &dear))];
        rig.run_for(ms(10));
        for _ in 0..100 {
            _ = (cheap.take(), dear.take());
            rig.run_for(ms(2));
            assert!(cheap.get() >= 400 && (1..=4).contains(&dear.get()), "{} and {}", cheap.get(), dear.get());
        }
    }
}

#[test]
fn two_fibers_that_wake_each_other_do_not_starve_a_third() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let pair = with!(log =>
        let me = current();
        let echo = with!(log => loop { park().await; log.push("pong"); unpark(&me).await });
        let other = spawn(echo).await.fiber();
        loop {
            log.push("ping");
            unpark(&other).await;
            park().await;
        }
    );
    let _pair = rig.spawn(pair);
    let _third = rig.spawn(with!(log => loop { log.push("third"); yield_now().await }));
    rig.run_for(us(20));
    assert!(log.take().starts_with("ping, third, pong, third, ping, third, pong, third"));
}

#[test]
fn priorities_share_time_16_to_4_to_1_whatever_their_steps_cost() {
    for mut rig in [Rig::new(), Rig::striding()] {
        let loads = [(Priority::High, 2), (Priority::Normal, 50), (Priority::Low, 10)].map(|(priority, cost)| {
            let steps = Tally::default();
            for _ in 0..3 {
                at(priority).spawn_on(&rig.spawner(), rig.busy(us(cost), &steps)).detach();
            }
            (steps, cost as usize)
        });
        for _ in 0..250 {
            _ = rig.run_for(ms(4));
        }
        let times = loads.map(|(steps, cost)| (steps.get() * cost) as f64);
        for (time, share) in times.iter().zip([16.0, 4.0, 1.0]) {
            assert!((time / times.iter().sum::<f64>() * 21.0 / share - 1.0).abs() < 0.05, "{times:?}");
        }
    }
}

#[test]
fn a_newly_woken_high_fiber_runs_before_a_thousand_low_ones() {
    for mut rig in [Rig::new(), Rig::striding()] {
        let (low_steps, log) = (Tally::default(), Log::default());
        for _ in 0..1000 {
            at(Priority::Low).spawn_on(&rig.spawner(), rig.busy(us(1), &low_steps)).detach();
        }
        let watcher = with!(low_steps, log => loop { park().await; log.push(low_steps.get()) });
        let high = at(Priority::High).spawn_on(&rig.spawner(), watcher).fiber();
        for _ in 0..20 {
            rig.run_for(ms(3));
            assert!(low_steps.take() > 0);
            log.take();
            high.unpark();
            rig.run_for(ms(1));
            assert_eq!(log.take(), "0");
        }
    }
}

#[test]
fn a_high_fiber_woken_by_another_runs_when_that_turn_ends() {
    let (mut rig, log) = (Rig::striding(), Log::default());
    let high = at(Priority::High).spawn_on(&rig.spawner(), with!(log => park().await; log.push("high"))).fiber();
    for turn in 0..100 {
        rig.spawn(with!(log, high => log.push(turn); if turn == 70 { high.unpark() })).detach();
    }
    rig.settle();
    assert!(log.take().contains("70, high, 71"));
}

#[test]
fn a_priority_saves_nothing_up_while_it_is_idle() {
    let (mut rig, normal, low) = (Rig::new(), Tally::default(), Tally::default());
    rig.spawn(rig.busy(us(10), &normal)).detach();
    rig.run_for(ms(200));
    normal.take();
    at(Priority::Low).spawn_on(&rig.spawner(), rig.busy(us(10), &low)).detach();
    rig.run_for(ms(10));
    assert_eq!((normal.get(), low.get()), (800, 200));
}

#[test]
fn a_child_inherits_its_priority_unless_it_is_given_one() {
    let mut rig = Rig::new();
    let family = async {
        let own = || async { current().priority() };
        let children = [spawn(own()).await, at(Priority::High).spawn(own()).await];
        children.map(|child| child.fiber().priority())
    };
    let parent = at(Priority::Low).spawn_on(&rig.spawner(), family);
    assert_eq!(rig.finish(parent).unwrap(), [Priority::Low, Priority::High]);
    assert_eq!(rig.finish(async { current().priority() }), Priority::Normal);
}

#[test]
fn each_syscall_costs_one_reduction_and_plain_calls_none() {
    finish(async {
        let mut last = reductions();
        let mut cost = move || reductions() - std::mem::replace(&mut last, reductions());
        checkpoint().await;
        assert_eq!(cost(), 1);
        run(async {}).await;
        assert_eq!(cost(), 1);
        let child = spawn(async {}).await;
        assert_eq!(cost(), 1);
        unpark(&current()).await;
        assert_eq!(cost(), 1);
        park().await;
        assert_eq!(cost(), 1);
        yield_now().await;
        assert_eq!(cost(), 1);
        child.await.unwrap();
        assert_eq!(cost(), 1);
        fiberize::spawner().spawn(async {}).cancel();
        assert_eq!(cost(), 0);
    });
}
