//! How much mail may be on its way to a peer, or unread there.
//!
//! Each actor has a window of its own, so one that does not read holds up no other. The peer gives credit as the actor
//! turns to its mail.

use std::collections::{BTreeMap, VecDeque};
use std::mem::replace;
use std::ops::Bound::{Excluded, Included};
use std::task::Poll;

use super::Outgoing;
use crate::platform::StoredWaker;
use crate::util::{WaitList, Waiter, shrink_if_sparse};

const ACTOR_WINDOW: u64 = 1 << 20;
pub(super) const PEER_WINDOW: u64 = 16 << 20;

/// An actor's serial, and a sender's number.
pub(super) type Place = (u64, u64);

#[derive(Default)]
pub(super) struct Windows {
    by_actor: BTreeMap<u64, Window>,
    in_flight: u64,
    /// A waiting sender leaves its frame here, so it need not be polled for the queue to move.
    senders: WaitList<Outgoing, Place>,
    senders_seen: u64,
    /// Actors that have senders, and may have room.
    ready: VecDeque<u64>,
}

#[derive(Default)]
struct Window {
    in_flight: u64,
    senders: usize,
    is_ready: bool,
    /// The actor has ended, so its senders stay until they leave.
    is_shut: bool,
}

impl Windows {
    pub(super) fn has_room(&self, actor: u64) -> bool {
        let is_open = |window: &Window| window.in_flight < ACTOR_WINDOW && window.senders == 0;
        self.in_flight < PEER_WINDOW && self.by_actor.get(&actor).is_none_or(is_open)
    }

    pub(super) fn charge(&mut self, actor: u64, cost: u64) {
        self.in_flight += cost;
        self.by_actor.entry(actor).or_default().in_flight += cost;
    }

    pub(super) fn credit(&mut self, actor: u64, cost: u64) {
        let Some(window) = self.by_actor.get_mut(&actor) else { return };
        let cost = cost.min(window.in_flight);
        window.in_flight -= cost;
        self.in_flight -= cost;
        self.review(actor);
    }

    /// Puts the actor on the ready queue if it has senders, and forgets it if there is nothing to remember.
    fn review(&mut self, actor: u64) {
        let Some(window) = self.by_actor.get_mut(&actor) else { return };
        if window.senders > 0 && !replace(&mut window.is_ready, true) {
            self.ready.push_back(actor);
        } else if window.senders == 0 && window.in_flight == 0 && !window.is_ready {
            self.by_actor.remove(&actor);
        }
    }

    /// Gives the sender's number.
    pub(super) fn wait(&mut self, actor: u64, frame: Outgoing) -> u64 {
        self.senders_seen += 1;
        self.senders.push((actor, self.senders_seen), StoredWaker::noop(), frame);
        self.by_actor.entry(actor).or_default().senders += 1;
        self.review(actor);
        self.senders_seen
    }

    /// Ready with whether the frame has gone. While it waits, `waker` is exchanged for the earlier one.
    pub(super) fn poll(&mut self, place: Place, waker: &mut StoredWaker, is_lost: bool) -> Poll<bool> {
        if !self.senders.swap_waker(place, waker) {
            return Poll::Ready(true);
        }
        if is_lost || self.by_actor[&place.0].is_shut { Poll::Ready(false) } else { Poll::Pending }
    }

    pub(super) fn leave(&mut self, place: Place) -> Option<Waiter<Outgoing>> {
        let sender = self.senders.remove(place)?;
        self.by_actor.entry(place.0).and_modify(|window| window.senders -= 1);
        self.review(place.0);
        Some(sender)
    }

    /// Gives the next actor on the ready queue its turn, in which its first sender may go. `None` if there is no turn to give.
    pub(super) fn take_turn(&mut self) -> Option<Option<Waiter<Outgoing>>> {
        let actor = self.ready.pop_front_if(|_| self.in_flight < PEER_WINDOW)?;
        shrink_if_sparse(&mut self.ready);
        let window = self.by_actor.get_mut(&actor).expect("one that is ready is not forgotten");
        window.is_ready = false;
        let has_room = window.in_flight < ACTOR_WINDOW && !window.is_shut;
        match self.senders.first_in((actor, 0)..=(actor, u64::MAX)) {
            Some((first, _)) if has_room => Some(self.leave(first)),
            Some(_) => Some(None),
            None => {
                self.review(actor);
                Some(None)
            }
        }
    }

    pub(super) fn shut(&mut self, actor: u64) {
        self.by_actor.entry(actor).and_modify(|window| window.is_shut = true);
    }

    /// Takes the waker of the next sender, for actors up to `last`.
    pub(super) fn next_sender(&mut self, after: Place, last: u64) -> Option<(Place, StoredWaker)> {
        self.senders.take_waker_in((Excluded(after), Included((last, u64::MAX))))
    }
}
