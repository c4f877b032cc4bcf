//! The protocol under the simulator's schedules.
#![cfg(not(target_family = "wasm"))]

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fiberize::actor::{self, AnyPid, AskError, Event, Exit, Link, Mailbox, Reply};
use fiberize::node::{Network, Node};
use fiberize::sim::Sim;
use fiberize::time::{sleep, timeout};
use fiberize::{checkpoint, spawn};

use crate::conformance::probe::{Probe, listener};
use crate::conformance::{self, probe_on};
use crate::memory::Memory;
use crate::support::ms;

#[test]
fn the_short_cases_hold_under_any_schedule() {
    macro_rules! check {
        ($($case:ident)*) => {$(
            Sim::seeds(0..40).steady_timers_from(ms(0)).check(async || conformance::$case(Memory::new().await).await);
        )*};
    }
    check! {
        a_pid_travels_and_comes_back_as_itself an_ask_fails_as_a_local_one_does a_monitor_sees_the_real_reason
        a_link_works_both_ways an_unlink_is_final a_far_actor_can_be_the_watcher three_nodes_pass_pids_and_replies_around
        a_lost_node_is_told_once_to_each a_supervisor_restarts_on_another_node
    }
}

#[test]
fn wherever_a_packet_is_dropped_a_stream_is_whole_or_followed_by_no_connection() {
    let lengths = Rc::new(RefCell::new(BTreeSet::new()));
    let seen = lengths.clone();
    Sim::seeds(0..300).steady_timers_from(ms(0)).check(async move || {
        let (cluster, mut mailbox) = (Memory::new().await, listener::<u64>().await);
        let (probe, network) = (probe_on(&cluster.far().await.1).await, cluster.network.clone());
        mailbox.pid().monitor(&probe);
        probe.send(Probe::Stream(mailbox.pid(), 6)).unwrap();
        probe.send(Probe::End(None)).unwrap();
        let fault = async move {
            for _ in 0..25 {
                checkpoint().await;
            }
            network.drop_next("far", "home", 1);
        };
        spawn(fault).await.detach();
        for expected in 0.. {
            match mailbox.recv().await {
                Event::Message(number) => assert_eq!(number, expected),
                Event::Down(down) => {
                    assert!(down.reason == Exit::NoConnection || (down.reason, expected) == (Exit::Normal, 6));
                    seen.borrow_mut().insert(expected);
                    break;
                }
                other => panic!("{other:?}"),
            }
        }
    });
    assert!(lengths.borrow().len() > 3, "the fault came at too few places: {lengths:?}");
}

const NAMES: [&str; 3] = ["a", "b", "c"];

/// The number of a stream, that of the message in it, some padding, and perhaps a reply.
type Letter = (usize, usize, String, Option<Reply<usize>>);

#[derive(Default)]
struct Ledger {
    /// For each stream, how many of its messages have arrived.
    arrived: RefCell<Vec<usize>>,
    /// How each ask and each link has ended.
    endings: Rc<RefCell<BTreeMap<&'static str, u32>>>,
}

impl Ledger {
    fn note(&self, ending: &'static str) {
        *self.endings.borrow_mut().entry(ending).or_default() += 1;
    }
}

async fn start(name: &str, network: &Network, ledger: &Rc<Ledger>) -> (Node, AnyPid) {
    let options = Node::builder(name).heartbeat(ms(20), 3).on_event(drop);
    let (node, ledger) = (options.start(network.transport()).await.unwrap(), ledger.clone());
    let sink = actor::spawn(async move |mut mailbox: Mailbox<Letter>| {
        mailbox.trap_exits(true);
        loop {
            if let Event::Message((stream, number, _, reply)) = mailbox.recv().await {
                assert_eq!(std::mem::replace(&mut ledger.arrived.borrow_mut()[stream], number + 1), number);
                if let Some(reply) = reply {
                    reply.send(number);
                }
            }
        }
    });
    let sink = sink.await;
    node.register("sink", &sink).unwrap();
    (node, sink.into())
}

/// Sends a burst over one connection, and waits for the end of each ask in it and of its link.
async fn stream(node: Node, to: &str, ledger: Rc<Ledger>, mut random: fastrand::Rng) -> Option<()> {
    let sink = node.connect(to).await.ok()?.lookup::<Letter>("sink").await.ok()?;
    let mut mailbox = listener::<()>().await;
    mailbox.pid().link(&sink, Link::Failure).unwrap();
    let (stream, mut answers) = (ledger.arrived.borrow().len(), Vec::new());
    ledger.arrived.borrow_mut().push(0);
    for number in 0..random.usize(1..20) {
        let padding = "x".repeat([0, 0, 100, 40_000][random.usize(..4)]);
        if random.bool() {
            answers.push((number, sink.ask(|reply| (stream, number, padding, Some(reply)))));
        } else {
            _ = sink.send((stream, number, padding, None));
        }
        if random.u8(..4) == 0 {
            sleep(ms(random.u64(..20))).await;
        }
    }
    for (number, answer) in answers {
        match answer.await {
            Ok(answer) => {
                assert!(answer == number && ledger.arrived.borrow()[stream] > number);
                ledger.note("an answer");
            }
            Err(AskError::Dead(_)) => ledger.note("a failed ask"),
            Err(other) => panic!("{other}"),
        }
    }
    let Event::Exit(signal) = mailbox.recv().await else { panic!() };
    ledger.note(if signal.reason == Exit::NoConnection { "a lost link" } else { "a link's exit" });
    assert!(timeout(ms(500), mailbox.recv()).await.is_err(), "a link has ended twice");
    Some(())
}

