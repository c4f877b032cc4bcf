use std::time::Duration;
use std::{fmt, io};

use super::wire::{LARGEST_PACKET, TypeNames};
use super::{Name, Node, NodeError, NodeEvent, Transfer, Transport, engine};

/// A smaller packet would be mostly header.
const SMALLEST_PACKET: usize = 512;

/// Options for a node. It comes from [`Node::builder`].
#[must_use = "a builder starts nothing until `start` is awaited"]
pub struct NodeBuilder {
    name: String,
    settings: Settings,
}

pub(super) struct Settings {
    pub(super) heartbeat: Duration,
    pub(super) patience: u32,
    pub(super) peer_limit: usize,
    pub(super) spawn_limit: usize,
    pub(super) largest_packet: usize,
    pub(super) type_names: TypeNames,
    pub(super) on_event: Box<dyn Fn(NodeEvent) + Send + Sync>,
}

impl NodeBuilder {
    pub(super) fn new(name: String) -> Self {
        let node_name = name.clone();
        let on_event = Box::new(move |event: NodeEvent| event.print(&node_name));
        let settings = Settings {
            heartbeat: Duration::from_secs(1),
            patience: 5,
            peer_limit: 256,
            spawn_limit: 100_000,
            largest_packet: LARGEST_PACKET,
            type_names: TypeNames::default(),
            on_event,
        };
        Self { name, settings }
    }

    /// Has the node call each peer once a `period`, and lose one that is silent for more than `patience` of them. The
    /// default is 1 second and 5. Peers need not agree.
    ///
    /// # Panics
    /// If either is zero.
    #[track_caller]
    pub fn heartbeat(mut self, period: Duration, patience: u32) -> Self {
        assert!(
            !period.is_zero() && patience > 0,
            "no peer could answer in no time; give a period and a patience above 0"
        );
        self.settings.heartbeat = period;
        self.settings.patience = patience;
        self
    }

    /// How many peers it has at most, 256 by default. A lost one counts until its mail has been read.
    pub fn peer_limit(mut self, peers: usize) -> Self {
        self.settings.peer_limit = peers;
        self
    }

    /// How many actors that peers have spawned may be alive at once, 100,000 by default.
    pub fn spawn_limit(mut self, actors: usize) -> Self {
        self.settings.spawn_limit = actors;
        self
    }

    /// Has a type of message, or of a behaviour's argument, known by `name`. Each node that uses it must give the same.
    ///
    /// A type with no name is known by what the compiler calls it, less its crate, as in `chat::Message`. That changes when the
    /// type is moved or renamed, and may change with the compiler. A node whose `name` is that default understands one that has given none.
    /// A name is for the whole type: naming `Job` does not name `Vec<Job>`, and the `T` of a `Pid<T>` in a message needs its own.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Order(u64);
    ///
    /// let options = fiberize::node::Node::builder("shop").name_type::<Order>("shop.order");
    /// ```
    pub fn name_type<T: Transfer>(mut self, name: &str) -> Self {
        self.settings.type_names.insert::<T>(name);
        self
    }

    /// Called for each event, on any thread. It must not panic. By default, trouble goes to standard error.
    pub fn on_event(mut self, hook: impl Fn(NodeEvent) + Send + Sync + 'static) -> Self {
        self.settings.on_event = Box::new(hook);
        self
    }

    /// Starts the node on the running executor. Its heartbeat is a timer, so the executor is not `Done` until it stops.
    ///
    /// # Errors
    /// If the name is not valid, or the transport cannot listen, or cannot carry packets of 512 bytes.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn start(mut self, mut transport: impl Transport) -> Result<Node, NodeError> {
        let name = Name::new(&self.name)?;
        transport.listen(&name).await.map_err(|error| NodeError::Transport(error.into()))?;
        let largest = transport.largest_packet();
        if largest < SMALLEST_PACKET {
            let text = format!("its packets hold {largest} bytes, and a node needs {SMALLEST_PACKET}");
            return Err(NodeError::Transport(io::Error::new(io::ErrorKind::InvalidInput, text).into()));
        }
        self.settings.largest_packet = largest.min(LARGEST_PACKET);
        Ok(Node(engine::start(name, self.settings, transport)))
    }
}

impl fmt::Debug for NodeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
