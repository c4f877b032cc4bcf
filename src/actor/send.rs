//! The ways to send.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use futures_lite::future::or;

use super::process::{Seq, note_ask, note_send};
use super::remote::RemoteActor;
use super::{AskError, Pid, Promise, Reply, SendError, promise, time_limit};
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::time::timeout;

impl<M: 'static> Pid<M> {
    /// Puts `message` in the mailbox. It never waits, and works anywhere, in a fiber or not.
    ///
    /// # Errors
    /// With the message, if the actor has ended, its mailbox is full, or the message cannot go to its node.
    #[inline(always)]
    pub fn send(&self, message: M) -> Result<(), SendError<M>> {
        note_send::<M>();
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
    /// With the message, if the actor ends first, or is on another node to which the message cannot go.
    pub async fn send_wait(&self, message: M) -> Result<(), SendError<M>> {
        Coop::proceed(Call::Send).await;
        note_send::<M>();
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
        note_send::<M>();
        let mut place = self.queue_up(message)?;
        let outcome = timeout(span, place.wait()).await;
        outcome.unwrap_or_else(|_| place.leave().map_or(Ok(()), |message| Err(SendError::Full(message))))
    }

    /// Sends the message that `request` makes around a [`Reply`], at once, and gives a promise of the answer.
    #[inline(always)]
    pub fn ask<R: 'static>(&self, request: impl FnOnce(Reply<R>) -> M) -> Promise<R> {
        note_ask(&request);
        promise::send_request(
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
        note_ask(&request);
        let (promise, reply) = promise::of_request(self);
        let mut place = self.queue_up(request(reply)).map_err(|refusal| AskError::of_unsent(&refusal, self))?;
        // The promise is awaited from the first, so that a wait for room which can never end is found out. Room comes only
        // when the actor turns to its mailbox, so the wait for it counts as part of the wait for the promise.
        let promise = promise(place.seq);
        let refused = async {
            match place.wait_in(Call::Promise).await {
                Ok(()) => std::future::pending().await,
                Err(_) => Err(AskError::Dead(self.process().reason().unwrap_or_else(|| self.reason_when_absent()))),
            }
        };
        or(promise, refused).await
    }

    /// As [`ask_wait`](Self::ask_wait), for at most `span` in all. It works on any thread, such as in a tokio task, and its
    /// future is `Send` when the request and the answer are.
    ///
    /// In a fiber it follows that fiber's time. Elsewhere it follows the system's clock, on the library's timer thread.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use std::time::Duration;
    /// # fiberize::block_on(async {
    /// let deaf = actor::spawn(async |_mailbox: Mailbox<Reply<()>>| std::future::pending::<()>().await).await;
    /// assert_eq!(deaf.ask_timeout(|reply| reply, Duration::from_millis(1)).await, Err(AskError::Timeout));
    /// # });
    /// ```
    ///
    /// # Errors
    /// [`AskError::Timeout`] if the time runs out, and otherwise as `ask_wait`.
    pub async fn ask_timeout<R: 'static>(
        &self,
        request: impl FnOnce(Reply<R>) -> M,
        span: Duration,
    ) -> Result<R, AskError> {
        time_limit::within(span, || Some(self.process().executor().clone()), self.ask_wait(request)).await
    }

    pub(super) fn queue_up(&self, message: M) -> Result<Place<M>, SendError<M>> {
        if let Some(remote) = self.remote_if_alive() {
            let waiting = match remote.send(&message, true) {
                Ok(number) => number.map(|number| Queue::Remote(remote, number, message)),
                Err(error) => return Err(error.with(message)),
            };
            return Ok(Place { seq: Seq::REMOTE, waiting });
        }
        match self.deliver(message) {
            Err(SendError::Full(message)) => self.queue_up_shared(message),
            sent => Ok(Place { seq: sent?, waiting: None }),
        }
    }

    /// As `queue_up`, through the shared queue of an actor on this node.
    pub(super) fn queue_up_shared(&self, message: M) -> Result<Place<M>, SendError<M>> {
        let (seq, number) = self.send_shared_or_wait(message, true)?;
        Ok(Place { seq, waiting: number.map(|number| Queue::Local(self.clone(), number)) })
    }
}

/// A message's place among those that wait for room.
pub(super) struct Place<M: 'static> {
    seq: Seq,
    waiting: Option<Queue<M>>,
}

enum Queue<M> {
    Local(Pid<M>, u64),
    /// What waits is a copy.
    Remote(Arc<dyn RemoteActor>, u64, M),
}

impl<M> Place<M> {
    pub(super) async fn wait(&mut self) -> Result<(), SendError<M>> {
        self.wait_in(Call::Send).await
    }

    /// Waits for room, as part of `call`.
    async fn wait_in(&mut self, call: Call) -> Result<(), SendError<M>> {
        let mut coop = Coop::default();
        let outcome = poll_fn(|cx| {
            ready!(coop.poll_charge_resume(Call::Send, cx.waker(), || self.may_be_settled()));
            Coop::noting_wait(call, self.poll(cx.waker()))
        });
        let outcome = outcome.await;
        self.waiting = None;
        outcome.map_err(SendError::Dead)
    }

    fn may_be_settled(&self) -> bool {
        match &self.waiting {
            Some(Queue::Local(pid, number)) => pid.process().is_place_settled::<M>(*number),
            Some(Queue::Remote(..)) | None => true,
        }
    }

    fn poll(&mut self, waker: &Waker) -> Poll<Result<(), M>> {
        match &self.waiting {
            Some(Queue::Local(pid, number)) => pid.process().poll_place(*number, waker),
            Some(Queue::Remote(remote, number, _)) if !ready!(remote.poll_place(*number, waker)) => {
                Poll::Ready(self.leave().map_or(Ok(()), Err))
            }
            _ => Poll::Ready(Ok(())),
        }
    }

    fn leave(&mut self) -> Option<M> {
        match self.waiting.take()? {
            Queue::Local(pid, number) => pid.process().leave_place(number),
            Queue::Remote(remote, number, message) => remote.leave_place(number).then_some(message),
        }
    }
}

impl<M> Drop for Place<M> {
    fn drop(&mut self) {
        self.leave();
    }
}
