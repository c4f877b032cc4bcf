//! From a packet to the session that it belongs to.
//!
//! Each end numbers its sessions, upwards, and echoes the other's number once it knows it. Until then it only calls, and
//! sends no frames. So a packet of an earlier session fits no later one, and both ends may open at once.

use std::rc::Rc;
use std::sync::Arc;

use crate::actor::{Exit, Refusal};
use crate::checkpoint;
use crate::node::session::{Meeting, Session};
use crate::node::wire::{Header, Kind, Stamp};
use crate::node::{Arrival, Hub, Loss, Name, NodeEvent, Transport};

pub(super) struct Reader {
    hub: Arc<Hub>,
    /// The heartbeat in which another node of this name was last heard.
    rival_heard: Option<u64>,
}

impl Reader {
    pub(super) fn new(hub: Arc<Hub>) -> Self {
        Self { hub, rival_heard: None }
    }

    pub(super) async fn read(mut self, transport: Rc<impl Transport>) {
        let error = loop {
            match transport.receive().await {
                Ok(Arrival::Packet(packet)) => self.take(&packet).await,
                Ok(Arrival::Gone(name)) => self.mourn(&name),
                Err(error) => break error,
            }
            checkpoint().await;
        };
        self.hub.report(NodeEvent::TransportFailed(error.to_string()));
        self.hub.pid.signal(&self.hub.pid, Exit::NoConnection);
    }

    async fn take(&mut self, packet: &[u8]) {
        let (Header { from, life, kind }, frames) = match Header::read(packet) {
            Ok(parts) => parts,
            Err(reason) => return self.hub.report(NodeEvent::Refused { peer: None, reason }),
        };
        let Ok(from) = Name::new(from) else {
            return self.hub.report(NodeEvent::Refused { peer: None, reason: Refusal::Malformed });
        };
        match kind {
            Kind::Seek => self.hub.signal(&from, Kind::Here),
            Kind::Here => self.hear_of(&from, life),
            Kind::Close { to, session } => {
                let ours = self.hub.session(life).filter(|ours| to == self.hub.life && ours.number == session);
                ours.into_iter().for_each(|ours| ours.lose(Loss::Closed));
            }
            Kind::Data(stamp) => match self.session_of(&from, life, stamp) {
                Some(session) => session.receive(stamp, frames).await,
                None => self.disown(&from, life, stamp),
            },
        }
    }

    fn hear_of(&mut self, name: &Name, life: u64) {
        if *name == self.hub.name && life != self.hub.life {
            if !self.has_a_rival() {
                self.hub.report(NodeEvent::NameClash);
            }
            self.rival_heard = Some(self.hub.beats());
        }
        self.hub.found(name, Some(life));
    }

    fn has_a_rival(&self) -> bool {
        self.rival_heard.is_some_and(|then| self.hub.beats() - then <= self.hub.settings.patience.into())
    }

    fn session_of(&self, from: &Name, life: u64, stamp: Stamp) -> Option<Arc<Session>> {
        if stamp.to != self.hub.life {
            return None;
        }
        let session = match stamp.echo {
            None => self.hub.open(from, life),
            Some(echo) => self.hub.session(life).filter(|session| session.number == echo)?,
        };
        match session.meet(stamp.session) {
            Meeting::Same => Some(session),
            Meeting::Stale => None,
            Meeting::Newer => {
                session.lose(Loss::Closed);
                self.session_of(from, life, stamp)
            }
        }
    }

    /// Tells the sender that its session has no other end. For another life of this name, it first waits a heartbeat to
    /// hear whether that one is still alive.
    fn disown(&self, from: &Name, life: u64, stamp: Stamp) {
        if stamp.to == self.hub.life || (self.hub.beats() > 0 && !self.has_a_rival()) {
            let close =
                Header { from: &self.hub.name, life: stamp.to, kind: Kind::Close { to: life, session: stamp.session } };
            self.hub.dispatch.queue_loose(from.clone(), close.packet(&[]));
        }
    }

    fn mourn(&self, name: &str) {
        let Ok(name) = Name::new(name) else { return };
        self.hub
            .sessions()
            .iter()
            .filter(|session| session.peer == name)
            .for_each(|session| session.lose(Loss::Closed));
        self.hub.found(&name, None);
    }
}
