//! The receiving end of an actor.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::process::{Item, Key, Process, Scanned};
use super::{Event, Monitor, Pid};
use crate::checkpoint;
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::platform::unwind::{self, Payload};
use crate::time::{Elapsed, timeout};

/// An actor's messages and signals, in order of arrival. Dropping any of its futures loses nothing.
pub struct Mailbox<M> {
    pid: Pid<M>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl<M: 'static> Mailbox<M> {
    pub(super) fn new(pid: Pid<M>) -> Self {
        Self { pid, stays_on_its_thread: PhantomData }
    }

    pub(super) fn own_pid(&self) -> &Pid<M> {
        &self.pid
    }

    /// The actor's own address.
    pub fn pid(&self) -> Pid<M> {
        self.pid.clone()
    }

    /// Waits for the next event. It costs a reduction even when one is there.
    #[inline]
    pub fn recv(&mut self) -> Recv<'_, M> {
        Recv { mailbox: self, coop: Coop::default(), is_waiting: false }
    }

    /// The next event, if one is there.
    pub fn try_recv(&mut self) -> Option<Event<M>> {
        self.pid.process().note_effect();
        self.pid.receive_slowly(None).map(Item::into_event)
    }

    /// As [`recv`](Self::recv), for at most `span`.
    ///
    /// # Errors
    /// If the mailbox is still empty then.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn recv_timeout(&mut self, span: Duration) -> Result<Event<M>, Elapsed> {
        timeout(span, self.recv()).await.or_else(|elapsed| self.try_recv().ok_or(elapsed))
    }

    /// Waits for the oldest event that is `wanted`. The others stay, in order.
    ///
    /// Each event that it looks at costs a reduction, and it looks at none twice.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use std::time::Duration;
    /// # fiberize::block_on(async {
    /// let pid = actor::spawn(async |mut mailbox: Mailbox<u32>| {
    ///     let even = mailbox.recv_matching(|event| matches!(event, Event::Message(n) if n % 2 == 0)).await;
    ///     assert!(matches!((even, mailbox.recv().await), (Event::Message(2), Event::Message(1))));
    ///     assert!(mailbox.recv_timeout(Duration::from_millis(1)).await.is_err());
    /// })
    /// .await;
    /// pid.send(1).and(pid.send(2)).unwrap();
    /// assert_eq!(pid.exited().await, Exit::Normal);
    /// # });
    /// ```
    pub async fn recv_matching(&mut self, wanted: impl FnMut(&Event<M>) -> bool) -> Event<M> {
        self.scan(true, None, as_events(wanted)).await.expect("a scan that waits ends only with an item").into_event()
    }

    /// As [`recv_matching`](Self::recv_matching), among the events that are there. It suspends only for budget.
    pub async fn try_recv_matching(&mut self, wanted: impl FnMut(&Event<M>) -> bool) -> Option<Event<M>> {
        self.scan(false, None, as_events(wanted)).await.map(Item::into_event)
    }

    /// As [`AnyPid::demonitor`](super::AnyPid::demonitor), and takes out its `Down` if that has arrived.
    ///
    /// Dropping the future may leave the `Down` there.
    pub async fn demonitor(&mut self, monitor: &Monitor) {
        if self.pid.untie_monitor(monitor) {
            return Coop::proceed(Call::Receive).await;
        }
        let _handling = Process::interrupt_handling(&self.pid);
        self.take(Key::Down(monitor.clone())).await;
    }

    /// Whether exit signals arrive as [`Event::Exit`], instead of ending the actor. Only a kill cannot be trapped.
    pub fn trap_exits(&mut self, on: bool) {
        self.pid.process().trap_exits(on);
    }

    /// Takes the item that has `key`, if it is there. It looks at none that an earlier scan has passed over.
    pub(super) async fn take(&mut self, key: Key) -> Option<Item<M>> {
        let judge = |item: Item<M>| {
            let is_wanted = item.key().as_ref() == Some(&key);
            (item, Ok(is_wanted))
        };
        self.scan(false, Some(&key), judge).await
    }

    /// Takes the oldest item that `judge` wants, which has `key` if there is one. If `judge` has panicked, the item stays in
    /// the mailbox.
    async fn scan(
        &mut self,
        waits: bool,
        key: Option<&Key>,
        mut judge: impl FnMut(Item<M>) -> Judged<M>,
    ) -> Option<Item<M>> {
        Coop::proceed(Call::Receive).await;
        let _stops_receiving = Scanning(self.pid.process());
        self.pid.begin_scan(key);
        loop {
            let mut coop = Coop::default();
            let next = poll_fn(|cx| {
                ready!(coop.poll_charge_resume(Call::Receive, cx.waker(), || self.pid.process().may_have_mail()));
                match self.pid.scan_next(waits.then(|| cx.waker())) {
                    None if waits => Poll::Pending,
                    item => Poll::Ready(item),
                }
            });
            let Scanned { item, place } = next.await?;
            let (item, is_wanted) = judge(item);
            let scanned = Scanned { item, place };
            if let Ok(true) = is_wanted {
                return Some(self.pid.accept(scanned));
            }
            self.pid.pass_over(scanned);
            if let Err(payload) = is_wanted {
                resume_unwind(payload);
            }
            checkpoint().await;
        }
    }
}

/// An item, and whether it is wanted, or the panic of the closure that was asked.
type Judged<M> = (Item<M>, Result<bool, Payload>);

fn as_events<M>(mut wanted: impl FnMut(&Event<M>) -> bool) -> impl FnMut(Item<M>) -> Judged<M> {
    move |item| {
        let seq = item.seq();
        let event = item.into_event();
        let is_wanted = unwind::catch(|| wanted(&event));
        (Item::from_event(event, seq), is_wanted)
    }
}

struct Scanning<'a>(&'a Process);

impl Drop for Scanning<'_> {
    fn drop(&mut self) {
        self.0.stop_receiving();
    }
}

impl<M> fmt::Debug for Mailbox<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mailbox").field(&self.pid).finish()
    }
}

/// The future of [`Mailbox::recv`].
#[must_use = "futures do nothing unless awaited"]
pub struct Recv<'a, M> {
    mailbox: &'a mut Mailbox<M>,
    coop: Coop,
    is_waiting: bool,
}

impl<M: 'static> Recv<'_, M> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn poll_as<T>(
        &mut self,
        cx: &mut Context<'_>,
        message: impl FnOnce(M) -> T,
        item: impl FnOnce(Item<M>) -> T,
    ) -> Poll<T> {
        let pid = &self.mailbox.pid;
        ready!(self.coop.poll_charge_wait(Call::Receive, cx.waker(), || pid.process().may_have_mail()));
        self.is_waiting = true;
        let received = match ready!(pid.try_receive_local(cx.waker())) {
            Some(received) => message(received),
            None => item(ready!(pid.receive_slowly(Some(cx.waker())).map_or(Poll::Pending, Poll::Ready))),
        };
        self.is_waiting = false;
        Poll::Ready(received)
    }
}

impl<M: 'static> Future for Recv<'_, M> {
    type Output = Event<M>;

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Event<M>> {
        self.poll_as(cx, Event::Message, Item::into_event)
    }
}

impl<M> Drop for Recv<'_, M> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_waiting {
            self.mailbox.pid.process().stop_receiving();
        }
    }
}

impl<M> fmt::Debug for Recv<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recv").field(&self.mailbox.pid).finish()
    }
}
