//! What a handler on another thread, under another executor, can do with actors.

use std::time::Duration;

use fiberize::actor::{
    AskError, Child, ChildError, DynamicSupervisor, Exit, Mailbox, Registry, Reply, Strategy, Supervisor,
};
use fiberize::cores::Cores;
use futures_lite::future::block_on;

use crate::stage::{idle, message, secs};
use crate::support::ms;

async fn doubler(mut mailbox: Mailbox<(u8, Reply<u8>)>) {
    loop {
        let (number, reply) = message(mailbox.recv().await);
        reply.send(2 * number);
    }
}

#[test]
fn a_supervisors_handle_works_from_another_thread() {
    let cores = Cores::with_threads(1).unwrap();
    block_on(async {
        let supervisor = cores.spawner().spawn(|| Supervisor::new(Strategy::OneForOne).start()).await.unwrap().unwrap();
        assert_eq!(supervisor.add(Child::new("local", idle)).await, Err(ChildError::OtherThread));
        assert!(matches!(supervisor.add_with::<(), _>(|| panic!("no child")).await, Err(ChildError::Start(_))));
        let address = supervisor.add_with(|| Child::new("doubler", doubler)).await.unwrap();
        address.pid().unwrap().kill();
        assert_eq!(address.ask_timeout(|reply| (2, reply), secs(60)).await, Ok(4));
        supervisor.terminate("doubler").await.unwrap();
        assert_eq!(address.ask_timeout(|reply| (2, reply), ms(1)).await, Err(AskError::Timeout));
        assert_eq!(supervisor.shutdown().await, Exit::Shutdown);
        assert_eq!(address.ask_timeout(|reply| (2, reply), Duration::MAX).await, Err(AskError::Dead(Exit::NoActor)));
    });
}

#[test]
fn so_do_a_dynamic_supervisors_handle_and_the_wait_for_a_name() {
    let (cores, registry) = (Cores::with_threads(1).unwrap(), Registry::new());
    let names = registry.clone();
    let make = move |name: &'static str| {
        let names = names.clone();
        Child::once(name, async move |mailbox| {
            names.register(name, &mailbox.pid()).unwrap();
            doubler(mailbox).await
        })
    };
    block_on(async {
        let supervisor = cores.spawner().spawn(|| DynamicSupervisor::new(make).start()).await.unwrap().unwrap();
        let started = supervisor.start_child("doubler");
        let found = registry.wait_for("doubler").await.unwrap();
        assert_eq!(started.await.unwrap().unwrap().pid(), Some(found));
        assert_eq!(supervisor.shutdown().await, Exit::Shutdown);
    });
}
