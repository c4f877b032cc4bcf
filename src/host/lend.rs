//! The host's state, lent to fibers for the length of a call. Safe code cannot leave a borrow in a thread-local.
//!
//! Loans need not end in the reverse order of their making, since a thread can switch between several stacks.
//!
//! 1. LISTED: `NEWEST` and each loan's `older` are null, or point to a `Loan` in the frame of a `lend` that has not
//!    returned. A loan takes itself out of the list, wherever it is, before its frame ends. A trap on wasm runs no
//!    destructor, so where this crate carries on after one, `end_loans_of_trap` does it instead.
//! 2. BRIEF: a loan is borrowed only for the length of a `with`, whose closure cannot keep the reference.
//! 3. UNBORROWED: a `lend` never returns or unwinds while its loan is borrowed. It aborts the process instead.
#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::io::Write;
use std::ptr;

use crate::kernel::ext::PollScope;
use crate::platform::per_thread;

type LoanPtr = *const Loan<'static>;

per_thread! {
    static NEWEST: Cell<LoanPtr> = Cell::new(ptr::null());
}

struct Loan<'a> {
    kind: TypeId,
    state: RefCell<&'a mut dyn Any>,
    older: Cell<LoanPtr>,
}

/// The loans of this thread, newest first.
///
/// # Safety
/// The caller runs no user code while it holds one of them, unless it has borrowed that one's state.
unsafe fn loans<'a>() -> impl Iterator<Item = &'a Loan<'static>> {
    // SAFETY: rule LISTED. Only user code can end a loan, and by rule UNBORROWED not one that is borrowed.
    let loan_at = |place: LoanPtr| unsafe { place.as_ref() };
    std::iter::successors(loan_at(NEWEST.with(Cell::get)), move |loan| loan_at(loan.older.get()))
}

/// Keeps a loan in the list until it is dropped.
struct Listed<'a, 'state>(&'a Loan<'state>);

impl Drop for Listed<'_, '_> {
    fn drop(&mut self) {
        if self.0.state.try_borrow_mut().is_err() {
            abort_for_suspended_borrow();
        }
        let this: LoanPtr = ptr::from_ref(self.0).cast();
        // SAFETY: no user code runs here.
        let newer = unsafe { loans() }.take_while(|&loan| !ptr::eq(loan, this)).last();
        match newer {
            Some(newer) => newer.older.set(self.0.older.get()),
            None => NEWEST.with(|newest| newest.set(self.0.older.get())),
        }
    }
}

/// Ends the process. A panic would not do: it can be caught, and the suspended `with` resumed on freed memory.
#[cold]
fn abort_for_suspended_borrow() -> ! {
    _ = writeln!(
        std::io::stderr(),
        "`host::lend` is ending while a stackful coroutine is suspended inside `host::with` and still holds the state; \
         return from `with` before suspending"
    );
    std::process::abort()
}

/// Runs `slice`, and if it says by `None` that it has trapped, ends the loans whose frames the trap has discarded.
#[cfg(all(target_family = "wasm", feature = "web"))]
pub(super) fn end_loans_of_trap<T>(slice: impl FnOnce() -> Option<T>) -> Option<T> {
    let before = NEWEST.with(Cell::get);
    let outcome = slice();
    if outcome.is_none() {
        // Rust on wasm has one stack, so `before` is in a frame of our callers, and all newer loans are gone.
        NEWEST.with(|newest| newest.set(before));
    }
    outcome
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
///
/// # Aborts
/// If another crate's stackful coroutine is still suspended inside a `with` of this loan when `during` ends. That
/// coroutine holds a reference which nothing can take back.
pub fn lend<S: 'static, R>(state: &mut S, during: impl FnOnce() -> R) -> R {
    let loan = Loan { kind: TypeId::of::<S>(), state: RefCell::new(state), older: Cell::new(NEWEST.with(Cell::get)) };
    NEWEST.with(|newest| newest.set(ptr::from_ref(&loan).cast()));
    let _listed = Listed(&loan);
    let _no_switch = PollScope::forbid_switch();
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
    // SAFETY: the state is borrowed before `use_it` runs. By rule BRIEF, the loan's `'static` never escapes.
    let loan = unsafe { loans() }.find(|loan| loan.kind == TypeId::of::<S>())?;
    let mut state = loan.state.try_borrow_mut().ok()?;
    let _no_switch = PollScope::forbid_switch();
    state.downcast_mut().map(use_it)
}
