//! What a node's handles, its sessions and its fibers share.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::builder::Settings;
use super::encoding::Error;
use super::exports::Exports;
use super::name::new_life;
use super::session::{Session, TrialSlots};
use super::wire::{Header, Kind};
use super::write_queue::WriteQueue;
use super::{Behaviour, Loss, Name, NodeError, NodeEvent, Peer};
use crate::actor::{AnyPid, Promise, Refusal, Registry, Reply, remote};
use crate::kernel::ext::{self, Handle};
use crate::platform::{Lock, unwind};
use crate::sync::Semaphore;
use crate::util::job;
use crate::{checkpoint, yield_now};

pub(super) struct NodeState {
    pub(super) name: Name,
    pub(super) life: u64,
    pub(super) pid: AnyPid,
    pub(super) registry: Registry,
    pub(super) exports: Exports,
    pub(super) behaviours: Lock<BTreeMap<String, Arc<Behaviour>>>,
    pub(super) write_queue: WriteQueue,
    pub(super) trial_slots: TrialSlots,
    /// Has a permit for each further actor that peers may spawn.
    pub(super) spawn_permits: Semaphore,
    pub(super) settings: Settings,
    /// Has a permit for each further peer that the node may have.
    peer_permits: Semaphore,
    peers: Lock<Peers>,
}

#[derive(Default)]
struct Peers {
    /// By the peer's life.
    sessions: BTreeMap<u64, Arc<Session>>,
    sessions_opened: u64,
    /// The calls of `connect` that wait for each name, oldest first, with the heartbeat in which each began.
    connects: BTreeMap<Name, Vec<(u64, PendingConnect)>>,
    beats: u64,
    is_closed: bool,
}

type PendingConnect = Reply<Result<Peer, NodeError>>;

impl NodeState {
    pub(super) fn new(name: Name, pid: AnyPid, settings: Settings) -> Self {
        Self {
            name,
            life: new_life(),
            pid,
            registry: Registry::new(),
            exports: Exports::new(),
            behaviours: Lock::default(),
            write_queue: WriteQueue::default(),
            trial_slots: TrialSlots::new(),
            spawn_permits: Semaphore::internal(settings.spawn_limit),
            peer_permits: Semaphore::internal(settings.peer_limit),
            settings,
            peers: Lock::default(),
        }
    }

    pub(super) fn report(&self, event: NodeEvent) {
        unwind::call_out(|| (self.settings.on_event)(event));
    }

    pub(super) fn report_refusal(&self, peer: Option<&str>, Error { reason, detail }: Error) {
        self.report(NodeEvent::Refused { peer: peer.map(String::from), reason, detail: detail.into() });
    }

    pub(super) fn header(&self, kind: Kind) -> Header<'_> {
        Header { from: &self.name, life: self.life, kind }
    }

    /// Sends a packet that belongs to no session.
    pub(super) fn signal(&self, to: &Name, kind: Kind) {
        self.write_queue.queue_unsequenced(to.clone(), self.header(kind).packet(&[]));
    }

    pub(super) fn session(&self, life: u64) -> Option<Arc<Session>> {
        self.peers.lock().sessions.get(&life).cloned()
    }

    pub(super) fn sessions(&self) -> Vec<Arc<Session>> {
        self.peers.lock().sessions.values().cloned().collect()
    }

    /// The session with that life of a node, which is opened if there is none. If none can be, it is lost from the start.
    pub(super) fn open(self: &Arc<Self>, peer: &Name, life: u64) -> Arc<Session> {
        let mut peers = self.peers.lock();
        if let Some(session) = peers.sessions.get(&life) {
            return session.clone();
        }
        peers.sessions_opened += 1;
        let permit = self.peer_permits.try_acquire().filter(|_| !peers.is_closed);
        let is_open = permit.is_some();
        let is_closed = peers.is_closed;
        let session = Session::new(self.clone(), peer.clone(), life, peers.sessions_opened, permit);
        if is_open {
            peers.sessions.insert(life, session.clone());
        }
        drop(peers);
        match is_open {
            true => session.call(),
            false if is_closed => {}
            false => self.report_refusal(Some(peer), Refusal::AtCapacity.into()),
        }
        session
    }

    pub(super) fn forget(&self, session: &Session) {
        let _session = self.peers.lock().sessions.remove(&session.life);
        self.write_queue.notify();
    }

    pub(super) fn seek(&self, name: Name) -> Promise<Result<Peer, NodeError>> {
        let (promise, reply) = remote::promise(&self.pid);
        let reply = reply.delegate();
        if let Peers { is_closed: false, connects, beats, .. } = &mut *self.peers.lock() {
            connects.entry(name.clone()).or_default().push((*beats, reply));
        }
        self.signal(&name, Kind::Seek);
        promise
    }

    /// Answers whoever seeks `name`. It has no life if it is known to be gone.
    pub(super) fn found(self: &Arc<Self>, name: &Name, life: Option<u64>) {
        let Some(connects) = self.peers.lock().connects.remove(name) else { return };
        let peer = match life.map(|life| self.open(name, life)) {
            Some(session) if !session.is_lost() => Ok(Peer::new(session)),
            Some(_) if self.peer_permits.available() == 0 => Err(NodeError::Refused(Refusal::AtCapacity)),
            _ => Err(NodeError::NoConnection),
        };
        answer(connects, peer);
    }

    /// How many heartbeats there have been.
    pub(super) fn beats(&self) -> u64 {
        self.peers.lock().beats
    }

    /// Counts a heartbeat. It seeks again for those who still have patience, and tells the others.
    pub(super) async fn beat(&self) {
        let (now, names): (u64, Vec<Name>) = {
            let mut peers = self.peers.lock();
            peers.beats += 1;
            (peers.beats, peers.connects.keys().cloned().collect())
        };
        for name in names {
            let is_overdue = |(began, _): &(u64, PendingConnect)| now - began > u64::from(self.settings.patience);
            let overdue = {
                let all = &mut self.peers.lock().connects;
                let mut connects = all.remove(&name).unwrap_or_default();
                let patient = connects.split_off(connects.partition_point(is_overdue));
                if !patient.is_empty() {
                    all.insert(name.clone(), patient);
                }
                connects
            };
            answer(overdue, Err(NodeError::NoConnection));
            self.signal(&name, Kind::Seek);
            checkpoint().await;
        }
    }

    /// Loses every session, and no other is opened. It yields between them.
    pub(super) async fn close_sessions(&self) {
        self.peers.lock().is_closed = true;
        for session in self.sessions() {
            session.lose(Loss::Stopped);
            yield_now().await;
        }
    }

    /// Ends all that the node holds, and yields between the items.
    pub(super) async fn close(&self) {
        self.close_sessions().await;
        let connects = std::mem::take(&mut self.peers.lock().connects);
        for connects in connects.into_values() {
            answer(connects, Err(NodeError::NoConnection));
            yield_now().await;
        }
        self.exports.close().await;
        let _behaviours = std::mem::take(&mut *self.behaviours.lock());
    }
}

fn answer(connects: Vec<(u64, PendingConnect)>, outcome: Result<Peer, NodeError>) {
    let answer_one = move |(_, connect): (u64, PendingConnect)| connect.send(outcome.clone());
    ext::defer_shared(Handle::current_priority(), job::for_each(connects, answer_one));
}
