//! One slice: choose a priority, do a piece of its own work and a batch of its turns, look at the clock, and again.

use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use super::frames::{FramePace, Frames};
use super::sched::{Event, FiberWaker, Handle, Kernel, Phase, context};
use super::turn::{Root, run_batch};
use super::types::{Counters, FiberId, Priorities, Priority, Status};
use crate::platform::{Instant, lift_host_budget, unwind};

/// A busy executor frees its spare records once they have been spare for so many batches, and an idle one at once.
const BATCHES_BEFORE_TRIM: u32 = 1024;

/// The part of an executor that only its own loop touches.
pub struct RunLoop {
    pub kernel: Rc<Kernel>,
    spare_waker: FiberWaker,
    /// The real time from the end of a `Waiting` slice until the next timer. It is `None` if there is no timer, or if the
    /// timers' clock will notify the executor itself.
    pub park_timeout: Option<Duration>,
    /// What such a clock wakes.
    notifier: Waker,
    frame_pace: FramePace,
    /// How many batches in a row have ended with most records free.
    sparse_batches: u32,
    pub last_slice: Counters,
    pub totals: Counters,
}

/// How a driver wants a slice run.
#[derive(Clone, Copy)]
pub struct SliceOptions {
    pub frames: Frames,
    /// The fibers and the own work of a lower priority are left for another slice.
    pub lowest: Priority,
    /// Present for a slice that ends as soon as no work of this priority or a higher one is left, since its driver has more.
    /// So the priority counts as busy throughout.
    pub ends_without: Option<Priority>,
    /// Whether fibers take turns. If not, only the executor's own work is done.
    pub gives_turns: bool,
    /// Present for a slice that gives a turn to this fiber alone, and does none of the executor's own work.
    pub only_fiber: Option<FiberId>,
    /// Present if the driver yields to an async host, and so renews that host's budget. The slice ends after so many
    /// turns in a row in which fibers asked nothing of this library.
    pub turns_without_syscall: Option<u64>,
}

impl SliceOptions {
    pub const USUAL: Self = Self {
        frames: Frames::Paced,
        lowest: Priority::Low,
        ends_without: None,
        gives_turns: true,
        only_fiber: None,
        turns_without_syscall: None,
    };

    /// Does only the executor's own work, as a driver does before it returns.
    pub const OWN_WORK: Self = Self { gives_turns: false, ..Self::WITHIN_A_FRAME };

    pub const NEW_FRAME: Self = Self { frames: Frames::New, ..Self::USUAL };
    pub const WITHIN_A_FRAME: Self = Self { frames: Frames::Within, ..Self::USUAL };
    pub const WITHOUT_FRAMES: Self = Self { frames: Frames::Withheld, ..Self::USUAL };
}

/// When a slice must end.
#[derive(Clone, Copy)]
pub enum Deadline {
    At(Instant),
    After(Duration),
}

/// The priorities that have work, by its kind.
#[derive(Clone, Copy)]
struct Work {
    own: Priorities,
    fibers: Priorities,
}

impl Work {
    fn any(self) -> Priorities {
        self.own.union(self.fibers)
    }

    /// The priorities that a slice with these options may serve.
    fn allowed_by(self, options: SliceOptions) -> Priorities {
        let work = if options.gives_turns { self.any() } else { self.own };
        work.down_to(options.lowest)
    }
}

/// Leaves the kernel in order, however a slice ends.
struct EnterGuard<'a>(&'a Kernel);

impl Drop for EnterGuard<'_> {
    fn drop(&mut self) {
        self.0.clear_running();
        self.0.budget.end_slice();
        if self.0.host.phase.get() == Phase::InSlice {
            self.0.host.phase.set(Phase::BetweenSlices);
        }
        context::leave(self.0);
    }
}

impl RunLoop {
    pub fn new(kernel: Rc<Kernel>) -> Self {
        Self {
            spare_waker: FiberWaker::spare(&kernel),
            park_timeout: None,
            notifier: kernel.inbox.clone().into(),
            frame_pace: FramePace::default(),
            sparse_batches: 0,
            last_slice: Counters::default(),
            totals: Counters::default(),
            kernel,
        }
    }

