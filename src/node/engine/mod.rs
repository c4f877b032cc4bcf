//! A node's fibers. Its actor writes to the transport, one child reads, and one beats. So a write that stalls stops
//! neither the mail that comes in nor the watch on silent peers.

mod reader;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use reader::Reader;

use super::builder::Settings;
use super::wire::Kind;
use super::{Hub, Name, NodeEvent, Transport};
use crate::actor::{self, Exit, Mailbox};
use crate::kernel::ext;
use crate::time::sleep;
use crate::{Builder, Priority, checkpoint};

/// Closes the hub however the node ends, even before its first step.
struct Closing(Arc<Hub>);

impl Drop for Closing {
    fn drop(&mut self) {
        let hub = self.0.clone();
        ext::defer_async(async move { hub.close().await });
    }
}

pub(super) fn start(name: Name, settings: Settings, transport: impl Transport) -> Arc<Hub> {
    let closing = Rc::new(OnceCell::<Closing>::new());
    let given = closing.clone();
    let body = async move |_: Mailbox<()>| run(&given.get().expect("it is set before any step").0, transport).await;
    let at = ext::spawner_for("a node's `start` was awaited", "await it in one");
    // However many fibers are busy, heartbeats must go out.
    let pid = actor::Builder::new().name(format!("node {}", &*name)).priority(Priority::High).spawn_on(&at, body);
    closing.get_or_init(|| Closing(Arc::new(Hub::new(name, pid.into(), settings)))).0.clone()
}

async fn run(hub: &Arc<Hub>, transport: impl Transport) -> Exit {
    let transport = Rc::new(transport);
    let reader = Builder::new().name("reader").spawn(Reader::new(hub.clone()).read(transport.clone())).await.fiber();
    Builder::new().name("heart").spawn(beat(hub.clone())).await.detach();
    write(hub, &*transport).await;
    reader.cancel();
    hub.hang_up().await;
    write(hub, &*transport).await;
    if let Err(error) = transport.flush().await {
        hub.report(NodeEvent::TransportFailed(error.to_string()));
    }
    Exit::Shutdown
}

/// Returns once the node is finishing, and nothing is queued.
async fn write(hub: &Hub, transport: &impl Transport) {
    let awaits_a_handshake = || hub.sessions().iter().any(|session| session.has_frames_to_send());
    while let Some((to, packet)) = hub.dispatch.next(awaits_a_handshake).await {
        if let Err(error) = transport.send(&to, packet).await {
            hub.report(NodeEvent::TransportFailed(error.to_string()));
        }
    }
}

/// Silence is counted in beats, not in time, so that a stall of this node is not held against its peers.
async fn beat(hub: Arc<Hub>) {
    let mut beats_spent_finishing = 0;
    while beats_spent_finishing <= hub.settings.patience {
        // Any other node that has this name answers too.
        hub.signal(&hub.name, Kind::Seek);
        sleep(hub.settings.heartbeat).await;
        hub.beat().await;
        for session in hub.sessions() {
            session.beat();
            checkpoint().await;
        }
        beats_spent_finishing += u32::from(hub.dispatch.is_finishing());
    }
    hub.pid.kill();
}
