//! Several like actors behind one address.

use std::fmt;
use std::future::poll_fn;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::{Address, AskError, Exit, Pid, Reply, SendError, time_limit};
use crate::util::probe::{self, Object};

/// How a [`Pool`] picks the worker for a message that has no [key](Pool::for_key). Both pass over a worker that is not
/// running, if any is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Routing {
    /// Each worker in turn.
    RoundRobin,
    /// The one with the fewest messages queued or in hand. Finding it takes as long as there are busy workers.
    LeastLoad,
}

/// Several actors behind one address. It is no actor itself: the sender picks the worker, on its own thread.
///
/// Clones share their workers and their turn. It is `Send` when `M` is.
///
/// ```
/// use fiberize::actor::{Child, Event, Mailbox, Pool, Reply, Routing, Strategy, Supervisor};
///
/// fiberize::block_on(async {
///     let workers = [0, 1].map(|number| {
///         Child::new(format!("worker {number}"), async move |mut mailbox: Mailbox<Reply<u32>>| {
///             while let Event::Message(reply) = mailbox.recv().await {
///                 reply.send(number);
///             }
///         })
///     });
///     let pool = Pool::new(Routing::RoundRobin, workers.iter().map(Child::address));
///     let plan = workers.into_iter().fold(Supervisor::new(Strategy::OneForOne), Supervisor::child);
///     let supervisor = plan.start().await.unwrap();
///
///     assert_eq!((pool.ask(|reply| reply).await, pool.ask(|reply| reply).await), (Ok(0), Ok(1)));
///     assert_eq!(pool.for_key("a key").ask(|reply| reply).await, pool.for_key("a key").ask(|reply| reply).await);
///     supervisor.shutdown().await;
/// });
/// ```
pub struct Pool<M>(Arc<Workers<M>>);

struct Workers<M> {
    addresses: Vec<Address<M>>,
    routing: Routing,
    /// Where the next look for a worker begins. Any place is right, so it orders no memory.
    turn: AtomicUsize,
}

impl<M: 'static> Pool<M> {
    /// A pool of `workers`, which are pids, or addresses that survive restarts.
    ///
    /// # Panics
    /// If there are none.
    #[track_caller]
    pub fn new(routing: Routing, workers: impl IntoIterator<Item: Into<Address<M>>>) -> Self {
        let addresses: Vec<_> = workers.into_iter().map(Into::into).collect();
        assert!(!addresses.is_empty(), "a pool of no workers could take no message; give at least one");
        Self(Arc::new(Workers { addresses, routing, turn: AtomicUsize::new(0) }))
    }

    /// The workers, in the order in which they were given.
    pub fn workers(&self) -> &[Address<M>] {
        &self.0.addresses
    }

    /// The worker for `key`, which is always the same one, whether or not it is running. So the messages of one key keep their
    /// order. Another build of the program may pick another worker.
    pub fn for_key(&self, key: &(impl Hash + ?Sized)) -> &Address<M> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        &self.workers()[(hash % self.workers().len() as u64) as usize]
    }

    /// The worker that the routing picks for the next message.
    pub fn pick(&self) -> &Address<M> {
        probe::effect(Object::Names);
        let Workers { addresses, routing, turn } = &*self.0;
        let first = turn.fetch_add(1, Relaxed) % addresses.len();
        let mut best = (usize::MAX, 0);
        for skipped in 0..addresses.len() {
            let Some(pid) = addresses[(first + skipped) % addresses.len()].running() else { continue };
            let load = if *routing == Routing::LeastLoad { pid.process().load() } else { 0 };
            best = best.min((load, skipped));
            if load == 0 {
                break;
            }
        }
        // The worker after those that were passed over must not get their turns as well as its own.
        if best.1 > 0 {
            turn.fetch_add(best.1, Relaxed);
        }
        &addresses[(first + best.1) % addresses.len()]
    }

    /// As [`Address::send`], to the worker that it [picks](Self::pick).
    ///
    /// # Errors
    /// With the message, if no worker is running, or the mailbox of the one that it picks is full.
    pub fn send(&self, message: M) -> Result<(), SendError<M>> {
        self.pick().send(message)
    }

    /// As [`Address::ask`], of the worker that it [picks](Self::pick).
    ///
    /// # Errors
    /// As the promise would give.
    pub fn ask<R: 'static, F: FnOnce(Reply<R>) -> M>(
        &self,
        request: F,
    ) -> impl Future<Output = Result<R, AskError>> + use<M, R, F> {
        self.pick().ask(request)
    }

    /// As [`Address::ask_timeout`], of the worker that it [picks](Self::pick). If none is running, it waits for any.
    ///
    /// # Errors
    /// As `Address::ask_timeout`.
    pub async fn ask_timeout<R: 'static>(
        &self,
        request: impl FnOnce(Reply<R>) -> M,
        span: Duration,
    ) -> Result<R, AskError> {
        let ask = async { self.any_ready().await.ok_or(AskError::Dead(Exit::NoActor))?.ask_wait(request).await };
        let fallback = || Some(self.workers().iter().find_map(Address::pid)?.process().executor().clone());
        time_limit::within(span, fallback, ask).await
    }

    /// Waits for a worker that is running. Gives `None` if none will ever be.
    async fn any_ready(&self) -> Option<Pid<M>> {
        if let Some(pid) = self.pick().running() {
            return Some(pid);
        }
        let mut waits: Vec<_> = self.workers().iter().map(|worker| Box::pin(worker.ready())).collect();
        poll_fn(|cx| {
            let mut found = None;
            waits.retain_mut(|wait| match wait.as_mut().poll(cx) {
                Poll::Ready(outcome) => {
                    found = found.take().or(outcome.ok());
                    false
                }
                Poll::Pending => true,
            });
            if found.is_some() || waits.is_empty() { Poll::Ready(found) } else { Poll::Pending }
        })
        .await
    }
}

impl<M> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for Pool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("routing", &self.0.routing).field("workers", &self.0.addresses).finish()
    }
}
