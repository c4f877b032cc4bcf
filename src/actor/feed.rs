//! Sending an actor the items of a stream, or a message at an interval, no faster than it takes them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use futures_lite::{Stream, StreamExt, stream};

use super::{Delayed, Exited, Pid, SendError};
use crate::kernel::ext::{Handle, LocalFiber};
use crate::sync::Semaphore;
use crate::time::interval;
use crate::{Builder, checkpoint};

/// How many items of a stream are sent before the actor must have turned to them.
const BATCH: usize = 64;

impl<M: 'static> Pid<M> {
    /// Sends each item of `stream`, until that or the actor ends. To hear of the stream's end, chain a last message to it.
    ///
    /// The stream is read no faster than the actor receives: even an unbounded mailbox holds at most 128 of its items. It is
    /// polled by a root fiber on the caller's executor, as the timer of [`send_after`](Self::send_after) is.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # fiberize::block_on(async {
    /// let reader = actor::spawn(async |mut mailbox: Mailbox<u32>| {
    ///     mailbox.pid().attach(futures_lite::stream::iter(1..));
    ///     assert!(matches!((mailbox.recv().await, mailbox.recv().await), (Event::Message(1), Event::Message(2))));
    /// });
    /// assert_eq!(reader.await.exited().await, Exit::Normal);
    /// # });
    /// ```
    ///
    /// # Panics
    /// Outside a fiber.
    #[track_caller]
    pub fn attach(&self, stream: impl Stream<Item = M> + 'static) -> Delayed {
        self.feed("`attach` was called", stream, BATCH)
    }

    /// Sends what `message` makes after each `period`, until the actor ends. An actor that falls behind misses ticks: at most
    /// two of them wait in its mailbox.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use std::time::Duration;
    /// # fiberize::block_on(async {
    /// let clock = actor::spawn(async |mut mailbox: Mailbox<&str>| {
    ///     let ticks = mailbox.pid().send_interval(|| "tick", Duration::from_millis(1));
    ///     for _ in 0..3 {
    ///         assert!(matches!(mailbox.recv().await, Event::Message("tick")));
    ///     }
    ///     ticks.cancel();
    /// });
    /// assert_eq!(clock.await.exited().await, Exit::Normal);
    /// # });
    /// ```
    ///
    /// # Panics
    /// Outside a fiber, and if `period` is zero.
    #[track_caller]
    pub fn send_interval(&self, message: impl FnMut() -> M + 'static, period: Duration) -> Delayed {
        let ticks = stream::unfold((interval(period), message), async |(mut interval, mut message)| {
            interval.tick().await;
            Some((message(), (interval, message)))
        });
        self.feed("`send_interval` was called", ticks, 1)
    }

    #[track_caller]
    fn feed(&self, what: &str, stream: impl Stream<Item = M> + 'static, batch: usize) -> Delayed {
        let at = Handle::current(what, "call it from one, such as the actor's own").into_spawner();
        let exited = Exited::new(self, false);
        let body = or(async { drop(exited.await) }, self.clone().forward(stream, batch));
        Delayed(Builder::new().priority(self.priority_of_delayed()).spawn_on(&at, body).fiber())
    }

    /// Sends a `batch` of items at a time. The mailbox keeps a permit until the actor turns to that batch.
    async fn forward(self, stream: impl Stream<Item = M>, batch: usize) {
        let mut stream = pin!(stream);
        let credit = Semaphore::new(1);
        loop {
            let permit = credit.acquire().await;
            for _ in 0..batch {
                let Some(item) = stream.next().await else { return };
                let place = if self.is_remote() { self.queue_up(item) } else { self.queue_up_shared(item) };
                match place {
                    Ok(mut place) => _ = place.wait().await,
                    Err(error @ SendError::Refused(..)) => return LocalFiber::fail_running(error.to_string()),
                    Err(_) => return,
                }
                checkpoint().await;
            }
            self.attach_credit(Arc::new(permit));
        }
    }
}
