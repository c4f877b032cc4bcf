//! The part of an actor that only its own thread touches: the mailbox's queue, and both ends of a local send.
#![expect(unsafe_code)]

use std::any::Any;
use std::cell::RefMut;
use std::hint::cold_path;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::save_queue::{AnySaveQueue, SaveQueue};
use super::waits::RecordedWaits;
use super::{Action, Cursor, Flags, Item, Key, Process, Seq, SystemMessage};
use crate::actor::{AnyPid, AskError, Exit, Pid, SendError};
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::platform::StoredWaker;
use crate::util::Fifo;

/// What few actors need on their own thread.
#[derive(Default)]
pub(super) struct LocalExtra {
    save_queue: Option<Box<dyn AnySaveQueue>>,
    /// Whoever waits to receive, if that is not the actor's own fiber with its own waker.
    receiver: Option<StoredWaker>,
    /// The message in hand, if `HANDLING_OTHER` is set.
    handling: Option<Seq>,
    pub(super) waits: RecordedWaits,
    /// Replies that the actor has dropped. Whether that is `NoReply` or `Dead` depends on whether it lives on.
    pub(super) abandoned: Fifo<Box<dyn FnOnce(AskError)>>,
    /// The reason of a `Stop` that is to overtake the mail before it.
    pub(super) urgent_stop: Option<Exit>,
    /// Whether `serve` is calling `Actor::stopping`.
    pub(super) is_stopping: bool,
    /// Each drops one item of something large when called, until it returns false.
    pub(super) leftovers: Vec<Box<dyn FnMut() -> bool>>,
    /// Actors that must be dead before this one is.
    pub(super) wards: Fifo<AnyPid>,
}

impl LocalExtra {
    fn save_queue<M: 'static>(&mut self) -> &mut SaveQueue<M> {
        let save_queue: &mut dyn Any = &mut **self.save_queue.get_or_insert_with(|| Box::new(SaveQueue::<M>::new()));
        save_queue.downcast_mut().expect("a pid has its actor's message type")
    }

    fn has_saved_items(&self) -> bool {
        self.save_queue.as_ref().is_some_and(|save_queue| !save_queue.is_empty())
    }
}

/// An item that a scan has taken out.
pub(in crate::actor) struct Scanned<M> {
    pub(in crate::actor) item: Item<M>,
    /// Its place in the save queue, if an earlier scan has passed over it.
    pub(in crate::actor) place: Option<u64>,
}

