//! The choices that make one run differ from another.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// One point at which a run could have gone several ways. The usual way is 0.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) kind: Kind,
    pub(super) ways: usize,
    pub(super) taken: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Who runs, now that the last fiber waits or has finished.
    Successor,
    /// Who runs, although the last fiber could go on.
    Preemption,
    /// Which victim is cancelled, if any.
    Fault,
}

/// A run, as its departures from the usual: `7:1,12:2` takes way 1 at choice 7 and way 2 at choice 12.
///
/// It prints and parses in that form. It fits only the program that gave it, and stays valid in later versions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Schedule(pub(super) BTreeMap<usize, usize>);

impl Schedule {
    pub(super) fn of(choices: &[Choice]) -> Self {
        Self(choices.iter().map(|choice| choice.taken).enumerate().filter(|&(_, way)| way > 0).collect())
    }

    /// How often it departs from the usual.
    pub(super) fn departures(&self) -> usize {
        self.0.len()
    }

    /// The next in a depth-first walk of all those with at most so many `preemptions`, after the run that made `choices`.
    pub(super) fn after(choices: &[Choice], preemptions: usize) -> Option<Self> {
        let is_preemption = |choice: &&Choice| choice.kind == Kind::Preemption && choice.taken > 0;
        let mut spent = choices.iter().filter(is_preemption).count();
        let place = choices.iter().rposition(|choice| {
            spent -= usize::from(is_preemption(&choice));
            choice.taken + 1 < choice.ways && (choice.kind != Kind::Preemption || spent < preemptions)
        })?;
        let mut next = Self::of(&choices[..place]);
        next.0.insert(place, choices[place].taken + 1);
        Some(next)
    }
}

const USUAL: &str = "usual";

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let departures: Vec<_> = self.0.iter().map(|(place, way)| format!("{place}:{way}")).collect();
        if departures.is_empty() { f.write_str(USUAL) } else { f.write_str(&departures.join(",")) }
    }
}

impl FromStr for Schedule {
    type Err = BadSchedule;

    fn from_str(text: &str) -> Result<Self, BadSchedule> {
        let departure =
            |pair: &str| pair.split_once(':').and_then(|(place, way)| place.parse().ok().zip(way.parse().ok()));
        let departures = text.split(',').map(str::trim).filter(|&part| part != USUAL).map(departure);
        departures.collect::<Option<_>>().map(Self).ok_or_else(|| BadSchedule(text.into()))
    }
}

/// Text that is not a [`Schedule`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadSchedule(String);

impl fmt::Display for BadSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is no schedule; give one as a failure prints it, such as `7:1,12:2` or `{USUAL}`", self.0)
    }
}

impl std::error::Error for BadSchedule {}
