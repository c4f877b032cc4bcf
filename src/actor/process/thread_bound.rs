//! How a process can be shared by every thread, and yet hold what must stay on one.
//!
//! With every send under the lock instead, a message costs five to eight times as much; `docs/performance.md` has the figures.
//!
//! 1. OWNER: the value in a `ThreadBound` is touched, and dropped, only by the thread that put it there. A thread's number
//!    is never given to another.
//! 2. TYPED: messages enter a process only through a `Pid<M>` for its own `M`. One is made only by the spawn, and by a
//!    registry, which checks the type and the thread. If `M` is not `Send`, nor is the pid, and so every message is
//!    made on the actor's own thread.
//!    A proxy, or a process that is made dead, takes no message, and so may have a pid of any type.
//! 3. CARRIED: a message leaves an `AssertSend` only for its sender, for the mailbox, or for the teardown. The last two
//!    happen on the actor's thread, unless the actor was sent to an executor that never started it, and then `M` is
//!    `Send`. Other threads only add system messages and count. Any thread may drop the process, so an `AssertSend` that still
//!    holds a message then is leaked. The teardown leaves none, but nothing here relies on its having finished.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, RefMut};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::shared_queue::AnyQueue;
use crate::actor::id::unique;
use crate::platform::per_thread;
use crate::util::List;

const UNCLAIMED: u64 = u64::MAX;
const EMPTIED: u64 = u64::MAX - 1;

per_thread! {
    /// Zero until it is needed.
    static THREAD: Cell<u64> = Cell::new(0);
}

pub(in crate::actor) fn thread_number() -> u64 {
    THREAD.with(|number| {
        number.update(|known| if known == 0 { unique() } else { known });
        number.get()
    })
}

/// A place that only one thread can see into. A value that is left in it is leaked.
pub(super) struct ThreadBound<T> {
    thread: AtomicU64,
    value: ManuallyDrop<RefCell<Option<T>>>,
}

// SAFETY: rule OWNER.
unsafe impl<T> Send for ThreadBound<T> {}
// SAFETY: rule OWNER.
unsafe impl<T> Sync for ThreadBound<T> {}

impl<T> ThreadBound<T> {
    pub(super) fn empty() -> Self {
        Self { thread: AtomicU64::new(UNCLAIMED), value: ManuallyDrop::new(RefCell::new(None)) }
    }

    /// Stores the value, and binds it to this thread. Panics if one has been stored before.
    pub(super) fn fill(&self, value: T) {
        assert!(self.thread.compare_exchange(UNCLAIMED, thread_number(), Relaxed, Relaxed).is_ok());
        self.value.replace(Some(value));
    }

    /// Borrows the value. It gives `None` on any other thread, and once the value has been taken.
    #[inline(always)]
    pub(super) fn borrow(&self) -> Option<RefMut<'_, T>> {
        // SAFETY: `fill` and `take` change the number and the value together, with no other code in between.
        Some(RefMut::map(self.here()?.borrow_mut(), |value| unsafe { value.as_mut().unwrap_unchecked() }))
    }

    pub(super) fn take(&self) -> Option<T> {
        let value = self.here()?.take();
        self.thread.store(EMPTIED, Relaxed);
        value
    }

    #[inline(always)]
    fn here(&self) -> Option<&RefCell<Option<T>>> {
        (self.thread.load(Relaxed) == THREAD.with(Cell::get)).then_some(&self.value)
    }
}

/// A list of messages whose type only a pid knows. Any that are left in it are leaked.
#[derive(Default)]
pub(super) struct LocalQueue(ManuallyDrop<List<()>>);

impl LocalQueue {
    /// Opens the list.
    ///
    /// # Safety
    /// `M` is the message type of the process that the list lies in.
    #[inline(always)]
    pub(super) unsafe fn of<M: 'static>(&mut self) -> &mut List<M> {
        // SAFETY: every list is one pointer, an empty one is valid for any type, and the caller vouches for this one.
        unsafe { &mut *std::ptr::from_mut(&mut *self.0).cast() }
    }
}

/// Messages that need not be `Send`, under the process's lock.
pub(super) struct AssertSend(ManuallyDrop<Box<dyn AnyQueue>>);

// SAFETY: rules TYPED and CARRIED.
unsafe impl Send for AssertSend {}

impl AssertSend {
    /// Lets every thread reach `typed`.
    ///
    /// # Safety
    /// Messages enter it only by rule TYPED, and leave it only by rule CARRIED.
    pub(super) unsafe fn new(typed: Box<dyn AnyQueue>) -> Self {
        Self(ManuallyDrop::new(typed))
    }
}

impl Deref for AssertSend {
    type Target = dyn AnyQueue;

    fn deref(&self) -> &Self::Target {
        &**self.0
    }
}

impl DerefMut for AssertSend {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut **self.0
    }
}

impl Drop for AssertSend {
    fn drop(&mut self) {
        if self.holds_nothing() {
            // SAFETY: this is the last use of the box, and by rule CARRIED an empty queue may go on any thread.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}
