//! A transport of the user's own that fails, stalls, or knows who is gone.

use std::cell::Cell;
use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use fiberize::actor::{Event, Exit, Mailbox, Pid};
use fiberize::node::{Arrival, InMemory, Node, NodeError, Transport};
use fiberize::time::{now, sleep};
use futures_lite::future::or;

use crate::conformance::probe::{Probe, listener};
use crate::conformance::probe_on;
use crate::memory::{Memory, in_memory};
use crate::support::{ms, test};

#[derive(Clone, Copy, Default)]
enum Sending {
    #[default]
    Works,
    Fails,
    Stalls,
}

struct Scripted {
    wire: InMemory,
    sending: Rc<Cell<Sending>>,
    /// What `receive` gives besides packets.
    news: Cell<Option<Mailbox<io::Result<Arrival>>>>,
}

impl Transport for Scripted {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        self.wire.listen(name).await
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        match self.sending.get() {
            Sending::Works => self.wire.send(to, packet).await,
            Sending::Fails => Err(io::Error::other("unplugged")),
            Sending::Stalls => pending().await,
        }
    }

    async fn receive(&self) -> io::Result<Arrival> {
        let mut news = self.news.take().unwrap();
        let scripted = async { if let Event::Message(news) = news.recv().await { news } else { panic!() } };
        let arrival = or(scripted, self.wire.receive()).await;
        self.news.set(Some(news));
        arrival
    }

    async fn flush(&self) -> io::Result<()> {
        Err(io::Error::other("not flushed"))
    }
}

/// The node `own`, a probe that it has spawned on `far`, and its transport's controls.
async fn scripted(cluster: &Memory) -> (Node, Pid<Probe>, Rc<Cell<Sending>>, Pid<io::Result<Arrival>>) {
    let (sending, news) = (Rc::<Cell<Sending>>::default(), listener().await);
    let told = news.pid();
    let transport =
        Scripted { wire: cluster.network.transport(), sending: sending.clone(), news: Cell::new(Some(news)) };
    let node = cluster.add_with(cluster.events.options("own"), transport).await;
    let probe = probe_on(&node.connect(cluster.add("far").await.name()).await.unwrap()).await;
    sleep(ms(1)).await;
    (node, probe, sending, told)
}

#[test]
fn a_failed_send_is_reported_and_counts_as_a_gap() {
    in_memory(async |cluster| {
        let (_, probe, sending, _) = scripted(&cluster).await;
        sending.set(Sending::Fails);
        probe.send(Probe::Note(1)).unwrap();
        sleep(ms(1)).await;
        assert_eq!(cluster.events.take(), ["own: the transport failed: unplugged"]);
        sending.set(Sending::Works);
        assert_eq!(probe.exited().await, Exit::NoConnection);
    });
}

#[test]
fn a_failed_receive_stops_the_node() {
    in_memory(async |cluster| {
        let (node, probe, _, news) = scripted(&cluster).await;
        news.send(Err(io::Error::other("closed"))).unwrap();
        assert_eq!([node.pid().exited().await, probe.exited().await], [Exit::NoConnection, Exit::NoConnection]);
        assert!(cluster.events.take().contains(&"own: the transport failed: closed".into()));
    });
}

#[test]
fn a_node_that_is_known_to_be_gone_is_not_waited_for() {
    in_memory(async |cluster| {
        let ((node, probe, _, news), began) = (scripted(&cluster).await, now());
        let tell = async { ["far", "nobody"].map(|name| news.send(Ok(Arrival::Gone(name.into()))).unwrap()) };
        let (sought, _) = futures_lite::future::zip(node.connect("nobody"), tell).await;
        assert_eq!(
            (sought.unwrap_err(), probe.exited().await, now()),
            (NodeError::NoConnection, Exit::NoConnection, began)
        );
    });
}

#[test]
fn a_shutdown_flushes_and_gives_up_on_a_stalled_transport() {
    in_memory(async |cluster| {
        assert_eq!(scripted(&cluster).await.0.shutdown().await, Exit::Shutdown);
        assert!(cluster.events.take().contains(&"own: the transport failed: not flushed".into()));
    });
    in_memory(async |cluster| {
        let ((node, probe, sending, _), began) = (scripted(&cluster).await, now());
        sending.set(Sending::Stalls);
        probe.send(Probe::Note(1)).unwrap();
        assert_eq!(node.shutdown().await, Exit::Killed);
        assert!(now() - began <= Duration::from_secs(6));
    });
}

#[test]
fn a_transport_that_cannot_listen_gives_the_kind_of_its_error() {
    struct Deaf;

    impl Transport for Deaf {
        async fn listen(&mut self, _: &str) -> io::Result<()> {
            Err(io::Error::new(io::ErrorKind::AddrInUse, "taken"))
        }

        async fn send(&self, _: &str, _: Vec<u8>) -> io::Result<()> {
            pending().await
        }

        async fn receive(&self) -> io::Result<Arrival> {
            pending().await
        }
    }

    let error = crate::support::finish(Node::builder("deaf").start(Deaf)).unwrap_err();
    let source = std::error::Error::source(&error).unwrap().downcast_ref::<fiberize::node::TransportError>().unwrap();
    assert_eq!((source.kind(), &*source.to_string()), (io::ErrorKind::AddrInUse, "taken"));
}
