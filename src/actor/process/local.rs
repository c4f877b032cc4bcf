//! The part of an actor that only its own thread touches: the mailbox's queue, and both ends of a local send.
#![allow(unsafe_code)]

use std::any::Any;
use std::hint::cold_path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::save_queue::{AnySaveQueue, SaveQueue};
use super::thread_bound::LocalQueue;
use super::{Action, Cursor, Item, Process, Seq};
use crate::actor::promise::WaitEdge;
use crate::actor::{AnyPid, AskError, Exit, Pid, SendError};
use crate::kernel::Call;
use crate::kernel::ext::{Coop, LocalFiber};
use crate::platform::StoredWaker;
use crate::util::Fifo;

pub(super) struct LocalState {
    pub(super) fiber: LocalFiber,
    /// Messages from this thread. They are the newest, and their sequence numbers follow from their order.
    queue: LocalQueue,
    sent: u64,
    pub(super) cursor: Cursor,
    /// The actor's own fiber waits to receive, with its own waker.
    is_waiting: bool,
    /// A receive need look no further than `queue`.
    has_fast_path: bool,
    pub(super) is_bounded: bool,
    pub(super) extra: Option<Box<LocalExtra>>,
}

/// What few actors need.
#[derive(Default)]
pub(super) struct LocalExtra {
    save_queue: Option<Box<dyn AnySaveQueue>>,
    /// Whoever else waits to receive.
    receiver: Option<StoredWaker>,
    /// Whether the actor's own fiber is known to do the receiving. In a plain body with children, any of them might.
    pub(super) is_served: bool,
    /// The promises for which the body has begun to wait in this poll.
    pub(super) new_waits: Vec<Arc<WaitEdge>>,
    pub(super) has_published_waits: bool,
    /// Replies that the actor has dropped. Whether that is `NoReply` or `Dead` depends on whether it lives on.
    pub(super) abandoned: Fifo<Box<dyn FnOnce(AskError)>>,
    pub(super) is_starting: bool,
    /// Why `serve` is about to return.
    pub(super) stopping: Option<Exit>,
    /// Each drops one item of something large when called, until it returns false.
    pub(super) leftovers: Vec<Box<dyn FnMut() -> bool>>,
}

impl LocalState {
    pub(super) fn new(fiber: LocalFiber, is_bounded: bool) -> Self {
        let queue = LocalQueue::default();
        let cursor = Cursor::default();
        Self { fiber, queue, sent: 0, cursor, is_waiting: false, has_fast_path: !is_bounded, is_bounded, extra: None }
    }

    /// Opens the extra part, which sends the next receive down the slow path.
    pub(super) fn extra(&mut self) -> &mut LocalExtra {
        self.has_fast_path = false;
        self.extra.get_or_insert_default()
    }

    fn save_queue<M: 'static>(&mut self) -> &mut SaveQueue<M> {
        let extra = self.extra.get_or_insert_default();
        let save_queue: &mut dyn Any = &mut **extra.save_queue.get_or_insert_with(|| Box::new(SaveQueue::<M>::new()));
        save_queue.downcast_mut().expect("a pid has its actor's message type")
    }

    fn any_save_queue(&mut self) -> Option<&mut Box<dyn AnySaveQueue>> {
        self.extra.as_mut()?.save_queue.as_mut().filter(|save_queue| !save_queue.is_empty())
    }

    pub(super) fn len(&mut self) -> usize {
        (self.sent - self.cursor.seen_local) as usize + self.any_save_queue().map_or(0, |save_queue| save_queue.len())
    }

    /// Takes the next item of the scan in progress.
    ///
    /// # Safety
    /// `M` is the actor's message type.
    unsafe fn next_item<M: 'static>(&mut self) -> Option<Scanned<M>> {
        if self.any_save_queue().is_some() {
            if let Some(item) = self.save_queue().next_seen() {
                return Some(Scanned { item, was_seen: true });
            }
            if let Some(item) = self.save_queue().collected.pop() {
                if let Some(seq) = item.local_seq() {
                    self.cursor.seen_shared = seq.number() + 1;
                }
                return Some(Scanned { item, was_seen: false });
            }
        }
        // SAFETY: the caller vouches for the type.
        let message = unsafe { self.queue.of() }.pop()?;
        Some(Scanned { item: Item::Message(self.cursor.see_local(), message), was_seen: false })
    }

    pub(super) fn is_receiving(&self) -> bool {
        self.is_waiting || self.extra.as_ref().is_some_and(|extra| extra.receiver.is_some())
    }

    /// Whether the actor's own fiber was waiting to receive, and who else was.
    pub(super) fn take_receiver(&mut self) -> (bool, Option<StoredWaker>) {
        (std::mem::take(&mut self.is_waiting), self.extra.as_mut().and_then(|extra| extra.receiver.take()))
    }
}

