//! A batch of turns: poll each fiber, and when its body has ended, run its destructors and finish it.

use std::hint::cold_path;
use std::mem;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::budget::Batch;
use super::coop::{self, Coop};
use super::error::catch_failure;
use super::sched::{BoxedBody, Coroutine, FiberRef, FiberWaker, Kernel, PIECE, RawJoinHandle};
use super::stack::DropInSteps;
use super::state::{Flags, OnSuspend};

/// The root of `block_on` or of a `Job`, which may borrow and so stays with its owner.
pub struct Root<'a> {
    pub coroutine: Pin<&'a mut dyn Coroutine>,
    pub handle: &'a RawJoinHandle,
}

/// A fiber with none of these just has its body polled, with the spare waker.
const UNUSUAL: Flags = Flags::ENDING
    .union(Flags::ON_HOLD)
    .union(Flags::WOKEN)
    .union(Flags::HAS_WAKER)
    .union(Flags::HAS_SLOW_STEPS)
    .union(Flags::NEEDS_FAIRNESS);

/// The flags that are tested when a body ends. If only `JOIN_INTEREST` is set, the fiber finishes on the fast path.
const NOT_A_PLAIN_END: Flags = Flags::JOIN_INTEREST.union(Flags::CANCELLED).union(Flags::HAS_EXTRA);

/// Gives turns to the fibers of one priority, until the clock is due to be read. Returns how many it gave.
pub fn run_batch(kernel: &Kernel, spare_waker: &mut FiberWaker, mut root: Option<&mut Root>) -> u64 {
    let batch = kernel.budget.begin_batch();
    let turn = |fiber| Turn { kernel, batch, fiber };
    let mut popped = 0;
    let mut skipped = 0;
    let is_for_frame = kernel.queue.begin_batch_for_frame();
    loop {
        let (stop, count) = if is_for_frame || kernel.observers.exist() || kernel.is_propagating() {
            let next = if is_for_frame { kernel.queue.pop_for_frame() } else { kernel.queue.pop_served() };
            next.map_or((Stop::BatchIsOver, 0), |fiber| (Stop::Unusual(fiber), 1))
        } else {
            take_plain_turns(kernel, batch, spare_waker)
        };
        popped += count;
        match stop {
            Stop::BatchIsOver => break,
            Stop::Polled(fiber, polled) => turn(fiber).end_in_general(polled, spare_waker, None),
            Stop::Unusual(fiber) if kernel.is_propagating() && !kernel.catch_up(fiber) => {
                kernel.requeue(fiber);
                skipped += 1;
                break;
            }
            Stop::Unusual(fiber) if fiber.priority() != kernel.queue.serving() => {
                kernel.requeue(fiber);
                skipped += 1;
            }
            // A fiber that comes to have no use for a turn while it is queued is left in the queue until now.
            Stop::Unusual(fiber) if !fiber.has_use_for_a_turn() => {
                fiber.state.skip_turn();
                skipped += 1;
            }
            Stop::Unusual(fiber) => {
                kernel.observe_turn(fiber, || turn(fiber).take_unusual(spare_waker, root.as_deref_mut()));
            }
        }
        if batch.is_over() || skipped == PIECE as u64 {
            break;
        }
    }
    popped - skipped
}

/// Why the plain turns stopped.
enum Stop {
    BatchIsOver,
    /// This fiber has been polled, and its turn has yet to be ended.
    Polled(FiberRef, Polled),
    /// This fiber has left the run queue, and has yet to be given its turn.
    Unusual(FiberRef),
}

/// What came of polling a fiber's body in this turn.
#[derive(Clone, Copy, PartialEq)]
enum Polled {
    Suspended,
    /// The body returned or panicked.
    Ended,
    /// The body was not polled, because the fiber was ending already.
    Not,
}

