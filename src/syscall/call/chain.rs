//! The suspended frames under one outermost call, and the loop that runs the innermost of them.
//!
//! A child is polled in place, as a function would be called. When anything suspends, or the calls in progress have
//! used their share of native stack, each frame on the way out hands itself to the chain. From then on the chain polls
//! the innermost frame directly, and its caller once it has returned. So a resume costs the same at any depth, and a
//! frame pays for being handed over at most once.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{Location, resume_unwind};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use super::chunk::{Chunk, Position};
use super::frame::Methods;
use crate::kernel::ext::Coop;
use crate::kernel::{Call, DropInSteps, FiberId, Order, StackLimit, drop_on_cancel};
use crate::platform::unwind::{self, FirstPanic, Payload};

pub(in crate::syscall) struct Chain {
    /// The address of the outermost call. Anyone may read it, to learn whether rule OWNER lets them touch the rest.
    call_address: usize,
    first_chunk: Cell<Option<NonNull<Chunk>>>,
    outermost: Cell<Option<Position>>,
    /// Absent once every frame is gone.
    innermost: Cell<Option<(Position, &'static Methods)>>,
    /// Whether the innermost frame holds its output, and not its body.
    has_returned: Cell<bool>,
    /// The first frame that has been handed over in the poll in progress, which will be the innermost one.
    handed_over: Cell<Option<(Position, &'static Methods)>>,
    /// Whether the poll in progress is suspending only to get back to the top of the native stack.
    is_out_of_stack: Cell<bool>,
    /// Present if the next step has yet to be allowed.
    refused: Cell<Option<Coop>>,
    /// A frame's panic, while it has frames left to unwind.
    panic: Cell<Option<Payload>>,
    /// Whether the owner has begun to drop the frames.
    is_cancelled: Cell<bool>,
    registered_with: Cell<Option<FiberId>>,
}

// SAFETY: rule OWNER. The frames are `Send` if the outermost call is, as each `Nested` stands for its child's.
unsafe impl Send for Chain {}
// SAFETY: as for `Send`.
unsafe impl Sync for Chain {}

impl Chain {
    /// Makes a chain for the call at `call_address`, whose body has these `methods`.
    ///
    /// # Safety
    /// `build` makes that body, in the frame that it is given.
    pub(super) unsafe fn new(
        call_address: usize,
        methods: &'static Methods,
        build: impl FnOnce(Position),
    ) -> Arc<Self> {
        let chain = Arc::new(Self {
            call_address,
            first_chunk: Cell::new(None),
            outermost: Cell::new(None),
            innermost: Cell::new(None),
            has_returned: Cell::new(false),
            handed_over: Cell::new(None),
            is_out_of_stack: Cell::new(false),
            refused: Cell::new(Some(Coop::default())),
            panic: Cell::new(None),
            is_cancelled: Cell::new(false),
            registered_with: Cell::new(None),
        });
        let chunk = Chunk::new(NonNull::from(&*chain), methods.size);
        chain.first_chunk.set(Some(chunk));
        // SAFETY: the chunk has just been made, with that room.
        let frame = unsafe { Position::first_in(chunk, methods.size) };
        build(frame);
        chain.outermost.set(Some(frame));
        chain.innermost.set(Some((frame, methods)));
        chain
    }

    /// Has the chain take over a frame that is suspending.
    ///
    /// # Safety
    /// `frame` holds a body that has these `methods`, and was being polled in place.
    #[inline]
    pub(super) unsafe fn take_over(frame: Position, methods: &'static Methods) {
        // SAFETY: the frame is live, and its footer changes only here.
        unsafe {
            let chain = frame.chunk().chain.as_ref();
            if chain.handed_over.get().is_some() {
                frame.suspend_as_caller(methods);
            } else {
                chain.handed_over.set(Some((frame, methods)));
            }
        }
    }

    /// Charges for a step, or tries again for one that was refused. Returns false, and wakes `waker`, if the turn is over.
    pub(super) fn charge(&self, site: &'static Location<'static>, waker: &Waker) -> bool {
        let mut coop = self.refused.take().unwrap_or_default();
        let may_go_on = coop.poll_proceed_at(Call::Run, site, waker).is_ready();
        if !may_go_on {
            self.refused.set(Some(coop));
        }
        may_go_on
    }

    pub(super) fn note_out_of_stack(&self) {
        self.is_out_of_stack.set(true);
    }

    /// Runs the frames for as long as the turn lasts. `Ready` gives the outermost one, whose output the caller must take.
    ///
    /// # Safety
    /// Rule OWNER.
    pub(super) unsafe fn poll(
        &self,
        cx: &mut Context<'_>,
        limit: StackLimit,
        site: &'static Location<'static>,
    ) -> Poll<Position> {
        let payload = match self.panic.take() {
            Some(payload) => payload,
            // SAFETY: the caller vouches for that.
            None => match unwind::catch(|| unsafe { self.run_frames(cx, limit, site) }) {
                Ok(polled) => return polled,
                Err(payload) => payload,
            },
        };
        // SAFETY: as above.
        unsafe { self.unwind_frames(payload, cx.waker()) };
        Poll::Pending
    }

    /// # Safety
    /// Rule OWNER.
    unsafe fn run_frames(
        &self,
        cx: &mut Context<'_>,
        limit: StackLimit,
        site: &'static Location<'static>,
    ) -> Poll<Position> {
        let Some((mut frame, mut methods)) = self.innermost.get().filter(|_| !self.is_cancelled.get()) else {
            panic!("a `#[fiber]` call was polled after it had panicked, or had been cancelled");
        };
        if let Some(refused) = self.refused.take() {
            self.refused.set(Some(refused));
            if !self.charge(site, cx.waker()) {
                return Poll::Pending;
            }
        }
        // SAFETY: `frame` is always the innermost one. It is polled when it holds its body, or else its caller is, which
        // takes the output at once. That is rule INNERMOST.
        unsafe {
            let mut is_descending = false;
            loop {
                if self.has_returned.take() {
                    (frame, methods) = frame.pop(methods.size).expect("the outermost frame's output is taken at once");
                    self.innermost.set(Some((frame, methods)));
                }
                // A processor predicts only the last few dozen returns, so a long descent is quicker in short stretches.
                frame.chunk().limit.set(if is_descending { StackLimit::for_descent() } else { limit });
                if (methods.poll_body)(frame, cx).is_ready() {
                    if self.outermost.get() == Some(frame) {
                        self.innermost.set(None);
                        return Poll::Ready(frame);
                    }
                    // A million frames can return one after another, so a return is a step too.
                    self.has_returned.set(true);
                    is_descending = false;
                    if !Coop::try_spend() && !self.charge(site, cx.waker()) {
                        return Poll::Pending;
                    }
                    continue;
                }
                if let Some(innermost) = self.handed_over.take() {
                    frame.suspend_as_caller(methods);
                    self.innermost.set(Some(innermost));
                    (frame, methods) = innermost;
                }
                is_descending = self.is_out_of_stack.take();
                if !is_descending {
                    return Poll::Pending;
                }
            }
        }
    }

    /// Drops the innermost frame. Returns false if there was none.
    ///
    /// # Safety
    /// Rule OWNER.
    pub(in crate::syscall) unsafe fn drop_innermost(&self) -> bool {
        self.is_cancelled.set(true);
        let Some((frame, methods)) = self.innermost.get() else { return false };
        // SAFETY: rule INNERMOST. The frame leaves the chain first, so it is not dropped again if its destructor panics.
        unsafe {
            let drop_contents = if self.has_returned.take() { methods.drop_output } else { methods.drop_body };
            self.innermost.set(frame.pop(methods.size));
            drop_contents(frame);
        }
        true
    }

    /// Passes a frame's panic through its callers, for as long as the turn lasts. Once none is left, it unwinds from here.
    ///
    /// # Safety
    /// Rule OWNER.
    #[cold]
    unsafe fn unwind_frames(&self, payload: Payload, waker: &Waker) {
        /// Drops frames while the thread is unwinding, so that a guard in one sees the panic, and poisons its lock.
        struct Unwinding<'a>(&'a Chain);

        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                while self.0.innermost.get().is_some() {
                    // SAFETY: the caller of `unwind_frames` vouches for that.
                    unwind::ignore(|| _ = unsafe { self.0.drop_innermost() });
                    if !Coop::spend_by_the_clock() {
                        break;
                    }
                }
            }
        }

