//! Nodes that are joined by a NATS server.

#[cfg_attr(target_family = "wasm", path = "javascript.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod client;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;
use std::{fmt, io};

use client::{Client, Subscription};

use super::{Arrival, Transport};
use crate::checkpoint;
use crate::node::Name;
use crate::node::name::new_life;
use crate::time::timeout;

/// Begins what a transport sends to itself. No version of the format has this byte.
const PROBE: u8 = 0;
/// A probe is sent again so often, as a client that is reconnecting or overrun may lose it.
const PROBE_PERIOD: Duration = Duration::from_millis(500);
/// A server says nothing to a client's caller when it denies a subscription, so only time can tell.
const LONGEST_LISTEN: Duration = Duration::from_secs(5);

/// A transport through a client of your own, whose credentials, TLS and reconnection apply. It needs the feature `nats`.
///
/// A node listens on the subject `fiberize.<cluster>.<name>`. It starts once it has heard itself there, and fails if it does
/// not within 5 seconds. So its user needs the right to publish and subscribe to that, and its client must not set `no_echo`.
///
/// ```
/// # #[cfg(target_family = "wasm")] fn main() {}
/// # #[cfg(not(target_family = "wasm"))]
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use std::{io::{BufRead, BufReader}, process::{Child, Command, Stdio}};
/// # struct Server(Child);
/// # impl Drop for Server { fn drop(&mut self) { _ = self.0.kill(); } }
/// # let mut server = Server(Command::new("nats-server").args(["-a", "127.0.0.1", "-p", "-1"]).stderr(Stdio::piped()).spawn()?);
/// # let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map_while(Result::ok);
/// # let address = log.find_map(|line| Some(line.split_once("client connections on ")?.1.to_owned())).unwrap();
/// use fiberize::actor::{self, Event, Mailbox, Reply};
/// use fiberize::node::{Nats, Node, NodeError};
///
/// let client = async_nats::connect(address).await?;
/// let mut executor = fiberize::Executor::new();
/// let job = executor.spawn(async move {
///     // As a rule, each node has a process of its own.
///     let store = Node::builder("store").start(Nats::new(client.clone(), "shop")).await?;
///     let stock = actor::spawn(async |mut mailbox: Mailbox<Reply<u32>>| {
///         if let Event::Message(reply) = mailbox.recv().await {
///             reply.send(7);
///         }
///     });
///     store.register("stock", &stock.await).unwrap();
///
///     let front = Node::builder("front").start(Nats::new(client, "shop")).await?;
///     let stock = front.connect("store").await?.lookup::<Reply<u32>>("stock").await?;
///     Ok::<_, NodeError>(stock.ask(|reply| reply).await?)
/// });
/// assert_eq!(executor.drive(std::time::Duration::from_millis(1), job).await??, 7);
/// # Ok(())
/// # }
/// ```
pub struct Nats {
    client: Client,
    cluster: String,
    /// The node's own subject, and the subscription to it.
    listening: Option<(String, Subscription)>,
    /// What came before the first probe did.
    early: RefCell<VecDeque<Vec<u8>>>,
}

impl Nats {
    /// `client` is an `async_nats::Client`, or on wasm a `NatsConnection` of the package `@nats-io/nats-core`.
    /// Only nodes of one `cluster` see each other. It is a name as a node's is, and is checked when the node starts.
    pub fn new(client: Client, cluster: impl Into<String>) -> Self {
        Self { client, cluster: cluster.into(), listening: None, early: RefCell::default() }
    }

    fn subject(&self, node: &str) -> io::Result<String> {
        match [&self.cluster, node].into_iter().find(|name| !Name::is_valid(name)) {
            Some(name) => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, crate::node::NodeError::BadName(name.into())))
            }
            None => Ok(format!("fiberize.{}.{node}", self.cluster)),
        }
    }

    fn listening(&self) -> io::Result<&(String, Subscription)> {
        self.listening.as_ref().ok_or_else(|| io::Error::other("`listen` has not been called"))
    }

    async fn next_packet(&self) -> io::Result<Vec<u8>> {
        self.listening()?.1.next().await.ok_or_else(|| io::Error::other("the NATS client has closed the subscription"))
    }

    /// Waits to hear a probe of its own. The server handles what a client says in order, so it then has all that came before.
    async fn round_trip(&self, mut on_other: impl FnMut(Vec<u8>)) -> io::Result<()> {
        let probe = [&[PROBE], &new_life().to_le_bytes()[..]].concat();
        loop {
            client::publish(&self.client, self.listening()?.0.clone(), probe.clone()).await?;
            let hear_it = async {
                loop {
                    match self.next_packet().await? {
                        packet if packet == probe => return Ok(()),
                        packet => on_other(packet),
                    }
                    checkpoint().await;
                }
            };
            if let Ok(heard) = timeout(PROBE_PERIOD, hear_it).await {
                return heard;
            }
        }
    }
}

impl Transport for Nats {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        let subject = self.subject(name)?;
        self.listening = Some((subject.clone(), client::subscribe(&self.client, subject.clone()).await?));
        let heard = timeout(LONGEST_LISTEN, self.round_trip(|packet| self.early.borrow_mut().push_back(packet))).await;
        heard.unwrap_or_else(|_| {
            let causes =
                "the server denies that subject to this user, or is out of reach, or the client has set `no_echo`";
            Err(io::Error::new(io::ErrorKind::TimedOut, format!("nothing sent to {subject} came back: {causes}")))
        })
    }

    fn largest_packet(&self) -> usize {
        client::max_payload(&self.client)
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        client::publish(&self.client, self.subject(to)?, packet).await
    }

    async fn receive(&self) -> io::Result<Arrival> {
        loop {
            let early = self.early.borrow_mut().pop_front();
            let packet = if let Some(packet) = early { packet } else { self.next_packet().await? };
            if packet.first() != Some(&PROBE) {
                return Ok(Arrival::Packet(packet));
            }
            checkpoint().await;
        }
    }

    async fn flush(&self) -> io::Result<()> {
        self.round_trip(drop).await
    }
}

impl fmt::Debug for Nats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nats").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}
