//! How much native stack the calls in progress have used, and which of them drives the calls that lie deeper.
//!
//! `syscall` has the deep calls themselves. The kernel holds them without their types: here, so that it can hide them
//! from a nested executor, and in a fiber's record as [`DropInSteps`], so that it can drop them when it cancels the fiber.

use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::rc::Rc;

use super::types::FiberId;
use crate::platform::{DEFAULT_STACK_LIMIT, per_thread};

/// How far from the outermost call a child may begin in place. A debug build has frames that are several times as large.
const STACK_TO_CALL: usize =
    if cfg!(all(debug_assertions, not(any(loom, target_family = "wasm")))) { 64 << 10 } else { 16 << 10 };
/// How far from the outermost call a child may resume in place. This is less, so that a loop of calls at the limit moves
/// its own frame into a segment once, instead of making a segment of every call.
const STACK_TO_RESUME: usize = STACK_TO_CALL / 2;

/// How much native stack a chain of `#[fiber]` frames has at least, however deep its outermost call lies.
const STACK_TO_NEST: usize = STACK_TO_CALL / 8;

/// A weak reference to frames that a cancel drops a few at a time, innermost first.
#[expect(unsafe_code)]
pub trait DropInSteps {
    /// Whether the frames have all gone, for good.
    fn is_gone(&self) -> bool;

    /// Whether any frames are left that the cancel of `fiber` must drop.
    ///
    /// # Safety
    /// `body` is the bytes of that fiber's pinned future, which the caller has to itself.
    unsafe fn has_frames_of(&self, fiber: FiberId, body: &Range<usize>) -> bool;

    /// Does one step of dropping them.
    ///
    /// # Safety
    /// `has_frames_of` has just returned true.
    unsafe fn drop_step(&self);
}

/// When a cancel drops some frames, among the others of the same fiber.
#[derive(Clone, Copy)]
pub enum Order {
    First,
    Last,
}

/// A place on the native stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StackAddr(usize);

impl StackAddr {
    /// Means that no `run` is in progress. It lies above any stack, so every test of a limit fails.
    pub const NOWHERE: Self = Self(usize::MAX);
    /// Means that a `timeout` is watching, which sends the next `run` down the slow path.
    pub const WATCHED: Self = Self(usize::MAX - 1);

    #[inline(always)]
    pub fn here() -> Self {
        let local = std::mem::MaybeUninit::<u8>::uninit();
        Self(&raw const local as usize)
    }

    /// The base for the calls under a driver of segments that begins here.
    #[inline(always)]
    pub fn of_driver() -> Self {
        Self(Self::here().0.saturating_sub(CALLS.with(|calls| calls.extra_room.get())))
    }

    #[cfg(all(feature = "stackful", not(target_family = "wasm")))]
    pub fn is_in(self, stack: &Range<usize>) -> bool {
        stack.contains(&self.0)
    }
}

/// The stretch of native stack in which a child may be polled.
#[derive(Clone, Copy)]
pub struct StackLimit {
    base: StackAddr,
    size: usize,
}

impl StackLimit {
    /// The limit for nested turns, of which the outermost began at `base`, on an executor that has this `stack_limit`.
    #[inline(always)]
    pub fn to_nest_turns(base: StackAddr, stack_limit: usize) -> Self {
        Self { base, size: stack_limit.min(DEFAULT_STACK_LIMIT) / 4 }
    }

    /// The limit for the first poll of a child that can become a segment, under a driver at `base`.
    #[inline(always)]
    pub fn to_call(base: StackAddr) -> Self {
        Self { base, size: STACK_TO_CALL }
    }

    /// The limit for the later polls of such a child.
    #[inline]
    pub fn to_resume(base: StackAddr) -> Self {
        Self { base, size: STACK_TO_RESUME }
    }

    /// The limit for polling the frames of a `#[fiber]` call in place, when this is the limit from `Borrowing`. Calls that
    /// are nested in one another's frames share it, so that each adds little to the native stack.
    #[inline]
    pub fn for_frames(self) -> Self {
        let shared = self.base.0.min(StackAddr::here().0 + (STACK_TO_CALL - STACK_TO_NEST));
        Self { base: StackAddr(shared), size: STACK_TO_CALL }
    }

    /// The limit for such frames while they keep running out of stack.
    #[inline(always)]
    pub fn for_descent() -> Self {
        Self { base: StackAddr::here(), size: STACK_TO_NEST / 2 }
    }

    /// Whether so much of it has been used that polling down to here takes microseconds.
    #[inline(always)]
    pub fn is_used_deeply(self) -> bool {
        !Self { size: 4 * STACK_TO_CALL, ..self }.is_left()
    }

