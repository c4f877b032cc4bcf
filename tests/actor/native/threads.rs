use std::rc::Rc;
use std::sync::mpsc;
use std::thread;

use fiberize::actor::{
    self, AnyPid, AskError, Builder, Child, Event, Exit, Link, Mailbox, Pid, Promise, Registry, RegistryError, Reply,
    Strategy, Supervisor,
};
use fiberize::{Executor, SendSpawner, Status, block_on};

use crate::stage::{Stage, boom, message};
use crate::support::{Log, Rig, hold, on_another_thread};

/// Runs `test` while another thread runs an executor.
fn beside_an_executor(test: impl FnOnce(SendSpawner)) {
    let ((give, spawners), (_running, stopped)) = (mpsc::channel(), futures_channel::oneshot::channel::<()>());
    thread::spawn(move || {
        let mut executor = Executor::new();
        give.send(executor.send_spawner()).unwrap();
        _ = executor.block_on(stopped);
    });
    test(spawners.recv().unwrap());
}

async fn doubler(mut mailbox: Mailbox<(u32, Reply<u32>)>) -> Exit {
    while let Event::Message((number @ 1.., reply)) = mailbox.recv().await {
        reply.send(2 * number);
    }
    boom()
}

#[test]
fn handles_are_send_as_their_contents_are() {
    fn shareable<T: Send + Sync + Unpin>() {}
    shareable::<(AnyPid, Pid<std::cell::Cell<u8>>, Reply<u8>, Promise<u8>, actor::SharedPromise<u8>, actor::Exited)>();
    shareable::<(Registry, actor::Address<u8>, actor::Guard, actor::Delayed, AskError, actor::Builder)>();
}

#[test]
fn a_send_that_happens_before_another_arrives_before_it_on_any_threads() {
    let mut stage = Stage::new();
    let [t, a] = stage.cast("TA");
    let (pid, other) = (t.pid.clone(), a.pid.clone());
    t.send("1").unwrap();
    on_another_thread(|| pid.send("2").unwrap());
    t.send("3").unwrap();
    on_another_thread(|| other.signal(&pid, boom()));
    t.send("4").unwrap();
    assert_eq!(stage.mail(&t), "[1,2,3,exit(A,boom),4]");
}

#[test]
fn many_remote_sends_call_on_wake_once() {
    let mut rig = Rig::new();
    let actor = Builder::new()
        .spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<u32>| while message(mailbox.recv().await) > 0 {});
    rig.settle();
    rig.wakes.take();
    on_another_thread(|| (0..1000).rev().for_each(|number| actor.send(number).unwrap()));
    assert_eq!((rig.wakes.get(), rig.settle()), (1, Status::Done));
}

#[test]
fn asks_links_and_shared_promises_cross_threads() {
    beside_an_executor(|there| {
        let mut executor = Executor::new();
        let partner = Builder::new().spawn_on(&executor.spawner(), hold::<Mailbox<()>>);
        let doubler = Builder::new().capacity(2).link(&partner, Link::Failure).spawn_via(&there, doubler);
        let shared = doubler.ask(|reply| (21, reply)).shared();
        thread::scope(|scope| {
            for shared in vec![shared; 3] {
                scope.spawn(|| {
                    assert_eq!(block_on(shared), Ok(42));
                    for n in 1..200 {
                        assert_eq!(block_on(doubler.ask_wait(|reply| (n, reply))), Ok(2 * n));
                    }
                });
            }
        });
        drop(doubler.ask(|reply| (0, reply)));
        assert_eq!(executor.block_on(partner.exited()), boom());
    });
}

#[test]
fn a_child_on_another_executor_is_supervised() {
    beside_an_executor(|there| {
        let (child, (exits, mut exited)) = (Child::via("doubler", &there, doubler), futures_channel::mpsc::unbounded());
        let address = child.address();
        let plan = Supervisor::new(Strategy::OneForOne).child(child).on_exit(move |_, _| _ = exits.unbounded_send(()));
        block_on(async {
            let supervisor = plan.start().await.unwrap();
            assert_eq!(address.ask(|reply| (0, reply)).await, Err(AskError::Dead(boom())));
            futures_lite::StreamExt::next(&mut exited).await;
            supervisor.children().await.unwrap();
            assert_eq!(address.ask(|reply| (4, reply)).await, Ok(8));
            assert_eq!((supervisor.shutdown().await, address.pid().unwrap().is_alive()), (Exit::Shutdown, false));
        });
    });
}

#[test]
fn an_actor_sent_to_an_executor_that_is_gone_or_killed_before_its_start_takes_no_step() {
    let mut rig = Rig::new();
    let (gone, body) = (Executor::new().send_spawner(), async |_: Mailbox<()>| boom());
    let (orphan, killed) = (Builder::new().spawn_via(&gone, body), Builder::new().spawn_via(&rig.send_spawner(), body));
    killed.kill();
    assert_eq!([orphan, killed].map(|actor| rig.finish(actor.exited())), [Exit::Killed, Exit::Killed]);
    assert_eq!(rig.failures.take(), "");
}

#[test]
fn messages_that_are_not_send_stay_on_their_thread() {
    let (mut rig, log, registry) = (Rig::new(), Log::default(), Registry::new());
    let local = Builder::new().capacity(1).spawn_on(&rig.spawner(), hold::<Mailbox<Rc<dyn std::any::Any>>>);
    local.send(Rc::new(log.guard("dropped at home"))).unwrap();
    registry.register_local("n", &local).unwrap();
    let erased = AnyPid::from(local);
    on_another_thread(|| {
        assert!(matches!(registry.lookup::<Rc<dyn std::any::Any>>("n"), Err(RegistryError::OtherThread { .. })));
        assert!(erased.info().activity.is_none());
        drop({ erased }.guard());
    });
    assert_eq!(log.take(), "");
    rig.settle();
    assert_eq!(log.take(), "dropped at home");
}
