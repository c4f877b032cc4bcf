//! The two forms of `run` whose children borrow.

use fiberize::time::{sleep, timeout};
use fiberize::{Stack, TooDeep, run, run_borrowed, try_run_borrowed, with_stack, yield_now};
use futures_lite::future::zip;

use crate::support::{DEEP, Log, Rig, Tally, finish, hold, ms, test, under, was_cancelled, with};

async fn sum<'a>(stack: Stack<'a>, numbers: &'a [usize]) -> usize {
    let [first, rest @ ..] = numbers else {
        yield_now().await;
        return 0;
    };
    first + stack.run(sum(stack.clone(), rest)).await
}

#[test]
fn with_stack_recurses_deeply_over_borrowed_data() {
    for depth in [0, DEEP] {
        let totals = finish(under(depth, async {
            let numbers = vec![2; 10 * DEEP];
            let (short, long) = numbers.split_at(DEEP);
            with_stack(async |stack| zip(sum(stack.clone(), short), sum(stack, long)).await).await
        }));
        assert_eq!(totals, (2 * DEEP, 18 * DEEP));
    }
}

#[test]
fn with_stack_and_run_alternate_to_any_depth() {
    async fn mixed(stack: Stack<'static>, depth: usize) -> usize {
        match depth {
            0 => 0,
            _ if depth.is_multiple_of(2) => run(mixed(stack, depth - 1)).await + 1,
            _ => stack.run(mixed(stack.clone(), depth - 1)).await + 1,
        }
    }
    assert_eq!(finish(with_stack(async |stack| mixed(stack, 10 * DEEP).await)), 10 * DEEP);
}

#[test]
fn frames_are_dropped_before_the_data_that_they_borrow() {
    async fn down<'a>(stack: Stack<'a>, depth: usize, alive: &'a Log, drops: &'a Tally) {
        let _guard = drops.guard();
        match depth {
            0 => hold(alive.guard("innermost")).await,
            _ => stack.run(down(stack.clone(), depth - 1, alive, drops)).await,
        }
    }
    let (mut rig, log, drops) = (Rig::new(), Log::default(), Tally::default());
    let borrower = || {
        with!(log, drops =>
            let _data = log.guard("data");
            _ = timeout(ms(1), with_stack(async |stack| down(stack, DEEP, &log, &drops).await)).await;
        )
    };
    rig.finish(borrower());
    assert_eq!((log.take(), drops.take()), ("innermost, data".into(), DEEP + 1));

    let mut cancelled = rig.spawn(borrower());
    rig.settle();
    cancelled.cancel();
    rig.settle();
    assert_eq!((log.take(), drops.take()), ("innermost, data".into(), DEEP + 1));
    assert!(was_cancelled(&mut cancelled));
}

#[test]
fn run_borrowed_lends_mutable_state() {
    async fn count_down(n: u64, seen: &mut Vec<u64>) {
        sleep(ms(1)).await;
        if n > 0 {
            run_borrowed(count_down(n - 1, seen)).await;
        }
        seen.push(n);
    }
    let seen = finish(async {
        let mut seen = Vec::new();
        count_down(3, &mut seen).await;
        seen
    });
    assert_eq!(seen, [0, 1, 2, 3]);
}

#[test]
fn try_run_borrowed_stops_at_the_stack_limit_that_is_set() {
    async fn sink(depth: &mut usize) -> TooDeep {
        *depth += 1;
        try_run_borrowed(sink(depth)).await.unwrap_or_else(|too_deep| too_deep)
    }
    let [shallow, deep] = [8 << 10, 128 << 10].map(|limit| {
        Rig::with(|builder, _| builder.stack_limit(limit)).finish(async {
            let mut depth = 0;
            sink(&mut depth).await;
            depth
        })
    });
    assert!(shallow > 1 && deep > 4 * shallow, "{shallow} and {deep}");
}
