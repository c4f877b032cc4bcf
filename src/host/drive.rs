//! An executor as a guest of another.

use std::future::{pending, poll_fn};
use std::time::Duration;

use futures_lite::future::or;

use super::outer_loop;
use crate::kernel::ext::{Driver, SliceOptions};
use crate::{Executor, Status, yield_now};

/// The options of a slice inside an async host. Once tokio's budget is spent its futures always yield, so the slice
/// ends after 16 turns without a syscall.
const IN_ASYNC_HOST: SliceOptions = SliceOptions { turns_without_syscall: Some(16), ..SliceOptions::USUAL };
/// What a slice is charged at least, should the clock be coarse or stand still.
const LEAST_CHARGE: Duration = Duration::from_micros(1);

impl Executor {
    /// Runs fibers inside any async host until `stop` resolves, and gives its output.
    ///
    /// After each `budget` of work the host gets a real turn, in which it polls for I/O or paints. While no fiber can
    /// run, it sleeps until a timer is due or one is woken or spawned. On wasm it needs the feature `web`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// use std::time::Duration;
    ///
    /// let mut executor = fiberize::Executor::new();
    /// let job = executor.spawn(async { 6 * 7 });
    /// let answer = executor.drive(Duration::from_millis(1), job).await;
    /// assert_eq!(answer.unwrap(), 42);
    /// # }
    /// ```
    ///
    /// Fibers that have not finished stay in the executor, also if the future is dropped. The executor's own work, such
    /// as the wakes of a semaphore's waiters, is finished before it returns.
    ///
    /// # Panics
    /// As [`run_until`](Self::run_until). On wasm, a panic is reported on the console and no further slice runs.
    pub async fn drive<F: Future>(&mut self, budget: Duration, stop: F) -> F::Output {
        let mut driver = Driver::new(self);
        let output = or(stop, serve(&mut driver, budget)).await;
        // Other threads may be waiting on deferred work, and the host may never run another slice.
        while driver.has_deferred_work() {
            outer_loop::turn().await;
            if outer_loop::run_slice(&mut driver, budget, SliceOptions::OWN_WORK).is_none() {
                break;
            }
        }
        output
    }
}

pub(super) async fn serve<T>(driver: &mut Driver<'_>, budget: Duration) -> T {
    // It carries over a sleep, since a host may answer a wake at once, without taking a turn.
    let mut left = budget;
    while let Some(status) = outer_loop::run_slice(driver, left, IN_ASYNC_HOST) {
        left = left.saturating_sub(driver.executor().last_slice().time.max(LEAST_CHARGE));
        let is_at_rest = status != Status::OutOfTime;
        if is_at_rest {
            wait_for_work(driver).await;
        }
        if left.is_zero() || (is_at_rest && driver.park_timeout() == Some(Duration::ZERO)) {
            outer_loop::turn().await;
            left = budget;
        } else {
            // It gives `stop` a look, and renews tokio's budget.
            yield_now().await;
        }
    }
    pending().await
}

/// Sleeps until an executor that is `Waiting` or `Done` may have work.
pub(super) async fn wait_for_work(driver: &Driver<'_>) {
    let notified = poll_fn(|cx| driver.poll_notified(cx));
    match driver.park_timeout() {
        None => notified.await,
        Some(Duration::ZERO) => {}
        Some(park_timeout) => or(notified, outer_loop::sleep(park_timeout)).await,
    }
}
