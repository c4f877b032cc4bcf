//! What supervisors do beyond Erlang's scenarios.

use std::error::Error;

use fiberize::actor::{
    AskError, Child, ChildError, ChildStatus, Event, Exit, Mailbox, Refusal, Reply, Restart, SendError, Strategy,
    Supervisor,
};
use fiberize::time::sleep;
use fiberize::{Status, spawn, yield_now};

use crate::stage::{boom, message};
use crate::support::{Log, Rig, Tally, assert_mentions, hold, ms, test};

/// It ends with the first reason that it is sent.
fn obedient(name: &str, starts: &Tally) -> Child<Exit> {
    let starts = starts.clone();
    Child::new(name, async move |mut mailbox: Mailbox<Exit>| {
        starts.add();
        message(mailbox.recv().await)
    })
}

fn one_for_one() -> Supervisor {
    Supervisor::new(Strategy::OneForOne)
}

#[test]
fn an_address_reaches_the_replacement_and_queued_mail_is_reported() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let (child, seen) = (obedient("a", &Tally::default()).restart_policy(Restart::Transient), log.clone());
    let address = child.address();
    assert!(matches!(address.send(boom()), Err(SendError::Dead(_))));
    let plan =
        one_for_one().child(child).on_exit(move |name, info| seen.push(format!("{name} left {}", info.undelivered)));
    let supervisor = rig.finish(plan.start()).unwrap();
    for (reasons, report) in [(vec![boom(); 3], "a left 2"), (vec![Exit::Normal], "a left 0")] {
        for reason in reasons {
            address.send(reason).unwrap();
        }
        rig.settle();
        assert_eq!(log.take(), report);
    }
    assert_eq!(rig.finish(supervisor.children()), Ok(vec![("a".into(), ChildStatus::Stopped)]));
}

#[test]
fn a_replacement_starts_only_after_its_predecessors_clean_up() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let seen = log.clone();
    let child = Child::new("a", async move |mut mailbox: Mailbox<Box<dyn std::any::Any>>| {
        seen.push("start");
        spawn(hold(seen.guard("child dropped"))).await.detach();
        mailbox.recv().await;
        boom()
    });
    let address = child.address();
    rig.finish(one_for_one().child(child).start()).unwrap();
    address.send(Box::new(())).unwrap();
    for _ in 0..1000 {
        address.send(Box::new(())).unwrap();
    }
    address.send(Box::new(log.guard("mail dropped"))).unwrap();
    rig.settle();
    assert_eq!(log.take(), "start, child dropped, mail dropped, start");
}

#[test]
fn back_off_doubles_up_to_its_limit_and_is_forgotten_after_the_period() {
    let mut rig = Rig::new();
    let child = obedient("a", &Tally::default());
    let address = child.address();
    rig.finish(one_for_one().intensity(9, ms(1000)).backoff(ms(10), ms(30)).child(child).start()).unwrap();
    let delays = [0, 0, 0, 0, 1000].map(|pause| {
        rig.clock.advance(ms(pause));
        let crashed = rig.clock.now();
        address.send(boom()).unwrap();
        rig.play_out();
        rig.clock.now() - crashed
    });
    assert_eq!(delays, [10, 20, 30, 30, 10].map(ms));
}

#[test]
fn a_child_terminated_during_back_off_never_returns() {
    let (mut rig, starts) = (Rig::new(), Tally::default());
    let child = obedient("a", &starts);
    let address = child.address();
    let supervisor = rig.finish(one_for_one().backoff(ms(10), ms(10)).child(child).start()).unwrap();
    address.send(boom()).unwrap();
    rig.settle();
    let (listed, terminated) = (supervisor.children(), supervisor.terminate("a"));
    assert_eq!((rig.finish(listed).unwrap()[0].1.clone(), rig.finish(terminated)), (ChildStatus::Restarting, Ok(())));
    assert_eq!(starts.get(), 1);
}

#[test]
fn a_restart_that_keeps_failing_ends_the_supervisor_and_is_reported() {
    let (mut rig, starts) = (Rig::new(), Tally::default());
    let count = starts.clone();
    let flaky = Child::new("flaky", async move |_: Mailbox<()>| {
        count.add();
        if count.get() == 1 {
            sleep(ms(1)).await;
        }
        boom()
    });
    let supervisor = rig.finish(one_for_one().child(flaky).start()).unwrap();
    assert_eq!((starts.get(), supervisor.pid().unwrap().info().exit), (4, Some(Exit::Shutdown)));
    assert_mentions(&rig.failures.take(), &["gave up", "flaky", "boom"]);
}

