//! What an actor's body leaves to be settled when it suspends, or when it ends.

use super::local::LocalExtra;
use super::{Flags, Process};
use crate::actor::{AnyPid, AskError, Promise, promise};
use crate::kernel::ext;
use crate::util::job;

impl AnyPid {
    /// Resolves when the body first suspends, or, if it has put that off, when it says so. The body must not have started.
    pub(in crate::actor) fn started(&self) -> Promise<()> {
        let (promise, reply) = promise::of_work(self, 0, None);
        self.process().lock().ties().start = Some(reply);
        self.process().flags.insert(Flags::HAS_PENDING_WORK);
        promise
    }

    /// Awaits `wait` ahead of the user's body, which then finds the actor as if it had just been spawned.
    #[cfg(feature = "node")]
    pub(crate) async fn before_body<T>(&self, wait: impl Future<Output = T>) -> T {
        let flags = &self.process().flags;
        flags.insert(Flags::BEFORE_BODY);
        let outcome = wait.await;
        flags.remove(Flags::BEFORE_BODY);
        flags.insert(Flags::HAS_PENDING_WORK);
        outcome
    }
}

impl Process {
    /// Fails the dropped replies, and reports the start, of an actor whose body has just suspended.
    pub(super) fn do_pending_work(&self) {
        self.flags.remove(Flags::HAS_PENDING_WORK);
        self.fail_dropped_replies();
        self.report_start();
    }

    /// Leaves something in the extra part to be settled. `None` on any other thread, and after the teardown.
    fn add_pending_work<T>(&self, leave: impl FnOnce(&mut LocalExtra) -> T) -> Option<T> {
        let mut extra = self.open_extra()?;
        self.flags.insert(Flags::HAS_PENDING_WORK);
        Some(leave(&mut extra))
    }

    /// Sets whether the actor is still starting. Meanwhile a suspension of its body does not count as having started.
    pub(in crate::actor) fn set_starting(&self, is_starting: bool) {
        self.flags.set(Flags::SERVED, self.fiber.is_running());
        self.flags.set(Flags::STARTING, is_starting);
        self.report_start();
    }

    fn report_start(&self) {
        let shared = self.lock_if_any().filter(|_| !self.flags.has(Flags::STARTING));
        if let Some(start) = shared.and_then(|mut shared| shared.ties.as_mut()?.start.take()) {
            start.send(());
        }
    }

    /// Sets whether the actor is stopping. Meanwhile the replies that it has dropped are kept, to fail with its end.
    pub(in crate::actor) fn set_is_stopping(&self, is_stopping: bool) {
        self.add_pending_work(|extra| extra.is_stopping = is_stopping);
    }

    /// Has the teardown call `drop_one` until it returns false. If that is over, `drop_one` is just dropped.
    pub(in crate::actor) fn drop_later(&self, drop_one: Box<dyn FnMut() -> bool>) {
        let mut drop_one = Some(drop_one);
        self.add_pending_work(|extra| extra.leftovers.extend(drop_one.take()));
    }

    /// Has the teardown wait until `ward` is dead, before it frees this actor's names or tells anyone of its end.
    pub(in crate::actor) fn outlive(&self, ward: &AnyPid) {
        if !ward.process().is_dead() {
            self.add_pending_work(|extra| extra.wards.push(ward.clone()));
        }
    }

    /// Whether the actor's fiber has been cancelled, if this is its thread.
    pub(in crate::actor) fn is_cancelled(&self) -> bool {
        self.fiber.local().is_some_and(|fiber| fiber.is_cancelled())
    }

    /// Fails a dropped reply, now or once it is clear whether this actor lives on.
    pub(in crate::actor) fn abandon_reply(&self, fail: Box<dyn FnOnce(AskError)>) {
        let mut fail = Some(fail);
        if self.fiber.is_running() || self.is_cancelled() {
            self.add_pending_work(|extra| extra.abandoned.push(fail.take().expect("this is called once")));
        }
        if let Some(fail) = fail {
            fail(self.reason().map_or(AskError::NoReply, AskError::Dead));
        }
    }

    /// Fails the replies that the actor has dropped, unless it is stopping or being cancelled, and so does not live on.
    pub(super) fn fail_dropped_replies(&self) {
        let Some(mut extra) =
            self.extra().filter(|extra| !extra.abandoned.is_empty() && !extra.is_stopping && !self.is_cancelled())
        else {
            return;
        };
        let mut abandoned = std::mem::take(&mut extra.abandoned);
        drop(extra);
        let abandoned = std::iter::from_fn(move || abandoned.pop());
        ext::defer(job::for_each(abandoned, |fail| fail(AskError::NoReply)));
    }
}
