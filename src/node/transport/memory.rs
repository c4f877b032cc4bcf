//! Nodes in one process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use super::{Arrival, Inbox, Transport};
use crate::Instant;
use crate::platform::Lock;
use crate::time::now;
use crate::util::probe::{self, NetworkFault, Note};

/// Joins nodes in one process, on any threads, with no server. Clones are the same network.
///
/// It can delay, drop and cut, by the executors' timers. [A simulator](crate::sim::Sim::network_fault_at_every_packet) can do
/// so by itself.
///
/// ```
/// # use fiberize::actor::Exit;
/// # use fiberize::node::{Network, Node};
/// # use std::time::Duration;
/// # fiberize::block_on(async {
/// let network = Network::new();
/// let options = |name| Node::builder(name).heartbeat(Duration::from_millis(1), 3).on_event(drop);
/// let here = options("here").start(network.transport()).await.unwrap();
/// options("there").start(network.transport()).await.unwrap();
/// let peer = here.connect("there").await.unwrap();
/// network.cut("here", "there");
/// assert_eq!(peer.pid().exited().await, Exit::NoConnection);
/// # });
/// ```
#[derive(Clone, Default)]
pub struct Network(Arc<Lock<Wiring>>);

#[derive(Default)]
struct Wiring {
    listeners: BTreeMap<String, Vec<Arc<Inbox>>>,
    /// By sender, and then by receiver.
    faults: BTreeMap<String, BTreeMap<String, Faults>>,
}

#[derive(Default)]
struct Faults {
    is_cut: bool,
    drops: u64,
    delay: Duration,
    /// No packet overtakes another, even when the delay is shortened.
    latest_due: Option<Instant>,
}

impl Network {
    /// One with no nodes and no faults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A transport for one more node.
    pub fn transport(&self) -> InMemory {
        InMemory { network: self.clone(), name: String::new(), inbox: Arc::default(), has_crashed: false.into() }
    }

    /// Loses every packet between two nodes, both ways, until they are [healed](Self::heal).
    pub fn cut(&self, one: &str, other: &str) {
        self.adjust(one, other, |faults| faults.is_cut = true);
        self.adjust(other, one, |faults| faults.is_cut = true);
    }

    /// Undoes a cut.
    pub fn heal(&self, one: &str, other: &str) {
        self.adjust(one, other, |faults| faults.is_cut = false);
        self.adjust(other, one, |faults| faults.is_cut = false);
    }

    /// Loses the next so many packets that go one way. A packet holds the frames of about one turn.
    pub fn drop_next(&self, from: &str, to: &str, packets: u64) {
        self.adjust(from, to, |faults| faults.drops = packets);
    }

    /// Has the packets that go one way take `span` from now on. One that could never arrive is lost.
    pub fn delay(&self, from: &str, to: &str, span: Duration) {
        self.adjust(from, to, |faults| faults.delay = span);
    }

    fn adjust(&self, from: &str, to: &str, adjust: impl FnOnce(&mut Faults)) {
        adjust(self.0.lock().faults.entry(from.into()).or_default().entry(to.into()).or_default());
    }
}

impl Faults {
    /// Decides the fate of the next packet: `None` if it is lost, and otherwise when it is due, if not at once.
    fn next_packet(&mut self) -> Option<Option<Instant>> {
        let is_dropped = self.drops > 0;
        self.drops -= u64::from(is_dropped);
        if is_dropped || self.is_cut {
            return None;
        }
        if !self.delay.is_zero() {
            self.latest_due = self.latest_due.max(Some(now().checked_add(self.delay)?));
        }
        Some(self.latest_due)
    }
}

/// A node's place in a [`Network`].
pub struct InMemory {
    network: Network,
    name: String,
    inbox: Arc<Inbox>,
    has_crashed: AtomicBool,
}

impl InMemory {
    /// Has the next packet meet the fault that a simulator chooses, if any.
    fn simulate_a_fault(&self, to: &str) {
        match NetworkFault::of_answer(probe::ask(|| Note::Packet)) {
            Some(NetworkFault::Drop) => self.network.drop_next(&self.name, to, 1),
            Some(NetworkFault::Cut) => self.network.cut(&self.name, to),
            Some(NetworkFault::Crash) => {
                self.has_crashed.store(true, Relaxed);
                self.inbox.push(Arrival::Packet(Vec::new()), None);
            }
            None => {}
        }
    }
}

impl Transport for InMemory {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        name.clone_into(&mut self.name);
        self.network.0.lock().listeners.entry(name.into()).or_default().push(self.inbox.clone());
        Ok(())
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        self.simulate_a_fault(to);
        if self.has_crashed.load(Relaxed) {
            return Ok(());
        }
        let mut wiring = self.network.0.lock();
        let faults = wiring.faults.get_mut(&self.name).and_then(|faults| faults.get_mut(to));
        let Some(due) = faults.map_or(Some(None), Faults::next_packet) else { return Ok(()) };
        let listeners = wiring.listeners.get(to).cloned().unwrap_or_default();
        drop(wiring);
        for (inbox, packet) in listeners.iter().zip(std::iter::repeat_n(packet, listeners.len())) {
            inbox.push(Arrival::Packet(packet), due);
        }
        Ok(())
    }

    async fn receive(&self) -> io::Result<Arrival> {
        let arrival = self.inbox.pop().await;
        if self.has_crashed.load(Relaxed) {
            Err(io::Error::other("the simulator has crashed this node"))
        } else {
            Ok(arrival)
        }
    }
}

impl Drop for InMemory {
    fn drop(&mut self) {
        let listeners = &mut self.network.0.lock().listeners;
        let mut others = listeners.remove(&self.name).unwrap_or_default();
        others.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if !others.is_empty() {
            listeners.insert(self.name.clone(), others);
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Network").field(&self.0.lock().listeners.keys()).finish()
    }
}

impl fmt::Debug for InMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InMemory").field(&self.name).finish()
    }
}