/// Switches from fiber to fiber for as long as nothing rare happens, and returns how many it took from the queue.
///
/// Everything rare is left to the caller, so that what is constant stays in registers.
#[inline(never)]
fn take_plain_turns(kernel: &Kernel, batch: Batch, spare_waker: &FiberWaker) -> (Stop, u64) {
    let mut popped = 0;
    let mut cx = Context::from_waker(&spare_waker.waker);
    kernel.set_waker(&spare_waker.waker);
    while let Some(fiber) = kernel.queue.pop_served() {
        popped += 1;
        let body = if fiber.is(UNUSUAL) { None } else { fiber.body.take() };
        let Some(mut body) = body else {
            cold_path();
            kernel.clear_running();
            return (Stop::Unusual(fiber), popped);
        };
        let turn = Turn { kernel, batch, fiber };
        turn.begin();
        let polled = turn.poll(Pin::new(&mut body), &mut cx);
        fiber.put_body(Some(body));
        let flags = fiber.state.get();
        if polled == Polled::Suspended && !spare_waker.is_cloned() {
            // No user code runs before the next turn, or the end of the batch, takes its place as the running fiber.
            turn.count_reductions();
            turn.suspend(flags);
        } else if !spare_waker.is_cloned() && flags & NOT_A_PLAIN_END == Flags::JOIN_INTEREST && !fiber.has_children() {
            turn.end();
            kernel.finish(fiber, flags);
        } else if polled == Polled::Suspended || spare_waker.is_cloned() || !turn.try_finish_unwatched(flags) {
            return (Stop::Polled(fiber, polled), popped);
        }
        if batch.is_over() {
            cold_path();
            break;
        }
    }
    kernel.clear_running();
    (Stop::BatchIsOver, popped)
}

/// The turn of a fiber that has been taken from the run queue of `kernel`.
#[derive(Clone, Copy)]
struct Turn<'a> {
    kernel: &'a Kernel,
    batch: Batch<'a>,
    fiber: FiberRef,
}

