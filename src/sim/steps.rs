//! Who takes the next step.

use std::collections::BTreeSet;

use super::Sharing;
use super::cores::{Core, Home};
use super::executor::Order;
use super::footprint::{Footprint, Memory};
use super::journal::called;
use super::run::{End, Run};
use super::schedule::{Kind, Thread, Way};
use crate::kernel::ext::Runnable;
use crate::util::probe::Object;

/// As long as a real turn. Without it, a loop that waits for another fiber would pass for a livelock.
const MOST_STEPS_PASSED_OVER: usize = 2000;
/// How many steps a search lets a higher priority keep the others waiting at no cost. A real one has only its share.
const MOST_STEPS_BY_PRIORITY: usize = 64;

impl Run {
    fn has_own_work(&self, core: &Core) -> bool {
        let view = core.view.borrow();
        view.has_own_work || core.inbox.has_messages() || view.next_timer.is_some_and(|due| due <= self.clock.now())
    }

    /// Those who could go next, by core and then in the order of its run queue.
    pub(super) fn candidates(&self) -> Vec<Thread> {
        let mut threads = Vec::new();
        for (index, core) in self.cores.borrow().iter().enumerate() {
            if let Some(busy) = core.busy_with.get() {
                threads.extend(core.stopped_before.get().map(|_| busy));
                continue;
            }
            threads.extend(core.view.borrow().runnable.iter().map(|it| Thread { core: index, serial: it.id.serial() }));
            if core.has_put_off_work.get() && self.has_own_work(core) {
                threads.push(Thread::own_work(index));
            }
        }
        threads
    }

    fn runnable(&self, thread: Thread) -> Option<Runnable> {
        self.core(thread.core).view.borrow().runnable.iter().find(|fiber| fiber.id.serial() == thread.serial).copied()
    }

    /// Does a piece of some executor's own work, or puts that off for another step. Returns false if there is none.
    pub(super) fn do_own_work(&self, home: Home<'_, '_>) -> Result<bool, End> {
        let is_due =
            |core: &Core| core.busy_with.get().is_none() && !core.has_put_off_work.get() && self.has_own_work(core);
        let Some(index) = self.cores.borrow().iter().position(|core| is_due(core)) else { return Ok(false) };
        let own_work = Thread::own_work(index);
        let chosen = self.choose_an_overlap(own_work)?;
        if chosen != own_work {
            self.core(index).has_put_off_work.set(true);
            self.latest.set(Some(chosen));
        }
        self.let_run(home, chosen);
        Ok(true)
    }

    /// Decides whether `thread` stops before an effect on `object`. If so, it has chosen who goes next.
    pub(super) fn stops_before(&self, thread: Thread, object: Object) -> bool {
        let core = self.core(thread.core);
        let may_stop =
            self.cores.borrow().len() > 1 && core.busy_with.get().is_some() && self.record.borrow().has_acted;
        if !may_stop || self.is_over() || self.is_aside.get() {
            return false;
        }
        match self.choose_an_overlap(thread) {
            Ok(chosen) if chosen == thread => self.begin_piece(thread, true),
            Ok(chosen) => {
                core.stopped_before.set(Some(object));
                self.latest.set(Some(chosen));
                self.chosen.set(Some(chosen));
                let remark = format!("{} stops in the middle of its step", called(thread, None));
                self.record.borrow_mut().journal.remark(if thread.is_fiber() {
                    remark
                } else {
                    "an exit is half done".into()
                });
                return true;
            }
            Err(end) => self.end_with(end),
        }
        false
    }

    /// The others are those who could run, and any own work that the step so far has made for them.
    fn choose_an_overlap(&self, usual: Thread) -> Result<Thread, End> {
        let mut others = self.candidates();
        for (index, core) in self.cores.borrow().iter().enumerate() {
            let is_in_a_step = self.core(usual.core).busy_with.get().is_some();
            if is_in_a_step && core.busy_with.get().is_none() && !core.has_put_off_work.get() && self.has_own_work(core)
            {
                others.push(Thread::own_work(index));
            }
        }
        let threads: Vec<_> = [usual].into_iter().chain(others).collect();
        let ways = threads.iter().map(|&thread| Way { thread: Some(thread), is_free: thread == usual }).collect();
        Ok(threads[self.record.borrow_mut().choose(Kind::Overlap, ways).ok_or(End::Abandoned)?])
    }

