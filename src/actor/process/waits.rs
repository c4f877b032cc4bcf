//! An actor's side of deadlock detection: which promises it waits for, and what else could wake it.
//!
//! Most waits end within a batch, so a wait on the actor's own executor only sets a flag. If a sweep finds that it has
//! lasted, the actor is polled once more, and this time records each of its waits. The next sweep publishes them under
//! the lock, and they are withdrawn before the actor is polled again.

use std::mem::{needs_drop, take};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::running::{running_actor, update_flags};
use super::{Flags, Phase, Process, Seq};
use crate::actor::AnyPid;
use crate::actor::deadlock::{self, Blocked, WaitEdge};
use crate::actor::id::unique;
use crate::actor::remote::WeakPid;
use crate::kernel::Call;
use crate::kernel::ext::Handle;
use crate::util::push_pruning;

/// The waits of the latest poll that have the fiber's own waker.
#[derive(Default)]
pub(super) struct RecordedWaits {
    edges: Vec<Weak<WaitEdge>>,
    /// Whether one of them is for a promise that no actor owes, and so has no edge.
    has_untracked: bool,
}

/// What a sweep has made of an actor.
pub(in crate::actor) enum Review {
    /// There is nothing to do until the actor lists itself again.
    Nothing,
    LookAgainLater,
    Published(Arc<Blocked>),
}

/// Notes that the running actor, if there is one, sends a `T`. One that has a destructor may hold a `Reply`.
#[inline(always)]
pub(in crate::actor) fn note_send<T>() {
    if needs_drop::<T>() && update_flags(|flags| flags | Flags::HAS_SENT).is_none() {
        Handle::note_hand_over_by_child();
    }
}

/// Notes that the running actor asks, with `request` to make the message. One that has a destructor may hold a `Reply`, but
/// if it is the only ask then it is taken for the one that the actor will wait for.
#[inline(always)]
pub(in crate::actor) fn note_ask<F>(_request: &F) {
    let note = |flags: Flags| {
        let asked = if flags.contains(Flags::HAS_ASKED) { Flags::HAS_ASKED_AGAIN } else { Flags::HAS_ASKED };
        flags | asked | if needs_drop::<F>() { Flags::HAS_GIVEN_IN_ASK } else { Flags::empty() }
    };
    if update_flags(note).is_none() && needs_drop::<F>() {
        Handle::note_hand_over_by_child();
    }
}

/// Notes that the running actor, if there is one, waits for a promise. Returns false if it must record that wait.
#[inline(always)]
pub(in crate::actor) fn try_put_off_recording() -> bool {
    let note = |flags| (flags - Flags::WAITS_HAVE_LASTED) | Flags::HAS_UNRECORDED_WAITS;
    let Some(before) = update_flags(note) else { return true };
    before & (Flags::LISTED | Flags::MUST_RECORD) == Flags::LISTED || put_off_recording_slowly(before)
}

#[cold]
fn put_off_recording_slowly(before: Flags) -> bool {
    let Some(actor) = running_actor() else { return true };
    if before.contains(Flags::MUST_RECORD) {
        actor.process().flags.replace(before);
        return false;
    }
    actor.list_for_sweep();
    true
}

impl AnyPid {
    pub(super) fn list_for_sweep(&self) {
        let process = self.process();
        if !process.flags.has(Flags::LISTED)
            && let Some(fiber) = process.fiber.local()
        {
            process.flags.insert(Flags::LISTED);
            deadlock::list(&fiber.executor(), self.clone());
        }
    }

    /// Takes a listed actor a step towards having its waits published. A busy executor leaves alone those that are new.
    pub(in crate::actor) fn review_waits(&self, is_executor_idle: bool) -> Review {
        let process = self.process();
        let flags = process.flags.get();
        process.flags.remove(Flags::LISTED | Flags::HAS_UNRECORDED_WAITS);
        let Some(fiber) = process.fiber.local().filter(|_| !process.is_receiving()) else { return Review::Nothing };
        let Some(sources) = fiber.wake_sources(Call::Promise) else { return Review::Nothing };
        if !flags.contains(Flags::HAS_UNRECORDED_WAITS) || !sources.waits_in_call {
            return self.publish_waits().map_or(Review::Nothing, Review::Published);
        }
        if !is_executor_idle && !flags.contains(Flags::WAITS_HAVE_LASTED) {
            process.flags.replace(flags | Flags::WAITS_HAVE_LASTED);
            return Review::LookAgainLater;
        }
        process.flags.insert(Flags::MUST_RECORD);
        fiber.wake();
        Review::Nothing
    }

