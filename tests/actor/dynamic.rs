//! The supervisor for many like children.

use std::time::Duration;

use fiberize::actor::{
    Actor, Child, ChildError, Context, DynamicSupervisor, Exit, Mailbox, Restart, Strategy, Supervisor, serve,
};
use fiberize::time::{now, sleep};
use futures_util::future::join_all;

use crate::stage::{boom, idle, secs};
use crate::support::{Rig, assert_mentions, finish, ms, test};

/// Takes so long to start and to stop, and ends with what it is sent.
struct Slow(Duration);

impl Actor for Slow {
    type Message = Exit;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Exit> {
        sleep(self.0).await;
        Ok(())
    }

    async fn handle(&mut self, reason: Exit, _: &mut Context<Self>) -> Result<(), Exit> {
        Err(reason)
    }

    async fn stopping(&mut self, _: &Exit, _: &mut Context<Self>) {
        sleep(self.0).await;
    }
}

fn slow_children(policy: Restart) -> DynamicSupervisor<Duration, Exit> {
    DynamicSupervisor::new(move |span| {
        Child::new("slow", move |mailbox| serve(Slow(span), mailbox)).restart_policy(policy)
    })
}

#[test]
fn children_start_and_stop_side_by_side() {
    let mut rig = Rig::new();
    rig.finish(async {
        let (supervisor, began) = (slow_children(Restart::Permanent).start().await.unwrap(), now());
        let _stuck = supervisor.start_child(secs(3600));
        let children = join_all((0..100).map(|_| supervisor.start_child(secs(1)))).await;
        assert_eq!((now() - began, supervisor.children().await.unwrap().len()), (secs(1), 101));
        // The stuck child is killed at its limit, and the others stop meanwhile.
        assert_eq!((supervisor.shutdown().await, now() - began), (Exit::Shutdown, secs(1 + 5)));
        assert!(
            children
                .into_iter()
                .all(|child| child.unwrap().unwrap().pid().unwrap().info().exit == Some(Exit::Shutdown))
        );
    });
    assert_eq!((rig.executor.fiber_count(), rig.failures.take()), (0, String::new()));
}

#[test]
fn each_is_restarted_by_its_policy_and_forgotten_when_it_ends_for_good() {
    for (policy, reason, is_restarted) in [
        (Restart::Permanent, Exit::Normal, true),
        (Restart::Transient, boom(), true),
        (Restart::Transient, Exit::Normal, false),
        (Restart::Temporary, boom(), false),
    ] {
        finish(async move {
            let supervisor = slow_children(policy).backoff(secs(1), secs(1)).start().await.unwrap();
            let child = supervisor.start_child(ms(1)).await.unwrap().unwrap();
            child.send(reason).unwrap();
            child.pid().unwrap().exited().await;
            assert_eq!(child.ready().await.is_ok(), is_restarted);
            assert_eq!(supervisor.children().await.unwrap().contains(&child), is_restarted);
            assert_eq!(supervisor.terminate(&child).await.err(), (!is_restarted).then_some(ChildError::NotFound));
            assert!(child.ready().await.is_err() && supervisor.children().await.unwrap().is_empty());
        });
    }
}

#[test]
fn a_start_can_be_declined_fail_or_be_refused_and_takes_no_place_then() {
    finish(async {
        let make = |reason: Option<Exit>| {
            Child::once("picky", async move |mailbox: Mailbox<()>| match reason {
                Some(reason) => reason,
                None => (idle(mailbox).await, Exit::Normal).1,
            })
        };
        let supervisor = DynamicSupervisor::new(make).max_children(1).start().await.unwrap();
        assert_eq!(supervisor.start_child(Some(Exit::Ignore)).await, Ok(None));
        assert!(
            matches!(supervisor.start_child(Some(boom())).await, Err(ChildError::Start(error)) if error.reason == boom())
        );
        assert!(supervisor.start_child(None).await.unwrap().is_some());
        assert_eq!(supervisor.start_child(None).await, Err(ChildError::AtCapacity));
    });
}

#[test]
fn too_many_restarts_stop_all_and_its_own_supervisor_starts_it_empty() {
    finish(async {
        let nested = slow_children(Restart::Permanent).intensity(0, secs(5)).into_child("many");
        let many = nested.handle();
        let _root = Supervisor::new(Strategy::OneForOne).child(nested).start().await.unwrap();
        let (old, bystander) = (many.pid().unwrap(), many.start_child(ms(1)).await.unwrap().unwrap());
        many.start_child(ms(1)).await.unwrap().unwrap().send(boom()).unwrap();
        assert_eq!(old.exited().await, Exit::Shutdown);
        assert_eq!(bystander.pid().unwrap().info().exit, Some(Exit::Shutdown));
        sleep(ms(1)).await;
        assert_eq!(many.children().await, Ok(Vec::new()));
    });
}

#[test]
fn giving_up_unseen_is_reported() {
    let mut rig = Rig::new();
    let supervisor = rig.finish(slow_children(Restart::Permanent).intensity(0, secs(5)).start()).unwrap();
    rig.finish(supervisor.start_child(ms(1))).unwrap().unwrap().send(boom()).unwrap();
    rig.play_out();
    assert_mentions(&rig.failures.take(), &["gave up", "slow", "boom"]);
}
