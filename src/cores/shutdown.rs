//! Stopping the cores within a limit.

use std::fmt;
use std::time::Duration;

use super::Cores;
use super::placement::BehindEarlierWork;
use super::pool::Core;
use crate::inspect::FiberInfo;
use crate::kernel::ext::{Handle, Placer};
use crate::platform::{has_ended, mpsc, receive_within};
use crate::{Instant, Priority};

/// How often a shutdown asks the cores whether they are done.
const POLL: Duration = Duration::from_millis(1);
/// How long past the limit the cores have to say what is unfinished, and then as long again to drop it.
const GRACE: Duration = Duration::from_millis(100);
/// How many fibers the text of `Unfinished` names.
const MOST_NAMED: usize = 10;

impl Cores {
    /// Blocks until every fiber has finished, or `limit` has passed, and then drops the cores. Stop actors first: one
    /// that only waits for mail has not finished.
    ///
    /// It returns at most 0.2 seconds after the limit. A thread that is still in a long step or in destructors by then is
    /// left to end by itself.
    ///
    /// # Errors
    /// With what was unfinished when the time ran out, and has been cancelled.
    ///
    /// # Panics
    /// On the thread of one of these cores, or under the [simulator](crate::sim), since it would wait for itself.
    #[track_caller]
    pub fn shutdown(mut self, limit: Duration) -> Result<(), Unfinished> {
        self.assert_can_be_waited_for();
        let outcome = self.wait_until_done(limit);
        self.tell_to_stop();
        let told = Instant::now();
        while self.threads.iter().any(|thread| !has_ended(thread)) && told.elapsed() < GRACE {
            std::thread::sleep(POLL / 10);
        }
        // Even one that has ended may be in the destructors of its thread-locals, so none is joined.
        self.threads.clear();
        outcome
    }

    /// As [`shutdown`](Self::shutdown), for a caller that must not block: a fiber of another executor, or a tokio task.
    ///
    /// The shutdown begins at once, on a thread of its own, and goes on if the future is dropped.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let cores = fiberize::cores::Cores::new()?;
    /// fiberize::Builder::new().name("idler").spawn_via(&cores.spawner(), fiberize::park).detach();
    /// let unfinished = fiberize::block_on(cores.shutdown_async(Duration::from_millis(10))).unwrap_err();
    /// println!("{unfinished}");
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Errors
    /// As `shutdown`.
    ///
    /// # Panics
    /// As `shutdown`, and if no thread can be started.
    #[track_caller]
    pub fn shutdown_async(self, limit: Duration) -> impl Future<Output = Result<(), Unfinished>> + Send + use<> {
        self.assert_can_be_waited_for();
        let (handle, finish) = Handle::handle_for_thread();
        std::thread::spawn(move || finish(self.shutdown(limit)));
        async { handle.await.expect("a shutdown runs no user code on its own thread") }
    }

    #[track_caller]
    fn assert_can_be_waited_for(&self) {
        assert!(
            !self.is_simulated(),
            "a shutdown of `Cores` would block the simulator; await the fibers' handles instead"
        );
        assert!(
            self.own_index().is_none(),
            "a shutdown of `Cores` would wait for its own caller; call it from another thread"
        );
    }

    fn wait_until_done(&self, limit: Duration) -> Result<(), Unfinished> {
        let began = Instant::now();
        let last_answer = limit.saturating_add(GRACE);
        // A fiber may start another on a core that has been asked already, so the answer must be the same twice.
        let mut earlier = None;
        loop {
            // Work that is on offer may likewise be stolen by a core that has answered.
            let has_offers = self.pool.best_offer().is_some();
            let is_late = began.elapsed() >= limit;
            let question = if is_late { Answer::with_fibers } else { Answer::brief };
            let answers =
                self.ask_each(if is_late { last_answer } else { limit }.saturating_sub(began.elapsed()), question);
            let counts: Option<Vec<_>> = answers
                .iter()
                .map(|answer| answer.as_ref().filter(|answer| answer.is_done).map(|answer| answer.spawned))
                .collect();
            let counts = counts.filter(|_| !has_offers);
            if counts.is_some() && counts == earlier {
                return Ok(());
            }
            let unfinished = Unfinished::of(answers);
            let has_culprits = !unfinished.fibers.is_empty() || !unfinished.blocked_cores.is_empty();
            if is_late && (has_culprits || began.elapsed() >= last_answer) {
                return Err(unfinished);
            }
            if counts.is_none() {
                std::thread::sleep(POLL);
            }
            earlier = counts;
        }
    }

    /// Asks all the cores at once. One that has not answered within `patience` gives `None`.
    fn ask_each<T: Send + 'static>(&self, patience: Duration, question: fn(&Handle) -> T) -> Vec<Option<T>> {
        let began = Instant::now();
        let ask = |core: &Core| {
            let (answer, answers) = mpsc::channel();
            let job = Box::new(move |executor: &Handle| _ = answer.send(question(executor)));
            BehindEarlierWork(core.handle().clone()).offer(Priority::High, job);
            answers
        };
        let asked: Vec<_> = self.pool.cores.iter().map(ask).collect();
        asked.iter().map(|answers| receive_within(answers, patience.saturating_sub(began.elapsed()))).collect()
    }
}

/// What a core says of itself during a shutdown.
struct Answer {
    /// How many fibers it has ever started.
    spawned: u64,
    is_done: bool,
    fibers: Vec<FiberInfo>,
}

impl Answer {
    fn brief(core: &Handle) -> Self {
        Self { spawned: core.spawned(), is_done: core.is_done(), fibers: Vec::new() }
    }

    fn with_fibers(core: &Handle) -> Self {
        Self { fibers: core.snapshot().0, ..Self::brief(core) }
    }
}

/// What was left when the time given to [`Cores::shutdown`] ran out.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unfinished {
    /// The fibers of the cores that answered.
    pub fibers: Vec<FiberInfo>,
    /// The index of each core that did not, as it was held up in a long step.
    pub blocked_cores: Vec<usize>,
}

impl Unfinished {
    fn of(answers: Vec<Option<Answer>>) -> Self {
        let blocked_cores = (0..answers.len()).filter(|&index| answers[index].is_none()).collect();
        Self { fibers: answers.into_iter().flatten().flat_map(|answer| answer.fibers).collect(), blocked_cores }
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time for the shutdown ran out, and what was unfinished has been cancelled")?;
        for index in &self.blocked_cores {
            write!(f, "\n  core {index}, which is in a long step")?;
        }
        for fiber in self.fibers.iter().take(MOST_NAMED) {
            let name = fiber.name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
            write!(f, "\n  {}{name}, spawned at {}", fiber.id, fiber.spawn_site)?;
        }
        match self.fibers.len().saturating_sub(MOST_NAMED) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl std::error::Error for Unfinished {}
