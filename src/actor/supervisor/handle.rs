//! Giving orders to a running supervisor.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use super::{Child, ChildError, Spec, StartError};
use crate::JoinError;
use crate::actor::id::unique;
use crate::actor::{Address, AnyPid, AskError, Exit, Reply};
use crate::kernel::ext;
use crate::platform::per_thread;

pub(super) type Done = Reply<Result<(), ChildError>>;

per_thread! {
    /// The children that are on their way to a supervisor on this thread. A `Command` can cross threads, and they cannot.
    static IN_TRANSIT: RefCell<BTreeMap<u64, Spec>> = RefCell::new(BTreeMap::new());
}

/// The key of a child in `IN_TRANSIT`.
struct Ticket(u64);

impl Ticket {
    fn new(spec: Spec) -> Self {
        let key = unique();
        _ = IN_TRANSIT.try_with(|specs| specs.borrow_mut().insert(key, spec));
        Self(key)
    }

    fn redeem(&self) -> Option<Spec> {
        IN_TRANSIT.try_with(|specs| specs.borrow_mut().remove(&self.0)).ok()?
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.redeem();
    }
}

/// What a supervisor receives. Only a [`SupervisorHandle`] makes one.
pub struct Command(pub(super) Request);

pub(super) enum Request {
    Add(Box<dyn FnOnce() -> Result<Spec, ChildError> + Send>, Done),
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
        first: u64,
        place: u64,
        reason: Exit,
    },
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").finish_non_exhaustive()
    }
}

/// Gives orders to a supervisor, from any thread. Dropping it stops nothing.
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
    /// If the name is in use, or the child fails to start. A `Child` cannot cross threads, so on any but the supervisor's this
    /// gives [`ChildError::OtherThread`]: use [`add_with`](Self::add_with) there.
    pub fn add<M>(&self, child: Child<M>) -> impl Future<Output = Result<(), ChildError>> + use<M> {
        let is_elsewhere =
            self.pid().is_some_and(|supervisor| !supervisor.process().executor().is_here() && supervisor.is_alive());
        let added = (!is_elsewhere).then(|| {
            let ticket = Ticket::new(child.into_spec());
            self.order(move |done| Request::Add(Box::new(move || ticket.redeem().ok_or(ChildError::OtherThread)), done))
        });
        async { added.ok_or(ChildError::OtherThread)?.await }
    }

    /// As [`add`](Self::add), from any thread. The supervisor calls `make` on its own, and this gives the child's address.
    ///
    /// # Errors
    /// If the name is in use, `make` panics, or the child fails to start.
    pub fn add_with<M: Send + 'static, F: FnOnce() -> Child<M> + Send + 'static>(
        &self,
        make: F,
    ) -> impl Future<Output = Result<Address<M>, ChildError>> + use<M, F> {
        let (give_address, address) = std::sync::mpsc::channel();
        let make_spec = move || {
            let child = make_child(make)?;
            _ = give_address.send(child.address());
            Ok(child.into_spec())
        };
        let added = self.order(|done| Request::Add(Box::new(make_spec), done));
        async move { added.await.map(|()| address.try_recv().expect("a child that was added has been made")) }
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
        shut_down(self.pid())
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

/// Signals `supervisor` now, and gives the reason with which it ends.
pub(super) fn shut_down(supervisor: Option<AnyPid>) -> impl Future<Output = Exit> {
    let exited = supervisor.map(|supervisor| {
        supervisor.signal(&supervisor, Exit::Shutdown);
        supervisor.exited()
    });
    async {
        let Some(exited) = exited else { return Exit::NoActor };
        exited.await
    }
}

/// Calls a user's `make`. Its panic fails that one start, and not the supervisor.
pub(super) fn make_child<M>(make: impl FnOnce() -> Child<M>) -> Result<Child<M>, ChildError> {
    ext::catch_failure(make).map_err(|error| {
        let message =
            if let JoinError::Panicked(panic) = &error { panic.message().to_owned() } else { error.to_string() };
        ChildError::Start(StartError { child: "a new child".into(), reason: Exit::Panicked(message) })
    })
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
