//! The host's state, lent to fibers for the length of a call. Safe code cannot leave a borrow in a thread-local.
//!
//! 1. LENT: `INNERMOST` is null, or points to a `Loan` in the frame of a `lend` that is still running on this thread,
//!    as does each loan's `outer`.
//! 2. NESTED: only `lend` and a `Recall` write `INNERMOST`. A `Recall` is a local, never leaked, moved or held across
//!    an await, so they are dropped in the reverse order of their making, and the loan that one puts back is still there.
//!    A trap on wasm runs no destructor; where this crate carries on after one, it holds a `Recall` of its own.
//! 3. BRIEF: a loan is borrowed only for the length of a `with`, whose closure cannot keep the reference.
#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};

use crate::platform::per_thread;

per_thread! {
    static INNERMOST: Cell<*const Loan<'static>> = Cell::new(std::ptr::null());
}

struct Loan<'a> {
    kind: TypeId,
    state: RefCell<&'a mut dyn Any>,
    outer: *const Loan<'static>,
}

/// When dropped, ends the loans made since it was. Whoever makes one must keep rule NESTED.
pub(super) struct Recall(*const Loan<'static>);

impl Recall {
    pub(super) fn to_here() -> Self {
        Self(INNERMOST.with(Cell::get))
    }
}

impl Drop for Recall {
    fn drop(&mut self) {
        INNERMOST.with(|innermost| innermost.set(self.0));
    }
}

/// Lends `state` to the fibers that run inside `during`, which reach it through [`with`].
///
/// Loans nest. Of two with the same type, the inner hides the outer. Only this thread sees them.
///
/// ```
/// use fiberize::{Executor, host};
/// use std::time::Duration;
///
/// struct World { score: u32 }
///
/// let (mut executor, mut world) = (Executor::new(), World { score: 0 });
/// executor.spawn(async { host::with(|world: &mut World| world.score += 1) }).detach();
/// host::lend(&mut world, || executor.run_for(Duration::from_millis(4)));
/// assert_eq!(world.score, 1);
/// ```
pub fn lend<S: 'static, R>(state: &mut S, during: impl FnOnce() -> R) -> R {
    let loan = Loan { kind: TypeId::of::<S>(), state: RefCell::new(state), outer: INNERMOST.with(Cell::get) };
    let _recall = Recall::to_here();
    INNERMOST.with(|innermost| innermost.set((&raw const loan).cast()));
    during()
}

/// Uses the state that the host has [lent](lend). `None` when no `S` is lent, or it is already borrowed.
///
/// ```
/// use fiberize::host::{lend, with};
///
/// let read = || with(|score: &mut u32| *score);
/// assert_eq!(lend(&mut 7_u32, read), Some(7));
/// assert_eq!(read(), None);
/// ```
pub fn with<S: 'static, R>(use_it: impl FnOnce(&mut S) -> R) -> Option<R> {
    // SAFETY: rules LENT and NESTED: every loan reached outlives this call. Rule BRIEF: its `'static` never escapes.
    let loan_at = |place: *const Loan<'static>| unsafe { place.as_ref() };
    let mut loans = std::iter::successors(loan_at(INNERMOST.with(Cell::get)), |loan| loan_at(loan.outer));
    let mut state = loans.find(|loan| loan.kind == TypeId::of::<S>())?.state.try_borrow_mut().ok()?;
    state.downcast_mut().map(use_it)
}
