//! What an exit signal does to an actor.
//!
//! | The actor | Traps exits | Does not |
//! |---|---|---|
//! | a plain body | gets an `Event::Exit` | ends at once |
//! | stops in order | the same, and its fiber is woken to see `stop_reason` | gets a `Stop` for an orderly reason, and else ends at once |
//! | is undecided | gets an `Event::Exit` | keeps an orderly reason until it has decided, and else ends at once |

use std::time::Duration;

use futures_lite::future::or;

use super::{Action, Phase, Process, Shared, SystemMessage};
use crate::Builder;
use crate::actor::{AnyPid, Exit, Exited, Signal};
use crate::kernel::ext::Handle;
use crate::time::sleep;

/// How long an actor has to stop, unless its supervisor says otherwise.
pub(in crate::actor) const DEFAULT_STOP_LIMIT: Duration = Duration::from_secs(5);

/// How an actor takes an orderly signal. The numbers are those of `rare`'s word.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::actor) enum Stopping {
    #[default]
    AtOnce = 0,
    /// The body can return an `Exit` and has yet to suspend, so it may be about to call `serve`.
    Undecided = 1,
    /// The actor wants to hear of the signal, as `serve` and supervisors do.
    InOrder = 2,
}

impl AnyPid {
    pub(in crate::actor) fn take_signal(&self, from: &Self, reason: &Exit) {
        let action = self.apply_signal(&mut self.process().lock(), from, reason, self == from);
        self.perform(action);
    }

    pub(super) fn apply_signal(&self, shared: &mut Shared, from: &Self, reason: &Exit, normal_ends_it: bool) -> Action {
        let process = self.process();
        let is_normal = *reason == Exit::Normal;
        if shared.phase != Phase::Alive {
            Action::Nothing
        } else if shared.traps_exits {
            let signal = Signal { from: from.clone(), reason: reason.clone() };
            let wake = process.push_system_message(shared, SystemMessage::Exit(signal));
            if shared.stopping == Stopping::InOrder && !is_normal && shared.note_stop(reason) {
                Action::Interrupt
            } else {
                wake
            }
        } else if is_normal && !normal_ends_it {
            Action::Nothing
        } else if !reason.is_orderly() || process.ends_at_once(shared) {
            process.begin_to_end(shared, reason)
        } else if shared.note_stop(reason) {
            _ = process.obey_stop(shared, reason);
            Action::Stop
        } else {
            Action::Nothing
        }
    }

    pub(in crate::actor) fn set_stopping(&self, stopping: Stopping) {
        self.change_stopping(|_| stopping);
    }

    /// Has an actor that is still undecided stop as a plain body does.
    pub(in crate::actor) fn decide_to_be_plain(&self) {
        self.change_stopping(|before| if before == Stopping::Undecided { Stopping::AtOnce } else { before });
    }

    /// Changes how the actor stops, and obeys a signal that has come while it was undecided.
    fn change_stopping(&self, change: impl Fn(Stopping) -> Stopping) {
        let process = self.process();
        if process.rare.try_change_stopping(&change) {
            return;
        }
        let Some(mut shared) = process.lock_if_any() else { return };
        let before = shared.stopping;
        shared.stopping = change(before);
        let kept = shared.ties.as_ref().filter(|_| before == Stopping::Undecided).and_then(|ties| ties.stop.clone());
        let action = kept.as_ref().map_or(Action::Nothing, |reason| process.obey_stop(&mut shared, reason));
        drop(shared);
        self.perform(action);
    }

    /// Starts a fiber that lets the `Stop` overtake the mail after half of the limit, and kills the actor after all of it.
    pub(super) fn enforce_stop_limit(&self, executor: &Handle) {
        let actor = self.clone();
        let limit = self.process().stop_limit();
        let exited = Exited::new(self, false);
        let watch = async move {
            sleep(limit / 2).await;
            let reason = actor.process().stop_reason();
            if let Some(mut extra) = actor.process().open_extra() {
                extra.urgent_stop = reason;
            }
            sleep(limit - limit / 2).await;
            actor.kill();
        };
        let options = Builder::new().priority(self.process().priority());
        options.spawn_on(&executor.clone().into_spawner(), or(async { drop(exited.await) }, watch)).detach();
    }
}

impl Shared {
    /// Keeps `reason` and returns true, if this is the first signal to stop.
    fn note_stop(&mut self, reason: &Exit) -> bool {
        let stop = &mut self.ties().stop;
        let is_first = stop.is_none();
        stop.get_or_insert_with(|| reason.clone());
        is_first
    }
}

impl Process {
    /// Whether an orderly signal ends the actor now. An undecided one that signals itself has shown that it is plain.
    fn ends_at_once(&self, shared: &Shared) -> bool {
        shared.stopping == Stopping::AtOnce || (shared.stopping == Stopping::Undecided && self.fiber.is_running())
    }

    /// Acts on the first orderly signal that the actor does not trap.
    fn obey_stop(&self, shared: &mut Shared, reason: &Exit) -> Action {
        match shared.stopping {
            Stopping::AtOnce => self.begin_to_end(shared, reason),
            Stopping::Undecided => Action::Nothing,
            Stopping::InOrder => self.push_system_message(shared, SystemMessage::Stop(reason.clone())),
        }
    }

    pub(in crate::actor) fn trap_exits(&self, on: bool) {
        // A signal that was trapped has been dealt with, and must not hide a later one.
        let _trapped = {
            let mut shared = self.lock();
            let is_undecided = shared.stopping == Stopping::Undecided;
            let was_on = std::mem::replace(&mut shared.traps_exits, on);
            shared.ties.as_mut().and_then(|ties| ties.stop.take_if(|_| was_on && !on && !is_undecided))
        };
    }

    pub(in crate::actor) fn set_stop_limit(&self, limit: Duration) {
        self.lock().ties().stop_limit = Some(limit);
    }

    pub(in crate::actor) fn stop_limit(&self) -> Duration {
        self.lock_if_any().and_then(|shared| shared.ties.as_ref()?.stop_limit).unwrap_or(DEFAULT_STOP_LIMIT)
    }

    /// The reason of the first signal to stop, if the actor stops in order and has had one.
    pub(in crate::actor) fn stop_reason(&self) -> Option<Exit> {
        self.lock_if_any().filter(|shared| shared.stopping == Stopping::InOrder)?.ties.as_ref()?.stop.clone()
    }
}
