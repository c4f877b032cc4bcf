//! Why an actor ends, and waiting for that.

use std::error::Error;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::AnyPid;
use super::id::unique;
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::platform::unwind::Contained;

/// Why an actor ended. Any type that is an `Error` converts to it, so `?` works in a body that returns `Result<(), Exit>`.
/// A boxed error or a text needs [`Exit::failed`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// The actor's work is done. Only a [`Link::AnyExit`](super::Link::AnyExit) passes this on.
    Normal,
    /// The actor was asked to stop, or is a supervisor that has given up.
    Shutdown,
    /// A shutdown with a reason: Erlang's `{shutdown, Reason}`.
    Stopped(String),
    /// By [`AnyPid::kill`], by a cancel of its fiber, or by the drop of its executor.
    Killed,
    /// The actor panicked with this message.
    Panicked(String),
    /// The actor returned an error, of which this is the text.
    Error(String),
    /// The actor had already ended when it was linked, monitored or asked.
    NoActor,
    /// The actor's node cannot be reached.
    NoConnection,
    /// As `Error`, and it keeps the error itself, for [`downcast_ref`](Self::downcast_ref). [`Exit::failed`] makes one.
    /// Another node gets it as an `Error`.
    Failed(Cause),
    /// Returned by a supervised child before it has started, this declines to start, as Erlang's `ignore` does. Its
    /// supervisor goes on without it. Everything else sees `Normal`.
    Ignore,
}

impl Exit {
    /// A failure that keeps `error`. `?` keeps only the text, since it takes errors that cannot cross threads.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// # use std::num::ParseIntError;
    /// # fiberize::block_on(async {
    /// let parser = actor::spawn(async |_: Mailbox<()>| "x".parse::<u8>().map(drop).map_err(Exit::failed)).await;
    /// assert!(parser.exited().await.downcast_ref::<ParseIntError>().is_some());
    /// # });
    /// ```
    pub fn failed(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        let error = Contained::new(error.into());
        Self::Failed(Cause(Arc::new((error.to_string(), AssertUnwindSafe(error)))))
    }

    /// The error that [`failed`](Self::failed) was given, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        if let Self::Failed(cause) = self { cause.error().downcast_ref() } else { None }
    }

    /// Whether it is no failure.
    pub(super) fn is_orderly(&self) -> bool {
        matches!(self, Self::Normal | Self::Shutdown | Self::Stopped(_) | Self::Ignore)
    }
}

/// The error in an [`Exit::Failed`]. Two are equal if their texts are.
#[derive(Clone)]
pub struct Cause(Arc<(String, AssertUnwindSafe<Contained<BoxedError>>)>);

type BoxedError = Box<dyn Error + Send + Sync>;

impl Cause {
    /// The error, for its `source` or for a downcast.
    pub fn error(&self) -> &(dyn Error + Send + Sync + 'static) {
        &***self.0.1
    }

    /// The text is kept, so that comparing or printing a reason runs no user code.
    fn text(&self) -> &str {
        &self.0.0
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Cause {}

impl Hash for Cause {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text().hash(state);
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl<E: Error> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Error(error.to_string())
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal => f.write_str("normal"),
            Self::Shutdown => f.write_str("shutdown"),
            Self::Stopped(reason) => write!(f, "stopped: {reason}"),
            Self::Killed => f.write_str("killed"),
            Self::Panicked(message) => write!(f, "panicked: {message}"),
            Self::Error(error) => write!(f, "error: {error}"),
            Self::NoActor => f.write_str("no such actor"),
            Self::NoConnection => f.write_str("no connection"),
            Self::Failed(cause) => write!(f, "error: {cause}"),
            Self::Ignore => f.write_str("declined to start"),
        }
    }
}

/// What an actor's body may return: `()`, `!`, [`Exit`], or `Result<(), Exit>`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "an actor's body cannot return `{Self}`",
    note = "return `()`, `Exit` or `Result<(), Exit>`; give other results in a message or a reply"
)]
pub trait IntoExit: sealed::Reason {}

impl IntoExit for () {}
impl IntoExit for sealed::Never {}
impl IntoExit for Exit {}
impl IntoExit for Result<(), Exit> {}

pub(super) mod sealed {
    use super::Exit;

    /// `!`, which stable Rust can name only so.
    pub(super) type Never = <fn() -> ! as Function>::Output;

    pub trait Function {
        type Output;
    }

    impl<T> Function for fn() -> T {
        type Output = T;
    }

    /// Code that is generic over `IntoExit` sees `reason`, but cannot make this to call it with.
    #[derive(Debug)]
    pub struct Key(pub(in crate::actor) ());

    pub trait Reason {
        /// Whether this type can hold what `serve` gives.
        const MAY_BE_SERVED: bool = false;

        fn reason(self, _: Key) -> Exit;
    }

    impl Reason for () {
        #[inline]
        fn reason(self, _: Key) -> Exit {
            Exit::Normal
        }
    }

    impl Reason for Never {
        fn reason(self, _: Key) -> Exit {
            self
        }
    }

    impl Reason for Exit {
        const MAY_BE_SERVED: bool = true;

        fn reason(self, _: Key) -> Exit {
            self
        }
    }

    impl Reason for Result<(), Exit> {
        const MAY_BE_SERVED: bool = true;

        fn reason(self, _: Key) -> Exit {
            self.err().unwrap_or(Exit::Normal)
        }
    }
}

/// The future of [`AnyPid::exited`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Exited {
    actor: AnyPid,
    key: u64,
    sees_failure: bool,
    coop: Coop,
}

impl Exited {
    pub(super) fn new(actor: &AnyPid, sees_failure: bool) -> Self {
        let this = Self { actor: actor.clone(), key: unique(), sees_failure, coop: Coop::default() };
        // From now on, and not only from its first poll, it keeps a failure from `on_failure`.
        _ = actor.process().poll_exit(this.key, sees_failure, std::task::Waker::noop());
        this
    }
}

impl Future for Exited {
    type Output = Exit;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Exit> {
        let Self { actor, coop, .. } = &mut *self;
        ready!(coop.poll_charge_wait(Call::Exited, cx.waker(), || actor.process().is_dead()));
        Coop::noting_wait(Call::Exited, self.actor.process().poll_exit(self.key, self.sees_failure, cx.waker()))
    }
}

impl Drop for Exited {
    fn drop(&mut self) {
        self.actor.process().remove_exit_waiter(self.key);
    }
}
