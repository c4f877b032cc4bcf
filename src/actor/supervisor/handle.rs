//! Giving orders to a running supervisor.

use std::fmt;

use super::{Address, Child, Spec};
use crate::actor::{AnyPid, AskError, Exit, Reply};

type Done = Reply<Result<(), ChildError>>;

/// What a supervisor receives. Only a [`SupervisorHandle`] makes one.
pub struct Command(pub(super) Request);

pub(super) enum Request {
    Add(Spec, Done),
    Terminate(String, Done),
    Restart(String, Done),
    Delete(String, Done),
    List(Reply<Vec<(String, ChildStatus)>>),
    /// The back-off of the restart with this number is over, and this is its first child.
    Resume {
        restart: u64,
        first: u64,
    },
    /// A child of that restart failed to start.
    Retry {
        restart: u64,
        place: u64,
        reason: Exit,
    },
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").finish_non_exhaustive()
    }
}

/// Gives orders to a supervisor, from its own thread. Dropping it stops nothing.
///
/// An order takes effect when it is called, and its future gives the outcome.
///
/// ```
/// # use fiberize::actor::{self, *};
/// # fiberize::block_on(async {
/// let nested = Supervisor::new(Strategy::OneForOne).into_child("workers");
/// let workers = nested.handle();
/// let root = Supervisor::new(Strategy::OneForAll).child(nested).start().await.unwrap();
///
/// workers.add(Child::new("idle", async |_: Mailbox<()>| std::future::pending::<()>().await)).await.unwrap();
/// workers.terminate("idle").await.unwrap();
/// assert_eq!(workers.children().await.unwrap(), [("idle".to_owned(), ChildStatus::Stopped)]);
/// assert_eq!(root.shutdown().await, Exit::Shutdown);
/// # });
/// ```
///
/// Each order fails with [`ChildError::Unreachable`] if the supervisor is not running.
#[derive(Debug, Clone)]
pub struct SupervisorHandle(Address<Command>);

impl Child<Command> {
    /// A handle to a [nested supervisor](super::Supervisor::into_child), which survives its restarts.
    pub fn handle(&self) -> SupervisorHandle {
        SupervisorHandle(self.address())
    }
}

impl SupervisorHandle {
    /// The supervisor's latest actor, to link or monitor. `None` before its first start.
    pub fn pid(&self) -> Option<AnyPid> {
        self.0.pid().map(AnyPid::from)
    }

    /// Adds a child after the others, and starts it. One that fails to start is not kept.
    ///
    /// # Errors
    /// If the name is in use, or the child fails to start.
    pub fn add<M>(&self, child: Child<M>) -> impl Future<Output = Result<(), ChildError>> + use<M> {
        self.order(|done| Request::Add(child.into_spec(), done))
    }

    /// Stops a child, or calls off its restart. Unless it is temporary, it stays listed, and a later restart of
    /// its whole group includes it.
    ///
    /// # Errors
    /// If there is no such child.
    pub fn terminate(&self, name: &str) -> impl Future<Output = Result<(), ChildError>> + use<> {
        self.order_by_name(Request::Terminate, name)
    }

    /// Starts a child that is stopped.
    ///
    /// # Errors
    /// If there is no such child, it is not stopped, or it fails to start.
    pub fn restart(&self, name: &str) -> impl Future<Output = Result<(), ChildError>> + use<> {
        self.order_by_name(Request::Restart, name)
    }

    /// Forgets a child that is stopped.
    ///
    /// # Errors
    /// If there is no such child, or it is not stopped.
    pub fn delete(&self, name: &str) -> impl Future<Output = Result<(), ChildError>> + use<> {
        self.order_by_name(Request::Delete, name)
    }

    /// The children's names and states, in order of starting.
    ///
    /// # Errors
    /// If the supervisor is not running.
    pub fn children(&self) -> impl Future<Output = Result<Vec<(String, ChildStatus)>, AskError>> + use<> {
        self.0.ask(list as fn(_) -> _)
    }

    /// Stops the children in reverse order, and then the supervisor. It gives the reason with which that ended.
    pub fn shutdown(&self) -> impl Future<Output = Exit> + use<> {
        let exited = self.pid().map(|supervisor| {
            supervisor.signal(&supervisor, Exit::Shutdown);
            supervisor.exited()
        });
        async {
            let Some(exited) = exited else { return Exit::NoActor };
            exited.await
        }
    }

    fn order_by_name(
        &self,
        order: fn(String, Done) -> Request,
        name: &str,
    ) -> impl Future<Output = Result<(), ChildError>> + use<> {
        let name = name.to_owned();
        self.order(move |done| order(name, done))
    }

    fn order<F: FnOnce(Done) -> Request>(&self, order: F) -> impl Future<Output = Result<(), ChildError>> + use<F> {
        let answer = self.0.ask(|done| Command(order(done)));
        async { answer.await.map_err(ChildError::Unreachable)? }
    }
}

fn list(reply: Reply<Vec<(String, ChildStatus)>>) -> Command {
    Command(Request::List(reply))
}

/// The state of a supervisor's child.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChildStatus {
    /// As this actor.
    Running(AnyPid),
    /// The child will be started again after the back-off.
    Restarting,
    /// The child is listed, and not running.
    Stopped,
}

/// A child failed to start.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StartError {
    /// The child's name.
    pub child: String,
    /// Why it ended.
    pub reason: Exit,
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} failed to start ({})", self.child, self.reason)
    }
}

impl std::error::Error for StartError {}

/// Why a supervisor refused a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChildError {
    /// The supervisor has no child of that name.
    NotFound,
    /// The child of that name is running, as this actor.
    Running(AnyPid),
    /// The child of that name is about to be restarted.
    Restarting,
    /// A child of that name is listed, though stopped.
    AlreadyPresent,
    /// The child failed to start.
    Start(StartError),
    /// The supervisor gave no answer.
    Unreachable(AskError),
}

impl fmt::Display for ChildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound => f.write_str("the supervisor has no child of that name"),
            Self::Running(actor) => write!(f, "the child of that name is running, as {actor}; terminate it first"),
            Self::Restarting => f.write_str("the child of that name is about to be restarted; terminate it first"),
            Self::AlreadyPresent => f.write_str("a stopped child has that name; restart or delete it"),
            Self::Start(error) => error.fmt(f),
            Self::Unreachable(error) => write!(f, "the supervisor gave no answer: {error}"),
        }
    }
}

impl std::error::Error for ChildError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Start(error) => Some(error),
            Self::Unreachable(error) => Some(error),
            _ => None,
        }
    }
}
