//! The waiting side of `park`.

use std::rc::Rc;
use std::task::Waker;

use crate::kernel::Answer;
use crate::kernel::context::{self, START_A_FIBER};
use crate::kernel::core::Kernel;
use crate::kernel::store::{Key, Slot};

/// One `park`'s place among the wakers that a permit wakes. A fiber's own waker needs none.
#[derive(Default)]
pub(crate) struct ParkTicket(Option<Box<Entry>>);

struct Entry {
    kernel: Rc<Kernel>,
    fiber: Key,
    ticket: u64,
}

impl ParkTicket {
    #[inline]
    pub(in crate::kernel) fn take_permit_or_wait(&mut self, waker: &Waker) -> Answer {
        let (kernel, fiber) = context::require_fiber("`park` was awaited", START_A_FIBER);
        self.0 = None;
        let is_own_waker = context::is_own_waker(waker);
        // Cloning runs foreign code, which must not get between the check for a permit and the wait for one.
        let foreign = (!is_own_waker).then(|| waker.clone());
        if kernel.state().take_permit(fiber, is_own_waker) {
            return Answer::Resume;
        }
        if let Some(waker) = foreign {
            self.wait(kernel, fiber, waker);
        }
        Answer::Suspend
    }

    fn wait(&mut self, kernel: Rc<Kernel>, fiber: Slot, waker: Waker) {
        let ticket = kernel.state().add_parked(fiber, waker);
        let fiber = kernel.state().records.key(fiber);
        self.0 = Some(Box::new(Entry { kernel, fiber, ticket }));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _waker = self.kernel.state().remove_parked(self.fiber, self.ticket);
    }
}
