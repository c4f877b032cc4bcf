//! A child's first turn, taken inside its parent's poll.
//!
//! A child that ends in that turn has cost no place in the run queue, and its parent no suspension. Any other goes on as an
//! ordinary fiber. The turn is part of the parent's: it ends when that would, and its reductions count as the parent's.
#![expect(unsafe_code)]

use std::hint::cold_path;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::coop;
use super::error::catch_failure;
use super::sched::{BoxedBody, Coroutine, FiberRef, Kernel, SpawnOptions, WeakRef};
use super::stack::PollScope;
use super::state::{Flags, Kind, OnSuspend};

/// The running fiber, if it may nest a turn now. Observers and the simulator see only whole turns.
#[inline(always)]
pub fn nesting_fiber(kernel: &Kernel) -> Option<FiberRef> {
    let parent = kernel.running()?;
    let flags = parent.state.get();
    let may_nest = !flags.intersects(Flags::ENDING | Flags::ON_HOLD | Flags::NEEDS_FAIRNESS | Flags::IS_JOINING)
        && flags.has_priority(kernel.queue.serving())
        && !kernel.observers.exist()
        && !kernel.is_propagating()
        && !kernel.host.is_simulated.get()
        && PollScope::can_hide_all_calls()
        // SAFETY: user code runs with a running fiber only inside that one's turn.
        && unsafe { kernel.can_nest_in(parent) };
    may_nest.then_some(parent)
}

/// Starts a child of the running fiber, which is `parent`, with a `body` that has a callback. Returns the child, unless it has
/// finished in a nested turn and the callback has been called.
#[inline(always)]
pub fn spawn_and_try_run(
    kernel: &Kernel,
    parent: FiberRef,
    mut options: SpawnOptions,
    body: BoxedBody,
) -> Option<WeakRef> {
    let nests = options.custom.is_none() && nesting_fiber(kernel) == Some(parent);
    let child =
        kernel.spawn(if nests { Kind::Nested } else { Kind::WithCallback }, Some(body), &mut options, Some(parent));
    let weak = kernel.records.downgrade(child);
    let exit_info = kernel.exit_info(child, None);
    // SAFETY: `parent` is running, and the child has just been started on its kernel.
    let Some(body) = nests.then(|| unsafe { try_run(kernel, parent, child) }).flatten() else { return Some(weak) };
    body.deliver(Ok(()), exit_info);
    None
}

/// Gives `child` a turn, if it is a plain child of `parent` that has had none. If it ends with nothing more to do, this frees
/// its record and returns its body, whose outcome has not been delivered.
///
/// # Safety
/// `parent` is the running fiber of `kernel`, and `child` is one of its unfinished fibers.
#[inline(always)]
pub unsafe fn try_run(kernel: &Kernel, parent: FiberRef, child: FiberRef) -> Option<BoxedBody> {
    let flags = child.state.get();
    let is_unusual = flags.intersects(Flags::SCHEDULED | Flags::ENDING | Flags::ON_HOLD | Flags::HAS_WAKER);
    if is_unusual || child.parent() != Some(parent) || !flags.has_priority(kernel.queue.serving()) {
        cold_path();
        return None;
    }
    let mut body = child.body.take()?;
    _ = child.state.schedule();
    // SAFETY: the caller vouches for both. The child is scheduled and in no queue, so nothing else can finish it.
    let turn = unsafe { kernel.begin_nested_turn(parent, child) };
    let scope = PollScope::begin(std::ptr::null());
    let polled = match catch_failure(|| Pin::new(&mut body).resume(&mut Context::from_waker(turn.waker()))) {
        Ok(polled) => polled,
        Err(panic) => {
            kernel.fail(child, panic);
            Poll::Ready(())
        }
    };
    drop(scope);
    // SAFETY: the child had no waker, and gets one only at the end of a turn.
    unsafe { kernel.end_nested_turn(turn, child) };
    if parent.is(Flags::ENDING | Flags::ON_HOLD) {
        kernel.budget.cut_turn();
    }
    // The parent's next step follows at once, so there must be time for it.
    if polled.is_ready()
        && (!kernel.budget.is_at_limit() || coop::has_time_to_resume(kernel))
        && !child.is(Flags::CANCELLED | Flags::HAS_EXTRA | Flags::STEALABLE)
        && !child.has_children()
        && !kernel.is_propagating()
    {
        kernel.finish_unwatched(child, child.state.get());
        return Some(body);
    }
    child.put_body(Some(body));
    leave_to_the_queue(kernel, child, polled);
    None
}

/// Ends the nested turn of a child that needs another.
#[cold]
fn leave_to_the_queue(kernel: &Kernel, child: FiberRef, polled: Poll<()>) {
    if polled.is_ready() {
        kernel.wait_for_children(child);
        child.state.wake_while_running();
    }
    if let OnSuspend::Requeue = child.state.suspend(child.state.get()) {
        kernel.requeue(child);
    }
}
