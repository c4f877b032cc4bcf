//! How much native stack the calls in progress have used.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::Segments;
use super::watch::Watch;
use crate::platform::{DEFAULT_STACK_LIMIT, per_thread};

/// How far from the outermost call a child may begin in place.
const STACK_TO_CALL: usize = 16 << 10;
/// How far it may resume in place. It is less, so that a loop of calls at the limit moves its own frame into a
/// segment once, instead of making a segment of every call.
const STACK_TO_RESUME: usize = STACK_TO_CALL / 2;

/// A place on the native stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StackAddr(usize);

impl StackAddr {
    /// Above any stack, so that there is no room below it.
    pub(crate) const NOWHERE: Self = Self(usize::MAX);
    /// As `NOWHERE`, so that the next `run` leaves the fast path and tells the watcher of itself.
    pub(crate) const WATCHED: Self = Self(usize::MAX - 1);

    #[inline(always)]
    pub(crate) fn here() -> Self {
        let local = std::mem::MaybeUninit::<u8>::uninit();
        Self(local.as_ptr().addr())
    }
}

/// The stretch of native stack in which a child may be polled.
#[derive(Clone, Copy)]
pub(crate) struct StackLimit {
    base: StackAddr,
    size: usize,
}

impl StackLimit {
    /// For the first poll of a child that can become a segment, under a driver at `base`.
    #[inline]
    pub(crate) fn to_call(base: StackAddr) -> Self {
        Self { base, size: STACK_TO_CALL }
    }

    /// For its later polls.
    #[inline]
    pub(crate) fn to_resume(base: StackAddr) -> Self {
        Self { base, size: STACK_TO_RESUME }
    }

    #[inline(always)]
    pub(in crate::kernel) fn is_left(self) -> bool {
        // Stacks grow downwards on every target that Rust supports.
        StackAddr::here().0.wrapping_add(self.size) > self.base.0
    }
}

struct Calls {
    /// Where the outermost `run` is.
    driver: Cell<StackAddr>,
    /// Its segments, once it has any. It is empty again before the thread exits.
    segments: ManuallyDrop<RefCell<Option<Rc<Segments<'static>>>>>,
    /// Where the outermost `run_borrowed` is.
    borrower: Cell<StackAddr>,
    stack_limit: Cell<usize>,
    /// The owner of the innermost `PollScope`.
    scope_owner: Cell<*const ()>,
}

impl Calls {
    const fn none(stack_limit: usize) -> Self {
        Self {
            driver: Cell::new(StackAddr::NOWHERE),
            segments: ManuallyDrop::new(RefCell::new(None)),
            borrower: Cell::new(StackAddr::NOWHERE),
            stack_limit: Cell::new(stack_limit),
            scope_owner: Cell::new(std::ptr::null()),
        }
    }

    fn swap(&self, other: &Self) {
        self.driver.swap(&other.driver);
        self.segments.swap(&other.segments);
        self.stack_limit.swap(&other.stack_limit);
        self.scope_owner.swap(&other.scope_owner);
    }
}

per_thread! {
    static CALLS: Calls = Calls::none(DEFAULT_STACK_LIMIT);
}

/// Hides the `run`s in progress from an executor nested in one, until it is dropped.
/// The stack that `run_borrowed` has used still counts.
pub(in crate::kernel) struct OuterCalls(Calls, Watch);

impl OuterCalls {
    pub(in crate::kernel) fn set_aside(stack_limit: usize) -> Self {
        let outer = Calls::none(stack_limit);
        CALLS.with(|calls| calls.swap(&outer));
        Self(outer, Watch::NONE.make_innermost())
    }
}

impl Drop for OuterCalls {
    fn drop(&mut self) {
        CALLS.with(|calls| calls.swap(&self.0));
        self.1.make_innermost();
    }
}

/// Until it is dropped, `run`s drive their own segments. So all that a future calls is polled inside its own poll.
pub(crate) struct PollScope {
    outer_driver: StackAddr,
    outer_owner: *const (),
}

impl PollScope {
    #[inline]
    pub(crate) fn begin(owner: *const ()) -> Self {
        CALLS.with(|calls| Self {
            outer_driver: calls.driver.replace(StackAddr::NOWHERE),
            outer_owner: calls.scope_owner.replace(owner),
        })
    }

    /// The owner of the innermost one, or null.
    #[inline]
    pub(crate) fn owner() -> *const () {
        CALLS.with(|calls| calls.scope_owner.get())
    }
}

impl Drop for PollScope {
    #[inline]
    fn drop(&mut self) {
        CALLS.with(|calls| {
            calls.driver.set(self.outer_driver);
            calls.scope_owner.set(self.outer_owner);
        });
    }
}

/// Makes a `run` the outermost one, until it is dropped.
pub(crate) struct Driving<'a> {
    /// Holds the outer driver's segments meanwhile, and this one's afterwards.
    segments: &'a mut Option<Rc<Segments<'static>>>,
    outer: StackAddr,
}

impl<'a> Driving<'a> {
    /// Where the outermost `run` is, or `NOWHERE`.
    #[inline]
    pub(crate) fn base() -> StackAddr {
        CALLS.with(|calls| calls.driver.get())
    }

    #[inline]
    pub(super) fn replace_base(base: StackAddr) -> StackAddr {
        CALLS.with(|calls| calls.driver.replace(base))
    }

    /// The segments of the outermost `run`. There must be one.
    pub(crate) fn segments() -> Rc<Segments<'static>> {
        CALLS.with(|calls| calls.segments.borrow_mut().get_or_insert_with(Segments::being_driven).clone())
    }

    #[inline]
    pub(crate) fn begin(segments: &'a mut Option<Rc<Segments<'static>>>) -> Self {
        CALLS.with(|calls| std::mem::swap(&mut *calls.segments.borrow_mut(), segments));
        Self { segments, outer: CALLS.with(|calls| calls.driver.replace(StackAddr::here())) }
    }
}

impl Drop for Driving<'_> {
    #[inline]
    fn drop(&mut self) {
        CALLS.with(|calls| {
            calls.driver.set(self.outer);
            std::mem::swap(&mut *calls.segments.borrow_mut(), self.segments);
        });
    }
}

/// Counts native stack for `run_borrowed`, from the outermost one, until it is dropped.
pub(crate) struct Borrowing {
    outer: StackAddr,
}

impl Borrowing {
    #[inline]
    pub(crate) fn begin() -> (Self, StackLimit) {
        CALLS.with(|calls| {
            let outer = calls.borrower.get();
            let base = if outer == StackAddr::NOWHERE { StackAddr::here() } else { outer };
            calls.borrower.set(base);
            (Self { outer }, StackLimit { base, size: calls.stack_limit.get().min((usize::MAX - base.0) / 2) })
        })
    }
}

impl Drop for Borrowing {
    #[inline]
    fn drop(&mut self) {
        CALLS.with(|calls| calls.borrower.set(self.outer));
    }
}
