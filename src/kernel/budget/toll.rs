//! What a library future pays for the step that follows it.

use std::hint::cold_path;
use std::mem;
use std::panic::Location;
use std::task::Waker;

use super::admission::{self, Refusal};
use super::meter;
use crate::kernel::watch::Call;

/// Charges a future one reduction when it is first polled, and decides when it may resume after a suspension.
///
/// Each of its methods returns false if the future must yield before it has any effect. The waker has then been woken.
#[derive(Debug, Default)]
pub(crate) struct Coop {
    state: State,
    /// It means something only in the state `Refused`. Apart from the state, a new `Coop` is one store of zero.
    refusal: Refusal,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    New,
    Charged,
    Refused,
}

impl Coop {
    /// For a future that only passes its later polls on to another, or that finishes as soon as it has paid.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_proceed(&mut self, call: Call, waker: &Waker) -> bool {
        self.poll_proceed_at(call, Location::caller(), waker)
    }

    /// As `poll_proceed`, for a future that a loop in a library polls: observers are told of `site` instead.
    #[inline(always)]
    pub(crate) fn poll_proceed_at(&mut self, call: Call, site: &'static Location<'static>, waker: &Waker) -> bool {
        if self.state == State::Charged {
            return true;
        }
        // Written before the meter is read, this store merges with the one that made the `Coop`.
        let state = mem::replace(&mut self.state, State::Charged);
        (state == State::New && meter::try_spend()) || self.admit(state, call, site, waker)
    }

    /// As `poll_proceed`, for a future that may wait. One poll of a combinator can resume many of those, each followed by a
    /// step, so a later poll must be admitted too if the future `is_ready`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_finish(&mut self, call: Call, waker: &Waker, is_ready: impl FnOnce() -> bool) -> bool {
        if self.state == State::Charged && meter::try_resume() {
            return true;
        }
        let state = mem::replace(&mut self.state, State::Charged);
        if state == State::New && meter::try_spend() {
            return true;
        }
        cold_path();
        (state != State::New && !is_ready()) || self.admit(state, call, Location::caller(), waker)
    }

    /// As `poll_finish`, for a wait whose first poll is free.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_resume(&mut self, call: Call, waker: &Waker, is_ready: impl FnOnce() -> bool) -> bool {
        if self.is_new() {
            self.state = State::Charged;
            return true;
        }
        self.poll_finish(call, waker, is_ready)
    }

    /// The `Coop` of a future that has been suspended already.
    #[inline]
    pub(crate) fn suspended() -> Self {
        Self { state: State::Charged, refusal: Refusal::default() }
    }

    /// Whether its future has yet to be polled.
    #[inline]
    pub(crate) fn is_new(&self) -> bool {
        self.state == State::New
    }

    /// Gives up the `Coop` of a suspended future, unless it holds more than `suspended` would give back.
    #[inline]
    pub(in crate::kernel) fn keep_if_overdue(mut self) -> Option<Self> {
        if self.state == State::Refused && !self.refusal.is_first() {
            return Some(self);
        }
        self.state = State::Charged;
        None
    }

    /// It passes copies to the slow path, so that the compiler can keep the `Coop` in a register.
    #[inline(always)]
    fn admit(&mut self, state: State, call: Call, site: &'static Location<'static>, waker: &Waker) -> bool {
        let Some(refusal) = admit(state, self.refusal, call, site, waker) else { return true };
        self.state = State::Refused;
        self.refusal = refusal;
        false
    }
}

#[cold]
#[inline(never)]
fn admit(
    state: State,
    earlier: Refusal,
    call: Call,
    site: &'static Location<'static>,
    waker: &Waker,
) -> Option<Refusal> {
    let refusal = match state {
        State::New => admission::admit_new(call, site),
        State::Charged => admission::admit_resumed(call, None, waker),
        State::Refused if meter::try_resume() => None,
        State::Refused => admission::admit_resumed(call, Some(earlier), waker),
    };
    if refusal.is_some() {
        waker.wake_by_ref();
    }
    refusal
}

impl Drop for Coop {
    #[inline(always)]
    fn drop(&mut self) {
        if self.state == State::Refused {
            admission::note_dropped(self.refusal);
        }
    }
}
