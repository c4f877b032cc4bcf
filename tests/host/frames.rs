//! `next_frame`, the pacer, and game time.

use std::future::ready;

use fiberize::host::{Pacer, next_frame};
use fiberize::time::sleep;
use fiberize::{ManualClock, Status, park};
use futures_lite::future::or;

use crate::support::{DEEP, IDLE, Rig, Tally, ms, test, under, us, with};

#[test]
fn each_call_of_the_host_is_one_frame_and_the_wait_counts_as_a_timer_that_is_due() {
    for (fibers, depth) in [(1, 0), (1, DEEP), (1000, 0)] {
        let (mut rig, frames) = (Rig::new(), Tally::default());
        for _ in 0..fibers {
            let animation = with!(frames => loop { frames.add(); next_frame().await });
            rig.spawn(under(depth, animation)).detach();
        }
        for _ in 0..3 {
            let status = rig.run_for(ms(100));
            assert_eq!((status, frames.take()), (Status::Waiting { next_timer: Some(rig.clock.now()) }, fibers));
        }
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
