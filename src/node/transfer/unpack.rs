use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer};

use super::{Attached, OUTSIDE_A_MESSAGE, Transfer};
use crate::actor::{AnyPid, AskError, Pid, Refusal, Reply, remote};
use crate::node::encoding::{self, Error};
use crate::node::session::Session;
use crate::node::wire::Address;
use crate::platform::per_thread;
use crate::platform::unwind;

/// How often each pid and reply may be read. An untagged enum reads one again for each variant that it tries.
const MOST_READINGS: usize = 64;

per_thread! {
    static UNPACKING: RefCell<Option<Unpacking>> = RefCell::new(None);
}

/// A value that has arrived.
pub(in crate::node) struct Incoming<'a> {
    pub(in crate::node) session: &'a Arc<Session>,
    pub(in crate::node) bytes: &'a [u8],
    pub(in crate::node) pids: u16,
    /// The numbers of the replies in it.
    pub(in crate::node) replies: Range<u64>,
}

struct Unpacking {
    session: Arc<Session>,
    asked: Option<AnyPid>,
    first_reply: u64,
    /// What has a reply's outcome sent back, for each that has been read.
    return_paths: Vec<Option<Box<dyn FnOnce()>>>,
    readings_left: usize,
    /// Why a pid or a reply last failed, which serde passes on only as text.
    refusal: Option<Refusal>,
}

impl Incoming<'_> {
    /// Decodes a value, whose replies are owed by the actor that is `asked`, if any. After an error, they are the
    /// caller's to answer.
    pub(in crate::node) fn unpack<T: Transfer>(&self, asked: Option<&AnyPid>) -> Result<T, Error> {
        let return_paths: Vec<_> = self.replies.clone().map(|_| None).collect();
        let unpacking = Unpacking {
            session: self.session.clone(),
            asked: asked.filter(|_| !self.replies.is_empty()).cloned(),
            first_reply: self.replies.start,
            readings_left: MOST_READINGS * (usize::from(self.pids) + return_paths.len()),
            return_paths,
            refusal: None,
        };
        let outer = UNPACKING.with(|current| current.replace(Some(unpacking)));
        let value = unwind::catch(|| encoding::from_bytes(self.bytes));
        let unpacking = UNPACKING.with(|current| current.replace(outer)).expect("it was put there");
        let value = value.unwrap_or_else(|panic| {
            unwind::discard(panic);
            Err(Error::new(Refusal::Malformed, "its `Deserialize` panicked"))
        });
        let value = value.map_err(|error| Error { reason: unpacking.refusal.unwrap_or(error.reason), ..error })?;
        for (number, return_path) in self.replies.clone().zip(unpacking.return_paths) {
            match return_path {
                Some(open) => open(),
                // It is in a field that this build does not have.
                None => self.session.answer::<()>(number, Err(AskError::NoReply)),
            }
        }
        Ok(value)
    }
}

/// A reply that has gone to another node.
pub(in crate::node) trait Awaited: Send {
    fn answer(self: Box<Self>, outcome: Result<&Incoming<'_>, AskError>) -> Result<(), Error>;
}

impl<R: Transfer> Awaited for Reply<R> {
    fn answer(self: Box<Self>, outcome: Result<&Incoming<'_>, AskError>) -> Result<(), Error> {
        let unpacked = outcome.map(|answer| answer.unpack::<R>(None));
        let refusal = unpacked.as_ref().ok().and_then(|value| value.as_ref().err().cloned());
        unwind::ignore(|| {
            self.settle(unpacked.and_then(|value| value.map_err(|error| AskError::Refused(error.reason))))
        });
        refusal.map_or(Ok(()), Err)
    }
}

fn detach<T, E: de::Error>(detach: impl FnOnce(&mut Unpacking) -> Result<T, Refusal>) -> Result<T, E> {
    UNPACKING.with(|current| {
        let mut current = current.borrow_mut();
        let unpacking = current.as_mut().ok_or_else(|| E::custom(OUTSIDE_A_MESSAGE))?;
        let outcome = unpacking.readings_left.checked_sub(1).ok_or(Refusal::Malformed).and_then(|left| {
            unpacking.readings_left = left;
            detach(unpacking)
        });
        outcome.map_err(|refusal| E::custom(unpacking.refusal.insert(refusal)))
    })
}

/// Fails outside a message between nodes.
impl<'de> Deserialize<'de> for AnyPid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let address = Address::deserialize(deserializer)?;
        detach(|unpacking| unpacking.session.actor_at(&address))
    }
}

/// Fails outside a message between nodes.
impl<'de, M: Transfer> Deserialize<'de> for Pid<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let address = Address::deserialize(deserializer)?;
        detach(|unpacking| unpacking.session.pid_at(&address))
    }
}

/// Fails outside a message between nodes.
impl<'de, R: Transfer> Deserialize<'de> for Reply<R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Attached::Reply(index) = Attached::deserialize(deserializer)?;
        detach(|Unpacking { session, asked, first_reply, return_paths, .. }| {
            let return_path = return_paths.get_mut(usize::from(index)).ok_or(Refusal::Malformed)?;
            let (session, number) = (session.clone(), *first_reply + u64::from(index));
            let (promise, reply) = remote::promise(asked.as_ref().unwrap_or(&session.node.pid));
            let open = move || remote::when_settled(promise, move |outcome| session.answer(number, outcome));
            *return_path = Some(Box::new(open));
            Ok(if asked.is_some() { reply } else { reply.delegate() })
        })
    }
}
