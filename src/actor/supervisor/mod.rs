//! Actors that start, stop and restart others.

mod child;
mod dynamic;
mod error;
mod handle;
mod history;
mod keeper;
mod running;
mod ward;

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use child::Spec;
pub use child::{Child, Restart};
pub use dynamic::{DynamicCommand, DynamicHandle, DynamicSupervisor};
pub use error::{ChildError, StartError};
pub use handle::{ChildStatus, Command, SupervisorHandle};
use history::Limits;

use super::{Builder, Info};

/// Which children restart when one must.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// Restarts only the child that ended.
    OneForOne,
    /// All of them.
    OneForAll,
    /// That one, and those added after it.
    RestForOne,
}

type ExitHook = Rc<dyn Fn(&str, &Info)>;

/// The plan for a supervisor. It starts its children in order, and stops them in reverse.
///
/// ```
/// use fiberize::actor::{Child, Event, Mailbox, Reply, Strategy, Supervisor};
///
/// fiberize::block_on(async {
///     let greeter = Child::new("greeter", async |mut mailbox: Mailbox<Reply<&str>>| {
///         while let Event::Message(reply) = mailbox.recv().await {
///             reply.send("hello");
///         }
///     });
///     let address = greeter.address();
///     let supervisor = Supervisor::new(Strategy::OneForOne).child(greeter).start().await.unwrap();
///     assert_eq!(address.ask(|reply| reply).await, Ok("hello"));
///     supervisor.shutdown().await;
/// });
/// ```
///
/// Any exit signal but a normal one makes it stop its children and end with that reason. If it is killed, so are they,
/// and nothing hears of its end until they have been cleaned up.
#[derive(Clone)]
#[must_use = "a plan starts nothing until `start` is awaited"]
pub struct Supervisor {
    strategy: Strategy,
    limits: Limits,
    on_exit: Option<ExitHook>,
    children: Vec<Spec>,
}

impl Supervisor {
    /// A supervisor with no children, which allows 3 restarts in 5 seconds, and restarts at once.
    pub fn new(strategy: Strategy) -> Self {
        Self { strategy, limits: Limits::default(), on_exit: None, children: Vec::new() }
    }

    /// Limits the restarts. After more than `restarts` within `period`, the supervisor stops its children and ends with
    /// [`Exit::Shutdown`](super::Exit::Shutdown). If nothing sees that, `on_failure` is told why.
    ///
    /// Only time for which the restarted child was up counts towards `period`, and not its back-off or its failed starts.
    pub fn intensity(mut self, restarts: usize, period: Duration) -> Self {
        self.limits.intensity = (restarts, period);
        self
    }

    /// Has the supervisor wait `first` before a restart, and twice as long for each recent one of the same child, or of the
    /// children that restart together, up to `longest`.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.limits.backoff = (first, longest);
        self
    }

    /// Called with a child's name whenever it has ended, to log its [reason](Info::exit) and the
    /// [mail that it left](Info::undelivered). A panic of the hook ends the supervisor.
    pub fn on_exit(self, hook: impl Fn(&str, &Info) + 'static) -> Self {
        Self { on_exit: Some(Rc::new(hook)), ..self }
    }

    /// Adds a child. One with the name of another fails to start.
    pub fn child<M>(mut self, child: Child<M>) -> Self {
        self.children.push(child.into_spec());
        self
    }

    /// Starts the supervisor, and waits until its children have started. Dropping the future kills them all.
    ///
    /// # Errors
    /// If a child fails to start. The earlier ones have then been stopped.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn start(self) -> Result<SupervisorHandle, StartError> {
        let failure = Rc::new(Cell::new(None));
        let noted = failure.clone();
        let root = Child::new("supervisor", move |mailbox| running::supervise(self.clone(), mailbox, noted.clone()));
        let handle = root.handle();
        start_root(root, &failure).await.map(|()| handle)
    }

    /// Makes it a child of another supervisor, which waits as long as it takes to shut down. Each restart begins with
    /// the children of this plan, and without any that were added later.
    ///
    /// [`SupervisorHandle`] has an example.
    pub fn into_child(self, name: impl Into<String>) -> Child<Command> {
        Child::new(name, move |mailbox| running::supervise(self.clone(), mailbox, Rc::default()))
            .shutdown_limit(Duration::MAX)
    }
}

/// Starts a supervisor that has none above it, and that leaves in `failure` why it could not start.
async fn start_root<M>(root: Child<M>, failure: &Cell<Option<StartError>>) -> Result<(), StartError> {
    let (pid, started) = root.into_spec().start(Builder::new());
    let guard = pid.guard();
    match (started.await, failure.take()) {
        (_, Some(error)) => Err(error),
        (Err(_), None) => Err(StartError { child: "supervisor".into(), reason: pid.exited().await }),
        (Ok(()), None) => {
            guard.detach();
            Ok(())
        }
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let children = self.children.iter().map(|child| &child.name).collect::<Vec<_>>();
        f.debug_struct("Supervisor")
            .field("strategy", &self.strategy)
            .field("children", &children)
            .finish_non_exhaustive()
    }
}
