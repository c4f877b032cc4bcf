//! Timers whose span begins when the clock is next read, which is at the end of the batch.
//!
//! Most time limits are dropped before that. They then cost no reading of the clock, and no place among the timers that
//! are in order. The others are due later than they would have been, by the rest of one batch, and never earlier.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use slab::Slab;

use super::{Kernel, PIECE, Sleeper, WeakRef, context};
use crate::kernel::types::Priority;
use crate::platform::Instant;
use crate::util::TimerKey;

/// A batch is a small part of the shortest of these spans, and no clock overflows with the longest.
const SPANS: std::ops::Range<Duration> = Duration::from_millis(10)..Duration::from_secs(1 << 30);

#[derive(Default)]
pub struct LateTimers {
    /// Shared with the timers that were made in this batch, and set at its end.
    batch_end: RefCell<Rc<Cell<Option<Instant>>>>,
    /// Those of them for which a fiber waits.
    waiting: RefCell<Slab<Waiting>>,
}

struct Waiting {
    span: Duration,
    place: Place,
    fiber: WeakRef,
}

/// Where a timer goes among those that are in order.
#[derive(Clone, Copy)]
struct Place {
    priority: Priority,
    serial: u64,
}

/// A timer whose span begins at the end of the batch in which it was made. Dropping it cancels it.
pub struct LateTimer {
    kernel: Rc<Kernel>,
    began: Rc<Cell<Option<Instant>>>,
    span: Duration,
    /// Present once it has been set: its index in `LateTimers::waiting`, and its place from the end of the batch on.
    entry: Option<(usize, Place)>,
}

impl LateTimer {
    /// Makes one, if the running fiber's time is the system's, and `span` is long beside a batch.
    #[inline]
    pub fn new(span: Duration) -> Option<Self> {
        let kernel = context::active()?;
        let is_in_group = kernel.running()?.state.get().group().is_some();
        if is_in_group || !kernel.host.has_system_timers || !SPANS.contains(&span) {
            return None;
        }
        let began = kernel.late_timers.batch_end.borrow().clone();
        Some(Self { kernel, began, span, entry: None })
    }

    /// Whether the running fiber's time is the one that it follows.
    #[inline]
    pub fn is_for_running_fiber(&self) -> bool {
        self.kernel.running().is_some_and(|fiber| fiber.state.get().group().is_none())
    }

    pub fn span(&self) -> Duration {
        self.span
    }

    /// When it is due. During its first batch, that takes a reading of the clock.
    pub fn due(&self) -> Instant {
        self.began.get().unwrap_or_else(|| self.kernel.now()) + self.span
    }

    /// Has it wake the running fiber. Returns false if it cannot, and the caller must set an exact timer for `due`.
    #[inline]
    pub fn try_set(&mut self, waker: &Waker) -> bool {
        let kernel = &*self.kernel;
        let fiber = kernel.running_with_waker(waker.data()).filter(|fiber| fiber.state.get().group().is_none());
        let Some(fiber) = fiber.filter(|_| self.began.get().is_none()) else { return false };
        let fiber = kernel.records.downgrade(fiber);
        let mut waiting = kernel.late_timers.waiting.borrow_mut();
        match self.entry {
            Some((index, _)) => waiting[index].fiber = fiber,
            // The end of the batch puts them all in order in one go.
            None if waiting.len() == PIECE => return false,
            None => {
                let priority = kernel.queue.serving();
                let place = Place { priority, serial: kernel.backlog(priority).timers.borrow_mut().new_serial() };
                self.entry = Some((waiting.insert(Waiting { span: self.span, place, fiber }), place));
            }
        }
        true
    }
}

impl Drop for LateTimer {
    #[inline]
    fn drop(&mut self) {
        let Some((index, place)) = self.entry else { return };
        match self.began.get() {
            None => _ = self.kernel.late_timers.waiting.borrow_mut().remove(index),
            Some(began) => {
                let key = TimerKey::new(began + self.span, place.serial);
                _ = self.kernel.backlog(place.priority).timers.borrow_mut().cancel(key);
            }
        }
    }
}

impl Kernel {
    /// Begins the spans of the late timers that were made in the batch which has ended `now`.
    #[inline]
    pub fn start_late_timers(&self, now: Instant) {
        let timers = &self.late_timers;
        if Rc::strong_count(&timers.batch_end.borrow()) == 1 {
            return;
        }
        timers.batch_end.take().set(Some(now));
        for Waiting { span, place, fiber } in timers.waiting.borrow_mut().drain() {
            let key = TimerKey::new(now + span, place.serial);
            _ = self.backlog_to_fill(place.priority).timers.borrow_mut().set(key, Sleeper::Fiber(fiber));
        }
    }
}
