//! Bursts and slow links, which must cost time and nothing else.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use fiberize::Instant;
use fiberize::actor::{self, Event, Exit, Mailbox, Reply};
use fiberize::node::{Arrival, InMemory, Network, Node, NodeError, Transport};
use fiberize::time::{now, sleep, sleep_until};

use crate::conformance::probe::listener;
use crate::conformance::{Cluster, notes, probe_on};
use crate::limits::across;
use crate::memory::{Memory, in_memory};
use crate::support::{finish, ms, test};

/// One slow line for all that a node sends. With a buffer, `send` returns at once, as that of a NATS client does.
struct Line {
    wire: Rc<InMemory>,
    bytes_a_second: u32,
    has_buffer: bool,
    largest_packet: usize,
    free_at: Cell<Option<Instant>>,
}

fn line(network: &Network, bytes_a_second: u32) -> Line {
    let wire = network.transport().into();
    Line { wire, bytes_a_second, has_buffer: false, largest_packet: usize::MAX, free_at: Cell::new(None) }
}

impl Transport for Line {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        Rc::get_mut(&mut self.wire).unwrap().listen(name).await
    }

    fn largest_packet(&self) -> usize {
        self.largest_packet
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        assert!(packet.len() <= self.largest_packet.min(16 << 10));
        let began = self.free_at.get().unwrap_or(now()).max(now());
        let due = began + Duration::from_secs(packet.len() as u64) / self.bytes_a_second;
        self.free_at.set(Some(due));
        let (wire, to) = (self.wire.clone(), to.to_owned());
        let carry = async move {
            sleep_until(due).await;
            wire.send(&to, packet).await.unwrap();
        };
        if self.has_buffer {
            fiberize::spawn(carry).await.detach()
        } else {
            carry.await
        }
        Ok(())
    }

    async fn receive(&self) -> io::Result<Arrival> {
        self.wire.receive().await
    }
}

async fn node_on(cluster: &Memory, line: Line) -> Node {
    cluster.add_with(cluster.events.options("slow"), line).await
}

#[test]
fn a_burst_of_large_answers_all_arrive() {
    in_memory(async |cluster| {
        let (mut mailbox, pid) = across::<Reply<String>>(&cluster, &cluster.add("far").await).await;
        let answers: Vec<_> = (0..300).map(|_| pid.ask(|reply| reply)).collect();
        sleep(ms(1)).await;
        while let Some(Event::Message(reply)) = mailbox.try_recv() {
            reply.send("x".repeat(500_000));
        }
        for answer in answers {
            assert_eq!(answer.await.unwrap().len(), 500_000);
        }
        assert_eq!(cluster.events.take(), [""; 0]);
    });
}

#[test]
fn a_peer_may_ask_only_as_fast_as_its_answers_go() {
    in_memory(async |cluster| {
        let (slow, answered) = (node_on(&cluster, line(&cluster.network, 1_000_000)).await, Rc::new(Cell::new(0)));
        let count = answered.clone();
        let answerer = async move |mut mailbox: Mailbox<(String, Reply<String>)>| {
            while let Event::Message((_, reply)) = mailbox.recv().await {
                count.update(|count| count + 1);
                reply.send("x".repeat(100_000));
            }
        };
        slow.register("it", &actor::spawn(answerer).await).unwrap();
        let pid = cluster.node().connect("slow").await.unwrap().lookup::<(String, Reply<String>)>("it").await.unwrap();
        // A window holds about ten of these asks, and ten answers go in a second.
        for _ in 0..100 {
            let pid = pid.clone();
            let ask = async move { drop(pid.ask_wait(|reply| ("x".repeat(100_000), reply)).await) };
            fiberize::spawn(ask).await.detach();
        }
        sleep(ms(3000)).await;
        assert!((30..=55).contains(&answered.get()), "{}", answered.get());
        sleep(ms(8000)).await;
        assert_eq!(answered.get(), 100);
    });
}

#[test]
fn a_bulk_transfer_uses_a_slow_line_and_holds_up_no_heartbeat_or_other_peer() {
    for has_buffer in [false, true] {
        in_memory(async move |cluster| {
            let slow = node_on(&cluster, Line { has_buffer, ..line(&cluster.network, 64_000) }).await;
            let bystander = probe_on(&slow.connect(cluster.add("other").await.name()).await.unwrap()).await;
            let mut mailbox = listener::<String>().await;
            cluster.node().register("it", &mailbox.pid()).unwrap();
            let (sink, began) = (slow.connect("home").await.unwrap().lookup::<String>("it").await.unwrap(), now());
            for letter in ["a", "b", "c"] {
                sink.send(letter.repeat(500_000)).unwrap();
            }
            for _ in 0..10 {
                let asked = now();
                notes(&bystander).await;
                assert!(now() - asked < ms(1500), "{:?}", now() - asked);
                sleep(ms(500)).await;
            }
            // It waits far longer than its patience, since the queue shrinks all the time.
            assert_eq!(slow.shutdown().await, Exit::Shutdown);
            for letter in ["a", "b"] {
                assert!(matches!(mailbox.recv().await, Event::Message(text) if text == letter.repeat(500_000)));
            }
            assert!(now() - began < ms(25_000), "{:?}", now() - began);
            assert!(cluster.events.take().iter().all(|event| event.contains("stopped")));
        });
    }
}

