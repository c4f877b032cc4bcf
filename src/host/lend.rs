//! The host's state, lent to fibers for the length of a call. Safe code cannot leave a borrow in a thread-local.
//!
//! Loans need not end in the reverse order of their making, since a thread can switch between several stacks.
//!
//! 1. LISTED: `NEWEST` and each loan's `older` are null, or point to a `Loan` in the frame of a `lend` that has not
//!    returned. A loan takes itself out of the list, wherever it is, before its frame ends. A trap on wasm runs no
//!    destructor, so where this crate carries on after one, `end_loans_of_trap` does it instead.
//! 2. BRIEF: a loan is borrowed only for the length of a `with`, whose closure cannot keep the reference.
//! 3. UNBORROWED: a `lend` never returns or unwinds while its loan is borrowed. It aborts the process instead.
//! 4. TYPED: a loan of the kind `S` points to a `NonNull<S>`, and one of the kind `Scoped<L>` to a `NonNull<L::At<'a>>`. That
//!    was made from a reference which outlives the loan, and which is `&mut` unless the loan `is_shared`.
#![expect(unsafe_code)]

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::error::Error;
use std::fmt;
use std::io::Write;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use crate::kernel::ext::PollScope;
use crate::platform::per_thread;

type LoanPtr = *const Loan;

per_thread! {
    static NEWEST: Cell<LoanPtr> = Cell::new(ptr::null());
}

struct Loan {
    kind: TypeId,
    /// Points to a pointer to the state, since that one may be wide.
    state: NonNull<()>,
    is_shared: bool,
    /// Is borrowed as the state is.
    borrows: RefCell<()>,
    older: Cell<LoanPtr>,
}

/// The loans of this thread, newest first.
///
/// # Safety
/// The caller runs no user code while it holds one of them, unless it has borrowed that one's state.
unsafe fn loans<'a>() -> impl Iterator<Item = &'a Loan> {
    // SAFETY: rule LISTED. Only user code can end a loan, and by rule UNBORROWED not one that is borrowed.
    let loan_at = |place: LoanPtr| unsafe { place.as_ref() };
    std::iter::successors(loan_at(NEWEST.with(Cell::get)), move |loan| loan_at(loan.older.get()))
}

/// Keeps a loan in the list until it is dropped.
struct Listed<'a>(&'a Loan);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        if self.0.borrows.try_borrow_mut().is_err() {
            abort_for_suspended_borrow();
        }
        // SAFETY: no user code runs here.
        let newer = unsafe { loans() }.take_while(|&loan| !ptr::eq(loan, self.0)).last();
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

/// Lists a loan for the length of `during`.
///
/// # Safety
/// The arguments keep rule TYPED.
unsafe fn lend_as<S: ?Sized, R>(kind: TypeId, state: NonNull<S>, is_shared: bool, during: impl FnOnce() -> R) -> R {
    let older = Cell::new(NEWEST.with(Cell::get));
    let loan = Loan { kind, state: NonNull::from(&state).cast(), is_shared, borrows: RefCell::new(()), older };
    NEWEST.with(|newest| newest.set(&raw const loan));
    let _listed = Listed(&loan);
    let _no_switch = PollScope::forbid_switch();
    during()
}

/// Borrows the newest loan of `kind`, exclusively if `is_mutable`, and calls `use_it` with a pointer to its state.
///
/// # Safety
/// By rule TYPED, the state of such a loan is an `S`.
unsafe fn borrow_as<S: ?Sized, R>(
    kind: TypeId,
    is_mutable: bool,
    use_it: impl FnOnce(NonNull<S>) -> R,
) -> Result<R, LendError> {
    // SAFETY: the loan is borrowed before `use_it` runs.
    let loan = unsafe { loans() }.find(|loan| loan.kind == kind).ok_or(LendError::NotLent)?;
    if is_mutable && loan.is_shared {
        return Err(LendError::ReadOnly);
    }
    let _exclusive =
        is_mutable.then(|| loan.borrows.try_borrow_mut()).transpose().or(Err(LendError::AlreadyBorrowed))?;
    let _shared = (!is_mutable).then(|| loan.borrows.try_borrow()).transpose().or(Err(LendError::AlreadyBorrowed))?;
    let _no_switch = PollScope::forbid_switch();
    // SAFETY: the caller vouches for the type, and the pointer lies in the same frame as the loan.
    Ok(use_it(unsafe { loan.state.cast().read() }))
}

/// Why lent state could not be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LendError {
    /// Nothing of that type is lent on this thread.
    NotLent,
    /// The call is inside another that has the state, and one of the two would change it.
    AlreadyBorrowed,
    /// The state was lent by [`lend_ref`], and so cannot be changed.
    ReadOnly,
}

impl fmt::Display for LendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotLent => "no state of exactly that type is lent; run the slice inside a `host::lend` of it",
            Self::AlreadyBorrowed => "the lent state is borrowed already; do not call `host::with` inside another",
            Self::ReadOnly => "the state was lent by `host::lend_ref`; read it with `host::with_ref`",
        })
    }
}

impl Error for LendError {}

