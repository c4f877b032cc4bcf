//! The permit.

use std::future::ready;

use fiberize::{Status, current, park, spawn, unpark, yield_now};
use futures_lite::future::{or, zip};

use crate::support::{DEEP, IDLE, Log, Rig, Tally, finish, poll_once, poll_with, test, under, with};

#[test]
fn there_is_one_permit_and_an_early_one_is_kept() {
    for depth in [0, DEEP] {
        let (mut rig, log) = (Rig::new(), Log::default());
        let parker = with!(log => park().await; log.push(1); park().await; log.push(2));
        let fiber = rig.spawn(under(depth, parker)).fiber();
        fiber.unpark();
        fiber.unpark();
        assert_eq!((rig.settle(), log.take()), (IDLE, "1".into()));
        fiber.unpark();
        assert_eq!((rig.settle(), log.take()), (Status::Done, "2".into()));
    }
}

#[test]
fn a_syscall_that_can_be_answered_makes_no_context_switch() {
    let polls = Tally::default();
    finish(polls.polls_of(async {
        unpark(&current()).await;
        park().await;
        fiberize::run(async {}).await;
        spawn(async {}).await.detach();
    }));
    assert_eq!(polls.get(), 1);
}

#[test]
fn a_park_that_loses_a_race_does_not_eat_a_later_unpark() {
    for depth in [0, DEEP] {
        finish(under(depth, async {
            or(park(), ready(())).await;
            or(park(), yield_now()).await;
            current().unpark();
            yield_now().await;
            assert!(poll_once(&mut park()).await.is_ready());
        }));
    }
}

#[test]
fn a_park_dropped_after_its_wake_leaves_the_permit() {
    finish(async {
        let mut loser = park();
        assert!(poll_once(&mut loser).await.is_pending());
        current().unpark();
        drop(loser);
        assert!(poll_once(&mut park()).await.is_ready());
    });
}

#[test]
fn all_parked_wakers_wake_and_the_first_poll_takes_the_permit() {
    finish(async {
        let mut waiters = [(); 3].map(|()| (park(), Tally::default()));
        assert!(waiters.iter_mut().all(|(park, wakes)| poll_with(park, &wakes.waker()).is_pending()));
        current().unpark();
        yield_now().await;
        assert_eq!(waiters.each_ref().map(|(_, wakes)| wakes.get()), [1; 3]);
        let taken = waiters.each_mut().map(|(park, wakes)| poll_with(park, &wakes.waker()).is_ready());
        assert_eq!(taken, [true, false, false]);
    });
}

#[test]
fn a_park_wakes_only_its_latest_waker_and_none_once_dropped() {
    finish(async {
        let [stale, latest, dropped] = [(); 3].map(|()| Tally::default());
        let mut waiting = park();
        _ = (poll_with(&mut waiting, &stale.waker()), poll_with(&mut waiting, &latest.waker()));
        _ = poll_with(&mut park(), &dropped.waker());
        current().unpark();
        yield_now().await;
        assert_eq!([stale.get(), latest.get(), dropped.get()], [0, 1, 0]);
    });
}

#[test]
fn two_parks_in_one_poll_take_a_permit_each() {
    let mut rig = Rig::new();
    let fiber = rig.spawn(zip(park(), under(DEEP, park()))).fiber();
    for _ in 0..2 {
        assert_eq!(rig.settle(), IDLE);
        fiber.unpark();
    }
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn the_unpark_syscall_costs_a_reduction_and_gives_the_permit() {
    crate::support::finish(async {
        let parked = fiberize::spawn(park()).await;
        let (fiber, before) = (parked.fiber(), fiberize::reductions());
        fiberize::unpark(&fiber).await;
        assert_eq!(fiberize::reductions(), before + 1);
        parked.await.unwrap();
    });
}
