//! The one policy for a panic in user code that the library calls.
//!
//! Such a panic never interrupts the library. It is caught where the call is made, the library finishes what it was
//! doing, and the panic then goes to whoever owns the code:
//!
//! | The code that panics | Call it through | The panic goes to |
//! |---|---|---|
//! | a fiber's future, or the destructor of that future, of its unread output or of an actor's mail | [`catch`] | that fiber, as its failure |
//! | a hook, a clock, an observer or a waker's `wake` | [`call_out`], [`StoredWaker`] | the caller of the library, once its call is done |
//! | any other destructor: of a closure that never ran, an unread answer, a waker, a hook or a panic's payload | [`discard`], [`Contained`] | nobody; the process's panic hook has printed it |
//!
//! A waker is cloned only during a poll and before anything has changed, so a panic of `clone` is that poll's own.
//! A panic that would meet another is discarded, so the library never aborts the process.
#![allow(clippy::disallowed_methods, reason = "this is the module that the lint points to")]

use std::any::Any;
use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::Waker;

use super::per_thread;

/// What a panic carries.
pub(crate) type Payload = Box<dyn Any + Send>;

struct Postponed {
    /// How many calls of `collect` are in progress on this thread.
    depth: Cell<usize>,
    /// The first panic under the innermost of them. It is empty again before the thread exits.
    first: ManuallyDrop<Cell<Option<Payload>>>,
}

per_thread! {
    static POSTPONED: Postponed = Postponed { depth: Cell::new(0), first: ManuallyDrop::new(Cell::new(None)) };
}

/// Runs `code`, and returns its panic for the caller to turn into a failure.
#[inline(always)]
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, Payload> {
    catch_unwind(AssertUnwindSafe(code))
}

/// Runs `code`, and drops its panic.
#[inline]
pub(crate) fn ignore(code: impl FnOnce()) {
    if let Err(payload) = catch(code) {
        drop_payload(payload);
    }
}

/// Drops `value`, and any panic of its destructor.
#[inline]
pub(crate) fn discard<T>(value: T) {
    ignore(|| drop(value));
}

/// Drops a payload, whose own destructor may panic with another such payload, and so on. An endless chain is leaked.
#[cold]
fn drop_payload(mut payload: Payload) {
    for _ in 0..4 {
        match catch(|| drop(payload)) {
            Ok(()) => return,
            Err(next) => payload = next,
        }
    }
    mem::forget(payload);
}

/// Calls a hook, a clock, an observer or a waker. Returns `None` if it panics.
///
/// The panic waits for the end of the enclosing [`collect`] or [`postpone`]. With neither, it unwinds from here, so
/// code that has more to do after this call must be under one. A slice is.
#[inline]
pub(crate) fn call_out<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch(code).map_err(pass_on).ok()
}

#[cold]
fn pass_on(payload: Payload) {
    if POSTPONED.with(|postponed| postponed.depth.get()) == 0 {
        return resume(payload);
    }
    let earlier = POSTPONED.with(|postponed| postponed.first.take());
    let first = match earlier {
        Some(earlier) => {
            drop_payload(payload);
            earlier
        }
        None => payload,
    };
    discard(POSTPONED.with(|postponed| postponed.first.replace(Some(first))));
}

/// Goes on unwinding with `payload`. If the thread is unwinding already, it drops the payload and returns.
#[cold]
pub(crate) fn resume(payload: Payload) {
    if std::thread::panicking() {
        drop_payload(payload);
    } else {
        resume_unwind(payload);
    }
}

/// Runs `work` to its end, and also returns the first panic of a [`call_out`] under it.
pub(crate) fn collect<T>(work: impl FnOnce() -> T) -> (T, Option<Payload>) {
    /// Puts back what an enclosing `collect` has gathered, also if `work` itself unwinds.
    struct Scope(Option<Payload>);

    impl Drop for Scope {
        fn drop(&mut self) {
            discard(POSTPONED.with(|postponed| {
                postponed.depth.update(|depth| depth - 1);
                postponed.first.replace(self.0.take())
            }));
        }
    }

    let _scope = POSTPONED.with(|postponed| {
        postponed.depth.update(|depth| depth + 1);
        Scope(postponed.first.take())
    });
    let output = work();
    (output, POSTPONED.with(|postponed| postponed.first.take()))
}

/// Runs `work` to its end, and only then passes on the first panic of a [`call_out`] under it.
pub(crate) fn postpone<T>(work: impl FnOnce() -> T) -> T {
    let (output, panic) = collect(work);
    if let Some(payload) = panic {
        pass_on(payload);
    }
    output
}