    /// Publishes the recorded waits of an actor that has not been polled since it recorded them, and is not receiving.
    pub(in crate::actor) fn publish_waits(&self) -> Option<Arc<Blocked>> {
        let process = self.process();
        let flags = Some(process.flags.get()).filter(|flags| flags.contains(Flags::HAS_RECORDED_WAITS))?;
        let sources = process.fiber.local().filter(|_| !process.is_receiving())?.wake_sources(Call::Promise)?;
        let (waits, has_untracked) =
            process.extra().map(|extra| (extra.waits.edges.clone(), extra.waits.has_untracked)).unwrap_or_default();
        let blocked = Arc::new(Blocked {
            actor: WeakPid::of(self),
            number: unique(),
            cursor: process.cursor(),
            has_other_wakes: sources.has_others || has_untracked || waits.is_empty(),
            waits,
            has_busy_children: sources.has_busy_descendants,
            is_served: flags.contains(Flags::SERVED),
            has_sent: flags.contains(Flags::HAS_SENT)
                || flags.contains(Flags::HAS_ASKED_AGAIN | Flags::HAS_GIVEN_IN_ASK)
                || sources.has_handed_over,
        });
        let _earlier = process.lock().ties().blocked.replace(blocked.clone());
        Some(blocked)
    }
}

impl Process {
    /// Records a wait of this actor, which is running, that has its fiber's own waker if it `is_direct`.
    pub(in crate::actor) fn record_wait(&self, edge: Option<&Arc<WaitEdge>>, is_direct: bool) {
        self.flags.insert(Flags::HAS_RECORDED_WAITS);
        let edge = edge.map(Arc::downgrade);
        let is_live = |edge: &Weak<WaitEdge>| edge.strong_count() > 0;
        if !is_direct {
            if let Some(edge) = edge {
                push_pruning(&mut self.lock().ties().indirect_waits, edge, is_live);
            }
        } else if let Some(mut extra) = self.extra_or_new() {
            match edge {
                Some(edge) => push_pruning(&mut extra.waits.edges, edge, is_live),
                None => extra.waits.has_untracked = true,
            }
        }
    }

    /// Whether the running fiber is the actor's own, and not one of an executor that the actor has nested.
    pub(in crate::actor) fn is_running(&self) -> bool {
        self.fiber.is_running()
    }

    /// Takes back what has been published, and forgets the waits that the coming poll will record again.
    #[inline(never)]
    pub(super) fn withdraw_waits(&self) {
        let _recorded = self.extra().map(|mut extra| take(&mut extra.waits));
        let mut shared = self.lock();
        let ties = shared.ties();
        ties.blocked = None;
        while ties.indirect_waits.pop_if(|edge| edge.strong_count() == 0).is_some() {}
        self.flags.set(Flags::HAS_RECORDED_WAITS, !ties.indirect_waits.is_empty());
    }

    /// What the actor has published, and whether it has the request `seq` in hand. `None` unless it owes that request.
    /// With no `seq`, this is about a step, which it owes until it is done.
    pub(in crate::actor) fn blocked_owing(&self, seq: Option<Seq>) -> Option<(Arc<Blocked>, bool)> {
        let shared = self.lock_if_any().filter(|shared| shared.phase == Phase::Alive)?;
        let ties = shared.ties.as_ref()?;
        let blocked = ties.blocked.clone()?;
        let is_in_hand = seq.is_some() && blocked.cursor.handling == seq;
        let is_owed = is_in_hand || seq.is_none_or(|seq| !blocked.cursor.has_seen(seq) || ties.owed.contains(&seq));
        is_owed.then_some((blocked, is_in_hand))
    }

    pub(in crate::actor) fn indirect_waits(&self) -> Vec<Weak<WaitEdge>> {
        self.lock_if_any().and_then(|shared| Some(shared.ties.as_ref()?.indirect_waits.clone())).unwrap_or_default()
    }

    /// Counts a promise of this actor's that an actor may wait for, or one that it no longer owes.
    pub(in crate::actor) fn count_wait_node(&self, is_opened: bool) {
        let nodes = &self.rare.get_or_make().wait_nodes;
        if is_opened {
            nodes.fetch_add(1, Relaxed)
        } else {
            nodes.fetch_sub(1, Relaxed)
        };
    }

    pub(in crate::actor) fn has_wait_nodes(&self) -> bool {
        self.rare.get().is_some_and(|rare| rare.wait_nodes.load(Relaxed) > 0)
    }
}
