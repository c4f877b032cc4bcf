//! The queue under the lock. The receiver takes it whole when its own has run out.
//!
//! While it holds anything, local sends go through it too. So a send that happens before another arrives before it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::confined::Carried;
use super::{Item, Notice, Nudge, Phase, Process, Receipt, Shared, Ticket};
use crate::actor::{AnyPid, SendError};
use crate::kernel::ext::Fifo;
use crate::platform::StoredWaker;

pub(super) struct Post {
    pub(super) lane: Carried,
    sent: u64,
    /// The receiver has been told of what is in the lane.
    is_announced: bool,
    /// In a bounded mailbox, how many more messages fit. While a sender waits, none does.
    pub(super) room: Option<usize>,
    pub(super) receipts: Vec<Receipt>,
}

struct Lane<M> {
    queue: Fifo<Item<M>>,
    /// A waiting sender leaves its message here, so it need not be polled for the queue to move.
    senders: BTreeMap<u64, (Item<M>, StoredWaker)>,
}

pub(super) trait AnyLane: Any {
    fn len(&self) -> usize;

    /// Whether it has neither mail nor a waiting sender's message.
    fn holds_nothing(&self) -> bool;

    fn push_notice(&mut self, notice: Notice);

    /// Takes the waker of the first waiting sender after the place `after`.
    fn next_sender(&mut self, after: u64) -> Option<(u64, StoredWaker)>;
}

pub(super) fn new_lane<M: 'static>() -> Box<dyn AnyLane> {
    Box::new(Lane::<M> { queue: Fifo::default(), senders: BTreeMap::new() })
}

impl<M: 'static> AnyLane for Lane<M> {
    fn len(&self) -> usize {
        self.queue.len()
    }

    fn holds_nothing(&self) -> bool {
        self.queue.is_empty() && self.senders.is_empty()
    }

    fn push_notice(&mut self, notice: Notice) {
        self.queue.push(Item::Notice(Box::new(notice)));
    }

    fn next_sender(&mut self, after: u64) -> Option<(u64, StoredWaker)> {
        let (&place, (_, waker)) = self.senders.range_mut(after + 1..).next()?;
        Some((place, std::mem::replace(waker, StoredWaker::noop())))
    }
}

impl Post {
    fn lane<M: 'static>(&mut self) -> &mut Lane<M> {
        let lane: &mut dyn Any = &mut *self.lane;
        lane.downcast_mut().expect("a pid has its actor's message type")
    }
}

