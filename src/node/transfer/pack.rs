use std::cell::RefCell;
use std::sync::Arc;

use serde::ser::{Error, Serialize, Serializer};

use super::{Attached, Awaited, OUTSIDE_A_MESSAGE, Transfer};
use crate::actor::remote::Spare;
use crate::actor::{AnyPid, Pid, Refusal, Reply};
use crate::node::encoding;
use crate::node::session::Session;
use crate::node::wire::{MOST_ATTACHMENTS, Value};
use crate::platform::per_thread;
use crate::platform::unwind;

per_thread! {
    static PACKING: RefCell<Option<Packing>> = RefCell::new(None);
}

struct Packing {
    session: Arc<Session>,
    attached: Attachments,
    count: usize,
}

/// What the session takes on if it sends a value. Until then, the original is as it was.
#[derive(Default)]
pub(in crate::node) struct Attachments {
    /// Those of this heap.
    pub(in crate::node) actors: Vec<AnyPid>,
    pub(in crate::node) replies: Vec<Box<dyn FnOnce() -> Box<dyn Awaited> + Send>>,
}

pub(in crate::node) fn pack<T: Transfer>(
    value: &T,
    session: &Arc<Session>,
) -> Result<(Value<'static>, Attachments), Refusal> {
    let packing = Packing { session: session.clone(), attached: Attachments::default(), count: 0 };
    let outer = PACKING.with(|current| current.replace(Some(packing)));
    // An answer is packed where no caller could be told of a panic.
    let bytes = unwind::catch(|| encoding::to_bytes(value));
    let Packing { attached, count, .. } = PACKING.with(|current| current.replace(outer)).expect("it was put there");
    match bytes {
        _ if count > MOST_ATTACHMENTS => Err(Refusal::TooLarge),
        Ok(Ok(bytes)) => {
            let replies = attached.replies.len() as u16;
            Ok((Value { pids: count as u16 - replies, replies, bytes: Vec::into(bytes) }, attached))
        }
        Ok(Err(error)) => {
            // The sender's error has no room for serde's words.
            if !error.detail.is_empty() {
                session.report_not_sent(error.reason, &error.detail);
            }
            Err(error.reason)
        }
        Err(panic) => {
            unwind::discard(panic);
            Err(Refusal::Unencodable)
        }
    }
}

fn attach<T: Serialize, S: Serializer>(
    serializer: S,
    attach: impl FnOnce(&mut Packing) -> T,
) -> Result<S::Ok, S::Error> {
    let written = PACKING.with(|current| {
        let mut current = current.borrow_mut();
        let packing = current.as_mut().ok_or(OUTSIDE_A_MESSAGE)?;
        packing.count += 1;
        (packing.count <= MOST_ATTACHMENTS).then(|| attach(packing)).ok_or("too many pids and replies")
    });
    written.map_err(S::Error::custom::<&str>)?.serialize(serializer)
}

/// Fails outside a message between nodes.
impl Serialize for AnyPid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        attach(serializer, |packing| packing.session.address_of(self, &mut packing.attached))
    }
}

/// Fails outside a message between nodes.
impl<M: Transfer> Serialize for Pid<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        attach(serializer, |packing| {
            let node = &packing.session.node;
            node.exports.enter_typed(self, &node.settings.type_names);
            packing.session.address_of(self, &mut packing.attached)
        })
    }
}

/// Fails outside a message between nodes.
impl<R: Transfer> Serialize for Reply<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let spare = Spare::of(self);
        attach(serializer, |packing| {
            packing.attached.replies.push(Box::new(|| Box::new(spare.take_over())));
            Attached::Reply(packing.attached.replies.len() as u16 - 1)
        })
    }
}
