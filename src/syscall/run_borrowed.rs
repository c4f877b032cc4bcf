use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::kernel::ext::Coop;
use crate::kernel::{Borrowing, Syscall, dispatch};

/// As [`run`](crate::run), for a child that may borrow anything, `&mut self` included. The price is that calls nest
/// on the native stack, so depth is limited, and a resume passes through every level. At thousands of levels that
/// is slow, and a slice can overrun by three times as long as it takes. [`#[fiber]`](macro@crate::fiber) has neither cost.
///
/// Dropping the future drops
/// the child.
///
/// ```
/// use fiberize::{block_on, run_borrowed};
///
/// async fn count_down(n: u32, log: &mut Vec<u32>) {
///     if n > 0 {
///         log.push(n);
///         run_borrowed(count_down(n - 1, log)).await;
///     }
/// }
///
/// let mut log = Vec::new();
/// block_on(count_down(3, &mut log));
/// assert_eq!(log, [3, 2, 1]);
/// ```
///
/// # Panics
/// With the child's panic, or when the calls in progress pass the
/// [stack limit](crate::ExecutorBuilder::stack_limit). [`try_run_borrowed`] returns that as an error.
#[inline]
pub fn run_borrowed<F: Future>(child: F) -> RunBorrowed<F> {
    RunBorrowed { child: Box::pin(child), coop: Coop::default(), has_started: false }
}

/// As [`run_borrowed`], for recursion as deep as untrusted input makes it.
///
/// ```
/// use fiberize::{TooDeep, block_on, try_run_borrowed};
///
/// async fn nesting(text: &str) -> Result<usize, TooDeep> {
///     let Some(inner) = text.strip_prefix('(') else { return Ok(0) };
///     Ok(try_run_borrowed(nesting(inner)).await?? + 1)
/// }
///
/// assert_eq!(block_on(nesting("(((")), Ok(3));
/// assert!(block_on(nesting(&"(".repeat(1_000_000))).is_err());
/// ```
///
/// # Errors
/// [`TooDeep`] when the calls in progress pass the stack limit. The child has then not been polled.
///
/// # Panics
/// With the child's panic.
pub fn try_run_borrowed<F: Future>(child: F) -> impl Future<Output = Result<F::Output, TooDeep>> {
    let mut call = run_borrowed(child);
    poll_fn(move |cx| call.try_poll(cx))
}

/// The future of [`run_borrowed`].
#[must_use = "futures do nothing unless awaited"]
pub struct RunBorrowed<F> {
    /// The child. It is not in the pool, whose blocks cannot change threads.
    child: Pin<Box<F>>,
    coop: Coop,
    has_started: bool,
}

impl<F: Future> RunBorrowed<F> {
    #[inline]
    #[track_caller]
    fn try_poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<F::Output, TooDeep>> {
        let (_borrowing, limit) = Borrowing::begin();
        let mut fits = false;
        ready!(dispatch(Syscall::Run { limit, fits: &mut fits }, &mut self.coop, cx.waker()).then(|| ()));
        if self.has_started && limit.is_used_deeply() {
            Coop::note_deep_resume();
        }
        self.has_started |= fits;
        if self.has_started { self.child.as_mut().poll(cx).map(Ok) } else { Poll::Ready(Err(TooDeep(()))) }
    }
}

impl<F: Future> Future for RunBorrowed<F> {
    type Output = F::Output;

    #[inline]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.try_poll(cx).map(|result| result.unwrap_or_else(|too_deep| panic!("{too_deep}")))
    }
}

impl<F> fmt::Debug for RunBorrowed<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunBorrowed").finish_non_exhaustive()
    }
}

/// Nested [`run_borrowed`] calls have used all the native stack that they may.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TooDeep(());

impl fmt::Display for TooDeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "`run_borrowed` calls are nested too deeply for the native stack; \
             recurse through `#[fiber]`, `run` or `with_stack`, or raise `ExecutorBuilder::stack_limit`",
        )
    }
}

impl std::error::Error for TooDeep {}
