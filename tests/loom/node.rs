//! A session's lock, between a thread that uses a far pid and the node's own.

use fiberize::actor::{AnyPid, AskError, Builder, Event, Exit, Link, Mailbox, Pid, Reply};
use fiberize::node::{Network, Node};
use fiberize::{Executor, ManualClock};

use crate::{model_with, spawn};

type Request = (Option<AnyPid>, Reply<Exit>);

/// Two nodes on one executor, and a far actor that answers with the reason of the actor that it is shown.
fn connected() -> (Executor, Node, Pid<Request>) {
    let mut executor = Executor::builder().clock(ManualClock::new()).build();
    let (home, pid) = executor.block_on(async {
        let network = Network::new();
        let start = async |name| Node::builder(name).on_event(drop).start(network.transport()).await.unwrap();
        start("far").await.offer("watcher", async |mut mailbox: Mailbox<Request>, ()| {
            while let Event::Message((shown, reply)) = mailbox.recv().await {
                reply.send(if let Some(shown) = shown { shown.exited().await } else { Exit::Normal });
            }
        });
        let home = start("home").await;
        let pid = home.connect("far").await.unwrap().spawn("watcher", ()).await.unwrap();
        (home, pid)
    });
    (executor, home, pid)
}

#[test]
fn an_ask_races_the_writer_going_to_sleep() {
    model_with(2, || {
        let (mut executor, _home, pid) = connected();
        let asker = spawn(move || pid.ask(|reply| (None, reply)));
        executor.step();
        assert_eq!(executor.block_on(asker.join().unwrap()), Ok(Exit::Normal));
    });
}

#[test]
fn an_ask_races_the_loss_of_the_session() {
    model_with(2, || {
        let (mut executor, home, pid) = connected();
        let asker = spawn(move || pid.ask(|reply| (None, reply)));
        home.pid().kill();
        executor.block_on(home.pid().exited());
        assert_eq!(executor.block_on(asker.join().unwrap()), Err(AskError::Dead(Exit::NoConnection)));
    });
}

#[test]
fn the_sending_of_a_pid_races_the_end_of_its_actor() {
    model_with(2, || {
        let (mut executor, _home, pid) = connected();
        let brief = Builder::new().spawn_on(&executor.spawner(), async |_: Mailbox<()>| Exit::Shutdown);
        let shown = AnyPid::from(brief.clone());
        let asker = spawn(move || pid.ask(|reply| (Some(shown), reply)));
        executor.block_on(brief.exited());
        assert_eq!(executor.block_on(asker.join().unwrap()), Ok(Exit::Shutdown));
    });
}

#[test]
fn a_link_races_an_unlink_and_both_nodes_agree() {
    model_with(1, || {
        let mut executor = Executor::builder().clock(ManualClock::new()).build();
        let idle = async |_: Mailbox<()>| std::future::pending::<()>().await;
        let [near, far] = [(); 2].map(|()| Builder::new().spawn_on(&executor.spawner(), idle));
        let registered = far.clone();
        let proxy = executor.block_on(async move {
            let network = Network::new();
            let start = async |name| Node::builder(name).on_event(drop).start(network.transport()).await.unwrap();
            start("far").await.register("it", &registered).unwrap();
            start("home").await.connect("far").await.unwrap().lookup::<()>("it").await.unwrap()
        });
        let pair = (near.clone(), proxy.clone());
        let unlinker = spawn(move || pair.0.unlink(&pair.1));
        near.link(&proxy, Link::Failure).unwrap();
        unlinker.join().unwrap();
        executor.run_for(std::time::Duration::from_secs(1));
        assert_eq!(near.info().links.len(), far.info().links.len());
    });
}
