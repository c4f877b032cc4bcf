//! What a run has seen, kept for the report of its failure.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write;
use std::panic::Location;

use super::schedule::Thread;
use crate::Fiber;
use crate::inspect::{Call, FiberInfo, State};
use crate::util::probe::Resource;

const EVENTS_KEPT: usize = 20;

type Site = &'static Location<'static>;
/// Every unfinished fiber of a run.
pub(super) type Fibers = BTreeMap<Thread, FiberInfo>;

#[derive(Default)]
pub(super) struct Journal {
    events: VecDeque<Entry>,
    /// A call takes effect in its fiber's next step, and is listed then.
    reached: BTreeMap<Thread, Vec<Entry>>,
    /// The last line of the user's at which each fiber made a call.
    last_lines: BTreeMap<Thread, Site>,
    holders: BTreeMap<Resource, Vec<Thread>>,
    /// What each fiber has waited for in its last step.
    waits: BTreeMap<Thread, BTreeSet<Resource>>,
}

enum Entry {
    Call { thread: Thread, fiber: Fiber, call: Call, line: Site, is_exact: bool },
    Remark(String),
}

/// Whether a line is not in this library, the standard one, or a crate from a registry.
fn is_users(site: Site) -> bool {
    let library = &file!()[..file!().len() - "sim/journal.rs".len()];
    let parts = || site.file().split(['/', '\\']);
    let is_of_registry = || parts().zip(parts().skip(1)).any(|pair| pair == ("registry", "src"));
    !(site.file().starts_with(library) || is_of_registry() || parts().any(|part| part == "rustc" || part == "rustlib"))
}

impl Journal {
    fn add(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.events.extend(entries);
        self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
    }

    pub(super) fn remark(&mut self, text: String) {
        self.add([Entry::Remark(text)]);
    }

    pub(super) fn on_fault(&mut self, victim: Thread, name: Option<&str>) {
        self.reached.remove(&victim);
        self.remark(format!("{} is cancelled, as a fault", called(victim, name)));
    }

    pub(super) fn on_turn(&mut self, thread: Thread) {
        self.waits.remove(&thread);
        let calls = self.reached.remove(&thread);
        self.add(calls.into_iter().flatten());
    }

    /// A call from the library's code is put down to the fiber's last line of the user's. One with no such line is left out.
    pub(super) fn on_call(&mut self, thread: Thread, fiber: Fiber, call: Call, site: Site) {
        let is_exact = self.last_lines.get(&thread).is_some_and(|last| last.file() == site.file()) || is_users(site);
        if is_exact {
            self.last_lines.insert(thread, site);
        }
        if let Some(line) =
            self.last_lines.get(&thread).copied().or_else(|| Some(fiber.spawn_site()).filter(|site| is_users(site)))
        {
            self.reached.entry(thread).or_default().push(Entry::Call { thread, fiber, call, line, is_exact });
        }
    }

    pub(super) fn on_end(&mut self, thread: Thread) {
        self.last_lines.remove(&thread);
        self.waits.remove(&thread);
    }

    pub(super) fn on_hold(&mut self, thread: Thread, resource: Resource) {
        let holders = self.holders.entry(resource).or_default();
        if matches!(resource, Resource::Actor(_)) {
            holders.clear();
        }
        holders.push(thread);
    }

    /// A permit that has been handed on is still put down to the fiber that took it, and any release may be that one's.
    pub(super) fn on_release(&mut self, thread: Thread, resource: Resource) {
        if let Some(holders) = self.holders.get_mut(&resource).filter(|holders| !holders.is_empty()) {
            holders.remove(holders.iter().position(|&holder| holder == thread).unwrap_or(0));
        }
    }

    pub(super) fn on_wait(&mut self, thread: Thread, resource: Resource) {
        self.waits.entry(thread).or_default().insert(resource);
    }

    pub(super) fn last_events(&self) -> Vec<String> {
        let describe = |entry: &Entry| match entry {
            Entry::Call { thread, fiber, call, line, is_exact } => {
                format!("{}: {call}, {} {line}", called(*thread, fiber.name()), if *is_exact { "at" } else { "after" })
            }
            Entry::Remark(text) => text.clone(),
        };
        self.events.iter().map(describe).collect()
    }

    /// Those on whom `thread` waits in `call`, as far as that is known.
    fn awaited(&self, thread: Thread, call: Call, joined: Option<u64>) -> BTreeSet<Thread> {
        let is_of_call = |resource: &&Resource| match resource {
            Resource::Actor(_) => call == Call::Promise,
            Resource::Permit(_) => call == Call::Acquire,
        };
        let resources = self.waits.get(&thread).into_iter().flatten().filter(is_of_call);
        let holders = resources.filter_map(|resource| self.holders.get(resource)).flatten().copied();
        holders.chain(joined.map(|serial| Thread { serial, ..thread })).collect()
    }

    /// Whether `root` waits only for fibers that wait only for each other.
    pub(super) fn is_stuck(&self, root: Thread, fibers: &Fibers) -> bool {
        let (mut unvisited, mut seen) = (vec![root], BTreeSet::from([root]));
        while let Some(thread) = unvisited.pop() {
            let Some(fiber) = fibers.get(&thread) else { return false };
            let is_child = |other: &FiberInfo| other.parent == Some(fiber.id);
            let awaited: Vec<BTreeSet<_>> = match fiber.state {
                State::WaitingForChildren => {
                    vec![fibers.iter().filter(|(_, it)| is_child(it)).map(|(&it, _)| it).collect()]
                }
                State::Waiting => fiber
                    .waits
                    .iter()
                    .map(|wait| self.awaited(thread, wait.call, wait.fiber.map(|id| id.serial())))
                    .collect(),
                _ => return false,
            };
            if awaited.is_empty() || awaited.iter().any(BTreeSet::is_empty) {
                return false;
            }
            unvisited.extend(awaited.into_iter().flatten().filter(|&other| seen.insert(other)));
        }
        true
    }

    pub(super) fn who_waits(&self, fibers: &Fibers) -> String {
        let name = |thread: Thread| match fibers.get(&thread) {
            Some(fiber) => called(thread, fiber.name.as_deref()),
            None => format!("{}, which has ended", called(thread, None)),
        };
        let mut text = String::new();
        for (&thread, fiber) in fibers {
            _ = write!(text, "  {}: {:?}", name(thread), fiber.state);
            for wait in &fiber.waits {
                let awaited = self.awaited(thread, wait.call, wait.fiber.map(|id| id.serial()));
                let relation = match wait.call {
                    _ if awaited.is_empty() => "",
                    Call::Promise => " owed by ",
                    Call::Acquire => " of permits taken by ",
                    _ => " of ",
                };
                let names: Vec<_> = awaited.into_iter().map(name).collect();
                _ = write!(text, ", in {}{relation}{}", wait.call, names.join(" and "));
            }
            _ = match self.last_lines.get(&thread) {
                Some(line) => writeln!(text, "; its last call was at {line}"),
                None if is_users(fiber.spawn_site) => writeln!(text, "; it was spawned at {}", fiber.spawn_site),
                None => writeln!(text),
            };
        }
        text
    }
}

/// Names a fiber without the executor's number, which differs from run to run.
pub(super) fn called(thread: Thread, name: Option<&str>) -> String {
    let name = name.map_or(String::new(), |name| format!(" {name:?}"));
    let core = thread.core.checked_sub(1).map_or(String::new(), |core| format!(" on core {core}"));
    format!("fiber {}{name}{core}", thread.serial)
}
