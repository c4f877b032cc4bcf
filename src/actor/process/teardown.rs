//! What follows an actor's fiber, an item at a time: its mail is dropped, its wards end, its names are freed, and its
//! signals go out.

use std::mem::take;
use std::rc::Rc;

use super::ties::Ties;
use super::{Action, CreditGuard, Phase};
use crate::actor::{AnyPid, AskError, Down, Exit, Exited, Pid};
use crate::kernel::ext::{self, ExitInfo, Handle, SpawnOptions};
use crate::platform::StoredWaker;
use crate::{Builder, JoinError, yield_now};

struct Teardown {
    actor: AnyPid,
    /// Absent if the actor never started.
    fiber: Option<ExitInfo>,
    /// Flow-control credit, of which each actor that is told of the end gets a share.
    credit: Option<CreditGuard>,
}

/// What the first part of a teardown passes on to the last.
struct Ending {
    undelivered: usize,
    error: Option<JoinError>,
    /// Whether `error` is what ended the actor.
    is_the_reason: bool,
}

/// Starts the teardown of an actor whose fiber has finished. `error` is why that gave no result.
pub(super) fn begin<M: 'static>(actor: Pid<M>, error: Option<JoinError>, fiber: Option<ExitInfo>) {
    let process = actor.process();
    let reason = match &error {
        Some(JoinError::Panicked(panic)) => Exit::Panicked(panic.message().to_owned()),
        _ => Exit::Killed,
    };
    let mut shared = process.lock();
    let is_the_reason = matches!(process.begin_to_end(&mut shared, &reason), Action::Cancel);
    let has_nothing_to_do = error.is_none()
        && shared.queue.is_none()
        && shared.ties.is_none()
        && process.extra().is_none()
        && process.queue.get().is_none_or(|queue| queue.is_empty());
    if has_nothing_to_do {
        shared.phase = Phase::Dead;
        return process.queue.close();
    }
    drop(shared);

    let teardown = Teardown { actor: (*actor).clone(), fiber, credit: None };
    let discard = move || {
        let item = actor.take_leftover_item().or_else(|| actor.process().take_leftover_shared())?;
        Some(item.into_message().is_some())
    };
    teardown.run(Box::new(discard), error, is_the_reason);
}

pub(super) fn begin_without_mail(actor: AnyPid, credit: Option<CreditGuard>) {
    Teardown { actor, fiber: None, credit }.run(Box::new(|| None), None, false);
}

impl Teardown {
    /// Does the teardown between turns. `discard` drops an item of mail, and says whether it was a message.
    fn run(self, discard: Box<dyn Fn() -> Option<bool>>, error: Option<JoinError>, is_the_reason: bool) {
        // Not even its first item is done at once, as the actor's own destructors have just had a step.
        ext::defer_async(async move {
            yield_now().await;
            let undelivered = self.drop_mail(&discard).await;
            let ward = self.next_ward();
            let ending = Ending { undelivered, error, is_the_reason };
            match ward.zip(Handle::active()) {
                Some((ward, executor)) => self.finish_after_wards(ward, &executor, ending),
                None => self.finish(ending).await,
            }
        });
    }

    fn next_ward(&self) -> Option<AnyPid> {
        self.actor.process().extra()?.wards.pop()
    }

    /// Starts a fiber that waits for `first` and the other wards, and then finishes. A cancel of it only ends the wait.
    fn finish_after_wards(self, first: AnyPid, executor: &Handle, ending: Ending) {
        let options = SpawnOptions::new(Builder::new().priority(self.actor.process().priority()));
        let this = Rc::new(self);
        let waiting = this.clone();
        let wait = async move {
            for ward in std::iter::successors(Some(first), |_| waiting.next_ward()) {
                Exited::new(&ward, false).await;
            }
        };
        executor.spawn_with(options, wait, move |_, _| ext::defer_async(async move { this.finish(ending).await }));
    }

    async fn finish(&self, Ending { undelivered, error, is_the_reason }: Ending) {
        let was_seen = self.send_signals(undelivered).await;
        // A panic that came after another reason has been seen by nobody.
        let is_told = |error: &JoinError| was_seen && (is_the_reason || matches!(error, JoinError::Failed(_)));
        if let Some(error) = error
            && !is_told(&error)
        {
            self.report(error);
        }
    }

    /// Drops all that was sent to the actor, and returns how many messages there were.
    async fn drop_mail(&self, discard: &dyn Fn() -> Option<bool>) -> usize {
        let process = self.actor.process();
        let mut count = 0;
        while let Some(was_a_message) = self.item(discard).await.unwrap_or(Some(true)) {
            count += usize::from(was_a_message);
        }
        let next_credit = || process.lock().queue.as_mut()?.credits.pop();
        while let Some(credit) = next_credit() {
            self.item(|| drop(credit)).await;
        }
        let next_leftover = || process.extra()?.leftovers.pop();
        while let Some(mut drop_one) = next_leftover() {
            while self.item(&mut drop_one).await != Some(false) {}
        }
        count
    }

    /// Frees the actor's names and tells all who wait for its end. Returns whether anybody was told the reason.
    async fn send_signals(&self, undelivered: usize) -> bool {
        let actor = &self.actor;
        let process = self.actor.process();
        let names = take(&mut process.lock().ties().names);
        for free in names.into_values() {
            self.item(free).await;
        }

        let (ties, reason) = {
            let mut shared = process.lock();
            let reason = shared.reason();
            shared.phase = Phase::Dead;
            let remote = shared.ties().remote.take();
            let remains = Ties { reason: Some(reason.clone()), undelivered, remote, ..Ties::default() };
            (std::mem::replace(shared.ties(), remains), reason)
        };
        process.queue.close();
        let mut abandoned = process.rare.get_or_make().extra.take().map(|extra| extra.abandoned).unwrap_or_default();

        let mut was_seen = false;
        for (partner, _) in ties.links.into_values() {
            was_seen |= self.item(|| partner.receive_link_exit(actor, &reason)).await == Some(true);
            if let Some(credit) = &self.credit {
                partner.attach_credit(credit.clone());
            }
        }
        for (monitor, watcher) in ties.monitored_by {
            let down = Down { monitor, actor: actor.clone(), reason: reason.clone() };
            was_seen |= self.item(|| watcher.receive_down(down)).await == Some(true);
            if let Some(credit) = &self.credit {
                watcher.attach_credit(credit.clone());
            }
        }
        for (monitor, target) in ties.monitors {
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
        for waiter in ties.exit_waiters {
            was_seen |= waiter.value;
            self.item(|| waiter.wake()).await;
        }
        for _ in ties.owed {
            yield_now().await;
        }
        self.item(|| drop(ties.start)).await;
        was_seen
    }

    fn next_sender(&self, after: u64) -> Option<(u64, StoredWaker)> {
        self.actor.process().lock().queue.as_mut()?.typed.as_mut()?.next_sender(after)
    }

    /// Does one item of work, which may run user code. `None` if that panics.
    async fn item<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let outcome = ext::catch_failure(work).map_err(|error| self.report(error)).ok();
        yield_now().await;
        outcome
    }

    fn report(&self, error: JoinError) {
        if let Some(fiber) = &self.fiber {
            self.actor.process().executor().report(fiber, error);
        }
    }
}
