//! How an actor ends, and what can be seen of it.

use fiberize::actor::{self, AskError, Builder, Event, Exit, Link, Mailbox, Registry, Reply};
use fiberize::inspect::Call;
use fiberize::{Status, checkpoint, current, spawn, yield_now};

use crate::stage::{Stage, boom, job, message, note, runner};
use crate::support::{Log, Rig, Shelf, assert_mentions, finish, hold, ms, on_drop, test, us};

#[test]
fn children_go_then_the_mail_then_the_name_then_the_signals() {
    let (mut rig, log, registry) = (Rig::new(), Log::default(), Registry::new());
    let child = hold(log.guard("child"));
    let actor = Builder::new().spawn_on(&rig.spawner(), async |_: Mailbox<Box<dyn std::any::Any>>| {
        spawn(child).await.detach();
        yield_now().await;
    });
    registry.register_local("n", &actor).unwrap();
    let names =
        |when, (log, registry): (Log, Registry)| log.push(format!("{when} with {} name", registry.entries().len()));
    let (for_mail, for_notice) = ((log.clone(), registry.clone()), (log.clone(), registry));
    actor.send(Box::new(on_drop(move || names("mail", for_mail)))).unwrap();
    let watcher = Builder::new().spawn_on(&rig.spawner(), async move |mut mailbox: Mailbox<()>| {
        mailbox.recv().await;
        names("notice", for_notice);
    });
    watcher.monitor(&actor);
    assert_eq!((rig.settle(), log.take()), (Status::Done, "child, mail with 1 name, notice with 0 name".into()));
    assert_eq!(actor.info().undelivered, 1);
}

#[test]
fn a_link_of_any_exit_passes_on_a_normal_one() {
    let mut stage = Stage::new();
    let [a, b, t] = stage.cast("ABT");
    a.link(&b, Link::AnyExit).unwrap();
    t.link(&b, Link::AnyExit).unwrap();
    stage.quit(&a, Exit::Normal);
    assert_eq!([stage.fates(&[&b, &t]), stage.mail(&t)], ["B=dead(normal); T=alive", "[exit(B,normal)]"]);
}

#[test]
fn a_spawn_linked_to_the_dead_takes_no_step() {
    let mut stage = Stage::new();
    let [dead] = stage.cast("D");
    stage.quit(&dead, Exit::Normal);
    let late = Builder::new().link(&dead, Link::Failure).spawn_on(&stage.rig.spawner(), async |_: Mailbox<()>| boom());
    assert_eq!(stage.rig.finish(late.exited()), Exit::NoActor);
}

#[test]
fn each_kind_of_body_gives_its_reason() {
    async fn endless(_: Mailbox<()>) -> ! {
        loop {
            checkpoint().await;
        }
    }
    let parse = async |_: Mailbox<()>| -> Result<(), Exit> {
        "x".parse::<u8>()?;
        Ok(())
    };
    let mut rig = Rig::new();
    let (failing, endless) =
        (Builder::new().spawn_on(&rig.spawner(), parse), Builder::new().spawn_on(&rig.spawner(), endless));
    drop(endless.guard());
    let reasons = [failing.exited(), endless.exited()].map(|exited| rig.finish(exited));
    assert_eq!(reasons, [Exit::Error("invalid digit found in string".into()), Exit::Killed]);
    assert_eq!(rig.failures.take(), "");
}

#[test]
fn an_error_goes_to_on_failure_only_if_nothing_sees_it() {
    let mut stage = Stage::new();
    let [t] = stage.cast("T");
    let all_options =
        [Builder::new().name("unseen"), Builder::new().monitored_by(&t), Builder::new().link(&t, Link::Failure)];
    for options in all_options {
        options.spawn_on(&stage.rig.spawner(), async |_: Mailbox<()>| boom());
    }
    Builder::new().spawn_on(&stage.rig.spawner(), async |_: Mailbox<()>| Exit::Shutdown);
    stage.rig.settle();
    assert_eq!(stage.rig.failures.take(), "unseen: the fiber failed: error: boom");
}

#[test]
fn a_cancel_of_its_fiber_or_the_drop_of_its_executor_kills_it() {
    let (mut rig, fiber) = (Rig::new(), Shelf::new());
    let shelf = fiber.clone();
    let cancelled = Builder::new().spawn_on(&rig.spawner(), async move |mut mailbox: Mailbox<Reply<()>>| {
        shelf.put(current());
        hold(mailbox.recv().await).await;
    });
    let (mut held, spawner) = (cancelled.ask(|reply| reply), rig.spawner());
    let orphan = Builder::new().spawn_on(&spawner, hold::<Mailbox<Reply<()>>>);
    let mut queued = orphan.ask(|reply| reply);
    rig.settle();
    fiber.take().cancel();
    rig.settle();
    drop(rig);
    let late = Builder::new().spawn_on(&spawner, hold::<Mailbox<()>>);
    assert_eq!([held.try_take(), queued.try_take()], [const { Some(Err(AskError::Dead(Exit::Killed))) }; 2]);
    assert_eq!(late.info().exit, Some(Exit::Killed));
}

