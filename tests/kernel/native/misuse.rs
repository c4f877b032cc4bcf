//! Bad use works, or panics with the cause and the remedy.

use std::future::ready;
use std::task::Waker;
use std::time::Duration;

use fiberize::time::{self, interval, sleep};
use fiberize::{
    Executor, JoinHandle, Status, current, parent, park, reductions, run, run_borrowed, spawn, spawner, time_left,
    unpark, with_stack, yield_now,
};

use crate::support::{
    DEEP, IDLE, Rig, Shelf, after, assert_mentions, finish, ms, outside, panic_in, panic_of, poll_once, poll_with,
    result, under, with,
};

#[test]
fn what_needs_a_fiber_says_so_and_what_to_do() {
    let fiber = finish(async { current() });
    let start_one = "`Executor::spawn` or `block_on`";
    let cases = [
        (panic_of(|| outside(spawn(async {}))), "`spawn`", "`Spawner::spawn`"),
        (panic_of(|| outside(park())), "`park`", start_one),
        (panic_of(|| outside(unpark(&fiber))), "`unpark`", "`Fiber::unpark`"),
        (panic_of(|| outside(sleep(ms(1)))), "timer", start_one),
        (panic_of(|| outside(sleep(Duration::MAX))), "timer", start_one),
        (panic_of(current), "`current`", start_one),
        (panic_of(parent), "`parent`", start_one),
        (panic_of(reductions), "`reductions`", start_one),
        (panic_of(time_left), "`time_left`", start_one),
        (panic_of(time::now), "`time::now`", start_one),
        (panic_of(spawner), "`spawner`", "`Executor::spawner`"),
    ];
    for (message, cause, remedy) in cases {
        assert_mentions(&message, &[cause, "outside a fiber", remedy]);
    }
}

#[test]
fn a_handle_polled_after_its_result_was_taken_says_so() {
    let mut rig = Rig::new();
    let (mut local, mut sent) = (rig.spawn(ready(1)), rig.send_spawner().spawn(async || 1));
    rig.settle();
    assert!(local.try_join().is_some() && sent.try_join().is_some());
    for message in [panic_of(|| outside(local)), panic_of(|| outside(sent))] {
        assert_mentions(&message, &["after its result was taken", "keep the result"]);
    }
}

#[test]
fn a_slice_or_an_interval_of_zero_is_refused() {
    assert_mentions(&panic_of(|| Executor::builder().reductions_per_turn(0)), &["turn of zero", "at least 1"]);
    assert_mentions(&panic_of(|| interval(Duration::ZERO)), &["interval of zero", "longer period"]);
}

#[test]
fn a_fiber_that_joins_itself_is_told_so() {
    for depth in [0, DEEP] {
        let (mut rig, shelf) = (Rig::new(), Shelf::<JoinHandle<()>>::new());
        shelf.put(rig.spawn(under(depth, with!(shelf => _ = shelf.take().await))));
        assert_eq!(rig.settle(), Status::Done);
        assert_mentions(&rig.failures.take(), &["cannot join itself", "another fiber"]);
    }
}

#[test]
fn run_borrowed_names_the_other_forms_instead_of_overflowing() {
    async fn bottomless() {
        run_borrowed(bottomless()).await;
    }
    for message in [panic_in(Rig::new().outcome(bottomless())), panic_of(|| outside(bottomless()))] {
        assert_mentions(&message, &["too deeply", "`run`", "`with_stack`", "stack_limit"]);
    }
}

#[test]
fn a_stack_used_after_its_with_stack_says_so() {
    let outcome = Rig::new().outcome(async { with_stack(async |stack| stack).await.run(ready(1)).await });
    assert_mentions(&panic_in(outcome), &["after its `with_stack` had ended", "keep it inside"]);
}

#[test]
fn a_run_carried_out_of_the_call_that_began_it_says_so() {
    let smuggler = async {
        let mut call = run(under(DEEP, park()));
        assert!(poll_once(&mut call).await.is_pending());
        Some(call)
    };
    let outcome = Rig::new().outcome(async { run(smuggler).await.unwrap().await });
    assert_mentions(&panic_in(outcome), &["after the call that began it had ended", "`spawn` the work instead"]);
}

#[test]
fn a_started_park_serves_the_fiber_that_polls_it() {
    let start = |rig: &mut Rig| {
        rig.finish(async {
            let mut waiting = park();
            assert!(poll_with(&mut waiting, Waker::noop()).is_pending());
            Some(waiting)
        })
    };
    let (mut home, mut abroad) = (Rig::new(), Rig::new());
    let [for_a_sibling, for_abroad, for_outside] = [(); 3].map(|()| start(&mut home).unwrap());
    for (rig, moved) in [(&mut home, for_a_sibling), (&mut abroad, for_abroad)] {
        let fiber = rig.spawn(moved).fiber();
        assert_eq!(rig.settle(), IDLE);
        fiber.unpark();
        assert_eq!(rig.settle(), Status::Done);
    }
    drop(home);
    assert_mentions(&panic_of(|| outside(for_outside)), &["outside a fiber"]);
}

#[test]
fn a_started_spawn_makes_a_child_of_the_fiber_that_completes_it() {
    let started = Rig::with(|builder, _| builder.reductions_per_turn(1)).finish(async {
        let mut call = spawn(async { parent() });
        assert!(poll_once(&mut call).await.is_pending());
        Some(call)
    });
    finish(async { assert_eq!(started.unwrap().await.await.unwrap(), Some(current())) });
}

#[test]
fn a_started_join_moves_to_a_nested_executor_and_back() {
    let mut rig = Rig::new();
    let mut answer = rig.spawn(async {
        let mut child = spawn(after(yield_now(), 7)).await;
        assert!(poll_once(&mut child).await.is_pending());
        let child = Rig::new().finish(async { poll_once(&mut child).await.is_pending().then_some(child) });
        child.unwrap().await.unwrap()
    });
    rig.settle();
    assert_eq!(result(&mut answer), 7);
}

#[test]
fn a_spawn_polled_again_after_it_finished_says_so() {
    let outcome = Rig::new().outcome(async {
        let mut call = spawn(async {});
        ((&mut call).await.detach(), call.await.detach())
    });
    assert_mentions(&panic_in(outcome), &["polled after it had finished", "make a new one"]);
}

#[test]
fn a_deep_call_awaited_in_a_nested_executor_panics_instead_of_hanging() {
    async fn down(stack: fiberize::Stack<'_>, depth: usize) {
        if depth > 0 {
            stack.run(down(stack.clone(), depth - 1)).await;
        }
    }
    let moved = Rig::new().outcome(run(async {
        let mut call = run(under(DEEP, ready(())));
        assert!(poll_once(&mut call).await.is_pending());
        fiberize::block_on(call);
    }));
    let borrowed = Rig::new().outcome(with_stack(async |stack| fiberize::block_on(down(stack, DEEP))));
    for outcome in [moved, borrowed] {
        assert_mentions(&panic_in(outcome), &["nested", "begin the `run`"]);
    }
}
