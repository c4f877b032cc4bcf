//! Depth, and where a `#[fiber]` function can be preempted.

use std::hint::black_box;
use std::time::Duration;

use fiberize::compute::{Yielder, generator};
use fiberize::{Executor, ManualClock, Status, fiber, reductions, run, should_yield, yield_now};
use futures_lite::future::zip;

use crate::programs::{interpret, programs};
use crate::support::{DEEP, MILLION, Rig, finish, ms, outside, result, test, under, us};

/// Each level lends its child a variable of its own, and the counter that it was lent.
#[fiber]
async fn count(levels: usize, calls: &mut usize, parent: &usize) -> usize {
    *calls += 1;
    let depth = parent + 1;
    if levels == 1 {
        yield_now().await;
        return depth;
    }
    count(levels - 1, calls, &depth).await
}

#[test]
fn a_million_calls_borrow_from_their_callers() {
    let mut calls = 0;
    assert_eq!((outside(count(MILLION, &mut calls, &0)), calls), (MILLION, MILLION));
    assert_eq!(finish(async { count(MILLION, &mut 0, &0).await }), MILLION);
}

#[test]
fn the_interpreter_runs_its_four_programs_of_a_million_steps() {
    let run_programs = || {
        for (name, text, expected) in programs() {
            let mut executor = Executor::new();
            let mut job = executor.spawn(interpret(text));
            while executor.run_for(ms(2)) == Status::OutOfTime {}
            assert_eq!(result(&mut job), Ok(expected), "{name}");
        }
    };
    #[cfg(not(target_family = "wasm"))]
    crate::support::on_a_small_stack(run_programs);
    #[cfg(target_family = "wasm")]
    run_programs();
}

#[test]
fn each_iteration_and_each_call_costs_a_reduction() {
    #[fiber]
    async fn nothing() {}

    #[fiber]
    async fn costs() -> Vec<u64> {
        let mut costs = Vec::new();
        let mut last = reductions();
        let mut note = || costs.push(reductions() - std::mem::replace(&mut last, reductions()));
        for _ in 0..3 {}
        note();
        let mut left = 4;
        while left > 0 {
            left -= 1;
            if black_box(true) {
                continue;
            }
        }
        note();
        nothing().await;
        nothing().await;
        note();
        async { for _ in 0..5 {} }.await;
        note();
        #[fiber(no_checkpoint)]
        for _ in 0..3 {
            for _ in 0..3 {}
        }
        #[fiber(no_checkpoint)]
        {
            for _ in 0..3 {}
        }
        _ = [()].map(|()| for _ in 0..3 {});
        note();
        costs
    }
    assert_eq!(finish(costs()), [3, 4, 2, 5, 0]);
}

#[test]
fn a_continue_that_a_macro_hides_skips_no_checkpoint() {
    macro_rules! skip {
        () => {
            continue
        };
    }
    #[fiber]
    async fn endless() {
        loop {
            skip!();
        }
    }
    let mut rig = Rig::new();
    rig.spawn(endless()).detach();
    assert_eq!(rig.run_for(ms(1)), Status::OutOfTime);
}

#[test]
fn the_deadline_holds_on_the_way_down_and_on_the_way_back() {
    #[fiber]
    async fn down(levels: usize, clock: &ManualClock, cost: [Duration; 2]) {
        clock.advance(cost[0]);
        if levels == 0 {
            yield_now().await
        } else {
            down(levels - 1, clock, cost).await
        }
        clock.advance(cost[1]);
    }
    for cost in [[us(30), us(0)], [us(0), us(30)]] {
        let mut rig = Rig::new();
        let clock = rig.clock.clone();
        let job = rig.spawn(async move { down(DEEP, &clock, cost).await });
        assert!(rig.worst_overshoot(ms(1)) <= us(30) && job.is_finished());
    }
}

#[test]
fn frames_of_any_size_and_alignment_share_a_chain() {
    #[repr(align(256))]
    struct Aligned(usize);

    #[fiber]
    async fn aligned(levels: usize) -> Aligned {
        let own = Aligned(levels);
        let below = if levels == 0 { 0 } else { large(levels - 1).await };
        assert_eq!(std::ptr::from_ref(black_box(&own)).addr() % 256, 0);
        Aligned(own.0 + below)
    }

    #[fiber]
    async fn large(levels: usize) -> usize {
        if levels.is_multiple_of(50) {
            return huge(levels).await;
        }
        aligned(levels).await.0
    }

    #[fiber]
    async fn huge(levels: usize) -> usize {
        let bytes = [levels as u8; 30_000];
        yield_now().await;
        let below = aligned(levels).await.0;
        assert!(black_box(&bytes).iter().all(|&byte| byte == levels as u8));
        below
    }
    assert_eq!(finish(aligned(500)).0, 500 * 501 / 2);
}

#[test]
fn calls_run_side_by_side_and_mix_with_run() {
    #[fiber]
    async fn mixed(levels: usize) -> usize {
        if levels > 0 {
            return mixed(levels - 1).await + 1;
        }
        let (one, other) = zip(count(DEEP, &mut 0, &0), count(DEEP, &mut 0, &0)).await;
        one + other + under(DEEP, async { count(DEEP, &mut 0, &0).await }).await
    }
    assert_eq!(finish(run(mixed(DEEP))), 4 * DEEP);
}

#[test]
fn a_generator_can_recurse_through_it() {
    #[fiber]
    async fn in_order(out: &Yielder<u32>, low: u32, high: u32) {
        if low < high {
            in_order(out, low, high - 1).await;
            out.give(high).await;
        }
    }
    let numbers = generator(async |out| in_order(&out, 0, 10_000).await);
    assert!(numbers.into_iter().eq(1..=10_000));
}

#[test]
fn should_yield_is_true_once_the_turn_is_over() {
    let mut rig = Rig::with(|builder, _| builder.reductions_per_turn(10));
    assert_eq!(rig.finish(async { (0..100).take_while(|_| !should_yield()).count() }), 9);
    assert!(!should_yield());
}
