//! The segments that have been woken, from any thread. One lock guards all of it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::Key;
use crate::platform::{Lock, StoredWaker};
use crate::util::Fifo;

#[derive(Default)]
pub(super) struct Ready(Lock<Queue>);

#[derive(Default)]
struct Queue {
    woken: Fifo<Arc<SegmentWaker>>,
    /// Absent while the driver is polling, or has been woken.
    driver: Option<StoredWaker>,
}

impl Ready {
    /// Notes that the driver is polling, and returns how many segments are ready.
    pub(super) fn begin(&self) -> usize {
        let mut queue = self.0.lock();
        let count = queue.woken.len();
        // The waker's destructor is user code, and so runs after the lock is released.
        let _driver = queue.driver.take();
        drop(queue);
        count
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().woken.is_empty()
    }

    pub(super) fn pop(&self) -> Option<Key> {
        let mut queue = self.0.lock();
        let segment = queue.woken.pop()?;
        segment.is_queued.store(false, Relaxed);
        Some(segment.key)
    }

    /// Has `driver` woken when a segment is ready, which may be now.
    pub(super) fn wait(&self, driver: &Waker) {
        let mut stored = Some(StoredWaker::new(driver));
        let mut queue = self.0.lock();
        if queue.woken.is_empty() {
            std::mem::swap(&mut queue.driver, &mut stored);
        } else {
            drop(queue);
            driver.wake_by_ref();
        }
    }
}

pub(super) struct SegmentWaker {
    ready: Weak<Ready>,
    key: Key,
    /// Touched only under the lock.
    is_queued: AtomicBool,
}

impl SegmentWaker {
    pub(super) fn new(ready: &Arc<Ready>, key: Key) -> Arc<Self> {
        Arc::new(Self { ready: Arc::downgrade(ready), key, is_queued: AtomicBool::new(false) })
    }
}

impl Wake for SegmentWaker {
    fn wake(self: Arc<Self>) {
        let Some(ready) = self.ready.upgrade() else { return };
        let mut queue = ready.0.lock();
        if !self.is_queued.load(Relaxed) {
            self.is_queued.store(true, Relaxed);
            queue.woken.push(self);
        }
        let driver = queue.driver.take();
        drop(queue);
        if let Some(driver) = driver {
            driver.wake();
        }
    }
}
