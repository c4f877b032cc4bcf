//! Statuses, hooks, nesting, and the executor's drop.

use std::hash::{BuildHasher, RandomState};

use fiberize::time::sleep;
use fiberize::{
    Builder, Executor, Fiber, FiberId, JoinError, JoinHandle, ManualClock, Panic, Priority, Run, SendHandle,
    SendSpawner, Status, TooDeep, checkpoint, current, parent, park, spawn, spawner, yield_now,
};

use crate::support::{
    DEEP, IDLE, Log, Rig, Shelf, Tally, fib, finish, hold, ms, on_drop, own_waker, result, test, under, us,
    was_cancelled, with,
};

#[test]
fn the_status_says_what_is_left() {
    let mut rig = Rig::new();
    assert_eq!(rig.run_for(ms(4)), Status::Done);
    let busy = rig.spawn(rig.busy(us(10), &Tally::default()));
    let parked = rig.spawn(park());
    assert_eq!((rig.run_for(ms(4)), rig.fiber_count()), (Status::OutOfTime, 2));
    busy.cancel();
    assert_eq!((rig.run_for(ms(4)), rig.fiber_count()), (IDLE, 1));
    parked.fiber().unpark();
    assert_eq!((rig.run_for(ms(4)), rig.fiber_count()), (Status::Done, 0));
}

#[test]
fn work_that_ends_with_the_slice_is_not_out_of_time() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    rig.spawn(async move { clock.advance(ms(9)) }).detach();
    assert_eq!(rig.run_for(ms(4)), Status::Done);
}

#[test]
fn on_wake_is_called_once_per_sleep() {
    let mut rig = Rig::new();
    let fibers = [(); 3].map(|()| {
        rig.spawn(async {
            loop {
                park().await
            }
        })
        .fiber()
    });
    assert_eq!(rig.wakes.take(), 1);
    for _ in 0..3 {
        assert_eq!((rig.settle(), rig.wakes.take()), (IDLE, 0));
        fibers.iter().for_each(Fiber::unpark);
        assert_eq!(rig.wakes.take(), 1);
    }
}

#[test]
fn on_wake_is_not_called_while_the_host_knows_of_work() {
    let mut rig = Rig::new();
    rig.spawn(rig.busy(us(10), &Tally::default())).detach();
    assert_eq!((rig.run_for(ms(1)), rig.wakes.take()), (Status::OutOfTime, 1));
    rig.spawn(async {}).detach();
    assert_eq!(rig.wakes.get(), 0);
}

#[test]
fn every_way_to_give_a_sleeping_executor_work_calls_on_wake() {
    let (mut rig, waker) = (Rig::new(), Shelf::new());
    let idler = rig.spawn(with!(waker => waker.put(own_waker().await); hold(()).await));
    let (other, paused) = (rig.spawn(hold(())), rig.spawn(async {}).fiber());
    paused.pause();
    let (spawner, send_spawner) = (rig.spawner(), rig.send_spawner());
    let causes: [&dyn Fn(); 6] = [
        &|| waker.take().wake(),
        &|| paused.resume(),
        &|| idler.cancel(),
        &|| other.fiber().cancel(),
        &|| spawner.spawn(async {}).detach(),
        &|| send_spawner.spawn(async || ()).detach(),
    ];
    for cause in causes {
        rig.settle();
        rig.wakes.take();
        cause();
        assert_eq!(rig.wakes.take(), 1);
    }
}

#[test]
fn a_fiber_knows_who_it_is() {
    let (root_line, child_line) = (line!() + 2, line!() + 3);
    let mut rig = Rig::new();
    let mut root = Builder::new().name("root").spawn_on(&rig.spawner(), async {
        let child = Builder::new().name(format!("child {}", 1)).spawn(async { (current(), parent()) });
        (current(), parent(), child.await.await.unwrap())
    });
    rig.settle();
    let (me, my_parent, (child, childs_parent)) = result(&mut root);
    assert_eq!((&me, my_parent, childs_parent), (&root.fiber(), None, Some(me.clone())));
    assert_eq!((me.name(), child.name()), (Some("root"), Some("child 1")));
    assert_eq!([&me, &child].map(|fiber| fiber.spawn_site().line()), [root_line, child_line]);
    assert_eq!(me.spawn_site().file(), file!());
    assert_eq!(child.to_string(), format!("fiber {} \"child 1\"", child.id()));
}

#[test]
fn handles_compare_and_hash_by_identity() {
    let (mut rig, hasher) = (Rig::new(), RandomState::new());
    let first = rig.finish(async { current() });
    let (in_the_same_record, elsewhere) = (rig.finish(async { current() }), finish(async { current() }));
    assert!(first != in_the_same_record && first != elsewhere && first.id() < in_the_same_record.id());
    assert_eq!(hasher.hash_one(&first), hasher.hash_one(first.clone()));
    assert!(rig.spawn(async {}) != rig.spawn(async {}));
}

#[test]
fn a_finished_fibers_handle_and_waker_do_not_reach_its_successor() {
    let mut rig = Rig::new();
    let (old, waker) = rig.finish(async { (current(), own_waker().await) });
    let polls = Tally::default();
    let successor = rig.spawn(polls.polls_of(park()));
    rig.settle();
    waker.wake();
    for request in [Fiber::unpark, Fiber::pause, Fiber::cancel].iter() {
        request(&old);
    }
    assert_eq!((rig.settle(), polls.get()), (IDLE, 1));
    assert!(old.is_finished() && !successor.is_finished());
}

