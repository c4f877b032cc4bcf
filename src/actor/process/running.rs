//! Which actor's body is being polled.
//!
//! Every send and every wait asks, so the answer is a pointer and counts no reference.
//!
//! 5. CURRENT: `RUNNING` is null, or points to the pid that an unfinished call of `run_as` has borrowed. Calls need not end
//!    in the reverse order of their beginning, since a thread can switch between stacks. One that ends out of order leaves
//!    null, and so then does each that had begun before that.
#![expect(unsafe_code)]

use std::cell::Cell;
use std::ptr;

use super::Flags;
use crate::actor::AnyPid;
use crate::platform::per_thread;

per_thread! {
    static RUNNING: Cell<*const AnyPid> = Cell::new(ptr::null());
}

/// Runs `poll` with `actor` as the running one.
#[inline(always)]
pub(super) fn run_as<T>(actor: &AnyPid, poll: impl FnOnce() -> T) -> T {
    struct Restore {
        own: *const AnyPid,
        outer: *const AnyPid,
    }

    impl Drop for Restore {
        #[inline(always)]
        fn drop(&mut self) {
            RUNNING.with(|running| running.set(if running.get() == self.own { self.outer } else { ptr::null() }));
        }
    }

    let _restore = Restore { own: actor, outer: RUNNING.with(|running| running.replace(actor)) };
    poll()
}

/// Lends the actor whose body is being polled, if there is one.
///
/// # Safety
/// `use_it` runs no user code.
#[inline(always)]
unsafe fn with_running<T>(use_it: impl FnOnce(&AnyPid) -> T) -> Option<T> {
    // SAFETY: rule CURRENT, and only user code can end a call of `run_as`.
    unsafe { RUNNING.with(Cell::get).as_ref() }.map(use_it)
}

/// The actor whose body is being polled, if there is one.
pub(in crate::actor) fn running_actor() -> Option<AnyPid> {
    // SAFETY: cloning a pid runs no user code.
    unsafe { with_running(AnyPid::clone) }
}

/// Changes the flags of the running actor, and returns what they were.
#[inline(always)]
pub(super) fn update_flags(change: fn(Flags) -> Flags) -> Option<Flags> {
    // SAFETY: `change` is one of this folder's, and only computes.
    unsafe {
        with_running(
            #[inline(always)]
            |actor| {
                let before = actor.process().flags.get();
                actor.process().flags.replace(change(before));
                before
            },
        )
    }
}
