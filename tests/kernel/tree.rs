//! Parents, children, daemons and cancellation.

use fiberize::{Builder, JoinError, Status, checkpoint, current, parent, park, spawn, yield_now};

use crate::support::{IDLE, Log, Rig, Shelf, Tally, after, finish, hold, ms, result, test, us, was_cancelled, with};

#[test]
fn a_fiber_finishes_when_its_body_and_all_its_children_have() {
    let (mut rig, grandchild) = (Rig::new(), Shelf::new());
    let child = with!(grandchild => grandchild.put(spawn(park()).await.fiber()));
    let mut parent = rig.spawn(async {
        spawn(child).await.detach();
        7
    });
    assert_eq!((rig.settle(), rig.fiber_count(), parent.is_finished()), (IDLE, 3, false));
    grandchild.take().unpark();
    assert_eq!((rig.settle(), result(&mut parent)), (Status::Done, 7));
}

#[test]
fn an_endless_search_cancelled_between_slices_takes_no_further_step() {
    let (mut rig, steps) = (Rig::new(), Tally::default());
    let (own, childs) = (rig.busy(us(10), &steps), rig.busy(us(10), &steps));
    let mut search = rig.spawn(async { (spawn(childs).await.detach(), own.await) });
    rig.run_for(ms(4));
    steps.take();
    search.cancel();
    assert_eq!((rig.settle(), steps.get()), (Status::Done, 0));
    assert!(was_cancelled(&mut search));
}

#[test]
fn a_cancel_runs_childrens_destructors_first_and_join_waits_for_all() {
    let log = Log::default();
    let grandchild = hold(log.guard("grandchild"));
    let child = with!(log => let _guard = log.guard("child"); spawn(grandchild).await.await);
    let parent = with!(log => let _guard = log.guard("parent"); spawn(child).await.await);
    finish(async move {
        let parent = spawn(parent).await;
        fiberize::time::sleep(ms(1)).await;
        parent.cancel();
        assert_eq!(log.take(), "");
        assert!(matches!(parent.await, Err(JoinError::Cancelled)));
        assert_eq!(log.take(), "grandchild, child, parent");
    });
}

#[test]
fn a_fiber_cancelled_before_its_first_step_takes_none() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let mut fiber = rig.spawn(with!(log => log.push("step")));
    fiber.cancel();
    rig.settle();
    assert!(was_cancelled(&mut fiber) && log.take().is_empty());
}

#[test]
fn a_fiber_that_cancels_itself_or_its_parent_stops_at_its_next_syscall() {
    for target in [current, || parent().unwrap()] {
        let (mut rig, log) = (Rig::striding(), Log::default());
        let child = with!(log =>
            target().cancel();
            log.push("same step");
            checkpoint().await;
            log.push("next step");
        );
        rig.spawn(async { spawn(child).await.detach() }).detach();
        assert_eq!((rig.settle(), log.take()), (Status::Done, "same step".into()));
    }
}

#[test]
fn cancelling_a_fiber_whose_body_has_returned_cancels_its_children_and_drops_its_output() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let mut parent = rig.spawn(with!(log => spawn(hold(log.guard("child"))).await.detach(); log.guard("output")));
    rig.settle();
    parent.cancel();
    assert_eq!((rig.settle(), log.take()), (Status::Done, "child, output".into()));
    assert!(was_cancelled(&mut parent));
}

#[test]
fn cancelling_a_child_leaves_its_parent_and_siblings() {
    let survivor = finish(async {
        let sibling = spawn(after(yield_now(), 7)).await;
        spawn(hold(())).await.cancel();
        sibling.await.unwrap()
    });
    assert_eq!(survivor, 7);
}

#[test]
fn a_daemon_is_cancelled_when_its_parents_body_ends() {
    let (mut rig, log, worker) = (Rig::new(), Log::default(), Shelf::new());
    let family = with!(log, worker =>
        let helper = hold(log.guard("the daemon's child"));
        let daemon = with!(log => let _guard = log.guard("daemon"); spawn(helper).await.await);
        Builder::new().daemon().spawn(daemon).await.detach();
        worker.put(spawn(park()).await.fiber());
        park().await;
        7
    );
    let mut parent = rig.spawn(family);
    assert_eq!((rig.settle(), log.take()), (IDLE, "".into()));
    parent.fiber().unpark();
    assert_eq!((rig.settle(), log.take()), (IDLE, "the daemon's child, daemon".into()));
    worker.take().unpark();
    assert_eq!((rig.settle(), result(&mut parent)), (Status::Done, 7));
}

#[test]
fn a_root_outlives_the_fiber_that_spawned_it() {
    let (mut rig, root) = (Rig::new(), Shelf::new());
    let mut spawner = rig.spawn(with!(root => root.put(Builder::new().root().spawn(park()).await); park().await));
    rig.settle();
    spawner.cancel();
    assert_eq!(rig.settle(), IDLE);
    assert!(was_cancelled(&mut spawner) && !root.take().is_finished());
}
