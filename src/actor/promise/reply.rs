//! The right to answer.

use std::fmt;
use std::sync::Arc;

use super::slot::{Outcome, Slot};
use super::thin::Sender;
#[cfg(doc)]
use crate::actor::AskError;
use crate::actor::process::note_send;
use crate::util::probe::{self, Object};

/// The right to answer a request. It is `Send` when `R` is.
///
/// Dropping it fails the promise: with [`AskError::Dead`] if the actor is ending, and otherwise [`AskError::NoReply`].
pub struct Reply<R>(pub(super) Option<Sender<R>>);

impl<R> Reply<R> {
    /// Answers. If nobody waits any more, `value` is dropped.
    #[inline(always)]
    pub fn send(mut self, value: R) {
        note_send::<R>();
        self.0.take().expect("only this empties it").send(value);
    }

    /// Whether nobody can read the answer any more, so that the work for it can be skipped. That is so once the promise
    /// has been dropped, as a `timeout` drops it. The promise of an asker on another node is not seen from here.
    pub fn is_closed(&self) -> bool {
        // The drop of a promise is not noted, so any step may change the answer.
        probe::effect(Object::Everything);
        self.0.as_ref().is_none_or(Sender::is_closed)
    }

    /// Says that someone other than the asked actor will answer. That actor may then wait for the asker, or end,
    /// without failing the promise.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # fiberize::block_on(async {
    /// let brief = actor::spawn(async |mut mailbox: Mailbox<Reply<u32>>| {
    ///     if let Event::Message(reply) = mailbox.recv().await {
    ///         let reply = reply.delegate();
    ///         std::thread::spawn(move || reply.send(42));
    ///     }
    /// });
    /// assert_eq!(brief.await.ask(|reply| reply).await, Ok(42));
    /// # });
    /// ```
    #[must_use]
    pub fn delegate(self) -> Self {
        if let Some(sender) = &self.0 {
            sender.with_slot(|slot| _ = slot.release());
        }
        self
    }

    pub(crate) fn settle(mut self, outcome: Outcome<R>) {
        self.0.take().expect("only this empties it").with_slot(|slot| slot.settle(outcome));
    }
}

/// What can take the place of a reply that is only borrowed. Dropping it does nothing.
pub(crate) struct Spare<R>(Arc<Slot<R>>);

#[cfg_attr(not(feature = "node"), allow(dead_code, reason = "only `node` copies a reply"))]
impl<R> Spare<R> {
    pub(crate) fn of(reply: &Reply<R>) -> Self {
        Self(reply.0.as_ref().expect("only its last use empties it").with_slot(Arc::clone))
    }

    /// Makes a second reply for the same promise. From now on it takes the drop of both to fail the promise.
    pub(crate) fn take_over(self) -> Reply<R> {
        self.0.add_reply();
        Reply(Some(Sender::of_slot(self.0))).delegate()
    }
}

impl<R> Drop for Reply<R> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(sender) = self.0.take() {
            abandon(sender);
        }
    }
}

#[cold]
#[inline(never)]
fn abandon<R>(sender: Sender<R>) {
    sender.with_slot(|slot| (slot.abandon)(slot.clone()));
}

impl<R> fmt::Debug for Reply<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
