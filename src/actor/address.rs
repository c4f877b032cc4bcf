//! An address that survives restarts.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::gate::Gate;
use super::{AskError, Exit, NoActor, Pid, Reply, SendError, time_limit};
use crate::platform::Lock;
use crate::util::probe::{self, Object};

/// Reaches whichever actor is the latest start of a [`Child`](super::Child). It is `Send` when `M` is.
///
/// Mail does not carry over a restart, and between one actor's end and the next's start it is refused. To wait
/// instead, use [`ready`](Self::ready) or [`ask_timeout`](Self::ask_timeout). Two addresses are equal if they are one child's.
pub struct Address<M>(Arc<Lock<Latest<M>>>);

struct Latest<M> {
    pid: Option<Pid<M>>,
    /// No other actor will follow.
    is_final: bool,
    /// Opened at the next change, if anybody waits for that.
    changed: Option<Gate>,
}

/// The right to say which actor an address leads to. Its drop says that no other will follow.
pub(super) struct Publisher<M>(Address<M>);

impl<M> Publisher<M> {
    pub(super) fn new() -> (Self, Address<M>) {
        let address = Address(Arc::new(Lock::new(Latest { pid: None, is_final: false, changed: None })));
        (Self(address.clone()), address)
    }

    pub(super) fn publish(&self, pid: Pid<M>) {
        self.change(|latest| latest.pid.replace(pid));
    }

    fn change<T>(&self, change: impl FnOnce(&mut Latest<M>) -> T) {
        probe::effect(Object::Names);
        let mut latest = self.0.0.lock();
        let _replaced = change(&mut latest);
        let changed = latest.changed.take();
        drop(latest);
        if let Some(changed) = changed {
            changed.open();
        }
    }
}

impl<M> Drop for Publisher<M> {
    fn drop(&mut self) {
        self.change(|latest| latest.is_final = true);
    }
}

impl<M: 'static> Address<M> {
    /// The latest actor, which may have ended. `None` before the first start.
    pub fn pid(&self) -> Option<Pid<M>> {
        probe::effect(Object::Names);
        self.0.lock().pid.clone()
    }

    /// The latest actor, if it is alive.
    pub(super) fn running(&self) -> Option<Pid<M>> {
        self.pid().filter(|pid| pid.is_alive())
    }

    /// Tells it from every other address that exists.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Waits until the child has an actor that is alive, through its first start or a restart. It works on any thread.
    ///
    /// That actor takes mail, though it may still be starting. A child that is stopped, or has declined to start, may yet
    /// be restarted, so this goes on waiting for it.
    ///
    /// # Errors
    /// If the child will never be started again: its supervisor has forgotten it, or has ended for good.
    pub async fn ready(&self) -> Result<Pid<M>, NoActor> {
        loop {
            probe::effect(Object::Names);
            let changed = {
                let mut latest = self.0.lock();
                match &latest.pid {
                    Some(pid) if pid.process().is_alive() => return Ok(pid.clone()),
                    _ if latest.is_final => return Err(NoActor(())),
                    _ => latest.changed.get_or_insert_default().clone(),
                }
            };
            changed.wait().await;
        }
    }

    /// As [`Pid::send`].
    ///
    /// # Errors
    /// With the message, if the child is not running or its mailbox is full.
    pub fn send(&self, message: M) -> Result<(), SendError<M>> {
        match self.pid() {
            Some(pid) => pid.send(message),
            None => Err(SendError::Dead(message)),
        }
    }

    /// As [`Pid::ask`]: it takes effect when called, and dropping the future takes nothing back. For a
    /// [`Promise`](super::Promise) to chain or share, ask the [`pid`](Self::pid).
    ///
    /// # Errors
    /// As the promise would give.
    pub fn ask<R: 'static, F: FnOnce(Reply<R>) -> M>(
        &self,
        request: F,
    ) -> impl Future<Output = Result<R, AskError>> + use<M, R, F> {
        let promise = self.pid().map(|pid| pid.ask(request));
        async { promise.ok_or(AskError::Dead(Exit::NoActor))?.await }
    }

    /// As [`Pid::send_wait`], to the latest actor. It waits for room, and not for a restart.
    ///
    /// # Errors
    /// As `Pid::send_wait`. Before the first start and between two starts, the child counts as dead.
    pub async fn send_wait(&self, message: M) -> Result<(), SendError<M>> {
        match self.pid() {
            Some(pid) => pid.send_wait(message).await,
            None => Err(SendError::Dead(message)),
        }
    }

    /// As [`Pid::ask_wait`], of the latest actor. It waits for room, and not for a restart.
    ///
    /// # Errors
    /// As `Pid::ask_wait`. Before the first start and between two starts, the child counts as dead.
    pub async fn ask_wait<R: 'static>(&self, request: impl FnOnce(Reply<R>) -> M) -> Result<R, AskError> {
        self.pid().ok_or(AskError::Dead(Exit::NoActor))?.ask_wait(request).await
    }

    /// As [`Pid::ask_timeout`], and within that time it also waits until the child is [`ready`](Self::ready). It asks
    /// once: a request that is with an actor when that ends is not sent again, since it may have had its effect.
    ///
    /// # Errors
    /// As `Pid::ask_timeout`.
    pub async fn ask_timeout<R: 'static>(
        &self,
        request: impl FnOnce(Reply<R>) -> M,
        span: Duration,
    ) -> Result<R, AskError> {
        let ask = async { self.ready().await.map_err(|_| AskError::Dead(Exit::NoActor))?.ask_wait(request).await };
        time_limit::within(span, || Some(self.pid()?.process().executor().clone()), ask).await
    }
}

/// An address that always leads to the one actor.
impl<M> From<Pid<M>> for Address<M> {
    fn from(pid: Pid<M>) -> Self {
        Self(Arc::new(Lock::new(Latest { pid: Some(pid), is_final: true, changed: None })))
    }
}

impl<M> PartialEq for Address<M> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<M> Eq for Address<M> {}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for Address<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").field(&self.0.lock().pid).finish()
    }
}
