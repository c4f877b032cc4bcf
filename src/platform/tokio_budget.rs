//! Tokio allows a task 128 ready operations in one poll. After that its futures wait until the task yields, which a
//! task that is calling `run_for` or `block_on` does not.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// Runs `slice` with no such limit, as it would run outside a task.
pub(crate) fn lift_host_budget<T>(slice: impl FnOnce() -> T) -> T {
    let lifted = pin!(tokio::task::coop::unconstrained(async { slice() }));
    match lifted.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("it awaits nothing"),
    }
}
