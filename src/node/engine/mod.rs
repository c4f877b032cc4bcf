//! A node's fibers. Its actor writes to the transport, one child reads, and one beats. So a write that stalls stops
//! neither the mail that comes in nor the watch on silent peers.

mod reader;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use reader::Reader;

use super::builder::Settings;
use super::wire::{Kind, LARGEST_HEADER};
use super::{Name, NodeEvent, NodeState, Transport};
use crate::actor::{self, Exit, Mailbox};
use crate::kernel::ext::{self, Handle};
use crate::time::sleep;
use crate::util::probe::{self, Note};
use crate::{Builder, Priority, checkpoint};

/// A shutdown also waits for so many bytes that are queued after it has begun.
const LATE_BYTES: usize = 2 << 20;

/// Closes the node however the node ends, even before its first step.
struct Closing(Arc<NodeState>);

impl Drop for Closing {
    fn drop(&mut self) {
        let node = self.0.clone();
        ext::defer_async(async move { node.close().await });
    }
}

pub(super) fn start(name: Name, settings: Settings, transport: impl Transport) -> Arc<NodeState> {
    probe::note(|| Note::Opaque);
    let closing = Rc::new(OnceCell::<Closing>::new());
    let given = closing.clone();
    let body = async move |_: Mailbox<()>| run(&given.get().expect("it is set before any step").0, transport).await;
    let at = Handle::current("a node's `start` was awaited", "await it in one").into_spawner();
    // However many fibers are busy, heartbeats must go out.
    let pid = actor::Builder::new().name(format!("node {}", &*name)).priority(Priority::High).spawn_on(&at, body);
    closing.get_or_init(|| Closing(Arc::new(NodeState::new(name, pid.into(), settings)))).0.clone()
}

async fn run(node: &Arc<NodeState>, transport: impl Transport) -> Exit {
    #[cfg(all(target_family = "wasm", feature = "web"))]
    let _awake = crate::host::web::StayAwake::new();
    let (transport, written) = (Rc::new(transport), Rc::<Cell<usize>>::default());
    let reader = Builder::new().name("reader").spawn(Reader::new(node.clone()).read(transport.clone())).await.fiber();
    Builder::new().name(crate::sim::HEARTBEAT).spawn(beat(node.clone(), written.clone())).await.detach();
    write(node, &*transport, &written).await;
    reader.cancel();
    node.close_sessions().await;
    write(node, &*transport, &written).await;
    if let Err(error) = transport.flush().await {
        node.report(NodeEvent::TransportFailed(error.into()));
    }
    Exit::Shutdown
}

/// Sends packets until the node is finishing and nothing is queued. It adds the bytes of their pieces to `written`.
async fn write(node: &NodeState, transport: &impl Transport, written: &Cell<usize>) {
    while let Some((to, packet)) = node.write_queue.next(|| queued_bytes(node) > 0).await {
        written.update(|bytes| bytes.saturating_add(packet.len().saturating_sub(LARGEST_HEADER)));
        if let Err(error) = transport.send(&to, packet).await {
            node.report(NodeEvent::TransportFailed(error.into()));
        }
    }
}

/// What sessions have yet to send, for want of a turn, a handshake or an acknowledgement.
fn queued_bytes(node: &NodeState) -> usize {
    node.sessions().iter().map(|session| session.queued_bytes()).sum()
}

/// Sends heartbeats, and loses the peers that are silent. It also ends a shutdown that makes no progress.
async fn beat(node: Arc<NodeState>, written: Rc<Cell<usize>>) {
    let (mut beats_without_progress, mut bytes_to_wait_for) = (0, None);
    while beats_without_progress <= node.settings.patience {
        // Any other node that has this name answers too.
        node.signal(&node.name, Kind::Seek);
        sleep(node.settings.heartbeat).await;
        node.beat().await;
        for session in node.sessions() {
            session.beat();
            checkpoint().await;
        }
        node.trial_slots.offer(0);
        let written = written.take();
        if node.write_queue.is_finishing() {
            let left = bytes_to_wait_for.get_or_insert_with(|| written + queued_bytes(&node) + LATE_BYTES);
            *left = left.saturating_sub(written);
            beats_without_progress = if written > 0 && *left > 0 { 0 } else { beats_without_progress + 1 };
        }
    }
    node.pid.kill();
}
