//! Finding a race in a unit test, and replaying it exactly.
//!
//! The real executor runs your code unchanged, a step at a time, while the simulator chooses who takes each step. Its
//! clock jumps to the next timer whenever nothing can run, and as one of the choices, while something can.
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

mod cores;
mod executor;
mod exhaustive;
mod failure;
mod footprint;
mod journal;
mod random;
mod record;
mod report;
mod run;
mod schedule;
mod search;
mod steps;
mod threads;
mod verdict;

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

pub use failure::{Failure, FailureKind};
use random::{Pct, Walk};
pub use report::Report;
pub use schedule::{BadSchedule, Schedule};
use search::Search;
pub use verdict::Verdict;

/// The name of the fiber that times a node's heartbeats.
pub(crate) const HEARTBEAT: &str = "heartbeat of a node";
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
    has_network_faults: bool,
    steady_from: Duration,
    steady_fibers: Vec<String>,
    sharing: Sharing,
}

/// Where a program shares plain memory, such as a `Cell`, a `Mutex` or another crate's channel, which the simulator cannot see.
///
/// An exhaustive search does not try both orders of two things that share neither that, nor an actor, a semaphore or the like.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sharing {
    /// Anywhere, so no order is left out.
    Anywhere,
    /// Between any two steps, so every order of whole steps is tried. Two steps overlap only where they use the same actor or
    /// the like.
    #[default]
    BetweenSteps,
    /// Only among the fibers of one executor.
    WithinCores,
    /// Only within each actor and its children, and among the fibers that are in no actor. With `Cores`, it is `WithinCores`.
    WithinActors,
}

#[derive(Debug, Clone)]
enum Runs {
    Seeds(Range<u64>),
    Pct { seeds: Range<u64>, depth: u32 },
    Exhaustive { preemptions: usize },
    Replay(Schedule),
}

impl Sim {
    fn of(runs: Runs) -> Self {
        Self {
            runs,
            run_limit: 1_000_000,
            step_limit: 100_000,
            victims: Vec::new(),
            has_network_faults: false,
            steady_from: Duration::MAX,
            steady_fibers: vec![HEARTBEAT.into()],
            sharing: Sharing::default(),
        }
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

    /// One run for each seed, by probabilistic concurrency testing, for a program that is too large to exhaust.
    ///
    /// A bug's *depth* is how many pairs of steps must come in a certain order for it to show, and is seldom over 3. With *n*
    /// fibers and *k* steps, each run after the first finds a bug of this depth with a chance of at least 1 / (*n* · *k*^(depth − 1)).
    ///
    /// # Panics
    /// If there is no seed, or the depth is zero.
    #[track_caller]
    pub fn pct(seeds: Range<u64>, depth: u32) -> Self {
        assert!(depth > 0, "no bug has a depth of zero; give one such as 2");
        Self { runs: Runs::Pct { seeds: seeds.clone(), depth }, ..Self::seeds(seeds) }
    }

    /// Every interleaving with at most so many preemptions. A bound of 2 finds most races, and `usize::MAX` tries all.
    ///
    /// A preemption is a switch away from a fiber that could go on, or a timer that fires while there is work to do. A switch
    /// that round robin or the priorities would make does not count.
    pub fn exhaustive(preemptions: usize) -> Self {
        Self::of(Runs::Exhaustive { preemptions })
    }

    /// One run, as a [`Failure`] gave it. Give the same faults and steady timers as then.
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

    /// Also tries each run with a fault at each packet that a `node::Network` carries: the packet is dropped, its two nodes are
    /// cut apart for good, or its sender crashes. A run has at most one fault, of this kind or a cancel.
    pub fn network_fault_at_every_packet(self) -> Self {
        Self { has_network_faults: true, ..self }
    }

    /// Has a timer wait until nothing else can run, for as long as it is due in `span` or later. So it says that no work takes
    /// that long, and with zero, that none takes any time.
    pub fn steady_timers_from(self, span: Duration) -> Self {
        Self { steady_from: span, ..self }
    }

    /// Has the timers of the fibers and actors of this name never beat work by themselves, as those of a node's heartbeats do not.
    /// The root is named `root`, and the timer of an ask is the asker's.
    pub fn steady_timers_of(mut self, name: impl Into<String>) -> Self {
        self.steady_fibers.push(name.into());
        self
    }

    /// Says where the program shares plain memory. The less it does, the fewer runs an exhaustive search needs.
    pub fn sharing(self, sharing: Sharing) -> Self {
        Self { sharing, ..self }
    }

    /// Runs `program` as the root fiber of each run. A run ends when that and all its children have finished.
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
    /// The first run that goes wrong, shrunk. Its schedule has been replayed.
    ///
    /// # Panics
    /// If `FIBERIZE_REPLAY` holds text that is no schedule, a replayed schedule does not fit the program, no fiber
    /// ever has a victim's name, or the program does not repeat itself.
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
            Runs::Seeds(seeds) => search.at_random(seeds.clone(), |random, _| Walk::new(random)),
            Runs::Pct { seeds, depth } => {
                search.at_random(seeds.clone(), |random, steps| Pct::new(random, *depth, steps))
            }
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
