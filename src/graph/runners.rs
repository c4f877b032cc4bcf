//! What a graph knows of its runners: which to cancel, and whether to ask for another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::kernel::ext::{Handle, RemoteFiber};
use crate::platform::atomic::AtomicBool;
use crate::platform::atomic::Ordering::Relaxed;

#[derive(Clone)]
pub(super) struct Runner {
    pub(super) number: u64,
    /// Set under the graph's lock, and read before each task: the cancel of the runner's fiber may come much later.
    pub(super) is_cancelled: Arc<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Runners {
    /// By number, which is the order of starting.
    fibers: BTreeMap<u64, RemoteFiber>,
    next_number: u64,
    /// Every runner before its end has been cancelled, and those within it have yet to be told.
    untold: Range<u64>,
    /// Those that will take more tasks soon, so that their cores need no other. There is at most one on each core.
    taking: Vec<Runner>,
    /// Those that were taking when they were cancelled. They are told first.
    urgent: Vec<u64>,
    /// Whether a request for a runner is on its way to a core.
    pub(super) is_requested: bool,
}

impl Runners {
    /// The runner to add next.
    pub(super) fn next(&self) -> Runner {
        Runner { number: self.next_number, is_cancelled: Arc::default() }
    }

    /// Lists a runner, which is taking.
    pub(super) fn add(&mut self, runner: Runner, fiber: RemoteFiber) {
        self.next_number += 1;
        self.fibers.insert(runner.number, fiber);
        self.taking.push(runner);
    }

    pub(super) fn remove(&mut self, number: u64) {
        self.stop_taking(number);
        self.fibers.remove(&number);
    }

    pub(super) fn stop_taking(&mut self, number: u64) {
        self.taking.retain(|runner| runner.number != number);
    }

    pub(super) fn taking_count(&self) -> usize {
        self.taking.len()
    }

    pub(super) fn is_taking_on(&self, core: &Handle) -> bool {
        self.taking.iter().any(|runner| self.fibers[&runner.number].lives_on(core))
    }

    pub(super) fn cancel_all(&mut self) {
        self.untold.end = self.next_number;
        for runner in self.taking.drain(..) {
            runner.is_cancelled.store(true, Relaxed);
            self.urgent.push(runner.number);
        }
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
