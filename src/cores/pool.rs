//! What the cores share: their queues of work that has not started, and who is asleep.
//!
//! No offer is missed. A core counts itself asleep and then looks in every queue, under its lock. Whoever offers work
//! pushes under that lock and then reads the count. So the sleeper sees the work, or the offerer sees the sleeper.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool as Hint, AtomicUsize as Gauge};
use std::sync::{Arc, OnceLock};

use parking::Unparker;

use crate::Priority;
use crate::kernel::ext::{Fork, ForkQueue, Handle, Placer, RemoteHandle, RemoteJob};
use crate::platform::atomic::{AtomicBool, AtomicUsize};
use crate::platform::{Lock, per_thread, unwind};
use crate::util::{Fifo, shrink_if_sparse};

/// A core that is running something counts as having so many more fibers.
const BUSY: usize = 1000;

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
    queues: Lock<Queues>,
    seems_to_have_work: Hint,
    load: Gauge,
    is_asleep: AtomicBool,
}

#[derive(Default)]
struct Queues {
    /// The owner takes the newest, which is the smallest in a recursion, and a thief the oldest.
    forks: VecDeque<Arc<dyn Fork>>,
    /// By priority.
    placed: [Fifo<RemoteJob>; 3],
    is_closed: bool,
}

enum Work {
    Fork(Arc<dyn Fork>),
    Placed(RemoteJob),
}

impl Core {
    pub(super) fn handle(&self) -> &RemoteHandle {
        self.handle.get().expect("every core has started")
    }

    pub(super) fn publish_load(&self, fibers: usize, is_busy: bool) {
        self.load.store(fibers + if is_busy { BUSY } else { 0 }, Relaxed);
    }

    fn with_queues<T>(&self, change: impl FnOnce(&mut Queues) -> T) -> T {
        let mut queues = self.queues.lock();
        let outcome = change(&mut queues);
        self.seems_to_have_work
            .store(!queues.forks.is_empty() || queues.placed.iter().any(|placed| !placed.is_empty()), Relaxed);
        shrink_if_sparse(&mut queues.forks);
        outcome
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

    pub(super) fn start_own_fork(&self, at: &Handle) -> Option<Arc<dyn Fork>> {
        let newest =
            || self.seems_to_have_work.load(Relaxed).then(|| self.with_queues(|queues| queues.forks.pop_back()))?;
        std::iter::from_fn(newest).find(|fork| fork.clone().start(at))
    }

    pub(super) fn fork_count(&self) -> usize {
        self.queues.lock().forks.len()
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
        for fork in forks {
            unwind::discard(fork);
        }
    }
}

impl WorkerPool {
    pub(super) fn new(unparkers: impl Iterator<Item = Unparker>) -> Self {
        let core = |unparker| Core {
            handle: OnceLock::new(),
            unparker,
            queues: Lock::default(),
            seems_to_have_work: false.into(),
            load: 0.into(),
            is_asleep: false.into(),
        };
        Self { cores: unparkers.map(core).collect(), sleepers: 0.into(), is_stopping: false.into() }
    }

    pub(super) fn seems_to_have_work(&self) -> bool {
        self.cores.iter().any(|core| core.seems_to_have_work.load(Relaxed))
    }

    /// Starts the oldest work of some core on the core `thief`. Unless it `is_thorough`, it goes by the hints.
    pub(super) fn steal(&self, thief: usize, at: &Handle, is_thorough: bool) -> bool {
        let (earlier, rest) = self.cores.split_at(thief);
        let take = |queues: &mut Queues| {
            queues
                .placed
                .iter_mut()
                .find_map(Fifo::pop)
                .map(Work::Placed)
                .or_else(|| queues.forks.pop_front().map(Work::Fork))
        };
        let mut victims =
            rest.iter().chain(earlier).filter(|core| is_thorough || core.seems_to_have_work.load(Relaxed));
        victims.any(|victim| victim.start_one(at, take))
    }

    /// Calls `sleep`, unless there is work to steal. An offer from now on unparks the core.
    pub(super) fn sleep_or_steal(&self, index: usize, at: &Handle, sleep: impl FnOnce()) {
        let core = &self.cores[index];
        self.sleepers.fetch_add(1, Relaxed);
        core.is_asleep.store(true, Relaxed);
        if !self.steal(index, at, true) {
            sleep();
        }
        // If it was woken for an offer and has other work, a sleeper that is left must look instead.
        if !self.mark_awake(core) && self.seems_to_have_work() {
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

    /// The lighter of two cores, which this thread takes in rotation.
    fn lightly_loaded(&self) -> usize {
        per_thread! {
            static NEXT: Cell<usize> = Cell::new(0);
        }
        let first = NEXT.with(|next| next.replace(next.get().wrapping_add(1)));
        let load = |&index: &usize| self.cores[index].load.load(Relaxed);
        let [one, other] = [0, self.cores.len() / 2].map(|offset| first.wrapping_add(offset) % self.cores.len());
        let lighter = std::cmp::min_by_key(one, other, load);
        self.cores[lighter].load.fetch_add(1, Relaxed);
        lighter
    }
}

pub(super) struct Placement(pub(super) Arc<WorkerPool>);

impl Placer for Placement {
    fn choose(&self) -> RemoteHandle {
        self.0.cores[self.0.lightly_loaded()].handle().clone()
    }

    fn offer(&self, priority: Priority, job: RemoteJob) {
        let pool = self.0.clone();
        let index = self.0.lightly_loaded();
        let mut job = Some(job);
        let core = &self.0.cores[index];
        core.with_queues(|queues| {
            // A job that is refused is dropped outside the lock.
            if let Some(job) = job.take_if(|_| !queues.is_closed) {
                queues.placed[priority as usize].push(job);
            }
        });
        if !core.is_asleep.load(Relaxed) {
            self.0.wake_a_sleeper();
        }
        let take = move |queues: &mut Queues| queues.placed[priority as usize].pop().map(Work::Placed);
        core.handle().post(priority, Box::new(move |at| _ = pool.cores[index].start_one(at, take)));
    }
}

/// Places work on one core, behind all that has been sent to it so far at any priority.
pub(super) struct BehindEarlierWork(pub(super) RemoteHandle);

impl Placer for BehindEarlierWork {
    fn choose(&self) -> RemoteHandle {
        self.0.clone()
    }

    fn offer(&self, _: Priority, job: RemoteJob) {
        let queue_behind = |job: RemoteJob, priority| -> RemoteJob {
            let handle = self.0.clone();
            Box::new(move |_| handle.post(priority, job))
        };
        let job = queue_behind(queue_behind(job, Priority::High), Priority::Normal);
        self.0.post(Priority::Low, job);
    }
}

pub(super) struct OwnForks(pub(super) Arc<WorkerPool>, pub(super) usize);

impl ForkQueue for OwnForks {
    fn offer(&self, fork: Arc<dyn Fork>) {
        self.0.cores[self.1].with_queues(|queues| queues.forks.push_back(fork));
        self.0.wake_a_sleeper();
    }

    fn pop_if_taken(&self) {
        let _taken = self.0.cores[self.1].with_queues(|queues| queues.forks.pop_back_if(|fork| !fork.is_on_offer()));
    }
}
