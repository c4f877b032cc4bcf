//! Mailboxes with a capacity.

use std::rc::Rc;

use fiberize::actor::{AskError, Builder, Exit, Link, Mailbox, Reply, SendError, serve};

use crate::stage::{Puppet, Runner, Stage, boom, message, note, request};
use crate::support::{Rig, Shelf, finish, hold, ms, result, test};

fn full_puppet(stage: &mut Stage) -> Puppet {
    let puppet = stage.puppet("R", Builder::new().capacity(1).trap_exits());
    puppet.send("0").unwrap();
    puppet
}

fn wait_to_send(
    stage: &mut Stage,
    to: &Puppet,
    text: &'static str,
) -> fiberize::JoinHandle<Result<(), SendError<&'static str>>> {
    let pid = to.pid.clone();
    let sender = stage.rig.spawn(async move { pid.send_wait(text).await });
    stage.rig.settle();
    sender
}

#[test]
fn a_full_mailbox_refuses_messages_but_no_signal() {
    let mut stage = Stage::new();
    let (receiver, [a]) = (full_puppet(&mut stage), stage.cast("A"));
    receiver.link(&a, Link::Failure).unwrap();
    stage.quit(&a, boom());
    assert_eq!(receiver.send("1"), Err(SendError::Full("1")));
    assert_eq!(stage.mail(&receiver), "[0,exit(A,boom)]");
    assert_eq!([receiver.send("2"), receiver.send("3")], [Ok(()), Err(SendError::Full("3"))]);
}

#[test]
fn waiting_senders_go_in_order_even_if_one_is_paused_or_cancelled() {
    let mut stage = Stage::new();
    let receiver = full_puppet(&mut stage);
    let mut senders = ["1", "2", "3"].map(|text| wait_to_send(&mut stage, &receiver, text));
    senders[0].fiber().pause();
    senders[1].cancel();
    assert_eq!(stage.mail(&receiver), "[0,1,3]");
    stage.rig.settle();
    assert_eq!(result(&mut senders[2]), Ok(()));
}

#[test]
fn waiting_senders_get_their_messages_back_when_the_receiver_ends() {
    let mut stage = Stage::new();
    let receiver = full_puppet(&mut stage);
    let senders = ["1", "2"].map(|text| wait_to_send(&mut stage, &receiver, text));
    stage.quit(&receiver, Exit::Normal);
    assert_eq!(senders.map(|mut sender| result(&mut sender)), ["1", "2"].map(|text| Err(SendError::Dead(text))));
}

#[test]
fn a_send_that_times_out_gives_its_message_back() {
    let mut stage = Stage::new();
    let receiver = full_puppet(&mut stage);
    for (expected, mail) in [(Err(SendError::Full("1")), "[0]"), (Ok(()), "[1]")] {
        let pid = receiver.pid.clone();
        assert_eq!(stage.rig.finish(async move { pid.send_timeout("1", ms(5)).await }), expected);
        assert_eq!(stage.mail(&receiver), mail);
    }
}

#[test]
fn a_stalled_receiver_holds_its_capacity_however_much_is_sent() {
    let (mut rig, live) = (Rig::new(), Rc::new(()));
    let stalled = Builder::new().capacity(1).spawn_on(&rig.spawner(), hold);
    let (pid, token) = (stalled.clone(), live.clone());
    assert_eq!((0..100_000).filter(|_| stalled.send(live.clone()).is_ok()).count(), 1);
    let waiter = async move {
        for _ in 0..100_000 {
            pid.send_wait(token.clone()).await.unwrap();
        }
    };
    rig.spawn(waiter).detach();
    rig.settle();
    // Two tokens, one message queued and one waiting.
    assert_eq!(Rc::strong_count(&live), 4);
}

#[test]
fn an_ask_is_refused_or_waits_for_room() {
    finish(async {
        let server = Builder::new().capacity(1).spawn(|mailbox| serve(Runner::default(), mailbox)).await;
        let (first, refused) = (server.ask(note(1)), server.ask(note(2)));
        assert_eq!((server.ask_wait(note(3)).await, first.await, refused.await), (Ok(3), Ok(1), Err(AskError::Full)));

        let waits_for_its_own_room = request(async |_, cx| {
            drop(cx.pid().ask(note(4)));
            cx.pid().ask_wait(note(5)).await
        });
        assert!(matches!(server.ask(waits_for_its_own_room).await, Ok(Err(AskError::Deadlock(_)))));
    });
}

#[test]
fn a_reply_is_closed_once_its_asker_has_given_up() {
    finish(async {
        let replies = Shelf::new();
        let shelf = replies.clone();
        let keeper = Builder::new().spawn(async move |mut mailbox: Mailbox<Reply<()>>| {
            shelf.put(message(mailbox.recv().await).delegate());
        });
        let keeper = keeper.await;
        let promise = keeper.ask(|reply| reply);
        keeper.exited().await;
        let reply = replies.take();
        assert!(!reply.is_closed());
        drop(promise);
        assert!(reply.is_closed());
    });
}
