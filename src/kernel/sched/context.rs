//! What this thread is running: which executor, and which of its fibers.
//!
//! Executors nest, so those whose slices are in progress form a list, from the active one outwards. Slices need not
//! end in the reverse order of their beginning, since a thread can switch between several stacks. An executor that
//! finds others in front of it takes them off the list, and each puts itself back when it next runs.
//!
//! 1. OWNED: `ACTIVE` is empty, or owns an `Rc` of a kernel and points to that kernel's meter. Only `set_active`
//!    writes it. So both pointers are valid until this thread next runs user code, which may end any slice.
//! 2. COUNTED: whoever may run user code while it uses the kernel holds an `Rc` of its own. The few paths that run
//!    none skip that count, which is part of what `docs/performance.md` measures.
#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::hint::cold_path;
use std::mem::ManuallyDrop;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use super::Kernel;
use super::arena::FiberRef;
use super::remote::Message;
use crate::kernel::inbox::Inbox;
use crate::kernel::meter::{Meter, NO_METER};
use crate::kernel::stack::{DropInSteps, Order, OuterCalls};
use crate::kernel::types::FiberId;
use crate::platform::per_thread;
use crate::util::push_pruning;

pub const START_A_FIBER: &str = "start one with `Executor::spawn` or `block_on`";

struct Active {
    kernel: Cell<*const Kernel>,
    /// Every syscall reads the meter, so it is here and not only behind the pointer to the kernel.
    meter: Cell<*const Meter>,
}

per_thread! {
    static ACTIVE: Active = Active { kernel: Cell::new(ptr::null()), meter: Cell::new(&raw const NO_METER) };
}

per_thread! {
    /// The thread's executors, running or not.
    static EXECUTORS: RefCell<Slab<Rc<Kernel>>> = RefCell::new(Slab::new());
}

/// Builds a kernel, given its index among the thread's, and lists it so that `local_kernel` finds it.
pub fn register(build: impl FnOnce(usize) -> Rc<Kernel>) -> Rc<Kernel> {
    // While the thread exits there is no list, and the kernel is reached through its inbox instead.
    let kernel = build(EXECUTORS.try_with(|executors| executors.borrow().vacant_key()).unwrap_or(0));
    _ = EXECUTORS.try_with(|executors| executors.borrow_mut().insert(kernel.clone()));
    kernel
}

pub fn deregister(kernel: &Kernel) {
    _ = EXECUTORS.try_with(|executors| executors.borrow_mut().remove(kernel.inbox.executor_index));
}

/// The kernel that reads `inbox`, if it lives on this thread.
pub fn local_kernel(inbox: &Arc<Inbox<Message>>) -> Option<Rc<Kernel>> {
    let kernel = EXECUTORS.try_with(|executors| executors.borrow().get(inbox.executor_index).cloned()).ok()?;
    kernel.filter(|kernel| Arc::ptr_eq(&kernel.inbox, inbox))
}

/// Makes `kernel` the active one, and returns the one that was.
fn set_active(kernel: Option<Rc<Kernel>>) -> Option<Rc<Kernel>> {
    let meter = kernel.as_ref().map_or(&raw const NO_METER, |kernel| Arc::as_ptr(&kernel.budget.meter));
    let before = ACTIVE.with(|active| {
        active.meter.set(meter);
        active.kernel.replace(kernel.map_or(ptr::null(), Rc::into_raw))
    });
    // SAFETY: rule OWNED; this takes over the count that `ACTIVE` had.
    (!before.is_null()).then(|| unsafe { Rc::from_raw(before) })
}

/// Spends a reduction of the running fiber's, unless the clock must be read first.
#[inline(always)]
pub fn try_spend() -> bool {
    // SAFETY: rule OWNED, and the meter runs no user code.
    unsafe { &*ACTIVE.with(|active| active.meter.get()) }.try_spend()
}

/// As `try_spend`, for the step that follows a suspension. The first of a turn has been charged already.
#[inline(always)]
pub fn try_resume() -> bool {
    // SAFETY: rule OWNED, and the meter runs no user code.
    unsafe { &*ACTIVE.with(|active| active.meter.get()) }.try_resume()
}

/// Lends the active kernel without counting the reference.
///
/// # Safety
/// `use_it` runs no user code.
#[inline(always)]
pub unsafe fn with_uncounted<T>(use_it: impl FnOnce(&Rc<Kernel>) -> Option<T>) -> Option<T> {
    let kernel = ACTIVE.with(|active| active.kernel.get());
    if kernel.is_null() {
        cold_path();
        return None;
    }
    // SAFETY: rule OWNED. The pointer came from `Rc::into_raw`, and this `Rc` is not dropped.
    use_it(&ManuallyDrop::new(unsafe { Rc::from_raw(kernel) }))
}

