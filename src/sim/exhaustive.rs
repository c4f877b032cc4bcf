//! A depth-first walk of all the runs within a bound on preemptions, less those that could show nothing new.
//!
//! Two reductions leave runs out. Neither loses one within the bound, since the equivalent run that is tried costs no more.
//!
//! 1. *Sleep sets* (Godefroid, 1996). Once a thread has been tried at a choice, it sleeps in that choice's other ways until a piece
//!    conflicts with what it did. That is all that it did until it had to wait, since to move less of it would take a preemption.
//! 2. An *overlap* is tried only if, in some run without it, another thread touches later what the rest of the step has touched,
//!    or could still have run at the end.

use std::collections::BTreeMap;

use super::footprint::{Footprint, Piece};
use super::record::Strategy;
use super::run::Outcome;
use super::schedule::{Choice, Kind, Thread};

#[derive(Clone)]
struct Sleeper {
    thread: Thread,
    footprint: Footprint,
}

/// A choice on the way to the run in hand.
struct Node {
    choice: Choice,
    /// The ways that are still to be tried, last first.
    untried: Vec<usize>,
    /// What the ways before this one did, and what this one has done in its first run.
    tried: Vec<Sleeper>,
    own: Option<Sleeper>,
    /// Whether another way could matter.
    has_race: bool,
}

pub(super) struct Exhaustive {
    preemptions: usize,
    keeps_steps_whole: bool,
    path: Vec<Node>,
    /// How many of those the run in hand was given, and how many it has passed.
    given: usize,
    passed: usize,
    spent: usize,
    asleep: Vec<Sleeper>,
    pieces_seen: usize,
    pub(super) has_diverged: bool,
}

impl Strategy for Exhaustive {
    fn choose(&mut self, choice: &Choice, pieces: &[Piece]) -> Option<usize> {
        // The last piece is looked at again next time, as it may not be whole.
        for piece in &pieces[self.pieces_seen..] {
            self.asleep.retain(|it| it.thread != piece.thread && !it.footprint.conflicts_with(&piece.footprint));
        }
        self.pieces_seen = if choice.ways[0].thread.is_some() { pieces.len() } else { self.pieces_seen };
        if self.passed == self.path.len() {
            let node = self.new_node(choice)?;
            self.path.push(node);
        }
        let node = &self.path[self.passed];
        if (node.choice.kind, &node.choice.ways, node.choice.trace) != (choice.kind, &choice.ways, choice.trace) {
            self.has_diverged = true;
            return None;
        }
        self.passed += 1;
        self.spent += usize::from(!choice.ways[node.choice.taken].is_free);
        self.asleep.extend(node.tried.iter().cloned());
        Some(node.choice.taken)
    }
}

impl Exhaustive {
    pub(super) fn new(preemptions: usize, keeps_steps_whole: bool) -> Self {
        let (path, asleep) = Default::default();
        let (given, passed, spent, pieces_seen) = Default::default();
        Self { preemptions, keeps_steps_whole, path, given, passed, spent, asleep, pieces_seen, has_diverged: false }
    }

    fn new_node(&self, choice: &Choice) -> Option<Node> {
        let is_worth_trying = |&way: &usize| {
            let is_allowed = match choice.kind {
                Kind::Executors => way == 1,
                Kind::Overlap => way == 0 || !self.keeps_steps_whole,
                _ => true,
            };
            let is_asleep = self.asleep.iter().any(|sleeper| Some(sleeper.thread) == choice.ways[way].thread);
            is_allowed && !is_asleep && (choice.ways[way].is_free || self.spent < self.preemptions)
        };
        let mut untried: Vec<_> = (0..choice.ways.len()).rev().filter(is_worth_trying).collect();
        let choice = Choice { taken: untried.pop()?, ..choice.clone() };
        Some(Node { has_race: choice.kind != Kind::Overlap, choice, untried, tried: Vec::new(), own: None })
    }

