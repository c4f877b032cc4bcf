use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, Error};

use super::limited::Allowance;
use super::{OUTSIDE_A_MESSAGE, Transfer};
use crate::actor::{AnyPid, AskError, Pid, Refusal, Reply, remote};
use crate::node::session::Session;
use crate::node::wire::{Address, LARGEST_VALUE};
use crate::platform::per_thread;
use crate::platform::unwind;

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
    replies: Range<u64>,
    /// Each has the outcome of a reply sent back.
    return_paths: Vec<Box<dyn FnOnce()>>,
    attachments_left: usize,
    refusal: Option<Refusal>,
}

impl Incoming<'_> {
    /// Decodes a value, whose replies are owed by the actor that is `asked`, if any. After an error, they are the
    /// caller's to answer.
    pub(in crate::node) fn unpack<T: Transfer>(&self, asked: Option<&AnyPid>) -> Result<T, Refusal> {
        if self.bytes.len() > LARGEST_VALUE {
            return Err(Refusal::TooLarge);
        }
        let session = self.session.clone();
        let replies = self.replies.clone();
        let asked = asked.filter(|_| !replies.is_empty()).cloned();
        let attachments_left = usize::from(self.pids) + replies.clone().count();
        let unpacking =
            Unpacking { session, asked, replies, return_paths: Vec::new(), attachments_left, refusal: None };
        let outer = UNPACKING.with(|current| current.replace(Some(unpacking)));
        let allowance = Allowance::new();
        let mut input = postcard::Deserializer::from_bytes(self.bytes);
        let value = unwind::catch(|| T::deserialize(allowance.limit(&mut input)));
        let unpacking = UNPACKING.with(|current| current.replace(outer)).expect("it was put there");
        match (unpacking.refusal.or(allowance.refusal()), value) {
            (None, Ok(Ok(value))) if unpacking.replies.is_empty() && input.finalize() == Ok(&[]) => {
                for open in unpacking.return_paths {
                    open();
                }
                Ok(value)
            }
            (None, Ok(Err(postcard::Error::WontImplement))) => Err(Refusal::Unencodable),
            (refusal, unwanted) => {
                unwind::discard(unwanted);
                Err(refusal.unwrap_or(Refusal::Malformed))
            }
        }
    }
}

/// A reply that has gone to another node.
pub(in crate::node) trait Awaited: Send {
    fn answer(self: Box<Self>, outcome: Result<&Incoming<'_>, AskError>) -> Result<(), Refusal>;
}

impl<R: Transfer> Awaited for Reply<R> {
    fn answer(self: Box<Self>, outcome: Result<&Incoming<'_>, AskError>) -> Result<(), Refusal> {
        let unpacked = outcome.map(|answer| answer.unpack::<R>(None));
        let refusal = unpacked.as_ref().ok().and_then(|value| value.as_ref().err().copied());
        unwind::ignore(|| self.settle(unpacked.and_then(|value| value.map_err(AskError::Refused))));
        refusal.map_or(Ok(()), Err)
    }
}

fn detach<T, E: Error>(detach: impl FnOnce(&mut Unpacking) -> Result<T, Refusal>) -> Result<T, E> {
    UNPACKING.with(|current| {
        let mut current = current.borrow_mut();
        let unpacking = current.as_mut().ok_or_else(|| E::custom(OUTSIDE_A_MESSAGE))?;
        let outcome = unpacking.attachments_left.checked_sub(1).ok_or(Refusal::Malformed).and_then(|left| {
            unpacking.attachments_left = left;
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
        u8::deserialize(deserializer)?;
        detach(|Unpacking { session, asked, replies, return_paths, .. }| {
            let number = replies.next().ok_or(Refusal::Malformed)?;
            let session = session.clone();
            let (promise, reply) = remote::promise(asked.as_ref().unwrap_or(&session.node.pid));
            return_paths
                .push(Box::new(move || remote::when_settled(promise, move |outcome| session.answer(number, outcome))));
            Ok(if asked.is_some() { reply } else { reply.delegate() })
        })
    }
}
