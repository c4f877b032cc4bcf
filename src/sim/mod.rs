//! Finding a race in a unit test, and replaying it exactly.
//!
//! The real executor runs your code unchanged, a step at a time, while the simulator chooses who takes each step. Its
//! clock jumps to the next timer whenever nothing can run.
//!
//! ```
//! use fiberize::{checkpoint, sim::Sim, spawn};
//! use std::{cell::Cell, rc::Rc};
//!
//! async fn increment(count: Rc<Cell<u32>>) {
//!     let before = count.get();
//!     checkpoint().await;
//!     count.set(before + 1);
//! }
//!
//! let failure = Sim::exhaustive(1).try_check(async || {
//!     let count = Rc::new(Cell::new(0));
//!     let other = spawn(increment(count.clone())).await;
//!     increment(count.clone()).await;
//!     other.await.unwrap();
//!     if count.get() == 2 { Ok(()) } else { Err("an update was lost") }
//! });
//! assert_eq!(failure.unwrap_err().message, "an update was lost");
//! ```

mod failure;
mod journal;
mod run;
mod schedule;
mod search;
mod verdict;

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

pub use failure::{Failure, FailureKind};
pub use schedule::{BadSchedule, Schedule};
use search::Search;
pub use verdict::Verdict;

/// The environment variable that makes every simulation follow one schedule.
const REPLAY: &str = "FIBERIZE_REPLAY";

/// Which runs of a program to try.
///
/// The program must do the same whenever it is scheduled the same. If `FIBERIZE_REPLAY` holds a [`Schedule`], that is the
/// only run.
///
/// ```
/// use fiberize::{sim::Sim, spawn, yield_now};
///
/// let assumes_an_order = async || {
///     let child = spawn(async {}).await;
///     yield_now().await;
///     if child.is_finished() { Ok(()) } else { Err("the child has not run") }
/// };
/// let failure = Sim::seeds(0..100).try_check(assumes_an_order).unwrap_err();
/// let again = Sim::replay(failure.schedule).try_check(assumes_an_order).unwrap_err();
/// assert_eq!(again.message, "the child has not run");
/// ```
#[derive(Debug, Clone)]
#[must_use = "call `check`"]
pub struct Sim {
    runs: Runs,
    run_limit: u64,
    step_limit: u64,
    victims: Vec<String>,
}

#[derive(Debug, Clone)]
enum Runs {
    Seeds(Range<u64>),
    Exhaustive { preemptions: usize },
    Replay(Schedule),
}

/// What was tried, when nothing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many runs there were.
    pub runs: u64,
    /// Whether that was every interleaving within the bound on preemptions.
    pub is_exhaustive: bool,
}

impl Sim {
    fn of(runs: Runs) -> Self {
        Self { runs, run_limit: 1_000_000, step_limit: 100_000, victims: Vec::new() }
    }

    /// One random run for each seed.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn seeds(seeds: Range<u64>) -> Self {
        assert!(!seeds.is_empty(), "no seeds would check nothing; give a range such as `0..100`");
        Self::of(Runs::Seeds(seeds))
    }

    /// Every interleaving in which a fiber that could go on is switched away from at most so many times.
    /// After a yield the usual way is round robin, and any other counts as one.
    /// Two find most races, and `usize::MAX` tries all.
    pub fn exhaustive(preemptions: usize) -> Self {
        Self::of(Runs::Exhaustive { preemptions })
    }

    /// One run, as a [`Failure`] gave it. Name the same [victims](Self::cancel_at_every_step) as then.
    pub fn replay(schedule: Schedule) -> Self {
        Self::of(Runs::Replay(schedule))
    }

    /// An exhaustive search stops after so many runs, at least one, and reports that it was not complete.
    /// The default is a million.
    pub fn run_limit(self, runs: u64) -> Self {
        Self { run_limit: runs.max(1), ..self }
    }

    /// A run of more steps fails as a livelock. The default is 100,000.
    pub fn step_limit(self, steps: u64) -> Self {
        Self { step_limit: steps, ..self }
    }

    /// Also tries each run with a fiber of this name cancelled, or an actor of this name killed, before each of its
    /// steps and everyone else's. A run has at most one such fault, and a run of *n* steps brings *n* more runs.
    pub fn cancel_at_every_step(mut self, name: impl Into<String>) -> Self {
        self.victims.push(name.into());
        self
    }

    /// Runs `program` as the root fiber of each run. A run ends when that has finished.
    ///
    /// ```
    /// use fiberize::{Builder, park, sim::Sim};
    ///
    /// let report = Sim::exhaustive(2).cancel_at_every_step("worker").check(async || {
    ///     let worker = Builder::new().name("worker").spawn(park()).await;
    ///     worker.fiber().unpark();
    ///     let _finished_or_cancelled = worker.await;
    /// });
    /// assert!(report.is_exhaustive && report.runs > 1);
    /// ```
    ///
    /// # Panics
    /// With the [`Failure`], if a run goes wrong, and as [`try_check`](Self::try_check) does.
    #[track_caller]
    pub fn check<V: Verdict>(&self, program: impl AsyncFn() -> V + 'static) -> Report {
        match self.try_check(program) {
            Ok(report) => report,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// As [`check`](Self::check), but a failure is returned. [`Sim`] has an example.
    ///
    /// # Errors
    /// The first run that goes wrong, shrunk.
    ///
    /// # Panics
    /// If `FIBERIZE_REPLAY` holds text that is no schedule, a replayed schedule does not fit the program, no fiber
    /// ever has a victim's name, or an exhaustive search notices that the program does not repeat itself.
    #[track_caller]
    pub fn try_check<V: Verdict>(&self, program: impl AsyncFn() -> V + 'static) -> Result<Report, Failure> {
        let program = Rc::new(program);
        let root = || -> run::Root {
            let program = program.clone();
            Box::pin(async move { program().await.complaint(verdict::Key(())) })
        };
        let replay =
            std::env::var_os(REPLAY).filter(|text| !text.is_empty()).map(|text| text.to_string_lossy().parse());
        let replay = replay.map(|parsed| Runs::Replay(parsed.unwrap_or_else(|error| panic!("{REPLAY}: {error}"))));
        let search = Search::new(self, &root);
        let searched = match replay.as_ref().unwrap_or(&self.runs) {
            Runs::Replay(schedule) => return search.replay(schedule),
            Runs::Seeds(seeds) => search.at_random(seeds.clone()),
            Runs::Exhaustive { preemptions } => search.exhaustively(*preemptions, self.run_limit),
        };
        let report = searched.map_err(|failure| search.shrink(failure))?;
        if let Some(name) = search.missing_victim() {
            panic!(
                "no fiber was named {name:?}, so none was cancelled; check the name given to `cancel_at_every_step`"
            );
        }
        Ok(report)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extent = if self.is_exhaustive { "which is every one within the bound" } else { "which may not be all" };
        write!(f, "{} runs passed, {extent}", self.runs)
    }
}