#[test]
fn a_dropped_reply_is_no_reply_if_the_actor_lives_on() {
    finish(async {
        let server = runner().await;
        let ignore = |reply: Reply<()>| {
            job(async move |_, _| {
                drop(reply);
                Ok(())
            })
        };
        assert_eq!(server.ask(ignore).await, Err(AskError::NoReply));
        let (ignored, stop, queued) =
            (server.ask(ignore), server.send(job(async |_, _| Err(Exit::Shutdown))), server.ask(note(1)));
        assert_eq!(
            (ignored.await, stop.is_ok(), queued.await),
            (Err(AskError::NoReply), true, Err(AskError::Dead(Exit::Shutdown)))
        );
    });
}

#[test]
fn a_delegate_answers_after_the_asked_actor_has_ended() {
    finish(async {
        let handed_over = Shelf::new();
        for answer in [Some(7), None] {
            let shelf = handed_over.clone();
            let asked = actor::spawn(async move |mut mailbox: Mailbox<Reply<u8>>| {
                shelf.put(message(mailbox.recv().await).delegate())
            });
            let asked = asked.await;
            let promise = asked.ask(|reply| reply);
            asked.exited().await;
            if let Some((answer, reply)) = answer.zip(Some(handed_over.take())) {
                reply.send(answer);
            }
            assert_eq!((promise.producer().id(), promise.await), (asked.id(), answer.ok_or(AskError::NoReply)));
        }
    });
}

#[test]
fn an_actor_with_a_full_mailbox_cannot_hog_the_executor() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let busy = Builder::new().spawn_on(&rig.spawner(), async move |mut mailbox: Mailbox<u32>| {
        while let Event::Message(1..) = mailbox.recv().await {
            clock.advance(us(300));
        }
    });
    for number in (0..100).rev() {
        busy.send(number).unwrap();
    }
    let other = rig.spawn(async {});
    rig.run_for(ms(1));
    assert_eq!((other.is_finished(), rig.worst_overshoot(ms(1))), (true, us(200)));
}

#[test]
fn info_and_a_snapshot_show_an_actor() {
    let mut stage = Stage::new();
    let [t] = stage.cast("T");
    let options = Builder::new().name("picky").link(&t, Link::Failure).monitored_by(&t);
    let picky = options
        .spawn_on(&stage.rig.spawner(), async |mut mailbox: Mailbox<u8>| drop(mailbox.recv_matching(|_| false).await));
    for number in 1..=3 {
        picky.send(number).unwrap();
    }
    stage.rig.settle();

    let (info, snapshot, t) = (picky.info(), stage.rig.snapshot(), vec![(*t.pid).clone()]);
    let (activity, fiber) = (info.activity.unwrap(), &snapshot.fibers[1]);
    assert_eq!((info.links, info.monitored_by, info.monitors, info.exit), (t.clone(), t, vec![], None));
    assert_eq!((activity.is_waiting, activity.queued, activity.reductions), (true, 3, 5));
    assert_eq!((fiber.id, fiber.is_actor, fiber.waits[0].call), (activity.fiber, true, Call::Receive));
    assert_mentions(&snapshot.to_string(), &[r#""picky", an actor: waiting in recv"#, file!()]);
    assert_eq!(picky.to_string(), format!("<0.{}>", picky.id().serial()));
}

#[test]
fn a_look_up_of_the_wrong_type_names_both() {
    let (mut stage, registry) = (Stage::new(), Registry::new());
    let [a] = stage.cast("A");
    registry.register("n", &a).unwrap();
    assert_eq!(registry.lookup::<u32>("n").unwrap_err().to_string(), r#""n" receives `&str`, not `u32`"#);
}

#[test]
fn by_default_a_served_actor_ignores_a_down_and_ends_on_a_trapped_signal() {
    struct Plain;

    impl actor::Actor for Plain {
        type Message = (actor::AnyPid, Reply<()>);

        async fn handle(&mut self, (other, reply): Self::Message, cx: &mut actor::Context<Self>) -> Result<(), Exit> {
            cx.pid().monitor(&other);
            cx.demonitor(&cx.pid().monitor(&other)).await;
            reply.send(());
            Ok(())
        }
    }

    finish(async {
        let plain = Builder::new().trap_exits().spawn(|mailbox| actor::serve(Plain, mailbox)).await;
        let gone = actor::spawn(async |_: Mailbox<()>| {}).await;
        gone.exited().await;
        for _ in 0..2 {
            assert_eq!(plain.ask(|reply| (gone.clone().into(), reply)).await, Ok(()));
        }
        gone.signal(&plain, Exit::Shutdown);
        assert_eq!(plain.exited().await, Exit::Shutdown);
        assert_eq!(gone.send(()).unwrap_err().to_string(), "the actor has ended");
    });
}

#[test]
fn a_selective_receive_leaves_signals_in_their_order() {
    let body = async |mut mailbox: Mailbox<u8>| {
        let (me, gone) = (mailbox.pid(), actor::spawn(async |_: Mailbox<u8>| {}).await);
        gone.exited().await;
        mailbox.trap_exits(true);
        me.monitor(&gone);
        gone.signal(&me, Exit::Shutdown);
        me.send(gone.send(7).unwrap_err().into_message()).unwrap();
        assert_eq!(message(mailbox.recv_matching(|event| matches!(event, Event::Message(_))).await), 7);
        assert!(matches!([mailbox.recv().await, mailbox.recv().await], [Event::Down(_), Event::Exit(_)]));
    };
    assert_eq!(finish(async move { actor::spawn(body).await.exited().await }), Exit::Normal);
}
