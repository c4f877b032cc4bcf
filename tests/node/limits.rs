//! What is refused, and what is bounded.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use fiberize::actor::{
    AnyPid, AskError, Builder, Down, Event, Exit, Link, Mailbox, Pid, Refusal, Reply, SendError, Signal,
};
use fiberize::node::{Arrival, InMemory, Network, Node, NodeError, Transfer, Transport};
use fiberize::time::{sleep, timeout};
use serde::{Deserialize, Serialize};

use crate::conformance::probe::{Nest, Probe, listener};
use crate::conformance::{Cluster, news, notes, probe_on};
use crate::memory::{Memory, in_memory};
use crate::support::{assert_mentions, finish, ms, test};

/// Changes the packets that its node sends.
struct Tampering<F>(InMemory, RefCell<F>);

impl<F: FnMut(&mut Vec<u8>) + 'static> Transport for Tampering<F> {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        self.0.listen(name).await
    }

    async fn send(&self, to: &str, mut packet: Vec<u8>) -> io::Result<()> {
        self.1.borrow_mut()(&mut packet);
        self.0.send(to, packet).await
    }

    async fn receive(&self) -> io::Result<Arrival> {
        self.0.receive().await
    }
}

/// A new actor on `far`: its mailbox, and its pid at home.
pub async fn across<M: Transfer>(cluster: &Memory, far: &Node) -> (Mailbox<M>, Pid<M>) {
    let mailbox = listener::<M>().await;
    let name = mailbox.pid().to_string();
    far.register(&name, &mailbox.pid()).unwrap();
    (mailbox, cluster.node().connect(far.name()).await.unwrap().lookup(&name).await.unwrap())
}

#[test]
fn a_name_cannot_alter_a_subject() {
    for name in ["", "a.b", "*", ">", "a b", "a\r\nPUB x", "é", &"n".repeat(65)] {
        let (name, network) = (name.to_owned(), Network::new());
        let error = finish(Node::builder(&name).start(network.transport())).unwrap_err();
        assert_eq!(error, NodeError::BadName(name.clone()));
        in_memory(async move |cluster| assert_eq!(cluster.node().connect(&name).await.unwrap_err(), error));
    }
}

#[test]
fn a_bad_packet_is_refused_with_its_reason() {
    in_memory(async |cluster| {
        let (probe, stranger) = (probe_on(&cluster.far().await.1).await, cluster.network.transport());
        let unreadable = format!("refused a packet: {}", Refusal::Malformed);
        let of_version_1 = "refused something from left: version 1 of the format is unknown \
            (this node speaks version 2, so upgrade a cluster's nodes together)";
        for (packet, text) in [
            (b"\x01\x04left\xac\x02\x00".into(), of_version_1),
            (vec![], &unreadable),
            (vec![2, 200], &unreadable),
            (b"\x02\x03a.b\x01\x00".into(), &unreadable),
            (vec![2; 17_000], &format!("{unreadable} (no node sends a packet of over 16 KiB)")),
        ] {
            stranger.send("far", packet).await.unwrap();
            notes(&probe).await;
            assert_eq!(cluster.events.take(), [format!("far: {text}")]);
        }
    });
}

#[test]
fn a_message_of_the_wrong_type_is_refused_and_its_actor_and_both_nodes_are_told() {
    in_memory(async |cluster| {
        let is_tampering = Rc::new(std::cell::Cell::new(false));
        let once = is_tampering.clone();
        // The frame ends with the type's four bytes, two counts, and a value of eight bytes behind its length.
        let change_the_type =
            move |packet: &mut Vec<u8>| *packet.iter_mut().nth_back(11).unwrap() ^= u8::from(once.take());
        let transport = Tampering(cluster.network.transport(), RefCell::new(change_the_type));
        let sender = cluster.add_with(cluster.events.options("sender"), transport).await;
        let mut mailbox = listener::<Reply<()>>().await;
        cluster.node().register("it", &mailbox.pid()).unwrap();
        let pid = sender.connect("home").await.unwrap().lookup::<Reply<()>>("it").await.unwrap();

        is_tampering.set(true);
        assert_eq!(pid.ask(|reply| reply).await, Err(AskError::Refused(Refusal::WrongType)));
        let detail = "the receiver names the type of its messages `Reply<()>`";
        let told = ["home: refused something from sender", "sender: home refused a message"];
        assert_eq!(cluster.events.take(), told.map(|what| format!("{what}: {} ({detail})", Refusal::WrongType)));
        assert!(matches!(mailbox.recv().await, Event::Refused(refused) if refused.node == "sender"));
        let answer = pid.ask(|reply| reply);
        let Event::Message(reply) = mailbox.recv().await else { panic!() };
        reply.send(());
        assert_eq!(answer.await, Ok(()));
    });
}