    pub(super) fn choose_a_step(&self, mut threads: Vec<Thread>) -> Result<Thread, End> {
        let mut passed_over = self.passed_over.borrow_mut();
        let waited = |thread: &Thread| passed_over.get(thread).map_or(0, |steps| steps + 1);
        *passed_over = threads.iter().map(|thread| (*thread, waited(thread))).collect();
        let patience = MOST_STEPS_PASSED_OVER + threads.len();
        let chosen = match threads.iter().find(|thread| passed_over[thread] > patience) {
            Some(&overdue) => overdue,
            None => {
                let follows_priority = passed_over.values().all(|&steps| steps <= MOST_STEPS_BY_PRIORITY);
                let (kind, most_urgent) = self.put_the_usual_first(&mut threads);
                let is_free = |way, thread| {
                    kind == Kind::Successor || way == 0 || (follows_priority && most_urgent == Some(thread))
                };
                let ways = (0..).zip(&threads).map(|(way, &it)| Way { thread: Some(it), is_free: is_free(way, it) });
                threads[self.record.borrow_mut().choose(kind, ways.collect()).ok_or(End::Abandoned)?]
            }
        };
        passed_over.remove(&chosen);
        self.latest.set(Some(chosen));
        Ok(chosen)
    }

    /// The usual way is to go on with the latest fiber, unless it has yielded or waits. Also gives the fiber that priorities
    /// would have next on its core.
    fn put_the_usual_first(&self, threads: &mut [Thread]) -> (Kind, Option<Thread>) {
        let Some(place) = threads.iter().position(|&thread| Some(thread) == self.latest.get()) else {
            return (Kind::Successor, None);
        };
        let latest = threads[place];
        let first = threads.iter().copied().find(|thread| thread.core == latest.core);
        if !latest.is_fiber() || self.record.borrow().at_a_call.contains(&latest.core) {
            threads[..=place].rotate_right(1);
            let priority = |thread| self.runnable(thread).map(|fiber| fiber.priority);
            return (Kind::Preemption, first.filter(|&first| priority(first) != priority(latest)));
        }
        threads[place..].rotate_left(1);
        // It goes behind the others of its priority, where the run queue has it already.
        (Kind::Yield, first)
    }

    pub(super) fn let_run(&self, home: Home<'_, '_>, thread: Thread) {
        let core = self.core(thread.core);
        if core.stopped_before.get().is_some() {
            return self.resume(thread);
        }
        self.begin_piece(thread, false);
        let Some(fiber) = self.runnable(thread) else {
            core.has_put_off_work.set(false);
            return self.order(home, thread, Order::OwnWork);
        };
        self.count_a_step(thread);
        self.order(home, thread, Order::Step(fiber.id));
    }

    pub(super) fn begin_piece(&self, thread: Thread, is_continuation: bool) {
        let (sharing, cores) = (self.options.sharing, self.cores.borrow());
        let by_actor = sharing == Sharing::WithinActors && cores.len() == 1;
        let mut memory = BTreeSet::from([match self.runnable(thread).filter(|_| by_actor) {
            Some(fiber) => Memory::Actor(fiber.actor.map(|actor| actor.serial())),
            None => Memory::Core(thread.core),
        }]);
        if sharing == Sharing::BetweenSteps && !is_continuation && thread.is_fiber() {
            memory.insert(Memory::AllCores);
        }
        // Among several priorities, the order of two steps decides which ways are free after them.
        let view = cores[thread.core].view.borrow();
        let has_priorities = view.runnable.windows(2).any(|pair| pair[0].priority != pair[1].priority);
        let is_everything = sharing == Sharing::Anywhere || has_priorities || (by_actor && !thread.is_fiber());
        let footprint = Footprint { memory, is_everything, ..Footprint::default() };
        self.record.borrow_mut().begin_piece(thread, footprint, is_continuation);
    }
}
