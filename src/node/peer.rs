use std::fmt;
use std::sync::Arc;

use super::behaviour::Spawned;
use super::session::{Outgoing, Request, Session};
use super::transfer::pack;
use super::wire::{Frame, Value};
use super::{NodeError, Transfer};
use crate::actor::{AnyPid, Pid, Refusal, Reply};

/// A connection to another node, from [`Node::connect`](super::Node::connect). Once lost, it stays lost.
#[derive(Clone)]
pub struct Peer {
    session: Arc<Session>,
    control_pid: Pid<Request>,
}

impl Peer {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self { control_pid: session.control_pid(), session }
    }

    /// The other node's name.
    pub fn name(&self) -> &str {
        &self.session.peer
    }

    /// Whether the peer has not been lost.
    pub fn is_connected(&self) -> bool {
        !self.session.is_lost()
    }

    /// An actor to monitor or link to, which ends with [`NoConnection`](crate::actor::Exit::NoConnection) when the
    /// connection is lost. Signals and kills do nothing to it.
    pub fn pid(&self) -> &AnyPid {
        &self.control_pid
    }

    /// The actor that has been [registered](super::Node::register) there as `name`. Dropping the future changes nothing.
    ///
    /// # Errors
    /// If none has, it receives another type than `M`, or the connection is lost.
    pub async fn lookup<M: Transfer>(&self, name: &str) -> Result<Pid<M>, NodeError> {
        let tag = self.session.node.settings.type_names.tag::<M>();
        self.request(|reply| reply, |value| Frame::Lookup { name: name.into(), tag, value }).await
    }

    /// Starts the behaviour that is [offered](super::Node::offer) there as `name`. On the node's own executor, links and
    /// monitors that are made in the step in which this returns see the actor's real end, however soon that comes.
    /// [`exited`](AnyPid::exited) does so anywhere.
    ///
    /// The actor ends when the connection does: it has up to 5 seconds to read the mail that has arrived, and then gets a
    /// signal of [`NoConnection`](crate::actor::Exit::NoConnection). If it traps that, it is killed 5 seconds later.
    ///
    /// If it fails, or the future is dropped, the behaviour's body never runs.
    ///
    /// # Errors
    /// If there is no such behaviour, it takes other types, the argument cannot pass, the node has as many spawned actors
    /// as it allows, or the connection is lost.
    pub async fn spawn<M: Transfer>(&self, name: &str, argument: impl Transfer) -> Result<Pid<M>, NodeError> {
        self.start(name, argument, false).await
    }

    /// As [`spawn`](Self::spawn), for an actor that outlives the connection. Unless it ends by itself, have it
    /// [register](super::Node::register) a name by which it can be found again.
    ///
    /// # Errors
    /// As `spawn`.
    pub async fn spawn_detached<M: Transfer>(&self, name: &str, argument: impl Transfer) -> Result<Pid<M>, NodeError> {
        self.start(name, argument, true).await
    }

    async fn start<M: Transfer, A: Transfer>(
        &self,
        name: &str,
        argument: A,
        is_detached: bool,
    ) -> Result<Pid<M>, NodeError> {
        let names = &self.session.node.settings.type_names;
        let tags = [names.tag::<M>(), names.tag::<A>()];
        let frame = |value| Frame::Spawn { name: name.into(), tags, is_detached, value };
        let Spawned { actor, go_ahead } = self.request(|reply| (argument, reply), frame).await?;
        go_ahead.send(());
        Ok(actor)
    }

    async fn request<T: Transfer, R: Transfer>(
        &self,
        content: impl FnOnce(Reply<R>) -> T,
        frame: impl FnOnce(Value<'static>) -> Frame<'static>,
    ) -> Result<R, NodeError> {
        let encode = |content: &T| -> Result<Outgoing, Refusal> {
            let (value, attached) = pack(content, &self.session)?;
            Outgoing::bounded(&frame(value), attached)
        };
        let request = |reply| {
            let content = content(reply);
            Request::new(encode(&content), content)
        };
        Ok(self.control_pid.ask_wait(request).await?)
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peer").field(&self.name()).finish()
    }
}
