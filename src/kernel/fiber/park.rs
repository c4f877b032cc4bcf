//! The waiting side of `park`.

use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::task::Waker;

use crate::kernel::context::{self, START_A_FIBER};
use crate::kernel::record::{FiberRef, Flags, WeakRef};
use crate::kernel::state::Kernel;
use crate::kernel::{Answer, Call};
use crate::platform::StoredWaker;

/// One `park`'s place among the wakers that a permit wakes. A fiber's own waker needs none.
// `drop` does all the dropping, so that the compiler finds it small enough to inline.
#[derive(Default)]
pub(crate) struct ParkTicket(ManuallyDrop<Option<Box<Entry>>>);

struct Entry {
    kernel: Rc<Kernel>,
    fiber: WeakRef,
    ticket: u64,
}

impl ParkTicket {
    /// Whether a `park` of the running fiber would finish.
    pub(in crate::kernel) fn has_permit() -> bool {
        context::running().is_some_and(|fiber| fiber.is(Flags::HAS_PERMIT))
    }

    #[inline(always)]
    pub(in crate::kernel) fn take_permit_or_wait(&mut self, waker: &Waker) -> Answer {
        match context::fiber_woken_by(waker) {
            Some(fiber) => take_permit(fiber, Flags::PARKED),
            None => self.take_permit_or_leave_waker(waker),
        }
    }

    #[cold]
    fn take_permit_or_leave_waker(&mut self, waker: &Waker) -> Answer {
        // These two run foreign code, which must not get between the check for a permit and the wait for one.
        self.withdraw();
        let waker = StoredWaker::new(waker);
        let (kernel, fiber) = context::require_fiber("`park` was awaited", START_A_FIBER);
        let answer = take_permit(fiber, Flags::PARKED_ELSEWHERE);
        if answer == Answer::Suspend {
            let ticket = kernel.add_parked(fiber, waker);
            *self.0 = Some(Box::new(Entry { kernel, fiber: fiber.downgrade(), ticket }));
        }
        answer
    }

    #[cold]
    fn withdraw(&mut self) {
        let Some(entry) = self.0.take() else { return };
        if let Some(fiber) = entry.kernel.records.upgrade(entry.fiber) {
            let _waker = fiber.extra(|extra| extra.parked.remove(entry.ticket));
        }
    }
}

#[inline(always)]
fn take_permit(fiber: FiberRef, else_mark: Flags) -> Answer {
    let flags = fiber.flags.get();
    if !flags.contains(Flags::HAS_PERMIT) {
        fiber.flags.set(flags | else_mark | Flags::waiting_in(Call::Park));
        return Answer::Suspend;
    }
    fiber.flags.set(flags - Flags::HAS_PERMIT);
    Answer::Resume
}

impl Drop for ParkTicket {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.withdraw();
        }
    }
}
