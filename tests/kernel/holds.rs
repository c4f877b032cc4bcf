//! `Fiber::park` and `Fiber::pause`.

use fiberize::time::sleep;
use fiberize::{Status, checkpoint, current, parent, park, spawn, yield_now};

use crate::support::{DEEP, IDLE, Log, Rig, Shelf, Tally, hold, ms, result, test, under, us, was_cancelled, with};

#[test]
fn park_holds_a_busy_fiber_but_not_its_children() {
    let (mut rig, parent_steps, child_steps) = (Rig::new(), Tally::default(), Tally::default());
    let (own, childs) = (rig.busy(us(10), &parent_steps), rig.busy(us(10), &child_steps));
    let family = async {
        spawn(childs).await.detach();
        under(DEEP, own).await;
    };
    let fiber = rig.spawn(family).fiber();
    let mut advance = || {
        rig.run_for(ms(8));
        (parent_steps.take() > 0, child_steps.take() > 0)
    };
    assert_eq!(advance(), (true, true));
    fiber.park();
    assert_eq!(advance(), (false, true));
    fiber.resume();
    assert_eq!(advance(), (false, true));
    fiber.unpark();
    assert_eq!(advance(), (true, true));
}

#[test]
fn the_unpark_that_lifts_a_hold_also_gives_the_permit() {
    let mut rig = Rig::new();
    let fiber = rig.spawn(park()).fiber();
    fiber.park();
    assert_eq!(rig.settle(), IDLE);
    fiber.unpark();
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn pause_holds_the_whole_subtree_and_only_resume_lifts_it() {
    let (mut rig, steps, grandchild) = (Rig::new(), Tally::default(), Shelf::new());
    let (work, shelf) = (rig.busy(us(10), &steps), grandchild.clone());
    let top = rig.spawn(async { spawn(async move { shelf.put(spawn(work).await.fiber()) }).await.detach() }).fiber();
    rig.run_for(ms(1));
    assert!(steps.take() > 0);
    top.pause();
    let grandchild = grandchild.take();
    top.unpark();
    grandchild.unpark();
    grandchild.resume();
    assert_eq!((rig.settle(), steps.get()), (IDLE, 0));
    top.resume();
    rig.run_for(ms(1));
    assert!(steps.get() > 0);
}

#[test]
fn resuming_a_parent_leaves_a_childs_own_pause() {
    let (mut rig, log, child) = (Rig::new(), Log::default(), Shelf::new());
    let family = with!(log, child =>
        let fiber = spawn(with!(log => log.push("child"))).await.fiber();
        fiber.pause();
        child.put(fiber);
        current().pause();
        checkpoint().await;
        log.push("parent");
    );
    let parent = rig.spawn(family).fiber();
    assert_eq!((rig.settle(), log.take()), (IDLE, "".into()));
    parent.resume();
    assert_eq!((rig.settle(), log.take()), (IDLE, "parent".into()));
    child.take().resume();
    assert_eq!((rig.settle(), log.take()), (Status::Done, "child".into()));
}

#[test]
fn a_child_that_pauses_its_parent_stops_at_its_next_syscall() {
    let (mut rig, log) = (Rig::striding(), Log::default());
    let child = with!(log =>
        for _ in 0..100 {
            checkpoint().await;
        }
        parent().unwrap().pause();
        log.push("same step");
        checkpoint().await;
        log.push("next step");
    );
    let parent = rig.spawn(async { spawn(child).await.detach() }).fiber();
    assert_eq!((rig.settle(), log.take()), (IDLE, "same step".into()));
    parent.resume();
    assert_eq!((rig.settle(), log.take()), (Status::Done, "next step".into()));
}

#[test]
fn holds_keep_the_wakes_that_arrive_meanwhile() {
    let mut rig = Rig::new();
    let (mut held, mut paused) = (rig.spawn(sleep(ms(5))), rig.spawn(sleep(ms(5))));
    rig.settle();
    held.fiber().park();
    paused.fiber().pause();
    assert_eq!(rig.play_out(), IDLE);
    held.fiber().unpark();
    paused.fiber().resume();
    assert_eq!(rig.settle(), Status::Done);
    result(&mut held);
    result(&mut paused);
}

#[test]
fn lifting_a_hold_polls_nothing_that_was_not_woken() {
    let (mut rig, polls) = (Rig::new(), Tally::default());
    let fiber = rig.spawn(polls.polls_of(hold(()))).fiber();
    rig.settle();
    fiber.pause();
    fiber.resume();
    rig.settle();
    assert_eq!(polls.get(), 1);
}

#[test]
fn cancel_overrides_both_holds() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let family = with!(drops =>
        let _guard = drops.guard();
        spawn(hold(drops.guard())).await.fiber().park();
        spawn(hold(drops.guard())).await.fiber().pause();
        loop { yield_now().await }
    );
    let mut parent = rig.spawn(family);
    rig.run_for(us(10));
    parent.fiber().park();
    parent.fiber().pause();
    assert_eq!(rig.settle(), IDLE);
    parent.cancel();
    assert_eq!((rig.settle(), drops.get()), (Status::Done, 3));
    assert!(was_cancelled(&mut parent));
}