#[test]
fn a_long_fast_link_is_filled() {
    in_memory(async |cluster| {
        let (mut mailbox, pid) = across::<Reply<String>>(&cluster, &cluster.add("far").await).await;
        cluster.network.delay("far", "home", ms(300));
        let (answers, began): (Vec<_>, _) = ((0..40).map(|_| pid.ask(|reply| reply)).collect(), now());
        sleep(ms(1)).await;
        while let Some(Event::Message(reply)) = mailbox.try_recv() {
            reply.send("x".repeat(500_000));
        }
        for answer in answers {
            answer.await.unwrap();
        }
        assert!(now() - began < ms(5000), "{:?}", now() - began);
    });
}

#[test]
fn packets_fit_a_transport_whose_are_small() {
    in_memory(async |cluster| {
        let slow = node_on(&cluster, Line { largest_packet: 512, ..line(&cluster.network, u32::MAX) }).await;
        let (mut mailbox, pid) = across::<Reply<String>>(&cluster, &slow).await;
        let answer = pid.ask(|reply| reply);
        let Event::Message(reply) = mailbox.recv().await else { panic!() };
        reply.send("x".repeat(100_000));
        assert_eq!(answer.await, Ok("x".repeat(100_000)));
    });
    let too_small = Line { largest_packet: 511, ..line(&Network::new(), 1) };
    let Err(NodeError::Transport(error)) = finish(Node::builder("tiny").start(too_small)) else { panic!() };
    assert_eq!(error.to_string(), "its packets hold 511 bytes, and a node needs 512");
}

#[test]
fn bulk_transfers_to_many_peers_share_a_buffered_line_and_lose_no_peer() {
    in_memory(async |cluster| {
        let slow = node_on(&cluster, Line { has_buffer: true, ..line(&cluster.network, 64_000) }).await;
        let (bystander, mut sinks) =
            (probe_on(&slow.connect(cluster.add("other").await.name()).await.unwrap()).await, Vec::new());
        for number in 0..24 {
            let (node, mailbox) = (cluster.add(&format!("sink-{number}")).await, listener::<String>().await);
            node.register("it", &mailbox.pid()).unwrap();
            sinks.push((slow.connect(node.name()).await.unwrap().lookup::<String>("it").await.unwrap(), mailbox));
        }
        // A peer that never acknowledges must not hold up the others.
        cluster.network.cut("slow", "sink-0");
        for (sink, _) in sinks.iter() {
            sink.send("x".repeat(100_000)).unwrap();
        }
        for (_, mailbox) in &mut sinks[1..] {
            let asked = now();
            notes(&bystander).await;
            assert!(now() - asked < ms(2500), "{:?}", now() - asked);
            assert!(matches!(mailbox.recv().await, Event::Message(_)));
        }
        assert!(cluster.events.take().iter().all(|event| event.contains("sink-0")));
    });
}

#[test]
fn a_shutdown_waits_for_a_late_answer_but_not_for_an_endless_stream() {
    in_memory(async |cluster| {
        let slow = node_on(&cluster, line(&cluster.network, 64_000)).await;
        let (mut mailbox, pid) = across::<Reply<String>>(&cluster, &slow).await;
        let (answers, mut ended) = ([(); 2].map(|()| pid.ask(|reply| reply)), None);
        for length in [300_000, 500_000] {
            let Event::Message(reply) = mailbox.recv().await else { panic!() };
            reply.send("x".repeat(length));
            ended.get_or_insert_with(|| slow.shutdown());
            sleep(ms(1500)).await;
        }
        assert_eq!(ended.unwrap().await, Exit::Shutdown);
        for answer in answers {
            answer.await.unwrap();
        }
    });
    in_memory(async |cluster| {
        let slow = node_on(&cluster, line(&cluster.network, 1_000_000)).await;
        let sink =
            actor::spawn(async |mut mailbox: Mailbox<String>| while let Event::Message(_) = mailbox.recv().await {});
        cluster.node().register("it", &sink.await).unwrap();
        let sink = slow.connect("home").await.unwrap().lookup::<String>("it").await.unwrap();
        fiberize::spawn(async move { while sink.send_wait("x".repeat(50_000)).await.is_ok() {} }).await.detach();
        sleep(ms(100)).await;
        assert_eq!(slow.shutdown().await, Exit::Killed);
    });
}
