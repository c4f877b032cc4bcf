//! No failure is lost, and none leaves the executor unusable.

use std::future::ready;
use std::panic::AssertUnwindSafe;
use std::process::Command;

use fiberize::time::sleep;
use fiberize::{Builder, Executor, JoinError, Status, park, run_borrowed, spawn, with_stack, yield_now};
use futures_lite::FutureExt;

use crate::support::{
    DEEP, IDLE, Log, Rig, Shelf, Tally, after, assert_mentions, finish, hold, ms, on_drop, panic_in, panic_of,
    poll_with, result, under, waker_fn, with,
};

async fn boom() {
    panic!("boom")
}

fn named(name: &'static str) -> Builder {
    Builder::new().name(name)
}

fn bomb(message: &'static str) -> impl Sized {
    on_drop(move || std::panic::panic_any(message))
}

#[test]
fn a_panic_cancels_the_children_and_goes_to_the_handle() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let outcome = rig.outcome(with!(drops => spawn(hold(drops.guard())).await.detach(); boom().await));
    assert_eq!((panic_in(outcome), drops.get(), rig.failures.take()), ("boom".into(), 1, "".into()));
}

#[test]
fn a_panic_keeps_its_payload() {
    let Err(JoinError::Panicked(panic)) = Rig::new().outcome(async { std::panic::panic_any(7_u8) }) else { panic!() };
    assert_mentions(panic.message(), &["not a string"]);
    assert_eq!(*panic.into_payload().downcast::<u8>().unwrap(), 7);
}

#[test]
fn a_childs_panic_unwinds_into_the_caller_of_each_run_form() {
    finish(async {
        let caught = [
            AssertUnwindSafe(under(1, boom())).catch_unwind().await,
            AssertUnwindSafe(under(DEEP, boom())).catch_unwind().await,
            under(DEEP, AssertUnwindSafe(under(DEEP, boom())).catch_unwind()).await,
            AssertUnwindSafe(run_borrowed(boom())).catch_unwind().await,
            AssertUnwindSafe(with_stack(async |stack| stack.run(under(DEEP, boom())).await)).catch_unwind().await,
        ];
        assert!(caught.iter().all(|caught| caught.as_ref().unwrap_err().downcast_ref() == Some(&"boom")));
        assert_eq!(under(DEEP, ready(7)).await, 7);
    });
}

#[test]
fn a_panic_that_is_cancelled_on_its_way_up_is_not_lost() {
    let (mut rig, has_panicked) = (Rig::new(), Tally::default());
    let mut fiber = rig.spawn(under(DEEP, with!(has_panicked => has_panicked.add(); boom().await)));
    while has_panicked.get() == 0 {
        rig.step();
    }
    assert!(!fiber.is_finished());
    fiber.cancel();
    rig.settle();
    assert_eq!(panic_in(fiber.try_join().unwrap()), "boom");
}

#[test]
fn an_unwatched_panic_reaches_the_hook_once_and_the_others_go_on() {
    let mut rig = Rig::new();
    named("unwatched").spawn_on(&rig.spawner(), boom()).detach();
    assert_eq!(rig.finish(after(yield_now(), 7)), 7);
    assert_eq!(rig.failures.take(), "unwatched: the fiber panicked: boom");
}

#[test]
fn a_handle_dropped_unread_fails_the_parent_whenever_it_is_dropped() {
    for delay in [0, 5] {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let parent = with!(drops =>
            spawn(hold(drops.guard())).await.detach();
            let child = spawn(async { spawn(boom()).await.detach() }).await;
            sleep(ms(delay)).await;
            drop(child);
            park().await;
        );
        assert_eq!((panic_in(rig.outcome(parent)), drops.get(), rig.failures.take()), ("boom".into(), 1, "".into()));
    }
}

#[test]
fn a_handle_dropped_as_the_parent_returns_still_fails_it() {
    let parent = async {
        let _child = spawn(boom()).await;
        yield_now().await;
    };
    assert_eq!(panic_in(Rig::new().outcome(parent)), "boom");
}

#[test]
fn a_failure_that_was_read_goes_no_further() {
    finish(async { assert!(spawn(boom()).await.await.is_err()) });
}

#[test]
fn with_no_live_parent_an_unread_failure_goes_to_the_hook() {
    let mut rig = Rig::new();
    let orphan = rig.finish(async { Some(named("orphan").spawn(boom()).await) });
    let _in_the_parents_record = rig.spawn(park());
    assert_eq!((rig.settle(), rig.failures.take()), (IDLE, "".into()));
    drop(orphan);
    assert_eq!((rig.failures.take(), rig.settle()), ("orphan: the fiber panicked: boom".into(), IDLE));
}

#[test]
fn under_a_parent_that_has_failed_a_second_failure_goes_to_the_hook() {
    let mut rig = Rig::new();
    let parent = async {
        named("second").spawn(hold(bomb("in a destructor"))).await.detach();
        boom().await;
    };
    assert_eq!(panic_in(rig.outcome(parent)), "boom");
    assert_eq!(rig.failures.take(), "second: the fiber panicked: in a destructor");
}

#[test]
fn a_destructor_that_panics_in_a_cancel_fails_the_fiber_and_the_rest_still_run() {
    for depth in [0, DEEP] {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let inner = under(depth, hold(bomb("in a destructor")));
        let mut fiber = rig.spawn(with!(drops => let _guard = drops.guard(); inner.await));
        rig.settle();
        fiber.cancel();
        assert_eq!((rig.settle(), drops.get()), (Status::Done, 1));
        assert_eq!(panic_in(fiber.try_join().unwrap()), "in a destructor");
    }
}

