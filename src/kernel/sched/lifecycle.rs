//! A fiber's start, its end, and where its outcome goes.
//!
//! A failure goes to the fiber's handle. If that is dropped unread it goes to the parent, and failing that to
//! `on_failure`.

use std::borrow::Cow;
use std::hint::cold_path;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use super::arena::FiberRef;
use super::body::{BoxedBody, WithCallback};
use super::fiber::{Fiber, Identity};
use super::remote::{Message, RemoteFiber};
use super::{Kernel, context};
use crate::kernel::error::{JoinError, catch_failure};
use crate::kernel::inbox::Inbox;
use crate::kernel::state::{Flags, Kind, Mark, OnTakeResult};
use crate::kernel::types::{FiberId, Priority};
use crate::platform::{StoredWaker, unwind};
use crate::util::boxing_if_large;

pub const RESULT_WAS_TAKEN: &str =
    "a fiber's handle was polled after its result was taken; keep the result from the first `await` or `try_join`";

/// The options of a new fiber, and the place in the source that spawned it.
pub struct SpawnOptions {
    /// Boxed, so that a plain `spawn` has one word to carry and one test to make.
    pub(in crate::kernel) custom: Option<Box<CustomOptions>>,
    pub(in crate::kernel) site: &'static Location<'static>,
}

/// What a `Builder` can set.
#[derive(Debug, Clone, Default)]
pub struct CustomOptions {
    pub name: Option<Cow<'static, str>>,
    pub priority: Option<Priority>,
    pub is_daemon: bool,
    pub is_root: bool,
}

impl SpawnOptions {
    /// Names `site` as the place that spawned the fiber.
    pub fn at(self, site: &'static Location<'static>) -> Self {
        Self { site, ..self }
    }

    /// The priority that a root fiber with these options has.
    #[inline]
    pub fn root_priority(&self) -> Priority {
        self.custom.as_ref().and_then(|custom| custom.priority).unwrap_or_default()
    }
}

/// Enough of a finished fiber to report a failure in its name, at no cost if there is none.
#[derive(Clone)]
pub struct ExitInfo {
    handle: Option<Fiber>,
    id: FiberId,
    site: &'static Location<'static>,
    pub(super) priority: Priority,
    /// The fiber that its unread failure fails in turn.
    pub(super) parent: Option<RemoteFiber>,
}

impl ExitInfo {
    pub(super) fn to_handle(&self, inbox: &Arc<Inbox<Message>>) -> Fiber {
        let identity = Identity { id: self.id, name: None, site: self.site };
        self.handle.clone().unwrap_or_else(|| Fiber::new(inbox.clone(), identity, self.priority))
    }
}

/// A fiber that has not been started, without the type of its output.
pub struct RawNewFiber {
    /// Absent for the root of `block_on` or of a `Job`.
    pub body: Option<BoxedBody>,
    pub options: SpawnOptions,
}

impl RawNewFiber {
    /// Starts the fiber as a child of `caller`, or as a root.
    #[inline(always)]
    pub fn start(&mut self, kernel: Rc<Kernel>, caller: Option<FiberRef>) -> RawJoinHandle {
        let fiber = kernel.spawn(Kind::WithJoinHandle, self.body.take(), &mut self.options, caller);
        RawJoinHandle { kernel, fiber }
    }
}

/// A join handle without the type of its output. It keeps the fiber's record in use, so that the outcome can be read.
pub struct RawJoinHandle {
    kernel: Rc<Kernel>,
    fiber: FiberRef,
}

impl RawJoinHandle {
    #[inline(always)]
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    #[inline(always)]
    pub fn fiber(&self) -> FiberRef {
        self.fiber
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        self.fiber.is(Flags::FINISHED)
    }

    pub fn is_result_taken(&self) -> bool {
        self.fiber.is(Flags::RESULT_TAKEN)
    }

