//! Two builds whose types differ. Each module stands for a build, and a name makes its type the same as the other's.

use std::fmt::Debug;

use fiberize::actor::{self, Actor, AskError, Context, Event, Exit, Mailbox, Pid, Refusal, Refused, Reply, serve};
use fiberize::node::{Node, NodeError, Transfer};
use serde::{Deserialize, Serialize};

use crate::conformance::probe::listener;
use crate::conformance::{Cluster, news};
use crate::memory::{Memory, in_memory};
use crate::support::{assert_mentions, test};

mod old {
    use super::*;

    #[derive(Debug, Serialize, Deserialize)]
    pub enum Request {
        Delete(String),
        Get(String),
        Pay { from: u32, to: u32, cents: u64 },
        Count(Reply<u8>),
    }
}

mod new {
    use super::*;

    #[derive(Debug, Serialize, Deserialize)]
    pub enum Request {
        #[serde(skip)]
        #[expect(dead_code, reason = "it only takes a place")]
        Local,
        Get(String),
        Clear(Reply<()>),
        Pay {
            to: u32,
            cents: i64,
            receipt: Option<Reply<()>>,
            from: u32,
        },
        Delete(String),
        Count(Reply<String>),
    }
}

async fn named<T: Transfer>(cluster: &Memory, name: &str) -> Node {
    cluster.add_with(cluster.events.options(name).name_type::<T>("request"), cluster.network.transport()).await
}

/// An actor that takes `Read`, and its pid on a node that sends `Sent`.
async fn between<Sent: Transfer, Read: Transfer>(cluster: &Memory) -> (Pid<Sent>, Mailbox<Read>) {
    let (sender, mailbox) = (named::<Sent>(cluster, "sender").await, listener().await);
    named::<Read>(cluster, "reader").await.register("it", &mailbox.pid()).unwrap();
    (sender.connect("reader").await.unwrap().lookup("it").await.unwrap(), mailbox)
}

async fn assert_reads(mailbox: &mut Mailbox<impl Debug + 'static>, messages: &[&str]) {
    for message in messages {
        assert_eq!(news(mailbox).await, format!("Message({message})"));
    }
}

#[test]
fn a_new_build_reads_an_old_one() {
    in_memory(async |cluster| {
        let (pid, mut mailbox) = between::<old::Request, new::Request>(&cluster).await;
        pid.send(old::Request::Get("key".into())).unwrap();
        pid.send(old::Request::Pay { from: 1, to: 2, cents: 101 }).unwrap();
        assert_reads(&mut mailbox, &["Get(\"key\")", "Pay { to: 2, cents: 101, receipt: None, from: 1 }"]).await;

        let count = pid.ask(old::Request::Count);
        let Event::Message(new::Request::Count(reply)) = mailbox.recv().await else { panic!() };
        reply.send("seven\nof them".into());
        assert_eq!(count.await, Err(AskError::Refused(Refusal::Malformed)));
        assert_mentions(&cluster.events.take().concat(), &["sender: refused something from reader", "expected u8"]);
    });
}

#[test]
fn an_old_build_reads_a_new_one_and_is_told_in_order_of_what_it_cannot() {
    in_memory(async |cluster| {
        let (pid, mut mailbox) = between::<new::Request, old::Request>(&cluster).await;
        let pay = |cents, receipt| new::Request::Pay { to: 2, cents, receipt, from: 1 };
        assert_eq!(pid.ask(|receipt| pay(101, Some(receipt))).await, Err(AskError::NoReply));
        pid.send(pay(-51, None)).unwrap();
        assert_eq!(pid.ask(new::Request::Clear).await, Err(AskError::Refused(Refusal::Malformed)));
        pid.send(new::Request::Delete("key".into())).unwrap();

        assert_reads(&mut mailbox, &["Pay { from: 1, to: 2, cents: 101 }"]).await;
        for cause in ["`-51`, expected u64", "unknown variant `Clear`"] {
            let Event::Refused(refused) = mailbox.recv().await else { panic!() };
            assert_mentions(&refused.detail, &[cause]);
        }
        assert_reads(&mut mailbox, &["Delete(\"key\")"]).await;
        assert_mentions(&cluster.events.take().concat(), &["sender: reader refused a message", "`Clear`"]);
    });
}

#[test]
fn a_served_actor_may_end_at_a_message_that_is_missing() {
    struct Ledger;

    impl Actor for Ledger {
        type Message = u8;

        async fn handle(&mut self, _: u8, _: &mut Context<Self>) -> Result<(), Exit> {
            Ok(())
        }

        async fn refused(&mut self, refused: Refused, _: &mut Context<Self>) -> Result<(), Exit> {
            Err(Exit::Stopped(refused.node))
        }
    }

    in_memory(async |cluster| {
        named::<u8>(&cluster, "reader").await.register("it", &actor::spawn(|mail| serve(Ledger, mail)).await).unwrap();
        let peer = named::<u16>(&cluster, "sender").await.connect("reader").await.unwrap();
        let ledger = peer.lookup::<u16>("it").await.unwrap();
        ledger.send(256).unwrap();
        assert_eq!(ledger.exited().await, Exit::Stopped("sender".into()));
    });
}

#[test]
fn a_name_holds_for_spawns_and_must_be_given_at_both_ends() {
    in_memory(async |cluster| {
        let reader = named::<old::Request>(&cluster, "reader").await;
        reader.offer("it", async |_: Mailbox<old::Request>, first: old::Request| Exit::Stopped(format!("{first:?}")));
        let peer = named::<new::Request>(&cluster, "sender").await.connect("reader").await.unwrap();
        let spawned = peer.spawn::<new::Request>("it", new::Request::Get("key".into())).await.unwrap();
        assert_eq!(spawned.exited().await, Exit::Stopped("Get(\"key\")".into()));

        let unnamed = cluster.node().connect("reader").await.unwrap();
        let outcome = unnamed.spawn::<old::Request>("it", old::Request::Get("key".into())).await;
        assert_eq!(outcome.unwrap_err(), NodeError::Refused(Refusal::WrongType));
        assert_mentions(&cluster.events.take().concat(), &["home: reader refused", "its messages `request`"]);
    });
}

#[test]
fn a_reply_in_an_untagged_enum_is_answered_by_the_variant_that_fits() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Number(Reply<u8>, Pid<()>, u8),
        Text(Reply<u8>, Pid<()>, String),
    }

    in_memory(async |cluster| {
        let ((pid, mut mailbox), me) = (between::<Either, Either>(&cluster).await, listener().await.pid());
        let answer = pid.ask(|reply| Either::Text(reply, me, "text".into()));
        let Event::Message(Either::Text(reply, ..)) = mailbox.recv().await else { panic!() };
        reply.send(7);
        assert_eq!(answer.await, Ok(7));
    });
}