#[test]
fn damaged_packets_harm_no_other_connection() {
    for seed in 0..300 {
        in_memory(async move |cluster| {
            let (far, peer) = cluster.far().await;
            let mut random = fastrand::Rng::with_seed(seed);
            let damage = move |packet: &mut Vec<u8>| {
                if random.u8(..4) == 0 {
                    // Whoever can name another life can end its connection, so the name and the life are spared.
                    let place = random.usize(packet.len().min(18) - 1..packet.len());
                    match random.u8(..8) {
                        0 => packet.truncate(place),
                        1 => packet[place..].fill_with(|| random.u8(..)),
                        _ => packet[place] ^= 1 << random.u8(..8),
                    }
                }
            };
            let transport = Tampering(cluster.network.transport(), RefCell::new(damage));
            let noisy = cluster.add_with(cluster.events.options("noisy"), transport).await;
            for _ in 0..10 {
                let talk = async {
                    let probe = noisy.connect("far").await.ok()?.spawn::<Probe>("probe", ()).await.ok()?;
                    let me = listener::<u64>().await.pid();
                    probe.monitor(&me);
                    probe.ask(|reply| Probe::Return(me, reply)).await.ok()?;
                    probe.ask(|reply| Probe::Take(vec![1, 2], Default::default(), reply)).await.ok()
                };
                _ = timeout(ms(1500), talk).await;
            }
            assert!(far.pid().is_alive() && peer.is_connected(), "seed {seed}");
            notes(&probe_on(&peer).await).await;
        });
    }
}

#[test]
fn a_value_that_cannot_pass_is_refused_to_its_sender_for_its_cause() {
    #[derive(Debug, Serialize, Deserialize)]
    enum Odd {
        #[serde(skip)]
        Local,
        Nothings(Vec<()>),
        Pids(Vec<AnyPid>),
        Nest(Nest),
    }

    in_memory(async |cluster| {
        let (mut mailbox, pid) = across::<Odd>(&cluster, &cluster.add("far").await).await;
        for (message, expected) in [
            (Odd::Local, Refusal::Unencodable),
            (Odd::Nothings(vec![(); 2_000_000]), Refusal::TooLarge),
            (Odd::Pids(vec![pid.clone().into(); 5000]), Refusal::TooLarge),
            (Odd::Nest((0..64).fold(Nest::default(), |inner, _| Nest(vec![inner]))), Refusal::TooDeep),
        ] {
            assert!(matches!(pid.send(message), Err(SendError::Refused(_, reason)) if reason == expected));
        }
        pid.send(Odd::Nothings(vec![()])).unwrap();
        assert_eq!(news(&mut mailbox).await, "Message(Nothings([()]))");
        assert_mentions(&cluster.events.take().concat(), &["home: could not send to far", "Odd::Local"]);
        assert_mentions(&serde_json::to_string(&pid).unwrap_err().to_string(), &["only in a message between nodes"]);
    });
}

#[test]
fn a_refused_message_comes_back_with_its_reply_intact() {
    in_memory(async |cluster| {
        let (_mailbox, pid) = across::<(Reply<u8>, Vec<u8>)>(&cluster, &cluster.add("far").await).await;
        let mut local = listener::<Reply<u8>>().await;
        let answer = local.pid().ask(|reply| reply);
        let Event::Message(reply) = local.recv().await else { panic!() };
        let Err(SendError::Refused((reply, _), Refusal::TooLarge)) = pid.send((reply, vec![0; 1 << 20])) else {
            panic!()
        };
        reply.send(3);
        assert_eq!(answer.await, Ok(3));
    });
}

#[test]
fn a_long_reason_is_clipped() {
    in_memory(async |cluster| {
        let (mut mailbox, pid) = across::<()>(&cluster, &cluster.add("far").await).await;
        pid.signal(&pid, Exit::Error("€".repeat(1 << 20)));
        assert_eq!(news(&mut mailbox).await, format!("exit: error: {}", "€".repeat((16 << 10) / 3)));
    });
}

