//! `spawn`, `join` and the handle.

use std::future::ready;

use fiberize::time::{sleep, timeout};
use fiberize::{Status, join, park, spawn, yield_now};
use futures_lite::future::zip;

use crate::support::{DEEP, IDLE, Log, Rig, Tally, after, finish, hold, ms, poll_with, result, test, under, with};

#[test]
fn the_parent_goes_on_and_children_start_in_order() {
    let log = Log::default();
    finish(with!(log =>
        for name in ["first", "second"] {
            spawn(with!(log => log.push(name))).await.detach();
        }
        log.push("parent");
    ));
    assert_eq!(log.take(), "parent, first, second");
}

#[test]
fn join_gives_the_result_whether_it_comes_early_or_late() {
    for depth in [0, DEEP] {
        finish(under(depth, async {
            let (early, late) = (spawn(ready("early")).await, spawn(async { sleep(ms(5)).await }).await);
            yield_now().await;
            assert!(early.is_finished() && !late.is_finished());
            assert_eq!((join(early).await.unwrap(), join(late).await.unwrap()), ("early", ()));
        }));
    }
}

#[test]
fn two_spawns_and_two_joins_in_one_poll_each_get_their_own_answer() {
    for reductions in [1, 2000] {
        let answers = Rig::with(|builder, _| builder.reductions_per_turn(reductions)).finish(async {
            let (number, text) = zip(spawn(ready(1)), spawn(ready("two"))).await;
            let (number, text) = zip(number, text).await;
            (number.unwrap(), text.unwrap())
        });
        assert_eq!(answers, (1, "two"));
    }
}

#[test]
fn an_abandoned_join_keeps_the_handle_and_its_result() {
    finish(async {
        let mut child = spawn(after(sleep(ms(10)), 7)).await;
        assert!(timeout(ms(1), &mut child).await.is_err());
        let sibling = spawn(child).await;
        assert_eq!(sibling.await.unwrap().unwrap(), 7);
    });
}

#[test]
fn try_join_gives_the_result_once() {
    let mut rig = Rig::new();
    let mut handle = rig.spawn(ready(7));
    assert!(handle.try_join().is_none());
    rig.settle();
    handle.cancel();
    assert_eq!(result(&mut handle), 7);
    assert!(handle.try_join().is_none() && handle.is_finished() && handle.fiber().is_finished());
}

#[test]
fn a_handle_is_awaited_outside_a_fiber_with_its_latest_waker() {
    let (mut rig, stale, latest) = (Rig::new(), Tally::default(), Tally::default());
    let mut handle = rig.spawn(ready(7));
    assert!(poll_with(&mut handle, &stale.waker()).is_pending());
    assert!(poll_with(&mut handle, &latest.waker()).is_pending());
    rig.settle();
    assert_eq!((stale.get(), latest.get()), (0, 1));
    assert_eq!(poll_with(&mut handle, &latest.waker()).map(Result::unwrap), 7.into());
}

#[test]
fn dropping_a_handle_cancels_nothing_and_the_output_is_dropped_once() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let dropped_early = rig.spawn(with!(drops => park().await; drops.guard())).fiber();
    let dropped_late = rig.spawn(ready(drops.guard()));
    assert_eq!((rig.settle(), drops.get()), (IDLE, 0));
    dropped_early.unpark();
    assert_eq!((rig.settle(), drops.get()), (Status::Done, 1));
    drop(dropped_late);
    assert_eq!(drops.get(), 2);
}

#[test]
fn a_spawn_dropped_unfinished_starts_nothing() {
    let drops = Tally::default();
    finish(with!(drops => drop(spawn(hold(drops.guard()))); assert_eq!(drops.get(), 1)));
}

#[test]
fn a_joining_fiber_is_not_polled_while_it_waits() {
    let polls = Tally::default();
    let child = async {
        for _ in 0..100 {
            yield_now().await;
        }
    };
    finish(polls.polls_of(async { spawn(child).await.await.unwrap() }));
    assert_eq!(polls.get(), 2);
}

#[test]
fn join_takes_a_send_handle_too() {
    let mut rig = Rig::new();
    let handle = rig.send_spawner().spawn(async || 42);
    assert_eq!(rig.finish(join(handle)).unwrap(), 42);
}

#[test]
fn an_error_says_which_kind_it_is() {
    let mut rig = Rig::new();
    let handle = rig.spawn(park());
    handle.cancel();
    let error = rig.finish(handle).unwrap_err();
    assert!(error.is_cancelled() && !error.is_panic());
}
