//! What the cores share: their queues of work that has not started, and who is asleep.
//!
//! No offer is missed. A core counts itself asleep and then looks in every queue, under its lock. Whoever offers work
//! pushes under that lock and then reads the count. So the sleeper sees the work, or the offerer sees the sleeper.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool as Wish, AtomicU8 as Hint};
use std::sync::{Arc, OnceLock};

use parking::Unparker;

use super::placement::Load;
use crate::Priority;
use crate::kernel::ext::{Fork, ForkQueue, Handle, RemoteHandle, RemoteJob};
use crate::platform::atomic::{AtomicBool, AtomicUsize};
use crate::platform::{Lock, unwind};
use crate::util::{Fifo, shrink_if_sparse};

/// A thief offers forks in its turn, so a few offers from each core soon feed any number.
const MOST_WANTED_FORKS: usize = 4;

pub(super) struct WorkerPool {
    pub(super) cores: Box<[Core]>,
    sleepers: AtomicUsize,
    pub(super) is_stopping: AtomicBool,
}

/// Aligned, so that no two share a cache line.
#[repr(align(128))]
pub(super) struct Core {
    /// Set before `Cores` is handed to its user.
    pub(super) handle: OnceLock<RemoteHandle>,
    pub(super) unparker: Unparker,
    pub(super) load: Load,
    queues: Lock<Queues>,
    /// Has a bit for each priority of which the queues seem to hold work.
    offered: Hint,
    /// How many forks it keeps on offer if it can, and whether it has fewer.
    wanted_forks: usize,
    wants_forks: Arc<Wish>,
    is_asleep: AtomicBool,
}

/// Each is indexed by priority.
#[derive(Default)]
struct Queues {
    /// The owner takes the newest, which is the smallest in a recursion, and a thief the oldest.
    forks: [VecDeque<Arc<dyn Fork>>; 3],
    placed: [Fifo<RemoteJob>; 3],
    is_closed: bool,
}

enum Work {
    Fork(Arc<dyn Fork>),
    Placed(RemoteJob),
}

fn bit(priority: Priority) -> u8 {
    1 << priority as u8
}

impl Queues {
    fn fork_count(&self) -> usize {
        self.forks.iter().map(VecDeque::len).sum()
    }

    fn has(&self, priority: Priority) -> bool {
        !self.forks[priority as usize].is_empty() || !self.placed[priority as usize].is_empty()
    }

    fn pop_placed(&mut self, priority: Priority) -> Option<Work> {
        self.placed[priority as usize].pop().map(Work::Placed)
    }

    fn pop_oldest(&mut self, priority: Priority) -> Option<Work> {
        self.pop_placed(priority).or_else(|| self.forks[priority as usize].pop_front().map(Work::Fork))
    }
}

impl Core {
    pub(super) fn handle(&self) -> &RemoteHandle {
        self.handle.get().expect("every core has started")
    }

    fn with_queues<T>(&self, change: impl FnOnce(&mut Queues) -> T) -> T {
        let mut queues = self.queues.lock();
        let outcome = change(&mut queues);
        self.offered.store(Priority::all().filter(|&priority| queues.has(priority)).map(bit).sum(), Relaxed);
        self.wants_forks.store(queues.fork_count() < self.wanted_forks, Relaxed);
        for forks in &mut queues.forks {
            shrink_if_sparse(forks);
        }
        outcome
    }

    fn seems_to_offer(&self, priority: Priority) -> bool {
        self.offered.load(Relaxed) & bit(priority) != 0
    }

    /// Starts one piece of work that `take` finds here. Returns false if there is none.
    fn start_one(&self, at: &Handle, take: impl Fn(&mut Queues) -> Option<Work>) -> bool {
        loop {
            match self.with_queues(&take) {
                Some(Work::Fork(fork)) if fork.clone().start(at) => return true,
                Some(Work::Fork(_)) => {}
                Some(Work::Placed(job)) => break job(at),
                None => return false,
            }
        }
        at.announce_spawn();
        true
    }

    pub(super) fn start_own_fork(&self, at: &Handle, priority: Priority) -> Option<Arc<dyn Fork>> {
        let pop = || self.with_queues(|queues| queues.forks[priority as usize].pop_back());
        std::iter::from_fn(|| self.seems_to_offer(priority).then(pop)?).find(|fork| fork.clone().start(at))
    }

    pub(super) fn fork_count(&self) -> usize {
        self.queues.lock().fork_count()
    }

    /// Refuses work from now on, and drops what is waiting.
    pub(super) fn close(&self) {
        let closed = Queues { is_closed: true, ..Queues::default() };
        let Queues { forks, placed, .. } = self.with_queues(|queues| std::mem::replace(queues, closed));
        for mut jobs in placed {
            while let Some(job) = jobs.pop() {
                unwind::discard(job);
            }
        }
        for fork in forks.into_iter().flatten() {
            unwind::discard(fork);
        }
    }
}

