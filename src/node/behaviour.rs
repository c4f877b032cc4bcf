//! Starting an actor for a peer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Transfer;
use super::encoding::Error;
use super::exports::Origin;
use super::transfer::Incoming;
use super::wire::TypeNames;
use crate::actor::{Builder, IntoExit, Mailbox, Pid, Refusal, Reply, remote};
use crate::spawner;

pub(super) struct Behaviour {
    /// Those of its messages and of its argument.
    pub(super) type_names: [String; 2],
    pub(super) spawn: Box<Spawn>,
}

type Spawn = dyn Fn(&Incoming<'_>, Origin) -> Result<(), Error> + Send + Sync;

/// The answer to a spawn. The body runs once the spawner has the pid and says so, so no actor is left that nobody knows.
#[derive(Serialize, Deserialize)]
#[serde(bound = "M: Transfer")]
pub(super) struct Spawned<M> {
    pub(super) actor: Pid<M>,
    pub(super) go_ahead: Reply<()>,
}

impl Behaviour {
    pub(super) fn new<M: Transfer, A: Transfer, R: IntoExit>(
        name: String,
        body: impl AsyncFn(Mailbox<M>, A) -> R + Send + Sync + 'static,
        names: &TypeNames,
    ) -> Self {
        let body = Arc::new(body);
        let spawn = move |request: &Incoming<'_>, origin| {
            let node = &request.session.node;
            let permit = node.spawn_permits.try_acquire().ok_or(Refusal::AtCapacity)?;
            let (argument, reply): (A, Reply<Spawned<M>>) = request.unpack(None)?;
            let (body, (may_start, go_ahead)) = (body.clone(), remote::promise(&node.pid));
            let actor = Builder::new().name(name.clone()).spawn_on(&spawner(), async move |mailbox: Mailbox<M>| {
                let _permit = permit;
                if mailbox.pid().before_body(may_start).await.is_err() {
                    mailbox.pid().kill();
                    std::future::pending::<()>().await;
                }
                body(mailbox, argument).await
            });
            node.exports.enter_spawned(&actor, origin);
            reply.send(Spawned { actor, go_ahead: go_ahead.delegate() });
            Ok(())
        };
        Self { type_names: [names.name::<M>(), names.name::<A>()], spawn: Box::new(spawn) }
    }
}
