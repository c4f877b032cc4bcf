//! The waiting side of `park`.

use std::rc::Rc;
use std::task::Waker;

use crate::kernel::Answer;
use crate::kernel::context::{self, START_A_FIBER};
use crate::kernel::record::{FiberRef, Flags, WeakRef};
use crate::kernel::state::Kernel;

/// One `park`'s place among the wakers that a permit wakes. A fiber's own waker needs none.
#[derive(Default)]
pub(crate) struct ParkTicket(Option<Box<Entry>>);

struct Entry {
    /// It keeps `fiber` readable.
    _kernel: Rc<Kernel>,
    fiber: WeakRef,
    ticket: u64,
}

impl ParkTicket {
    #[inline(always)]
    pub(in crate::kernel) fn take_permit_or_wait(&mut self, waker: &Waker) -> Answer {
        let Some(fiber) = context::fiber_woken_by(waker).filter(|_| self.0.is_none()) else {
            return self.take_permit_or_leave_waker(waker);
        };
        let answer = take_permit(fiber);
        if answer == Answer::Suspend {
            fiber.mark(Flags::PARKED);
        }
        answer
    }

    #[inline(never)]
    fn take_permit_or_leave_waker(&mut self, waker: &Waker) -> Answer {
        // These two run foreign code, which must not get between the check for a permit and the wait for one.
        self.0 = None;
        let waker = waker.clone();
        context::in_fiber("`park` was awaited", START_A_FIBER, |kernel, fiber| {
            let answer = take_permit(fiber);
            if answer == Answer::Suspend {
                let ticket = kernel.add_parked(fiber, waker);
                self.0 = Some(Box::new(Entry { _kernel: kernel.clone(), fiber: fiber.downgrade(), ticket }));
            }
            answer
        })
    }
}

#[inline(always)]
fn take_permit(fiber: FiberRef) -> Answer {
    if !fiber.is(Flags::HAS_PERMIT) {
        return Answer::Suspend;
    }
    fiber.unmark(Flags::HAS_PERMIT);
    Answer::Resume
}

impl Drop for Entry {
    #[inline(never)]
    fn drop(&mut self) {
        let _waker = self.fiber.upgrade().and_then(|fiber| fiber.extra(|extra| extra.parked.remove(&self.ticket)));
    }
}