impl WorkerPool {
    pub(super) fn new(unparkers: impl ExactSizeIterator<Item = Unparker>) -> Self {
        let wanted_forks = MOST_WANTED_FORKS.min(unparkers.len().saturating_sub(1));
        let core = |unparker| Core {
            handle: OnceLock::new(),
            unparker,
            load: Load::new(),
            queues: Lock::default(),
            offered: 0.into(),
            wanted_forks,
            wants_forks: Arc::new((wanted_forks > 0).into()),
            is_asleep: false.into(),
        };
        Self { cores: unparkers.map(core).collect(), sleepers: 0.into(), is_stopping: false.into() }
    }

    /// The highest priority of which any core seems to offer work.
    pub(super) fn best_offer(&self) -> Option<Priority> {
        let offered = self.cores.iter().fold(0, |bits, core| bits | core.offered.load(Relaxed));
        Priority::all().find(|&priority| offered & bit(priority) != 0)
    }

    /// Starts the most urgent work that seems to be on offer on the core `index`, if that has a higher priority than
    /// `runnable`. Among equals, the core's own forks go first.
    pub(super) fn take_work(&self, index: usize, at: &Handle, runnable: Option<Priority>) -> bool {
        Priority::all().take_while(|&priority| Some(priority) != runnable).any(|priority| {
            self.cores[index].start_own_fork(at, priority).is_some()
                || self.victims(index).any(|victim| {
                    victim.seems_to_offer(priority) && victim.start_one(at, |queues| queues.pop_oldest(priority))
                })
        })
    }

    fn victims(&self, thief: usize) -> impl Iterator<Item = &Core> {
        let (earlier, rest) = self.cores.split_at(thief);
        rest.iter().chain(earlier)
    }

    /// Calls `sleep`, unless there is work to steal. An offer from now on unparks the core.
    pub(super) fn sleep_or_steal(&self, index: usize, at: &Handle, sleep: impl FnOnce()) {
        let core = &self.cores[index];
        self.sleepers.fetch_add(1, Relaxed);
        core.is_asleep.store(true, Relaxed);
        let take = |queues: &mut Queues| Priority::all().find_map(|priority| queues.pop_oldest(priority));
        if !self.victims(index).any(|victim| victim.start_one(at, take)) {
            sleep();
        }
        // If it was woken for an offer and has other work, a sleeper that is left must look instead.
        if !self.mark_awake(core) && self.best_offer().is_some() {
            self.wake_a_sleeper();
        }
    }

    /// Counts `core` as awake. Returns whether it was counted as asleep until now.
    fn mark_awake(&self, core: &Core) -> bool {
        let was_asleep = core.is_asleep.swap(false, Relaxed);
        if was_asleep {
            self.sleepers.fetch_sub(1, Relaxed);
        }
        was_asleep
    }

    #[inline]
    fn wake_a_sleeper(&self) {
        if self.sleepers.load(Relaxed) > 0
            && let Some(core) = self.cores.iter().find(|core| self.mark_awake(core))
        {
            core.unparker.unpark();
        }
    }

    /// Has the core `index` do `job`, unless another gets to it first.
    pub(super) fn place(self: &Arc<Self>, index: usize, priority: Priority, job: RemoteJob) {
        let mut job = Some(job);
        let core = &self.cores[index];
        core.with_queues(|queues| {
            // A job that is refused is dropped outside the lock.
            if let Some(job) = job.take_if(|_| !queues.is_closed) {
                queues.placed[priority as usize].push(job);
            }
        });
        if !core.is_asleep.load(Relaxed) {
            self.wake_a_sleeper();
        }
        let pool = self.clone();
        let start = move |at: &Handle| _ = pool.cores[index].start_one(at, |queues| queues.pop_placed(priority));
        core.handle().post(priority, Box::new(start));
    }
}

pub(super) struct OwnForks(pub(super) Arc<WorkerPool>, pub(super) usize);

impl ForkQueue for OwnForks {
    fn offer(&self, priority: Priority, fork: Arc<dyn Fork>) {
        self.0.cores[self.1].with_queues(|queues| queues.forks[priority as usize].push_back(fork));
        self.0.wake_a_sleeper();
    }

    fn pop_if_taken(&self, priority: Priority) {
        let pop = |queues: &mut Queues| queues.forks[priority as usize].pop_back_if(|fork| !fork.is_on_offer());
        let _taken = self.0.cores[self.1].with_queues(pop);
    }

    fn wants_more(&self) -> Arc<Wish> {
        self.0.cores[self.1].wants_forks.clone()
    }

    fn width(&self) -> usize {
        self.0.cores.len()
    }
}
