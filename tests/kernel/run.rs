//! `run`, in place and in segments.

use std::cell::RefCell;
use std::future::ready;
use std::pin::Pin;
use std::rc::Rc;

use fiberize::time::{sleep, timeout};
use fiberize::{Builder, Priority, Status, checkpoint, current, parent, park, run, spawn, yield_now};
use futures_lite::future::{or, zip};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::support::{
    DEEP, IDLE, Log, Rig, Shelf, Tally, fib, finish, hold, ms, outside, poll_once, result, test, under, us,
    was_cancelled, with,
};

/// A chain whose frames log their level as they are dropped.
async fn guarded<F: Future + 'static>(level: usize, log: Log, bottom: F) {
    let _guard = log.guard(level);
    if level == 0 { _ = bottom.await } else { run(guarded(level - 1, log, bottom)).await }
}

fn innermost_first() -> String {
    (0..=DEEP).map(|level| level.to_string()).collect::<Vec<_>>().join(", ")
}

#[test]
fn recursion_gives_the_right_answer_at_every_depth_and_turn_length() {
    for reductions in [1, 7, 2000] {
        let mut rig = Rig::with(|builder, _| builder.reductions_per_turn(reductions));
        for depth in (0..400).step_by(13).chain([DEEP]) {
            assert_eq!(rig.finish(under(depth, fib(10))), 55);
        }
    }
}

#[test]
fn the_run_forms_and_checkpoints_work_outside_a_fiber() {
    let answer = outside(under(20 * DEEP, async {
        checkpoint().await;
        yield_now().await;
        fiberize::run_borrowed(fiberize::with_stack(async |stack| stack.run(fib(15)).await)).await
    }));
    assert_eq!(answer, 610);
}

#[test]
fn a_segment_is_the_same_fiber() {
    let mut rig = Rig::new();
    let deep = under(DEEP, async { (current(), spawn(async { parent() }).await.await.unwrap()) });
    let mut handle = Builder::new().priority(Priority::Low).spawn_on(&rig.spawner(), deep);
    rig.settle();
    assert_eq!(result(&mut handle), (handle.fiber(), Some(handle.fiber())));
}

#[test]
fn a_resume_does_not_pass_through_the_frames_above() {
    let (polls, rounds) = (Tally::default(), 1000);
    let bottom = async move {
        for _ in 0..rounds {
            yield_now().await;
        }
    };
    finish(under(DEEP, polls.polls_of(under(DEEP, bottom))));
    assert!(polls.get() < 10, "a frame halfway down was polled {} times", polls.get());
}

#[test]
fn a_race_halfway_down_still_fires() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let busy = guarded(DEEP, log.clone(), rig.busy(us(10), &Tally::default()));
    assert!(rig.finish(under(DEEP, async { timeout(ms(5), busy).await })).is_err());
    assert_eq!(log.take(), innermost_first());
}

#[test]
fn dropping_a_run_drops_its_chain_innermost_first_within_the_step() {
    for depth in [0, DEEP] {
        let log = Log::default();
        finish(under(depth, async move {
            let me = current();
            let mut chain = run(guarded(DEEP, log.clone(), async move {
                me.unpark();
                hold(()).await
            }));
            or(&mut chain, park()).await;
            assert_eq!(log.take(), "");
            drop(chain);
            assert_eq!(log.take(), innermost_first());
        }));
    }
}

#[test]
fn a_cancel_drops_the_chain_innermost_first() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let mut chain = rig.spawn(guarded(DEEP, log.clone(), park()));
    rig.settle();
    chain.cancel();
    rig.settle();
    assert_eq!(log.take(), innermost_first());
    assert!(was_cancelled(&mut chain));
}

