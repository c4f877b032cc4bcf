//! What a mailbox holds.

use std::num::NonZeroU64;

use crate::actor::{Down, Event, Signal};

pub(in crate::actor) enum Item<M> {
    Message(Ticket, M),
    Notice(Box<Notice>),
}

pub(in crate::actor) enum Notice {
    Down(Down),
    Exit(Signal),
    /// The chained step of this number can run. Only `serve`, which owns its mailbox, ever gets one.
    Step(u64),
}

/// A message's number. Those sent at the desk count apart from those in the post, so each kind arrives in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::actor) struct Ticket(NonZeroU64);

impl Ticket {
    const POSTED: u64 = 1 << 62;
    const NOT_ZERO: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();
    /// That of every message to or from another node. No search for a deadlock follows one, and no mailbox counts it.
    pub(in crate::actor) const FROM_AFAR: Self = Self(NonZeroU64::MAX);

    #[inline(always)]
    pub(super) fn at_the_desk(number: u64) -> Self {
        Self(Self::NOT_ZERO | number)
    }

    pub(super) fn in_the_post(number: u64) -> Self {
        Self(Self::NOT_ZERO | Self::POSTED | number)
    }

    pub(super) fn number(self) -> u64 {
        self.0.get() % Self::POSTED
    }
}

/// How far an actor has got with its messages.
#[derive(Clone, Copy, Default)]
pub(in crate::actor) struct Progress {
    /// Of each kind, how many the mailbox has looked at.
    pub(super) seen_at_the_desk: u64,
    pub(super) seen_in_the_post: u64,
    pub(super) in_hand: Option<Ticket>,
}

impl Progress {
    #[inline(always)]
    pub(super) fn see_at_the_desk(&mut self) -> Ticket {
        self.seen_at_the_desk += 1;
        Ticket::at_the_desk(self.seen_at_the_desk - 1)
    }

    pub(super) fn is_unseen_or_in_hand(&self, ticket: Ticket) -> bool {
        let seen = if ticket.0.get() & Ticket::POSTED == 0 { self.seen_at_the_desk } else { self.seen_in_the_post };
        ticket.number() >= seen || self.in_hand == Some(ticket)
    }
}

impl<M> Item<M> {
    pub(in crate::actor) fn ticket(&self) -> Option<Ticket> {
        if let Self::Message(ticket, _) = self { Some(*ticket) } else { None }
    }

    pub(super) fn local_ticket(&self) -> Option<Ticket> {
        self.ticket().filter(|&ticket| ticket != Ticket::FROM_AFAR)
    }

    pub(in crate::actor) fn into_result(self) -> Result<M, Box<Notice>> {
        match self {
            Self::Message(_, message) => Ok(message),
            Self::Notice(notice) => Err(notice),
        }
    }

    pub(in crate::actor) fn into_message(self) -> Option<M> {
        self.into_result().ok()
    }

    pub(in crate::actor) fn into_event(self) -> Event<M> {
        self.into_result().map_or_else(|notice| notice.into_event(), Event::Message)
    }

    pub(in crate::actor) fn from_event(event: Event<M>, ticket: Option<Ticket>) -> Self {
        match (event, ticket) {
            (Event::Message(message), ticket) => Self::Message(ticket.expect("it came as a message"), message),
            (Event::Down(down), _) => Self::Notice(Box::new(Notice::Down(down))),
            (Event::Exit(signal), _) => Self::Notice(Box::new(Notice::Exit(signal))),
        }
    }
}

impl Notice {
    fn into_event<M>(self) -> Event<M> {
        match self {
            Self::Down(down) => Event::Down(down),
            Self::Exit(signal) => Event::Exit(signal),
            Self::Step(_) => unreachable!("only `serve` gets steps, and it looks for them"),
        }
    }
}