    /// Takes the outcome of the finished fiber: its body with the output inside, or why there is none.
    #[inline]
    pub fn take_outcome(&self) -> Result<Option<BoxedBody>, JoinError> {
        match self.fiber.state.take_result() {
            OnTakeResult::TakeOutput => Ok(self.fiber.body.take()),
            OnTakeResult::TakeError => Err(self.take_error()),
            OnTakeResult::AlreadyTaken => panic!("{RESULT_WAS_TAKEN}"),
        }
    }

    #[cold]
    fn take_error(&self) -> JoinError {
        self.fiber.body.take();
        self.fiber.take_error()
    }

    /// Has the fiber's end wake `waker`. If that is its parent's own, a flag takes the place of a clone.
    pub fn set_joiner(&self, waker: &Waker) {
        let joiner = context::fiber_woken_by(waker);
        if joiner.is_some() && joiner == self.fiber.parent() {
            self.fiber.state.mark(Mark::ParentJoins, true);
            let _earlier = self.fiber.peek_extra(|extra| extra.joiner.take());
        } else {
            let waker = StoredWaker::new(waker);
            self.fiber.state.mark(Mark::ParentJoins, false);
            let _earlier = self.fiber.extra(|extra| extra.joiner.replace(waker));
        }
    }

    /// Lets go of a fiber that is unfinished, has an unread outcome, or has an extra part.
    #[inline(never)]
    fn drop_slowly(&self) {
        if self.is_finished() {
            return self.kernel.release(self.fiber);
        }
        self.fiber.state.drop_join_interest();
        self.fiber.state.mark(Mark::ParentJoins, false);
        let _joiner = self.fiber.peek_extra(|extra| extra.joiner.take());
    }
}

impl Drop for RawJoinHandle {
    #[inline(always)]
    fn drop(&mut self) {
        if self.fiber.state.get() & (Flags::RESULT_TAKEN | Flags::HAS_EXTRA) == Flags::RESULT_TAKEN {
            #[expect(unsafe_code)]
            // SAFETY: only a finished fiber's result can be taken, and this handle is all that has kept its record in use.
            unsafe {
                self.kernel.records.free(self.fiber)
            };
            // Only a slice gives back the memory of free records.
            self.kernel.tell_host();
        } else {
            cold_path();
            self.drop_slowly();
        }
    }
}

impl Kernel {
    /// Adds a fiber, as a child of `caller` unless its options say otherwise.
    #[inline(always)]
    pub fn spawn(
        &self,
        kind: Kind,
        body: Option<BoxedBody>,
        options: &mut SpawnOptions,
        caller: Option<FiberRef>,
    ) -> FiberRef {
        let fiber = self.records.alloc();
        fiber.site.set(options.site);
        fiber.reductions.set(0);
        fiber.put_body(body);
        if options.custom.is_none() {
            self.start(fiber, kind, caller, None, false);
        } else {
            self.start_with_options(fiber, kind, caller, options);
        }
        fiber
    }

