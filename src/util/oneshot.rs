//! A channel for one value, within one thread.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::platform::StoredWaker;

struct Shared<T> {
    value: Cell<Option<T>>,
    receiver: Cell<Option<StoredWaker>>,
    is_closed: Cell<bool>,
}

pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Rc::new(Shared { value: Cell::new(None), receiver: Cell::new(None), is_closed: Cell::new(false) });
    (Sender(shared.clone()), Receiver(shared))
}

/// The sending end. It wakes the receiver when it is used, or is dropped unused.
pub(crate) struct Sender<T>(Rc<Shared<T>>);

impl<T> Sender<T> {
    pub(crate) fn send(self, value: T) {
        self.0.value.set(Some(value));
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.is_closed.set(true);
        if let Some(receiver) = self.0.receiver.take() {
            receiver.wake();
        }
    }
}

/// The receiving end. As a future it gives the value, or `None` if the sender was dropped unused.
pub(crate) struct Receiver<T>(Rc<Shared<T>>);

impl<T> Receiver<T> {
    /// Whether the sender has been used or dropped.
    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_closed.get()
    }

    pub(crate) fn try_take(&self) -> Option<T> {
        self.0.value.take()
    }

    /// Has the sender wake `waker`, in place of any earlier one.
    pub(crate) fn register(&self, waker: &Waker) {
        let same = self.0.receiver.take().filter(|earlier| earlier.will_wake(waker));
        self.0.receiver.set(Some(same.unwrap_or_else(|| StoredWaker::new(waker))));
    }

    /// Has the sender wake nobody.
    pub(crate) fn deregister(&self) {
        self.0.receiver.take();
    }
}

impl<T> Future for Receiver<T> {
    type Output = Option<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if self.is_closed() {
            return Poll::Ready(self.try_take());
        }
        self.register(cx.waker());
        Poll::Pending
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use futures_lite::future::{block_on, zip};

    use super::*;

    #[test]
    fn a_waiting_receiver_gets_the_value_or_learns_that_none_will_come() {
        let (sender, receiver) = channel();
        assert_eq!(block_on(zip(receiver, async { sender.send(7) })).0, Some(7));
        let (sender, receiver) = channel::<u8>();
        assert_eq!(block_on(zip(receiver, async { drop(sender) })).0, None);
    }
}
