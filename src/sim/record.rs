//! The record of a run: its choices, the pieces of its steps, and its journal.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::executor::Signal;
use super::footprint::{Footprint, Numbers, Piece};
use super::journal::{Journal, called};
use super::schedule::{Choice, Kind, Thread, Way};
use crate::util::probe::{Note, Object, Resource};

/// Decides the choices of a run.
pub(super) trait Strategy {
    /// Gives the way to take, or `None` if the rest of the run is of no use. All the `pieces` so far are whole, unless the choice
    /// is one that a step has asked for, and so names no thread.
    fn choose(&mut self, choice: &Choice, pieces: &[Piece]) -> Option<usize>;
}

pub(super) struct Record {
    strategy: Rc<RefCell<dyn Strategy>>,
    pub(super) choices: Vec<Choice>,
    numbered: BTreeMap<&'static str, usize>,
    pub(super) pieces: Vec<Piece>,
    numbers: Numbers,
    /// A hash of each turn and syscall so far.
    trace: DefaultHasher,
    pub(super) journal: Journal,
    /// The cores whose latest turns ended at a syscall, and not by yielding.
    pub(super) at_a_call: BTreeSet<usize>,
    /// Whether the latest piece has done something that other cores could have come after.
    pub(super) has_acted: bool,
    pub(super) is_opaque: bool,
    pub(super) unobserved: Option<String>,
}

impl Record {
    pub(super) fn new(strategy: Rc<RefCell<dyn Strategy>>) -> Self {
        Self {
            strategy,
            choices: Vec::new(),
            numbered: BTreeMap::new(),
            pieces: Vec::new(),
            numbers: Numbers::default(),
            trace: DefaultHasher::new(),
            journal: Journal::default(),
            at_a_call: BTreeSet::new(),
            has_acted: false,
            is_opaque: false,
            unobserved: None,
        }
    }

    pub(super) fn trace(&self) -> u64 {
        self.trace.finish()
    }

    pub(super) fn choose(&mut self, kind: Kind, ways: Vec<Way>) -> Option<usize> {
        let place = (ways.len() > 1).then(|| {
            let count = self.numbered.entry(kind.series()).or_default();
            (kind.series(), std::mem::replace(count, *count + 1))
        });
        let (pieces, objects, trace) = (self.pieces.len(), self.numbers.count(), self.trace());
        let mut choice = Choice { kind, ways, taken: 0, place, pieces, objects, trace };
        let way = self.strategy.borrow_mut().choose(&choice, &self.pieces)?;
        choice.taken = if way < choice.ways.len() { way } else { 0 };
        Some(self.choices.push_mut(choice).taken)
    }

    /// Chooses among so many ways that are not about who runs. All but the first count as preemptions, unless they `are_free`.
    pub(super) fn choose_of(&mut self, kind: Kind, count: usize, are_free: bool) -> Option<usize> {
        self.choose(kind, (0..count).map(|way| Way { thread: None, is_free: are_free || way == 0 }).collect())
    }

    pub(super) fn begin_piece(&mut self, thread: Thread, mut footprint: Footprint, is_continuation: bool) {
        footprint.is_everything |= self.is_opaque;
        self.pieces.push(Piece { thread, footprint, is_continuation });
        self.has_acted = false;
    }

    pub(super) fn touch(&mut self, object: Object) {
        if let Some(piece) = self.pieces.last_mut() {
            self.numbers.add_to(&mut piece.footprint, object);
        }
    }

    /// Takes a signal of `thread` that asks nothing.
    pub(super) fn hear(&mut self, thread: Thread, signal: Signal) {
        let on_its_core = |serial| Thread { serial, ..thread };
        match signal {
            Signal::TurnBegan(fiber) => {
                (thread.core, fiber.id().serial()).hash(&mut self.trace);
                self.at_a_call.remove(&thread.core);
                self.journal.on_turn(on_its_core(fiber.id().serial()));
            }
            Signal::StepEnded => _ = self.at_a_call.insert(thread.core),
            Signal::Syscall(fiber, call, site) => {
                (call, site.line(), site.column()).hash(&mut self.trace);
                self.at_a_call.insert(thread.core);
                self.journal.on_call(on_its_core(fiber.id().serial()), fiber, call, site);
            }
            Signal::Finished(fiber) => self.journal.on_end(on_its_core(fiber.serial())),
            Signal::Failure(fiber, error) => {
                let who = called(on_its_core(fiber.id().serial()), fiber.name());
                self.unobserved
                    .get_or_insert(format!("nothing joined {who}, spawned at {}: {error}", fiber.spawn_site()));
            }
            Signal::Note(note) => self.take_note(thread, note),
        }
    }

    fn take_note(&mut self, thread: Thread, note: Note) {
        match note {
            Note::MadeActor(serial) => self.numbers.add_actor(serial),
            Note::Touch(object) | Note::Effect(object) => {
                self.has_acted = true;
                self.touch(object);
            }
            Note::Opaque => {
                self.is_opaque = true;
                self.touch(Object::Everything);
            }
            Note::Hold(resource) => {
                // An actor's every step depends on whether it is still alive.
                if let Resource::Actor(serial) = resource {
                    self.touch(Object::Actor(serial));
                }
                self.journal.on_hold(thread, resource);
            }
            Note::Release(resource) => self.journal.on_release(thread, resource),
            Note::Wait(resource) => self.journal.on_wait(thread, resource),
            Note::Placement(_) | Note::Packet => {}
        }
    }
}
