//! When a replacement starts, and when a supervisor gives up.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use fiberize::actor::Strategy::{OneForAll, OneForOne, RestForOne};
use fiberize::actor::{Child, ChildStatus, DynamicSupervisor, Exit, Mailbox, Registry, Restart, Supervisor};
use fiberize::time::{now, sleep};
use fiberize::{Instant, yield_now};

use crate::stage::{boom, idle, secs};
use crate::support::{Rig, finish, ms, test};

/// A child that takes the name "store", and never reads its mail.
fn store(registry: &Registry) -> Child<()> {
    let registry = registry.clone();
    Child::new("store", async move |mailbox: Mailbox<()>| -> Result<(), Exit> {
        registry.register("store", &mailbox.pid())?;
        pending().await
    })
}

#[test]
fn nothing_hears_of_a_killed_supervisors_end_until_its_whole_subtree_has_let_go() {
    for depth in 0..3 {
        let (mut rig, registry) = (Rig::new(), Registry::new());
        let mut plan = Supervisor::new(OneForOne).child(store(&registry));
        for _ in 0..depth {
            plan = Supervisor::new(OneForOne).child(plan.into_child("nested"));
        }
        let nested = plan.into_child("killed");
        let inner = nested.handle();
        let root = rig.finish(Supervisor::new(OneForOne).intensity(1, secs(5)).child(nested).start()).unwrap();
        let old = registry.lookup::<()>("store").unwrap();
        for _ in 0..5000 {
            old.send(()).unwrap();
        }
        inner.pid().unwrap().kill();
        rig.play_out();
        assert!(root.pid().unwrap().is_alive());
        assert_ne!(registry.lookup::<()>("store").unwrap(), old);
    }
}

#[test]
fn nor_of_a_killed_dynamic_supervisors() {
    finish(async {
        let registry = Registry::new();
        let names = registry.clone();
        let supervisor = DynamicSupervisor::new(move |()| store(&names)).start().await.unwrap();
        let child = supervisor.start_child(()).await.unwrap().unwrap();
        for _ in 0..5000 {
            child.send(()).unwrap();
        }
        supervisor.pid().unwrap().kill();
        assert_eq!(supervisor.pid().unwrap().exited().await, Exit::Killed);
        assert!(registry.entries().is_empty());
    });
}

/// A child that fails after `life`, and the times of its starts.
fn crasher(name: &str, life: Duration) -> (Child<()>, Rc<RefCell<Vec<Instant>>>) {
    let starts = Rc::<RefCell<Vec<_>>>::default();
    let noted = starts.clone();
    let body = async move |_: Mailbox<()>| {
        noted.borrow_mut().push(now());
        yield_now().await;
        sleep(life).await;
        boom()
    };
    (Child::new(name, body), starts)
}

#[test]
fn back_off_doubles_past_the_period_until_the_supervisor_gives_up() {
    for strategy in [OneForOne, OneForAll, RestForOne] {
        finish(async move {
            let (child, starts) = crasher("crasher", Duration::ZERO);
            let plan = Supervisor::new(strategy).intensity(8, secs(5)).backoff(secs(1), secs(60)).child(child);
            assert_eq!(plan.start().await.unwrap().pid().unwrap().exited().await, Exit::Shutdown);
            let delays: Vec<_> = starts.borrow().windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect();
            assert_eq!(delays, [1, 2, 4, 8, 16, 32, 60, 60]);
        });
    }
}

#[test]
fn a_child_whose_restarts_fail_slowly_makes_it_give_up() {
    finish(async {
        let first = Rc::new(RefCell::new(Some(())));
        let slow_to_fail = async move |mailbox: Mailbox<()>| {
            if first.take().is_some() {
                yield_now().await;
                return boom();
            }
            fiberize::actor::serve(SlowToFail, mailbox).await
        };
        let supervisor = Supervisor::new(OneForOne).child(Child::new("slow", slow_to_fail)).start().await.unwrap();
        assert_eq!(supervisor.pid().unwrap().exited().await, Exit::Shutdown);
    });

    struct SlowToFail;

    impl fiberize::actor::Actor for SlowToFail {
        type Message = ();

        async fn started(&mut self, _: &mut fiberize::actor::Context<Self>) -> Result<(), Exit> {
            sleep(secs(30)).await;
            Err(boom())
        }

        async fn handle(&mut self, (): (), _: &mut fiberize::actor::Context<Self>) -> Result<(), Exit> {
            Ok(())
        }
    }
}

#[test]
fn a_child_that_stays_up_for_the_period_is_forgiven_while_another_backs_off() {
    finish(async {
        let (one, starts) = crasher("one", secs(6));
        let (other, _) = crasher("other", secs(7));
        let plan = Supervisor::new(OneForOne).intensity(2, secs(5)).backoff(secs(20), secs(20));
        let supervisor = plan.child(one).child(other).start().await.unwrap();
        sleep(secs(1000)).await;
        assert_eq!((supervisor.shutdown().await, starts.borrow().len()), (Exit::Shutdown, 39));
    });
}

#[test]
fn a_child_that_declines_to_start_is_no_failure() {
    let mut rig = Rig::new();
    let declining = |name| Child::new(name, async |_: Mailbox<()>| Exit::Ignore);
    let kept = declining("kept");
    let address = kept.address();
    let plan = Supervisor::new(OneForOne).child(kept).child(declining("gone").restart_policy(Restart::Temporary));
    let supervisor = rig.finish(plan.child(Child::new("idle", idle)).start()).unwrap();
    let children = rig.finish(supervisor.children()).unwrap();
    assert!(matches!(&children[..], [(kept, ChildStatus::Stopped), (_, ChildStatus::Running(_))] if kept == "kept"));
    assert_eq!(address.pid().unwrap().info().exit, Some(Exit::Normal));
    assert_eq!(rig.finish(supervisor.restart("kept")), Ok(()));
    assert_eq!(rig.failures.take(), "");
}

#[test]
fn terminating_a_child_that_waits_for_a_restart_does_not_strand_the_rest_of_its_group() {
    finish(async {
        let (first, last) = (Child::new("first", idle), Child::new("last", idle));
        let (killed, waiting) = (first.address(), last.address());
        let plan = Supervisor::new(RestForOne).backoff(secs(1), secs(1)).child(first).child(last);
        let supervisor = plan.start().await.unwrap();
        killed.pid().unwrap().kill();
        sleep(ms(1)).await;
        supervisor.terminate("first").await.unwrap();
        assert!(waiting.ready().await.is_ok() && !killed.pid().unwrap().is_alive());
    });
}
