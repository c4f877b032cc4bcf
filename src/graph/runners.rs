//! What a graph knows of its runners: which to cancel, and whether to ask for another.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::kernel::ext::{Handle, RemoteFiber};

#[derive(Default)]
pub(super) struct Runners {
    /// By number, which is the order of starting.
    fibers: BTreeMap<u64, RemoteFiber>,
    next_number: u64,
    /// Every runner before its end has been cancelled, and those within it have yet to be told.
    untold: Range<u64>,
    /// Those that will take more tasks soon, so that their cores need no other. There is at most one on each core.
    taking: Vec<u64>,
    /// Those that were taking when they were cancelled. They are told first.
    urgent: Vec<u64>,
    /// Whether a request for a runner is on its way to a core.
    pub(super) is_requested: bool,
}

impl Runners {
    /// Lists a runner, which is taking, and gives its number.
    pub(super) fn add(&mut self, fiber: RemoteFiber) -> u64 {
        let number = self.next_number;
        self.next_number += 1;
        self.fibers.insert(number, fiber);
        self.taking.push(number);
        number
    }

    pub(super) fn remove(&mut self, number: u64) {
        self.stop_taking(number);
        self.fibers.remove(&number);
    }

    pub(super) fn stop_taking(&mut self, number: u64) {
        self.taking.retain(|&other| other != number);
    }

    pub(super) fn taking_count(&self) -> usize {
        self.taking.len()
    }

    pub(super) fn is_taking_on(&self, core: &Handle) -> bool {
        self.taking.iter().any(|number| self.fibers[number].lives_on(core))
    }

    pub(super) fn is_cancelled(&self, number: u64) -> bool {
        number < self.untold.end
    }

    pub(super) fn cancel_all(&mut self) {
        self.untold.end = self.next_number;
        self.urgent.append(&mut self.taking);
    }

    #[inline]
    pub(super) fn has_more_to_cancel(&self) -> bool {
        !self.untold.is_empty()
    }

    /// Gives some of the runners that are to be cancelled.
    pub(super) fn take_cancelled(&mut self) -> Vec<RemoteFiber> {
        const PIECE: usize = 16;
        if !self.has_more_to_cancel() {
            return Vec::new();
        }
        let mut fibers: Vec<_> = self.urgent.drain(..).filter_map(|number| self.fibers.get(&number).cloned()).collect();
        let mut untold = self.fibers.range(self.untold.clone());
        fibers.extend(untold.by_ref().take(PIECE).map(|(_, fiber)| fiber.clone()));
        self.untold.start = untold.next().map_or(self.untold.end, |(&number, _)| number);
        fibers
    }
}
