//! The wait-for graph of one sweep.
//!
//! Its vertices are blocked actors and unsettled promises. An actor is *free* if any promise that it waits for is, since
//! any wake may be the one that it needs. A promise is free once all that holds it up is: its producer, and the promise
//! before it in its chain. What is never found free is stuck, and leads to a cycle.
//!
//! The graph is built as it is searched, and is kept for the whole sweep, so each vertex is looked at once. Other fibers
//! and threads go on meanwhile, so a cycle counts only if all that it rests on still holds when looked at again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::{Blocked, Source, WaitEdge, WaitNode};
use crate::actor::AnyPid;
use crate::yield_now;

/// What it takes for an actor to count as holding up its requests.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standard {
    /// Nothing else can wake it, and nobody else can answer for it.
    Proof,
    /// The actor waits for a promise that is held up, whatever else it waits for.
    Suspicion,
}

#[derive(Clone)]
enum Subject {
    Actor(Arc<Blocked>),
    Promise(Arc<WaitNode>),
}

/// The address of a subject, which its vertex keeps from being used again.
type Id = usize;

struct Vertex {
    subject: Subject,
    /// How many more of its blockers must be found free for it to be.
    missing: usize,
    /// Those of its blockers that were not free when it met them.
    blockers: Vec<Id>,
    /// The vertices that have it among their `blockers`.
    dependents: Vec<Id>,
}

pub(super) struct Graph {
    standard: Standard,
    vertices: BTreeMap<Id, Vertex>,
}

pub(super) struct Cycle {
    /// The actor on it that was published last, and the promise that leads on from there.
    victim: Arc<Blocked>,
    awaited: Id,
    /// Beginning with the victim.
    pub(super) actors: Vec<AnyPid>,
}

impl Cycle {
    /// Has the victim's wait give `Deadlock`.
    pub(super) fn fail_its_wait(&self) {
        let is_on_cycle = |edge: &Arc<WaitEdge>| Arc::as_ptr(&edge.node).addr() == self.awaited;
        if let Some(edge) = self.victim.waits.iter().filter_map(Weak::upgrade).find(is_on_cycle) {
            *edge.cycle.lock() = Some(self.actors.clone());
            edge.waker.wake_by_ref();
        }
    }
}

/// What holds up a subject, in turn. `None` is one that is known to be free.
type Blockers = Box<dyn Iterator<Item = Option<Subject>>>;

impl Subject {
    fn id(&self) -> Id {
        match self {
            Self::Actor(blocked) => Arc::as_ptr(blocked).addr(),
            Self::Promise(node) => Arc::as_ptr(node).addr(),
        }
    }

    /// Reads what holds it up now, and how many of those must be free for it to be.
    fn blockers(&self, standard: Standard) -> (usize, Blockers) {
        match self {
            Self::Actor(blocked) if standard == Standard::Suspicion => {
                let mut waits = blocked.waits.clone();
                waits.extend(blocked.actor.upgrade().iter().flat_map(|actor| actor.process().indirect_waits()));
                (waits.len(), Box::new(waits.into_iter().map(|edge| awaited_through(&edge))))
            }
            Self::Actor(blocked) => {
                let blocked = blocked.clone();
                (1, Box::new((0..blocked.waits.len()).map(move |index| awaited_through(&blocked.waits[index]))))
            }
            Self::Promise(node) => {
                let blockers: Vec<_> = holding_up(node, standard).map(Some).collect();
                (blockers.len(), Box::new(blockers.into_iter()))
            }
        }
    }
}

fn awaited_through(edge: &Weak<WaitEdge>) -> Option<Subject> {
    edge.upgrade().filter(|edge| edge.cycle.lock().is_none()).map(|edge| Subject::Promise(edge.node.clone()))
}

fn holding_up(node: &WaitNode, standard: Standard) -> impl Iterator<Item = Subject> {
    let after = node.after.lock().clone();
    let seq = if let Source::Request(seq) = node.source { Some(seq) } else { None };
    let producer = after.as_ref().and_then(|_| node.producer.process().blocked_owing(seq));
    let producer = producer.filter(|(blocked, is_in_hand)| standard.is_met_by(blocked, *is_in_hand));
    producer.map(|(blocked, _)| Subject::Actor(blocked)).into_iter().chain(after.flatten().map(Subject::Promise))
}

impl Standard {
    /// Whether `blocked` holds up a request that it has in hand, or else one that it has yet to take.
    fn is_met_by(self, blocked: &Blocked, is_in_hand: bool) -> bool {
        let has_helpers = blocked.has_busy_children || blocked.has_sent;
        let another_may_answer = has_helpers && (is_in_hand || !blocked.is_served);
        self == Self::Suspicion || !(blocked.has_other_wakes || another_may_answer)
    }
}

impl Graph {
    pub(super) fn new(standard: Standard) -> Self {
        Self { standard, vertices: BTreeMap::new() }
    }

    fn vertex(&mut self, id: Id) -> &mut Vertex {
        self.vertices.get_mut(&id).expect("an id is kept only once its vertex has been added")
    }