impl Process {
    pub(super) fn post_of<'a>(&self, shared: &'a mut Shared) -> &'a mut Post {
        shared.post.get_or_insert_with(|| {
            let lane = Carried::new((self.new_lane)());
            Box::new(Post { lane, sent: 0, is_announced: false, room: None, receipts: Vec::new() })
        })
    }

    fn announce(&self, post: &mut Post) -> Nudge {
        self.must_post.store(true, Relaxed);
        Nudge::Wake { is_first: !std::mem::replace(&mut post.is_announced, true) }
    }

    pub(super) fn post_item<M: 'static>(&self, shared: &mut Shared, item: Item<M>) -> Nudge {
        let post = self.post_of(shared);
        post.lane().queue.push(item);
        self.announce(post)
    }

    /// No bound refuses a notice.
    pub(super) fn post_notice(&self, shared: &mut Shared, notice: Notice) -> Nudge {
        if shared.phase != Phase::Alive {
            return Nudge::Nothing;
        }
        let post = self.post_of(shared);
        post.lane.push_notice(notice);
        self.announce(post)
    }

    /// `collected` and `receipts` are empty.
    pub(super) fn collect_post<M: 'static>(&self, collected: &mut Fifo<Item<M>>, receipts: &mut Vec<Receipt>) {
        let shared = &mut *self.shared.lock();
        if let Some(post) = shared.post.as_mut().filter(|_| shared.phase == Phase::Alive) {
            std::mem::swap(collected, &mut post.lane().queue);
            std::mem::swap(receipts, &mut post.receipts);
            post.is_announced = false;
            self.must_post.store(post.room.is_some(), Relaxed);
        }
    }

    pub(super) fn take_leftover_post<M: 'static>(&self) -> Option<Item<M>> {
        self.shared.lock().post.as_mut()?.lane().queue.pop()
    }

    /// For a bounded mailbox from which a message has been taken.
    pub(super) fn make_room<M: 'static>(&self) {
        let mut shared = self.shared.lock();
        let is_alive = shared.phase == Phase::Alive;
        let post = self.post_of(&mut shared);
        let Some((_, (item, sender))) = is_alive.then(|| post.lane::<M>().senders.pop_first()).flatten() else {
            return post.room = post.room.map(|room| room + 1);
        };
        post.lane().queue.push(item);
        drop(shared);
        sender.wake();
    }

    /// Ready once the message at `place` has been let in, or with the message if it never will be.
    pub(in crate::actor) fn poll_place<M: 'static>(&self, place: u64, waker: &Waker) -> Poll<Result<(), M>> {
        let mut waker = StoredWaker::new(waker);
        let mut shared = self.shared.lock();
        if shared.phase != Phase::Alive {
            drop(shared);
            return Poll::Ready(self.leave_place(place).map_or(Ok(()), Err));
        }
        let Some((_, known)) = self.post_of(&mut shared).lane::<M>().senders.get_mut(&place) else {
            return Poll::Ready(Ok(()));
        };
        std::mem::swap(known, &mut waker);
        Poll::Pending
    }

    /// Whether `poll_place` would be ready.
    pub(in crate::actor) fn is_place_settled<M: 'static>(&self, place: u64) -> bool {
        let mut shared = self.shared.lock();
        shared.phase != Phase::Alive || !self.post_of(&mut shared).lane::<M>().senders.contains_key(&place)
    }

    /// Takes back a waiting message, unless it has been let in.
    pub(in crate::actor) fn leave_place<M: 'static>(&self, place: u64) -> Option<M> {
        let entry = self.post_of(&mut self.shared.lock()).lane().senders.remove(&place);
        entry?.0.into_message()
    }
}

impl AnyPid {
    #[inline(never)]
    pub(super) fn post<M: 'static>(&self, message: M) -> Result<Ticket, SendError<M>> {
        let Some(far) = self.far_if_alive() else { return self.post_or_wait(message, false).map(|(ticket, _)| ticket) };
        match far.send(&message, false) {
            Ok(_) => Ok(Ticket::FROM_AFAR),
            Err(error) => Err(error.with(message)),
        }
    }

    /// If there is no room and it `may_wait`, it also gives a place among the waiting senders. Whoever has one must keep
    /// a `Pid` until it has left it.
    pub(in crate::actor) fn post_or_wait<M: 'static>(
        &self,
        message: M,
        may_wait: bool,
    ) -> Result<(Ticket, Option<u64>), SendError<M>> {
        let process = self.process();
        let mut shared = process.shared.lock();
        if shared.phase != Phase::Alive || self.is_far() {
            return Err(SendError::Dead(message));
        }
        let post = process.post_of(&mut shared);
        if post.room == Some(0) && !may_wait {
            return Err(SendError::Full(message));
        }
        post.sent += 1;
        let (ticket, place) = (Ticket::in_the_post(post.sent - 1), post.sent);
        let item = Item::Message(ticket, message);
        if post.room == Some(0) {
            post.lane().senders.insert(place, (item, StoredWaker::noop()));
            return Ok((ticket, Some(place)));
        }
        post.room = post.room.map(|room| room - 1);
        let nudge = process.post_item(&mut shared, item);
        drop(shared);
        self.nudge(nudge);
        Ok((ticket, None))
    }

    pub(in crate::actor) fn notify(&self, notice: Notice) {
        let nudge = self.process().post_notice(&mut self.process().shared.lock(), notice);
        self.nudge(nudge);
    }
}
