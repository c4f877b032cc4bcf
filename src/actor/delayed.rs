//! Messages that are sent later.
//!
//! Each has a fiber, which sleeps and then sends it. Fibers that are overdue together may run in any order, so the
//! messages are also listed by deadline, and whichever fiber runs first sends those that are due before its own.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use futures_lite::future::or;

use super::id::unique;
use super::send::Place;
use super::{ActorId, Exited, Pid};
use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle};
use crate::platform::per_thread;
use crate::time::sleep_until;
use crate::{Builder, Fiber, Instant, JoinHandle, Priority, checkpoint};

/// The order of sending. Each executor and each group has its own time, and so its own order for each receiver.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    executor: u64,
    group: Option<usize>,
    receiver: ActorId,
    /// `None` only as the start of a range.
    due: Option<Instant>,
    number: u64,
}

per_thread! {
    static UNSENT: RefCell<BTreeMap<Key, Weak<dyn Unsent>>> = RefCell::new(BTreeMap::new());
}

/// A delayed message without its type.
trait Unsent {
    /// Puts it in the mailbox or among the waiting senders, unless that has been done or it has been cancelled.
    fn send_now(&self);
}

struct Delivery<M: 'static> {
    pid: Pid<M>,
    /// The message's key in `UNSENT`, and the fiber that sends it. Both are absent if its time never comes.
    listed: OnceCell<(Key, Fiber)>,
    message: Cell<Option<M>>,
    place: Cell<Option<Place<M>>>,
}

impl<M> Unsent for Delivery<M> {
    fn send_now(&self) {
        self.unlist();
        if self.listed.get().is_some_and(|(_, fiber)| !Handle::is_cancelled(fiber))
            && let Some(message) = self.message.take()
        {
            match self.pid.queue_up(message) {
                Ok(place) => self.place.set(Some(place)),
                // Its own fiber drops it, and so takes the blame if that panics.
                Err(refused) => self.message.set(Some(refused.into_message())),
            }
        }
    }
}

impl<M> Delivery<M> {
    fn unlist(&self) {
        if let Some((key, _)) = self.listed.get() {
            _ = UNSENT.try_with(|unsent| unsent.borrow_mut().remove(key));
        }
    }

    /// Takes out the first message for the same receiver, if that must be sent before this one.
    fn take_earlier(&self) -> Option<Weak<dyn Unsent>> {
        let &(own, _) = self.listed.get()?;
        let take = |unsent: &RefCell<BTreeMap<_, _>>| {
            let mut unsent = unsent.borrow_mut();
            let first = *unsent.range(Key { due: None, ..own }..own).next()?.0;
            unsent.remove(&first)
        };
        UNSENT.try_with(take).ok()?
    }

    async fn send_when_due(self: Rc<Self>, due: Option<Instant>) {
        match due {
            Some(due) => sleep_until(due).await,
            None => crate::time::sleep(Duration::MAX).await,
        }
        // Yielding here would let a later timer overtake the message. The simulator's time stands still meanwhile, and its
        // schedules count this step.
        if Handle::simulator().is_some() {
            Coop::proceed(Call::Send).await;
        }
        while let Some(earlier) = self.take_earlier() {
            if let Some(earlier) = earlier.upgrade() {
                earlier.send_now();
            }
            checkpoint().await;
        }
        self.send_now();
        if let Some(mut place) = self.place.take() {
            _ = place.wait().await;
        }
    }
}

impl<M> Drop for Delivery<M> {
    fn drop(&mut self) {
        self.unlist();
    }
}

impl<M: 'static> Pid<M> {
    /// Sends `message` after `span`, waiting for room if need be. The timer ends with the actor.
    ///
    /// The messages that one executor delays for one actor arrive in the order of their deadlines, and of their calls
    /// where those are equal. They are sent at the actor's priority, or at the caller's if it is on another node.
    ///
    /// The timer is a root fiber on the caller's executor. It outlives the caller, but not that executor, or the caller's
    /// [`Group`](crate::Group).
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use std::time::Duration;
    /// # fiberize::block_on(async {
    /// let ticker = actor::spawn(async |mut mailbox: Mailbox<&str>| {
    ///     mailbox.pid().send_after("never", Duration::ZERO).cancel();
    ///     mailbox.pid().send_after("tick", Duration::from_millis(1));
    ///     assert!(matches!(mailbox.recv().await, Event::Message("tick")));
    /// });
    /// assert_eq!(ticker.await.exited().await, Exit::Normal);
    /// # });
    /// ```
    ///
    /// # Panics
    /// Outside a fiber.
    #[track_caller]
    pub fn send_after(&self, message: M, span: Duration) -> Delayed {
        let at = Handle::current("`send_after` was called", "spawn a fiber that sleeps and sends").into_spawner();
        let due = crate::time::now().checked_add(span);
        let exited = Exited::new(self, false);
        let delivery = Rc::new(Delivery {
            pid: self.clone(),
            listed: OnceCell::new(),
            message: Cell::new(Some(message)),
            place: Cell::new(None),
        });
        let body = or(delivery.clone().send_when_due(due), async { drop(exited.await) });
        let timer: JoinHandle<()> = Builder::new().priority(self.priority_of_delayed()).spawn_on(&at, body);
        let fiber = timer.fiber();
        if due.is_some() {
            let group = Handle::of(&at).group_index();
            let key = Key { executor: fiber.id().executor(), group, receiver: self.id(), due, number: unique() };
            delivery.listed.get_or_init(|| (key, fiber.clone()));
            let unsent: Weak<Delivery<M>> = Rc::downgrade(&delivery);
            _ = UNSENT.try_with(|list| list.borrow_mut().insert(key, unsent));
        }
        Delayed(fiber)
    }

    pub(super) fn priority_of_delayed(&self) -> Priority {
        if Handle::simulator().is_some() {
            // The simulator ignores priorities, except that its schedules number the fibers by them.
            Priority::Normal
        } else if self.is_remote() {
            Handle::current_priority()
        } else {
            self.process().priority()
        }
    }
}

/// What [`Pid::send_after`], [`Pid::send_interval`] or [`Pid::attach`] has yet to send. Dropping this cancels nothing.
#[derive(Debug, Clone)]
pub struct Delayed(pub(super) Fiber);

impl Delayed {
    /// Drops what has not been sent.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}
