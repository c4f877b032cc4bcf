//! Whose turn it is.

use std::rc::Rc;

use super::{Flags, PIECE, State};
use crate::kernel::fiber::BoxedBody;
use crate::kernel::remote::Bell;
use crate::kernel::store::Slot;
use crate::platform::Instant;

/// What the executor needs for a fiber's turn, taken out of the state so that the fiber can use the state.
pub(in crate::kernel) struct Turn {
    pub(in crate::kernel) slot: Slot,
    pub(in crate::kernel) body: Option<BoxedBody>,
    pub(in crate::kernel) bell: Option<Rc<Bell>>,
    /// The body is not to be polled: the turn is for the fiber's end.
    pub(in crate::kernel) is_ending: bool,
}

impl State {
    /// Chooses the priority to serve. Returns false if no fiber may run.
    pub(in crate::kernel) fn begin_batch(&mut self) -> bool {
        self.budget.begin_batch();
        let chosen = self.queue.most_deserving().filter(|_| self.chores.is_empty());
        self.serving = chosen.unwrap_or(self.serving);
        chosen.is_some()
    }

    pub(in crate::kernel) fn end_batch(&mut self, now: Instant) {
        let nanos = self.budget.end_batch(now);
        self.queue.charge(self.serving, nanos);
    }

    #[inline(always)]
    pub(in crate::kernel) fn begin_turn(&mut self) -> Option<Turn> {
        // A fiber that is put on hold while queued stays there, and is passed over here.
        for _ in 0..PIECE {
            let (slot, record) = self.queue.pop(&mut self.records, self.serving)?;
            let is_ending = record.flags.intersects(Flags::ENDING);
            if if is_ending { record.has_children() } else { record.flags.intersects(Flags::ON_HOLD) } {
                record.flags = record.flags.difference(Flags::SCHEDULED).union(Flags::WOKEN);
                continue;
            }
            record.flags.remove(Flags::WOKEN);
            self.running = Some(slot);
            self.budget.begin_turn(record.flags.contains(Flags::STEPS_ARE_DEAR));
            let bell = record.extra.as_ref().and_then(|extra| extra.bell.clone());
            return Some(Turn { slot, body: record.body.take(), bell, is_ending });
        }
        None
    }

    /// Ends the turn of a fiber that has not finished, and sends it to the back if it `wants_more`.
    #[inline(always)]
    pub(in crate::kernel) fn end_turn(&mut self, slot: Slot, body: Option<BoxedBody>, wants_more: bool) {
        let bill = self.budget.end_turn();
        self.running = None;
        let record = &mut self.records[slot];
        record.body = body;
        record.reductions += bill.reductions;
        record.flags.set(Flags::STEPS_ARE_DEAR, bill.steps_are_dear);
        if wants_more || record.flags.intersects(Flags::WOKEN | Flags::CANCELLED) {
            let priority = record.priority;
            self.enqueue(slot, priority);
        } else {
            record.flags.remove(Flags::SCHEDULED);
        }
    }
}
