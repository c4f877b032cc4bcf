//! Finding a wait that nothing can end.
//!
//! | Module | Job |
//! |---|---|
//! | this one | what a search reads: unsettled promises, waits for them, and blocked actors |
//! | `sweep` | when waits are published and searched |
//! | `search` | which of them are stuck, and the cycles among those |
//!
//! An actor's waits are published under its own lock, and a search follows them through the locks of others. Of the
//! actors that close a cycle, the last to be published therefore has a search that sees all of it.

mod search;
mod sweep;

use std::sync::{Arc, Weak};
use std::task::Waker;

pub(super) use sweep::list;
pub(crate) use sweep::suspected_cycles;

use super::AnyPid;
use super::process::{Cursor, Seq, running_actor};
use super::remote::WeakPid;
use crate::kernel::ext::{self, Handle};
use crate::platform::{Lock, StoredWaker};

/// What will fulfil a promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Request(Seq),
    /// A chained step, by its number, or other work that its producer owes until it is done.
    Work(u64),
}

/// An unsettled promise, without its type.
pub(super) struct WaitNode {
    producer: AnyPid,
    source: Source,
    /// `None` once it is closed. Until then, the nearest promise before it that is not a step of the same actor.
    after: Lock<Option<Option<Arc<WaitNode>>>>,
}

/// One actor's wait for a promise. The promise owns it, so it is gone when that is dropped.
pub(super) struct WaitEdge {
    node: Arc<WaitNode>,
    waker: StoredWaker,
    cycle: Lock<Option<Vec<AnyPid>>>,
}

/// An actor that waits for promises and not for mail, as a sweep found it. It holds until the actor is next polled.
pub(super) struct Blocked {
    pub(super) actor: WeakPid,
    /// On one thread, an actor that was published later has a greater one.
    pub(super) number: u64,
    pub(super) cursor: Cursor,
    /// The waits that have its fiber's own waker.
    pub(super) waits: Vec<Weak<WaitEdge>>,
    /// Whether anything but those can wake it: a timer, a channel, another wait of this library's.
    pub(super) has_other_wakes: bool,
    /// Whether a child fiber may yet run. One could answer the request in hand, or read the mailbox of a plain body.
    pub(super) has_busy_children: bool,
    pub(super) is_served: bool,
    /// Whether it or a descendant may have passed on the reply of the request in hand, or the mailbox of a plain body.
    pub(super) has_sent: bool,
}

impl WaitNode {
    pub(super) fn open(producer: &AnyPid, source: Source, after: Option<Arc<Self>>) -> Arc<Self> {
        producer.process().count_wait_node(true);
        let is_own_step = |node: &Self| node.producer == *producer && matches!(node.source, Source::Work(_));
        let after = after.and_then(|node| if is_own_step(&node) { node.after.lock().clone()? } else { Some(node) });
        Arc::new(Self { producer: producer.clone(), source, after: Lock::new(Some(after)) })
    }

    pub(super) fn close(&self) {
        let _after = self.after.lock().take();
        self.producer.process().count_wait_node(false);
    }
}

impl WaitEdge {
    /// Tells the running actor, if there is one, that it waits for this node, or for a promise that has none.
    #[inline]
    pub(super) fn begin(node: impl FnOnce() -> Option<Arc<WaitNode>>, waker: &Waker) -> Option<Arc<Self>> {
        let actor = running_actor().filter(|actor| actor.process().is_running())?;
        let edge = node().map(|node| Arc::new(Self { node, waker: ext::clone_waker(waker), cycle: Lock::new(None) }));
        actor.process().record_wait(edge.as_ref(), Handle::wakes_running_fiber(waker));
        edge
    }

    /// The cycle that this wait has been found to be on.
    pub(super) fn cycle(&self) -> Option<Vec<AnyPid>> {
        self.cycle.lock().clone()
    }
}
