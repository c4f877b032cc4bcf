//! The executors of a run: giving each its orders, and stopping one in the middle of a step.
//!
//! The root's executor is on the simulator's own thread. While it has stopped in a step, the others are run from inside that step.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::executor::{Obedient, Order, Signal, View};
use super::run::{End, Run};
use super::schedule::{Kind, Thread};
use super::threads::{CoreThread, FromCore, Watch, needs_answer};
use crate::SendSpawner;
use crate::kernel::ext::{Placer, RemoteHandle};
use crate::util::probe::{NetworkFault, Note, Object};

/// So many rounds of slices are given to cancelled fibers. Dropping their executors does the rest.
const MOST_ROUNDS_TO_WIND_UP: usize = 100_000;

pub(super) struct Core {
    /// Absent for the root's.
    thread: Option<CoreThread>,
    pub(super) inbox: RemoteHandle,
    pub(super) view: RefCell<View>,
    /// Who is carrying out its order.
    pub(super) busy_with: Cell<Option<Thread>>,
    /// Present while that has stopped, with the effect that it is about to have.
    pub(super) stopped_before: Cell<Option<Object>>,
    /// Whether its own work has been passed over, and so waits to be chosen as a fiber does.
    pub(super) has_put_off_work: Cell<bool>,
}

impl Core {
    pub(super) fn new(thread: Option<CoreThread>, inbox: RemoteHandle) -> Rc<Self> {
        let (view, busy_with, stopped_before, has_put_off_work) = Default::default();
        Rc::new(Self { thread, inbox, view, busy_with, stopped_before, has_put_off_work })
    }
}

/// The root's executor, unless that is in a step.
pub(super) type Home<'a, 'b> = Option<&'a mut Obedient<'b>>;

impl Run {
    pub(super) fn core(&self, index: usize) -> Rc<Core> {
        self.cores.borrow()[index].clone()
    }

    pub(super) fn is_any_stopped(&self) -> bool {
        self.cores.borrow().iter().any(|core| core.stopped_before.get().is_some())
    }

    /// Answers `Cores::build`.
    pub(super) fn add_cores(&self, count: usize) -> Option<(Vec<SendSpawner>, SendSpawner)> {
        self.ask(Kind::Executors, 2).checked_sub(1)?;
        let (threads, any) = CoreThread::start_all(count, &self.clock, &self.options.steady_fibers, &self.watch);
        let spawners: Vec<_> = threads.iter().map(|thread| thread.spawner.clone()).collect();
        let cores =
            threads.into_iter().zip(&spawners).map(|(thread, spawner)| Core::new(Some(thread), spawner.choose()));
        self.cores.borrow_mut().extend(cores);
        Some((spawners, any))
    }

    /// Has `thread` carry out `order` on its core, until that is done or stops.
    pub(super) fn order(&self, home: Home<'_, '_>, thread: Thread, order: Order) {
        let core = self.core(thread.core);
        core.busy_with.set(Some(thread));
        self.watch.progress.fetch_add(1, Relaxed);
        if let Some(own_thread) = &core.thread {
            own_thread.order(order);
            return self.follow(&core, own_thread, self.is_any_stopped().then_some(&self.watch));
        }
        let view = home.expect("an executor that is in a step gets no order").obey(order);
        core.view.replace(view);
        core.busy_with.set(None);
    }

    /// Lets a core that has stopped go on. The root's does so by a return to its step.
    pub(super) fn resume(&self, thread: Thread) {
        let core = self.core(thread.core);
        self.begin_piece(thread, true);
        self.record
            .borrow_mut()
            .hear(thread, Signal::Note(Note::Effect(core.stopped_before.take().expect("it has stopped"))));
        self.watch.progress.fetch_add(1, Relaxed);
        if let Some(own_thread) = &core.thread {
            own_thread.answer(0);
            self.follow(&core, own_thread, self.is_any_stopped().then_some(&self.watch));
        }
    }

