//! What carries packets between nodes.

mod inbox;
mod memory;
#[cfg(feature = "nats")]
mod nats;

use std::io;

pub(super) use inbox::Inbox;
pub use memory::{InMemory, Network};
#[cfg(feature = "nats")]
pub use nats::Nats;

/// Carries packets of up to 16 KiB to nodes by name. Routing, authentication and reconnection are its business.
///
/// It may lose packets, repeat them, or let one overtake another. The nodes detect all three, and lose the
/// connection if a packet has gone missing. Its futures are polled in fibers, with one `send` and one `receive` at a time.
#[expect(async_fn_in_trait, reason = "a node stays on its thread, so nobody needs these futures to be `Send`")]
pub trait Transport: 'static {
    /// Called once, first. Once it returns, packets that are sent to `name` must arrive. A name is 1 to 64 ASCII letters, digits, `-` and `_`.
    ///
    /// # Errors
    /// They keep the node from starting.
    async fn listen(&mut self, name: &str) -> io::Result<()>;

    /// How many bytes a packet may have, if that is under 16 KiB. It is asked once, after `listen`.
    fn largest_packet(&self) -> usize {
        usize::MAX
    }

    /// Sends a packet to every node that listens as `to`, which may be this one, or none.
    ///
    /// # Errors
    /// They are reported, and the packet counts as lost.
    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()>;

    /// Waits for the next arrival.
    ///
    /// # Errors
    /// They are reported, and stop the node with `Exit::NoConnection`.
    async fn receive(&self) -> io::Result<Arrival>;

    /// Called last in a [shutdown](super::Node::shutdown), to wait until what was sent would outlast the process.
    ///
    /// # Errors
    /// They are reported.
    async fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}

/// What a [`Transport`] gives its node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// As it was sent.
    Packet(Vec<u8>),
    /// The node of this name is known to be gone, so there is no need to wait for its silence.
    Gone(String),
}
