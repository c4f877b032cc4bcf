//! A cluster in memory, and the suite on it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use fiberize::node::{Network, Node, NodeBuilder, NodeEvent, Peer, Transport};

use crate::conformance::{self, Cluster, probe};
use crate::support::{finish, test};

/// The node `home`, and others on demand.
#[derive(Clone)]
pub struct Memory {
    pub network: Network,
    home: Node,
    others: Rc<RefCell<Vec<Node>>>,
    pub events: Events,
}

/// The trouble that nodes have reported.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    pub fn options(&self, name: &str) -> NodeBuilder {
        let (events, speaker) = (self.clone(), name.to_owned());
        Node::builder(name).on_event(move |event| {
            if !matches!(event, NodeEvent::Connected { .. }) {
                events.0.lock().unwrap().push(format!("{speaker}: {event}"));
            }
        })
    }

    /// Since the last call, sorted.
    pub fn take(&self) -> Vec<String> {
        let mut events = std::mem::take(&mut *self.0.lock().unwrap());
        events.sort();
        events
    }
}

impl Memory {
    pub async fn new() -> Self {
        let (network, events) = (Network::new(), Events::default());
        let home = events.options("home").start(network.transport()).await.unwrap();
        Self { network, home, others: Rc::default(), events }
    }

    pub async fn add(&self, name: &str) -> Node {
        self.add_with(self.events.options(name), self.network.transport()).await
    }

    pub async fn add_with(&self, options: NodeBuilder, transport: impl Transport) -> Node {
        let node = options.start(transport).await.unwrap();
        probe::offer(&node);
        self.others.borrow_mut().push(node.clone());
        node
    }

    /// Adds the node `far`.
    pub async fn far(&self) -> (Node, Peer) {
        (self.add("far").await, self.home.connect("far").await.unwrap())
    }

    /// Without this, the heartbeats would go on for ever.
    pub fn stop(&self) {
        for node in self.others.borrow().iter().chain([&self.home]) {
            node.pid().kill();
        }
    }
}

impl Cluster for Memory {
    fn node(&self) -> &Node {
        &self.home
    }

    async fn peer(&self) -> Peer {
        let name = format!("far-{}", self.others.borrow().len());
        self.home.connect(self.add(&name).await.name()).await.unwrap()
    }

    fn crash(&self, peer: &Peer) {
        for node in self.others.borrow().iter().filter(|node| node.name() == peer.name()) {
            node.pid().kill();
        }
    }
}

#[track_caller]
pub fn in_memory(case: impl AsyncFnOnce(Memory) + 'static) {
    finish(async {
        let cluster = Memory::new().await;
        let stopped = cluster.clone();
        let _stop = crate::support::on_drop(move || stopped.stop());
        fiberize::time::timeout(std::time::Duration::from_secs(600), case(cluster)).await.expect("the case is stuck");
    });
}

macro_rules! tests {
    ($($case:ident)*) => {$(
        #[test]
        fn $case() {
            in_memory(conformance::$case);
        }
    )*};
}
conformance::cases!(tests);
