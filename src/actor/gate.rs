//! Waiting, on any thread, for something that happens once.

use crate::sync::Semaphore;

/// Shut until it is opened, and then open for good. It is a semaphore with no permits, which wakes many waiters in steps.
#[derive(Debug, Clone)]
pub(super) struct Gate(Semaphore);

impl Default for Gate {
    fn default() -> Self {
        Self(Semaphore::new(0))
    }
}

impl Gate {
    pub(super) fn open(&self) {
        self.0.close();
    }

    pub(super) async fn wait(&self) {
        _ = self.0.acquire_owned().await;
    }
}