/// Lends `state` to the fibers that run inside `during`, which reach it through [`with`].
///
/// Loans nest. Of two with the same type, the inner hides the outer. Only this thread sees them. The type may be a
/// `dyn Trait`. For one that has a lifetime, see [`Lendable`].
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
/// A fiber must ask for exactly the type that was lent, so name a trait object on both sides:
///
/// ```
/// use fiberize::host::{lend, with};
/// use std::fmt::Write;
///
/// let mut text = String::new();
/// lend::<dyn Write, _>(&mut text, || with::<dyn Write, _>(|out| out.write_str("hello")));
/// assert_eq!(text, "hello");
/// ```
///
/// # Aborts
/// If another crate's stackful coroutine is still suspended inside a `with` of this loan when `during` ends. That
/// coroutine holds a reference which nothing can take back.
pub fn lend<S: ?Sized + 'static, R>(state: &mut S, during: impl FnOnce() -> R) -> R {
    // SAFETY: the kind is the state's type, and the reference is exclusive.
    unsafe { lend_as(TypeId::of::<S>(), NonNull::from(state), false, during) }
}

/// As [`lend`], for state that fibers may only read, through [`with_ref`].
///
/// ```
/// use fiberize::host::{lend_ref, with_ref};
///
/// assert_eq!(lend_ref("a document", || with_ref(|text: &str| text.len())), Some(10));
/// ```
pub fn lend_ref<S: ?Sized + 'static, R>(state: &S, during: impl FnOnce() -> R) -> R {
    // SAFETY: the kind is the state's type, and the loan is marked as shared.
    unsafe { lend_as(TypeId::of::<S>(), NonNull::from(state), true, during) }
}

/// Uses the state that the host has [lent](lend). `None` when [`try_with`] would give an error.
///
/// ```
/// use fiberize::host::{lend, with};
///
/// let read = || with(|score: &mut u32| *score);
/// assert_eq!(lend(&mut 7_u32, read), Some(7));
/// assert_eq!(read(), None);
/// ```
pub fn with<S: ?Sized + 'static, R>(use_it: impl FnOnce(&mut S) -> R) -> Option<R> {
    try_with(use_it).ok()
}

/// As [`with`], but it says why it could not.
///
/// # Errors
/// If no `S` is lent, if it is borrowed already, or if it was lent for reading.
pub fn try_with<S: ?Sized + 'static, R>(use_it: impl FnOnce(&mut S) -> R) -> Result<R, LendError> {
    // SAFETY: rules TYPED and BRIEF, and the borrow is exclusive.
    unsafe { borrow_as(TypeId::of::<S>(), true, |mut state| use_it(state.as_mut())) }
}

/// Reads the state that the host has lent, by [`lend`] or [`lend_ref`]. Such calls can nest.
pub fn with_ref<S: ?Sized + 'static, R>(use_it: impl FnOnce(&S) -> R) -> Option<R> {
    try_with_ref(use_it).ok()
}

/// As [`with_ref`], but it says why it could not.
///
/// # Errors
/// If no `S` is lent, or if a [`with`] has it.
pub fn try_with_ref<S: ?Sized + 'static, R>(use_it: impl FnOnce(&S) -> R) -> Result<R, LendError> {
    // SAFETY: rules TYPED and BRIEF, and no exclusive borrow can begin meanwhile.
    unsafe { borrow_as(TypeId::of::<S>(), false, |state| use_it(state.as_ref())) }
}

/// Names a type that has a lifetime, so that it can be lent by [`lend_scoped`].
///
/// ```
/// use fiberize::host::{Lendable, lend_scoped, with_scoped};
///
/// struct Painter<'a> { pixels: &'a mut [u8] }
///
/// impl Lendable for Painter<'static> {
///     type At<'a> = Painter<'a>;
/// }
///
/// let mut pixels = [0; 4];
/// let paint = || with_scoped::<Painter, _>(|painter| painter.pixels.fill(255));
/// lend_scoped::<Painter, _>(&mut Painter { pixels: &mut pixels }, paint).unwrap();
/// assert_eq!(pixels, [255; 4]);
/// ```
///
/// A `&mut dyn Ui` that is a function's parameter has a lifetime too. Its form is
/// `impl Lendable for dyn Ui { type At<'a> = dyn Ui + 'a; }`.
pub trait Lendable: 'static {
    /// The type, with the lifetime `'a`.
    type At<'a>: ?Sized;
}

/// The kind of a loan of an `L::At`, which is not that of a loan of an `L`.
struct Scoped<L: ?Sized>(PhantomData<L>);

/// As [`lend`], for a type that has a lifetime. Fibers reach it through [`with_scoped`]. [`Lendable`] has an example.
pub fn lend_scoped<L: Lendable + ?Sized, R>(state: &mut L::At<'_>, during: impl FnOnce() -> R) -> R {
    // SAFETY: the kind is that of the state's type, and the reference is exclusive.
    unsafe { lend_as(TypeId::of::<Scoped<L>>(), NonNull::from(state), false, during) }
}

/// Uses the state that the host has lent by [`lend_scoped`].
///
/// # Errors
/// If no such state is lent, or if it is borrowed already.
pub fn with_scoped<L: Lendable + ?Sized, R>(use_it: impl for<'a> FnOnce(&mut L::At<'a>) -> R) -> Result<R, LendError> {
    // SAFETY: rules TYPED and BRIEF, and the borrow is exclusive. The closure must do for any lifetime, so it can neither
    // keep what has the loan's real one, nor put in what has a shorter.
    unsafe { borrow_as::<L::At<'_>, R>(TypeId::of::<Scoped<L>>(), true, |mut state| use_it(state.as_mut())) }
}
