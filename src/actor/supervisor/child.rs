//! How a supervised actor is started, and how it is reached.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::SendSpawner;
use crate::actor::{AnyPid, AskError, Builder, Event, Exit, IntoExit, Link, Mailbox, Pid, Promise, Reply, SendError};
use crate::kernel::ext::{Handle, Placer};
use crate::platform::Lock;

/// When a child is restarted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Restart {
    /// Always.
    #[default]
    Permanent,
    /// Unless its reason is [`Exit::Normal`], [`Exit::Shutdown`] or [`Exit::Stopped`].
    Transient,
    /// Never. It is forgotten when it ends.
    Temporary,
}

/// A child without its message type.
#[derive(Clone)]
pub(super) struct Spec {
    pub(super) name: String,
    pub(super) restart: Restart,
    pub(super) shutdown: Duration,
    options: Rc<dyn Fn(Builder) -> Builder>,
    start: Rc<dyn Fn(Builder) -> Starting>,
}

/// A new child, and the promise that it will have started.
type Starting = (AnyPid, Promise<()>);

impl Spec {
    pub(super) fn start(&self, options: Builder) -> Starting {
        (self.start)((self.options)(options.name(self.name.clone())))
    }
}

/// The plan for a supervised actor, whose body is called afresh for each start.
///
/// It has started when its body first suspends or is preempted, or, under [`serve`](crate::actor::serve), when
/// [`Actor::started`](crate::actor::Actor::started) has returned. If it fails before that, it has failed to start.
#[must_use = "a child starts only when it is given to a supervisor"]
pub struct Child<M> {
    spec: Spec,
    address: Address<M>,
}

impl<M: 'static> Child<M> {
    /// A permanent child on its supervisor's executor, which is given 5 seconds to shut down.
    #[track_caller]
    pub fn new<R: IntoExit>(name: impl Into<String>, body: impl AsyncFn(Mailbox<M>) -> R + 'static) -> Self {
        let body = Rc::new(body);
        let site = std::panic::Location::caller();
        Self::started_by(name.into(), move |mut options, publish| {
            let at = Handle::current("a supervisor was started", "await `start` in one");
            let spawn_options = options.spawn_options().at(site);
            let body = body.clone();
            let unstarted = options.prepare(at.remote(), &spawn_options);
            let starting = publish(unstarted.pid().clone());
            unstarted.start(&at, spawn_options, async move |mailbox| body(mailbox).await);
            starting
        })
    }

    /// As [`new`](Self::new), on another executor.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use fiberize::cores::Cores;
    /// # fiberize::block_on(async {
    /// let cores = Cores::new().unwrap();
    /// let child = Child::via("echo", &cores.spawner(), async |mut mailbox: Mailbox<Reply<()>>| {
    ///     while let Event::Message(reply) = mailbox.recv().await {
    ///         reply.send(());
    ///     }
    /// });
    /// let address = child.address();
    /// let supervisor = Supervisor::new(Strategy::OneForOne).child(child).start().await.unwrap();
    /// assert_eq!(address.ask(|reply| reply).await, Ok(()));
    /// supervisor.shutdown().await;
    /// # });
    /// ```
    #[track_caller]
    pub fn via<R: IntoExit>(
        name: impl Into<String>,
        at: &SendSpawner,
        body: impl AsyncFn(Mailbox<M>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        M: Send,
    {
        let body = Arc::new(body);
        let at = at.clone();
        let site = std::panic::Location::caller();
        Self::started_by(name.into(), move |mut options, publish| {
            let spawn_options = options.spawn_options().at(site);
            let body = body.clone();
            let unstarted = options.prepare(at.choose(), &spawn_options);
            let starting = publish(unstarted.pid().clone());
            unstarted.start_remotely(spawn_options, async move |mailbox| body(mailbox).await);
            starting
        })
    }

    /// As [`new`](Self::new), for an actor that `start` brings about elsewhere, usually on another node.
    ///
    /// What the supervisor sees is a local deputy, which passes signals on, ends as the actor does, and kills it if it is
    /// killed. The [address](Self::address) leads to the actor itself.
    ///
    /// ```
    /// # #[cfg(feature = "node")]
    /// # fn plan(node: fiberize::node::Node) -> fiberize::actor::Child<u64> {
    /// # use fiberize::actor::Child;
    /// Child::remote("counter", async move || node.connect("worker").await?.spawn("counter", 0_u64).await)
    /// # }
    /// ```
    ///
    /// `examples/cluster.rs` runs one.
    #[track_caller]
    pub fn remote<E: Into<Exit>>(
        name: impl Into<String>,
        start: impl AsyncFn() -> Result<Pid<M>, E> + 'static,
    ) -> Self {
        let address = Address(Arc::new(Lock::new(None)));
        let published = address.clone();
        let deputy = async move |mut mailbox: Mailbox<()>| -> Result<(), Exit> {
            let me = mailbox.pid();
            me.process().set_starting(true);
            let actor = start().await.map_err(E::into)?;
            let _guard = actor.guard();
            mailbox.trap_exits(true);
            me.link(&actor, Link::AnyExit)?;
            let _earlier = published.0.lock().replace(actor.clone());
            me.process().set_starting(false);
            loop {
                match mailbox.recv().await {
                    Event::Exit(signal) if signal.from == actor => return Err(actor.exited().await),
                    Event::Exit(signal) => me.signal(&actor, signal.reason),
                    _ => {}
                }
            }
        };
        Self { spec: Child::new(name, deputy).spec, address }
    }

    fn started_by(name: String, start: impl Fn(Builder, &dyn Fn(Pid<M>) -> Starting) -> Starting + 'static) -> Self {
        let address = Address(Arc::new(Lock::new(None)));
        let published = address.clone();
        let publish = move |pid: Pid<M>| {
            let _earlier = published.0.lock().replace(pid.clone());
            let started = pid.started();
            (pid.into(), started)
        };
        let (options, start) = (Rc::new(|options| options), Rc::new(move |options| start(options, &publish)));
        let spec = Spec { name, restart: Restart::default(), shutdown: Duration::from_secs(5), options, start };
        Self { spec, address }
    }
}

impl<M> Child<M> {
    /// Sets when it is restarted.
    pub fn restart_policy(mut self, restart: Restart) -> Self {
        self.spec.restart = restart;
        self
    }

    /// How long it has, after a signal of [`Exit::Shutdown`], before it is killed. With zero, it is killed outright.
    pub fn shutdown_limit(mut self, limit: Duration) -> Self {
        self.spec.shutdown = limit;
        self
    }

    /// Adjusts the options of each start, for a capacity or a priority.
    pub fn options(mut self, adjust: impl Fn(Builder) -> Builder + 'static) -> Self {
        self.spec.options = Rc::new(adjust);
        self
    }

    /// An address that survives restarts.
    pub fn address(&self) -> Address<M> {
        self.address.clone()
    }

    pub(super) fn into_spec(self) -> Spec {
        self.spec
    }
}

impl<M> fmt::Debug for Child<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child")
            .field("name", &self.spec.name)
            .field("restart", &self.spec.restart)
            .finish_non_exhaustive()
    }
}

