//! How a process can be shared by every thread, and yet hold what must stay on one.
//!
//! With every send under the lock instead, a message costs five to eight times as much; `docs/performance.md` has the figures.
//!
//! 1. OWNER: a `ThreadBound` begins empty, and is then touched only by the thread that has claimed it. What is left in it
//!    is leaked. A thread's number is never given to another.
//! 2. TYPED: messages enter a process only through a `Pid<M>` for its own `M`. One is made only by the spawn, and by a
//!    registry, which checks the type and the thread. If `M` is not `Send`, nor is the pid, and so every message is
//!    made on the actor's own thread.
//!    A proxy, or a process that is made dead, takes no message, and so may have a pid of any type.
//! 3. CARRIED: a message leaves an `AssertSend` only for its sender, for the mailbox, or for the teardown. The last two
//!    happen on the actor's thread, unless the actor was sent to an executor that never started it, and then `M` is
//!    `Send`. Other threads only add system messages and count. Any thread may drop the process, so an `AssertSend` that still
//!    holds a message then is leaked. The teardown leaves none, but nothing here relies on its having finished.
#![expect(unsafe_code)]

use std::cell::{Cell, RefCell, RefMut, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::local::LocalExtra;
use super::shared_queue::AnyQueue;
use crate::actor::id::unique;
use crate::platform::per_thread;
use crate::util::List;

const UNCLAIMED: u64 = u64::MAX;
const CLOSED: u64 = u64::MAX - 1;

per_thread! {
    /// Zero until it is needed.
    static THREAD: Cell<u64> = Cell::new(0);
}

#[inline]
pub(in crate::actor) fn thread_number() -> u64 {
    THREAD.with(|number| {
        number.update(|known| if known == 0 { unique() } else { known });
        number.get()
    })
}

/// A place that only one thread can see into.
struct ThreadBound<T> {
    thread: AtomicU64,
    value: ManuallyDrop<T>,
}

// SAFETY: rule OWNER. Its constructors give it a value that holds nothing.
unsafe impl<T> Send for ThreadBound<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for ThreadBound<T> {}

impl<T: Default> ThreadBound<T> {
    #[inline(always)]
    fn unclaimed() -> Self {
        Self { thread: AtomicU64::new(UNCLAIMED), value: ManuallyDrop::default() }
    }

    /// Binds it to this thread. Panics if it has been claimed before.
    #[inline]
    fn claim(&self) {
        assert!(self.thread.compare_exchange(UNCLAIMED, thread_number(), Relaxed, Relaxed).is_ok());
    }

    /// The value. It gives `None` on any other thread, and once this has been closed.
    #[inline(always)]
    fn get(&self) -> Option<&T> {
        (self.thread.load(Relaxed) == THREAD.with(Cell::get)).then_some(&self.value)
    }

    #[inline]
    fn close(&self) {
        if self.get().is_some() {
            self.thread.store(CLOSED, Relaxed);
        }
    }
}

/// A list of messages whose type only a pid knows.
pub(super) struct LocalQueue(ThreadBound<UntypedList>);

#[derive(Default)]
pub(super) struct UntypedList(UnsafeCell<ManuallyDrop<List<()>>>);

impl LocalQueue {
    #[inline(always)]
    pub(super) fn unclaimed() -> Self {
        Self(ThreadBound::unclaimed())
    }

    /// One that the thread with this number has claimed.
    #[inline(always)]
    pub(super) fn of_thread(number: u64) -> Self {
        Self(ThreadBound { thread: AtomicU64::new(number), value: ManuallyDrop::default() })
    }

    /// Binds it to this thread, unless that has been done. Panics if it is another's.
    #[inline(always)]
    pub(super) fn claim(&self) {
        if !self.is_here() {
            self.0.claim();
        }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&UntypedList> {
        self.0.get()
    }

    /// Whether this is the actor's thread, and the actor has started and is not dead.
    #[inline(always)]
    pub(super) fn is_here(&self) -> bool {
        self.get().is_some()
    }

    #[inline]
    pub(super) fn close(&self) {
        self.0.close();
    }
}

impl UntypedList {
    /// # Safety
    /// `M` is the message type of the process that the list lies in.
    #[inline(always)]
    pub(super) unsafe fn push<M: 'static>(&self, message: M) {
        // SAFETY: every list is one pointer, an empty one is valid for any type, and the caller vouches for this one. No
        // method runs user code, so none overlaps another.
        unsafe { &mut *self.0.get().cast::<List<M>>() }.push(message);
    }

    /// # Safety
    /// As for `push`.
    #[inline(always)]
    pub(super) unsafe fn pop<M: 'static>(&self) -> Option<M> {
        // SAFETY: as in `push`.
        unsafe { &mut *self.0.get().cast::<List<M>>() }.pop()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        // SAFETY: as in `push`, and it follows no pointer.
        unsafe { &*self.0.get() }.is_empty()
    }
}

/// The place of an actor's `LocalExtra`.
pub(super) struct LocalExtraCell(ThreadBound<RefCell<Option<Box<LocalExtra>>>>);

impl LocalExtraCell {
    pub(super) fn unclaimed() -> Self {
        Self(ThreadBound::unclaimed())
    }

    /// Borrows the value, if there is one and it is this thread's.
    #[inline]
    pub(super) fn borrow(&self) -> Option<RefMut<'_, LocalExtra>> {
        RefMut::filter_map(self.0.get()?.borrow_mut(), |extra| extra.as_deref_mut()).ok()
    }

    /// Borrows the value, which it makes if need be. Panics if another thread has made one.
    pub(super) fn borrow_or_make(&self) -> RefMut<'_, LocalExtra> {
        if self.0.get().is_none() {
            self.0.claim();
        }
        let place = self.0.get().expect("this thread has claimed it");
        RefMut::map(place.borrow_mut(), |extra| &mut **extra.get_or_insert_default())
    }

    pub(super) fn take(&self) -> Option<Box<LocalExtra>> {
        self.0.get()?.take()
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