impl<M: 'static> Pid<M> {
    /// Puts a message in the mailbox. On the actor's own thread, an unbounded one needs no lock and no
    /// read-modify-write.
    #[inline(always)]
    pub(in crate::actor) fn deliver(&self, message: M) -> Result<Seq, SendError<M>> {
        let process = self.process();
        let Some(mut local) = process.local.borrow().filter(|_| !process.must_lock.load(Relaxed)) else {
            cold_path();
            return self.send_shared(message);
        };
        // SAFETY: rule TYPED of `thread_bound`.
        unsafe { local.queue.of() }.push(message);
        local.sent += 1;
        let seq = Seq::local(local.sent - 1);
        if local.is_waiting && local.fiber.try_wake_in_slice() {
            local.is_waiting = false;
        } else if local.is_waiting || !local.has_fast_path {
            cold_path();
            drop(local);
            self.perform(Action::Wake { is_first: true });
        }
        Ok(seq)
    }

    /// Receives a message from this thread, which is the fast path. After `Ready(None)`, call `receive_slowly`.
    #[inline(always)]
    pub(in crate::actor) fn try_receive_local(&self, waker: &Waker) -> Poll<Option<M>> {
        let process = self.process();
        let Some(mut local) = process.local.borrow().filter(|local| local.has_fast_path) else {
            return Poll::Ready(None);
        };
        let LocalState { fiber, queue, cursor, is_waiting, .. } = &mut *local;
        // SAFETY: rule TYPED of `thread_bound`.
        if let Some(message) = unsafe { queue.of() }.pop() {
            cursor.handling = Some(cursor.see_local());
            return Poll::Ready(Some(message));
        }
        cursor.handling = None;
        *is_waiting = !process.must_lock.load(Relaxed) && fiber.wait_in(Call::Receive, waker);
        if *is_waiting { Poll::Pending } else { Poll::Ready(None) }
    }

    /// Takes the oldest item. If there is none, `waker` is woken when there is.
    #[cold]
    pub(in crate::actor) fn receive_slowly(&self, waker: Option<&Waker>) -> Option<Item<M>> {
        self.begin_scan();
        self.scan_next(waker).map(|scanned| self.accept(scanned))
    }

    /// Goes back to the oldest item. The actor is done with the last one that it took.
    pub(in crate::actor) fn begin_scan(&self) {
        self.process().finish_handling();
        let Some(mut local) = self.process().local.borrow() else { return };
        if let Some(save_queue) = local.any_save_queue() {
            save_queue.rewind();
        }
        local.cursor.handling = None;
        local.has_fast_path = !local.is_bounded && local.any_save_queue().is_none();
    }

    /// The next item of the scan, which must then be accepted or passed over.
    pub(in crate::actor) fn scan_next(&self, waker: Option<&Waker>) -> Option<Scanned<M>> {
        let process = self.process();
        process.stop_receiving();
        // Declared first, so that they are dropped once the local state is free.
        let mut credits = Vec::new();
        let mut local = process.local.borrow()?;
        // SAFETY: rule TYPED of `thread_bound`.
        let mut item = unsafe { local.next_item() };
        if item.is_none() && process.must_lock.load(Relaxed) {
            process.take_shared_queue::<M>(&mut local.save_queue().collected, &mut credits);
            // SAFETY: rule TYPED of `thread_bound`.
            item = unsafe { local.next_item() };
        }
        local.has_fast_path &= local.any_save_queue().is_none();
        let Some(waker) = waker.filter(|_| item.is_none()) else { return item };
        local.is_waiting = local.fiber.wait_in(Call::Receive, waker);
        if !local.is_waiting {
            drop(local);
            let waker = StoredWaker::new(waker);
            process.local.borrow()?.extra().receiver = Some(waker);
            Coop::note_wait(Call::Receive);
        }
        None
    }

    pub(in crate::actor) fn accept(&self, Scanned { item, was_seen }: Scanned<M>) -> Item<M> {
        let process = self.process();
        let seq = item.local_seq();
        let is_bounded = process.local.borrow().is_some_and(|mut local| {
            local.cursor.handling = seq;
            local.is_bounded
        });
        if let Some(seq) = seq.filter(|_| was_seen) {
            process.mark_owed(seq, false);
        }
        if is_bounded && seq.is_some() {
            process.make_room::<M>();
        }
        item
    }

    pub(in crate::actor) fn pass_over(&self, Scanned { item, was_seen }: Scanned<M>) {
        if let Some(seq) = item.local_seq().filter(|_| !was_seen) {
            self.process().mark_owed(seq, true);
        }
        if let Some(mut local) = self.process().local.borrow() {
            local.has_fast_path = false;
            local.save_queue().passed.push(item);
        }
    }

    /// Takes any one item that has reached this thread, so that the teardown can drop it.
    pub(super) fn take_leftover_item(&self) -> Option<Item<M>> {
        let mut local = self.process().local.borrow()?;
        if let Some(save_queue) = local.any_save_queue() {
            save_queue.rewind();
        }
        // SAFETY: rule TYPED of `thread_bound`.
        Some(unsafe { local.next_item() }?.item)
    }
}

pub(in crate::actor) struct Scanned<M> {
    pub(in crate::actor) item: Item<M>,
    pub(in crate::actor) was_seen: bool,
}

impl Process {
    pub(in crate::actor) fn stop_receiving(&self) {
        let _receiver = self.local.borrow().map(|mut local| local.take_receiver());
    }

    /// Whether a receive may find something.
    pub(in crate::actor) fn may_have_mail(&self) -> bool {
        let has_shared = || self.shared.lock().queue.as_ref().is_some_and(|queue| queue.typed.len() > 0);
        self.local.borrow().is_some_and(|mut local| local.len() > 0) || has_shared()
    }

    /// Keeps the request in hand owed while another is handled inside it, until the value returned is dropped.
    pub(in crate::actor) fn interrupt_handling(actor: &AnyPid) -> impl Sized + use<> {
        struct Interrupted(AnyPid, Option<Seq>);

        impl Drop for Interrupted {
            fn drop(&mut self) {
                if let Some(seq) = self.1 {
                    self.0.process().mark_owed(seq, false);
                }
                if let Some(mut local) = self.0.process().local.borrow() {
                    local.cursor.handling = self.1;
                }
            }
        }

        let handling = actor.process().local.borrow().and_then(|local| local.cursor.handling);
        if let Some(seq) = handling {
            actor.process().mark_owed(seq, true);
        }
        Interrupted(actor.clone(), handling)
    }
}
