//! Nodes in separate processes, joined by a real `nats-server`, which must be on the path.
//!
//! With the arguments `ADDRESS NAME` it is one of the far nodes, until its input ends.

#[path = "../node/conformance/mod.rs"]
mod conformance;
mod server;
mod settings;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use conformance::probe::{self, Probe, listener};
use conformance::{Cluster, notes, probe_on};
use fiberize::actor::{Event, Exit, Mailbox};
use fiberize::node::{Nats, Node, NodeError, NodeEvent, Peer};
use fiberize::time::timeout;
use server::{Process, Server};

#[derive(Clone)]
struct Processes {
    node: Node,
    address: String,
    running: Rc<RefCell<BTreeMap<String, Process>>>,
}

impl Processes {
    async fn start(&self, name: &str) -> Peer {
        let mut far = Command::new(std::env::current_exe().unwrap());
        far.args([&self.address, name]).stdin(Stdio::piped());
        self.running.borrow_mut().insert(name.into(), Process::start(&mut far));
        self.node.connect(name).await.unwrap()
    }

    fn kill(&self, name: &str) {
        self.running.borrow_mut().get_mut(name).unwrap().kill();
    }
}

impl Cluster for Processes {
    fn node(&self) -> &Node {
        &self.node
    }

    async fn peer(&self) -> Peer {
        let name = format!("far-{}", self.running.borrow().len());
        self.start(&name).await
    }

    fn crash(&self, peer: &Peer) {
        self.kill(peer.name());
    }
}

async fn start_node(name: &str, client: async_nats::Client) -> Node {
    let options = Node::builder(name).heartbeat(Duration::from_millis(100), 30).on_event(drop);
    options.start(Nats::new(client, "test")).await.unwrap()
}

/// Reads an endless stream from `from` up to `to`, or until the connection is lost, and gives the next number.
async fn read_stream(mailbox: &mut Mailbox<u64>, from: u64, to: u64) -> Result<u64, u64> {
    for expected in from..to {
        match mailbox.recv().await {
            Event::Message(number) => assert_eq!(number, expected),
            Event::Down(down) if down.reason == Exit::NoConnection => return Err(expected),
            other => panic!("{other:?}"),
        }
    }
    Ok(to)
}

/// Has `fault` happen in the middle of a stream, and says how that went on.
async fn interrupt_a_stream(peer: &Peer, fault: impl FnOnce()) -> Result<u64, u64> {
    let (probe, mut mailbox) = (probe_on(peer).await, listener::<u64>().await);
    mailbox.pid().monitor(&probe);
    probe.send(Probe::Stream(mailbox.pid(), u64::MAX)).unwrap();
    let so_far = read_stream(&mut mailbox, 0, 20_000).await.unwrap();
    fault();
    // That is more than the window lets be on its way.
    let outcome = read_stream(&mut mailbox, so_far, 200_000).await;
    probe.kill();
    if outcome.is_err() {
        assert!(timeout(Duration::from_millis(500), mailbox.recv()).await.is_err(), "something came after the loss");
    }
    outcome
}

async fn faults(cluster: Processes, mut server: Server, client: async_nats::Client) {
    let first_life = cluster.start("phoenix").await;
    let old = probe_on(&first_life).await;
    let count = interrupt_a_stream(&first_life, || cluster.kill("phoenix")).await.unwrap_err();
    println!("a killed node: {count} messages in order, and then no connection");
    let second_life = cluster.start("phoenix").await;
    assert_ne!(probe_on(&second_life).await.id().node(), old.id().node());
    assert!(old.send(Probe::Note(1)).is_err());

    for _ in 0..3 {
        let peer = cluster.node.connect("phoenix").await.unwrap();
        match interrupt_a_stream(&peer, || server.restart()).await {
            Ok(count) => println!("a restarted server: all {count} messages in order"),
            Err(count) => println!("a restarted server: {count} messages in order, and then no connection"),
        }
    }
    notes(&probe_on(&cluster.node.connect("phoenix").await.unwrap()).await).await;

    let mut events = listener::<NodeEvent>().await;
    let told = events.pid();
    let namesake = Node::builder("phoenix").on_event(move |event| _ = told.send(event));
    namesake.start(Nats::new(client.clone(), "test")).await.unwrap();
    assert!(matches!(events.recv().await, Event::Message(NodeEvent::NameClash)));

    let error = Node::builder("any").start(Nats::new(client, "test.>")).await.unwrap_err();
    let NodeError::Transport(error) = error else { panic!("{error}") };
    assert_eq!(error.to_string(), NodeError::BadName("test.>".into()).to_string());
    assert_eq!(error.kind(), std::io::ErrorKind::InvalidInput);
    assert_eq!(cluster.node.shutdown().await, Exit::Shutdown);
}

fn main() {
    // The client's task runs on tokio's thread, and the fibers on this one.
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let connect = |address: &str| tokio.block_on(async_nats::connect(address)).unwrap();
    if let [_, address, name] = &std::env::args().collect::<Vec<_>>()[..]
        && address.starts_with("nats://")
    {
        std::thread::spawn(|| std::process::exit(std::io::stdin().lines().count() as i32));
        let (client, name) = (connect(address), name.clone());
        return fiberize::block_on(async move {
            let node = start_node(&name, client).await;
            probe::offer(&node);
            node.pid().exited().await;
        });
    }

    settings::check_all(|server, options| tokio.block_on(options.connect(server.address())).unwrap());
    let server = Server::start();
    let (client, address) = (connect(&server.address()), server.address());
    fiberize::block_on(async move {
        let cluster = Processes { node: start_node("home", client.clone()).await, address, running: Rc::default() };
        let count = conformance::run_all(cluster.clone(), |case| println!("test {case} ... ok")).await;
        cluster.running.borrow_mut().clear();
        timeout(Duration::from_secs(120), faults(cluster, server, client)).await.unwrap();
        println!("{count} cases and the faults passed over NATS");
    });
}
