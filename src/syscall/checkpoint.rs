use std::pin::Pin;
use std::task::{Context, Poll};

use crate::kernel::Call;
use crate::kernel::ext::Coop;

/// Spends a reduction, and suspends only if the fiber's turn or the slice is over. Put one in every long loop.
///
/// Outside a fiber it does nothing. Dropping the future unfinished loses nothing.
///
/// ```
/// use fiberize::{Executor, Status, checkpoint};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let endless = async {
///     loop {
///         checkpoint().await;
///     }
/// };
/// executor.spawn(endless).detach();
/// assert_eq!(executor.run_for(Duration::from_millis(1)), Status::OutOfTime);
/// ```
#[inline]
pub fn checkpoint() -> Checkpoint {
    Checkpoint(Coop::default())
}

/// The future of [`checkpoint`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Checkpoint(Coop);

impl Future for Checkpoint {
    type Output = ();

    #[inline]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_proceed(Call::Checkpoint, cx.waker())
    }
}

/// The fast path of a checkpoint, for the loops of a `#[fiber]` function.
#[inline(always)]
pub fn try_spend() -> bool {
    Coop::try_spend()
}

/// The rest of such a checkpoint, once `try_spend` has failed. It is out of line, so that a loop has only the fast path.
#[derive(Debug, Default)]
pub struct SlowCheckpoint(Coop);

impl Future for SlowCheckpoint {
    type Output = ();

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_proceed(Call::Checkpoint, cx.waker())
    }
}

/// Spends a reduction without suspending, and returns whether the fiber's turn is over. Outside a fiber it is false.
///
/// It suits a hot loop in a plain function, whose variables can then stay in registers. When it is true, return to the
/// `async` caller, which awaits a [`checkpoint`] and calls again.
///
/// ```
/// use fiberize::{block_on, checkpoint, should_yield};
///
/// /// Goes on from `number`, and returns how far it has got.
/// fn collatz(mut number: u64) -> u64 {
///     while number != 1 && !should_yield() {
///         number = if number % 2 == 0 { number / 2 } else { 3 * number + 1 };
///     }
///     number
/// }
///
/// block_on(async {
///     let mut number = 837_799;
///     while number != 1 {
///         number = collatz(number);
///         checkpoint().await;
///     }
/// });
/// ```
#[inline(always)]
#[must_use]
pub fn should_yield() -> bool {
    !Coop::spend()
}

/// Ends the fiber's turn, and sends it to the back of the queue. It works on any executor.
///
/// Dropping the future unfinished loses nothing.
///
/// ```
/// use fiberize::{block_on, spawn, yield_now};
///
/// block_on(async {
///     let child = spawn(async {}).await;
///     yield_now().await;
///     assert!(child.is_finished());
/// });
/// ```
#[inline]
pub fn yield_now() -> YieldNow {
    YieldNow(Coop::default())
}

/// The future of [`yield_now`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct YieldNow(Coop);

impl Future for YieldNow {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.0.is_new() {
            self.0 = Coop::suspended();
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.0.poll_charge_wait(Call::Checkpoint, cx.waker(), || true)
    }
}
