use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::kernel::ext::Coop;
use crate::kernel::{Fiber, ParkEntry, Syscall, dispatch};

/// Takes the fiber's one permit, or waits until [`unpark`] gives it. An early `unpark` is therefore never lost.
///
/// Anyone may unpark a fiber, so check your condition in a loop, as with [`std::thread::park`]. Dropping the future
/// unfinished leaves the permit where it is.
///
/// ```
/// use fiberize::{block_on, current, park, spawn, unpark};
/// use std::{cell::Cell, rc::Rc};
///
/// block_on(async {
///     let (me, is_ready) = (current(), Rc::new(Cell::new(false)));
///     let flag = is_ready.clone();
///     let helper = async move {
///         flag.set(true);
///         unpark(&me).await;
///     };
///     let helper = spawn(helper).await;
///     while !is_ready.get() {
///         park().await;
///     }
///     assert!(helper.await.is_ok());
/// });
/// ```
///
/// # Panics
/// When awaited outside a fiber.
#[inline]
pub fn park() -> Park {
    Park { coop: Coop::default(), entry: ParkEntry::default() }
}

/// The future of [`park`].
#[must_use = "futures do nothing unless awaited"]
pub struct Park {
    coop: Coop,
    entry: ParkEntry,
}

impl Future for Park {
    type Output = ();

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { coop, entry } = &mut *self;
        dispatch(Syscall::Park(entry), coop, cx.waker()).then(|| ())
    }
}

impl fmt::Debug for Park {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Park").finish_non_exhaustive()
    }
}

/// [`Fiber::unpark`] as a syscall: it costs a reduction, and the caller may be preempted first.
///
/// Dropping the future unfinished gives no permit. [`park`] has an example.
///
/// # Panics
/// When awaited outside a fiber.
#[inline]
pub fn unpark(fiber: &Fiber) -> Unpark<'_> {
    Unpark { coop: Coop::default(), fiber }
}

/// The future of [`unpark`].
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Unpark<'a> {
    coop: Coop,
    fiber: &'a Fiber,
}

impl Future for Unpark<'_> {
    type Output = ();

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        dispatch(Syscall::Unpark(self.fiber), &mut self.coop, cx.waker()).then(|| ())
    }
}
