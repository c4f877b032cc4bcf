//! How the library tells a simulator what a step does. With no simulation in the process, each call is one load and a branch.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Something through which steps can affect each other. Steps that touch none in common may go in either order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Object {
    /// An actor, by its serial, with its mailbox, its ties and the promises that it owes.
    Actor(u64),
    Semaphores,
    /// Registries, groups and addresses.
    Names,
    /// The starts and ends of fibers, as other threads see them.
    Handles,
    /// What may affect any step, as a cancel does.
    Everything,
}

/// What a fiber may hold while another waits for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    /// The duty to answer for the actor that has this serial.
    Actor(u64),
    /// A permit of the semaphore at this address.
    Permit(usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Note {
    MadeActor(u64),
    Touch(Object),
    /// A touch that is about to happen, before which other cores may run. So no lock may be held.
    Effect(Object),
    /// The run uses something whose touches are not noted.
    Opaque,
    Hold(Resource),
    Release(Resource),
    Wait(Resource),
    /// Asks which of so many cores gets a spawn or a fork.
    Placement(usize),
    /// Asks what the network does to a packet. The answer 0 is to carry it, and the others count through `NetworkFault::ALL`.
    #[cfg_attr(not(feature = "node"), expect(dead_code, reason = "only nodes have a network"))]
    Packet,
}

#[derive(Clone, Copy)]
pub(crate) enum NetworkFault {
    Drop,
    Cut,
    Crash,
}

impl NetworkFault {
    /// Stored schedules rely on this order.
    pub(crate) const ALL: [Self; 3] = [Self::Drop, Self::Cut, Self::Crash];

    pub(crate) fn of_answer(answer: usize) -> Option<Self> {
        Some(Self::ALL[answer.checked_sub(1)?])
    }
}

/// Hears each note, and answers those that ask.
pub(crate) type Probe = Rc<dyn Fn(Note) -> usize>;

/// How many threads have a probe.
static INSTALLED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static PROBE: RefCell<Option<Probe>> = const { RefCell::new(None) };
}

/// Has `probe` hear this thread's notes, until the value returned is dropped.
pub(crate) fn install(probe: Probe) -> impl Sized {
    struct Installed(Option<Probe>);

    impl Drop for Installed {
        fn drop(&mut self) {
            let _own = PROBE.replace(self.0.take());
            INSTALLED.fetch_sub(1, Relaxed);
        }
    }

    INSTALLED.fetch_add(1, Relaxed);
    Installed(PROBE.replace(Some(probe)))
}

#[inline(always)]
pub(crate) fn may_be_heard() -> bool {
    INSTALLED.load(Relaxed) != 0
}

/// Whether this thread is in a simulation.
#[inline(always)]
pub(crate) fn is_heard() -> bool {
    may_be_heard() && own_probe().is_some()
}

/// Gives 0 outside a simulation.
#[inline(always)]
pub(crate) fn ask(note: impl FnOnce() -> Note) -> usize {
    if may_be_heard() { tell(note()) } else { 0 }
}

#[inline(always)]
pub(crate) fn note(note: impl FnOnce() -> Note) {
    ask(note);
}

#[inline(always)]
pub(crate) fn touch(object: Object) {
    note(|| Note::Touch(object));
}

#[inline(always)]
pub(crate) fn effect(object: Object) {
    note(|| Note::Effect(object));
}

#[cold]
#[inline(never)]
fn tell(note: Note) -> usize {
    own_probe().map_or(0, |probe| probe(note))
}

#[cold]
#[inline(never)]
fn own_probe() -> Option<Probe> {
    PROBE.try_with(|probe| probe.borrow().clone()).ok().flatten()
}
