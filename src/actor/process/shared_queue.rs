//! The queue under the lock. The receiver takes it whole when its own has run out.
//!
//! While it holds anything, local sends go through it too. So a send that happens before another arrives before it.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::save_queue::Collected;
use super::thread_bound::AssertSend;
use super::{Action, CreditGuard, Item, Phase, Process, Seq, Shared, SystemMessage};
use crate::actor::{AnyPid, Pid, SendError};
use crate::kernel::ext;
use crate::platform::StoredWaker;
use crate::util::{Fifo, WaitList, Waiter};

#[derive(Default)]
pub(super) struct SharedQueue {
    /// The system messages that came while there was no `typed`. Their senders do not know the actor's message type.
    early: Fifo<Box<SystemMessage>>,
    pub(super) typed: Option<AssertSend>,
    pub(super) sent: u64,
    /// The receiver has been told of what is in the queue.
    is_announced: bool,
    /// How many more messages fit, if the mailbox is bounded. While a sender waits, none does.
    pub(super) room: Option<usize>,
    pub(super) credits: Vec<CreditGuard>,
}

struct TypedQueue<M> {
    queue: Fifo<Item<M>>,
    /// A waiting sender leaves its message here, so it need not be polled for the queue to move.
    senders: WaitList<Item<M>>,
}

pub(super) trait AnyQueue: Any {
    fn len(&self) -> usize;

    /// Whether it has neither mail nor a waiting sender's message.
    fn holds_nothing(&self) -> bool;

    fn push_system_message(&mut self, system_message: SystemMessage);

    /// Takes the waker of the first waiting sender after the place `after`.
    fn next_sender(&mut self, after: u64) -> Option<(u64, StoredWaker)>;
}

impl<M: 'static> AnyQueue for TypedQueue<M> {
    fn len(&self) -> usize {
        self.queue.len()
    }

    fn holds_nothing(&self) -> bool {
        self.queue.is_empty() && self.senders.is_empty()
    }

    fn push_system_message(&mut self, system_message: SystemMessage) {
        self.queue.push(Item::SystemMessage(Box::new(system_message)));
    }

    fn next_sender(&mut self, after: u64) -> Option<(u64, StoredWaker)> {
        self.senders.take_waker_in(after + 1..)
    }
}

impl SharedQueue {
    pub(super) fn bounded(capacity: usize) -> Box<Self> {
        Box::new(Self { room: Some(capacity), ..Self::default() })
    }

    fn typed<M: 'static>(&mut self) -> &mut TypedQueue<M> {
        let typed: &mut dyn Any = &mut **self.typed.get_or_insert_with(|| {
            let typed = Box::new(TypedQueue::<M> { queue: Fifo::default(), senders: WaitList::default() });
            #[expect(unsafe_code)]
            // SAFETY: messages enter only through the methods of `Pid<M>`, and leave only through this file.
            unsafe {
                AssertSend::new(typed)
            }
        });
        typed.downcast_mut().expect("a pid has its actor's message type")
    }
}

impl Shared {
    fn queue(&mut self) -> &mut SharedQueue {
        self.queue.get_or_insert_default()
    }

    /// How many items the shared queue holds.
    pub(super) fn queued(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.early.len() + queue.typed.as_ref().map_or(0, |typed| typed.len()))
    }
}

impl Process {
    fn announce(&self, queue: &mut SharedQueue) -> Action {
        self.rare.get_or_make().must_lock.store(true, Relaxed);
        Action::Wake { is_first: !std::mem::replace(&mut queue.is_announced, true) }
    }

