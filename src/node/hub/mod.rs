//! What a node's handles, its sessions and its fibers share.

mod dispatch;
mod seats;

use std::collections::BTreeMap;
use std::sync::Arc;

use dispatch::Dispatch;
pub(super) use seats::Seat;
use seats::Seats;

use super::builder::Settings;
use super::exports::Exports;
use super::name::new_life;
use super::session::Session;
use super::wire::{Header, Kind};
use super::{Behaviour, Loss, Name, NodeError, NodeEvent, Peer};
use crate::actor::{AnyPid, Promise, Refusal, Registry, Reply, far};
use crate::kernel::ext;
use crate::platform::{Lock, unwind};
use crate::{checkpoint, yield_now};

pub(super) struct Hub {
    pub(super) name: Name,
    pub(super) life: u64,
    pub(super) pid: AnyPid,
    pub(super) registry: Registry,
    pub(super) exports: Exports,
    pub(super) behaviours: Lock<BTreeMap<String, Arc<Behaviour>>>,
    pub(super) dispatch: Dispatch,
    pub(super) spawned: Seats,
    pub(super) settings: Settings,
    peers: Seats,
    contacts: Lock<Contacts>,
}

#[derive(Default)]
struct Contacts {
    /// By the peer's life.
    sessions: BTreeMap<u64, Arc<Session>>,
    sessions_opened: u64,
    /// The calls of `connect` that wait for each name, oldest first, with the heartbeat in which each began.
    seekers: BTreeMap<Name, Vec<(u64, Seeker)>>,
    beats: u64,
    is_closed: bool,
}

type Seeker = Reply<Result<Peer, NodeError>>;

impl Hub {
    pub(super) fn new(name: Name, pid: AnyPid, settings: Settings) -> Self {
        Self {
            name,
            life: new_life(),
            pid,
            registry: Registry::new(),
            exports: Exports::new(),
            behaviours: Lock::default(),
            dispatch: Dispatch::default(),
            spawned: Seats::new(settings.spawn_limit),
            peers: Seats::new(settings.peer_limit),
            settings,
            contacts: Lock::default(),
        }
    }

    pub(super) fn report(&self, event: NodeEvent) {
        unwind::call_out(|| (self.settings.on_event)(event));
    }

    pub(super) fn header(&self, kind: Kind) -> Header<'_> {
        Header { from: &self.name, life: self.life, kind }
    }

    /// Sends a packet that belongs to no session.
    pub(super) fn signal(&self, to: &Name, kind: Kind) {
        self.dispatch.queue_loose(to.clone(), self.header(kind).packet(&[]));
    }

    pub(super) fn session(&self, life: u64) -> Option<Arc<Session>> {
        self.contacts.lock().sessions.get(&life).cloned()
    }

    pub(super) fn sessions(&self) -> Vec<Arc<Session>> {
        self.contacts.lock().sessions.values().cloned().collect()
    }

    /// The session with that life of a node, which is opened if there is none. If none can be, it is lost from the start.
    pub(super) fn open(self: &Arc<Self>, peer: &Name, life: u64) -> Arc<Session> {
        let mut contacts = self.contacts.lock();
        if let Some(session) = contacts.sessions.get(&life) {
            return session.clone();
        }
        contacts.sessions_opened += 1;
        let seat = self.peers.take().filter(|_| !contacts.is_closed);
        let (is_open, is_closed) = (seat.is_some(), contacts.is_closed);
        let session = Session::new(self.clone(), peer.clone(), life, contacts.sessions_opened, seat);
        contacts.sessions.extend(is_open.then(|| (life, session.clone())));
        drop(contacts);
        match is_open {
            true => session.call(),
            false if is_closed => {}
            false => self.report(NodeEvent::Refused { peer: Some(peer.to_string()), reason: Refusal::AtCapacity }),
        }
        session
    }

    pub(super) fn forget(&self, session: &Session) {
        let _session = self.contacts.lock().sessions.remove(&session.life);
        self.dispatch.notify();
    }

    pub(super) fn seek(&self, name: Name) -> Promise<Result<Peer, NodeError>> {
        let (promise, reply) = far::promise(&self.pid);
        let reply = reply.delegate();
        if let Contacts { is_closed: false, seekers, beats, .. } = &mut *self.contacts.lock() {
            seekers.entry(name.clone()).or_default().push((*beats, reply));
        }
        self.signal(&name, Kind::Seek);
        promise
    }

    /// Answers whoever seeks `name`. It has no life if it is known to be gone.
    pub(super) fn found(self: &Arc<Self>, name: &Name, life: Option<u64>) {
        let Some(seekers) = self.contacts.lock().seekers.remove(name) else { return };
        let peer = match life.map(|life| self.open(name, life)) {
            Some(session) if !session.is_lost() => Ok(Peer::new(session)),
            Some(_) if self.peers.are_all_taken() => Err(NodeError::Refused(Refusal::AtCapacity)),
            _ => Err(NodeError::NoConnection),
        };
        answer(seekers, peer);
    }

    /// How many heartbeats there have been.
    pub(super) fn beats(&self) -> u64 {
        self.contacts.lock().beats
    }

    /// Counts a heartbeat. It seeks again for those who still have patience, and tells the others.
    pub(super) async fn beat(&self) {
        let (now, names): (u64, Vec<Name>) = {
            let mut contacts = self.contacts.lock();
            contacts.beats += 1;
            (contacts.beats, contacts.seekers.keys().cloned().collect())
        };
        for name in names {
            let is_overdue = |(began, _): &(u64, Seeker)| now - began > self.settings.patience.into();
            let overdue = {
                let all = &mut self.contacts.lock().seekers;
                let mut seekers = all.remove(&name).unwrap_or_default();
                let patient = seekers.split_off(seekers.partition_point(is_overdue));
                all.extend((!patient.is_empty()).then(|| (name.clone(), patient)));
                seekers
            };
            answer(overdue, Err(NodeError::NoConnection));
            self.signal(&name, Kind::Seek);
            checkpoint().await;
        }
    }

    /// Loses every session, and no other is opened. It yields between them.
    pub(super) async fn hang_up(&self) {
        self.contacts.lock().is_closed = true;
        for session in self.sessions() {
            session.lose(Loss::Stopped);
            yield_now().await;
        }
    }

    /// It yields between its items.
    pub(super) async fn close(&self) {
        self.hang_up().await;
        let seekers = std::mem::take(&mut self.contacts.lock().seekers);
        for seekers in seekers.into_values() {
            answer(seekers, Err(NodeError::NoConnection));
            yield_now().await;
        }
        self.exports.close().await;
        let _behaviours = std::mem::take(&mut *self.behaviours.lock());
    }
}

fn answer(seekers: Vec<(u64, Seeker)>, outcome: Result<Peer, NodeError>) {
    let mut seekers = seekers.into_iter();
    ext::defer_shared(ext::current_priority(), move || {
        seekers.next().map(|(_, seeker)| seeker.send(outcome.clone())).is_some()
    });
}