impl<M: 'static> Pid<M> {
    /// Puts a message in the mailbox. On the actor's own thread, an unbounded one needs no lock and no
    /// read-modify-write.
    #[inline(always)]
    pub(in crate::actor) fn deliver(&self, message: M) -> Result<Seq, SendError<M>> {
        let process = self.process();
        if process.flags.has(Flags::SLOW | Flags::SIMULATED) {
            return self.deliver_slowly(message);
        }
        let seq = match self.push_local(message) {
            Ok(seq) => seq,
            Err(message) => return self.deliver_slowly(message),
        };
        let flags = process.flags.get();
        if flags.contains(Flags::RECEIVING) {
            if process.fiber.try_wake_in_slice() {
                process.flags.replace(flags - Flags::RECEIVING);
            } else {
                self.wake_receiver();
            }
        }
        Ok(seq)
    }

    #[cold]
    #[inline(never)]
    fn deliver_slowly(&self, message: M) -> Result<Seq, SendError<M>> {
        self.process().note_effect();
        match self.push_local(message) {
            Ok(seq) => {
                self.wake_receiver();
                Ok(seq)
            }
            Err(message) => self.send_shared(message),
        }
    }

    /// Adds to the local queue, or gives the message back if it must go through the shared one.
    #[inline(always)]
    fn push_local(&self, message: M) -> Result<Seq, M> {
        let process = self.process();
        let Some(queue) = process.queue.get().filter(|_| !process.rare.must_lock()) else { return Err(message) };
        // SAFETY: rule TYPED of `thread_bound`.
        unsafe { queue.push(message) };
        let number = process.sent.load(Relaxed);
        process.sent.store(number + 1, Relaxed);
        Ok(Seq::local(number))
    }

    /// Takes the oldest message of the local queue.
    #[inline(always)]
    fn pop_local(&self) -> Option<M> {
        let process = self.process();
        // SAFETY: rule TYPED of `thread_bound`.
        let message = unsafe { process.queue.get()?.pop() }?;
        process.taken.store(process.taken.load(Relaxed).wrapping_add(1), Relaxed);
        Some(message)
    }

    /// Receives a message from this thread, which is the fast path. After `Ready(None)`, call `receive_slowly`.
    #[inline(always)]
    pub(in crate::actor) fn try_receive_local(&self, waker: &Waker) -> Poll<Option<M>> {
        let process = self.process();
        let flags = process.flags.get() - Flags::OF_MESSAGE_IN_HAND;
        if flags.intersects(Flags::SLOW | Flags::SIMULATED) {
            cold_path();
            return Poll::Ready(None);
        }
        if let Some(message) = self.pop_local() {
            process.flags.replace(flags | Flags::HANDLING_LOCAL);
            return Poll::Ready(Some(message));
        }
        if process.rare.must_lock() || !process.fiber.wait_in(Call::Receive, waker) {
            cold_path();
            return Poll::Ready(None);
        }
        process.flags.replace(flags | Flags::RECEIVING);
        Poll::Pending
    }

    /// Takes the oldest item. If there is none, `waker` is woken when there is.
    #[cold]
    pub(in crate::actor) fn receive_slowly(&self, waker: Option<&Waker>) -> Option<Item<M>> {
        self.begin_scan(None);
        if let Some(stop) = self.process().take_urgent_stop() {
            return Some(Item::SystemMessage(Box::new(SystemMessage::Stop(stop))));
        }
        self.scan_next(waker).map(|scanned| self.accept(scanned))
    }

    /// Goes back to the oldest item, or to the oldest that may have `key`. The actor is done with the last one that it took.
    pub(in crate::actor) fn begin_scan(&self, key: Option<&Key>) {
        self.process().note_touch();
        let process = self.process();
        if !process.queue.is_here() {
            return;
        }
        process.fail_dropped_replies();
        process.flags.remove(Flags::OF_MESSAGE_IN_HAND);
        let mut is_slow = process.flags.has(Flags::BOUNDED);
        if let Some(mut extra) = process.extra() {
            is_slow |= extra.has_saved_items() || extra.urgent_stop.is_some();
            if extra.save_queue.is_some() {
                match key {
                    Some(key) => extra.save_queue::<M>().skip_to(key),
                    None => extra.save_queue::<M>().rewind(),
                }
            }
        }
        process.flags.set(Flags::SLOW, is_slow);
    }

    /// The next item of the scan, which must then be accepted or passed over.
    pub(in crate::actor) fn scan_next(&self, waker: Option<&Waker>) -> Option<Scanned<M>> {
        let process = self.process();
        process.stop_receiving();
        let mut item = self.next_item();
        let mut credits = Vec::new();
        if item.is_none() && process.rare.must_lock() {
            process.take_shared_queue::<M>(&mut process.open_extra()?.save_queue().collected, &mut credits);
            item = self.next_item();
        }
        let Some(waker) = waker.filter(|_| item.is_none() && process.queue.is_here()) else { return item };
        if process.fiber.wait_in(Call::Receive, waker) {
            process.flags.insert(Flags::RECEIVING);
        } else {
            let waker = StoredWaker::new(waker);
            process.open_extra()?.receiver = Some(waker);
            Coop::note_wait(Call::Receive);
        }
        None
    }

    /// Takes the next item of the scan in progress, among those that have reached this thread.
    fn next_item(&self) -> Option<Scanned<M>> {
        let process = self.process();
        if let Some(mut extra) = process.extra().filter(|extra| extra.has_saved_items()) {
            if let Some((place, item)) = extra.save_queue().next_seen() {
                return Some(Scanned { item, place: Some(place) });
            }
            if let Some(item) = extra.save_queue().collected.pop() {
                if let Some(seq) = item.local_seq() {
                    process.rare.get_or_make().seen_shared.store(seq.number() + 1, Relaxed);
                }
                return Some(Scanned { item, place: None });
            }
        }
        let message = self.pop_local()?;
        Some(Scanned { item: Item::Message(Seq::local(process.seen_local() - 1), message), place: None })
    }

    pub(in crate::actor) fn accept(&self, Scanned { item, place }: Scanned<M>) -> Item<M> {
        let process = self.process();
        let seq = item.local_seq();
        process.set_handling(seq);
        if let Some(mut extra) = place.and_then(|_| process.extra()) {
            extra.save_queue().forget(&item);
        }
        if let Some(seq) = seq.filter(|_| place.is_some()) {
            process.mark_owed(seq, false);
        }
        if seq.is_some() && process.flags.has(Flags::BOUNDED) {
            process.make_room::<M>();
        }
        item
    }

    pub(in crate::actor) fn pass_over(&self, Scanned { item, place }: Scanned<M>) {
        if let Some(seq) = item.local_seq().filter(|_| place.is_none()) {
            self.process().mark_owed(seq, true);
        }
        if let Some(mut extra) = self.process().open_extra() {
            extra.save_queue().pass_over(place, item);
        }
    }

    /// Takes any one item that has reached this thread, so that the teardown can drop it.
    pub(super) fn take_leftover_item(&self) -> Option<Item<M>> {
        let process = self.process();
        if let Some(save_queue) = process.extra().as_mut().and_then(|extra| extra.save_queue.as_mut()) {
            save_queue.rewind();
        }
        let Scanned { item, place } = self.next_item()?;
        if let Some(mut extra) = place.and_then(|_| process.extra()) {
            extra.save_queue().forget(&item);
        }
        Some(item)
    }
}

impl AnyPid {
    #[cold]
    #[inline(never)]
    fn wake_receiver(&self) {
        if self.process().is_receiving() {
            self.perform(Action::Wake { is_first: true });
        }
    }
}

