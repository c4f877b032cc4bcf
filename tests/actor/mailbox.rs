//! Receiving, and timed sends.

use std::future::ready;

use fiberize::actor::{self, Builder, Event, Exit, Mailbox, Pid};
use fiberize::{Status, spawn, yield_now};
use futures_lite::future::or;

use crate::stage::message;
use crate::support::{DEEP, Log, Rig, Tally, ms, test, under, us};

/// Runs `body` as an actor that must end normally.
fn as_an_actor<M: 'static>(body: impl AsyncFnOnce(Mailbox<M>, Pid<M>) + 'static) {
    let mut rig = Rig::new();
    let actor = Builder::new().spawn_on(&rig.spawner(), async move |mailbox: Mailbox<M>| {
        let me = mailbox.pid();
        body(mailbox, me).await;
    });
    assert_eq!(rig.finish(actor.exited()), Exit::Normal);
}

fn is<M: PartialEq>(wanted: M) -> impl FnMut(&Event<M>) -> bool {
    move |event| matches!(event, Event::Message(message) if *message == wanted)
}

#[test]
fn selective_receive_takes_one_out_of_order_and_leaves_the_rest() {
    as_an_actor(async |mut mailbox, me| {
        spawn(async move {
            for text in ["Q1", "Q2", "Ready"] {
                me.send(text).unwrap();
                yield_now().await;
            }
        })
        .await
        .detach();
        let received = [mailbox.recv_matching(is("Ready")).await, mailbox.recv().await, mailbox.recv().await];
        assert_eq!(received.map(message), ["Ready", "Q1", "Q2"]);
    });
}

#[test]
fn a_scan_keeps_the_deadline_and_looks_at_each_message_once() {
    let (mut rig, looks) = (Rig::new(), Tally::default());
    let (clock, count) = (rig.clock.clone(), looks.clone());
    let picky = Builder::new().spawn_on(&rig.spawner(), async move |mut mailbox: Mailbox<u32>| {
        let slowly = |event: &_| {
            clock.advance(us(300));
            count.add();
            is(0)(event)
        };
        mailbox.recv_matching(slowly).await;
    });
    for batch in [50..100, 0..50] {
        for number in batch.rev() {
            picky.send(number).unwrap();
        }
        assert_eq!(rig.worst_overshoot(ms(1)), us(200));
    }
    assert_eq!((looks.get(), picky.is_alive()), (100, false));
}

#[test]
fn scans_that_are_dropped_halfway_keep_the_order() {
    as_an_actor(async |mut mailbox, me| {
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), std::collections::VecDeque::new());
        for number in 0..6000 {
            me.send(number).unwrap();
            model.push_back(number);
            match random.u8(..40) {
                0 => assert!(or(async { Some(mailbox.recv_matching(|_| false).await) }, ready(None)).await.is_none()),
                1 => {
                    let wanted = model.remove(random.usize(..model.len())).unwrap();
                    assert_eq!(message(mailbox.recv_matching(is(wanted)).await), wanted);
                }
                2..20 => assert_eq!(mailbox.try_recv().map(message), model.pop_front()),
                _ => {}
            }
        }
        assert!(std::iter::from_fn(|| mailbox.try_recv().map(message)).eq(model));
    });
}

#[test]
fn a_receive_times_out_only_on_an_empty_mailbox() {
    as_an_actor(async |mut mailbox, me| {
        assert!(mailbox.recv_timeout(ms(5)).await.is_err());
        for _ in 0..3000 {
            me.send(1).unwrap();
            assert!(mailbox.recv_timeout(ms(0)).await.is_ok());
        }
        me.send_after(2, ms(4));
        assert_eq!(mailbox.recv_timeout(ms(5)).await.map(message), Ok(2));
    });
}

#[test]
fn a_child_or_a_deep_call_can_do_the_receiving() {
    as_an_actor(async |mailbox, me| {
        let receive = async |mut mailbox: Mailbox<u8>| (message(mailbox.recv().await), mailbox);
        me.send_after(1, ms(1));
        me.send_after(2, ms(2));
        let (first, mailbox) = spawn(receive(mailbox)).await.await.unwrap();
        assert_eq!((first, under(DEEP, receive(mailbox)).await.0), (1, 2));
    });
}

#[test]
fn a_delayed_message_can_be_cancelled_and_its_timer_ends_with_the_actor() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let (seen, began) = (log.clone(), rig.clock.now());
    rig.finish(async move {
        let pid = actor::spawn(async move |mut mailbox: Mailbox<&str>| seen.push(message(mailbox.recv().await))).await;
        pid.send_after("cancelled", ms(1)).cancel();
        pid.send_after("sent", ms(2));
        pid.send_after("too late", ms(1000));
    });
    assert_eq!((log.take(), rig.settle(), rig.clock.now() - began), ("sent".into(), Status::Done, ms(2)));
}

#[test]
fn a_send_from_the_host_calls_on_wake() {
    let mut rig = Rig::new();
    let actor = Builder::new().spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<()>| drop(mailbox.recv().await));
    rig.settle();
    rig.wakes.take();
    actor.send(()).unwrap();
    assert_eq!((rig.wakes.get(), rig.settle()), (1, Status::Done));
}