/// Runs `code`, inside which a trap may skip the ends of calls of `collect`.
#[cfg(all(target_family = "wasm", feature = "web"))]
pub(crate) fn survive_trap<T>(code: impl FnOnce() -> T) -> T {
    let depth = POSTPONED.with(|postponed| postponed.depth.get());
    let outcome = code();
    POSTPONED.with(|postponed| postponed.depth.set(depth));
    outcome
}

/// The first panic of several pieces of user code, kept while the rest of them run.
#[derive(Default)]
pub(crate) struct FirstPanic(Option<Contained<Payload>>);

impl FirstPanic {
    /// Runs `code`. Returns `None` if it panics.
    pub(crate) fn catch<T>(&mut self, code: impl FnOnce() -> T) -> Option<T> {
        match catch(code) {
            Ok(output) => Some(output),
            Err(payload) => {
                self.0.get_or_insert(Contained::new(payload));
                None
            }
        }
    }

    pub(crate) fn into_payload(self) -> Option<Payload> {
        self.0.map(Contained::into_inner)
    }
}

/// A user's value that the library owns. A panic of its destructor is [discarded](discard).
#[derive(Debug, Default)]
pub(crate) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    #[inline]
    pub(crate) fn into_inner(mut self) -> T {
        self.0.take().expect("a `Contained` is emptied only by giving it up")
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("a `Contained` is emptied only by giving it up")
    }
}

impl<T> DerefMut for Contained<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("a `Contained` is emptied only by giving it up")
    }
}

impl<T> Drop for Contained<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            discard(value);
        }
    }
}

/// A waker that the library keeps for later. Waking it is a [`call_out`], and a panic of its destructor is discarded.
#[derive(Debug)]
pub(crate) struct StoredWaker(Waker);

impl StoredWaker {
    /// Clones `waker`, which may panic.
    #[inline]
    pub(crate) fn new(waker: &Waker) -> Self {
        Self(waker.clone())
    }

    /// A waker that does nothing.
    #[inline]
    pub(crate) fn noop() -> Self {
        Self::new(Waker::noop())
    }

    #[inline]
    pub(crate) fn wake(self) {
        let waker = ManuallyDrop::new(self).take_inner();
        call_out(|| waker.wake());
    }

    pub(crate) fn wake_by_ref(&self) {
        call_out(|| self.0.wake_by_ref());
    }

    pub(crate) fn will_wake(&self, other: &Waker) -> bool {
        self.0.will_wake(other)
    }

    /// The address that identifies it.
    pub(crate) fn data(&self) -> *const () {
        self.0.data()
    }

    #[inline]
    fn take_inner(&mut self) -> Waker {
        mem::replace(&mut self.0, Waker::noop().clone())
    }
}

impl From<Waker> for StoredWaker {
    #[inline]
    fn from(waker: Waker) -> Self {
        Self(waker)
    }
}

impl Drop for StoredWaker {
    #[inline]
    fn drop(&mut self) {
        discard(self.take_inner());
    }
}

#[cfg(all(test, not(any(loom, target_family = "wasm"))))]
mod tests {
    use std::panic::panic_any;

    use super::*;

    fn number_in(payload: Payload) -> u8 {
        *payload.downcast().unwrap()
    }

    struct OnDrop(fn());

    impl Drop for OnDrop {
        fn drop(&mut self) {
            self.0();
        }
    }

    #[test]
    fn postponed_work_runs_to_its_end_and_passes_on_the_first_panic() {
        let mut calls = 0;
        let work = || {
            for number in [1_u8, 2, 3] {
                postpone(|| call_out(|| panic_any(number)));
                calls += 1;
            }
        };
        assert_eq!(number_in(catch(|| postpone(work)).unwrap_err()), 1);
        assert_eq!(calls, 3);
    }

    #[test]
    fn an_inner_collect_neither_takes_nor_loses_the_panic_of_an_outer_one() {
        let (inner, outer) = collect(|| {
            call_out(|| panic_any(1_u8));
            _ = catch(|| collect(|| panic_any(2_u8)));
            collect(|| call_out(|| panic_any(3_u8))).1
        });
        assert_eq!((inner.map(number_in), outer.map(number_in)), (Some(3), Some(1)));
    }

    #[test]
    fn the_first_of_several_panics_is_kept() {
        let mut first = FirstPanic::default();
        let outcomes = [1_u8, 2, 3].map(|number| first.catch(|| if number == 1 { 1 } else { panic_any(number) }));
        assert_eq!((outcomes, first.into_payload().map(number_in)), ([Some(1), None, None], Some(2)));
    }

    #[test]
    fn a_panic_never_meets_another() {
        let unwound = catch(|| {
            let _hook = OnDrop(|| _ = call_out(|| panic_any(2_u8)));
            let _value = Contained::new(OnDrop(|| panic_any(OnDrop(|| panic_any(3_u8)))));
            panic_any(1_u8)
        });
        assert_eq!(number_in(unwound.unwrap_err()), 1);
    }
}
