//! Actors across heaps: in one process, on workers, or on machines joined by NATS. It needs the feature `node`.
//!
//! An actor on another node is an ordinary [`Pid`]. Its messages are copied, so they must be [`Transfer`].
//!
//! ```
//! use fiberize::actor::{Event, Mailbox, Reply};
//! use fiberize::node::{Network, Node, NodeError};
//!
//! async fn adder(mut mailbox: Mailbox<(u64, Reply<u64>)>, base: u64) {
//!     loop {
//!         // Any other event stands for a message that this build could not read, which is no reason to stop.
//!         if let Event::Message((number, reply)) = mailbox.recv().await {
//!             reply.send(base + number);
//!         }
//!     }
//! }
//!
//! fiberize::block_on(async {
//!     let network = Network::new();
//!     let here = Node::builder("here").start(network.transport()).await?;
//!     let there = Node::builder("there").start(network.transport()).await?;
//!     there.offer("adder", adder);
//!
//!     let pid = here.connect("there").await?.spawn::<(u64, Reply<u64>)>("adder", 40_u64).await?;
//!     assert_eq!(pid.ask(|reply| (2, reply)).await, Ok(42));
//!     Ok::<_, NodeError>(())
//! })?;
//! # Ok::<_, NodeError>(())
//! ```
//!
//! Order holds per pair of actors, and delivery is at most once. When anything is lost, so is the connection: every
//! link, monitor and ask across it gets [`Exit::NoConnection`], and its pids stay dead. Connect again for new ones.

mod behaviour;
mod builder;
mod encoding;
mod engine;
mod event;
mod exports;
mod name;
mod peer;
mod session;
mod state;
mod transfer;
mod transport;
mod wire;
#[cfg(all(target_family = "wasm", feature = "web"))]
pub mod workers;
mod write_queue;

use std::fmt;
use std::sync::Arc;

use behaviour::Behaviour;
pub use builder::NodeBuilder;
pub use event::{Loss, NodeError, NodeEvent, TransportError};
use name::Name;
pub use peer::Peer;
use state::NodeState;
pub use transfer::Transfer;
#[cfg(feature = "nats")]
pub use transport::Nats;
pub use transport::{Arrival, InMemory, Network, Transport};

use crate::actor::{AnyPid, Exit, IntoExit, Mailbox, Pid, RegistryError};

/// Connects this heap's actors to those of other nodes. Clones are the same node, on any thread, and dropping them
/// stops nothing.
#[derive(Clone)]
pub struct Node(Arc<NodeState>);

impl Node {
    /// The options for a node. Its name is 1 to 64 ASCII letters, digits, `-` and `_`.
    pub fn builder(name: impl Into<String>) -> NodeBuilder {
        NodeBuilder::new(name.into())
    }

    /// By which others connect to it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The local actor that runs the node. Killing it stops the node without a word, as a crash would.
    pub fn pid(&self) -> &AnyPid {
        &self.0.pid
    }

    /// Gives an actor a name by which peers can [look it up](Peer::lookup), until it ends.
    ///
    /// ```
    /// # use fiberize::actor::{self, Exit, Mailbox};
    /// # use fiberize::node::{Network, Node};
    /// # fiberize::block_on(async {
    /// let network = Network::new();
    /// let server = Node::builder("server").start(network.transport()).await.unwrap();
    /// let log = actor::spawn(async |mut mailbox: Mailbox<String>| drop(mailbox.recv().await)).await;
    /// server.register("log", &log).unwrap();
    ///
    /// let client = Node::builder("client").start(network.transport()).await.unwrap();
    /// let far_log = client.connect("server").await.unwrap().lookup::<String>("log").await.unwrap();
    /// far_log.send("hello".into()).unwrap();
    /// client.shutdown().await;
    /// assert_eq!(log.exited().await, Exit::Normal);
    /// # });
    /// ```
    ///
    /// # Errors
    /// As [`Registry::register`](crate::actor::Registry::register).
    pub fn register<M: Transfer>(&self, name: impl Into<String>, pid: &Pid<M>) -> Result<(), RegistryError> {
        self.0.exports.enter_typed(pid, &self.0.settings.type_names);
        self.0.registry.register(name, pid)
    }

    /// The actor that has been registered here as `name`.
    ///
    /// # Errors
    /// If none has, or it receives another type than `M`.
    pub fn lookup<M: Transfer>(&self, name: &str) -> Result<Pid<M>, RegistryError> {
        self.0.registry.lookup(name)
    }

    /// Lets peers [spawn](Peer::spawn) `body` by name, in place of any earlier one. Nothing else can be started from
    /// outside. The actors run on the node's executor, and are killed when the node stops.
    ///
    /// What is offered in the step in which [`start`](NodeBuilder::start) returns is there before any peer can ask.
    pub fn offer<M: Transfer, A: Transfer, R: IntoExit>(
        &self,
        name: impl Into<String>,
        body: impl AsyncFn(Mailbox<M>, A) -> R + Send + Sync + 'static,
    ) {
        let name = name.into();
        let behaviour = Arc::new(Behaviour::new(name.clone(), body, &self.0.settings.type_names));
        let _earlier = self.0.behaviours.lock().insert(name, behaviour);
    }

    /// Finds the node that has `name` now. It asks at each heartbeat, so that node may still be starting.
    /// Dropping the future changes nothing.
    ///
    /// # Errors
    /// If the name is not valid, nobody answers within the [patience](NodeBuilder::heartbeat), this node has stopped,
    /// or it has as many peers as it allows. If the transport is failing, [`on_event`](NodeBuilder::on_event) has its error.
    pub async fn connect(&self, name: &str) -> Result<Peer, NodeError> {
        self.0.seek(Name::new(name)?).await?
    }

    /// Sends what is queued, says goodbye to its peers, and stops. It takes effect when called.
    ///
    /// Its future gives [`Exit::Shutdown`] if the transport took everything, and [`Exit::Killed`] if the node gave up, as it does
    /// once nothing has gone for its patience. Only an answer shows that a message has been handled.
    pub fn shutdown(&self) -> impl Future<Output = Exit> + use<> {
        self.0.write_queue.finish();
        self.0.pid.exited()
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.name()).finish()
    }
}
