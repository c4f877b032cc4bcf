//! What a far node offers to the suite.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fiberize::actor::{self, AnyPid, Builder, Event, Exit, Link, Mailbox, Pid, Reply};
use fiberize::node::Node;
use fiberize::time::sleep;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub text: String,
    pub numbers: (i128, f64, Option<()>, char),
    pub table: BTreeMap<String, Vec<u8>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Nest(pub Vec<Nest>);

#[derive(Serialize, Deserialize)]
pub enum Probe {
    Echo(Record, Reply<Record>),
    Return(Pid<u64>, Reply<Pid<u64>>),
    Note(u64),
    Notes(Reply<Vec<u64>>),
    /// Sends so many numbers, from 0.
    Stream(Pid<u64>, u64),
    /// Passes the reply on, in a request for the other's notes.
    Refer(Pid<Probe>, Reply<Vec<u64>>),
    Keep(Reply<()>),
    Ignore(Reply<()>),
    /// Ends normally, or with this error.
    End(Option<String>),
    Link(AnyPid, Reply<()>),
    Trap,
    /// Answers with the next signal or `Down`.
    NextNews(Reply<(AnyPid, String)>),
    Register(String, Reply<()>),
    /// Reads no mail until the pid's actor has ended.
    Await(AnyPid),
    Spin,
    Take(Vec<u8>, Nest, Reply<()>),
    Make(u32, Reply<Vec<u8>>),
    /// Starts another, whose mailbox holds two messages.
    Bounded(Reply<Pid<Probe>>),
}

pub fn offer(node: &Node) {
    let own = node.clone();
    node.offer("probe", move |mailbox, ()| probe(own.clone(), mailbox));
    node.offer("fails", async |_: Mailbox<()>, reason: String| Exit::Stopped(reason));
}

async fn probe(node: Node, mut mailbox: Mailbox<Probe>) -> Result<(), Exit> {
    let (mut notes, mut kept, mut news) = (Vec::new(), Vec::new(), VecDeque::new());
    let mut curious: Option<Reply<_>> = None;
    loop {
        match mailbox.recv().await {
            Event::Message(message) => match message {
                Probe::Echo(record, reply) => reply.send(record),
                Probe::Return(pid, reply) => reply.send(pid),
                Probe::Note(number) => notes.push(number),
                Probe::Notes(reply) => reply.send(std::mem::take(&mut notes)),
                Probe::Stream(to, count) => {
                    for number in 0..count {
                        to.send_wait(number).await.map_err(|_| Exit::Shutdown)?;
                    }
                }
                Probe::Refer(other, reply) => other.send(Probe::Notes(reply))?,
                Probe::Keep(reply) => kept.push(reply),
                Probe::Ignore(reply) => drop(reply),
                Probe::End(reason) => return reason.map(Exit::Stopped).map_or(Ok(()), Err),
                Probe::Link(other, reply) => reply.send(mailbox.pid().link(&other, Link::Failure)?),
                Probe::Trap => mailbox.trap_exits(true),
                Probe::NextNews(reply) => curious = Some(reply),
                Probe::Register(name, reply) => reply.send(node.register(name, &mailbox.pid())?),
                Probe::Await(other) => drop(other.exited().await),
                Probe::Spin => loop {
                    sleep(Duration::ZERO).await;
                },
                Probe::Take(_, _, reply) => reply.send(()),
                Probe::Make(length, reply) => reply.send(vec![7; length as usize]),
                Probe::Bounded(reply) => reply.send(bounded(node.clone()).await),
            },
            Event::Down(down) => news.push_back((down.actor, format!("down: {}", down.reason))),
            Event::Exit(signal) => news.push_back((signal.from, format!("exit: {}", signal.reason))),
            _ => {}
        }
        if let Some(reply) = curious.take_if(|_| !news.is_empty()) {
            reply.send(news.pop_front().unwrap());
        }
    }
}

fn bounded(node: Node) -> impl Future<Output = Pid<Probe>> {
    let body = |mailbox| -> std::pin::Pin<Box<dyn Future<Output = _>>> { Box::pin(probe(node, mailbox)) };
    Builder::new().capacity(2).spawn(body)
}

/// A local actor that traps exits, and whose mailbox the caller reads.
pub async fn listener<M: 'static>() -> Mailbox<M> {
    let (give, given) = futures_channel::oneshot::channel();
    actor::spawn(async |mut mailbox: Mailbox<M>| {
        mailbox.trap_exits(true);
        _ = give.send(mailbox);
        std::future::pending::<()>().await;
    })
    .await;
    given.await.unwrap()
}
