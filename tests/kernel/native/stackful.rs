//! Another crate's stackful coroutines can be suspended inside a slice or a loan, and so end those in any order.

use std::cell::RefCell;
use std::rc::Rc;

use corosensei::Coroutine;
use fiberize::host::{lend, with};
use fiberize::time::{self, sleep};
use fiberize::{Clock, Executor, Instant, Status, block_on, checkpoint, current, spawn, yield_now};

use crate::support::{DEEP, Rig, Tally, assert_mentions, fib, ms, panic_of, result, under};

type Script = Coroutine<(), (), ()>;

#[test]
fn each_loan_ends_when_its_own_lend_returns() {
    let mut script = Script::new(|yielder, ()| lend(&mut 1_u32, || yielder.suspend(())));
    let lent = || (with(|number: &mut u32| *number), with(|text: &mut String| text.clone()));
    lend(&mut String::from("world"), || {
        script.resume(());
        assert_eq!(lent(), (Some(1), Some("world".into())));
    });
    assert_eq!(lent(), (Some(1), None));
    lend(&mut String::from("later"), || {
        script.resume(());
        assert_eq!(lent(), (None, Some("later".into())));
    });
    assert_eq!(lent(), (None, None));
}

#[test]
fn a_loan_that_is_still_borrowed_on_another_stack_ends_the_process() {
    if std::env::var_os("SUSPEND_INSIDE_WITH").is_some() {
        let mut script = Script::new(|yielder, ()| _ = with(|_: &mut u32| yielder.suspend(())));
        lend(&mut 1_u32, || script.resume(()));
        return;
    }
    let mut this_test = std::process::Command::new(std::env::current_exe().unwrap());
    let run = this_test.arg("a_loan_that_is_still_borrowed").env("SUSPEND_INSIDE_WITH", "1").output().unwrap();
    assert!(!run.status.success());
    assert_mentions(&String::from_utf8_lossy(&run.stderr), &["suspended inside `host::with`"]);
}

#[test]
fn an_executor_goes_on_while_a_slice_of_another_is_suspended_inside_it() {
    let inner_sum = Rc::new(RefCell::new(0));
    let sum = inner_sum.clone();
    let script = Rc::new(RefCell::new(Script::new(move |yielder, ()| {
        block_on(async {
            yielder.suspend(());
            futures_lite::future::yield_now().await;
            *sum.borrow_mut() = spawn(under(DEEP, fib(10))).await.await.unwrap();
        });
    })));
    let mut rig = Rig::new();
    let resumer = script.clone();
    rig.spawn(async move { _ = resumer.borrow_mut().resume(()) }).detach();
    let mut bystander = rig.spawn(async { (spawn(under(DEEP, fib(10))).await.await.unwrap(), current()) });
    assert_eq!(rig.settle(), Status::Done);
    assert_eq!(result(&mut bystander), (55, bystander.fiber()));
    drop((rig, bystander));

    assert_mentions(&panic_of(time::now), &["outside a fiber"]);
    script.borrow_mut().resume(());
    assert_eq!(*inner_sum.borrow(), 55);
    assert_mentions(&panic_of(time::now), &["outside a fiber"]);
}

#[test]
fn an_executor_outlives_a_call_of_its_clock_during_which_its_slice_ends() {
    thread_local!(static SCRIPT: RefCell<Option<Script>> = const { RefCell::new(None) });

    struct Resuming(Tally);

    impl Clock for Resuming {
        fn now(&self) -> Instant {
            if let Some(mut script) = SCRIPT.take() {
                script.resume(());
                assert!(script.done());
            }
            assert_eq!(self.0.get(), 0, "the clock has been dropped");
            Instant::now()
        }
    }

    impl Drop for Resuming {
        fn drop(&mut self) {
            self.0.add();
        }
    }

    let drops = Tally::default();
    let clock = Resuming(drops.clone());
    let mut script = Script::new(move |yielder, ()| {
        Executor::builder().clock(clock).build().block_on(async { (yielder.suspend(()), checkpoint().await) });
    });
    script.resume(());
    SCRIPT.set(Some(script));
    // The suspended slice is still the thread's latest, so this reads its clock.
    drop(sleep(ms(1)));
    assert_eq!(drops.get(), 1);
}

#[test]
fn coroutines_that_each_run_an_executor_can_take_turns_in_any_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let finished = Tally::default();
    let script = |_| {
        let finished = finished.clone();
        Script::new(move |yielder, ()| {
            block_on(async {
                for _ in 0..20 {
                    let child = spawn(fib(5)).await;
                    yielder.suspend(());
                    yield_now().await;
                    assert_eq!(child.await.unwrap(), 5);
                }
            });
            finished.add();
        })
    };
    let mut scripts: Vec<_> = (0..8).map(script).collect();
    while !scripts.is_empty() {
        let chosen = random.usize(..scripts.len());
        scripts[chosen].resume(());
        scripts.retain(|script| !script.done());
    }
    assert_eq!(finished.get(), 8);
}
