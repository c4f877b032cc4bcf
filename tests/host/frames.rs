//! `next_frame`, the pacer, and game time.

use std::future::ready;
use std::time::Duration;

use fiberize::host::{Pacer, next_frame};
use fiberize::time::sleep;
use fiberize::{ManualClock, Priority, Status, park};
use futures_lite::future::or;

use crate::support::{DEEP, IDLE, Log, Rig, Tally, at, ms, test, under, us, with};

const PERIOD: Duration = Duration::from_nanos(16_666_666);

#[test]
fn each_call_of_the_host_is_one_frame_and_the_wait_counts_as_a_timer_a_period_later() {
    for (fibers, depth) in [(1, 0), (1, DEEP), (1000, 0)] {
        let (mut rig, frames) = (Rig::new(), Tally::default());
        for _ in 0..fibers {
            let animation = with!(frames => loop { frames.add(); next_frame().await });
            rig.spawn(under(depth, animation)).detach();
        }
        for _ in 0..3 {
            let status = rig.run_for(ms(100));
            assert_eq!(
                (status, frames.take()),
                (Status::Waiting { next_timer: Some(rig.clock.now() + PERIOD) }, fibers)
            );
        }
    }
}

/// Starts an animation whose every frame takes `cost`, and is counted.
fn animate(rig: &Rig, priority: Priority, cost: Duration, frames: &Tally) {
    let clock = rig.clock.clone();
    let animation = with!(frames => loop { next_frame().await; clock.advance(cost); frames.add() });
    at(priority).spawn_on(&rig.spawner(), animation).detach();
}

#[test]
fn every_animation_runs_in_every_frame_beside_busy_fibers() {
    // A step of 600 µs outlasts its turn, and a thousand waiters are woken in several pieces.
    for (animations, cost) in [(1, us(0)), (1, us(600)), (1000, us(1))] {
        for (own, others) in Priority::all().flat_map(|own| Priority::all().map(move |others| (own, others))) {
            if own != others && !cost.is_zero() {
                continue;
            }
            let (mut rig, frames, steps) = (Rig::new(), Tally::default(), Tally::default());
            for _ in 0..animations {
                animate(&rig, own, cost, &frames);
            }
            rig.settle();
            for _ in 0..32 {
                at(others).spawn_on(&rig.spawner(), rig.busy(us(50), &steps)).detach();
            }
            for frame in 0..60 {
                rig.run_for(ms(2));
                assert_eq!(frames.take(), animations, "frame {frame}: {cost:?} at {own:?} beside {others:?}");
                assert!(steps.take() > 0);
            }
        }
    }
}

#[test]
fn waiters_that_fill_every_frame_take_turns_and_starve_nobody() {
    let (mut rig, steps) = (Rig::new(), Tally::default());
    let frames = [(); 5].map(|()| Tally::default());
    for tally in &frames {
        animate(&rig, Priority::Normal, ms(1), tally);
    }
    rig.spawn(rig.busy(us(50), &steps)).detach();
    for _ in 0..100 {
        rig.run_for(ms(2));
    }
    assert!(frames.iter().all(|tally| (35..=42).contains(&tally.get())), "{:?}", frames.map(|tally| tally.get()));
    assert!(steps.get() >= 100);
}

#[test]
fn waiters_run_in_the_order_in_which_they_began_to_wait() {
    let (mut rig, log) = (Rig::new(), Log::default());
    for name in ["a", "b", "c"] {
        rig.spawn(with!(log => loop { next_frame().await; log.push(name) })).detach();
    }
    rig.settle();
    rig.spawn(with!(log => log.push("other"))).detach();
    rig.settle();
    assert_eq!(log.take(), "a, b, c, other");
}

#[test]
fn a_host_that_sleeps_as_the_status_says_has_sixty_frames_a_second() {
    let (mut rig, frames) = (Rig::new(), Tally::default());
    animate(&rig, Priority::Normal, ms(1), &frames);
    let end = rig.clock.now() + ms(1010);
    while rig.clock.now() < end {
        let Status::Waiting { next_timer: Some(due) } = rig.run_for(ms(2)) else { panic!("it gave no time") };
        rig.clock.advance(due - rig.clock.now());
    }
    assert_eq!(frames.get(), 60);
}

#[test]
fn a_host_that_begins_the_frames_can_run_several_slices_in_each() {
    let (mut rig, frames) = (Rig::new(), Tally::default());
    assert!(!rig.wants_frame());
    animate(&rig, Priority::Normal, ms(1), &frames);
    for frame in 0..3 {
        rig.begin_frame();
        assert_eq!([(); 3].map(|()| rig.run_for(ms(2))), [IDLE; 3]);
        assert_eq!((frames.get(), rig.wants_frame()), (frame, true));
    }
}

#[test]
fn a_yield_for_budget_does_not_add_a_frame() {
    let mut rig = Rig::new();
    let waiter = rig.spawn(next_frame());
    rig.step();
    rig.step();
    assert!(waiter.is_finished());
}

#[test]
fn a_wait_that_is_dropped_asks_for_no_frame() {
    let mut rig = Rig::new();
    rig.spawn(async {
        or(next_frame(), ready(())).await;
        park().await;
    })
    .detach();
    assert_eq!(rig.run_for(ms(1)), IDLE);
}

#[test]
fn a_sleep_in_game_time_waits_while_the_game_stands_still() {
    let game = ManualClock::new();
    let mut rig = Rig::with(|builder, _| builder.timer_clock(game.clone()));
    let nap = rig.spawn(sleep(ms(1000)));
    rig.settle();
    for (game_time, real_time, has_woken) in [(400, 400, false), (0, 60_000, false), (599, 0, false), (1, 0, true)] {
        game.advance(ms(game_time));
        rig.clock.advance(ms(real_time));
        rig.settle();
        assert_eq!(nap.is_finished(), has_woken);
    }
}

#[test]
fn the_pacer_leaves_the_margin() {
    let (began, pacer) = (ManualClock::new().now(), Pacer::new(50.0));
    assert_eq!((pacer.period(), pacer.deadline(began) - began), (ms(20), ms(15)));
    assert_eq!(pacer.margin(us(500)).deadline(began) - began, us(19_500));
    assert_eq!(pacer.margin(ms(21)).deadline(began), began);
}

#[cfg(panic = "unwind")]
#[test]
fn bad_use_is_named() {
    use crate::support::{assert_mentions, outside, panic_of};
    for rate in [0.0, -60.0, f64::NAN, f64::INFINITY, 1e-300] {
        assert_mentions(&panic_of(|| Pacer::new(rate)), &["no frame rate"]);
    }
    assert_mentions(&panic_of(|| outside(next_frame())), &["`next_frame`", "outside a fiber"]);
}

#[cfg(feature = "instant")]
#[test]
fn an_instant_of_the_older_crate_becomes_a_deadline_no_later_than_it() {
    let (before, then) = (fiberize::Instant::now(), instant::Instant::now());
    let [far, passed] = [then + ms(3_600_000), then].map(fiberize::host::deadline_from);
    let after = fiberize::Instant::now();
    // On wasm both clocks count in floating point.
    assert!((before + ms(3_599_999) - (after - before)..=after + ms(3_600_001)).contains(&far));
    assert!((before..=after + ms(1)).contains(&passed));
}
