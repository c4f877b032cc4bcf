//! Named sets of actors.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::Arc;

use super::id::unique;
use super::{ActorId, NoActor, Pid};
use crate::checkpoint;
use crate::platform::Lock;
use crate::util::probe::{self, Object};

/// Named groups of actors that receive `M`, as Erlang's `pg` has. Clones share them, across threads too.
///
/// An actor can be in any number of groups. When it ends it leaves them, before any link or monitor hears of that.
///
/// ```
/// use fiberize::actor::{self, ActorGroups, Mailbox};
///
/// fiberize::block_on(async {
///     let rooms = ActorGroups::new();
///     let guest = actor::spawn(async |mut mailbox: Mailbox<String>| drop(mailbox.recv().await)).await;
///     rooms.join("lobby", &guest).unwrap();
///     assert_eq!(rooms.broadcast("lobby", "closing".to_owned()).await, 1);
///     guest.exited().await;
///     assert!(rooms.members("lobby").is_empty());
/// });
/// ```
pub struct ActorGroups<M>(Arc<Lock<Groups<M>>>);

/// The members of each group, which is never empty.
type Groups<M> = BTreeMap<String, BTreeMap<ActorId, Member<M>>>;

struct Member<M> {
    pid: Pid<M>,
    /// The key under which its teardown makes it leave.
    key: u64,
}

impl<M: Send + 'static> ActorGroups<M> {
    /// No groups. A group exists while it has members.
    pub fn new() -> Self {
        Self(Arc::new(Lock::new(BTreeMap::new())))
    }

    /// Adds an actor to a group, unless it is a member already.
    ///
    /// # Errors
    /// If the actor has ended.
    pub fn join(&self, group: &str, pid: &Pid<M>) -> Result<(), NoActor> {
        probe::effect(Object::Names);
        let mut groups = self.0.lock();
        if groups.get(group).is_some_and(|members| members.contains_key(&pid.id())) {
            return if pid.process().is_alive() { Ok(()) } else { Err(NoActor(())) };
        }
        let weak_groups = Arc::downgrade(&self.0);
        let (name, id, key) = (group.to_owned(), pid.id(), unique());
        let leave = move || {
            if let Some(groups) = weak_groups.upgrade() {
                probe::touch(Object::Names);
                remove(&mut groups.lock(), &name, id);
            }
        };
        if !pid.process().hold_name(key, Box::new(leave)) {
            return Err(NoActor(()));
        }
        groups.entry(group.to_owned()).or_default().insert(id, Member { pid: pid.clone(), key });
        Ok(())
    }

    /// Takes an actor out of a group. Returns whether it was a member.
    pub fn leave(&self, group: &str, pid: &Pid<M>) -> bool {
        probe::effect(Object::Names);
        let member = remove(&mut self.0.lock(), group, pid.id());
        if let Some(member) = &member {
            pid.process().release_name(member.key);
        }
        member.is_some()
    }

    /// The members of a group, in order of their ids.
    pub fn members(&self, group: &str) -> Vec<Pid<M>> {
        probe::effect(Object::Names);
        self.0.lock().get(group).into_iter().flat_map(BTreeMap::values).map(|member| member.pid.clone()).collect()
    }

    /// The groups that have members, in order.
    pub fn names(&self) -> Vec<String> {
        probe::effect(Object::Names);
        self.0.lock().keys().cloned().collect()
    }

    /// Sends a clone of `message` to each member, and returns how many took it. One whose mailbox is full misses it, so a
    /// slow member holds up no other. Use [`members`](Self::members) and `send_wait` if none may miss it.
    ///
    /// Each member costs a reduction, and one that joins or leaves meanwhile may or may not be sent it. It works on any thread.
    pub async fn broadcast(&self, group: &str, message: M) -> usize
    where
        M: Clone,
    {
        let Some(last) = self.0.lock().get(group).and_then(|members| Some(*members.last_key_value()?.0)) else {
            return 0;
        };
        let mut taken = 0;
        let mut after = Unbounded;
        while let Some(member) = self.next_member(group, (after, Included(last))) {
            taken += usize::from(member.send(message.clone()).is_ok());
            after = Excluded(member.id());
            checkpoint().await;
        }
        taken
    }

    fn next_member(&self, group: &str, ids: impl RangeBounds<ActorId>) -> Option<Pid<M>> {
        Some(self.0.lock().get(group)?.range(ids).next()?.1.pid.clone())
    }
}

fn remove<M>(groups: &mut Groups<M>, group: &str, id: ActorId) -> Option<Member<M>> {
    let members = groups.get_mut(group)?;
    let member = members.remove(&id);
    if members.is_empty() {
        groups.remove(group);
    }
    member
}

impl<M: Send + 'static> Default for ActorGroups<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> Clone for ActorGroups<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for ActorGroups<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActorGroups").finish_non_exhaustive()
    }
}