/// The kernel whose slice is in progress, if there is one.
#[inline(always)]
pub fn active() -> Option<Rc<Kernel>> {
    // SAFETY: cloning an `Rc` runs no user code.
    unsafe { with_uncounted(|kernel| Some(kernel.clone())) }
}

/// The fiber whose turn it is on the active kernel.
#[inline(always)]
pub fn running() -> Option<FiberRef> {
    // SAFETY: it only reads a field.
    unsafe { with_uncounted(|kernel| kernel.running()) }
}

/// The active kernel's `Budget::refusals` and `Budget::progress`.
#[inline(always)]
pub fn refusals_and_progress() -> Option<(u64, u64)> {
    // SAFETY: it only reads fields.
    unsafe { with_uncounted(|kernel| Some((kernel.budget.refusals(), kernel.budget.progress()))) }
}

/// Lends the running fiber and its kernel.
#[inline(always)]
pub fn with_running<T>(use_it: impl FnOnce(&Rc<Kernel>, FiberRef) -> T) -> Option<T> {
    let kernel = active()?;
    Some(use_it(&kernel, kernel.running()?))
}

/// The running fiber and its kernel.
///
/// # Panics
/// Outside a fiber, with a message made of `what` happened and the `remedy`.
#[inline(always)]
#[track_caller]
pub fn require_fiber(what: &str, remedy: &str) -> (Rc<Kernel>, FiberRef) {
    // SAFETY: it only reads a field and clones an `Rc`.
    match unsafe { with_uncounted(|kernel| kernel.running().map(|fiber| (kernel.clone(), fiber))) } {
        Some(found) => found,
        None => refuse(what, remedy),
    }
}

/// Panics because `what` happened outside a fiber, and gives the `remedy`.
#[cold]
#[track_caller]
pub fn refuse(what: &str, remedy: &str) -> ! {
    panic!("{what} outside a fiber; {remedy}")
}

/// The running fiber, if `address` is that of its own waker.
#[inline(always)]
pub fn fiber_with_waker(address: *const ()) -> Option<FiberRef> {
    // SAFETY: it only reads two fields.
    unsafe { with_uncounted(|kernel| kernel.running_with_waker(address)) }
}

/// The running fiber, if `waker` is its own rather than a combinator's.
#[inline(always)]
pub fn fiber_woken_by(waker: &Waker) -> Option<FiberRef> {
    fiber_with_waker(waker.data())
}

/// What the thread was running when a kernel went on the list.
pub struct Outer {
    kernel: Option<Rc<Kernel>>,
    _calls: OuterCalls,
}

/// Makes `kernel` the active one. A slice calls this before each batch, as another stack may have run meanwhile.
pub fn enter(kernel: &Rc<Kernel>) {
    if kernel.outer.borrow().is_some() {
        return leave_all_inside(kernel);
    }
    let outer = set_active(Some(kernel.clone()));
    if let Some(outer) = &outer {
        outer.budget.interrupt();
    }
    let calls = OuterCalls::set_aside(kernel.host.stack_limit, kernel.host.is_simulated.get());
    kernel.outer.replace(Some(Outer { kernel: outer, _calls: calls }));
}

/// Takes `kernel` off the list, so that the thread is running what it was before.
pub fn leave(kernel: &Kernel) {
    if kernel.outer.borrow().is_some() {
        leave_all_inside(kernel);
        leave_active();
    }
}

/// Takes off the list the kernels in front of `kernel`, which is on it. Their slices are suspended on other stacks.
fn leave_all_inside(kernel: &Kernel) {
    while !ptr::eq(ACTIVE.with(|active| active.kernel.get()), kernel) && kernel.outer.borrow().is_some() {
        leave_active();
    }
}

fn leave_active() {
    let Some(kernel) = active() else { return };
    kernel.budget.interrupt();
    if let Some(mut outer) = kernel.outer.take() {
        set_active(outer.kernel.take());
    }
}

/// The number of the executor whose slice is in progress, if there is one.
pub fn running_executor() -> Option<u64> {
    active().map(|kernel| kernel.number)
}

/// Registers `frames` with the running fiber, so that a cancel drops them in steps, and returns that fiber's id. If
/// `listed_with` is that id, they are registered already.
pub fn drop_on_cancel(
    frames: impl FnOnce() -> Rc<dyn DropInSteps>,
    order: Order,
    listed_with: Option<FiberId>,
) -> Option<FiberId> {
    with_running(|kernel, fiber| {
        let id = kernel.id_of(fiber);
        if listed_with != Some(id) {
            fiber.extra(|extra| push_pruning(&mut extra.deep_calls[order as usize], frames(), |old| !old.is_gone()));
        }
        id
    })
}
