//! Blocking code on its own stack.

use std::cell::RefCell;
use std::hint::black_box;
use std::io::{BufRead, Cursor, Read, Write};
use std::panic::catch_unwind;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};

use fiberize::compute::generator;
use fiberize::stackful::{self, Checkpointed};
use fiberize::time::sleep;
use fiberize::{Executor, Status, block_on, fiber, host, park, reductions};

use crate::support::{
    DEEP, Log, Rig, Tally, assert_mentions, finish, ms, on_a_small_stack, on_drop, outside, panic_in, panic_of, result,
    under, us, was_cancelled,
};

fn spin(checkpoints: usize) {
    for _ in 0..checkpoints {
        stackful::checkpoint();
    }
}

/// Uses at least a kilobyte of stack at each level.
fn recurse(levels: usize) -> usize {
    let ballast = black_box([1_u8; 1024]);
    stackful::checkpoint();
    if levels == 0 { 0 } else { recurse(levels - 1) + usize::from(black_box(&ballast)[0]) }
}

#[test]
fn a_checkpoint_keeps_the_deadline() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let mut job = rig.spawn(stackful::run(move || {
        for _ in 0..1000 {
            clock.advance(us(30));
            stackful::checkpoint();
        }
        "done"
    }));
    assert!(rig.worst_overshoot(ms(1)) <= us(30));
    assert_eq!(result(&mut job), "done");
}

#[test]
fn a_checkpoint_does_nothing_elsewhere() {
    spin(10);
    assert_eq!(outside(stackful::run(|| recurse(10))), 10);
    finish(async {
        let before = reductions();
        spin(10_000);
        assert_eq!(reductions(), before);
    });
}

#[test]
fn the_stack_is_its_own_and_can_be_made_larger() {
    on_a_small_stack(|| {
        for _ in 0..2 {
            assert_eq!(finish(stackful::run(|| recurse(2_000))), 2_000);
            assert_eq!(finish(stackful::run(|| recurse(20_000)).stack_size(100 << 20)), 20_000);
        }
    });
    let refusal = panic_in(Rig::new().outcome(stackful::run(|| ()).stack_size(usize::MAX)));
    assert_mentions(&refusal, &["could not get a stack", "`stack_size`"]);
}

#[test]
fn it_waits_for_futures_and_for_other_jobs() {
    let total = finish(stackful::run(|| {
        stackful::wait(sleep(ms(5)));
        stackful::wait(under(DEEP, async { 1 })) + stackful::wait(stackful::run(|| recurse(1000)))
    }));
    assert_eq!(total, 1001);
    assert_mentions(&panic_of(|| stackful::wait(async {})), &["`stackful::wait`", "under `stackful::run`"]);
}

#[test]
fn a_callback_can_give_a_generators_items() {
    let squares = generator(|out| stackful::run(move || (1..4).for_each(|n| stackful::wait(out.give(n * n)))));
    assert!(squares.into_iter().eq([1, 4, 9]));
}

#[test]
fn a_cancel_unwinds_the_stack_even_if_that_is_caught_once() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let inner = log.clone();
    let mut job = rig.spawn(stackful::run(move || {
        let _outer = inner.guard("outer");
        let _spins_while_unwinding = on_drop(|| spin(10_000));
        inner.push(catch_unwind(|| stackful::wait(park())).is_err());
        spin(usize::MAX);
    }));
    rig.settle();
    job.cancel();
    assert_eq!((rig.settle(), &*log.take(), was_cancelled(&mut job)), (Status::Done, "true, outer", true));
}

#[test]
fn a_panic_reaches_the_fiber() {
    let outcome = Rig::new().outcome(stackful::run(|| assert_eq!(recurse(3000), 0, "on its own stack")));
    assert_mentions(&panic_in(outcome), &["on its own stack"]);
}

#[test]
fn it_is_not_suspended_while_the_thread_refers_to_its_stack() {
    #[fiber]
    async fn in_a_call() {
        spin(5000);
    }
    let places: [fn(); 6] = [
        || host::with(|_: &mut u8| spin(5000)).unwrap(),
        || host::lend(&mut 0_u16, || spin(5000)),
        || block_on(async { spin(5000) }),
        || outside(fiberize::run(async { spin(5000) })),
        || outside(in_a_call()),
        || stackful::wait(async { spin(5000) }),
    ];
    for place in places {
        let (mut rig, polls) = (Rig::new(), Tally::default());
        let job = rig.spawn(polls.polls_of(stackful::run(place)));
        host::lend(&mut 0_u8, || rig.settle());
        assert_eq!((polls.get(), rig.finish(job).is_ok()), (1, true));
    }
}

#[test]
fn a_checkpoint_on_another_crates_coroutine_does_nothing() {
    finish(stackful::run(|| {
        let mut foreign = corosensei::Coroutine::<(), (), ()>::new(|_, ()| spin(5000));
        assert!(foreign.resume(()).as_return().is_some());
    }));
}

#[test]
fn the_wrapper_checkpoints_reads_writes_and_items() {
    fn reductions_of(code: fn()) -> u64 {
        let mut executor = Executor::new();
        executor.block_on(async {
            stackful::run(code).await;
            reductions()
        })
    }
    let uses: [fn(); 4] = [
        || assert_eq!(Checkpointed::new(Cursor::new(vec![1; 1 << 20])).read_to_end(&mut Vec::new()).unwrap(), 1 << 20),
        || assert_eq!(Checkpointed::new(Cursor::new(vec![1; 1 << 20])).skip_until(0).unwrap(), 1 << 20),
        || Checkpointed::new(Vec::new()).write_all(&vec![1; 1 << 20]).unwrap(),
        || assert_eq!(Checkpointed::new(0..256).rev().sum::<u32>(), 255 * 128),
    ];
    for code in uses {
        assert!(reductions_of(code) >= 256);
    }
}

/// Starts a job outside any executor, and leaves it suspended.
fn suspended(code: impl FnOnce() + 'static) -> stackful::Run<()> {
    let mut job = stackful::run(code);
    assert!(Pin::new(&mut job).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    job
}

#[test]
fn a_job_that_a_panic_drops_is_cancelled() {
    let log = Log::default();
    let job = suspended({
        let log = log.clone();
        move || {
            let _guard = on_drop(|| log.push("dropped"));
            stackful::wait(fiberize::yield_now());
            log.push("went on");
        }
    });
    panic_of(move || {
        let _job = job;
        panic!("the host's");
    });
    assert_eq!(log.take(), "dropped");
}

#[test]
fn a_job_that_a_thread_local_holds_is_leaked_since_what_it_borrows_may_have_gone() {
    thread_local! {
        static JOB: RefCell<Option<stackful::Run<()>>> = const { RefCell::new(None) };
        static TEXT: String = "borrowed".to_owned();
    }
    static WAS_UNWOUND: AtomicBool = AtomicBool::new(false);

    let borrow_and_wait = || {
        TEXT.with(|_text| {
            let _guard = on_drop(|| WAS_UNWOUND.store(true, Relaxed));
            stackful::wait(std::future::pending::<()>());
        });
    };
    std::thread::spawn(move || JOB.with_borrow_mut(|job| *job = Some(suspended(borrow_and_wait)))).join().unwrap();
    assert!(!WAS_UNWOUND.load(Relaxed));
}
