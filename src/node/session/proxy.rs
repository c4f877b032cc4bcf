//! Pids and addresses, and what becomes of all that is sent to an actor of the peer.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::{Outgoing, Session};
use crate::actor::remote::{self, Control, RemoteActor, WeakPid};
use crate::actor::{AnyPid, Exit, Link, Pid, Refusal, SendError};
use crate::node::transfer::{Attachments, pack};
use crate::node::wire::{Address, Frame, LinkKind, Tag};
use crate::node::{Name, Transfer};
use crate::platform::StoredWaker;

/// No actor has this serial, so it stands for the node itself.
const CONTROL_SERIAL: u64 = 0;

struct Proxy {
    session: Arc<Session>,
    serial: u64,
    /// How to encode the actor's messages. The first pid that has a message type sets it.
    codec: OnceLock<Codec>,
}

struct Codec {
    message_type: TypeId,
    tag: Tag,
    encode: fn(&Proxy, Tag, &dyn Any) -> Result<Outgoing, Refusal>,
}

/// The control pid's message: a frame for the node itself, and the value that was packed in it.
pub(in crate::node) struct Request(
    Cell<Option<Result<Outgoing, Refusal>>>,
    #[expect(dead_code, reason = "its reply must live until the frame's takes over")] Box<dyn Send>,
);

impl Request {
    pub(in crate::node) fn new(frame: Result<Outgoing, Refusal>, value: impl Send + 'static) -> Self {
        Self(Cell::new(Some(frame)), Box::new(value))
    }
}

fn message_of<M: 'static>(message: &dyn Any) -> &M {
    message.downcast_ref().expect("a pid has its codec's message type")
}

