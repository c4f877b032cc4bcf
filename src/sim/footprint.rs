//! What each piece of a step has touched, which decides whether the order of two pieces can matter.

use std::collections::{BTreeMap, BTreeSet};

use super::schedule::Thread;
use crate::util::probe::Object;

/// Plain memory that a piece may use, which the library cannot see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Memory {
    AllCores,
    Core(usize),
    /// That of an actor by its fiber's serial, or of all the fibers that are in no actor.
    Actor(Option<u64>),
}

#[derive(Clone, Default)]
pub(super) struct Footprint {
    pub(super) objects: BTreeSet<usize>,
    pub(super) memory: BTreeSet<Memory>,
    pub(super) is_everything: bool,
}

impl Footprint {
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        self.is_everything
            || other.is_everything
            || !self.objects.is_disjoint(&other.objects)
            || !self.memory.is_disjoint(&other.memory)
    }

    pub(super) fn of_all<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Self {
        let mut all = Self::default();
        for Piece { footprint, .. } in pieces {
            all.objects.extend(&footprint.objects);
            all.memory.extend(&footprint.memory);
            all.is_everything |= footprint.is_everything;
        }
        all
    }
}

/// A step, or with several cores, its part up to the next effect that another core could see.
pub(super) struct Piece {
    pub(super) thread: Thread,
    pub(super) footprint: Footprint,
    /// Whether it goes on with a step that an earlier piece began.
    pub(super) is_continuation: bool,
}

/// Numbers actors in the order of their making. So two runs that begin alike give the same numbers to those of that beginning.
#[derive(Default)]
pub(super) struct Numbers(BTreeMap<u64, usize>);

impl Numbers {
    const FIRST_ACTOR: usize = 4;

    pub(super) fn count(&self) -> usize {
        Self::FIRST_ACTOR + self.0.len()
    }

    pub(super) fn add_actor(&mut self, serial: u64) {
        let next = self.count();
        self.0.entry(serial).or_insert(next);
    }

    pub(super) fn add_to(&self, footprint: &mut Footprint, object: Object) {
        footprint.objects.insert(match object {
            // All the actors that the run has not made count as one.
            Object::Actor(serial) => self.0.get(&serial).copied().unwrap_or(0),
            Object::Semaphores => 1,
            Object::Names => 2,
            Object::Handles => 3,
            Object::Everything => return footprint.is_everything = true,
        });
    }
}