    fn is_free(&self, id: Id) -> bool {
        self.vertices[&id].missing == 0
    }

    /// Adds the vertex of `subject` if there is none, and then returns what is left to do for it.
    fn add(&mut self, subject: Subject) -> Option<(Id, Blockers)> {
        let id = Some(subject.id()).filter(|id| !self.vertices.contains_key(id))?;
        let (missing, blockers) = subject.blockers(self.standard);
        self.vertices.insert(id, Vertex { subject, missing, blockers: Vec::new(), dependents: Vec::new() });
        Some((id, blockers))
    }

    /// Searches depth first from `start`, and leaves each vertex as soon as it is found free.
    async fn explore(&mut self, start: Subject) {
        let mut stack = Vec::from_iter(self.add(start));
        while let Some((id, blockers)) = stack.last_mut() {
            let id = *id;
            match if self.is_free(id) { None } else { blockers.next() } {
                None => drop(stack.pop()),
                Some(None) => self.count_free_blocker(id).await,
                Some(Some(blocker)) => {
                    let blocker_id = blocker.id();
                    stack.extend(self.add(blocker));
                    if self.is_free(blocker_id) {
                        self.count_free_blocker(id).await;
                    } else {
                        self.vertex(id).blockers.push(blocker_id);
                        self.vertex(blocker_id).dependents.push(id);
                    }
                }
            }
            yield_now().await;
        }
    }

    /// Notes that one more blocker of `id` is free, and all that follows from that.
    async fn count_free_blocker(&mut self, id: Id) {
        let mut helped = vec![id];
        while let Some(id) = helped.pop() {
            let vertex = self.vertex(id);
            if vertex.missing == 1 {
                helped.append(&mut vertex.dependents);
            }
            vertex.missing = vertex.missing.saturating_sub(1);
            yield_now().await;
        }
    }

    /// A cycle that `blocked` is on or waits behind, unless it is free.
    pub(super) async fn cycle_holding_up(&mut self, blocked: &Arc<Blocked>) -> Option<Cycle> {
        let start = Subject::Actor(blocked.clone());
        let mut id = start.id();
        self.explore(start).await;
        let mut path = Vec::new();
        let mut places = BTreeMap::new();
        while !places.contains_key(&id) {
            places.insert(id, path.len());
            path.push(id);
            let vertex = Some(&self.vertices[&id]).filter(|vertex| vertex.missing > 0)?;
            id = *vertex.blockers.iter().find(|&&blocker| !self.is_free(blocker))?;
            yield_now().await;
        }
        let cycle = self.describe(&path[places[&id]..]).await;
        while places.pop_first().is_some() {
            yield_now().await;
        }
        cycle
    }

    async fn describe(&self, ring: &[Id]) -> Option<Cycle> {
        let mut newest: Option<(usize, &Arc<Blocked>)> = None;
        for (place, id) in ring.iter().enumerate() {
            if let Subject::Actor(blocked) = &self.vertices[id].subject
                && newest.is_none_or(|(_, newest)| blocked.number > newest.number)
            {
                newest = Some((place, blocked));
            }
            yield_now().await;
        }
        let (place, victim) = newest?;
        let mut actors = vec![victim.actor.upgrade()?];
        for id in ring[place..].iter().chain(&ring[..place]) {
            if let Subject::Promise(node) = &self.vertices[id].subject
                && actors.last() != Some(&node.producer)
            {
                actors.push(node.producer.clone());
            }
            yield_now().await;
        }
        // The last promise is the victim's own.
        actors.truncate((actors.len() - 1).max(1));
        Some(Cycle { victim: victim.clone(), awaited: ring[(place + 1) % ring.len()], actors })
    }

    /// Whether each stuck vertex that the victim of `cycle` leads to is still held up as it was.
    pub(super) async fn confirm(&self, cycle: &Cycle) -> bool {
        let victim = Subject::Actor(cycle.victim.clone()).id();
        let mut reached = BTreeSet::from([victim]);
        let mut unconfirmed = vec![victim];
        while let Some(id) = unconfirmed.pop() {
            let vertex = &self.vertices[&id];
            let (_, mut current) = vertex.subject.blockers(self.standard);
            for &blocker in vertex.blockers.iter().filter(|&&blocker| !self.is_free(blocker)) {
                if !current.any(|subject| subject.is_some_and(|subject| subject.id() == blocker)) {
                    return false;
                }
                if reached.insert(blocker) {
                    unconfirmed.push(blocker);
                }
                yield_now().await;
            }
        }
        while reached.pop_first().is_some() {
            yield_now().await;
        }
        true
    }

    pub(super) async fn free_victim_of(&mut self, cycle: &Cycle) {
        let victim = Subject::Actor(cycle.victim.clone()).id();
        self.vertex(victim).missing = 1;
        self.count_free_blocker(victim).await;
    }

    /// Forgets every vertex, one at a step.
    pub(super) async fn clear(&mut self) {
        while self.vertices.pop_first().is_some() {
            yield_now().await;
        }
    }
}
