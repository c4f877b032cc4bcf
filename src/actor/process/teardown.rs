//! What follows an actor's fiber, an item at a time: its mail is dropped, its names are freed, its signals go out.

use std::mem::take;

use super::ties::Ties;
use super::{Nudge, Phase, Receipt};
use crate::actor::{AnyPid, AskError, Down, Exit, Pid};
use crate::kernel::ext::{self, ExitInfo};
use crate::platform::{StoredWaker, unwind};
use crate::{JoinError, yield_now};

struct Teardown {
    actor: AnyPid,
    /// Absent if the actor never started.
    fiber: Option<ExitInfo>,
    /// For each who is told of the end.
    receipt: Option<Receipt>,
}

/// `error` is why the fiber gave no result.
pub(super) fn begin<M: 'static>(actor: Pid<M>, error: Option<JoinError>, fiber: Option<ExitInfo>) {
    let process = actor.process();
    let reason = match &error {
        Some(JoinError::Panicked(panic)) => Exit::Panicked(panic.message().to_owned()),
        _ => Exit::Killed,
    };
    let mut shared = process.shared.lock();
    let is_the_reason = matches!(process.begin_to_end(&mut shared, reason), Nudge::Cancel);
    let has_nothing_to_do = error.is_none()
        && shared.post.is_none()
        && shared.ties.is_none()
        && process.desk.borrow().is_none_or(|mut desk| desk.drawer.is_none() && desk.len() == 0);
    if has_nothing_to_do {
        shared.phase = Phase::Dead;
        drop(shared);
        return drop(process.desk.take());
    }
    drop(shared);

    let teardown = Teardown { actor: (*actor).clone(), fiber, receipt: None };
    let discard = move || {
        let item = actor.take_leftover_item().or_else(|| actor.process().take_leftover_post())?;
        Some(item.into_message().is_some())
    };
    teardown.run(Box::new(discard), error, is_the_reason);
}

pub(super) fn begin_without_mail(actor: AnyPid, receipt: Option<Receipt>) {
    Teardown { actor, fiber: None, receipt }.run(Box::new(|| None), None, false);
}

impl Teardown {
    /// `discard` drops an item of mail, and says whether it was a message.
    fn run(self, discard: Box<dyn Fn() -> Option<bool>>, error: Option<JoinError>, is_the_reason: bool) {
        // Not even its first item is done at once, as the actor's own destructors have just had a step.
        let job = ext::job_of(async move {
            let undelivered = self.drop_mail(&discard).await;
            let was_seen = self.give_notice(undelivered).await;
            // A panic that came after another reason has been seen by nobody.
            let is_told = |error: &JoinError| was_seen && (is_the_reason || matches!(error, JoinError::Failed(_)));
            error.into_iter().filter(|error| !is_told(error)).for_each(|error| self.report(error));
        });
        ext::defer(job);
    }

    /// Returns how many messages there were.
    async fn drop_mail(&self, discard: &dyn Fn() -> Option<bool>) -> usize {
        let process = self.actor.process();
        let mut count = 0;
        while let Some(was_a_message) = self.item(discard).await.unwrap_or(Some(true)) {
            count += usize::from(was_a_message);
        }
        let next_receipt = || process.shared.lock().post.as_mut()?.receipts.pop();
        while let Some(receipt) = next_receipt() {
            self.item(|| drop(receipt)).await;
        }
        let next_leftover = || process.desk.borrow()?.drawer.as_mut()?.leftovers.pop();
        while let Some(mut drop_one) = next_leftover() {
            while self.item(&mut drop_one).await != Some(false) {}
        }
        count
    }

    /// Returns whether anybody was told the reason.
    async fn give_notice(&self, undelivered: usize) -> bool {
        let (actor, process) = (&self.actor, self.actor.process());
        let names = take(&mut process.shared.lock().ties().names);
        for free in names {
            self.item(free).await;
        }

        let (ties, reason) = {
            let mut shared = process.shared.lock();
            let reason = shared.reason();
            shared.phase = Phase::Dead;
            let far = shared.ties().far.take();
            let remains = Ties { reason: Some(reason.clone()), undelivered, far, ..Ties::default() };
            (std::mem::replace(shared.ties(), remains), reason)
        };
        let mut abandoned =
            process.desk.take().and_then(|desk| desk.drawer).map(|drawer| drawer.abandoned).unwrap_or_default();

        let mut was_seen = false;
        for (partner, _) in ties.links.into_values() {
            was_seen |= self.item(|| partner.hear_over_link(actor, &reason)).await == Some(true);
            self.receipt.iter().for_each(|receipt| partner.leave_receipt(receipt.clone()));
        }
        for (monitor, watcher) in ties.watchers {
            let down = Down { monitor, actor: actor.clone(), reason: reason.clone() };
            was_seen |= self.item(|| watcher.hear_over_monitor(down)).await == Some(true);
            self.receipt.iter().for_each(|receipt| watcher.leave_receipt(receipt.clone()));
        }
        for (monitor, target) in ties.watched {
            self.item(|| target.forget_watcher(&monitor)).await;
        }
        while let Some(fail) = abandoned.pop() {
            self.item(|| fail(AskError::Dead(reason.clone()))).await;
        }
        let mut place = 0;
        while let Some((next, sender)) = self.next_sender(place) {
            place = next;
            self.item(|| sender.wake()).await;
        }
        for (mourner, sees_failure) in ties.mourners.into_values() {
            was_seen |= sees_failure;
            self.item(|| mourner.wake()).await;
        }
        for _ in ties.owed {
            yield_now().await;
        }
        self.item(|| drop(ties.start)).await;
        was_seen
    }

    fn next_sender(&self, after: u64) -> Option<(u64, StoredWaker)> {
        self.actor.process().shared.lock().post.as_mut()?.lane.next_sender(after)
    }

    /// Does one item of work, which may run user code. `None` if that panics.
    async fn item<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let outcome = unwind::catch(work).map_err(|panic| self.report(JoinError::from_panic(panic))).ok();
        yield_now().await;
        outcome
    }

    fn report(&self, error: JoinError) {
        if let Some(fiber) = &self.fiber {
            self.actor.process().home.report(fiber, error);
        }
    }
}