#[test]
fn among_delays_cuts_and_restarts_each_stream_is_a_prefix_and_each_ask_and_link_ends_once() {
    let endings = Rc::<RefCell<BTreeMap<_, _>>>::default();
    for seed in 0..40 {
        let endings = endings.clone();
        Sim::seeds(seed..seed + 1).steady_timers_from(ms(0)).check(async move || {
            let (network, mut random) = (Network::new(), fastrand::Rng::with_seed(seed));
            let ledger = Rc::new(Ledger { endings: endings.clone(), ..Ledger::default() });
            let (mut nodes, mut streams) = (Vec::new(), Vec::new());
            for name in NAMES {
                nodes.push(start(name, &network, &ledger).await);
            }
            for _ in 0..30 {
                let (one, step) = (random.usize(..3), random.usize(1..3));
                let (from, to) = (NAMES[one], NAMES[(one + step) % 3]);
                match random.u8(..12) {
                    0 => network.cut(from, to),
                    1 | 2 => network.heal(from, to),
                    3 => network.drop_next(from, to, 1),
                    4 | 5 => network.delay(from, to, ms(random.u64(..15))),
                    6 => {
                        nodes[one].0.pid().kill();
                        nodes[one].1.kill();
                        nodes[one] = start(from, &network, &ledger).await;
                    }
                    _ => streams.push(spawn(stream(nodes[one].0.clone(), to, ledger.clone(), random.fork())).await),
                }
                sleep(ms(random.u64(..10))).await;
            }
            sleep(ms(500)).await;
            for (_, sink) in nodes.iter() {
                sink.kill();
            }
            for stream in streams {
                timeout(ms(2000), stream).await.expect("an ask or a link has not ended").unwrap();
            }
        });
    }
    let endings = endings.borrow();
    assert!(endings.len() == 4 && endings.values().all(|&count| count > 100), "{endings:?}");
}

#[test]
fn the_search_places_each_kind_of_fault_and_a_stream_never_has_a_gap() {
    let stream = async || {
        let (network, mut mailbox) = (Network::new(), listener::<u64>().await);
        let options = |name| Node::builder(name).heartbeat(ms(10), 2).on_event(drop);
        let start = async |name| options(name).start(network.transport()).await.unwrap();
        let (home, far) = (start("home").await, start("far").await);
        far.register("sink", &mailbox.pid()).unwrap();
        let Ok(peer) = home.connect("far").await else { return (0, false) };
        let Ok(sink) = peer.lookup::<u64>("sink").await else { return (0, false) };
        for number in 0..3 {
            _ = sink.send(number);
            sleep(ms(1)).await;
        }
        let mut arrived = 0;
        while let Ok(Event::Message(number)) = timeout(ms(50), mailbox.recv()).await {
            assert_eq!(number, arrived);
            arrived += 1;
        }
        (arrived, sink.is_alive())
    };
    let sim = Sim::seeds(0..1).steady_timers_from(ms(0)).network_fault_at_every_packet();
    let endings = Rc::new(RefCell::new(BTreeSet::new()));
    let seen = endings.clone();
    sim.check(async move || {
        let ending = stream().await;
        seen.borrow_mut().insert(ending);
    });
    assert_eq!(endings.take(), BTreeSet::from([(0, false), (1, false), (2, false), (3, false), (3, true)]));
}

#[test]
fn a_fault_of_the_network_is_reported_and_replayed() {
    let assumes_no_fault = async || {
        let network = Network::new();
        let start = async |name| Node::builder(name).on_event(drop).start(network.transport()).await.unwrap();
        let (home, _far) = (start("home").await, start("far").await);
        home.connect("far").await.map(drop)
    };
    let with_faults = |sim: Sim| sim.steady_timers_from(ms(0)).network_fault_at_every_packet();
    let failure = with_faults(Sim::seeds(0..1)).try_check(assumes_no_fault).unwrap_err();
    assert!(failure.to_string().contains("as a fault"), "{failure}");
    let again = with_faults(Sim::replay(failure.schedule)).try_check(assumes_no_fault).unwrap_err();
    assert_eq!(again.message, failure.message);
}