    /// Learns from a run, and moves on to the next. Returns false if there is none.
    pub(super) fn advance(&mut self, outcome: &Outcome) -> bool {
        self.has_diverged |= self.passed < self.given;
        let races = Races::of(outcome);
        for (index, node) in self.path.iter_mut().enumerate().take(self.passed) {
            if !node.has_race && !node.untried.is_empty() {
                node.has_race = races.follow(node.choice.pieces);
            }
            if index + 1 >= self.given && !node.untried.is_empty() {
                node.own = sleeper_of(&outcome.choices[index..], &outcome.pieces);
            }
        }
        while let Some(node) = self.path.last_mut() {
            if let Some(way) = node.untried.pop().filter(|_| node.has_race) {
                node.choice.taken = way;
                node.tried.extend(node.own.take());
                break;
            }
            self.path.pop();
        }
        (self.given, self.passed, self.spent, self.pieces_seen) = (self.path.len(), 0, 0, 0);
        self.asleep.clear();
        !self.path.is_empty()
    }
}

/// What the thread that took the first of `choices` went on to do, if it may sleep on that.
fn sleeper_of(choices: &[Choice], pieces: &[Piece]) -> Option<Sleeper> {
    let (first, later) = choices.split_first()?;
    let thread = first.ways[first.taken].thread.filter(|thread| thread.is_fiber())?;
    // To leave a fiber that could go on is a preemption, whether now or a piece later.
    let went_on = first.taken == 0 && matches!(first.kind, Kind::Preemption | Kind::Overlap);
    let is_of_own_work = |choice: &Choice| choice.ways[0].thread.is_some_and(|usual| !usual.is_fiber());
    for choice in later {
        match choice.kind {
            _ if choice.taken != 0 && choice.kind != Kind::Successor => return None,
            Kind::Fault | Kind::Timer => {}
            Kind::Overlap if is_of_own_work(choice) => {}
            Kind::Preemption | Kind::Overlap if !went_on => {}
            Kind::Preemption | Kind::Overlap | Kind::Successor if first.kind != Kind::Yield => {
                let mut footprint = Footprint::of_all(&pieces[first.pieces..choice.pieces]);
                // Its later objects are its own, and in another run their numbers are others'.
                footprint.objects.retain(|&object| object < first.objects);
                return Some(Sleeper { thread, footprint });
            }
            _ => return None,
        }
    }
    None
}

/// Who has touched each object last, in one run.
struct Races<'a> {
    pieces: &'a [Piece],
    unfinished: &'a [Thread],
    /// By object, or `None` for any piece at all, and then by thread.
    last_touches: BTreeMap<Option<usize>, BTreeMap<Thread, usize>>,
}

impl<'a> Races<'a> {
    fn of(Outcome { pieces, unfinished, .. }: &'a Outcome) -> Self {
        let mut last_touches = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (index, piece) in pieces.iter().enumerate() {
            for object in piece.footprint.objects.iter().copied().map(Some).chain([None]) {
                last_touches.entry(object).or_default().insert(piece.thread, index);
            }
        }
        Self { pieces, unfinished, last_touches }
    }

    /// Whether the step whose rest begins at the piece `start` is followed by something that could have overlapped it.
    fn follow(&self, start: usize) -> bool {
        let Some(&Piece { thread, is_continuation, .. }) = self.pieces.get(start) else { return false };
        // The own work that follows is what the step has caused, as a kill causes a cancel.
        let is_of_it = |piece: &&Piece| !piece.thread.is_fiber() || (piece.thread == thread && piece.is_continuation);
        let rest = self.pieces[start..].iter().take(1).chain(self.pieces[start + 1..].iter().take_while(is_of_it));
        let is_interrupted =
            self.pieces[start..].iter().skip(rest.clone().count()).find(|piece| piece.thread == thread);
        let footprint = Footprint::of_all(rest);
        let is_everything = footprint.is_everything || is_interrupted.is_some_and(|piece| piece.is_continuation);
        let could_overlap = |other: &Thread| if is_continuation { other.core != thread.core } else { *other != thread };
        let objects = footprint.objects.iter().copied().map(Some).chain(is_everything.then_some(None));
        let mut touches = objects.filter_map(|object| self.last_touches.get(&object)).flatten();
        touches.any(|(other, &index)| index > start && could_overlap(other))
            || self.unfinished.iter().any(could_overlap)
    }
}
