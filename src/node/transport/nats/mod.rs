//! Nodes that are joined by a NATS server.

#[cfg_attr(target_family = "wasm", path = "javascript.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod client;

use std::{fmt, io};

use client::{Client, Subscription};

use super::{Arrival, Transport};
use crate::node::Name;

/// A transport through a client of your own, whose credentials, TLS and reconnection apply. It needs the feature `nats`.
///
/// A node listens on the subject `fiberize.<cluster>.<name>`.
///
/// ```no_run
/// # #[cfg(not(target_family = "wasm"))]
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use fiberize::node::{Nats, Node};
///
/// let client = async_nats::connect("nats://127.0.0.1:4222").await?;
/// let mut executor = fiberize::Executor::new();
/// let job = executor.spawn(async {
///     let node = Node::builder("worker-1").start(Nats::new(client, "shop")).await?;
///     node.connect("front").await
/// });
/// let front = executor.drive(std::time::Duration::from_millis(1), job).await??;
/// # Ok(())
/// # }
/// ```
pub struct Nats {
    client: Client,
    cluster: String,
    subscription: Option<Subscription>,
}

impl Nats {
    /// `client` is an `async_nats::Client`, or on wasm a `NatsConnection` of the package `@nats-io/nats-core`.
    /// Only nodes of one `cluster` see each other. It is a name as a node's is, and is checked when the node starts.
    pub fn new(client: Client, cluster: impl Into<String>) -> Self {
        Self { client, cluster: cluster.into(), subscription: None }
    }

    fn subject(&self, node: &str) -> io::Result<String> {
        match [&self.cluster, node].into_iter().find(|name| !Name::is_valid(name)) {
            Some(name) => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, crate::node::NodeError::BadName(name.into())))
            }
            None => Ok(format!("fiberize.{}.{node}", self.cluster)),
        }
    }
}

impl Transport for Nats {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        self.subscription = Some(client::subscribe(&self.client, self.subject(name)?).await?);
        Ok(())
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        client::publish(&self.client, self.subject(to)?, packet).await
    }

    async fn receive(&self) -> io::Result<Arrival> {
        let subscription =
            self.subscription.as_ref().ok_or_else(|| io::Error::other("`listen` has not been called"))?;
        subscription.next().await.ok_or_else(|| io::Error::other("the NATS client has closed"))
    }

    async fn flush(&self) -> io::Result<()> {
        client::flush(&self.client).await
    }
}

impl fmt::Debug for Nats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nats").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}
