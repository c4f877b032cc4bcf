//! A node's fibers. Its actor writes to the transport, one child reads, and one beats. So a write that stalls stops
//! neither the mail that comes in nor the watch on silent peers.

mod reader;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use reader::Reader;

use super::builder::Settings;
use super::wire::Kind;
use super::{Name, NodeEvent, NodeState, Transport};
use crate::actor::{self, Exit, Mailbox};
use crate::kernel::ext::{self, Handle};
use crate::time::sleep;
use crate::{Builder, Priority, checkpoint};

/// Closes the node however the node ends, even before its first step.
struct Closing(Arc<NodeState>);

impl Drop for Closing {
    fn drop(&mut self) {
        let node = self.0.clone();
        ext::defer_async(async move { node.close().await });
    }
}

pub(super) fn start(name: Name, settings: Settings, transport: impl Transport) -> Arc<NodeState> {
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
    let transport = Rc::new(transport);
    let reader = Builder::new().name("reader").spawn(Reader::new(node.clone()).read(transport.clone())).await.fiber();
    Builder::new().name("heart").spawn(beat(node.clone())).await.detach();
    write(node, &*transport).await;
    reader.cancel();
    node.close_sessions().await;
    write(node, &*transport).await;
    if let Err(error) = transport.flush().await {
        node.report(NodeEvent::TransportFailed(error.into()));
    }
    Exit::Shutdown
}

/// Sends packets until the node is finishing and nothing is queued.
async fn write(node: &NodeState, transport: &impl Transport) {
    while let Some((to, packet)) = node.write_queue.next(|| queued_bytes(node) > 0).await {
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
async fn beat(node: Arc<NodeState>) {
    let (mut beats_without_progress, mut least_queued) = (0, None);
    while beats_without_progress <= node.settings.patience {
        // Any other node that has this name answers too.
        node.signal(&node.name, Kind::Seek);
        sleep(node.settings.heartbeat).await;
        node.beat().await;
        for session in node.sessions() {
            session.beat();
            checkpoint().await;
        }
        if node.write_queue.is_finishing() {
            let queued = queued_bytes(&node);
            let least = least_queued.get_or_insert(queued);
            beats_without_progress = if queued < *least { 0 } else { beats_without_progress + 1 };
            *least = queued.min(*least);
        }
    }
    node.pid.kill();
}
