//! Finding a wait that can never end.
//!
//! An actor that suspends on promises, and not on its mailbox, publishes those waits under its own lock, and then
//! follows them through the locks of others. Of the actors that close a cycle, the last to publish therefore sees all
//! of it. The search is not atomic, so a cycle counts only if every hop still holds when looked at again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;

use crate::actor::process::{Seq, running_actor};
use crate::actor::{ActorId, AnyPid};
use crate::kernel::ext;
use crate::platform::atomic::fence;
use crate::platform::{Lock, StoredWaker};
use crate::util::{Fifo, job};
use crate::yield_now;

/// What will fulfil a promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::actor) enum Source {
    Request(Seq),
    /// A chained step, by its number, or other work that its producer owes until it is done.
    Work(u64),
}

/// An unsettled promise, without its type.
pub(in crate::actor) struct WaitNode {
    producer: AnyPid,
    source: Source,
    /// `None` once it is closed. Until then, the nearest promise before it that is not a step of the same actor.
    after: Lock<Option<Option<Arc<WaitNode>>>>,
}

/// One actor's wait for a promise. The promise owns it, so it is gone when that is dropped.
pub(in crate::actor) struct WaitEdge {
    node: Arc<WaitNode>,
    waker: StoredWaker,
    cycle: Lock<Option<Vec<AnyPid>>>,
}

impl WaitNode {
    pub(super) fn open(producer: &AnyPid, source: Source, after: Option<Arc<Self>>) -> Arc<Self> {
        producer.process().wait_nodes.fetch_add(1, Relaxed);
        let is_own_step = |node: &Self| node.producer == *producer && matches!(node.source, Source::Work(_));
        let after = after.and_then(|node| if is_own_step(&node) { node.after.lock().clone()? } else { Some(node) });
        Arc::new(Self { producer: producer.clone(), source, after: Lock::new(Some(after)) })
    }

    pub(super) fn close(&self) {
        let _after = self.after.lock().take();
        self.producer.process().wait_nodes.fetch_sub(1, Relaxed);
    }

    /// What must be settled before this can be: the promise before it, and those that block its producer.
    fn held_up_by(&self, asks_the_producer: bool) -> (Option<Arc<Self>>, Vec<Arc<Self>>) {
        let Some(after) = self.after.lock().clone() else { return (None, Vec::new()) };
        let seq = if let Source::Request(seq) = self.source { Some(seq) } else { None };
        let waits = asks_the_producer.then(|| self.producer.process().waits_that_hold_up(seq)).flatten();
        (
            after,
            waits.iter().flatten().filter(|wait| wait.cycle.lock().is_none()).map(|wait| wait.node.clone()).collect(),
        )
    }
}

impl WaitEdge {
    /// Tells the running actor, if there is one, that it waits for this node.
    #[inline]
    pub(super) fn begin(node: impl FnOnce() -> Option<Arc<WaitNode>>, waker: &Waker) -> Option<Arc<Self>> {
        let actor = running_actor(AnyPid::clone)?;
        let wait = Arc::new(Self { node: node()?, waker: ext::clone_waker(waker), cycle: Lock::new(None) });
        actor.process().begin_wait(wait.clone());
        Some(wait)
    }

    pub(super) fn cycle(&self) -> Option<Vec<AnyPid>> {
        self.cycle.lock().clone()
    }
}

/// Searches for a deadlock through each of the `waits` that `waiter` has just published.
pub(in crate::actor) fn look_for_cycles(waiter: &AnyPid, waits: Vec<Arc<WaitEdge>>) {
    // Of the actors that have each added a node to the next, the last past this fence sees its own.
    fence(SeqCst);
    if waits.is_empty() || waiter.process().wait_nodes.load(Relaxed) == 0 {
        return;
    }
    let (waits, waiter): (Vec<_>, _) = (waits.iter().map(Arc::downgrade).collect(), waiter.clone());
    ext::defer_async(async move {
        let mut dead_ends = BTreeSet::new();
        for wait in waits {
            let Some(start) = wait.upgrade().map(|wait| wait.node.clone()) else { continue };
            if let Some((cycle, wait)) = cycle_through(start, &waiter, &mut dead_ends).await.zip(wait.upgrade()) {
                *wait.cycle.lock() = Some(cycle);
                ext::defer(job::for_each([wait], |wait| wait.waker.wake_by_ref()));
            }
            yield_now().await;
        }
    });
}

/// The actors on a shortest way from `start` back to it, through a node of `waiter`, which comes first.
/// The waits of `dead_ends` are known not to lead to `waiter`.
async fn cycle_through(
    start: Arc<WaitNode>,
    waiter: &AnyPid,
    dead_ends: &mut BTreeSet<ActorId>,
) -> Option<Vec<AnyPid>> {
    // Each node that has been reached, and the one before it.
    let mut reached = BTreeMap::from([(Arc::as_ptr(&start), (start.clone(), None))]);
    let mut frontier = Fifo::default();
    let mut node = start.clone();
    let mut followed = BTreeSet::new();
    loop {
        let producer = node.producer.id();
        let (after, waits) = node.held_up_by(!followed.contains(&producer) && !dead_ends.contains(&producer));
        if !waits.is_empty() {
            followed.insert(producer);
        }
        if node.producer == *waiter && waits.iter().any(|next| Arc::ptr_eq(next, &start)) {
            let way_back = std::iter::successors(Some(&node), |node| reached[&Arc::as_ptr(node)].1.as_ref());
            return confirm(way_back, &start).await;
        }
        for next in waits.into_iter().chain(after) {
            reached.entry(Arc::as_ptr(&next)).or_insert_with(|| {
                frontier.push(next.clone());
                (next, Some(node.clone()))
            });
            yield_now().await;
        }
        let Some(next) = frontier.pop() else { break };
        node = next;
        yield_now().await;
    }
    if !followed.contains(&waiter.id()) {
        dead_ends.extend(followed);
    }
    None
}

async fn confirm(way_back: impl Iterator<Item = &Arc<WaitNode>>, start: &Arc<WaitNode>) -> Option<Vec<AnyPid>> {
    let mut cycle = Vec::new();
    let mut later = start;
    for node in way_back {
        let (after, waits) = node.held_up_by(true);
        waits.iter().chain(&after).find(|next| Arc::ptr_eq(next, later))?;
        if cycle.last() != Some(&node.producer) {
            cycle.push(node.producer.clone());
        }
        later = node;
        yield_now().await;
    }
    if cycle.len() > 1 && cycle.last() == cycle.first() {
        cycle.pop();
    }
    cycle[1..].reverse();
    Some(cycle)
}
