//! Getting ready tasks onto cores, and telling those who wait for the graph.

use std::sync::Arc;
use std::task::Waker;

use super::plan::{Key, Plan, Starting};
use super::{TaskError, TaskStatus};
use crate::kernel::ext;
use crate::platform::{Lock, MutexGuard};
use crate::{Builder, JoinError, SendSpawner, Spawner};

/// How many successors are told of an end under one hold of the lock.
const RELEASES: usize = 16;

pub(super) struct Shared {
    pub(super) plan: Lock<Plan>,
    pub(super) on: SendSpawner,
}

impl Shared {
    /// Draws the consequences of a change: the first of them at once, and the rest a piece at a time.
    pub(super) fn carry_on(self: &Arc<Self>, plan: MutexGuard<'_, Plan>, here: Option<Spawner>) {
        if self.do_a_piece(plan, here) {
            let this = self.clone();
            ext::spread(move || this.do_a_piece(this.plan.lock(), None));
        }
    }

    /// Given an executor that is `here`, it starts one task on that. Returns whether there is more to do.
    fn do_a_piece(self: &Arc<Self>, mut plan: MutexGuard<'_, Plan>, here: Option<Spawner>) -> bool {
        let abandoned = plan.pass_on(RELEASES);
        let own = here.filter(|_| plan.uncalled > 0).and_then(|here| Some((plan.take_ready()?, here)));
        plan.uncalled -= usize::from(own.is_some());
        let calls_a_core = plan.uncalled > 0;
        plan.uncalled -= usize::from(calls_a_core);
        let (has_more, watchers) =
            (plan.has_more_to_pass_on(), plan.is_at_rest().then(|| std::mem::take(&mut plan.watchers)));
        drop(plan);

        own.into_iter().for_each(|(task, here)| self.launch(task, &here));
        if calls_a_core {
            let mut call = Call(Some(self.clone()));
            self.on.offer(Box::new(move |at| call.answer(at)));
        }
        watchers.into_iter().flatten().for_each(|(_, watcher)| Waker::wake(watcher));
        // Its panic has been printed, and must not keep the rest from being done.
        abandoned.inspect(|work| _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work.abandon())));
        has_more
    }

    fn launch(self: &Arc<Self>, Starting { key, work, site, name }: Starting, at: &Spawner) {
        let origin = name.map_or_else(Builder::new, |name| Builder::new().name(name)).used_here().at(site);
        let fiber = work.start(self.clone(), at, origin);
        let cancelled = self.plan.lock().note_fiber(key, fiber);
        cancelled.into_iter().for_each(ext::FarRef::cancel);
    }

    pub(super) fn task_ended(self: &Arc<Self>, key: Key, outcome: Result<Result<(), TaskError>, JoinError>) {
        let (status, error) = match outcome {
            Ok(Ok(())) => (TaskStatus::Done, None),
            Ok(Err(error)) => (TaskStatus::Failed, Some(error)),
            Err(JoinError::Cancelled) => (TaskStatus::Cancelled, None),
            Err(panic) => (TaskStatus::Failed, Some(panic.into())),
        };
        let mut plan = self.plan.lock();
        plan.running.remove(&key);
        plan.end(key, status, error);
        // This core has just come free, and has the predecessor's data in its cache.
        self.carry_on(plan, ext::open_executor());
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let report = std::mem::take(&mut self.plan.get_mut().report);
        if !report.failed.is_empty() {
            let text = format!("a graph was dropped with failures that `finished` had not reported; {report}");
            Builder::new().name("graph").spawn_via(&self.on, async || ext::fail(text)).detach();
        }
    }
}

/// Asks a core to start one ready task. If there is no core any more, it cancels one.
struct Call(Option<Arc<Shared>>);

impl Call {
    fn answer(&mut self, at: &Spawner) {
        let Some(graph) = self.0.take() else { return };
        let task = graph.plan.lock().take_ready();
        task.into_iter().for_each(|task| graph.launch(task, at));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let Some(graph) = self.0.take() else { return };
        let Some(task) = graph.plan.lock().take_ready() else { return };
        task.work.abandon();
        let mut plan = graph.plan.lock();
        plan.running.remove(&task.key);
        plan.end(task.key, TaskStatus::Cancelled, None);
        // Whoever made this call goes on to the others. To do so from here would recurse.
        if plan.uncalled == 0 {
            graph.carry_on(plan, None);
        }
    }
}