#[test]
fn a_deep_run_may_be_dropped_by_its_own_child() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let slot = Rc::new(RefCell::new(None::<Pin<Box<dyn Future<Output = ()>>>>));
    let child = with!(slot, log =>
        let text = String::from("the child's frame is intact");
        slot.take();
        log.push(&text);
        hold(log.guard("the child is dropped")).await;
    );
    slot.replace(Some(Box::pin(run(under(DEEP, child)))));
    let poll_the_slot = std::future::poll_fn(move |cx| match &mut *slot.borrow_mut() {
        Some(call) => call.as_mut().poll(cx),
        None => ().into(),
    });
    let fiber = rig.spawn(under(DEEP, poll_the_slot));
    assert_eq!(rig.settle(), IDLE);
    assert_eq!(log.take(), "the child's frame is intact, the child is dropped");
    fiber.cancel();
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn two_runs_in_one_poll_each_get_their_own_answer() {
    for depth in [0, DEEP] {
        let pair = async { zip(under(DEEP, fib(12)), zip(run(fib(11)), under(2 * DEEP, fib(10)))).await };
        assert_eq!(finish(under(depth, pair)), (144, (89, 55)));
    }
}

#[test]
fn syscalls_work_in_futures_unordered() {
    for depth in [0, DEEP] {
        let order = finish(under(depth, async {
            let job = |n: u64| async move {
                under(n as usize * 50, sleep(ms(20 - n))).await;
                spawn(ready(n)).await.await.unwrap()
            };
            (0..20).map(job).collect::<FuturesUnordered<_>>().collect::<Vec<_>>().await
        }));
        assert_eq!(order, (0..20).rev().collect::<Vec<_>>());
    }
}

#[test]
fn a_started_run_may_move_to_another_fiber_or_executor_or_outside_any() {
    let start = |rig: &mut Rig| {
        let shelf = Shelf::new();
        rig.finish(with!(shelf =>
            let mut call = run(under(DEEP, async { yield_now().await; fib(10).await }));
            assert!(poll_once(&mut call).await.is_pending());
            shelf.put(call);
        ));
        shelf.take()
    };
    let mut rig = Rig::new();
    let calls = [start(&mut rig), start(&mut rig), start(&mut rig)];
    let [for_a_sibling, for_another_executor, for_outside] = calls;
    assert_eq!(rig.finish(under(DEEP, for_a_sibling)), 55);
    drop(rig);
    assert_eq!((finish(for_another_executor), outside(for_outside)), (55, 55));
}

#[test]
fn a_forgotten_run_keeps_no_fiber_alive() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let guard = drops.guard();
    let forgetful = async {
        let mut call = run(under(DEEP, hold(guard)));
        or(&mut call, sleep(ms(1))).await;
        std::mem::ManuallyDrop::new(call)
    };
    let forgotten = rig.finish(under(DEEP, forgetful));
    assert_eq!((rig.fiber_count(), drops.get()), (0, 1));
    drop(std::mem::ManuallyDrop::into_inner(forgotten));
}

#[test]
fn large_empty_and_over_aligned_frames_work() {
    #[repr(align(256))]
    struct Aligned(u8);

    finish(async {
        let aligned = async {
            let value = Aligned(7);
            yield_now().await;
            ((&raw const value).addr() % 256, value.0)
        };
        let large = async {
            let bytes = [1u8; 5000];
            yield_now().await;
            bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>()
        };
        assert_eq!((run(aligned).await, run(large).await, run(ready(())).await), ((0, 7), 5000, ()));
    });
}

#[test]
fn a_child_that_drops_its_own_run_keeps_its_deep_calls_until_its_poll_returns() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let slot = Rc::new(RefCell::new(None::<Pin<Box<dyn Future<Output = ()>>>>));
    let child = with!(slot, log =>
        let me = current();
        let mut call = run(under(DEEP, with!(log => let _guard = log.guard("dropped"); me.unpark(); hold(()).await)));
        or(&mut call, park()).await;
        slot.take();
        log.push("let go");
        call.await;
    );
    slot.replace(Some(Box::pin(run(under(DEEP, child)))));
    rig.spawn(run(std::future::poll_fn(move |cx| {
        slot.borrow_mut().as_mut().map_or(().into(), |call| call.as_mut().poll(cx))
    })))
    .detach();
    rig.settle();
    assert_eq!((log.take(), rig.failures.take()), ("let go, dropped".into(), String::new()));
}
