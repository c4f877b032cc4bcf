//! What can be done to a fiber from outside: wake, unpark, hold, pause and cancel.

use std::task::Waker;

use super::{Chore, Flags, State};
use crate::kernel::remote::Requests;
use crate::kernel::store::{Key, Slot};

impl State {
    /// Carries out requests on an unfinished fiber.
    #[inline(always)]
    pub(in crate::kernel) fn serve(&mut self, slot: Slot, requests: Requests) {
        if requests.intersects(Requests::HOLD | Requests::RELEASE) {
            self.set_hold(slot, Flags::HELD, requests.contains(Requests::HOLD));
        }
        if requests.intersects(Requests::PAUSE | Requests::RESUME) {
            self.set_hold(slot, Flags::PAUSED, requests.contains(Requests::PAUSE));
        }
        if requests.contains(Requests::GIVE_PERMIT) {
            self.give_permit(slot);
        }
        if requests.contains(Requests::WAKE) {
            self.wake(slot);
        }
        if requests.contains(Requests::CANCEL) {
            self.cancel(slot);
        }
    }

    pub(in crate::kernel) fn cancel(&mut self, slot: Slot) {
        let flags = self.records[slot].flags;
        if !flags.contains(Flags::FINISHED) {
            self.change_flags(slot, flags | Flags::CANCELLED);
        }
    }

    #[inline]
    fn set_hold(&mut self, slot: Slot, hold: Flags, on: bool) {
        let flags = self.records[slot].flags;
        if flags.contains(hold) != on {
            self.change_flags(slot, flags ^ hold);
        }
    }

    /// Changes whether a fiber is cancelled or on hold, and draws every consequence.
    pub(super) fn change_flags(&mut self, slot: Slot, flags: Flags) {
        let record = &mut self.records[slot];
        let before = std::mem::replace(&mut record.flags, flags);
        if before == flags {
            return;
        }
        let has_children = record.has_children();
        if has_children && Flags::empty().inheriting_from(before) != Flags::empty().inheriting_from(flags) {
            self.pass_down(slot);
        }
        if self.running == Some(slot) {
            self.budget.cut_turn();
        }
        let is_owed_a_turn = if flags.intersects(Flags::ENDING) {
            !has_children
        } else {
            flags.contains(Flags::WOKEN) && !flags.intersects(Flags::ON_HOLD)
        };
        if is_owed_a_turn {
            self.schedule(slot);
        }
    }

    #[inline]
    fn give_permit(&mut self, slot: Slot) {
        let record = &mut self.records[slot];
        let was_parked = record.flags.contains(Flags::PARKED);
        record.flags = record.flags.difference(Flags::PARKED).union(Flags::HAS_PERMIT);
        if let Some(extra) = &mut record.extra
            && !extra.parked.is_empty()
        {
            let wakers = std::mem::take(&mut extra.parked).into_values();
            self.add_chore(Chore::Wake(wakers));
        }
        if was_parked {
            self.wake(slot);
        }
    }

    /// Takes the permit. If there is none and `else_wait` is set, the next one wakes the fiber.
    #[inline]
    pub(in crate::kernel) fn take_permit(&mut self, slot: Slot, else_wait: bool) -> bool {
        let flags = &mut self.records[slot].flags;
        let had_permit = flags.contains(Flags::HAS_PERMIT);
        flags.remove(Flags::HAS_PERMIT);
        if else_wait && !had_permit {
            flags.insert(Flags::PARKED);
        }
        had_permit
    }

    /// Has the next permit wake `waker`. Returns the ticket to withdraw it by.
    pub(in crate::kernel) fn add_parked(&mut self, slot: Slot, waker: Waker) -> u64 {
        self.last_ticket += 1;
        self.records[slot].extra().parked.insert(self.last_ticket, waker);
        self.last_ticket
    }

    #[must_use]
    pub(in crate::kernel) fn remove_parked(&mut self, fiber: Key, ticket: u64) -> Option<Waker> {
        let slot = self.records.find(fiber)?;
        self.records[slot].extra().parked.remove(&ticket)
    }
}
