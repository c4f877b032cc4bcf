//! What a graph's handles and runners share, and drawing the consequences of a change outside its lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::runners::Runners;
use super::state::GraphState;
use crate::kernel::ext::{self, Handle, Placer};
use crate::platform::{Lock, MutexGuard, unwind};
use crate::util::probe::{self, Note};
use crate::{JoinError, Priority, SendSpawner};

/// How many successors are told of an end in one piece.
const RELEASES: usize = 4;
/// How many failures a graph that is dropped puts into words.
const MOST_WORDED: usize = 16;

pub(super) struct Shared {
    pub(super) state: Lock<GraphState>,
    on: SendSpawner,
    /// How many executors `on` has.
    pub(super) width: usize,
}

impl Shared {
    pub(super) fn new(on: SendSpawner) -> Arc<Self> {
        probe::note(|| Note::Opaque);
        static GRAPHS_MADE: AtomicU32 = AtomicU32::new(0);
        Arc::new_cyclic(|this| {
            let mut state = GraphState::default();
            (state.nodes.graph, state.nodes.graph_number) = (this.clone(), GRAPHS_MADE.fetch_add(1, Relaxed));
            Self { state: Lock::new(state), width: on.width(), on }
        })
    }

    /// Draws the consequences of a change: the first of them at once, and the rest a piece at a time.
    #[inline]
    pub(super) fn carry_on(self: &Arc<Self>, state: MutexGuard<'_, GraphState>) {
        if state.has_more_to_do() || self.needs_a_runner(&state) {
            self.do_pieces(state);
        }
    }

    #[inline]
    fn needs_a_runner(&self, state: &GraphState) -> bool {
        state.has_task_to_take() && !state.runners.is_requested && state.runners.taking_count() < self.width
    }

    fn do_pieces(self: &Arc<Self>, state: MutexGuard<'_, GraphState>) {
        unwind::postpone(|| {
            if self.do_a_piece(state) {
                let this = self.clone();
                ext::defer_shared(Handle::current_priority(), move || this.do_a_piece(this.state.lock()));
            }
        });
    }

    /// Draws a bounded part of the consequences of a change. Returns whether there is more to do.
    fn do_a_piece(self: &Arc<Self>, mut state: MutexGuard<'_, GraphState>) -> bool {
        state.pass_on(RELEASES);
        let cancelled = state.runners.take_cancelled();
        let abandoned = state.take_abandoned();
        let needs_a_runner = self.needs_a_runner(&state);
        state.runners.is_requested |= needs_a_runner;
        let watcher = state.take_watcher();
        let has_more = state.has_more_to_do();
        drop(state);

        for runner in cancelled {
            runner.cancel();
        }
        if needs_a_runner {
            let mut request = Request(Some(self.clone()));
            self.on.offer(Priority::Normal, Box::new(move |at| request.answer(at)));
        }
        if let Some(work) = abandoned {
            unwind::discard(work);
        }
        if let Some(watcher) = watcher {
            watcher.wake();
        }
        has_more
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut state = std::mem::take(self.state.get_mut());
        unwind::postpone(|| {
            if let Some((executor, runner)) = state.last_runner.take().filter(|_| !state.report.failed.is_empty()) {
                // Wording the failures runs the `Display` of the tasks' errors.
                let failures = unwind::call_out(|| state.report.in_words(MOST_WORDED)).unwrap_or_default();
                let text = format!("a graph was dropped with failures that `finished` had not reported; {failures}");
                executor.report(&runner, JoinError::Failed(text));
            }
            // A task's closure may own its predecessor, so dropping them together would recurse along a chain.
            state.cancel();
            state.runners = Runners::default();
            ext::defer(move || drop_a_piece(&mut state));
        });
    }
}

/// Drops a bounded part of a graph that has gone. Returns whether there is more.
fn drop_a_piece(state: &mut GraphState) -> bool {
    if state.has_more_to_do() {
        state.pass_on(RELEASES);
        if let Some(work) = state.take_abandoned() {
            unwind::discard(work);
        }
        if let Some(watcher) = state.take_watcher() {
            watcher.wake();
        }
        return true;
    }
    state.report.failed.pop().map(unwind::discard).is_some()
        || state.names.pop_first().is_some()
        || state.report.names.ended.pop_first().is_some()
        || state.nodes.drop_some()
}

/// A request for a runner. Dropped unanswered, it means that the executors are gone.
struct Request(Option<Arc<Shared>>);

impl Request {
    fn answer(&mut self, at: &Handle) {
        if let Some(graph) = self.0.take() {
            graph.start_runner(at);
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some(graph) = self.0.take() {
            let mut state = graph.state.lock();
            state.has_no_executor = true;
            graph.carry_on(state);
        }
    }
}
