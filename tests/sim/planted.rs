//! Each kind of fault is found, explained and replayed.

use std::cell::Cell;
use std::rc::Rc;

use fiberize::actor::{self, Event, Exit, Mailbox};
use fiberize::sim::{Failure, FailureKind, Sim, Verdict};
use fiberize::sync::Semaphore;
use fiberize::{Builder, Fiber, checkpoint, current, park, spawn, yield_now};

use crate::support::{Log, assert_mentions, test, with};

/// Checks that round robin misses it, that both searches find a short run of it, and that those replay.
fn found<V: Verdict>(kind: FailureKind, program: impl AsyncFn() -> V + Copy + 'static) -> Failure {
    crate::support::finish(async move { program().await });
    let [_, failure] = [Sim::seeds(0..200), Sim::exhaustive(2)].map(|sim| {
        let failure = sim.try_check(program).unwrap_err();
        let again = Sim::replay(failure.schedule.to_string().parse().unwrap()).try_check(program).unwrap_err();
        assert_eq!((again.kind, &again.message, &again.last_events), (kind, &failure.message, &failure.last_events));
        assert!(failure.schedule.to_string().split(',').count() <= 3, "{failure}");
        failure
    });
    failure
}

#[test]
fn a_lost_wake_up() {
    let failure = found(FailureKind::Deadlock, async || {
        let (is_ready, sleeper) = (Rc::new(Cell::new(false)), Rc::new(Cell::new(None::<Fiber>)));
        let signal = with!(is_ready, sleeper => is_ready.set(true); sleeper.take().inspect(Fiber::unpark););
        spawn(signal).await.detach();
        if !is_ready.get() {
            checkpoint().await;
            sleeper.set(Some(current()));
            park().await;
        }
    });
    assert_mentions(&failure.to_string(), &[r#""root": Waiting, in park"#, file!(), "FIBERIZE_REPLAY="]);
}

#[test]
fn a_lock_order_deadlock() {
    let failure = found(FailureKind::Deadlock, async || {
        let both = async |first: Semaphore, second: Semaphore| drop((first.acquire().await, second.acquire().await));
        let (a, b) = (Semaphore::new(1), Semaphore::new(1));
        let left = Builder::new().name("left").spawn(both(a.clone(), b.clone())).await;
        Builder::new().name("right").spawn(both(b, a)).await.detach();
        left.await.unwrap();
    });
    assert_mentions(
        &failure.message,
        &[r#"in join of fiber 2 "left""#, r#""left": Waiting, in acquire"#, r#""right": Waiting, in acquire"#],
    );
}

#[test]
fn an_ordering_bug() {
    let failure = found(FailureKind::Root, async || {
        let log = Log::default();
        let handles = [spawn(with!(log => log.push("open"))).await, spawn(with!(log => log.push("write"))).await];
        for handle in handles {
            handle.await.unwrap();
        }
        Some(log.take()).filter(|order| order != "open, write").map_or(Ok(()), Err)
    });
    assert_eq!(failure.message, "write, open");
}

#[test]
fn an_unobserved_failure() {
    let failure = Sim::seeds(0..20).try_check(async || {
        actor::Builder::new().name("worker").spawn(async |_: Mailbox<()>| Exit::Error("boom".into())).await;
        fiberize::time::sleep(crate::support::ms(1)).await;
    });
    let failure = failure.unwrap_err();
    assert!(failure.kind == FailureKind::Unobserved && failure.seed == Some(0));
    assert_mentions(&failure.message, &["worker", "boom"]);
}

#[test]
fn a_livelock() {
    let spin = async || {
        while current().name().is_some() {
            yield_now().await;
        }
    };
    assert_eq!(Sim::exhaustive(1).step_limit(100).try_check(spin).unwrap_err().kind, FailureKind::Livelock);
}

#[test]
fn a_transfer_that_is_not_safe_to_cancel_or_kill() {
    let transfer = async |accounts: Rc<[Cell<i32>; 2]>| {
        accounts[0].set(0);
        checkpoint().await;
        accounts[1].set(10);
    };
    for is_an_actor in [false, true] {
        let program = async move || {
            let accounts = Rc::new([10, 0].map(Cell::new));
            let work = transfer(accounts.clone());
            if is_an_actor {
                let body = async |mut mailbox: Mailbox<()>| {
                    drop::<Option<Event<()>>>(crate::support::after(work, mailbox.try_recv()).await)
                };
                actor::Builder::new().name("clerk").spawn(body).await.exited().await;
            } else {
                _ = Builder::new().name("clerk").spawn(work).await.await;
            }
            if accounts[0].get() + accounts[1].get() == 10 { Ok(()) } else { Err("money was lost") }
        };
        assert!(Sim::exhaustive(2).check(program).is_exhaustive);
        for sim in [Sim::seeds(0..1), Sim::exhaustive(0)] {
            let failure = sim.cancel_at_every_step("clerk").try_check(program).unwrap_err();
            assert_mentions(&failure.to_string(), &["money was lost", r#""clerk" is cancelled"#]);
        }
    }
}
