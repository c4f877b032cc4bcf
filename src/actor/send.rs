//! The ways to send.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use futures_lite::future::or;

use super::far::Far;
use super::process::Ticket;
use super::{AskError, Exited, Pid, Promise, Reply, SendError, promise};
use crate::kernel::ext::{self, Call};
use crate::time::{sleep, timeout};
use crate::{Fiber, JoinHandle};

impl<M: 'static> Pid<M> {
    /// Puts `message` in the mailbox. It never waits, and works anywhere, in a fiber or not.
    ///
    /// # Errors
    /// With the message, if the actor has ended, its mailbox is full, or the message cannot go to its node.
    #[inline(always)]
    pub fn send(&self, message: M) -> Result<(), SendError<M>> {
        self.deliver(message).map(drop)
    }

    /// As [`send`](Self::send), but it waits for room, behind earlier senders. Dropping the future drops the message,
    /// unless it has been let in.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use std::time::Duration;
    /// # fiberize::block_on(async {
    /// let deaf = Builder::new().capacity(1).spawn(async |_: Mailbox<u8>| std::future::pending::<()>().await).await;
    /// assert_eq!(deaf.send_wait(1).await, Ok(()));
    /// assert_eq!(deaf.send(2), Err(SendError::Full(2)));
    /// assert_eq!(deaf.send_timeout(3, Duration::from_millis(1)).await, Err(SendError::Full(3)));
    /// # });
    /// ```
    ///
    /// # Errors
    /// With the message, if the actor ends first.
    pub async fn send_wait(&self, message: M) -> Result<(), SendError<M>> {
        ext::pay(Call::Send).await;
        self.queue_up(message)?.wait().await
    }

    /// As [`send_wait`](Self::send_wait), for at most `span`. Its timer keeps the future from being `Send`.
    ///
    /// # Errors
    /// With the message: [`SendError::Full`] if the time runs out.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn send_timeout(&self, message: M, span: Duration) -> Result<(), SendError<M>> {
        let mut place = self.queue_up(message)?;
        let outcome = timeout(span, place.wait()).await;
        outcome.unwrap_or_else(|_| place.leave().map_or(Ok(()), |message| Err(SendError::Full(message))))
    }

    /// Sends `message` after `span`, waiting for room if need be. The timer ends with the actor.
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
        let at = ext::spawner_for("`send_after` was called", "spawn a fiber that sleeps and sends");
        let (pid, due, exited) = (self.clone(), sleep(span), Exited::new(self, false));
        let delivery = async move {
            due.await;
            _ = pid.send_wait(message).await;
        };
        let timer: JoinHandle<()> = at.spawn(or(delivery, async { drop(exited.await) }));
        Delayed(timer.fiber())
    }

    /// Sends the message that `request` makes around a [`Reply`], at once, and gives a promise of the answer.
    #[inline(always)]
    pub fn ask<R: 'static>(&self, request: impl FnOnce(Reply<R>) -> M) -> Promise<R> {
        promise::of_sending(
            self,
            #[inline(always)]
            |reply| self.deliver(request(reply)),
        )
    }

    /// As [`ask`](Self::ask), but it waits for room as [`send_wait`](Self::send_wait) does, and then for the answer.
    ///
    /// Dropping the future drops the request, unless it has been let in.
    ///
    /// # Errors
    /// Any but [`AskError::Full`].
    pub async fn ask_wait<R: 'static>(&self, request: impl FnOnce(Reply<R>) -> M) -> Result<R, AskError> {
        let (promise, reply) = promise::of_request(self);
        let mut place = self.queue_up(request(reply)).map_err(|refusal| AskError::of_unsent(&refusal, self))?;
        // The promise is awaited from the first, so that a wait for room which can never end is found out.
        let promise = promise.with_ticket(place.ticket);
        let refused = async {
            match place.wait().await {
                Ok(()) => std::future::pending().await,
                Err(_) => Err(AskError::Dead(self.process().reason().unwrap_or_else(|| self.absence()))),
            }
        };
        or(promise, refused).await
    }

    fn queue_up(&self, message: M) -> Result<Place<M>, SendError<M>> {
        if let Some(far) = self.far_if_alive() {
            let waiting = match far.send(&message, true) {
                Ok(number) => number.map(|number| Queue::Far(far, number, message)),
                Err(error) => return Err(error.with(message)),
            };
            return Ok(Place { ticket: Ticket::FROM_AFAR, waiting });
        }
        let (ticket, number) = match self.deliver(message) {
            Err(SendError::Full(message)) => self.post_or_wait(message, true)?,
            sent => (sent?, None),
        };
        Ok(Place { ticket, waiting: number.map(|number| Queue::Near(self.clone(), number)) })
    }
}

/// A message's place among those that wait for room.
struct Place<M: 'static> {
    ticket: Ticket,
    waiting: Option<Queue<M>>,
}

enum Queue<M> {
    /// It owns a pid, so that forgetting it leaks the message, which no other thread may drop.
    Near(Pid<M>, u64),
    /// What waits is a copy.
    Far(Arc<dyn Far>, u64, M),
}

impl<M> Place<M> {
    async fn wait(&mut self) -> Result<(), SendError<M>> {
        let outcome = poll_fn(|cx| ext::noting_wait(Call::Send, self.poll(cx.waker()))).await;
        self.waiting = None;
        outcome.map_err(SendError::Dead)
    }

    fn poll(&mut self, waker: &Waker) -> Poll<Result<(), M>> {
        match &self.waiting {
            Some(Queue::Near(pid, number)) => pid.process().poll_place(*number, waker),
            Some(Queue::Far(far, number, _)) if !ready!(far.poll_place(*number, waker)) => {
                Poll::Ready(self.leave().map_or(Ok(()), Err))
            }
            _ => Poll::Ready(Ok(())),
        }
    }

    fn leave(&mut self) -> Option<M> {
        match self.waiting.take()? {
            Queue::Near(pid, number) => pid.process().leave_place(number),
            Queue::Far(far, number, message) => far.leave_place(number).then_some(message),
        }
    }
}

impl<M> Drop for Place<M> {
    fn drop(&mut self) {
        self.leave();
    }
}

/// A message that [`Pid::send_after`] has yet to send. Dropping this cancels nothing.
#[derive(Debug, Clone)]
pub struct Delayed(Fiber);

impl Delayed {
    /// Drops the message, unless it has been sent.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}
