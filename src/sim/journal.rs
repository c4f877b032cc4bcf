//! What a run has seen, kept for the report of its failure.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::panic::Location;

use crate::inspect::{Call, Event, FiberInfo, Observation};
use crate::{Fiber, FiberId};

const EVENTS_KEPT: usize = 20;

#[derive(Default)]
pub(super) struct Journal {
    pub(super) events: VecDeque<Entry>,
    /// A call takes effect in its fiber's next step, and is listed then.
    reached: BTreeMap<FiberId, Vec<Entry>>,
    last_calls: BTreeMap<FiberId, &'static Location<'static>>,
    /// The latest turn ended at a syscall, and not by yielding.
    pub(super) ended_at_a_call: bool,
    pub(super) unobserved: Option<String>,
}

pub(super) enum Entry {
    Call(Fiber, Call, &'static Location<'static>),
    Fault(String),
}

impl Journal {
    fn add(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.events.extend(entries);
        self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
    }

    pub(super) fn add_fault(&mut self, victim: &FiberInfo) {
        self.reached.remove(&victim.id);
        self.add([Entry::Fault(called(victim.id, victim.name.as_deref()))]);
    }

    pub(super) fn observe(&mut self, seen: &Observation<'_>) {
        match seen.event {
            Event::TurnBegan { fiber, .. } => {
                self.ended_at_a_call = false;
                let calls = self.reached.remove(&fiber.id());
                self.add(calls.into_iter().flatten());
            }
            Event::StepEnded { .. } => self.ended_at_a_call = true,
            Event::Syscall { fiber, call, site, .. } => {
                self.ended_at_a_call = true;
                self.last_calls.insert(fiber.id(), site);
                self.reached.entry(fiber.id()).or_default().push(Entry::Call(fiber.clone(), call, site));
            }
            Event::TurnEnded { fiber, .. } if fiber.is_finished() => _ = self.last_calls.remove(&fiber.id()),
            _ => {}
        }
    }

    pub(super) fn who_waits(&self, fibers: &[FiberInfo]) -> String {
        let names: BTreeMap<_, _> =
            fibers.iter().map(|fiber| (fiber.id, called(fiber.id, fiber.name.as_deref()))).collect();
        let describe = |fiber: &FiberInfo| {
            let on = |other: Option<FiberId>| {
                other.and_then(|id| names.get(&id)).map_or(String::new(), |name| format!(" of {name}"))
            };
            let waits: String =
                fiber.waits.iter().map(|wait| format!(", in {}{}", wait.call, on(wait.fiber))).collect();
            let site =
                self.last_calls.get(&fiber.id).map_or(String::new(), |site| format!("; its last call was at {site}"));
            format!("  {}: {:?}{waits}{site}\n", names[&fiber.id], fiber.state)
        };
        fibers.iter().map(describe).collect()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(fiber, call, site) => write!(f, "{}: {call}, at {site}", called(fiber.id(), fiber.name())),
            Self::Fault(victim) => write!(f, "{victim} is cancelled, as a fault"),
        }
    }
}

/// Names a fiber without the executor's number, which differs from run to run.
pub(super) fn called(id: FiberId, name: Option<&str>) -> String {
    name.map_or_else(|| format!("fiber {}", id.serial()), |name| format!("fiber {} {name:?}", id.serial()))
}
