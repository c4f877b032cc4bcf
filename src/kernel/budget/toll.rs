//! What a library future pays for the step that follows it.

use std::panic::Location;
use std::task::Waker;

use super::admission::{self, Refusal};
use super::meter;
use crate::kernel::watch::Call;

/// Charges a future one reduction when it is first polled, and decides when it may resume after a suspension.
///
/// Each of its methods returns false if the future must yield before it has any effect. The waker has then been woken.
#[derive(Debug, Default)]
pub(crate) struct Toll(State);

#[derive(Debug, Clone, Copy, Default)]
enum State {
    #[default]
    New,
    Paid,
    Refused(Refusal),
}

impl Toll {
    /// For a future that only passes its later polls on to another, or that finishes as soon as it has paid.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn pay(&mut self, call: Call, waker: &Waker) -> bool {
        self.pay_at(call, Location::caller(), waker)
    }

    /// As `pay`, for a future that a loop in a library polls: observers are told of `site` instead.
    #[inline(always)]
    pub(crate) fn pay_at(&mut self, call: Call, site: &'static Location<'static>, waker: &Waker) -> bool {
        match self.0 {
            State::Paid => true,
            State::New if meter::try_spend() => self.set(State::Paid),
            state => self.set(admit(state, call, site, waker)),
        }
    }

    /// As `pay`, for a future that may wait. One poll of a combinator can resume many of those, each followed by a
    /// step, so a later poll must be admitted too if the future `is_ready`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn pay_to_finish(&mut self, call: Call, waker: &Waker, is_ready: impl FnOnce() -> bool) -> bool {
        match self.0 {
            State::Paid if meter::try_resume() => true,
            State::New if meter::try_spend() => self.set(State::Paid),
            State::New => self.set(admit(State::New, call, Location::caller(), waker)),
            state => {
                std::hint::cold_path();
                self.set(if is_ready() { admit(state, call, Location::caller(), waker) } else { State::Paid })
            }
        }
    }

    /// As `pay_to_finish`, for a wait whose first poll is free.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn resume(&mut self, call: Call, waker: &Waker, is_ready: impl FnOnce() -> bool) -> bool {
        if self.is_new() { self.set(State::Paid) } else { self.pay_to_finish(call, waker, is_ready) }
    }

    /// The toll of a future that has been suspended already.
    #[inline]
    pub(crate) fn suspended() -> Self {
        Self(State::Paid)
    }

    /// Whether its future has yet to be polled.
    #[inline]
    pub(crate) fn is_new(&self) -> bool {
        matches!(self.0, State::New)
    }

    /// Gives up the toll of a suspended future, unless it holds more than `suspended` would give back.
    #[inline]
    pub(in crate::kernel) fn keep_if_overdue(self) -> Option<Self> {
        if matches!(self.0, State::Refused(refusal) if !refusal.is_first()) {
            return Some(self);
        }
        std::mem::forget(self);
        None
    }

    #[inline(always)]
    fn set(&mut self, state: State) -> bool {
        self.0 = state;
        matches!(state, State::Paid)
    }
}

#[cold]
#[inline(never)]
fn admit(state: State, call: Call, site: &'static Location<'static>, waker: &Waker) -> State {
    let refusal = match state {
        State::New => admission::admit_new(call, site),
        State::Paid => admission::admit_resumed(call, None),
        State::Refused(_) if meter::try_resume() => None,
        State::Refused(earlier) => admission::admit_resumed(call, Some(earlier)),
    };
    let Some(refusal) = refusal else { return State::Paid };
    waker.wake_by_ref();
    State::Refused(refusal)
}

impl Drop for Toll {
    #[inline(always)]
    fn drop(&mut self) {
        if let State::Refused(refusal) = self.0 {
            admission::note_dropped(refusal);
        }
    }
}