#[test]
fn unread_mail_is_bounded_for_a_peer_as_a_whole_and_senders_go_in_turn() {
    in_memory(async |cluster| {
        let (far, mut actors, mut sent) = (cluster.add("far").await, Vec::new(), 0);
        for _ in 0..20 {
            actors.push(across::<String>(&cluster, &far).await);
        }
        for (_, pid) in &actors {
            while pid.send("x".repeat(100_000)).is_ok() {
                sent += 100_000;
                sleep(ms(1)).await;
            }
        }
        assert_eq!(sent, 16_800_000);

        let (mut last, pid) = actors.pop().unwrap();
        for word in ["first", "second"] {
            let pid = pid.clone();
            fiberize::spawn(async move { pid.send_wait(word.into()).await.unwrap() }).await.detach();
        }
        assert!(timeout(ms(10), last.recv()).await.is_err());
        actors[0].0.recv().await;
        assert_eq!([news(&mut last).await, news(&mut last).await], ["Message(\"first\")", "Message(\"second\")"]);
    });
}

#[test]
fn a_flood_of_signals_loses_the_connection() {
    in_memory(async |cluster| {
        let far = cluster.add("far").await;
        let (_mailbox, pid) = across::<()>(&cluster, &far).await;
        for _ in 0..2500 {
            pid.signal(&pid, Exit::Error("x".repeat(16_000)));
            sleep(ms(1)).await;
        }
        assert_eq!(cluster.events.take()[0], "far: lost home: too much was queued");
    });
}

#[test]
fn peers_and_spawns_are_limited() {
    in_memory(async |cluster| {
        let options = cluster.events.options("far").peer_limit(1).spawn_limit(1);
        let far = cluster.add_with(options, cluster.network.transport()).await;
        let peer = cluster.node().connect("far").await.unwrap();
        let probe = probe_on(&peer).await;
        assert_eq!(peer.spawn::<Probe>("probe", ()).await, Err(NodeError::Refused(Refusal::AtCapacity)));
        probe.kill();
        probe.exited().await;
        probe_on(&peer).await;

        let other = cluster.add("other").await;
        assert_eq!(far.connect("other").await.unwrap_err(), NodeError::Refused(Refusal::AtCapacity));
        assert_eq!(other.connect("far").await.unwrap().pid().exited().await, Exit::NoConnection);

        // A lost peer keeps its seat while its mail is unread.
        let (mut mailbox, pid) = across::<()>(&cluster, &far).await;
        pid.send(()).unwrap();
        cluster.node().shutdown().await;
        sleep(ms(1)).await;
        far.connect("other").await.unwrap_err();
        mailbox.recv().await;
        far.connect("other").await.unwrap();
    });
}

#[test]
fn handles_can_cross_threads() {
    fn shared<T: Send + Sync + Unpin>() {}
    shared::<(Node, fiberize::node::Peer, Network, fiberize::node::NodeBuilder, NodeError)>();
}

#[test]
fn replies_count_for_what_the_receiver_must_hold() {
    in_memory(async |cluster| {
        let (_mailbox, pid) = across::<Vec<Reply<()>>>(&cluster, &cluster.add("far").await).await;
        let mut source = listener::<Reply<()>>().await;
        let mut replies = || {
            let mut one = || {
                drop(source.pid().ask(|reply| reply));
                if let Some(Event::Message(reply)) = source.try_recv() { reply } else { panic!() }
            };
            (0..4096).map(|_| one()).collect()
        };
        assert!(pid.send(replies()).is_ok());
        assert!(matches!(pid.send(replies()), Err(SendError::Full(_))));
    });
}

#[test]
fn unread_reasons_are_clipped_past_their_limit_until_they_are_read() {
    in_memory(async |cluster| {
        let (mut mailbox, pid) = across::<()>(&cluster, &cluster.add("far").await).await;
        let mut lengths_after = async |actors: usize, monitors: usize| {
            for _ in 0..actors {
                let options =
                    (0..monitors).fold(Builder::new().link(&pid, Link::Failure), |more, _| more.monitored_by(&pid));
                options.spawn(async |_: Mailbox<()>| Exit::Stopped("x".repeat(16_000))).await;
                sleep(ms(1)).await;
            }
            let length = |event| match event {
                Event::Exit(Signal { reason: Exit::Stopped(text), .. })
                | Event::Down(Down { reason: Exit::Stopped(text), .. }) => text.len(),
                other => panic!("{other:?}"),
            };
            std::iter::from_fn(|| mailbox.try_recv()).map(length).collect::<Vec<_>>()
        };
        let one_by_one = lengths_after(1100, 0).await;
        assert_eq!((one_by_one[1047], one_by_one[1049]), (16_000, 256));
        assert_eq!(lengths_after(1, 4095).await, [4096; 4096]);
        assert_eq!(lengths_after(1, 0).await, [16_000]);
        assert_eq!(cluster.events.take(), [""; 0]);
    });
}
