//! What a mailbox holds.

use crate::actor::{Down, Event, Signal};

pub(in crate::actor) enum Item<M> {
    Message(M),
    Request(Ticket, M),
    Notice(Box<Notice>),
}

pub(in crate::actor) enum Notice {
    Down(Down),
    Exit(Signal),
    /// The chained step of this number can run. Only `serve`, which owns its mailbox, ever gets one.
    Step(u64),
}

/// A request's number. Even ones count at the desk and odd ones in the post, so that each kind arrives in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::actor) struct Ticket(u32);

impl Ticket {
    pub(super) const FIRST_AT_THE_DESK: Self = Self(0);
    pub(super) const FIRST_IN_THE_POST: Self = Self(1);

    fn next(self) -> Self {
        Self(self.0.wrapping_add(2))
    }

    fn kind(self) -> usize {
        self.0 as usize % 2
    }
}

/// How far an actor has got with its requests.
#[derive(Clone, Copy)]
pub(in crate::actor) struct Progress {
    /// Of each kind, the first that the mailbox has not looked at.
    unseen: [Ticket; 2],
    pub(super) handling: Option<Ticket>,
}

impl Progress {
    pub(super) const NONE: Self =
        Self { unseen: [Ticket::FIRST_AT_THE_DESK, Ticket::FIRST_IN_THE_POST], handling: None };

    #[inline(always)]
    pub(super) fn see(&mut self, request: Option<Ticket>) {
        request.inspect(|ticket| self.unseen[ticket.kind()] = ticket.next());
    }

    pub(super) fn is_unseen_or_in_hand(&self, ticket: Ticket) -> bool {
        self.handling == Some(ticket) || ticket.0.wrapping_sub(self.unseen[ticket.kind()].0).cast_signed() >= 0
    }
}

impl<M> Item<M> {
    /// A request takes `next_ticket`. The ticket is returned in any case.
    #[inline(always)]
    pub(super) fn new(message: M, is_request: bool, next_ticket: &mut Ticket) -> (Self, Ticket) {
        let ticket = *next_ticket;
        if !is_request {
            return (Self::Message(message), ticket);
        }
        *next_ticket = ticket.next();
        (Self::Request(ticket, message), ticket)
    }

    #[inline(always)]
    pub(in crate::actor) fn ticket(&self) -> Option<Ticket> {
        if let Self::Request(ticket, _) = self { Some(*ticket) } else { None }
    }

    pub(in crate::actor) fn into_message(self) -> Option<M> {
        match self {
            Self::Message(message) | Self::Request(_, message) => Some(message),
            Self::Notice(_) => None,
        }
    }

    #[inline(always)]
    pub(in crate::actor) fn into_event(self) -> Event<M> {
        match self {
            Self::Message(message) | Self::Request(_, message) => Event::Message(message),
            Self::Notice(notice) => notice.into_event(),
        }
    }

    pub(in crate::actor) fn from_event(event: Event<M>, ticket: Option<Ticket>) -> Self {
        match (event, ticket) {
            (Event::Message(message), Some(ticket)) => Self::Request(ticket, message),
            (Event::Message(message), None) => Self::Message(message),
            (Event::Down(down), _) => Self::Notice(Box::new(Notice::Down(down))),
            (Event::Exit(signal), _) => Self::Notice(Box::new(Notice::Exit(signal))),
        }
    }
}

impl Notice {
    #[cold]
    fn into_event<M>(self) -> Event<M> {
        match self {
            Self::Down(down) => Event::Down(down),
            Self::Exit(signal) => Event::Exit(signal),
            Self::Step(_) => unreachable!("only `serve` gets steps, and it looks for them"),
        }
    }
}