fn proxy_of(actor: &AnyPid) -> Option<Arc<Proxy>> {
    (actor.remote()? as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// Gives a message type to `actor`, which is a proxy. `encode` becomes its codec, unless it has one.
fn typed<M: 'static>(
    actor: AnyPid,
    encode: fn(&Proxy, Tag, &dyn Any) -> Result<Outgoing, Refusal>,
) -> Result<Pid<M>, Refusal> {
    let proxy = proxy_of(&actor).ok_or(Refusal::WrongType)?;
    let message_type = TypeId::of::<M>();
    let codec = proxy.codec.get_or_init(|| Codec {
        message_type,
        tag: proxy.session.node.settings.type_names.tag::<M>(),
        encode,
    });
    remote::typed(actor).filter(|_| codec.message_type == message_type).ok_or(Refusal::WrongType)
}

/// Where an address leads.
enum Location {
    Here(u64),
    Away(AnyPid),
}

impl Session {
    pub(in crate::node) fn control_pid(self: &Arc<Self>) -> Pid<Request> {
        let encode =
            |_: &Proxy, _, request: &dyn Any| message_of::<Request>(request).0.take().expect("it is sent once");
        typed(self.proxy(CONTROL_SERIAL).0, encode).expect("`pid_at` gives the control pid no other type")
    }

    /// The one pid of the peer's actor, and whether it is new.
    fn proxy(self: &Arc<Self>, serial: u64) -> (AnyPid, bool) {
        let mut state = self.state.lock();
        if let Some(known) = state.proxies.get(&serial).and_then(WeakPid::upgrade) {
            return (known, false);
        }
        let way = Arc::new(Proxy { session: self.clone(), serial, codec: OnceLock::new() });
        let actor = remote::proxy(&self.node.pid, self.alias, serial, way);
        if state.is_lost {
            drop(state);
            actor.end_proxy(Exit::NoConnection, None);
        } else {
            state.proxies.insert(serial, WeakPid::of(&actor));
        }
        (actor, true)
    }

    /// An actor of this heap is exported, and added to what is `attached`.
    pub(in crate::node) fn address_of(&self, actor: &AnyPid, attached: &mut Attachments) -> Address {
        let serial = actor.id().serial();
        match proxy_of(actor).as_ref().map(|proxy| &proxy.session) {
            Some(session) if session.life == self.life => Address::Receivers(serial),
            Some(session) => Address::Elsewhere { node: session.peer.to_string(), life: session.life, serial },
            None => {
                self.node.exports.enter(actor);
                attached.actors.push(actor.clone());
                Address::Senders(serial)
            }
        }
    }

    fn locate(self: &Arc<Self>, address: &Address) -> Result<Location, Refusal> {
        Ok(match *address {
            Address::Senders(serial) => Location::Away(self.proxy(serial).0),
            Address::Receivers(serial) => Location::Here(serial),
            Address::Elsewhere { life, serial, .. } if life == self.node.life => Location::Here(serial),
            Address::Elsewhere { ref node, life, serial } => {
                let node = Name::new(node).ok().filter(|_| life != 0).ok_or(Refusal::Malformed)?;
                let session = self.node.open(&node, life);
                let (actor, is_new) = session.proxy(serial);
                if is_new && serial != CONTROL_SERIAL {
                    session.post(&Frame::Watch { actor: serial });
                }
                Location::Away(actor)
            }
        })
    }

    pub(in crate::node) fn actor_at(self: &Arc<Self>, address: &Address) -> Result<AnyPid, Refusal> {
        Ok(match self.locate(address)? {
            Location::Away(actor) => actor,
            Location::Here(serial) => self.own_actor(serial),
        })
    }

    /// Finds an actor of this node by its number. One that is not exported counts as ended.
    pub(super) fn own_actor(&self, serial: u64) -> AnyPid {
        self.node.exports.actor(serial).unwrap_or_else(|| remote::ended::<()>(&self.node.pid, serial).into())
    }

    pub(in crate::node) fn pid_at<M: Transfer>(self: &Arc<Self>, address: &Address) -> Result<Pid<M>, Refusal> {
        let encode = |to: &Proxy, tag, message: &dyn Any| {
            let (value, attached) = pack(message_of::<M>(message), &to.session)?;
            Ok(Outgoing::new(&Frame::Send { actor: to.serial, tag, value }, attached))
        };
        match self.locate(address)? {
            Location::Away(actor) if actor.id().serial() == CONTROL_SERIAL => Err(Refusal::WrongType),
            Location::Away(actor) => typed(actor, encode),
            Location::Here(serial) => {
                self.node.exports.pid(serial).unwrap_or_else(|| Ok(remote::ended(&self.node.pid, serial)))
            }
        }
    }
}

impl RemoteActor for Proxy {
    fn send(&self, message: &dyn Any, may_wait: bool) -> Result<Option<u64>, SendError<()>> {
        let codec = self.codec.get().expect("only a pid with a message type can send");
        let frame = (codec.encode)(self, codec.tag, message).map_err(|reason| SendError::Refused((), reason))?;
        let mut state = self.session.state.lock();
        if state.is_lost {
            Err(SendError::Dead(()))
        } else if state.windows.has_room(self.serial) {
            self.session.commit(state, frame);
            Ok(None)
        } else if may_wait {
            Ok(Some(state.windows.wait(self.serial, frame)))
        } else {
            Err(SendError::Full(()))
        }
    }

    fn poll_place(&self, place: u64, waker: &Waker) -> Poll<bool> {
        let mut waker = StoredWaker::new(waker);
        let state = &mut *self.session.state.lock();
        state.windows.poll((self.serial, place), &mut waker, state.is_lost)
    }

    fn leave_place(&self, place: u64) -> bool {
        let sender = self.session.state.lock().windows.leave((self.serial, place));
        sender.is_some()
    }

    fn tell(&self, control: Control<'_>) {
        let actor = self.serial;
        let session = &self.session;
        let mut attached = Attachments::default();
        let mut address = |other| session.address_of(other, &mut attached);
        let frame = match control {
            Control::Link(other, kind) => Frame::Link { actor, with: address(other), kind: kind.map(LinkKind) },
            Control::Monitor(target, number) => Frame::Monitor { actor, target: address(target), number },
            Control::Demonitor(number) => Frame::Demonitor { actor, number },
            Control::Signal(from, reason) => Frame::Signal { actor, from: address(from), reason },
            Control::Kill => Frame::Kill { actor },
        };
        let outgoing = Outgoing::new(&frame, attached);
        session.commit(session.state.lock(), outgoing);
    }

    fn set_link(&self, with: &AnyPid, kind: Option<Link>, tie: &mut dyn FnMut() -> bool) {
        self.session.set_link(with, self.serial, kind, tie);
    }

    fn is_disconnected(&self) -> bool {
        self.session.is_lost()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let proxies = &mut self.session.state.lock().proxies;
        if proxies.get(&self.serial).is_some_and(WeakPid::is_gone) {
            proxies.remove(&self.serial);
        }
    }
}
