//! Timers.

use std::cell::RefCell;
use std::future::{pending, poll_fn, ready};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use fiberize::time::{MissedTickBehavior, interval, interval_at, now, sleep, sleep_until, timeout};
use fiberize::{ManualClock, Status, park, yield_now};
use futures_lite::StreamExt;
use futures_lite::future::zip;

use crate::support::{DEEP, IDLE, Log, Rig, Tally, finish, hold, ms, poll_once, poll_with, test, under, us, with};

#[test]
fn a_sleep_ends_exactly_when_it_is_due() {
    for depth in [0, DEEP] {
        let mut rig = Rig::new();
        let (_parked, sleeper) = (rig.spawn(park()), rig.spawn(under(depth, sleep(ms(50)))));
        let waiting = Status::Waiting { next_timer: Some(rig.clock.now() + ms(50)) };
        assert_eq!(rig.timed(ms(4)), (waiting, Duration::ZERO));
        rig.clock.advance(ms(50) - Duration::from_nanos(1));
        assert_eq!(rig.settle(), waiting);
        rig.clock.advance(Duration::from_nanos(1));
        assert_eq!((rig.settle(), sleeper.is_finished()), (IDLE, true));
    }
}

#[test]
fn timers_fire_by_due_time_and_then_in_the_order_set() {
    let (mut rig, log) = (Rig::new(), Log::default());
    for (name, span) in [("d", 30), ("a", 10), ("c", 20), ("b", 10)] {
        let due = rig.clock.now() + ms(span);
        rig.spawn(with!(log => sleep_until(due).await; log.push(name))).detach();
    }
    rig.settle();
    rig.clock.advance(ms(30));
    rig.settle();
    assert_eq!(log.take(), "a, b, c, d");
}

#[test]
fn a_timer_fires_within_a_turn_of_its_time_while_others_are_busy() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let began = rig.clock.now();
    rig.spawn(with!(log => sleep(ms(3)).await; log.push(now() - began <= us(3500)))).detach();
    rig.spawn(rig.busy(us(10), &Tally::default())).detach();
    rig.run_for(ms(10));
    assert_eq!(log.take(), "true");
}

#[test]
fn a_dropped_timer_is_forgotten_at_once() {
    let mut rig = Rig::new();
    let _fiber = rig.spawn(async {
        timeout(ms(5), yield_now()).await.unwrap();
        park().await;
    });
    assert_eq!(rig.settle(), IDLE);
}

#[test]
fn the_longest_span_never_ends_and_does_not_panic() {
    let mut rig = Rig::new();
    let _endless = rig.spawn(async { zip(sleep(Duration::MAX), interval(Duration::MAX).tick()).await });
    let _made_outside = rig.spawn(sleep(Duration::MAX));
    assert_eq!(rig.finish(timeout(Duration::MAX, sleep(ms(1)))), Ok(()));
    assert_eq!((rig.play_out(), rig.fiber_count()), (IDLE, 2));
}

#[test]
fn timeout_prefers_a_ready_result_and_drops_late_work() {
    finish(async {
        let (drops, began) = (Tally::default(), now());
        assert_eq!(timeout(Duration::ZERO, ready(7)).await, Ok(7));
        assert!(timeout(Duration::ZERO, pending::<()>()).await.is_err());
        assert!(timeout(ms(5), hold(drops.guard())).await.is_err());
        assert_eq!((drops.get(), now() - began), (1, ms(5)));
    });
}

#[test]
fn an_interval_keeps_its_rhythm_and_skips_the_ticks_that_it_missed() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let ticks = rig.finish(async move {
        let (began, mut beat, mut ticks) = (now(), interval(ms(10)), Vec::new());
        for work in [3, 35, 0, 0] {
            ticks.push((beat.next().await.unwrap() - began, now() - began));
            clock.advance(ms(work));
        }
        ticks
    });
    assert_eq!(ticks, [(ms(10), ms(10)), (ms(20), ms(20)), (ms(30), ms(55)), (ms(60), ms(60))]);
}

#[test]
fn an_abandoned_tick_is_not_lost() {
    finish(async {
        let (began, mut beat) = (now(), interval(ms(10)));
        assert!(timeout(ms(4), beat.tick()).await.is_err());
        assert_eq!(beat.tick().await - began, ms(10));
    });
}

#[test]
fn a_sleep_wakes_the_waker_that_polled_it_last() {
    finish(async {
        let (stale, latest, mut nap) = (Tally::default(), Tally::default(), sleep(ms(1)));
        _ = (poll_with(&mut nap, &stale.waker()), poll_with(&mut nap, &latest.waker()));
        sleep(ms(2)).await;
        assert_eq!((stale.get(), latest.get()), (0, 1));
    });
}