    pub(super) fn push_item<M: 'static>(&self, shared: &mut Shared, item: Item<M>) -> Action {
        let queue = shared.queue();
        queue.typed().queue.push(item);
        self.announce(queue)
    }

    /// Queues a system message, which no bound refuses.
    pub(super) fn push_system_message(&self, shared: &mut Shared, system_message: SystemMessage) -> Action {
        if shared.phase != Phase::Alive {
            return Action::Nothing;
        }
        let queue = shared.queue();
        match &mut queue.typed {
            Some(typed) => typed.push_system_message(system_message),
            None => queue.early.push(Box::new(system_message)),
        }
        self.announce(queue)
    }

    /// Moves the whole queue into `collected` and `credits`, which must be empty.
    pub(super) fn take_shared_queue<M: 'static>(&self, collected: &mut Collected<M>, credits: &mut Vec<CreditGuard>) {
        let shared = &mut *self.lock();
        if let Some(queue) = shared.queue.as_mut().filter(|_| shared.phase == Phase::Alive) {
            // A write, even of nothing, would take another cache line from the senders.
            if !queue.early.is_empty() {
                std::mem::swap(&mut collected.early, &mut queue.early);
            }
            if !queue.credits.is_empty() {
                std::mem::swap(credits, &mut queue.credits);
            }
            std::mem::swap(&mut collected.items, &mut queue.typed().queue);
            queue.is_announced = false;
            self.rare.get_or_make().must_lock.store(queue.room.is_some(), Relaxed);
        }
    }

    pub(super) fn take_leftover_shared<M: 'static>(&self) -> Option<Item<M>> {
        let mut shared = self.lock();
        let queue = shared.queue.as_mut()?;
        queue.early.pop().map(Item::SystemMessage).or_else(|| queue.typed().queue.pop())
    }

    /// Gives the room of a message that has been taken from a bounded mailbox to the next sender.
    pub(super) fn make_room<M: 'static>(&self) {
        let mut shared = self.lock();
        let is_alive = shared.phase == Phase::Alive;
        let queue = shared.queue();
        let first = if is_alive { queue.typed::<M>().senders.pop_first() } else { None };
        let Some(Waiter { waker: sender, value: item }) = first else {
            queue.room = queue.room.map(|room| room + 1);
            return;
        };
        queue.typed().queue.push(item);
        drop(shared);
        sender.wake();
    }

    /// Ready once the message at `place` has been let in, or with the message if it never will be.
    pub(in crate::actor) fn poll_place<M: 'static>(&self, place: u64, waker: &Waker) -> Poll<Result<(), M>> {
        let mut waker = ext::clone_waker(waker);
        let mut shared = self.lock();
        if shared.phase != Phase::Alive {
            drop(shared);
            return Poll::Ready(self.leave_place(place).map_or(Ok(()), Err));
        }
        let is_waiting = shared.queue().typed::<M>().senders.swap_waker(place, &mut waker);
        if is_waiting { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    /// Whether `poll_place` would be ready.
    pub(in crate::actor) fn is_place_settled<M: 'static>(&self, place: u64) -> bool {
        let mut shared = self.lock();
        shared.phase != Phase::Alive || !shared.queue().typed::<M>().senders.contains(place)
    }

    /// Takes back a waiting message, unless it has been let in.
    pub(in crate::actor) fn leave_place<M: 'static>(&self, place: u64) -> Option<M> {
        let entry = self.lock().queue().typed().senders.remove(place);
        entry?.value.into_message()
    }
}

impl<M: 'static> Pid<M> {
    /// Sends through the shared queue, or to another node.
    pub(super) fn send_shared(&self, message: M) -> Result<Seq, SendError<M>> {
        let Some(remote) = self.remote_if_alive() else {
            return self.send_shared_or_wait(message, false).map(|(seq, _)| seq);
        };
        match remote.send(&message, false) {
            Ok(_) => Ok(Seq::REMOTE),
            Err(error) => Err(error.with(message)),
        }
    }

    /// Sends through the shared queue. If there is no room and the sender `may_wait`, this also gives it a place among
    /// the waiting senders. Whoever has a place must keep a `Pid` until it has left it.
    pub(in crate::actor) fn send_shared_or_wait(
        &self,
        message: M,
        may_wait: bool,
    ) -> Result<(Seq, Option<u64>), SendError<M>> {
        let process = self.process();
        let mut shared = process.lock();
        if shared.phase != Phase::Alive || self.is_remote() {
            return Err(SendError::Dead(message));
        }
        let queue = shared.queue();
        if queue.room == Some(0) && !may_wait {
            return Err(SendError::Full(message));
        }
        queue.sent += 1;
        let seq = Seq::shared(queue.sent - 1);
        let place = queue.sent;
        let item = Item::Message(seq, message);
        if queue.room == Some(0) {
            queue.typed().senders.push(place, StoredWaker::noop(), item);
            return Ok((seq, Some(place)));
        }
        queue.room = queue.room.map(|room| room - 1);
        let action = process.push_item(&mut shared, item);
        drop(shared);
        self.perform(action);
        Ok((seq, None))
    }
}

impl AnyPid {
    pub(in crate::actor) fn notify(&self, system_message: SystemMessage) {
        let action = self.process().push_system_message(&mut self.process().lock(), system_message);
        self.perform(action);
    }
}
