//! Blocking code on a stack of its own, which a plain function call can suspend. It needs the feature `stackful`, and
//! is not on wasm.
//!
//! It suits code that cannot be made `async`, such as another crate's, if that takes a callback or a reader from which
//! to call [`checkpoint`]. Such code runs at nearly its full speed.
//!
//! ```
//! use fiberize::{block_on, stackful};
//!
//! let sorted = block_on(stackful::run(|| {
//!     let mut words = vec!["fiber", "deadline", "slice"];
//!     words.sort_by(|a, b| {
//!         stackful::checkpoint();
//!         a.cmp(b)
//!     });
//!     words
//! }));
//! assert_eq!(sorted, ["deadline", "fiber", "slice"]);
//! ```
//!
//! Other fibers run on the same thread while the code is suspended. So it must not hold a lock that they need, such as
//! that of `stdout`, or a borrow of a thread-local `RefCell`, across a checkpoint.
//!
//! # Cancelling
//! Dropping the future of [`run`] unwinds the stack from where it is suspended, as a panic would but with no message.
//! That is one step, of about a microsecond for each call in progress. It poisons the locks that the code holds. Code
//! that catches panics should pass on those that are not its own, or it runs on until a later checkpoint, which
//! unwinds again. Unwinding through an `extern "C"` function aborts the process, so put no checkpoint in a callback
//! from C if the job may be cancelled.
//!
//! Under `panic = "abort"` nothing can unwind, so a cancel leaks the stack and all that it owns. Have the code return
//! early on a flag there. A job that is dropped once its thread is seen to be exiting is leaked too.
//!
//! # Thread-locals
//! Do not put a checkpoint inside the `with` of a thread-local, or the `set` of a scoped one, such as `scoped-tls` has.
//! Those assume that nothing else runs on the thread until they return, which no coroutine with a stack can promise, and
//! a reference that they gave out could then outlive its value. That is undefined behaviour, and the compiler cannot catch it.

mod checkpointed;
mod job;
mod stacks;

use std::fmt;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

pub use checkpointed::Checkpointed;
use job::Job;

use crate::kernel::ext::Coop;
use crate::kernel::{Call, OwnStack};

/// What the main thread has on Linux and macOS.
const DEFAULT_STACK_SIZE: usize = 8 << 20;

/// Runs `code` on a stack of its own, as part of the calling fiber, and gives its result.
///
/// The closure must own what it uses: a future can be forgotten, and its stack may then still hold a `thread::scope`.
/// It need not be `Send`. On another executor it runs too, and is not preempted. [The module](self) has an example.
///
/// # Panics
/// With the closure's panic, or if the system has no address space left for the stack.
pub fn run<T: 'static>(code: impl FnOnce() -> T + 'static) -> Run<T> {
    Run { state: State::New(Box::new(code)), stack_size: DEFAULT_STACK_SIZE, coop: Coop::default() }
}

/// The future of [`run`].
#[must_use = "futures do nothing unless awaited"]
pub struct Run<T: 'static> {
    state: State<T>,
    stack_size: usize,
    coop: Coop,
}

enum State<T: 'static> {
    New(Box<dyn FnOnce() -> T>),
    Suspended(Job<T>),
    Finished,
}

impl<T> Run<T> {
    /// Sets the size of the stack in bytes. The default is 8 MiB. Only the pages that the code touches take memory.
    /// Overflowing the stack kills the process with a segmentation fault.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = bytes;
        self
    }
}

impl<T> Unpin for Run<T> {}

impl<T> Future for Run<T> {
    type Output = T;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        ready!(self.coop.poll_proceed(Call::Run, cx.waker()));
        let job = match std::mem::replace(&mut self.state, State::Finished) {
            State::New(code) => Job::new(code, self.stack_size),
            State::Suspended(job) => job,
            State::Finished => panic!("a `stackful::run` was polled after it had finished"),
        };
        match job.resume(cx.waker()) {
            Ok(output) => Poll::Ready(output),
            Err(suspended) => {
                self.state = State::Suspended(suspended);
                Poll::Pending
            }
        }
    }
}

impl<T> fmt::Debug for Run<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("stack_size", &self.stack_size).finish_non_exhaustive()
    }
}

/// Spends a reduction, and suspends the code under [`run`] if the fiber's turn is over.
///
/// Anywhere else it does nothing, so a function that calls it can still be used as a plain one. Nor does it suspend
/// inside [`host::with`](crate::host::with), [`host::lend`](crate::host::lend), a nested executor's slice, a future
/// given to [`wait`], or a destructor that a panic runs.
#[inline(always)]
#[track_caller]
pub fn checkpoint() {
    if OwnStack::is_entered() && !Coop::try_spend() {
        checkpoint_by_the_clock();
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn checkpoint_by_the_clock() {
    if let Some(job) = job::suspendable()
        && !std::thread::panicking()
    {
        let site = Location::caller();
        let mut coop = Coop::default();
        job.block_on(|cx| coop.poll_proceed_at(Call::Checkpoint, site, cx.waker()));
    }
}

/// Waits for a future from the code under [`run`], and gives its result. Other fibers run meanwhile.
///
/// ```
/// use fiberize::{block_on, stackful, time::sleep};
/// use std::time::Duration;
///
/// block_on(stackful::run(|| stackful::wait(sleep(Duration::from_millis(1)))));
/// ```
///
/// # Panics
/// Anywhere but under `run`, and inside `host::with`, `host::lend` or the poll of a future. In a destructor that a panic
/// or a cancel runs, it panics if the future is not ready, which aborts the process.
#[track_caller]
pub fn wait<F: IntoFuture>(future: F) -> F::Output {
    let job = job::suspendable().expect(
        "`stackful::wait` was called where the code cannot be suspended; call it under `stackful::run`, and outside \
         `host::with`, `host::lend` and any future",
    );
    let mut future = pin!(future.into_future());
    job.block_on(|cx| future.as_mut().poll(cx))
}
