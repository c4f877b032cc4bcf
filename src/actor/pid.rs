//! Handles to actors.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;
use std::sync::{Arc, Mutex};

use super::process::Process;
use super::remote::Control;
use super::{ActorId, Exit, Exited, Link, Monitor, NoActor};

/// An actor's address, without its message type. It is always `Send`. Dropping every pid does not end the actor.
///
/// ```
/// # use fiberize::actor::{self, *};
/// # fiberize::block_on(async {
/// let idle = async |_: Mailbox<()>| std::future::pending::<()>().await;
/// let (reader, writer) = (actor::spawn(idle).await, actor::spawn(idle).await);
/// reader.link(&writer, Link::Failure).unwrap();
/// assert_eq!(writer.info().links, [reader.clone()]);
///
/// let watcher = actor::spawn(async |mut mailbox: Mailbox<()>| {
///     let Event::Down(down) = mailbox.recv().await else { panic!() };
///     down.reason
/// })
/// .await;
/// watcher.monitor(&reader);
/// watcher.signal(&writer, Exit::Shutdown);
/// assert_eq!(watcher.exited().await, Exit::Shutdown);
///
/// let guarded = actor::spawn(idle).await;
/// drop(guarded.guard());
/// assert_eq!(guarded.exited().await, Exit::Killed);
/// # });
/// ```
#[derive(Clone)]
pub struct AnyPid(pub(super) Arc<Process>);

impl AnyPid {
    #[inline(always)]
    pub(super) fn new(process: Process) -> Self {
        Self(Arc::new(process))
    }

    #[inline(always)]
    pub(super) fn process(&self) -> &Process {
        &self.0
    }

    /// Whether there is no other pid of the actor. After `true`, all that was done through the others is visible.
    ///
    /// A weak pid is made only of an actor that has a rare part.
    #[inline(always)]
    pub(super) fn is_only_pid(&self) -> bool {
        let is_only = Arc::strong_count(&self.0) == 1;
        fence(Acquire);
        is_only
    }

    /// The actor's number.
    pub fn id(&self) -> ActorId {
        self.0.id()
    }

    /// Links this actor and `other`, so that the exit of either sends the other a signal. Two actors have one link at
    /// most, of the kind last asked for.
    ///
    /// # Errors
    /// If either has ended. But if this actor traps exits, it gets a signal of [`Exit::NoActor`] from `other` instead.
    pub fn link(&self, other: &Self, kind: Link) -> Result<(), NoActor> {
        other.process().note_effect();
        self.set_link(other, Some(kind))
    }

    /// Removes the link, if any. No signal comes of it after this, but one that is already in the mailbox stays.
    pub fn unlink(&self, other: &Self) {
        other.process().note_effect();
        _ = self.set_link(other, None);
    }

    /// Has this actor told by a [`Down`](super::Down) when `target` ends: at once, if it has already.
    pub fn monitor(&self, target: &Self) -> Monitor {
        target.process().note_effect();
        let monitor = Monitor::new();
        self.tie_monitor(target, &monitor);
        monitor
    }

    /// Removes one of this actor's monitors. A `Down` that is already in the mailbox stays;
    /// [`Mailbox::demonitor`](super::Mailbox::demonitor) takes that out too.
    pub fn demonitor(&self, monitor: &Monitor) {
        self.process().note_effect();
        if !self.forwards(Control::Demonitor(monitor.number)) {
            self.untie_monitor(monitor);
        }
    }

    /// Sends `target` an exit signal from this actor. Unless it traps exits, it ends with `reason`; but it ignores
    /// [`Exit::Normal`] from any other actor. An [`Actor`](super::Actor) first [stops in order](super::Actor::stopping), unless
    /// `reason` is a failure.
    pub fn signal(&self, target: &Self, reason: Exit) {
        target.process().note_effect();
        let reason = if reason == Exit::Ignore { Exit::Normal } else { reason };
        if !target.forwards(Control::Signal(self, reason.clone())) {
            target.take_signal(self, &reason);
        }
    }

    /// Ends this actor with [`Exit::Killed`]. It cannot be trapped.
    pub fn kill(&self) {
        self.process().note_effect();
        if !self.forwards(Control::Kill) {
            self.end(&Exit::Killed);
        }
    }

    /// Whether the actor has yet to begin to end. It begins to end before its destructors have run, but after a panic
    /// or a cancel of its fiber, only once they have. For an actor on another node, this turns false when the news
    /// arrives.
    pub fn is_alive(&self) -> bool {
        self.process().note_effect();
        self.0.is_alive()
    }

    /// Waits until the actor has ended and been cleaned up, and gives the real reason, also long afterwards.
    /// While this future exists, a failure does not go to `on_failure`. Dropping it changes nothing else.
    pub fn exited(&self) -> Exited {
        Exited::new(self, true)
    }

    /// A value that kills the actor when it is dropped.
    pub fn guard(&self) -> Guard {
        Guard(Some(self.clone()))
    }
}

impl PartialEq for AnyPid {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for AnyPid {}

impl Hash for AnyPid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Display for AnyPid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

impl fmt::Debug for AnyPid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The address of an actor that receives `M`. It is `Send` and `Sync` exactly when `M` is `Send`.
pub struct Pid<M>(AnyPid, PhantomData<Arc<Mutex<M>>>);

impl<M> Pid<M> {
    /// Gives `actor` a message type.
    ///
    /// # Safety
    /// Either `actor` takes no message, or its message type is `M` and this is its thread unless `M` is `Send`.
    /// That is rule TYPED of `process::thread_bound`.
    #[expect(unsafe_code)]
    pub(super) unsafe fn assume(actor: AnyPid) -> Self {
        Self(actor, PhantomData)
    }
}

impl<M> Deref for Pid<M> {
    type Target = AnyPid;

    #[inline(always)]
    fn deref(&self) -> &AnyPid {
        &self.0
    }
}

impl<M> From<Pid<M>> for AnyPid {
    fn from(pid: Pid<M>) -> Self {
        pid.0
    }
}

impl<M> Clone for Pid<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<M> PartialEq for Pid<M> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<M> Eq for Pid<M> {}

impl<M> PartialEq<AnyPid> for Pid<M> {
    fn eq(&self, other: &AnyPid) -> bool {
        self.0 == *other
    }
}

impl<M> PartialEq<Pid<M>> for AnyPid {
    fn eq(&self, other: &Pid<M>) -> bool {
        self.id() == other.id()
    }
}

impl<M> Hash for Pid<M> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<M> fmt::Display for Pid<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

impl<M> fmt::Debug for Pid<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Kills an actor when it is dropped. It comes from [`AnyPid::guard`].
#[derive(Debug)]
#[must_use = "dropping it kills the actor"]
pub struct Guard(Option<AnyPid>);

impl Guard {
    /// Lets the actor live on.
    pub fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(actor) = &self.0 {
            actor.kill();
        }
    }
}
