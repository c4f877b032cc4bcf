//! A `#[fiber]` call that panics, changes threads, or is nested too deeply.

use std::future::pending;
use std::sync::Mutex;
use std::task::Waker;

use fiberize::time::timeout;
use fiberize::{ManualClock, fiber, run_borrowed, yield_now};

use crate::support::{
    DEEP, Rig, Tally, assert_mentions, ms, on_another_thread, on_drop, outside, panic_in, panic_of, poll_with, us,
};

#[test]
fn a_panic_unwinds_the_frames_over_several_slices_and_poisons_their_locks() {
    static LOCK: Mutex<()> = Mutex::new(());

    #[fiber]
    async fn down(levels: usize, clock: &ManualClock) {
        let _lock = (levels == DEEP).then(|| LOCK.lock().unwrap());
        let _slow = on_drop(|| clock.advance(us(20)));
        if levels == 0 {
            yield_now().await;
            panic!("at the bottom");
        }
        down(levels - 1, clock).await;
    }
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let mut job = rig.spawn(async move { down(DEEP, &clock).await });
    assert!(rig.worst_overshoot(ms(1)) <= us(20));
    assert_eq!((&*panic_in(job.try_join().unwrap()), LOCK.is_poisoned()), ("at the bottom", true));
}

#[test]
fn destructors_that_panic_stop_no_other() {
    #[fiber]
    async fn down(levels: usize, drops: &Tally) {
        let _guard = on_drop(|| {
            drops.add();
            assert!(!levels.is_multiple_of(40), "level {levels}");
        });
        if levels == 0 { pending().await } else { down(levels - 1, drops).await }
    }
    let drops = Tally::default();
    let mut call = Box::pin(down(99, &drops));
    assert!(poll_with(&mut call, Waker::noop()).is_pending());
    assert_eq!((&*panic_of(|| drop(call)), drops.get()), ("level 0", 100));
}

#[test]
fn a_failed_assertion_shows_the_condition_as_it_was_written() {
    #[fiber]
    async fn no() -> bool {
        false
    }

    #[fiber]
    async fn check() {
        assert!(no().await);
    }
    assert_eq!(panic_of(|| outside(check())), "assertion failed: no().await");
}

#[test]
fn a_recursion_through_a_wrapper_panics_before_the_stack_overflows() {
    #[fiber]
    async fn wrapped() {
        _ = timeout(ms(1000), wrapped()).await;
    }
    assert_mentions(&panic_in(Rig::new().outcome(wrapped())), &["nested too deeply", "`timeout`", "directly"]);
}

#[test]
fn a_suspended_call_can_move_to_another_thread_and_runs_on_tokio() {
    #[fiber]
    async fn down(levels: usize, total: &mut usize) {
        if levels == 0 {
            yield_now().await
        } else {
            down(levels - 1, total).await
        }
        *total += 1;
    }
    let mut total = 0;
    let mut call = Box::pin(down(DEEP, &mut total));
    assert!(poll_with(&mut call, Waker::noop()).is_pending());
    on_another_thread(|| outside(call));

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let task = runtime.spawn(async move {
        down(DEEP, &mut total).await;
        total
    });
    assert_eq!(runtime.block_on(task).unwrap(), 2 * DEEP + 2);
}

#[test]
fn a_deep_run_borrowed_works_for_as_long_as_its_resume_takes() {
    /// Each level takes a microsecond to poll, so the way down is as long as two slices.
    async fn down(levels: usize, clock: &ManualClock) {
        if levels == 0 {
            for _ in 0..20_000 {
                clock.advance(us(1));
                fiberize::checkpoint().await;
            }
            return;
        }
        let mut child = run_borrowed(down(levels - 1, clock));
        std::future::poll_fn(|cx| {
            clock.advance(us(1));
            poll_with(&mut child, cx.waker())
        })
        .await;
    }
    let test = || {
        let mut rig = Rig::with(|builder, _| builder.stack_limit(60 << 20));
        let clock = rig.clock.clone();
        let job = rig.spawn(async move { down(4000, &clock).await });
        assert!(rig.worst_overshoot(ms(2)) <= ms(9));
        assert!(job.is_finished() && rig.totals().slices < 30, "{:?}", rig.totals());
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(test).unwrap().join().unwrap();
}