        let Err(payload) = unwind::catch(|| -> std::convert::Infallible {
            let _unwinding = Unwinding(self);
            resume_unwind(payload)
        });
        if self.innermost.get().is_none() {
            resume_unwind(payload);
        }
        self.panic.set(Some(payload));
        waker.wake_by_ref();
    }

    /// Drops every frame now, innermost first, and then passes on the first panic.
    ///
    /// # Safety
    /// Rule OWNER.
    #[inline(never)]
    pub(super) unsafe fn close(&self) {
        let mut first_panic = FirstPanic::default();
        if let Some(payload) = self.panic.take() {
            first_panic.catch(|| resume_unwind(payload));
        }
        // SAFETY: the caller vouches for that.
        while first_panic.catch(|| unsafe { self.drop_innermost() }) != Some(false) {}
        if let Some(payload) = first_panic.into_payload() {
            unwind::resume(payload);
        }
    }

    /// Whether it has more than one frame. Only the owner may ask.
    pub(super) fn is_deep(&self) -> bool {
        self.innermost.get().is_some_and(|(frame, _)| self.outermost.get() != Some(frame))
    }

    /// Whether the outermost call lies in `bytes`.
    pub(in crate::syscall) fn is_called_from(&self, bytes: &Range<usize>) -> bool {
        bytes.contains(&self.call_address)
    }

    /// Lets the running fiber, if it is cancelled and turns out to own the call, drop the frames a step at a time.
    pub(super) fn register_with_fiber(self: &Arc<Self>) {
        let frames = || Rc::new(Arc::downgrade(self)) as Rc<dyn DropInSteps>;
        // A frame may hold a deep `run`, but no segment of a `run` holds a call that the fiber owns.
        self.registered_with.set(drop_on_cancel(frames, Order::Last, self.registered_with.get()));
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        // SAFETY: the call has dropped or taken all that the chunks held, and they are this chain's alone.
        unsafe { Chunk::free_from(self.first_chunk.get()) }
    }
}

impl DropInSteps for Weak<Chain> {
    fn is_gone(&self) -> bool {
        self.strong_count() == 0
    }

    unsafe fn has_frames_of(&self, _: FiberId, body: &Range<usize>) -> bool {
        self.upgrade().is_some_and(|chain| chain.is_called_from(body) && chain.innermost.get().is_some())
    }

    unsafe fn drop_step(&self) {
        if let Some(chain) = self.upgrade() {
            // SAFETY: `has_frames_of` has shown that the caller owns the call.
            unsafe { chain.drop_innermost() };
        }
    }
}
