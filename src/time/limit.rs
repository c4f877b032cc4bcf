//! The timer of a `timeout`, which is a late one for as long as that will do.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::sleep::Due;
use super::{Sleep, sleep};
use crate::kernel::Call;
use crate::kernel::ext::{Coop, LateTimer};

pub(super) struct Limit {
    timer: Timer,
    coop: Coop,
}

enum Timer {
    Late(LateTimer),
    /// Also holds what `poll_in_order` keeps between polls.
    Exact(Sleep, Option<u64>),
}

impl Limit {
    #[inline]
    pub(super) fn new(span: Duration) -> Self {
        let timer = LateTimer::new(span).map_or_else(|| Timer::Exact(sleep(span), None), Timer::Late);
        Self { timer, coop: Coop::default() }
    }

    /// Starts the span, and charges a reduction for it. It is pending if the caller must yield first.
    #[inline]
    #[track_caller]
    pub(super) fn poll_begin(&mut self, waker: &Waker) -> Poll<()> {
        if self.coop.is_new() {
            match &mut self.timer {
                Timer::Late(late) if late.is_for_running_fiber() => {}
                Timer::Late(_) => self.make_exact(),
                Timer::Exact(sleep, _) => sleep.start(),
            }
        }
        self.coop.poll_proceed(Call::Sleep, waker)
    }

    /// Ready once the time is up, and the earlier timers and wakes, for which the work may be waiting, have come.
    #[inline]
    #[track_caller]
    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<()> {
        if let Timer::Late(late) = &mut self.timer
            && !late.try_set(waker)
        {
            self.make_exact();
        }
        let polled = match &mut self.timer {
            Timer::Late(_) => Poll::Pending,
            Timer::Exact(sleep, last_message) => sleep.poll_in_order(last_message, waker),
        };
        Coop::noting_wait(Call::Sleep, polled)
    }

    #[cold]
    #[track_caller]
    fn make_exact(&mut self) {
        if let Timer::Late(late) = &self.timer {
            let mut sleep = Sleep::new(Due::Begun { when: late.due(), span: late.span(), group: None });
            sleep.start();
            self.timer = Timer::Exact(sleep, None);
        }
    }
}