#[test]
fn a_started_sleep_may_move_to_another_executor() {
    let mut first = Rig::new();
    let mut handle = first.spawn(async {
        let mut nap = sleep(ms(5));
        assert!(poll_once(&mut nap).await.is_pending());
        Some(nap)
    });
    first.settle();
    finish(crate::support::result(&mut handle).unwrap());
    let _parked = first.spawn(park());
    assert_eq!(first.settle(), IDLE);
}

#[test]
fn timers_follow_game_time_while_the_deadline_follows_its_own_clock() {
    let game = ManualClock::new();
    let mut rig = Rig::with(|builder, _| builder.timer_clock(game.clone()));
    let (sleeper, _busy) = (rig.spawn(sleep(ms(1000))), rig.spawn(rig.busy(us(100), &Tally::default())));
    rig.step();
    game.advance(ms(400));
    for _ in 0..500 {
        assert_eq!(rig.timed(ms(4)), (Status::OutOfTime, ms(4)));
    }
    game.advance(ms(599));
    rig.run_for(ms(4));
    assert!(!sleeper.is_finished());
    game.advance(ms(1));
    rig.run_for(ms(4));
    assert!(sleeper.is_finished());
}

#[test]
fn advancing_a_manual_clock_to_a_timer_calls_on_wake() {
    let mut rig = Rig::new();
    let _sleeper = rig.spawn(sleep(ms(10)));
    rig.settle();
    rig.wakes.take();
    rig.clock.advance(ms(9));
    assert_eq!(rig.wakes.get(), 0);
    rig.clock.advance(ms(1));
    assert_eq!(rig.wakes.get(), 1);
}

#[test]
fn a_clock_that_outlives_its_executor_calls_no_hook() {
    let mut rig = Rig::new();
    rig.spawn(sleep(ms(1))).detach();
    rig.settle();
    drop(rig.executor);
    rig.wakes.take();
    rig.clock.advance(ms(1));
    assert_eq!(rig.wakes.get(), 0);
}

#[test]
fn a_timeout_converts_to_the_io_error_of_that_name() {
    let error = std::io::Error::from(finish(timeout(ms(1), pending::<()>())).unwrap_err());
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}

#[test]
fn a_reset_moves_a_sleep_that_another_fiber_awaits() {
    for (first, millis) in [(ms(20), 5), (ms(20), 50), (Duration::MAX, 5)] {
        let mut rig = Rig::new();
        let began = rig.clock.now();
        let nap = Rc::new(RefCell::new(sleep(first)));
        let awaited = nap.clone();
        let waiter = rig.spawn(poll_fn(move |cx| Pin::new(&mut *awaited.borrow_mut()).poll(cx)));
        rig.settle();
        nap.borrow_mut().reset(began + ms(millis));
        assert_eq!(nap.borrow().deadline(), Some(began + ms(millis)));
        rig.play_out();
        assert_eq!((waiter.is_finished(), rig.clock.now() - began), (true, ms(millis)));
    }
}

#[test]
fn a_sleep_that_has_ended_can_be_reset() {
    let waited = Rig::new().finish(async {
        let (began, mut nap) = (now(), sleep(ms(1)));
        (&mut nap).await;
        nap.reset(began + ms(7));
        nap.await;
        now() - began
    });
    assert_eq!(waited, ms(7));
}

#[test]
fn an_interval_can_tick_at_once_and_catches_up_as_it_is_told() {
    use MissedTickBehavior::{Burst, Delay, Skip};
    for (behavior, expected) in
        [(Burst, [0, 35, 35, 35, 40]), (Delay, [0, 35, 45, 55, 65]), (Skip, [0, 35, 40, 50, 60])]
    {
        let read_at = Rig::new().finish(async move {
            let began = now();
            let mut ticks = interval_at(began, ms(10));
            ticks.set_missed_tick_behavior(behavior);
            let mut read_at = Vec::new();
            for stall in [35, 0, 0, 0, 0] {
                ticks.tick().await;
                read_at.push((now() - began).as_millis());
                sleep(ms(stall)).await;
            }
            read_at
        });
        assert_eq!(read_at, expected, "{behavior:?}");
    }
}

#[test]
fn an_interval_can_be_reset() {
    let mut ticks = interval(ms(10));
    ticks.reset_immediately();
    let due = Rig::new().finish(async move {
        let began = now();
        let first = ticks.tick().await;
        sleep(ms(3)).await;
        ticks.reset();
        [first - began, ticks.tick().await - began, ticks.tick().await - began]
    });
    assert_eq!(due, [0, 13, 23].map(ms));
}
