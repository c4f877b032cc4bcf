use fiberize::actor::{self, AskError, Builder, Child, Event, Exit, Mailbox, Reply, Restart, Strategy, Supervisor};
use fiberize::spawn;

use crate::stage::message;
use crate::support::{Rig, Tally, assert_mentions, finish, hold, on_another_thread, on_drop, outside, panic_of, us};

fn panicked(text: &str) -> Exit {
    Exit::Panicked(text.into())
}

#[test]
fn a_panic_is_the_reason_for_those_who_ask_or_watch() {
    finish(async {
        let actor = actor::spawn(async |mut mailbox: Mailbox<Reply<()>>| -> Exit {
            let _in_hand = mailbox.recv().await;
            panic!("own")
        });
        let actor = actor.await;
        let (exited, answer) = (actor.exited(), actor.ask(|reply| reply).await);
        assert!(matches!(&answer, Err(AskError::Dead(Exit::Panicked(text))) if text.contains("own")));
        assert_eq!(Err(AskError::Dead(exited.await)), answer);

        let parent = actor::spawn(async |_: Mailbox<()>| {
            spawn(async { panic!("child") }).await.detach();
            hold(()).await
        });
        assert_eq!(parent.await.exited().await, panicked("child"));
    });
}

#[test]
fn a_panic_that_nothing_sees_goes_to_on_failure_as_do_those_of_destructors() {
    let mut rig = Rig::new();
    let bomb = |text: &'static str| Box::new(on_drop(move || panic!("{text}"))) as Box<dyn std::any::Any>;
    let options = |name| Builder::new().name(name);
    options("a").spawn_on(&rig.spawner(), async |_: Mailbox<()>| -> () { panic!("unseen") });
    let local = bomb("local");
    let killed = options("b").spawn_on(&rig.spawner(), async |mailbox: Mailbox<_>| hold((mailbox, local)).await);
    for mail in [bomb("mail"), bomb("more mail")] {
        killed.send(mail).unwrap();
    }
    rig.settle();
    let exited = killed.exited();
    killed.kill();
    assert_eq!(rig.finish(exited), Exit::Killed);
    assert_eq!(rig.failures.take().replace("the fiber panicked: ", ""), "a: unseen, b: mail, b: more mail, b: local");
}

#[test]
fn a_transient_child_restarts_with_fresh_state_after_a_panic_and_stays_down_after_a_normal_exit() {
    let counter = async |mut mailbox: Mailbox<Option<Reply<u32>>>| {
        let mut count = 0;
        while let Event::Message(Some(reply)) = mailbox.recv().await {
            count += 1;
            assert!(count < 3, "too many");
            reply.send(count);
        }
    };
    let (mut rig, child) = (Rig::new(), Child::new("counter", counter).restart_policy(Restart::Transient));
    let address = child.address();
    rig.finish(Supervisor::new(Strategy::OneForOne).child(child).start()).unwrap();
    let answers = [(); 4].map(|()| rig.finish(address.ask(Some)));
    assert_eq!(answers, [Ok(1), Ok(2), Err(AskError::Dead(panicked("too many"))), Ok(1)]);
    address.send(None).unwrap();
    rig.settle();
    assert_eq!(
        (rig.finish(address.ask(Some)), rig.failures.take()),
        (Err(AskError::Dead(Exit::NoActor)), String::new())
    );
}

#[test]
fn bad_use_is_named() {
    assert_mentions(&panic_of(|| Builder::new().capacity(0)), &["at least 1"]);
    assert_mentions(&panic_of(|| outside(actor::spawn(hold::<Mailbox<()>>))), &["outside a fiber", "spawn_on"]);
    let mut rig = Rig::new();
    let echo = Builder::new()
        .spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<Reply<()>>| message(mailbox.recv().await).send(()));
    let mut promise = echo.ask(|reply| reply);
    rig.settle();
    assert_eq!([promise.try_take(), promise.try_take()], [Some(Ok(())), None]);
    assert_mentions(&panic_of(|| outside(promise)), &["after its result was taken"]);
}

#[test]
fn a_reply_dropped_in_an_executor_nested_in_its_actor_fails_at_once() {
    let body = async |mut mailbox: Mailbox<Reply<()>>| {
        let (promise, request) = (mailbox.pid().ask(|reply| reply), mailbox.recv().await);
        let nested = async {
            drop(request);
            promise.await
        };
        assert_eq!(fiberize::block_on(nested), Err(AskError::NoReply));
    };
    assert_eq!(finish(async move { actor::spawn(body).await.exited().await }), Exit::Normal);
}

#[test]
fn a_message_stays_in_the_mailbox_if_the_closure_that_looks_at_it_panics() {
    use futures_lite::FutureExt;

    let mut rig = Rig::new();
    let body = async |mut mailbox: Mailbox<u8>| {
        let look = std::panic::AssertUnwindSafe(mailbox.recv_matching(|_| panic!("closure")));
        assert!(look.catch_unwind().await.is_err());
        assert!(matches!(mailbox.recv().await, Event::Message(7)));
    };
    let pid = Builder::new().capacity(1).spawn_on(&rig.spawner(), body);
    pid.send(7).unwrap();
    assert_eq!(rig.finish(pid.exited()), Exit::Normal);
}

#[test]
fn mail_that_is_not_send_is_never_dropped_by_another_thread_even_if_the_clean_up_never_ends() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let pid = Builder::new().capacity(1000).spawn_on(&rig.spawner(), hold);
    for _ in 0..1000 {
        assert!(pid.send((std::rc::Rc::new(()), rig.slow_to_drop(us(100)), drops.guard())).is_ok());
    }
    pid.kill();
    rig.steps_until(|| drops.take() > 0);
    let anywhere = actor::AnyPid::from(pid);
    on_another_thread(move || drop(anywhere));
    assert_eq!(drops.get(), 0);
    drop(rig);
    assert_eq!(drops.get(), 999);
}