#[test]
fn a_supervisor_hears_orders_between_failed_restarts() {
    let (mut rig, starts) = (Rig::new(), Tally::default());
    let count = starts.clone();
    let flaky = Child::new("flaky", async move |_: Mailbox<()>| {
        count.add();
        if count.get() == 1 {
            yield_now().await;
        }
        boom()
    });
    let ended = rig.finish(async {
        let supervisor = one_for_one().intensity(usize::MAX, ms(1)).child(flaky).start().await.unwrap();
        for _ in 0..100 {
            yield_now().await;
        }
        supervisor.shutdown().await
    });
    assert!(ended == Exit::Shutdown && starts.get() > 3);
}

#[test]
fn two_children_cannot_share_a_name() {
    let plan = one_for_one().child(obedient("a", &Tally::default())).child(obedient("a", &Tally::default()));
    let mut rig = Rig::new();
    assert_mentions(&rig.finish(plan.start()).unwrap_err().to_string(), &["\"a\"", "another child has that name"]);
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn no_descendant_survives_a_middle_supervisor_killed_at_any_step_of_a_shutdown() {
    let stubborn = |name| {
        let body = async |mut mailbox: Mailbox<()>| {
            mailbox.trap_exits(true);
            while !matches!(mailbox.recv().await, Event::Exit(_)) {}
            yield_now().await;
            hold(()).await;
        };
        Child::new(name, body).shutdown_limit(ms(5))
    };
    for steps in 0.. {
        let mut rig = Rig::new();
        let bottom = one_for_one().child(stubborn("x")).child(stubborn("y")).into_child("bottom");
        let middle = one_for_one().child(stubborn("z")).child(bottom).into_child("middle");
        let victim = middle.handle();
        let top = rig.finish(one_for_one().child(middle).start()).unwrap();
        let ended = top.shutdown();
        for _ in 0..steps {
            rig.step();
            rig.clock.advance(ms(1));
        }
        let had_ended = !victim.pid().unwrap().is_alive();
        victim.pid().unwrap().kill();
        assert_eq!((rig.finish(ended), rig.fiber_count(), rig.failures.take()), (Exit::Shutdown, 0, String::new()));
        if had_ended {
            return assert!(steps > 20);
        }
    }
}

#[test]
fn a_child_that_waits_for_its_restart_can_only_be_terminated() {
    let (mut rig, child) = (Rig::new(), obedient("a", &Tally::default()));
    let address = child.address();
    let supervisor = rig.finish(one_for_one().backoff(ms(10), ms(10)).child(child).start()).unwrap();
    address.send(boom()).unwrap();
    rig.settle();
    let refused = rig.finish(supervisor.delete("a")).unwrap_err();
    assert_mentions(&refused.to_string(), &["about to be restarted", "terminate it first"]);
}

#[test]
fn an_address_can_wait_for_room() {
    let mut rig = Rig::new();
    let slow = Child::new("slow", async |mut mailbox: Mailbox<Option<Reply<u8>>>| {
        while let Event::Message(request) = mailbox.recv().await {
            sleep(ms(1)).await;
            if let Some(reply) = request {
                reply.send(7);
            }
        }
    });
    let address = slow.address();
    rig.finish(async move {
        assert_eq!(address.ask_wait(Some).await, Err(AskError::Dead(Exit::NoActor)));
        assert!(matches!(address.send_wait(None).await, Err(SendError::Dead(None))));
        let _supervisor = one_for_one().child(slow.options(|options| options.capacity(1))).start().await.unwrap();
        address.send(None).unwrap();
        assert!(matches!(address.send(None), Err(SendError::Full(_))));
        address.send_wait(None).await.unwrap();
        assert_eq!(address.ask_wait(Some).await, Ok(7));
    });
}

#[test]
fn an_error_names_its_source() {
    let error = ChildError::Unreachable(AskError::Refused(Refusal::TooLarge));
    let ask_error = error.source().unwrap();
    assert_eq!(ask_error.source().unwrap().downcast_ref(), Some(&Refusal::TooLarge));
    assert!(SendError::Refused((), Refusal::TooDeep).source().is_some() && AskError::Full.source().is_none());
}
