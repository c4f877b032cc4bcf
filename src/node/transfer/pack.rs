use std::cell::RefCell;
use std::sync::Arc;

use postcard::ser_flavors::Flavor;
use serde::ser::{Error, Serialize, Serializer};

use super::{Awaited, OUTSIDE_A_MESSAGE, Transfer};
use crate::actor::remote::Spare;
use crate::actor::{AnyPid, Pid, Refusal, Reply};
use crate::node::session::Session;
use crate::node::wire::{LARGEST_VALUE, MOST_ATTACHMENTS, Value};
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
    let bytes = unwind::catch(|| postcard::serialize_with_flavor(value, Capped(Vec::with_capacity(32))));
    let Packing { attached, count, .. } = PACKING.with(|current| current.replace(outer)).expect("it was put there");
    match bytes {
        _ if count > MOST_ATTACHMENTS => Err(Refusal::TooLarge),
        Ok(Ok(bytes)) => {
            let replies = attached.replies.len() as u16;
            Ok((Value { pids: count as u16 - replies, replies, bytes: Vec::into(bytes) }, attached))
        }
        Ok(Err(postcard::Error::SerializeBufferFull)) => Err(Refusal::TooLarge),
        _ => Err(Refusal::Unencodable),
    }
}

/// Stops at the limit, however large the value is.
struct Capped(Vec<u8>);

impl Flavor for Capped {
    type Output = Vec<u8>;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        let fits = self.0.len() + bytes.len() <= LARGEST_VALUE;
        fits.then(|| self.0.extend_from_slice(bytes)).ok_or(postcard::Error::SerializeBufferFull)
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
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
            packing.session.node.exports.enter_typed(self);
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
            0_u8
        })
    }
}
