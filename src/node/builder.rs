use std::fmt;
use std::time::Duration;

use super::{Name, Node, NodeError, NodeEvent, Transport, engine};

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
    pub(super) on_event: Box<dyn Fn(NodeEvent) + Send + Sync>,
}

impl NodeBuilder {
    pub(super) fn new(name: String) -> Self {
        let node_name = name.clone();
        let on_event = Box::new(move |event: NodeEvent| event.print(&node_name));
        let heartbeat = Duration::from_secs(1);
        Self { name, settings: Settings { heartbeat, patience: 5, peer_limit: 256, spawn_limit: 100_000, on_event } }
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

    /// Called for each event, on any thread. It must not panic. By default, trouble goes to standard error.
    pub fn on_event(mut self, hook: impl Fn(NodeEvent) + Send + Sync + 'static) -> Self {
        self.settings.on_event = Box::new(hook);
        self
    }

    /// Starts the node on the running executor. Its heartbeat is a timer, so the executor is not `Done` until it stops.
    ///
    /// # Errors
    /// If the name is not valid, or the transport cannot listen.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn start(self, mut transport: impl Transport) -> Result<Node, NodeError> {
        let name = Name::new(&self.name)?;
        transport.listen(&name).await.map_err(|error| NodeError::Transport(error.into()))?;
        Ok(Node(engine::start(name, self.settings, transport)))
    }
}

impl fmt::Debug for NodeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
