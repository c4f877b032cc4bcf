//! From a packet to the session that it belongs to.
//!
//! Each end numbers its sessions, upwards, and echoes the other's number once it knows it. Until then it only calls, and
//! sends no frames. So a packet of an earlier session fits no later one, and both ends may open at once.

use std::rc::Rc;
use std::sync::Arc;

use crate::actor::{Exit, Refusal};
use crate::checkpoint;
use crate::node::session::{Handshake, Session};
use crate::node::wire::{Header, Kind, Stamp};
use crate::node::{Arrival, Loss, Name, NodeEvent, NodeState, Transport};

pub(super) struct Reader {
    node: Arc<NodeState>,
    /// The heartbeat in which another node of this name was last heard.
    duplicate_heard: Option<u64>,
}

impl Reader {
    pub(super) fn new(node: Arc<NodeState>) -> Self {
        Self { node, duplicate_heard: None }
    }

    pub(super) async fn read(mut self, transport: Rc<impl Transport>) {
        let error = loop {
            match transport.receive().await {
                Ok(Arrival::Packet(packet)) => self.take(&packet).await,
                Ok(Arrival::Gone(name)) => self.on_gone(&name),
                Err(error) => break error,
            }
            checkpoint().await;
        };
        self.node.report(NodeEvent::TransportFailed(error.into()));
        self.node.pid.signal(&self.node.pid, Exit::NoConnection);
    }

    async fn take(&mut self, packet: &[u8]) {
        let (Header { from, life, kind }, piece) = match Header::read(packet) {
            Ok(parts) => parts,
            Err(error) => {
                return self.node.report_refusal(Header::sender_of(packet).filter(|name| Name::is_valid(name)), error);
            }
        };
        let Ok(from) = Name::new(from) else {
            return self.node.report_refusal(None, Refusal::Malformed.into());
        };
        match kind {
            Kind::Seek => self.node.signal(&from, Kind::Here),
            Kind::Here => self.on_here(&from, life),
            Kind::Close { to, session } => {
                let ours = self.node.session(life).filter(|ours| to == self.node.life && ours.number == session);
                if let Some(ours) = ours {
                    ours.lose(Loss::Closed);
                }
            }
            Kind::Data(stamp) => match self.session_of(&from, life, stamp) {
                Some(session) => session.receive(stamp, piece).await,
                None => self.reject(&from, life, stamp),
            },
        }
    }

    fn on_here(&mut self, name: &Name, life: u64) {
        if *name == self.node.name && life != self.node.life {
            if !self.has_a_duplicate() {
                self.node.report(NodeEvent::NameClash);
            }
            self.duplicate_heard = Some(self.node.beats());
        }
        self.node.found(name, Some(life));
    }

    fn has_a_duplicate(&self) -> bool {
        self.duplicate_heard.is_some_and(|then| self.node.beats() - then <= u64::from(self.node.settings.patience))
    }

    fn session_of(&self, from: &Name, life: u64, stamp: Stamp) -> Option<Arc<Session>> {
        if stamp.to != self.node.life {
            return None;
        }
        let session = match stamp.echo {
            None => self.node.open(from, life),
            Some(echo) => self.node.session(life).filter(|session| session.number == echo)?,
        };
        match session.handshake(stamp.session) {
            Handshake::Same => Some(session),
            Handshake::Stale => None,
            Handshake::Newer => {
                session.lose(Loss::Closed);
                self.session_of(from, life, stamp)
            }
        }
    }

    /// Tells the sender that its session has no other end. For another life of this name, it first waits a heartbeat to
    /// hear whether that one is still alive.
    fn reject(&self, from: &Name, life: u64, stamp: Stamp) {
        if stamp.to == self.node.life || (self.node.beats() > 0 && !self.has_a_duplicate()) {
            let close = Header {
                from: &self.node.name,
                life: stamp.to,
                kind: Kind::Close { to: life, session: stamp.session },
            };
            self.node.write_queue.queue_unsequenced(from.clone(), close.packet(&[]));
        }
    }

    fn on_gone(&self, name: &str) {
        let Ok(name) = Name::new(name) else { return };
        for session in self.node.sessions() {
            if session.peer == name {
                session.lose(Loss::Closed);
            }
        }
        self.node.found(&name, None);
    }
}
