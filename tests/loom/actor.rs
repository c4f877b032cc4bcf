use fiberize::actor::{self, AskError, Builder, Event, Exit, Link, Mailbox, Pid, Reply};
use fiberize::{Executor, block_on};

use crate::{Count, Data, model, spawn};

async fn idle<M>(_: Mailbox<M>) {
    std::future::pending().await
}

#[test]
fn a_remote_send_races_the_receiver_going_to_sleep() {
    model(|| {
        let receive = async |mut mailbox: Mailbox<u8>| {
            let (me, data) = (mailbox.pid(), Data::default());
            let written = data.clone();
            spawn(move || {
                me.send(1).unwrap();
                written.write(1);
                me.send(2).unwrap();
            });
            assert!(matches!((mailbox.recv().await, mailbox.recv().await), (Event::Message(1), Event::Message(2))));
            assert_eq!(data.read(), 1);
        };
        assert_eq!(block_on(async { actor::spawn(receive).await.exited().await }), Exit::Normal);
    });
}

#[test]
fn a_local_send_queues_behind_a_remote_one_that_it_follows() {
    model(|| {
        let receive = async |mut mailbox: Mailbox<u8>| {
            let (me, (sent, after_the_send)) = (mailbox.pid(), loom::sync::mpsc::channel());
            spawn(move || sent.send(me.send(1)).unwrap());
            after_the_send.recv().unwrap().unwrap();
            mailbox.pid().send(2).unwrap();
            assert!(matches!(mailbox.recv().await, Event::Message(1)));
        };
        assert_eq!(block_on(async { actor::spawn(receive).await.exited().await }), Exit::Normal);
    });
}

#[test]
fn an_ask_races_the_exit_and_its_message_is_dropped_once() {
    model(|| {
        let (mut executor, drops) = (Executor::new(), Count::default());
        let actor = Builder::new().spawn_on(&executor.spawner(), async |_: Mailbox<(Reply<()>, Box<dyn Send>)>| {});
        let (asked, guard) = (actor.clone(), drops.guard());
        let asker = spawn(move || loom::future::block_on(asked.ask(|reply| (reply, Box::new(guard)))));
        executor.block_on(actor.exited());
        assert!(matches!(asker.join().unwrap(), Err(AskError::Dead(Exit::Normal | Exit::NoActor))));
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn a_waiting_sender_races_the_receiver_and_then_its_exit() {
    model(|| {
        let mut executor = Executor::new();
        let take_one = async |mut mailbox: Mailbox<u8>| drop(mailbox.recv().await);
        let actor = Builder::new().capacity(1).spawn_on(&executor.spawner(), take_one);
        actor.send(0).unwrap();
        let pid = actor.clone();
        let sender = spawn(move || [1, 2].map(|number| loom::future::block_on(pid.send_wait(number)).is_ok()));
        executor.block_on(actor.exited());
        let [first, second] = sender.join().unwrap();
        assert_eq!((actor.info().undelivered, second), (first.into(), false));
    });
}

/// How many notices a watcher has, once `tie` on another thread has raced with its target's exit.
fn notices_after(tie: fn(&Pid<()>, &Pid<()>)) -> usize {
    let mut executor = Executor::new();
    let watcher = Builder::new().trap_exits().spawn_on(&executor.spawner(), idle);
    let target = Builder::new().spawn_on(&executor.spawner(), async |_| Exit::Shutdown);
    let pair = (watcher.clone(), target.clone());
    let tier = spawn(move || tie(&pair.0, &pair.1));
    executor.block_on(target.exited());
    tier.join().unwrap();
    let info = watcher.info();
    assert!(info.links.is_empty() && info.monitors.is_empty());
    info.activity.unwrap().queued
}

#[test]
fn a_link_races_the_exit_and_gives_exactly_one_notice() {
    model(|| assert_eq!(notices_after(|watcher, target| watcher.link(target, Link::Failure).unwrap()), 1));
}

#[test]
fn a_monitor_races_the_exit_and_gives_exactly_one_notice() {
    model(|| assert_eq!(notices_after(|watcher, target| _ = watcher.monitor(target)), 1));
}

#[test]
fn a_demonitor_races_the_exit_and_leaves_nothing_behind() {
    model(|| assert!(notices_after(|watcher, target| watcher.demonitor(&watcher.monitor(target))) <= 1));
}

#[test]
fn a_kill_races_a_remote_start() {
    model(|| {
        let mut executor = Executor::new();
        let actor = Builder::new().spawn_via(&executor.send_spawner(), idle::<()>);
        let victim = actor.clone();
        spawn(move || victim.kill());
        assert_eq!(executor.block_on(actor.exited()), Exit::Killed);
    });
}

#[test]
fn an_orderly_signal_races_the_first_turn_of_a_body_that_may_serve() {
    struct Tidy(Count);

    impl actor::Actor for Tidy {
        type Message = ();

        async fn handle(&mut self, (): (), _: &mut actor::Context<Self>) -> Result<(), Exit> {
            Ok(())
        }

        async fn stopping(&mut self, _: &Exit, _: &mut actor::Context<Self>) {
            self.0.add();
        }
    }

    for serves in [true, false] {
        crate::model_with(2, move || {
            let (mut executor, stops) = (Executor::new(), Count::default());
            let tidy = Tidy(stops.clone());
            let actor = Builder::new().spawn_on(&executor.spawner(), async move |mailbox| {
                if serves { actor::serve(tidy, mailbox).await } else { std::future::pending().await }
            });
            let signalled = actor.clone();
            spawn(move || signalled.signal(&signalled, Exit::Shutdown));
            assert_eq!(executor.block_on(actor.exited()), Exit::Shutdown);
            assert_eq!(stops.get(), serves.into());
        });
    }
}

#[test]
fn of_two_actors_that_ask_each_other_at_once_at_least_one_is_told_and_neither_hangs() {
    fn side(
        deadlocks: Count,
        give: loom::sync::mpsc::Sender<Pid<Reply<()>>>,
        peer: loom::sync::mpsc::Receiver<Pid<Reply<()>>>,
    ) {
        let ask_then_answer = async move |mut mailbox: Mailbox<Reply<()>>| {
            give.send(mailbox.pid()).unwrap();
            match peer.recv().unwrap().ask(|reply| reply).await {
                Err(AskError::Deadlock(cycle)) if cycle.len() == 2 => deadlocks.add(),
                answer => answer.unwrap(),
            }
            let Event::Message(reply) = mailbox.recv().await else { unreachable!() };
            reply.send(());
        };
        assert_eq!(block_on(async { actor::spawn(ask_then_answer).await.exited().await }), Exit::Normal);
    }
    crate::model_with(2, || {
        let (deadlocks, one, other) = (Count::default(), loom::sync::mpsc::channel(), loom::sync::mpsc::channel());
        let count = deadlocks.clone();
        let thread = spawn(move || side(count, one.0, other.1));
        side(deadlocks.clone(), other.0, one.1);
        thread.join().unwrap();
        assert!(deadlocks.get() >= 1);
    });
}

#[test]
fn registering_races_the_exit_and_leaves_no_name() {
    model(|| {
        let (mut executor, registry) = (Executor::new(), actor::Registry::new());
        let actor = Builder::new().spawn_on(&executor.spawner(), async |_: Mailbox<()>| {});
        let (pid, shared) = (actor.clone(), registry.clone());
        let registrar = spawn(move || _ = shared.register("n", &pid));
        executor.block_on(actor.exited());
        registrar.join().unwrap();
        assert!(registry.entries().is_empty());
    });
}
