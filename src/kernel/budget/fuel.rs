//! The reductions that the running fiber may spend before the budget is consulted again: every syscall's fast path.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;

use crate::kernel::context;
use crate::platform::per_thread;

/// The flag of an executor that has no alarm.
pub(super) static NEVER_RINGS: AtomicBool = AtomicBool::new(false);

struct Tank {
    fuel: Cell<u32>,
    alarm: Cell<&'static AtomicBool>,
}

per_thread! {
    static TANK: Tank = Tank { fuel: Cell::new(0), alarm: Cell::new(&NEVER_RINGS) };
}

#[inline]
pub(super) fn fill(fuel: u32) {
    TANK.with(|tank| tank.fuel.set(fuel));
}

#[inline]
pub(super) fn drain() -> u32 {
    TANK.with(|tank| tank.fuel.take())
}

/// Makes `alarm` the flag that cuts off the fuel, and returns the one before.
pub(in crate::kernel) fn heed(alarm: &'static AtomicBool) -> &'static AtomicBool {
    TANK.with(|tank| {
        tank.fuel.set(0);
        tank.alarm.replace(alarm)
    })
}

#[inline]
pub(super) fn alarm_rang() -> bool {
    TANK.with(|tank| tank.alarm.get().load(Relaxed))
}

/// Spends a reduction. Returns false, and spends nothing, if the running fiber's turn is over.
#[inline]
pub(crate) fn spend() -> bool {
    let burnt = TANK.with(|tank| {
        let fuel = tank.fuel.get();
        let enough = fuel != 0 && !tank.alarm.get().load(Relaxed);
        if enough {
            tank.fuel.set(fuel - 1);
        }
        enough
    });
    burnt || spend_by_the_clock()
}

/// As `spend`, but it always reads the clock: for work that may have taken long.
#[cold]
pub(crate) fn spend_by_the_clock() -> bool {
    match context::running() {
        Some((kernel, _)) => kernel.refuel(),
        None => {
            fill(u32::MAX);
            true
        }
    }
}

/// The reduction that a library future costs. It is paid once, so a future yields for budget at most once.
#[derive(Debug, Default)]
pub(crate) struct Toll {
    paid: bool,
}

impl Toll {
    /// Returns false if the future must yield before its effect; `waker` has then been woken.
    #[inline]
    pub(crate) fn pay(&mut self, waker: &Waker) -> bool {
        let passes = std::mem::replace(&mut self.paid, true) || spend();
        if !passes {
            waker.wake_by_ref();
        }
        passes
    }

    #[inline]
    pub(crate) fn is_paid(&self) -> bool {
        self.paid
    }
}