#[test]
fn executors_nest() {
    for depth in [0, DEEP] {
        let sum = finish(under(depth, async {
            let (outer, outer_waker) = (current(), own_waker().await);
            let inner = Rig::new().finish(with!(outer =>
                assert!(current() != outer && parent().is_none());
                outer.unpark();
                outer_waker.wake();
                under(DEEP, fib(10)).await
            ));
            assert_eq!(current(), outer);
            park().await;
            inner + fib(10).await
        }));
        assert_eq!(sum, 110);
    }
}

#[test]
fn a_fiber_joins_one_of_another_executor_on_its_thread() {
    let (mut here, mut there) = (Rig::new(), Rig::new());
    let mut joiner = here.spawn(there.spawn(async { 7 }));
    assert_eq!(here.settle(), IDLE);
    here.wakes.take();
    there.settle();
    assert_eq!((here.wakes.get(), here.settle()), (1, Status::Done));
    assert_eq!(result(&mut joiner).unwrap(), 7);
}

#[test]
fn dropping_the_executor_cancels_everything_children_first() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let family = with!(log =>
        let _guard = log.guard("parent");
        let child = spawn(under(DEEP, hold(log.guard("child")))).await;
        child.fiber().park();
        sleep(ms(5)).await;
    );
    let mut family = rig.spawn(family);
    rig.settle();
    family.fiber().pause();
    drop(rig);
    assert_eq!(log.take(), "child, parent");
    assert!(was_cancelled(&mut family));
}

#[test]
fn dropping_the_executor_drops_fibers_that_never_ran_and_keeps_results() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let mut finished = rig.spawn(async { 7 });
    rig.settle();
    let mut unstarted = rig.spawn(hold(drops.guard()));
    let guard = drops.guard();
    let mut in_the_inbox = rig.send_spawner().spawn(async move || drop(guard));
    drop(rig);
    assert_eq!((drops.get(), result(&mut finished)), (2, 7));
    assert!(was_cancelled(&mut unstarted) && matches!(in_the_inbox.try_join(), Some(Err(JoinError::Cancelled))));
}

#[test]
fn after_the_executor_is_dropped_wakes_do_nothing_and_spawns_join_as_cancelled() {
    let (mut rig, waker, drops) = (Rig::new(), Shelf::new(), Tally::default());
    let fiber = rig.spawn(with!(waker => waker.put(own_waker().await); park().await)).fiber();
    rig.settle();
    let (spawner, send_spawner, wakes) = (rig.spawner(), rig.send_spawner(), rig.wakes.clone());
    wakes.take();
    drop(rig);
    waker.take().wake();
    fiber.unpark();
    assert!(was_cancelled(&mut spawner.spawn(hold(drops.guard()))));
    assert!(matches!(send_spawner.spawn(async || ()).try_join(), Some(Err(JoinError::Cancelled))));
    assert_eq!((drops.get(), wakes.get(), fiber.is_finished()), (1, 0, true));
}

#[test]
fn a_destructor_may_spawn_while_the_executor_is_dropped() {
    let (rig, drops) = (Rig::new(), Tally::default());
    let (spawner, late) = (rig.spawner(), hold(drops.guard()));
    rig.spawn(hold(on_drop(move || spawner.spawn(late).detach()))).detach();
    drop(rig);
    assert_eq!(drops.get(), 1);
}

#[test]
fn a_fiber_spawns_roots_through_its_spawner() {
    let parent_of_root = finish(async { spawner().spawn(async { parent() }).await.unwrap() });
    assert_eq!(parent_of_root, None);
}

#[test]
fn handles_have_the_traits_and_sizes_that_are_promised() {
    fn shared<T: Send + Sync + Unpin + 'static>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    fn send(_: impl Send) {}

    shared::<(Fiber, FiberId, SendSpawner, SendHandle<std::cell::Cell<u8>>, ManualClock, Panic)>();
    shared::<(Builder, Priority, Status)>();
    error::<JoinError>();
    error::<TooDeep>();
    error::<fiberize::time::Elapsed>();
    send((checkpoint(), yield_now()));
    assert_eq!(size_of::<Run<std::future::Ready<[u64; 9]>>>(), size_of::<usize>());
    assert_eq!(size_of::<JoinHandle<[u64; 9]>>(), 2 * size_of::<usize>());
    assert_eq!(format!("{:?}", Executor::new()), "Executor { fiber_count: 0, .. }");
}

#[test]
fn handles_are_equal_only_to_themselves_and_ids_name_their_executor() {
    let (one, other, hasher) = (Rig::new(), Rig::new(), RandomState::new());
    let [a, b] = [&one, &other].map(|rig| rig.spawn(async {}));
    assert_eq!(hasher.hash_one(&a), hasher.hash_one(a.fiber()));
    assert_ne!(a.fiber().id().executor(), b.fiber().id().executor());
    assert_eq!(a.fiber().id().executor(), one.spawn(async {}).fiber().id().executor());

    let sent = [(); 2].map(|()| one.send_spawner().spawn(async || {}));
    assert_eq!(sent.iter().chain(&sent).collect::<std::collections::HashSet<_>>().len(), 2);
}

#[test]
fn a_body_that_has_returned_keeps_its_output_when_the_executor_is_dropped_before_it_is_handed_over() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let mut handle = rig.executor.send_spawner().spawn(async move || {
        clock.advance(ms(10));
        7
    });
    rig.executor.run_for(ms(2));
    assert!(!handle.is_finished());
    drop(rig);
    assert_eq!(handle.try_join().unwrap().unwrap(), 7);
}
