//! One start of a child, as every kind of supervisor holds it.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::or;

use crate::actor::{AnyPid, AskError, Exit, Promise};
use crate::time::timeout;
use crate::yield_now;

/// A child that does not outlive its supervisor. Dropping this kills it, and has the supervisor's end wait for the child's.
pub(super) struct Ward {
    supervisor: AnyPid,
    pub(super) pid: AnyPid,
}

/// What came of waiting for a child to start.
pub(super) enum Start {
    Started,
    Declined,
    Failed(Exit),
    /// The child is still starting, and is to be stopped for this reason.
    Interrupted(Exit),
}

impl Ward {
    pub(super) fn new(supervisor: &AnyPid, pid: &AnyPid) -> Self {
        Self { supervisor: supervisor.clone(), pid: pid.clone() }
    }

    /// Signals the child, kills it after `limit`, and waits until it has been cleaned up.
    pub(super) async fn stop(&self, limit: Duration) {
        if !limit.is_zero() {
            self.supervisor.signal(&self.pid, Exit::Shutdown);
            _ = timeout(limit, self.pid.exited()).await;
        }
        self.pid.kill();
        self.pid.exited().await;
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        self.supervisor.process().outlive(&self.pid);
        self.pid.kill();
    }
}

/// Waits until a child has `started`, or until there is a `stop_reason`. Whoever gives one must wake the running fiber.
pub(super) async fn wait_for_start(started: Promise<()>, stop_reason: impl Fn() -> Option<Exit>) -> Start {
    let outcome = async {
        match started.await {
            Ok(()) | Err(AskError::Dead(Exit::Normal)) => Start::Started,
            Err(AskError::Dead(Exit::Ignore)) => Start::Declined,
            Err(AskError::Dead(reason)) => Start::Failed(reason),
            Err(other) => Start::Failed(other.into()),
        }
    };
    let interrupted = async {
        let reason = poll_fn(|_| stop_reason().map_or(Poll::Pending, Poll::Ready)).await;
        // The child has its first turn meanwhile, in which most start.
        yield_now().await;
        Start::Interrupted(reason)
    };
    or(outcome, interrupted).await
}
