//! What an exit signal does to an actor.
//!
//! | The actor | Traps exits | Does not |
//! |---|---|---|
//! | a plain body | gets an `Event::Exit` | ends at once |
//! | stops in order | the same, and its fiber is woken to see `stop_reason` | gets a `Stop` for an orderly reason, and else ends at once |

use std::time::Duration;

use futures_lite::future::or;

use super::{Action, Phase, Process, Shared, SystemMessage};
use crate::Builder;
use crate::actor::{AnyPid, Exit, Exited, Signal};
use crate::kernel::ext::Handle;
use crate::time::sleep;

/// How long an actor has to stop, unless its supervisor says otherwise.
pub(in crate::actor) const DEFAULT_STOP_LIMIT: Duration = Duration::from_secs(5);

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
            if shared.stops_in_order && !is_normal && shared.note_stop(reason) { Action::Interrupt } else { wake }
        } else if is_normal && !normal_ends_it {
            Action::Nothing
        } else if !shared.stops_in_order || !reason.is_orderly() {
            process.begin_to_end(shared, reason)
        } else if shared.note_stop(reason) {
            _ = process.push_system_message(shared, SystemMessage::Stop(reason.clone()));
            Action::Stop
        } else {
            Action::Nothing
        }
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
    pub(in crate::actor) fn trap_exits(&self, on: bool) {
        // A signal that was trapped has been dealt with, and must not hide a later one.
        let _trapped = {
            let mut shared = self.lock();
            let was_on = std::mem::replace(&mut shared.traps_exits, on);
            shared.ties.as_mut().and_then(|ties| ties.stop.take_if(|_| was_on && !on))
        };
    }

    pub(in crate::actor) fn set_stops_in_order(&self, on: bool) {
        if !self.rare.try_set_served(on)
            && let Some(mut shared) = self.lock_if_any()
        {
            shared.stops_in_order = on;
        }
    }

    pub(in crate::actor) fn set_stop_limit(&self, limit: Duration) {
        self.lock().ties().stop_limit = Some(limit);
    }

    pub(in crate::actor) fn stop_limit(&self) -> Duration {
        self.lock_if_any().and_then(|shared| shared.ties.as_ref()?.stop_limit).unwrap_or(DEFAULT_STOP_LIMIT)
    }

    /// The reason of the first signal to stop, if the actor stops in order and has had one.
    pub(in crate::actor) fn stop_reason(&self) -> Option<Exit> {
        self.lock_if_any()?.ties.as_ref()?.stop.clone()
    }
}