    /// Runs a slice, and then passes on the first panic of a hook, clock, observer or waker that it called.
    pub fn run_slice(&mut self, deadline: Deadline, options: SliceOptions, root: Option<Root>) -> Status {
        let slice = || self.run_batches(deadline, options, root);
        let (status, panic) =
            unwind::collect(|| if options.turns_without_syscall.is_some() { slice() } else { lift_host_budget(slice) });
        if let Some(payload) = panic {
            unwind::resume(payload);
        }
        status
    }

    fn run_batches(&mut self, deadline: Deadline, options: SliceOptions, mut root: Option<Root>) -> Status {
        let kernel = &self.kernel.clone();
        let began = kernel.now();
        let deadline = match deadline {
            Deadline::At(deadline) => Some(deadline),
            Deadline::After(budget) => began.checked_add(budget),
        };
        context::enter(kernel);
        let _guard = EnterGuard(kernel);
        kernel.host.phase.set(Phase::InSlice);
        kernel.budget.begin_slice(began, deadline);
        kernel.observe(|_| Event::SliceBegan { deadline });
        if self.frame_pace.begin_slice(options.frames, began) {
            kernel.begin_frame();
        }

        let mut slice = Counters { slices: 1, ..Counters::default() };
        let mut turns_without_syscall = 0;
        let mut work = self.look_for_work(began);
        let (status, ended) = loop {
            context::enter(kernel);
            let (steps, turns) = self.run_next_priority(work, options, root.as_mut());
            slice.steps += steps;
            slice.turns += turns;
            turns_without_syscall = if steps == turns { turns_without_syscall + turns } else { 0 };

            let now = kernel.now();
            work = self.look_for_work(now);
            let busy = work.any().union(options.ends_without.into_iter().collect());
            kernel.queue.charge(kernel.budget.end_batch(now), busy);
            if let Some(status) = self.try_to_sleep(work, options, now) {
                break (status, now);
            }
            let root_has_finished = root.as_ref().is_some_and(|root| root.handle.is_finished());
            let is_spinning = options.turns_without_syscall.is_some_and(|most| turns_without_syscall >= most);
            let has_run_dry = options.ends_without.is_some_and(|priority| work.any().down_to(priority).is_empty());
            if kernel.budget.is_out_of_time() || root_has_finished || is_spinning || has_run_dry {
                break (Status::OutOfTime, now);
            }
        };

        self.frame_pace.end_slice(ended);
        slice.time = ended.saturating_duration_since(began);
        slice.overshoot = ended.saturating_duration_since(deadline.map_or(ended, |deadline| deadline.max(began)));
        slice.worst_overshoot = slice.overshoot;
        self.totals.add(&slice);
        self.last_slice = slice;
        kernel.observe(|_| Event::SliceEnded { status, counters: slice });
        status
    }

    /// Finds which priorities have work, after adding the job of giving back memory if that is due.
    fn look_for_work(&mut self, now: Instant) -> Work {
        let kernel = &self.kernel;
        kernel.start_late_timers(now);
        kernel.look_for_own_work(now);
        let mut work = Work { own: kernel.with_own_work(), fibers: kernel.queue.with_fibers() };
        if kernel.release_idle_jobs(work.any().is_empty()) {
            work.own = kernel.with_own_work();
        }
        self.sparse_batches = if kernel.records.is_sparse() { self.sparse_batches + 1 } else { 0 };
        let is_time_to_trim = self.sparse_batches > if work.any().is_empty() { 0 } else { BATCHES_BEFORE_TRIM };
        #[expect(unsafe_code)]
        // SAFETY: it is called only here and as the executor's own work, both of which are between turns.
        let trim = |kernel: &Kernel| unsafe { kernel.records.trim() };
        if is_time_to_trim && !kernel.is_closed() && trim(kernel) {
            let weak = Rc::downgrade(kernel);
            kernel.defer(Priority::Low, Box::new(move || weak.upgrade().is_some_and(|kernel| trim(&kernel))));
            work.own = kernel.with_own_work();
        }
        work
    }

