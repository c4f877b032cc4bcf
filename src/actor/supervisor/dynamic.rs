//! A supervisor for many like children: its plan, and its handle. `keeper` has its loop.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use super::handle::{Done, shut_down};
use super::{Child, ChildError, ExitHook, Limits, StartError, keeper, start_root};
use crate::actor::{Address, AnyPid, AskError, Exit, Info, Reply};

/// The plan for a supervisor of many like children, such as one for each connection. It makes each from an argument of type
/// `A`, and each receives `M`.
///
/// The children have no order. They start, restart and stop side by side, so a slow one holds up no other, and a shutdown
/// takes one [limit](Child::shutdown_limit) however many there are.
///
/// ```
/// use fiberize::actor::{Child, DynamicSupervisor, Event, Mailbox, Reply};
///
/// fiberize::block_on(async {
///     let sessions = DynamicSupervisor::new(|user: String| {
///         Child::once("session", async move |mut mailbox: Mailbox<Reply<String>>| {
///             while let Event::Message(reply) = mailbox.recv().await {
///                 reply.send(format!("hello, {user}"));
///             }
///         })
///     });
///     let sessions = sessions.max_children(10_000).start().await.unwrap();
///     let session = sessions.start_child("guest".into()).await.unwrap().expect("it does not decline");
///     assert_eq!(session.ask(|reply| reply).await.unwrap(), "hello, guest");
///     sessions.shutdown().await;
/// });
/// ```
///
/// Each child is restarted alone, as its [policy](Child::restart_policy) says, and is forgotten when it ends for good. Signals
/// and a kill act as they do on a [`Supervisor`](super::Supervisor).
#[must_use = "a plan starts nothing until `start` is awaited"]
pub struct DynamicSupervisor<A, M> {
    pub(super) make: Rc<dyn Fn(A) -> Child<M>>,
    pub(super) limits: Limits,
    pub(super) max_children: usize,
    pub(super) on_exit: Option<ExitHook>,
}

impl<A: 'static, M: 'static> DynamicSupervisor<A, M> {
    /// A supervisor that calls `make` for each new child. It allows 3 restarts in 5 seconds, and restarts at once.
    pub fn new(make: impl Fn(A) -> Child<M> + 'static) -> Self {
        Self { make: Rc::new(make), limits: Limits::default(), max_children: usize::MAX, on_exit: None }
    }

    /// As [`Supervisor::intensity`](super::Supervisor::intensity). It counts the restarts of all the children together.
    pub fn intensity(mut self, restarts: usize, period: Duration) -> Self {
        self.limits.intensity = (restarts, period);
        self
    }

    /// As [`Supervisor::backoff`](super::Supervisor::backoff).
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.limits.backoff = (first, longest);
        self
    }

    /// Has it refuse a new child while it has so many.
    pub fn max_children(self, most: usize) -> Self {
        Self { max_children: most, ..self }
    }

    /// As [`Supervisor::on_exit`](super::Supervisor::on_exit).
    pub fn on_exit(self, hook: impl Fn(&str, &Info) + 'static) -> Self {
        Self { on_exit: Some(Rc::new(hook)), ..self }
    }

    /// Starts the supervisor, with no children.
    ///
    /// # Errors
    /// If it is killed first.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn start(self) -> Result<DynamicHandle<A, M>, StartError> {
        let root = self.into_child("supervisor");
        let handle = root.handle();
        start_root(root, &Cell::new(None)).await.map(|()| handle)
    }

    /// Makes it a child of another supervisor, which waits as long as it takes to shut down. Each restart begins with no
    /// children.
    pub fn into_child(self, name: impl Into<String>) -> Child<DynamicCommand<A, M>> {
        Child::new(name, move |mailbox| keeper::supervise(self.clone(), mailbox)).shutdown_limit(Duration::MAX)
    }
}

impl<A, M> Clone for DynamicSupervisor<A, M> {
    fn clone(&self) -> Self {
        Self { make: self.make.clone(), on_exit: self.on_exit.clone(), ..*self }
    }
}

impl<A, M> fmt::Debug for DynamicSupervisor<A, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamicSupervisor").field("max_children", &self.max_children).finish_non_exhaustive()
    }
}

/// What a [`DynamicSupervisor`] receives. Only a [`DynamicHandle`] makes one.
pub struct DynamicCommand<A, M>(pub(super) Request<A, M>);

pub(super) type Started<M> = Reply<Result<Option<Address<M>>, ChildError>>;

pub(super) enum Request<A, M> {
    Start(A, Started<M>),
    Terminate(Address<M>, Done),
    List(Reply<Vec<Address<M>>>),
}

impl<A, M> fmt::Debug for DynamicCommand<A, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamicCommand").finish_non_exhaustive()
    }
}

/// Gives orders to a [`DynamicSupervisor`], from any thread if `A` and `M` are `Send`. Dropping it stops nothing.
///
/// An order takes effect when it is called, and its future gives the outcome. Each fails with [`ChildError::Unreachable`] if
/// the supervisor is not running.
pub struct DynamicHandle<A, M>(Address<DynamicCommand<A, M>>);

impl<A, M> Child<DynamicCommand<A, M>> {
    /// A handle to a [nested supervisor](DynamicSupervisor::into_child), which survives its restarts.
    pub fn handle(&self) -> DynamicHandle<A, M> {
        DynamicHandle(self.address())
    }
}

impl<A: 'static, M: 'static> DynamicHandle<A, M> {
    /// The supervisor's latest actor, to link or monitor. `None` before its first start.
    pub fn pid(&self) -> Option<AnyPid> {
        self.0.pid().map(AnyPid::from)
    }

    /// Makes a child of `argument`, and gives its address once it has started, or `None` if it has [declined](Exit::Ignore).
    ///
    /// # Errors
    /// If the supervisor has its `max_children`, or the child fails to start.
    pub fn start_child(&self, argument: A) -> impl Future<Output = Result<Option<Address<M>>, ChildError>> + use<A, M> {
        let answer = self.0.ask(|started| DynamicCommand(Request::Start(argument, started)));
        async { answer.await.map_err(ChildError::Unreachable)? }
    }

    /// Stops a child, or calls off its restart, and forgets it.
    ///
    /// # Errors
    /// If there is no such child.
    pub fn terminate(&self, child: &Address<M>) -> impl Future<Output = Result<(), ChildError>> + use<A, M> {
        let child = child.clone();
        let answer = self.0.ask(|done| DynamicCommand(Request::Terminate(child, done)));
        async { answer.await.map_err(ChildError::Unreachable)? }
    }

    /// The children, oldest first, with those that are starting or waiting for a restart.
    ///
    /// # Errors
    /// If the supervisor is not running.
    pub fn children(&self) -> impl Future<Output = Result<Vec<Address<M>>, AskError>> + use<A, M> {
        self.0.ask(|reply| DynamicCommand(Request::List(reply)))
    }

    /// Stops all the children at once, and then the supervisor. It gives the reason with which that ended.
    pub fn shutdown(&self) -> impl Future<Output = Exit> + use<A, M> {
        shut_down(self.pid())
    }
}

impl<A, M> Clone for DynamicHandle<A, M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A, M> fmt::Debug for DynamicHandle<A, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DynamicHandle").field(&self.0).finish()
    }
}
