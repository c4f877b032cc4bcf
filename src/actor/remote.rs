//! What `node` needs of actors.
//!
//! An actor on another node is represented by a *proxy*: a process with no fiber and no mail. What is sent to it goes
//! to its [`RemoteActor`]. It is tied as any actor is, and is torn down when its actor has ended, which tells whoever was tied.
#![cfg_attr(not(feature = "node"), allow(dead_code, unused_imports, reason = "only `node` makes proxies"))]

use std::any::Any;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

pub(crate) use super::id::unique;
pub(crate) use super::process::CreditGuard;
use super::process::{Process, Seq};
pub(crate) use super::promise::Spare;
use super::{ActorId, AnyPid, AskError, Exit, Link, Monitor, Pid, Promise, Reply, SendError, promise};
use crate::util::waker_fn;

/// The way to an actor on another node.
pub(crate) trait RemoteActor: Any + Send + Sync {
    /// Sends a copy of `message`. If there is no room and it `may_wait`, it gives a place among the waiting senders.
    fn send(&self, message: &dyn Any, may_wait: bool) -> Result<Option<u64>, SendError<()>>;

    /// Ready with whether the message at `place` has gone, once it has or never will.
    fn poll_place(&self, place: u64, waker: &Waker) -> Poll<bool>;

    /// Takes back the message at `place`. Returns whether it was still waiting.
    fn leave_place(&self, place: u64) -> bool;

    fn tell(&self, control: Control<'_>);

    /// Calls `tie`, which sets the link with an actor of this heap, and if that returns true tells the other node, as one act.
    fn set_link(&self, with: &AnyPid, kind: Option<Link>, tie: &mut dyn FnMut() -> bool);

    fn is_disconnected(&self) -> bool;
}

/// What a proxy passes on besides messages.
pub(crate) enum Control<'a> {
    /// Sets its link with another far actor.
    Link(&'a AnyPid, Option<Link>),
    Monitor(&'a AnyPid, u64),
    Demonitor(u64),
    Signal(&'a AnyPid, Exit),
    Kill,
}

/// A proxy for the actor `serial` of the node that this heap knows as `node`, which is not 0.
pub(crate) fn proxy(beside: &AnyPid, node: u64, serial: u64, remote: Arc<dyn RemoteActor>) -> AnyPid {
    AnyPid::new(beside.process().without_fiber(ActorId::of(node, serial), Some(remote)))
}

/// A pid for an actor of this heap that has ended and been forgotten.
#[expect(unsafe_code)]
pub(crate) fn ended<M>(beside: &AnyPid, serial: u64) -> Pid<M> {
    let dead = AnyPid::new(beside.process().without_fiber(ActorId::of(0, serial), None));
    // SAFETY: a process that is made dead takes no message.
    unsafe { Pid::assume(dead) }
}

/// Gives a message type to `actor`, if it is a proxy. A proxy holds no mail, so it can have any type.
#[expect(unsafe_code)]
pub(crate) fn typed<M>(actor: AnyPid) -> Option<Pid<M>> {
    // SAFETY: a proxy takes no message.
    actor.is_remote().then(|| unsafe { Pid::assume(actor) })
}

/// A promise that the actor `producer` owes.
pub(crate) fn promise<R: 'static>(producer: &AnyPid) -> (Promise<R>, Reply<R>) {
    let (promise, reply) = promise::of_request(producer);
    (promise(Seq::REMOTE), reply)
}

/// Has `hear` called with the outcome, by whoever settles the promise.
pub(crate) fn when_settled<R: Send + 'static>(
    promise: Promise<R>,
    hear: impl Fn(Result<R, AskError>) + Send + Sync + 'static,
) {
    let promise = promise.into_reader();
    let copy = promise.copy();
    promise.wake_when_settled(waker_fn(move || {
        if let Some(result) = copy.try_take() {
            hear(result);
        }
    }));
}

/// A monitor that the node `future` has numbered.
pub(crate) fn monitor(future: u64, number: u64) -> Monitor {
    Monitor { node: future, number }
}

/// A watch on an actor's end, which does not count as seeing a failure. Dropping it calls it off.
pub(crate) struct ExitWatch(AnyPid, u64);

impl ExitWatch {
    /// Prepares a watch, which begins when the returned closure is called. No lock may be held then, as that may call
    /// `hear` at once.
    pub(crate) fn prepare<F: Fn(Exit) + Send + Sync + 'static>(
        actor: &AnyPid,
        hear: F,
    ) -> (Self, impl FnOnce() + use<F>) {
        let key = unique();
        let monitors = actor.clone();
        let ended = actor.clone();
        let begin = move || {
            let waker = waker_fn(move || hear(ended.process().reason().unwrap_or(Exit::NoActor)));
            if monitors.process().poll_exit(key, false, &waker).is_ready() {
                waker.wake_by_ref();
            }
        };
        (Self(actor.clone(), key), begin)
    }
}

impl Drop for ExitWatch {
    fn drop(&mut self) {
        self.0.process().remove_exit_waiter(self.1);
    }
}

/// A pid that does not keep its process.
pub(crate) struct WeakPid(Weak<Process>);

impl WeakPid {
    pub(crate) fn of(actor: &AnyPid) -> Self {
        // An actor with no rare part takes itself for unseen once it has no other pid.
        actor.process().make_rare_part();
        Self(Arc::downgrade(&actor.0))
    }

    pub(crate) fn upgrade(&self) -> Option<AnyPid> {
        self.0.upgrade().map(AnyPid)
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }
}