    #[inline(always)]
    pub fn is_left(self) -> bool {
        // Stacks grow downwards on every target that Rust supports.
        StackAddr::here().0.wrapping_add(self.size) > self.base.0
    }
}

/// A future whose poll a `timeout` is watching, to learn which deep calls it owns.
#[derive(Clone, Copy)]
pub struct Watch {
    /// The address of the future.
    pub start: usize,
    /// The size of the future, or zero if nothing is watched.
    pub size: usize,
    /// Where the outermost `run` is, while `Driving::base` reads `StackAddr::WATCHED`.
    pub base: StackAddr,
}

impl Watch {
    const NONE: Self = Self { start: 0, size: 0, base: StackAddr::NOWHERE };

    #[inline]
    pub fn innermost() -> Self {
        CALLS.with(|calls| calls.watch.get())
    }

    /// Makes this the innermost watch, and returns the one that was.
    #[inline]
    pub fn make_innermost(self) -> Self {
        CALLS.with(|calls| calls.watch.replace(self))
    }

    /// Whether `address` lies in the future's own bytes.
    pub fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.size
    }
}

/// The calls in progress on a thread.
struct Calls {
    /// Where the outermost `run` is.
    driver: Cell<StackAddr>,
    /// The segments of that `run`, once it has any. This is empty again before the thread exits.
    segments: ManuallyDrop<Cell<Option<Rc<dyn Any>>>>,
    /// Where the outermost `run_borrowed` is.
    borrower: Cell<StackAddr>,
    stack_limit: Cell<usize>,
    /// How much more stack than usual the calls may use before one becomes a segment.
    extra_room: Cell<usize>,
    /// The owner of the innermost `PollScope`.
    scope_owner: Cell<*const ()>,
    watch: Cell<Watch>,
    /// Whether these are the calls on the stack of a `stackful` job, and nothing forbids suspending that.
    is_on_own_stack: Cell<bool>,
    /// The `scope_owner` under which that job is being polled.
    outer_scope_owner: Cell<*const ()>,
}

impl Calls {
    const fn none(stack_limit: usize) -> Self {
        Self {
            driver: Cell::new(StackAddr::NOWHERE),
            segments: ManuallyDrop::new(Cell::new(None)),
            borrower: Cell::new(StackAddr::NOWHERE),
            stack_limit: Cell::new(stack_limit),
            extra_room: Cell::new(0),
            scope_owner: Cell::new(std::ptr::null()),
            watch: Cell::new(Watch::NONE),
            is_on_own_stack: Cell::new(false),
            outer_scope_owner: Cell::new(std::ptr::null()),
        }
    }

    /// Exchanges everything but `borrower`, since the stack that `run_borrowed` has used counts for a nested executor too.
    fn swap(&self, other: &Self) {
        self.driver.swap(&other.driver);
        self.segments.swap(&other.segments);
        self.stack_limit.swap(&other.stack_limit);
        self.extra_room.swap(&other.extra_room);
        self.scope_owner.swap(&other.scope_owner);
        self.watch.swap(&other.watch);
        self.is_on_own_stack.swap(&other.is_on_own_stack);
        self.outer_scope_owner.swap(&other.outer_scope_owner);
    }
}

per_thread! {
    static CALLS: Calls = Calls::none(DEFAULT_STACK_LIMIT);
}

/// Hides the `run`s in progress from an executor that is nested in one, until it is dropped.
pub struct OuterCalls(Calls);

impl OuterCalls {
    /// A segment takes steps of its own, and where one begins depends on the size of native frames, which differs from build
    /// to build. So an executor that `is_simulated` begins them much deeper, and its schedules fit every build.
    pub fn set_aside(stack_limit: usize, is_simulated: bool) -> Self {
        let outer = Calls::none(stack_limit);
        outer.extra_room.set(if is_simulated { stack_limit / 4 } else { 0 });
        CALLS.with(|calls| calls.swap(&outer));
        Self(outer)
    }
}

impl Drop for OuterCalls {
    fn drop(&mut self) {
        CALLS.with(|calls| calls.swap(&self.0));
    }
}

/// Sets the calls in progress aside while a `stackful` job runs on its own stack, until it is dropped.
#[cfg(all(feature = "stackful", not(target_family = "wasm")))]
pub struct OwnStack {
    _calls: OuterCalls,
    borrower: StackAddr,
}

