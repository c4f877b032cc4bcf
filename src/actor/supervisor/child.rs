//! How a supervised actor is started.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::ward::Ward;
use crate::SendSpawner;
use crate::actor::address::Publisher;
use crate::actor::exit::sealed::Key;
use crate::actor::process::DEFAULT_STOP_LIMIT;
use crate::actor::{Address, AnyPid, Builder, Event, Exit, IntoExit, Link, Mailbox, Pid, Promise};
use crate::kernel::ext::{Handle, Placer};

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

impl Restart {
    /// Whether a child that has ended with `reason` is restarted.
    pub(super) fn applies_to(self, reason: &Exit) -> bool {
        match self {
            Self::Permanent => true,
            Self::Transient => !reason.is_orderly(),
            Self::Temporary => false,
        }
    }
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
        let (pid, started) = (self.start)((self.options)(options.name(self.name.clone())));
        // With a limit of zero its supervisor kills it outright, and any other stop has the usual time.
        if !self.shutdown.is_zero() {
            pid.process().set_stop_limit(self.shutdown);
        }
        (pid, started)
    }
}

/// The plan for a supervised actor, whose body is called afresh for each start.
///
/// It has started when its body first suspends or is preempted, or, under [`serve`](crate::actor::serve), when
/// [`Actor::started`](crate::actor::Actor::started) has returned. If it fails before that, it has failed to start.
/// If it returns [`Exit::Ignore`] before that, it has declined to start, which is no failure.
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

    /// A [temporary](Restart::Temporary) child, whose body can own what it is given, such as a connection. If it is started a
    /// second time, it declines.
    #[track_caller]
    pub fn once<R: IntoExit>(name: impl Into<String>, body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static) -> Self {
        let body = Cell::new(Some(body));
        let first_time = async move |mailbox| match body.take() {
            Some(body) => body(mailbox).await.reason(Key(())),
            None => Exit::Ignore,
        };
        Self::new(name, first_time).restart_policy(Restart::Temporary)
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
    /// killed. The [address](Self::address) leads to the actor itself. On another node, an orderly stop has 5 seconds at most.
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
        let (publisher, address) = Publisher::new();
        let deputy = async move |mut mailbox: Mailbox<()>| -> Result<(), Exit> {
            let me = mailbox.pid();
            me.process().set_starting(true);
            let actor = start().await.map_err(E::into)?;
            let _ward = Ward::new(&me, &actor);
            actor.process().set_stop_limit(me.process().stop_limit());
            mailbox.trap_exits(true);
            me.link(&actor, Link::AnyExit)?;
            publisher.publish(actor.clone());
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
        let (publisher, address) = Publisher::new();
        let publish = move |pid: Pid<M>| {
            let started = pid.started();
            publisher.publish(pid.clone());
            (pid.into(), started)
        };
        let (options, start) = (Rc::new(|options| options), Rc::new(move |options| start(options, &publish)));
        let spec = Spec { name, restart: Restart::default(), shutdown: DEFAULT_STOP_LIMIT, options, start };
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