#[test]
fn an_unwanted_output_whose_destructor_panics_is_a_failure() {
    let mut rig = Rig::new();
    named("local").spawn_on(&rig.spawner(), async { bomb("output") }).detach();
    named("sent").spawn_via(&rig.send_spawner(), async || bomb("output")).detach();
    assert_eq!(rig.settle(), Status::Done);
    assert_eq!(rig.failures.take(), "local: the fiber panicked: output, sent: the fiber panicked: output");
}

#[test]
fn a_panic_in_on_failure_reaches_the_host_and_loses_no_later_failure() {
    let log = Log::default();
    let seen = log.clone();
    let mut rig = Rig::with(|builder, _| {
        builder.on_failure(move |fiber, _| {
            seen.push(fiber.name().unwrap());
            panic!("hook")
        })
    });
    for name in ["a", "b"] {
        named(name).spawn_on(&rig.spawner(), boom()).detach();
    }
    let mut bystander = rig.spawn(ready(7));
    assert_eq!([panic_of(|| rig.settle()), panic_of(|| rig.settle())], ["hook", "hook"]);
    assert_eq!((rig.settle(), result(&mut bystander), log.take()), (Status::Done, 7, "a, b".into()));
}

#[test]
fn a_panic_in_on_wake_loses_no_work() {
    let (mut rig, log) = (Rig::with(|builder, _| builder.on_wake(|| panic!("hook"))), Log::default());
    assert_eq!(panic_of(|| rig.spawn(with!(log => log.push("ran")))), "hook");
    assert_eq!((rig.settle(), log.take()), (Status::Done, "ran".into()));
}

#[test]
fn a_foreign_waker_that_panics_leaves_the_executor_usable() {
    let mut rig = Rig::new();
    let (mut first, mut second) = (rig.spawn(ready(1)), rig.spawn(ready(2)));
    assert!(poll_with(&mut first, &waker_fn(|| panic!("waker"))).is_pending());
    assert_eq!(panic_of(|| rig.settle()), "waker");
    assert_eq!((rig.settle(), result(&mut first), result(&mut second)), (Status::Done, 1, 2));
}

#[test]
fn on_failure_may_spawn_a_replacement() {
    let (spawner, log) = (Shelf::<fiberize::Spawner>::new(), Log::default());
    let (from_hook, seen) = (spawner.clone(), log.clone());
    let restart = move |_: &_, _: &_| from_hook.take().spawn(with!(seen => seen.push("replacement"))).detach();
    let mut rig = Rig::with(|builder, _| builder.on_failure(restart));
    spawner.put(rig.spawner());
    rig.spawn(boom()).detach();
    assert_eq!((rig.settle(), log.take()), (Status::Done, "replacement".into()));
}

#[test]
fn dropping_the_executor_survives_panicking_destructors_and_reports_them() {
    let (rig, drops) = (Rig::new(), Tally::default());
    named("a").spawn_on(&rig.spawner(), hold(bomb("bang"))).detach();
    let kept = named("b").spawn_on(&rig.spawner(), hold(bomb("bang")));
    rig.spawn(hold(drops.guard())).detach();
    let failures = rig.failures.clone();
    drop(rig);
    assert_eq!((failures.take(), drops.get()), ("a: the fiber panicked: bang".into(), 1));
    drop(kept);
    assert_eq!(failures.take(), "b: the fiber panicked: bang");
}

#[test]
fn the_default_hook_prints_the_name_and_the_spawn_site() {
    let line = line!() + 3;
    if std::env::var_os("FAIL_UNWATCHED").is_some() {
        let mut executor = Executor::new();
        named("indexer").spawn_on(&executor.spawner(), boom()).detach();
        return while executor.step() != Status::Done {};
    }
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    let printed = this_test.arg("the_default_hook_prints").env("FAIL_UNWATCHED", "1").output().unwrap().stderr;
    assert_mentions(&String::from_utf8_lossy(&printed), &["\"indexer\"", &format!("{}:{line}:", file!()), "boom"]);
}

fn two_unread_failures(executor: &mut Executor) -> [fiberize::JoinHandle<()>; 2] {
    let handles = [(); 2].map(|()| executor.spawn(async { panic!("fiber") }));
    while executor.step() != Status::Done {}
    handles
}

#[test]
fn a_hook_that_panics_twice_in_block_on_leaves_the_executor_usable() {
    let mut rig = Rig::with(|builder, _| builder.on_failure(|_, _| panic!("hook")));
    let handles = two_unread_failures(&mut rig);
    assert_eq!(panic_of(|| rig.block_on(async { hold(handles.map(drop)).await })), "hook");
    assert_eq!((rig.fiber_count(), rig.block_on(ready(7))), (0, 7));
}

#[test]
fn a_hook_may_drop_its_executor() {
    let (owner, reports) = (Shelf::<Option<Executor>>::new(), Tally::default());
    let (hooks_owner, seen) = (owner.clone(), reports.clone());
    let hook = move |_: &_, _: &_| {
        drop(hooks_owner.take());
        hooks_owner.put(None);
        seen.add();
    };
    let mut executor = Executor::builder().on_failure(hook).build();
    let [first, second] = two_unread_failures(&mut executor);
    executor.spawn(hold(second)).detach();
    owner.put(Some(executor));
    drop(first);
    assert_eq!(reports.get(), 2);
}
