//! A place for one waker, which any thread may wake.

use crate::platform::{Lock, StoredWaker};

/// Holds the waker of the one future that waits for some condition. It never wakes or drops a waker under its lock.
///
/// No wake is lost if the waiter registers and *then* tests the condition, while the other side makes the condition
/// true and *then* calls `wake`. The lock orders the two: either the test sees the change, or `wake` sees the waker.
#[derive(Default)]
pub(crate) struct WakerSlot(Lock<Option<StoredWaker>>);

impl WakerSlot {
    /// Has the next `wake` wake `waker`, in place of any earlier one.
    pub(crate) fn register(&self, waker: StoredWaker) {
        let earlier = self.0.lock().replace(waker);
        drop(earlier);
    }

    /// Wakes the registered waker, if there is one, and empties the slot.
    pub(crate) fn wake(&self) {
        if let Some(waker) = self.take() {
            waker.wake();
        }
    }

    /// Empties the slot without waking.
    pub(crate) fn take(&self) -> Option<StoredWaker> {
        self.0.lock().take()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::{Arc, mpsc};

    use super::*;
    use crate::util::waker_fn;

    #[test]
    fn only_the_latest_waker_is_woken_once_and_it_may_use_the_slot() {
        let (slot, (sender, wakes)) = (Arc::new(WakerSlot::default()), mpsc::channel());
        for name in ["earlier", "latest"] {
            let own_slot = slot.clone();
            let sender = sender.clone();
            slot.register(waker_fn(move || sender.send((name, own_slot.take().is_none())).unwrap()).into());
        }
        slot.wake();
        slot.wake();
        assert_eq!(wakes.try_iter().collect::<Vec<_>>(), [("latest", true)]);
    }
}

#[cfg(all(test, loom))]
mod models {
    use std::future::poll_fn;
    use std::sync::Arc;
    use std::task::Poll;

    use super::*;
    use crate::platform::atomic::AtomicBool;
    use crate::platform::atomic::Ordering::Relaxed;

    #[test]
    fn a_wake_races_the_registering() {
        loom::model(|| {
            let shared = Arc::new((WakerSlot::default(), AtomicBool::new(false)));
            let other = shared.clone();
            loom::thread::spawn(move || {
                other.1.store(true, Relaxed);
                other.0.wake();
            });
            loom::future::block_on(poll_fn(|cx| {
                shared.0.register(StoredWaker::new(cx.waker()));
                if shared.1.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
            }));
        });
    }
}