    /// Gives one batch to the priority that is furthest behind. Returns the fibers' steps and turns in it.
    fn run_next_priority(&mut self, work: Work, options: SliceOptions, root: Option<&mut Root>) -> (u64, u64) {
        let kernel = &self.kernel;
        if let Some(id) = options.only_fiber {
            if !kernel.queue.move_to_front(|fiber| kernel.id_of(fiber) == id) {
                return (0, 0);
            }
        } else {
            let has_frame_work = |priority| kernel.has_frame_work(priority);
            let Some(priority) = kernel.queue.choose(work.allowed_by(options), has_frame_work) else { return (0, 0) };
            if work.own.contains(priority) && !kernel.do_own_work(priority) {
                return (0, 0);
            }
            kernel.rewind_own_work(priority);
            if !options.gives_turns {
                return (0, 0);
            }
        }
        let spent_before = kernel.budget.spent();
        let turns = run_batch(kernel, &mut self.spare_waker, root);
        (kernel.budget.spent() - spent_before, turns)
    }

    /// Returns the slice's status if it has nothing more to do. If no other slice would have either, the executor sleeps.
    fn try_to_sleep(&mut self, work: Work, options: SliceOptions, now: Instant) -> Option<Status> {
        let kernel = &self.kernel;
        if !work.allowed_by(options).is_empty() {
            return None;
        }
        if !work.any().is_empty() {
            return Some(Status::OutOfTime);
        }
        let mut next_timer = kernel.next_timer();
        self.park_timeout = None;
        if let Some(due) = next_timer {
            let clock = &kernel.host.timer_clock().source;
            // A clock that panics will not notify the executor, so the host must call again.
            let Some(timeout) = unwind::call_out(|| clock.wait_for(due, &self.notifier)) else {
                return Some(Status::OutOfTime);
            };
            self.park_timeout = timeout;
        }
        let Some(for_groups) = unwind::call_out(|| kernel.wait_for_clocks_of_groups()) else {
            return Some(Status::OutOfTime);
        };
        let is_due = [self.park_timeout, for_groups].contains(&Some(Duration::ZERO));
        if is_due || kernel.has_work() || !kernel.inbox.try_sleep() {
            return None;
        }
        kernel.host.phase.set(Phase::Asleep);
        let for_frame = self.frame_pace.wait(options.frames, now).filter(|_| kernel.has_frame_waiters());
        if let Some(wait) = earlier(for_groups, for_frame) {
            next_timer = earlier(next_timer, kernel.timer_now().checked_add(wait));
            self.park_timeout = earlier(self.park_timeout, Some(wait));
        }
        Some(if kernel.alive() == 0 { Status::Done } else { Status::Waiting { next_timer } })
    }
}

/// The earlier of two times, of which `None` is never.
fn earlier<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

/// Finishes the fibers of a closed executor, unless that is already under way.
pub fn shutdown(kernel: &Rc<Kernel>) {
    if kernel.host.phase.get() == Phase::InSlice {
        return;
    }
    let mut run_loop = RunLoop::new(kernel.clone());
    loop {
        // A hook's panic has been printed already, and must not keep destructors from running.
        unwind::ignore(|| _ = run_loop.run_slice(Deadline::After(Duration::MAX), SliceOptions::USUAL, None));
        if kernel.host.phase.get() == Phase::Asleep && kernel.alive() == 0 {
            break;
        }
    }
    kernel.host.phase.set(Phase::BetweenSlices);
}

impl Handle {
    /// Tells the host of a root fiber that may have been spawned outside a slice. If the executor has been dropped, there
    /// is no host, and this finishes the fiber as cancelled.
    #[inline]
    pub fn announce_spawn(&self) {
        self.kernel.tell_host();
        if self.kernel.is_closed() {
            shutdown(&self.kernel);
        }
    }
}