impl Process {
    /// The extra part, if there is one and this is the actor's thread.
    #[inline]
    pub(super) fn extra(&self) -> Option<RefMut<'_, LocalExtra>> {
        self.rare.get()?.extra.borrow()
    }

    /// The extra part, which it makes if need be. `None` on any other thread, and after the teardown.
    pub(super) fn extra_or_new(&self) -> Option<RefMut<'_, LocalExtra>> {
        self.queue.is_here().then(|| self.rare.get_or_make().extra.borrow_or_make())
    }

    /// As `extra_or_new`, and it sends the next receive down the slow path.
    pub(super) fn open_extra(&self) -> Option<RefMut<'_, LocalExtra>> {
        let extra = self.extra_or_new()?;
        self.flags.insert(Flags::SLOW);
        Some(extra)
    }

    /// How many messages are in the local queue. Another thread gets an estimate.
    fn local_len(&self) -> usize {
        let taken = self.taken.load(Relaxed);
        // Another thread may see a later `taken` than `sent`.
        usize::try_from((self.sent.load(Relaxed) as u32).wrapping_sub(taken).cast_signed()).unwrap_or(0)
    }

    fn seen_local(&self) -> u64 {
        self.sent.load(Relaxed) - self.local_len() as u64
    }

    /// How many items have reached the actor's thread, which this must be.
    pub(super) fn len_here(&self) -> usize {
        self.local_len() + self.extra().and_then(|extra| Some(extra.save_queue.as_ref()?.len())).unwrap_or(0)
    }

    /// An estimate, from any thread, of how many messages the actor has yet to look at or has in hand.
    pub(in crate::actor) fn load(&self) -> usize {
        let through_shared = self.rare.get().map_or(0, |rare| {
            let sent = rare.shared.lock().queue.as_ref().map_or(0, |queue| queue.sent);
            sent.saturating_sub(rare.seen_shared.load(Relaxed)) as usize
        });
        self.local_len() + through_shared + usize::from(self.flags.has(Flags::HANDLING))
    }

    /// How far the actor has got with its messages.
    pub(super) fn cursor(&self) -> Cursor {
        let seen_shared = self.rare.get().map_or(0, |rare| rare.seen_shared.load(Relaxed));
        Cursor { seen_local: self.seen_local(), seen_shared, handling: self.handling() }
    }

    fn handling(&self) -> Option<Seq> {
        if self.flags.has(Flags::HANDLING_LOCAL) {
            return Some(Seq::local(self.seen_local() - 1));
        }
        self.extra().filter(|_| self.flags.has(Flags::HANDLING_OTHER))?.handling
    }

    fn set_handling(&self, seq: Option<Seq>) {
        self.flags.remove(Flags::HANDLING);
        if seq.is_some() && seq == self.seen_local().checked_sub(1).map(Seq::local) {
            self.flags.insert(Flags::HANDLING_LOCAL);
        } else if let Some(mut extra) = seq.and_then(|_| self.extra_or_new()) {
            extra.handling = seq;
            self.flags.insert(Flags::HANDLING_OTHER);
        }
    }

    pub(super) fn is_receiving(&self) -> bool {
        self.flags.has(Flags::RECEIVING) || self.extra().is_some_and(|extra| extra.receiver.is_some())
    }

    /// Whether the actor's own fiber was waiting to receive, and who else was. This must be the actor's thread.
    pub(super) fn take_receiver(&self) -> (bool, Option<StoredWaker>) {
        let own_fiber_waits = self.flags.has(Flags::RECEIVING);
        self.flags.remove(Flags::RECEIVING);
        (own_fiber_waits, self.extra().and_then(|mut extra| extra.receiver.take()))
    }

    pub(in crate::actor) fn stop_receiving(&self) {
        let _receiver = self.take_receiver();
    }

    /// Whether a receive may find something.
    pub(in crate::actor) fn may_have_mail(&self) -> bool {
        self.len_here() > 0 || self.lock_if_any().is_some_and(|shared| shared.queued() > 0)
    }

    pub(in crate::actor) fn take_urgent_stop(&self) -> Option<Exit> {
        self.extra()?.urgent_stop.take()
    }

    /// Keeps the request in hand owed while another is handled inside it, until the value returned is dropped.
    pub(in crate::actor) fn interrupt_handling(actor: &AnyPid) -> impl Sized + use<> {
        struct Interrupted {
            actor: AnyPid,
            handling: Option<Seq>,
            sends: Flags,
        }

        impl Drop for Interrupted {
            fn drop(&mut self) {
                let process = self.actor.process();
                if let Some(seq) = self.handling {
                    process.mark_owed(seq, false);
                }
                process.set_handling(self.handling);
                process.flags.insert(self.sends);
            }
        }

        let process = actor.process();
        let handling = process.handling();
        if let Some(seq) = handling {
            process.mark_owed(seq, true);
        }
        Interrupted {
            actor: actor.clone(),
            handling,
            sends: process.flags.get() & (Flags::HAS_ASKED | Flags::HAS_SENT),
        }
    }
}