    /// Listens to a core on another thread, until it is done or has stopped, or the `watch` gives up.
    fn follow(&self, core: &Core, own_thread: &CoreThread, watch: Option<&Arc<Watch>>) {
        while let Some((report, thread)) = own_thread.receive(watch.map(Arc::as_ref)).zip(core.busy_with.get()) {
            match report {
                FromCore::Done(view) => {
                    core.view.replace(view);
                    return core.busy_with.set(None);
                }
                FromCore::Signal(signal) => match (needs_answer(&signal), self.hear(thread, signal)) {
                    (_, None) => return,
                    (true, Some(answer)) => own_thread.answer(answer),
                    (false, Some(_)) => {}
                },
            }
        }
    }

    /// Listens to the root's executor.
    pub(super) fn hear_home(&self, signal: Signal) -> usize {
        let thread = self.cores.borrow().first().and_then(|home| home.busy_with.get()).unwrap_or(Thread::own_work(0));
        self.hear(thread, signal).unwrap_or_else(|| {
            while self.core(0).stopped_before.get().is_some() {
                if let Err(end) = self.advance(None) {
                    self.end_with(end);
                    self.core(0).stopped_before.set(None);
                }
            }
            0
        })
    }

    /// Gives the answer to a signal, or `None` if `thread` is to stop there.
    fn hear(&self, thread: Thread, signal: Signal) -> Option<usize> {
        match signal {
            Signal::Note(Note::Placement(count)) => return Some(self.ask(Kind::Placement, count)),
            Signal::Note(Note::Packet) => return Some(self.choose_a_network_fault()),
            Signal::Note(Note::Effect(object)) if self.stops_before(thread, object) => return None,
            signal => self.record.borrow_mut().hear(thread, signal),
        }
        Some(0)
    }

    fn choose_a_network_fault(&self) -> usize {
        if !self.options.has_network_faults || self.has_had_its_fault.get() {
            return 0;
        }
        let way = self.ask(Kind::Network, NetworkFault::ALL.len() + 1);
        if let Some(fault) = NetworkFault::of_answer(way) {
            self.has_had_its_fault.set(true);
            let what = match fault {
                NetworkFault::Drop => "a packet is dropped",
                NetworkFault::Cut => "two nodes are cut apart",
                NetworkFault::Crash => "a node crashes",
            };
            self.record.borrow_mut().journal.remark(format!("{what}, as a fault"));
        }
        way
    }

    /// Makes a choice that a step has asked for. What follows from it may affect any other step.
    fn ask(&self, kind: Kind, count: usize) -> usize {
        if self.is_over() {
            return 0;
        }
        let mut record = self.record.borrow_mut();
        record.touch(Object::Everything);
        record.choose_of(kind, count, true).unwrap_or_else(|| {
            self.end_with(End::Abandoned);
            0
        })
    }

    /// Finishes every step, cancels the fibers of the other cores, and ends their threads.
    pub(super) fn wind_up(&self, home: &mut Obedient<'_>) {
        self.watch.is_released.store(true, Relaxed);
        let cores = self.cores.borrow().clone();
        let others = || cores.iter().filter_map(|core| Some((core, core.thread.as_ref()?)));
        for (core, own_thread) in others().filter(|(core, _)| core.stopped_before.get().is_some()) {
            core.stopped_before.set(None);
            own_thread.answer(0);
        }
        for (core, own_thread) in others().filter(|(core, _)| core.busy_with.get().is_some()) {
            self.follow(core, own_thread, None);
        }
        // A fork that another core has taken ends only if both cores run.
        for _ in 0..if cores.len() > 1 { MOST_ROUNDS_TO_WIND_UP } else { 0 } {
            for index in 0..cores.len() {
                self.order(Some(home), Thread::own_work(index), Order::WindUp);
            }
            if cores.iter().all(|core| core.view.borrow().is_done && !core.inbox.has_messages()) {
                break;
            }
        }
        drop(cores);
        let others = self.cores.borrow_mut().split_off(1);
        for (index, core) in (1..).zip(others) {
            for report in Rc::into_inner(core).and_then(|core| core.thread).into_iter().flat_map(CoreThread::stop) {
                if let FromCore::Signal(signal) = report {
                    self.record.borrow_mut().hear(Thread::own_work(index), signal);
                }
            }
        }
    }
}
