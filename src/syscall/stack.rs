use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};

use super::frame::{BoxedFrame, CloseGuard, Frame, make_segment};
use super::run_borrowed;
use super::segment::Segments;
use crate::kernel::StackAddr;

/// Recursion to any depth over borrowed data: the children of [`Stack::run`] may borrow what outlives this call.
///
/// ```
/// use fiberize::{Stack, block_on, with_stack};
///
/// async fn sum<'a>(stack: Stack<'a>, numbers: &'a [u64]) -> u64 {
///     let [first, rest @ ..] = numbers else { return 0 };
///     first + stack.run(sum(stack.clone(), rest)).await
/// }
///
/// let numbers = vec![1; 100_000];
/// let total = block_on(with_stack(async |stack| sum(stack, &numbers).await));
/// assert_eq!(total, 100_000);
/// ```
///
/// The future owns every frame, and only it may touch them. So a cancel drops them all in one step, where it drops
/// those of [`run`](crate::run) piece by piece. Dropping the future drops them all too.
///
/// # Panics
/// With a child's panic. Calls of `with_stack` itself nest on the native stack, as those of [`run_borrowed`] do.
pub async fn with_stack<'env, T>(body: impl AsyncFnOnce(Stack<'env>) -> T) -> T {
    let stack = Stack(Rc::new(Shared { segments: Rc::default(), driver: Cell::new(StackAddr::NOWHERE) }));
    let segments = CloseGuard(stack.0.segments.clone());
    let mut body = pin!(body(stack.clone()));
    run_borrowed(poll_fn(|cx| {
        let _polling = Polling::begin(&stack.0.driver);
        segments.0.drive(cx, |cx| body.as_mut().poll(cx))
    }))
    .await
}

/// Calls children that may borrow for `'env`. It comes from [`with_stack`], and is cheap to clone.
#[derive(Clone)]
pub struct Stack<'env>(Rc<Shared<'env>>);

struct Shared<'env> {
    segments: Rc<Segments<'env>>,
    /// Where `with_stack` is, while it is polled.
    driver: Cell<StackAddr>,
}

/// Keeps `Shared::driver` set for the length of a poll.
struct Polling<'a>(&'a Cell<StackAddr>);

impl<'a> Polling<'a> {
    fn begin(driver: &'a Cell<StackAddr>) -> Self {
        driver.set(StackAddr::of_driver());
        Self(driver)
    }
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        self.0.set(StackAddr::NOWHERE);
    }
}

impl<'env> Stack<'env> {
    /// As [`run`](crate::run), for a child that borrows. [`with_stack`] has an example.
    ///
    /// # Panics
    /// With the child's panic, or if it is awaited after its `with_stack` has ended.
    #[inline]
    pub fn run<F: Future + 'env>(&self, child: F) -> StackRun<'env, F> {
        StackRun { frame: Frame::boxed(child), stack: self.clone() }
    }
}

impl fmt::Debug for Stack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").finish_non_exhaustive()
    }
}

/// The future of [`Stack::run`].
#[must_use = "futures do nothing unless awaited"]
pub struct StackRun<'env, F: Future> {
    frame: BoxedFrame<'env, F>,
    stack: Stack<'env>,
}

impl<'env, F: Future + 'env> Future for StackRun<'env, F> {
    type Output = F::Output;

    #[inline]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { frame, stack: Stack(shared) } = &mut *self;
        if let Some(polled) = frame.as_mut().call(shared.driver.get(), cx) {
            return polled;
        }
        if !matches!(**frame, Frame::InPlace { .. }) {
            return frame.as_mut().resume(cx);
        }
        assert!(!shared.segments.is_closed(), "a `Stack` was used after its `with_stack` had ended; keep it inside");
        make_segment(frame, shared.segments.clone(), cx)
    }
}

impl<F: Future> fmt::Debug for StackRun<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackRun").finish_non_exhaustive()
    }
}
