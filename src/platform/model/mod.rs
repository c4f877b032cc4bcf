//! Under `--cfg loom`: loom's primitives, and no real time, since a model must repeat exactly.

#[path = "../no_alarm.rs"]
mod alarm;

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::LazyLock;
use std::time::Duration;
pub use std::time::Instant;

pub(crate) use alarm::Alarm;
use concurrent_queue::ConcurrentQueue;
pub(crate) use loom::sync::{Mutex, MutexGuard, atomic, mpsc};
pub(crate) use loom::thread::JoinHandle;

/// Loom's threads have small stacks.
pub(crate) const DEFAULT_STACK_LIMIT: usize = 16 << 10;

pub(crate) fn now() -> Instant {
    static FROZEN: LazyLock<Instant> = LazyLock::new(Instant::now);
    *FROZEN
}

/// Parks the thread. No time passes in a model, so only a wake can end that.
pub(crate) fn park_for(parker: &parking::Parker, _timeout: Option<Duration>) {
    parker.park();
}

/// Waits for a value, however long: no time passes.
pub(crate) fn receive_within<T>(receiver: &mpsc::Receiver<T>, _timeout: Duration) -> Option<T> {
    receiver.recv().ok()
}

/// Never dropped. It lives in std's `Arc`, which wakers need and loom cannot see, so its drop would look like a race.
pub(crate) struct Queue<T>(ManuallyDrop<ConcurrentQueue<T>>);

impl<T> Queue<T> {
    pub(crate) fn unbounded() -> Self {
        Self(ManuallyDrop::new(ConcurrentQueue::unbounded()))
    }
}

impl<T> Deref for Queue<T> {
    type Target = ConcurrentQueue<T>;

    fn deref(&self) -> &ConcurrentQueue<T> {
        &self.0
    }
}

/// A model has no time to spin in.
pub(crate) fn spin_until(_span: Duration, _condition: impl Fn() -> bool) -> bool {
    false
}

pub(crate) fn spawn_thread(
    name: String,
    _stack_size: usize,
    code: impl FnOnce() + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    loom::thread::Builder::new().name(name).stack_size(1 << 15).spawn(code)
}

#[cfg(feature = "unblock")]
pub(crate) fn run_on_helper_thread(code: impl FnOnce() + Send + 'static) {
    spawn_thread("helper".into(), 0, code).expect("loom starts every thread");
}

/// Loom cannot tell, and a join in a model takes no time.
pub(crate) fn has_ended(_thread: &JoinHandle<()>) -> bool {
    true
}
