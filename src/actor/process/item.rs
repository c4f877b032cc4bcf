//! What a mailbox holds.

use std::num::NonZeroU64;

use crate::actor::{Down, Event, Exit, Monitor, Refused, Signal};

pub(in crate::actor) enum Item<M> {
    Message(Seq, M),
    SystemMessage(Box<SystemMessage>),
}

pub(in crate::actor) enum SystemMessage {
    Down(Down),
    Exit(Signal),
    Refused(Refused),
    /// The chained step of this number can run. Only `serve`, which owns its mailbox, ever gets one.
    Step(u64),
    /// The actor is to stop with this reason. Only `serve` ever gets one.
    Stop(Exit),
}

/// What an item can be looked for by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::actor) enum Key {
    Message(Seq),
    Down(Monitor),
}

/// A message's number. Those in the local queue count apart from those in the shared one, so each kind arrives in
/// order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::actor) struct Seq(NonZeroU64);

impl Seq {
    // The two lowest bits are these flags, and the rest are the number.
    const SHARED: u64 = 0b10;
    const NOT_ZERO: NonZeroU64 = NonZeroU64::MIN;
    /// That of every message to or from another node. No search for a deadlock follows one, and no mailbox counts it.
    pub(in crate::actor) const REMOTE: Self = Self(NonZeroU64::MAX);

    #[inline(always)]
    pub(super) fn local(number: u64) -> Self {
        Self(Self::NOT_ZERO | (number << 2))
    }

    pub(super) fn shared(number: u64) -> Self {
        Self(Self::NOT_ZERO | Self::SHARED | (number << 2))
    }

    pub(super) fn number(self) -> u64 {
        self.0.get() >> 2
    }
}

/// How far an actor has got with its messages.
#[derive(Clone, Copy)]
pub(in crate::actor) struct Cursor {
    /// Of each kind, how many the mailbox has looked at.
    pub(super) seen_local: u64,
    pub(super) seen_shared: u64,
    pub(super) handling: Option<Seq>,
}

impl Cursor {
    pub(super) fn has_seen(&self, seq: Seq) -> bool {
        seq.number() < if seq.0.get() & Seq::SHARED == 0 { self.seen_local } else { self.seen_shared }
    }
}

impl<M> Item<M> {
    pub(in crate::actor) fn seq(&self) -> Option<Seq> {
        if let Self::Message(seq, _) = self { Some(*seq) } else { None }
    }

    pub(super) fn local_seq(&self) -> Option<Seq> {
        self.seq().filter(|&seq| seq != Seq::REMOTE)
    }

    pub(in crate::actor) fn key(&self) -> Option<Key> {
        match self {
            Self::Message(..) => self.local_seq().map(Key::Message),
            Self::SystemMessage(system_message) => match &**system_message {
                SystemMessage::Down(down) => Some(Key::Down(down.monitor.clone())),
                _ => None,
            },
        }
    }

    pub(in crate::actor) fn into_result(self) -> Result<M, Box<SystemMessage>> {
        match self {
            Self::Message(_, message) => Ok(message),
            Self::SystemMessage(system_message) => Err(system_message),
        }
    }

    pub(in crate::actor) fn into_message(self) -> Option<M> {
        self.into_result().ok()
    }

    pub(in crate::actor) fn into_event(self) -> Event<M> {
        self.into_result().map_or_else(|system_message| system_message.into_event(), Event::Message)
    }

    pub(in crate::actor) fn from_event(event: Event<M>, seq: Option<Seq>) -> Self {
        match (event, seq) {
            (Event::Message(message), seq) => Self::Message(seq.expect("it came as a message"), message),
            (Event::Down(down), _) => Self::SystemMessage(Box::new(SystemMessage::Down(down))),
            (Event::Exit(signal), _) => Self::SystemMessage(Box::new(SystemMessage::Exit(signal))),
            (Event::Refused(refused), _) => Self::SystemMessage(Box::new(SystemMessage::Refused(refused))),
        }
    }
}

impl SystemMessage {
    fn into_event<M>(self) -> Event<M> {
        match self {
            Self::Down(down) => Event::Down(down),
            Self::Exit(signal) => Event::Exit(signal),
            Self::Refused(refused) => Event::Refused(refused),
            Self::Step(_) | Self::Stop(_) => unreachable!("only `serve` gets these, and it looks for them"),
        }
    }
}
