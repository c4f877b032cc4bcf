//! Simulated cores. Each has a thread, so that it can stop in the middle of a step, but only one thread runs at a time.
//!
//! The simulator's own thread gives the orders, and waits for each to be carried out or to stop. If a core has stopped while it
//! holds a lock of the program's, another may block on that. Whoever is waiting then sees no progress, and *releases* the run:
//! from then on nothing stops, and the run is worthless.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::executor::{self, Obedient, Order, Signal, View};
use crate::kernel::ext::{Fork, ForkQueue, Handle, Placer, RemoteHandle, RemoteJob};
use crate::util::probe::{self, Note};
use crate::{ManualClock, Priority, SendSpawner};

/// A step that takes so long while another has stopped is taken to be blocked.
const LONGEST_STEP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Watch {
    pub(super) progress: AtomicU64,
    pub(super) is_released: AtomicBool,
}

impl Watch {
    /// Waits for a value, but releases the run and gives up if nothing else happens meanwhile.
    fn receive<T>(&self, from: &Receiver<T>) -> Option<T> {
        while !self.is_released.load(Relaxed) {
            let before = self.progress.load(Relaxed);
            match from.recv_timeout(LONGEST_STEP) {
                Err(RecvTimeoutError::Timeout) if self.progress.load(Relaxed) != before => {}
                Err(_) => self.is_released.store(true, Relaxed),
                Ok(value) => return Some(value),
            }
        }
        None
    }
}

enum ToCore {
    Order(Order),
    Answer(usize),
    /// The executors of all the cores of its `Cores`, beginning with its own.
    Siblings(Vec<RemoteHandle>),
}

pub(super) enum FromCore {
    Signal(Signal),
    Done(View),
}

pub(super) struct CoreThread {
    to_core: Sender<ToCore>,
    from_core: Receiver<FromCore>,
    thread: JoinHandle<()>,
    pub(super) spawner: SendSpawner,
}

/// Whether the core waits for an answer to it.
pub(super) fn needs_answer(signal: &Signal) -> bool {
    matches!(signal, Signal::Note(Note::Effect(_) | Note::Packet | Note::Placement(_)))
}

impl CoreThread {
    /// Starts the cores of one `Cores`, and gives a spawner that places on any of them.
    pub(super) fn start_all(
        count: usize,
        clock: &ManualClock,
        steady: &[String],
        watch: &Arc<Watch>,
    ) -> (Vec<Self>, SendSpawner) {
        let cores: Vec<_> = (0..count).map(|_| Self::start(clock.clone(), steady.to_vec(), watch.clone())).collect();
        let executors: Vec<_> = cores.iter().map(|core| core.spawner.choose()).collect();
        for (index, core) in cores.iter().enumerate() {
            _ = core.to_core.send(ToCore::Siblings([&executors[index..], &executors[..index]].concat()));
        }
        (cores, AnyOf(executors).into_spawner())
    }

    fn start(clock: ManualClock, steady: Vec<String>, watch: Arc<Watch>) -> Self {
        let ((to_core, orders), (reports, from_core), (started, start)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let serve = move || {
            let (orders, signals) = (Rc::new(orders), reports.clone());
            let answers = orders.clone();
            let listener = move |signal| {
                let asks = needs_answer(&signal);
                _ = signals.send(FromCore::Signal(signal));
                if asks && let Some(ToCore::Answer(answer)) = watch.receive(&answers) { answer } else { 0 }
            };
            let (mut executor, _probe) = executor::build(clock, Rc::new(listener));
            let at = Handle::of(&executor.spawner()).clone();
            _ = started.send(executor.send_spawner());
            let mut obedient = Obedient::new(&mut executor, steady);
            for message in orders.iter() {
                match message {
                    ToCore::Order(order) => _ = reports.send(FromCore::Done(obedient.obey(order))),
                    ToCore::Siblings(executors) => at.install_fork_queue(AnyOf(executors)),
                    // It has come too late, in a run that has been released.
                    ToCore::Answer(_) => {}
                }
            }
        };
        let thread = std::thread::Builder::new().name("simulated core".into()).spawn(serve);
        let thread = thread.expect("the system gave no thread for a simulated core");
        Self { to_core, from_core, thread, spawner: start.recv().expect("a core says when it has started") }
    }

    pub(super) fn order(&self, order: Order) {
        _ = self.to_core.send(ToCore::Order(order));
    }

    pub(super) fn answer(&self, answer: usize) {
        _ = self.to_core.send(ToCore::Answer(answer));
    }

    /// Waits for what it says next. With a `watch`, that may give up.
    pub(super) fn receive(&self, watch: Option<&Watch>) -> Option<FromCore> {
        watch.map_or_else(|| self.from_core.recv().ok(), |watch| watch.receive(&self.from_core))
    }

    /// Drops its executor, and gives what that has said meanwhile.
    pub(super) fn stop(self) -> Vec<FromCore> {
        drop(self.to_core);
        _ = self.thread.join();
        self.from_core.try_iter().collect()
    }
}

/// Puts each spawn and fork on the executor that the simulator chooses.
struct AnyOf(Vec<RemoteHandle>);

impl Placer for AnyOf {
    fn choose(&self) -> RemoteHandle {
        self.0[probe::ask(|| Note::Placement(self.0.len()))].clone()
    }

    fn offer(&self, priority: Priority, job: RemoteJob) {
        self.choose().post(priority, job);
    }

    fn width(&self) -> usize {
        self.0.len()
    }
}

impl ForkQueue for AnyOf {
    fn offer(&self, priority: Priority, fork: Arc<dyn Fork>) {
        Placer::offer(self, priority, Box::new(move |at| _ = fork.start(at)));
    }

    fn pop_if_taken(&self, _: Priority) {}

    fn wants_more(&self) -> Arc<AtomicBool> {
        Arc::default()
    }

    fn width(&self) -> usize {
        self.0.len()
    }
}
