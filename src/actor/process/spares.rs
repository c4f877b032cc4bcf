//! The processes of actors that ended with no other pid, which the next spawns on the thread use again.
//!
//! That saves a short life a third of its time. They are freed once the executor is idle, or has been busy for some hundreds
//! of batches.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::thread_bound::{LocalQueue, thread_number};
use super::{Flags, Process};
use crate::actor::AnyPid;
use crate::actor::id::unique;
use crate::kernel::ext::Handle;
use crate::platform::per_thread;
use crate::util::Fifo;

per_thread! {
    /// The queue is present exactly while a `Trim` exists.
    static SPARES: RefCell<Option<Box<Fifo<AnyPid>>>> = RefCell::new(None);
}

/// A process with no options and no fiber, for `executor`.
#[inline(always)]
pub(super) fn take_or_make(executor: &Handle) -> AnyPid {
    let spare = SPARES.try_with(|spares| spares.borrow_mut().as_mut()?.pop()).ok().flatten();
    if let Some(mut spare) = spare
        && let Some(process) = Arc::get_mut(&mut spare.0).filter(|process| executor.is(process.executor()))
    {
        process.serial = unique();
        process.queue = LocalQueue::of_thread(thread_number());
        process.sent.store(0, Relaxed);
        process.taken.store(0, Relaxed);
        process.flags.replace(Flags::empty());
        return spare;
    }
    make(executor)
}

#[inline(never)]
fn make(executor: &Handle) -> AnyPid {
    AnyPid::new(Process::new(unique(), executor.remote(), None, LocalQueue::of_thread(thread_number())))
}

/// Keeps the process of an actor that has ended with an empty queue and no rare part, and whose only pid this is.
#[inline]
pub(super) fn keep(actor: AnyPid) {
    _ = SPARES.try_with(|spares| spares.borrow_mut().get_or_insert_with(begin_keeping).push(actor));
}

#[cold]
fn begin_keeping() -> Box<Fifo<AnyPid>> {
    let mut trim = Trim(None);
    let executor = Handle::active().expect("an actor ends in a slice");
    executor.defer_until_idle(Box::new(move || trim.free_some()));
    Box::default()
}

/// The job of freeing the spares. It has taken them once it has begun.
struct Trim(Option<Box<Fifo<AnyPid>>>);

impl Trim {
    /// How many it frees at a step. That runs no user code.
    const PIECE: usize = 64;

    fn take_spares(&mut self) -> &mut Fifo<AnyPid> {
        self.0.get_or_insert_with(|| SPARES.try_with(RefCell::take).ok().flatten().unwrap_or_default())
    }

    fn free_some(&mut self) -> bool {
        let spares = self.take_spares();
        (0..Self::PIECE).all(|_| spares.pop().is_some())
    }
}

impl Drop for Trim {
    fn drop(&mut self) {
        self.take_spares();
    }
}