    /// Adds a fiber that gives its outcome to `callback`, between turns, once it has finished.
    #[inline(always)]
    pub fn spawn_with_callback<F: Future + 'static>(
        &self,
        future: F,
        callback: impl FnOnce(Result<F::Output, JoinError>, ExitInfo) + 'static,
        mut options: SpawnOptions,
        parent: Option<FiberRef>,
    ) -> FiberRef {
        let body = boxing_if_large!(future: F => BoxedBody::new(WithCallback::new(future, callback)));
        self.spawn(Kind::WithCallback, Some(body), &mut options, parent)
    }

    /// Gives a new record its state, and its places in the tree and in the run queue.
    #[inline(always)]
    fn start(
        &self,
        fiber: FiberRef,
        kind: Kind,
        parent: Option<FiberRef>,
        priority: Option<Priority>,
        is_daemon: bool,
    ) {
        let inherited = parent.map_or_else(|| self.root_flags.get(), |parent| parent.state.get());
        let on_wake = fiber.state.start(kind, inherited, priority, is_daemon);
        if let Some(parent) = parent {
            parent.adopt(fiber);
        }
        self.enqueue_if(fiber, on_wake);
    }

    #[cold]
    fn start_with_options(&self, fiber: FiberRef, kind: Kind, caller: Option<FiberRef>, options: &mut SpawnOptions) {
        let CustomOptions { name, priority, is_daemon, is_root } = *options.custom.take().unwrap_or_default();
        if is_root && let Some(caller) = caller {
            caller.note_hand_over();
        }
        let parent = if is_root {
            caller.and_then(|caller| self.group_of(caller)).map(|group| group.root(self))
        } else {
            caller
        };
        // A group's root has no body with whose end a daemon could be cancelled.
        let is_daemon = is_daemon && parent.is_some_and(|parent| !parent.is(Flags::GROUP_ROOT));
        if is_daemon && let Some(parent) = parent {
            parent.state.mark(Mark::SpawnedDaemons, true);
        }
        self.start(fiber, kind, parent, priority, is_daemon);
        self.list_if_urgent(fiber);
        if name.is_some() {
            self.create_handle(fiber, name);
        }
    }

    /// Ends the body of a fiber that still has children, and cancels its daemons. The last child gives it another turn.
    #[inline(never)]
    pub fn wait_for_children(&self, fiber: FiberRef) {
        fiber.state.end_body();
        if fiber.is(Flags::SPAWNED_DAEMONS) {
            self.propagate(fiber);
        }
    }

    /// Finishes a fiber that has no children left, and no destructor to run but that of an output which is wanted.
    /// `flags` is its current state.
    #[inline(always)]
    pub fn finish(&self, fiber: FiberRef, flags: Flags) {
        let parent = self.leave_tree(fiber, flags);
        if flags & (Flags::JOIN_INTEREST | Flags::HAS_EXTRA) != Flags::JOIN_INTEREST {
            self.announce_end(fiber, parent);
        }
    }

    /// As `finish`, for a fiber that has no body, no handle, no callback and no extra part. It frees the record.
    #[inline(always)]
    pub fn finish_unwatched(&self, fiber: FiberRef, flags: Flags) {
        assert!(!fiber.is(Flags::JOIN_INTEREST | Flags::HAS_EXTRA), "a fiber that is watched must be announced");
        self.leave_tree(fiber, flags);
        #[expect(unsafe_code)]
        // SAFETY: the fiber has finished and has no handle, and only an extra part holds a `SharedRef`.
        unsafe {
            self.records.free(fiber)
        };
    }

    /// Marks a fiber as finished, and takes it out of the tree. Returns its parent, which it wakes if that was waiting.
    #[inline(always)]
    fn leave_tree(&self, fiber: FiberRef, flags: Flags) -> Option<FiberRef> {
        self.finished.update(|count| count + 1);
        fiber.state.finish(flags);
        let parent = fiber.unlink();
        match parent {
            Some(parent) if parent.is(Flags::ENDING) && !parent.has_children() => self.schedule(parent),
            Some(parent) if flags.contains(Flags::PARENT_JOINS) => self.wake(parent),
            _ => {}
        }
        parent
    }

    /// Tells a finished fiber's wakers, handles and joiner or callback of its end.
    #[cold]
    fn announce_end(&self, fiber: FiberRef, parent: Option<FiberRef>) {
        let joiner = fiber.peek_extra(|extra| {
            extra.former_parent = parent.map(|parent| self.records.downgrade(parent));
            if let Some(own_waker) = &extra.own_waker {
                own_waker.shared.mark_finished();
            }
            if let Some(handle) = &extra.handle {
                handle.shared().mark_finished();
            }
            extra.joiner.take()
        });
        if fiber.is(Flags::JOIN_INTEREST) {
            if let Some(joiner) = joiner {
                joiner.wake();
            }
        } else if fiber.is(Flags::HAS_CALLBACK) {
            self.call_back(fiber, parent);
        } else {
            self.release(fiber);
        }
    }

    /// Describes `fiber` to its callback. A failure that nobody reads will fail `parent`.
    #[inline(always)]
    pub fn exit_info(&self, fiber: FiberRef, parent: Option<FiberRef>) -> ExitInfo {
        ExitInfo {
            handle: fiber.peek_extra(|extra| extra.handle.clone()),
            id: self.id_of(fiber),
            site: fiber.site.get(),
            priority: fiber.priority(),
            parent: parent.map(|parent| RemoteFiber::new(self, parent)),
        }
    }

    /// Frees the record of a finished fiber that has a callback, and then calls that.
    #[inline(always)]
    fn call_back(&self, fiber: FiberRef, parent: Option<FiberRef>) {
        let result = if fiber.is(Flags::CANCELLED) { Err(fiber.take_error()) } else { Ok(()) };
        let exit_info = self.exit_info(fiber, parent.filter(|_| result.is_err()));
        let body = fiber.body.take().expect("only the root of `block_on` has no body");
        self.release(fiber);
        unwind::call_out(|| body.deliver(result, exit_info));
    }

    /// Frees the record of a finished fiber. It drops an output and passes on a failure that nobody has read.
    fn release(&self, fiber: FiberRef) {
        if let Some(error) = fiber.peek_extra(|extra| extra.failure.take()) {
            self.escalate(fiber, error);
        }
        if let Some(body) = fiber.body.take()
            && let Err(error) = catch_failure(|| drop(body))
        {
            self.escalate(fiber, error);
        }
        let extra = fiber.take_extra();
        #[expect(unsafe_code)]
        // SAFETY: the fiber has finished and has no handle, and `announce_end` has emptied its `SharedRef`s.
        unsafe {
            self.records.free(fiber)
        };
        drop(extra);
        self.tell_host();
    }

    /// Cancels an unfinished fiber, with `error` as its outcome. If it has failed already, `on_failure` gets the error.
    #[cold]
    pub fn fail(&self, fiber: FiberRef, error: JoinError) {
        if fiber.has_failed() {
            return self.report(self.handle(fiber), error);
        }
        fiber.extra(|extra| extra.failure = Some(error));
        self.cancel(fiber);
    }

    /// Passes on a failure of a finished fiber that nobody will join.
    pub fn escalate(&self, fiber: FiberRef, error: JoinError) {
        match fiber.peek_extra(|extra| extra.former_parent).and_then(|parent| self.records.upgrade(parent)) {
            Some(parent) if parent.takes_failures() => self.fail(parent, error),
            _ => self.report(self.handle(fiber), error),
        }
    }

    /// Cancels every fiber, and every one that is spawned from now on.
    pub fn cancel_all(&self) {
        self.root_flags.set(Flags::above_roots(true));
        for fiber in self.records.unfinished() {
            // A body that has returned, and only lacked the time to hand over its output, keeps that.
            let is_as_good_as_finished =
                fiber.is(Flags::BODY_ENDED) && !fiber.is(Flags::GROUP_ROOT) && !fiber.awaits_others();
            if !is_as_good_as_finished {
                self.cancel(fiber);
            }
        }
    }

    /// Cancels every fiber of an executor that has been dropped. It takes no more messages and calls no more `on_wake`.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.inbox.close();
        self.cancel_all();
    }

    pub fn id_of(&self, fiber: FiberRef) -> FiberId {
        FiberId { executor: self.number, serial: fiber.serial.get() }
    }

    /// Returns the fiber's `Fiber`, which it makes on first use.
    pub fn handle(&self, fiber: FiberRef) -> Fiber {
        fiber.peek_extra(|extra| extra.handle.clone()).unwrap_or_else(|| self.create_handle(fiber, None))
    }

    #[cold]
    #[expect(unsafe_code)]
    fn create_handle(&self, fiber: FiberRef, name: Option<Cow<'static, str>>) -> Fiber {
        let identity = Identity { id: self.id_of(fiber), name, site: fiber.site.get() };
        let handle = Fiber::new(self.inbox.clone(), identity, fiber.priority());
        if !fiber.is(Flags::FINISHED) {
            // SAFETY: the fiber is this kernel's, and the handle goes into its extra part.
            unsafe { handle.shared().attach(fiber) };
        }
        fiber.extra(|extra| extra.handle.insert(handle).clone())
    }
}
