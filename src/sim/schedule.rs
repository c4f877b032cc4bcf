//! The choices that make one run differ from another.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// What takes steps: a fiber, or with the serial 0, an executor's own work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Thread {
    /// The root's executor is 0.
    pub(super) core: usize,
    pub(super) serial: u64,
}

impl Thread {
    pub(super) fn own_work(core: usize) -> Self {
        Self { core, serial: 0 }
    }

    pub(super) fn is_fiber(self) -> bool {
        self.serial != 0
    }
}

/// One point at which a run could have gone several ways. The usual way is 0.
#[derive(Clone)]
pub(super) struct Choice {
    pub(super) kind: Kind,
    pub(super) ways: Vec<Way>,
    pub(super) taken: usize,
    /// Its number in its series, unless it has only one way.
    pub(super) place: Option<Place>,
    /// How many pieces of steps and how many objects the run had before it, and a hash of all that it had done.
    pub(super) pieces: usize,
    pub(super) objects: usize,
    pub(super) trace: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Way {
    /// Who runs next, if the choice is about that.
    pub(super) thread: Option<Thread>,
    /// Whether it does not count as a preemption.
    pub(super) is_free: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Who runs, now that the last fiber waits or has finished.
    Successor,
    /// Who runs, although the last fiber has only reached a syscall.
    Preemption,
    /// Who runs after a yield.
    Yield,
    /// Which victim is cancelled, if any.
    Fault,
    /// Whether another core runs in the middle of a step, or a fiber before an executor's own work.
    Overlap,
    /// Whether a timer fires or a frame begins, although there is work to do.
    Timer,
    /// Whether `Cores` get executors of their own. Every search says that they do.
    Executors,
    /// Which core gets a spawn or a fork.
    Placement,
    /// What happens to a packet.
    Network,
}

impl Kind {
    /// The letter of the series in which it is numbered. A new kind needs a new series, or stored schedules would shift.
    pub(super) fn series(self) -> &'static str {
        match self {
            Self::Successor | Self::Preemption | Self::Yield | Self::Fault => "",
            Self::Overlap => "o",
            Self::Timer => "t",
            Self::Executors => "x",
            Self::Placement => "p",
            Self::Network => "n",
        }
    }

    pub(super) fn is_fault(self) -> bool {
        matches!(self, Self::Fault | Self::Network)
    }
}

const SERIES: [&str; 6] = ["o", "t", "x", "p", "n", ""];

/// A choice's series, and its number there.
pub(super) type Place = (&'static str, usize);

/// A run, as its departures from the usual: `7:1,12:2` takes way 1 at choice 7 and way 2 at choice 12. A choice with a letter,
/// as in `t3:1`, is of another kind, such as whether a timer fires, and each kind is numbered apart.
///
/// It prints and parses in that form. It fits only the program that gave it, and stays valid in later versions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Schedule(pub(super) BTreeMap<Place, usize>);

impl Schedule {
    pub(super) fn of(choices: &[Choice]) -> Self {
        let departures = choices.iter().filter(|choice| choice.taken > 0);
        Self(departures.filter_map(|choice| Some((choice.place?, choice.taken))).collect())
    }

    /// Its departures, but for those that every search makes.
    pub(super) fn departures(&self) -> Vec<Place> {
        self.0.keys().copied().filter(|&(series, _)| series != Kind::Executors.series()).collect()
    }
}

const USUAL: &str = "usual";

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let departures: Vec<_> =
            self.0.iter().map(|((series, number), way)| format!("{series}{number}:{way}")).collect();
        if departures.is_empty() { f.write_str(USUAL) } else { f.write_str(&departures.join(",")) }
    }
}

impl FromStr for Schedule {
    type Err = BadSchedule;

    fn from_str(text: &str) -> Result<Self, BadSchedule> {
        let departure = |text: &str| {
            let (series, pair) = SERIES.iter().find_map(|&series| Some((series, text.strip_prefix(series)?)))?;
            let (number, way) = pair.split_once(':')?;
            Some(((series, number.parse().ok()?), way.parse().ok()?))
        };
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