#[cfg(all(feature = "stackful", not(target_family = "wasm")))]
impl OwnStack {
    pub fn enter(stack_size: usize) -> Self {
        let scope_owner = PollScope::owner();
        let outer = OuterCalls::set_aside(CALLS.with(|calls| calls.stack_limit.get()).min(stack_size / 4), false);
        CALLS.with(|calls| {
            calls.is_on_own_stack.set(true);
            // A job in a generator's body can give that generator's items.
            calls.scope_owner.set(scope_owner);
            calls.outer_scope_owner.set(scope_owner);
            Self { _calls: outer, borrower: calls.borrower.replace(StackAddr::NOWHERE) }
        })
    }

    /// Whether `may_switch` is worth asking.
    #[inline(always)]
    pub fn is_entered() -> bool {
        CALLS.with(|calls| calls.is_on_own_stack.get())
    }

    /// Whether a job is running, and has nothing in progress that this thread's state refers to.
    pub fn may_switch() -> bool {
        CALLS.with(|calls| {
            calls.is_on_own_stack.get()
                && calls.driver.get() == StackAddr::NOWHERE
                && calls.borrower.get() == StackAddr::NOWHERE
                && calls.scope_owner == calls.outer_scope_owner
        })
    }
}

#[cfg(all(feature = "stackful", not(target_family = "wasm")))]
impl Drop for OwnStack {
    fn drop(&mut self) {
        CALLS.with(|calls| calls.borrower.set(self.borrower));
    }
}

/// Has each `run` drive its own segments, until it is dropped. So all that a future calls is polled inside its own poll.
pub struct PollScope {
    outer_driver: StackAddr,
    outer_owner: *const (),
}

impl PollScope {
    /// Whether a scope that began now would show another fiber's code nothing of the calls in progress. It would not hide a
    /// watch, the stack that `run_borrowed` has used, or that this is the stack of a `stackful` job.
    #[inline(always)]
    pub fn can_hide_all_calls() -> bool {
        CALLS.with(|calls| {
            !calls.is_on_own_stack.get() && calls.watch.get().size == 0 && calls.borrower.get() == StackAddr::NOWHERE
        })
    }

    #[inline]
    pub fn begin(owner: *const ()) -> Self {
        CALLS.with(|calls| Self {
            outer_driver: calls.driver.replace(StackAddr::NOWHERE),
            outer_owner: calls.scope_owner.replace(owner),
        })
    }

    /// Keeps a `stackful` job from being suspended, until the value returned is dropped.
    #[inline]
    pub fn forbid_switch() -> impl Sized {
        struct Forbidden(bool);

        impl Drop for Forbidden {
            #[inline]
            fn drop(&mut self) {
                CALLS.with(|calls| calls.is_on_own_stack.set(self.0));
            }
        }

        Forbidden(CALLS.with(|calls| calls.is_on_own_stack.replace(false)))
    }

    /// The owner of the innermost one, or null.
    #[inline]
    pub fn owner() -> *const () {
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
pub struct Driving<'a> {
    /// Holds the outer driver's segments meanwhile, and this one's afterwards.
    segments: &'a mut Option<Rc<dyn Any>>,
    outer: StackAddr,
}

impl<'a> Driving<'a> {
    #[inline]
    pub fn begin(segments: &'a mut Option<Rc<dyn Any>>) -> Self {
        CALLS.with(|calls| {
            *segments = calls.segments.replace(segments.take());
            Self { segments, outer: calls.driver.replace(StackAddr::of_driver()) }
        })
    }

    /// Where the outermost `run` is, or `NOWHERE`.
    #[inline(always)]
    pub fn base() -> StackAddr {
        CALLS.with(|calls| calls.driver.get())
    }

    #[inline]
    pub fn replace_base(base: StackAddr) -> StackAddr {
        CALLS.with(|calls| calls.driver.replace(base))
    }

    /// The segments of the outermost `run`, of which there must be one. They come from `make` if it has none yet.
    pub fn segments(make: fn() -> Rc<dyn Any>) -> Rc<dyn Any> {
        CALLS.with(|calls| {
            let segments = calls.segments.take().unwrap_or_else(make);
            calls.segments.set(Some(segments.clone()));
            segments
        })
    }
}

impl Drop for Driving<'_> {
    #[inline]
    fn drop(&mut self) {
        CALLS.with(|calls| {
            calls.driver.set(self.outer);
            *self.segments = calls.segments.replace(self.segments.take());
        });
    }
}

/// Counts native stack for `run_borrowed`, from the outermost one, until it is dropped.
pub struct Borrowing {
    outer: StackAddr,
}

impl Borrowing {
    #[inline]
    pub fn begin() -> (Self, StackLimit) {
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
