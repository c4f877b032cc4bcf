//! When an executor looks for deadlocks: as it goes idle, or after some hundreds of batches. A deadlock lasts, so it is
//! no less found for that. A sweep is deferred work, and does one actor or one edge at a step.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use super::Blocked;
use super::search::{Graph, Standard};
use crate::actor::AnyPid;
use crate::actor::process::Review;
use crate::kernel::ext::Handle;
use crate::platform::atomic::fence;
use crate::util::{Fifo, job, push_pruning};
use crate::yield_now;

/// What one executor keeps between its sweeps.
#[derive(Default)]
struct Sweeps {
    /// The actors that the next sweep looks at. A sweep has been deferred exactly when there are any.
    listed: RefCell<Fifo<AnyPid>>,
    /// All that it has published, for snapshots.
    published: RefCell<Vec<Weak<Blocked>>>,
}

/// Has the next sweep of `executor` look at `actor`.
pub(in crate::actor) fn list(executor: &Handle, actor: AnyPid) {
    let sweeps = executor.local::<Sweeps>();
    let mut listed = sweeps.listed.borrow_mut();
    if listed.is_empty() {
        executor.defer_until_idle(Box::new(job::from_future(sweeps.clone().sweep())));
    }
    listed.push(actor);
}

impl Sweeps {
    async fn sweep(self: Rc<Self>) {
        let is_idle = Handle::active().is_some_and(|executor| executor.runnable_priority().is_none());
        let mut listed = self.listed.take();
        let mut published = Vec::new();
        while let Some(actor) = listed.pop() {
            match actor.review_waits(is_idle) {
                Review::Nothing => {}
                Review::LookAgainLater => list(&active(), actor),
                Review::Published(blocked) => {
                    self.remember(&blocked);
                    published.push(blocked);
                }
            }
            yield_now().await;
        }
        break_cycles_through(published).await;
    }

    fn remember(&self, blocked: &Arc<Blocked>) {
        push_pruning(&mut self.published.borrow_mut(), Arc::downgrade(blocked), |old| old.strong_count() > 0);
    }
}

fn active() -> Handle {
    Handle::active().expect("a sweep is deferred work, which is done in a slice")
}

/// Fails one wait on each cycle that holds up any of the actors that have just been `published`.
async fn break_cycles_through(published: Vec<Arc<Blocked>>) {
    // Of the actors that have each added a node to the next, the last past this fence sees its own.
    fence(SeqCst);
    let mut graph = Graph::new(Standard::Proof);
    for blocked in published.into_iter().rev() {
        if !blocked.has_other_wakes && blocked.actor.upgrade().is_some_and(|actor| actor.process().has_wait_nodes()) {
            while let Some(cycle) = graph.cycle_holding_up(&blocked).await {
                if graph.confirm(&cycle).await {
                    cycle.fail_its_wait();
                    graph.free_victim_of(&cycle).await;
                } else {
                    graph.clear().await;
                }
            }
        }
        yield_now().await;
    }
    graph.clear().await;
}

/// The cycles of waits that hold up actors of `executor`, as of its latest sweep, whether or not something may end them.
pub(crate) fn suspected_cycles(executor: &Handle) -> Vec<Vec<AnyPid>> {
    let published: Vec<_> = executor.local::<Sweeps>().published.borrow().iter().filter_map(Weak::upgrade).collect();
    let mut cycles = Vec::new();
    job::finish(job::from_future(async {
        let mut graph = Graph::new(Standard::Suspicion);
        for blocked in &published {
            while let Some(cycle) = graph.cycle_holding_up(blocked).await {
                graph.free_victim_of(&cycle).await;
                cycles.push(cycle.actors);
            }
        }
    }));
    cycles
}
