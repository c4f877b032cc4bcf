use std::future::ready;

use fiberize::time::sleep;
use fiberize::{Builder, Status, block_on, current, park, spawn, yield_now};

use crate::support::{IDLE, Log, Rig, Tally, assert_mentions, hold, ms, panic_of, with};

#[test]
fn it_waits_for_the_root_and_its_children_but_not_for_other_roots() {
    let (mut rig, log) = (Rig::new(), Log::default());
    rig.spawn(async {
        loop {
            yield_now().await
        }
    })
    .detach();
    let mut borrowed = 0;
    rig.block_on(async {
        spawn(with!(log => yield_now().await; log.push("child"))).await.detach();
        Builder::new().root().spawn(park()).await.detach();
        borrowed = 7;
    });
    assert_eq!((borrowed, log.take(), rig.fiber_count()), (7, "child".into(), 2));
}

#[test]
fn it_passes_on_the_roots_panic_after_its_childrens_destructors() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let root = async {
        spawn(hold(log.guard("child"))).await.detach();
        panic!("root");
    };
    assert_eq!((panic_of(|| rig.block_on(root)), log.take()), ("root".into(), "child".into()));
    assert_eq!((rig.block_on(ready(7)), rig.settle()), (7, Status::Done));
}

#[test]
fn it_passes_on_the_panic_of_an_unwatched_child() {
    let root = async {
        spawn(async { panic!("child") }).await.detach();
        park().await;
    };
    assert_eq!(panic_of(|| block_on(root)), "child");
}

#[test]
fn it_drops_a_cancelled_root_and_says_why_there_is_no_result() {
    let drops = Tally::default();
    let message = panic_of(|| block_on(async { hold((drops.guard(), current().cancel())).await }));
    assert_mentions(&message, &["cancelled", "spawn a fiber"]);
    assert_eq!(drops.get(), 1);
}

#[test]
fn it_drops_the_root_when_a_hook_panics() {
    let (mut rig, drops) = (Rig::with(|builder, _| builder.on_failure(|_, _| panic!("hook"))), Tally::default());
    let (_other_root, ()) = (rig.spawn(park()), rig.spawn(async { panic!("unwatched") }).detach());
    assert_eq!(panic_of(|| rig.block_on(hold(drops.guard()))), "hook");
    assert_eq!((drops.get(), rig.settle(), rig.fiber_count()), (1, IDLE, 1));
}

#[test]
fn it_sleeps_until_another_thread_unparks_it_or_moves_the_clock() {
    let (mut rig, polls) = (Rig::new(), Tally::default());
    let clock = rig.clock.clone();
    rig.block_on(polls.polls_of(async {
        let me = current();
        std::thread::spawn(move || me.unpark());
        park().await;
        let nap = sleep(ms(3_600_000));
        std::thread::spawn(move || clock.advance(ms(3_600_000)));
        nap.await;
    }));
    assert!(polls.get() <= 3);
}

#[test]
fn it_nests() {
    assert_eq!(block_on(async { block_on(async { spawn(ready(7)).await.await.unwrap() }) }), 7);
}

#[test]
fn the_host_hears_of_work_that_it_leaves() {
    let mut rig = Rig::new();
    rig.block_on(async {});
    assert_eq!(rig.wakes.take(), 0);
    rig.block_on(async { fiberize::spawner().spawn(async {}).detach() });
    assert_eq!(rig.wakes.take(), 1);
}