impl Turn<'_> {
    #[inline(always)]
    #[expect(unsafe_code)]
    fn begin(self) {
        // SAFETY: the fiber came from this kernel's run queue, and `end` is called before it finishes.
        unsafe { self.kernel.set_running(self.fiber) };
        self.batch.begin_turn();
    }

    #[inline(always)]
    fn poll(self, code: Pin<&mut (impl Coroutine + ?Sized)>, cx: &mut Context<'_>) -> Polled {
        if self.guarded(|| code.resume(cx)) == Some(Poll::Pending) { Polled::Suspended } else { Polled::Ended }
    }

    /// Runs user code. If that panics, the fiber fails.
    #[inline(always)]
    fn guarded<T>(self, code: impl FnOnce() -> T) -> Option<T> {
        match catch_failure(code) {
            Ok(output) => Some(output),
            Err(error) => {
                self.kernel.fail(self.fiber, error);
                None
            }
        }
    }

    #[inline(always)]
    fn count_reductions(self) {
        self.fiber.reductions.update(|before| before + self.batch.spent_in_turn());
    }

    #[inline(always)]
    fn end(self) {
        self.count_reductions();
        self.kernel.clear_running();
    }

    /// Leaves the unfinished fiber, whose state is `flags`, waiting or at the back of the queue.
    #[inline(always)]
    fn suspend(self, flags: Flags) {
        if let OnSuspend::Requeue = self.fiber.state.suspend(flags) {
            self.kernel.queue.push_served(self.fiber);
        }
    }

    /// Ends the turn and finishes the fiber, whose body has ended, if that runs no user code and nobody is to be told.
    #[inline(never)]
    fn try_finish_unwatched(self, flags: Flags) -> bool {
        let Self { kernel, fiber, .. } = self;
        if flags.intersects(NOT_A_PLAIN_END | Flags::HAS_CALLBACK) || fiber.has_children() || kernel.is_propagating() {
            return false;
        }
        let body = fiber.body.take();
        if body.as_ref().is_some_and(Coroutine::needs_drop) {
            fiber.put_body(body);
            return false;
        }
        kernel.clear_running();
        kernel.finish_unwatched(fiber, flags);
        true
    }

    /// Takes a whole turn that `take_plain_turns` has left.
    fn take_unusual(mut self, spare_waker: &mut FiberWaker, mut root: Option<&mut Root>) {
        let fiber = self.fiber;
        fiber.state.begin_owed_turn();
        if fiber.is(Flags::HAS_SLOW_STEPS) {
            self.batch = self.batch.reading_clock_after_one_step();
        }
        let own_waker = fiber.peek_extra(|extra| extra.own_waker.clone());
        let waker = &own_waker.as_deref().unwrap_or(spare_waker).waker;
        self.kernel.set_waker(waker);
        self.begin();
        coop::begin_watched_turn(self.kernel, fiber);
        let cx = &mut Context::from_waker(waker);
        let polled = if fiber.is(Flags::ENDING) {
            Polled::Not
        } else {
            self.with_code(root.as_deref_mut(), |code| self.poll(code, cx))
        };
        self.end_in_general(polled, spare_waker, root);
    }

    /// Ends the turn, and suspends or finishes the fiber.
    #[expect(unsafe_code)]
    fn end_in_general(self, polled: Polled, spare_waker: &mut FiberWaker, mut root: Option<&mut Root>) {
        let Self { kernel, fiber, .. } = self;
        let can_finish =
            polled != Polled::Suspended && self.with_code(root.as_deref_mut(), |code| self.complete(code, polled));
        self.end();
        if spare_waker.is_cloned() {
            // SAFETY: only the fiber whose turn has just ended can have cloned the spare, so it had borrowed that.
            unsafe { mem::replace(spare_waker, FiberWaker::spare(kernel)).give_to(fiber) };
        }
        if !can_finish {
            return self.suspend(fiber.state.get());
        }
        if root.is_some_and(|root| root.handle.fiber() == fiber) {
            kernel.budget.cut_batch();
        }
        if kernel.is_propagating() {
            kernel.propagate_past(fiber);
        }
        kernel.finish(fiber, fiber.state.get());
    }

    /// Lends the fiber's code, which is in its record or else is the `root`.
    fn with_code<T>(self, root: Option<&mut Root>, use_it: impl FnOnce(Pin<&mut dyn Coroutine>) -> T) -> T {
        let mut body = self.fiber.body.take();
        let outcome = use_it(match &mut body {
            Some(body) => Pin::<&mut BoxedBody>::new(body),
            None => root.expect("a root is lent to every slice until it has finished").coroutine.as_mut(),
        });
        self.fiber.put_body(body);
        outcome
    }

    /// Takes a fiber whose body is not to be polled again towards its end. Returns false if it cannot finish yet.
    fn complete(self, code: Pin<&mut dyn Coroutine>, polled: Polled) -> bool {
        if self.fiber.awaits_others() {
            self.kernel.wait_for_children(self.fiber);
            return false;
        }
        let mut has_run_user_code = polled == Polled::Ended;
        let flags = self.fiber.state.get();
        let has_a_reader = flags.intersects(Flags::JOIN_INTEREST | Flags::HAS_CALLBACK);
        if !has_a_reader || flags.contains(Flags::CANCELLED) {
            let needs_drop = code.needs_drop();
            if has_run_user_code && needs_drop && !self.may_take_another_step() {
                return false;
            }
            if !self.drop_frames(code) {
                return false;
            }
            has_run_user_code |= needs_drop;
        }
        // Finishing wakes a joiner, or gives the outcome to a callback that may wake one or drop it.
        let has_joiner = || self.fiber.peek_extra(|extra| Some(extra.joiner.is_some())) == Some(true);
        let needs_another_step = has_run_user_code && (flags.contains(Flags::HAS_CALLBACK) || has_joiner());
        !needs_another_step || self.may_take_another_step()
    }

    /// Whether the fiber's end may run more user code in this turn. If not, the fiber is given another.
    fn may_take_another_step(self) -> bool {
        let has_time = !self.kernel.budget.is_at_limit() || coop::has_time_to_resume(self.kernel);
        if !has_time {
            self.fiber.state.end_body();
            self.fiber.state.wake_while_running();
        }
        has_time
    }

    /// Runs the fiber's destructors, innermost first. Returns false if that takes another turn.
    #[expect(unsafe_code)]
    fn drop_frames(self, code: Pin<&mut dyn Coroutine>) -> bool {
        self.fiber.state.end_body();
        while let Some(deep_call) = self.next_deep_call(code.as_ref()) {
            // SAFETY: `next_deep_call` has just asked it.
            self.guarded(|| unsafe { deep_call.drop_step() });
            if !Coop::spend_by_the_clock() {
                self.fiber.state.wake_while_running();
                return false;
            }
        }
        self.guarded(|| code.clear());
        // A destructor can poll a `spawn` by hand.
        !self.fiber.has_children()
    }

    /// Finds the next of the fiber's deep calls that still has frames, and forgets those that it passes over.
    #[expect(unsafe_code)]
    fn next_deep_call(self, code: Pin<&dyn Coroutine>) -> Option<Rc<dyn DropInSteps>> {
        self.fiber.peek_extra(|extra| {
            for calls in &mut extra.deep_calls {
                while let Some(newest) = calls.last() {
                    // SAFETY: this turn has the fiber's code to itself, and is not polling it.
                    if unsafe { newest.has_frames_of(self.kernel.id_of(self.fiber), &code.bytes()) } {
                        return Some(newest.clone());
                    }
                    calls.pop();
                }
            }
            None
        })
    }
}