/// Reaches whichever actor is the latest start of a [`Child`]. It is `Send` when `M` is.
///
/// Mail does not carry over a restart, and between one actor's end and the next's start it is refused.
pub struct Address<M>(Arc<Lock<Option<Pid<M>>>>);

impl<M: 'static> Address<M> {
    /// The latest actor, which may have ended. `None` before the first start.
    pub fn pid(&self) -> Option<Pid<M>> {
        self.0.lock().clone()
    }

    /// As [`Pid::send`].
    ///
    /// # Errors
    /// With the message, if the child is not running or its mailbox is full.
    pub fn send(&self, message: M) -> Result<(), SendError<M>> {
        match self.pid() {
            Some(pid) => pid.send(message),
            None => Err(SendError::Dead(message)),
        }
    }

    /// As [`Pid::ask`]: it takes effect when called, and dropping the future takes nothing back.
    ///
    /// # Errors
    /// As the promise would give.
    pub fn ask<R: 'static, F: FnOnce(Reply<R>) -> M>(
        &self,
        request: F,
    ) -> impl Future<Output = Result<R, AskError>> + use<M, R, F> {
        let promise = self.pid().map(|pid| pid.ask(request));
        async { promise.ok_or(AskError::Dead(Exit::NoActor))?.await }
    }

    /// As [`Pid::send_wait`], to the latest actor. It waits for room, and not for a restart.
    ///
    /// # Errors
    /// As `Pid::send_wait`. Before the first start and between two starts, the child counts as dead.
    pub async fn send_wait(&self, message: M) -> Result<(), SendError<M>> {
        match self.pid() {
            Some(pid) => pid.send_wait(message).await,
            None => Err(SendError::Dead(message)),
        }
    }

    /// As [`Pid::ask_wait`], of the latest actor. It waits for room, and not for a restart.
    ///
    /// # Errors
    /// As `Pid::ask_wait`. Before the first start and between two starts, the child counts as dead.
    pub async fn ask_wait<R: 'static>(&self, request: impl FnOnce(Reply<R>) -> M) -> Result<R, AskError> {
        self.pid().ok_or(AskError::Dead(Exit::NoActor))?.ask_wait(request).await
    }
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for Address<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").field(&*self.0.lock()).finish()
    }
}
