//! What can be done to a fiber from outside: wake, unpark, hold, pause and cancel.

use std::hint::cold_path;

use super::Kernel;
use crate::kernel::Fiber;
use crate::kernel::record::{FiberRef, Flags};
use crate::kernel::remote::Requests;
use crate::platform::StoredWaker;
use crate::util::{Waiter, job};

impl Kernel {
    /// Carries out requests on an unfinished fiber, and runs no user code. The two that are hot have paths of their own.
    #[inline(always)]
    pub(in crate::kernel) fn serve(&self, fiber: FiberRef, requests: Requests) {
        let flags = fiber.flags.get();
        let in_the_way = Flags::SCHEDULED | Flags::ON_HOLD | Flags::PARKED_ELSEWHERE;
        if requests == Requests::UNPARK && flags & (Flags::PARKED | in_the_way) == Flags::PARKED {
            fiber.flags.set((flags - Flags::PARKED - Flags::WAITS) | Flags::HAS_PERMIT | Flags::SCHEDULED);
            self.enqueue(fiber);
        } else if requests == Requests::WAKE {
            self.wake(fiber);
        } else {
            cold_path();
            self.serve_in_general(fiber, requests);
        }
    }

    #[inline(never)]
    fn serve_in_general(&self, fiber: FiberRef, requests: Requests) {
        if requests.intersects(Requests::HOLD | Requests::RELEASE) {
            self.set_hold(fiber, Flags::HELD, requests.contains(Requests::HOLD));
        }
        if requests.intersects(Requests::PAUSE | Requests::RESUME) {
            self.set_hold(fiber, Flags::PAUSED, requests.contains(Requests::PAUSE));
        }
        if requests.contains(Requests::GIVE_PERMIT) {
            self.give_permit(fiber);
        }
        if requests.contains(Requests::WAKE) {
            self.wake(fiber);
        }
        if requests.contains(Requests::CANCEL) {
            self.cancel(fiber);
        }
    }

    pub(in crate::kernel) fn cancel(&self, fiber: FiberRef) {
        if !fiber.is(Flags::FINISHED) {
            self.change_flags(fiber, fiber.flags.get() | Flags::CANCELLED);
        }
    }

    fn set_hold(&self, fiber: FiberRef, hold: Flags, on: bool) {
        if fiber.is(hold) != on {
            self.change_flags(fiber, fiber.flags.get() ^ hold);
        }
    }

    /// Changes whether a fiber is cancelled or on hold, and draws every consequence.
    #[inline(never)]
    pub(super) fn change_flags(&self, fiber: FiberRef, flags: Flags) {
        let before = fiber.flags.get();
        if before == flags {
            return;
        }
        fiber.flags.set(flags);
        if fiber.has_children() && Flags::empty().inheriting_from(before) != Flags::empty().inheriting_from(flags) {
            self.propagate(fiber);
        }
        if self.running() == Some(fiber) {
            self.budget.cut_turn();
        }
        let forwarded = fiber.is(Flags::STEALABLE).then(|| forward_to_fork(fiber)).flatten();
        let is_owed_a_turn = match fiber.is(Flags::ENDING) {
            true => !fiber.awaits_others(),
            false => fiber.is(Flags::WOKEN) && !fiber.is(Flags::ON_HOLD),
        };
        if is_owed_a_turn {
            self.schedule(fiber);
        }
        if let Some(stolen) = forwarded {
            // It is deferred because it may call the other executor's `on_wake`.
            let forward = move || {
                stolen.shared().request(Requests::mirroring(flags));
                false
            };
            self.defer(fiber.priority.get(), Box::new(forward));
        }
    }

    fn give_permit(&self, fiber: FiberRef) {
        let before = fiber.flags.get();
        fiber.flags.set((before - Flags::PARKED - Flags::PARKED_ELSEWHERE) | Flags::HAS_PERMIT);
        if before.contains(Flags::PARKED) {
            self.wake(fiber);
        }
        if before.contains(Flags::PARKED_ELSEWHERE) {
            let parked = fiber.extra(|extra| std::mem::take(&mut extra.parked));
            self.defer(fiber.priority.get(), Box::new(job::for_each(parked, Waiter::wake)));
        }
    }

    /// Has the next permit wake `waker`. Returns the ticket to withdraw it by.
    pub(in crate::kernel) fn add_parked(&self, fiber: FiberRef, waker: StoredWaker) -> u64 {
        self.last_ticket.update(|ticket| ticket + 1);
        fiber.extra(|extra| extra.parked.push(self.last_ticket.get(), waker, ()));
        self.last_ticket.get()
    }
}

/// Tells a fork's work of the fork's flags. Returns the fiber that has the work, if that is on another executor.
#[cold]
fn forward_to_fork(fiber: FiberRef) -> Option<Fiber> {
    let mut body = fiber.body.take();
    let stolen = body.as_mut().and_then(|body| body.forward(Requests::mirroring(fiber.flags.get())));
    fiber.put_body(body);
    if stolen.is_none() && fiber.is(Flags::CANCELLED) {
        fiber.unmark(Flags::STEALABLE);
    }
    stolen
}
