//! How wakers and handles reach a fiber, and how other threads reach an executor.
//!
//! On the executor's own thread a request is served at once, with no lock and no read-modify-write. From another,
//! it is merged into the fiber's pending requests, and only the first posts a message: so however often a fiber is
//! woken, it holds one place in the inbox.

use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Wake, Waker};

use super::arena::{FiberRef, SharedRef, WeakRef};
use super::control::Requests;
use super::fiber::{Fiber, Identity, print_failure};
use super::lifecycle::ExitInfo;
use super::{Handle, Kernel, context};
use crate::kernel::error::JoinError;
use crate::kernel::inbox::Inbox;
use crate::kernel::state::Mark;
use crate::kernel::types::Priority;
use crate::platform::atomic::AtomicU8;
use crate::util::probe::{self, Object};

/// Something to do on an executor's thread, between turns. If the executor is gone, it is dropped instead.
pub type RemoteJob = Box<dyn FnOnce(&Handle) + Send>;

/// What another thread puts in an executor's inbox.
pub enum Message {
    /// Says that this fiber has pending requests.
    Requests(Arc<FiberShared>),
    Wake(WeakRef),
    Job(RemoteJob),
}

/// The part of a fiber that its wakers and its `Fiber` handles point to, from any thread.
pub struct FiberShared {
    inbox: Arc<Inbox<Message>>,
    /// Empty once the fiber has finished, and in a spare waker.
    fiber: SharedRef,
    /// The `Requests` that other threads have made, and that the executor has yet to serve.
    pending: AtomicU8,
    /// The fiber's priority, which picks the queue for its messages. Any queue is correct, so it orders no memory.
    priority: std::sync::atomic::AtomicU8,
    /// Present if a `Fiber` points to it.
    pub(super) identity: Option<Box<Identity>>,
}

impl FiberShared {
    /// Makes one that has no fiber, for the executor that has the number `executor` and reads `inbox`.
    pub(super) fn new(inbox: Arc<Inbox<Message>>, executor: u64, identity: Option<Box<Identity>>) -> Arc<Self> {
        // A spare waker can be woken before its fiber is known, and that may be a `High` one.
        let priority = (Priority::High as u8).into();
        Arc::new(Self { inbox, fiber: SharedRef::empty(executor), pending: AtomicU8::new(0), priority, identity })
    }

    /// Points it to `fiber`.
    ///
    /// # Safety
    /// `fiber` is an unfinished fiber of its executor. The caller puts it in that fiber's extra part, where the fiber's
    /// end finds it and calls `mark_finished`.
    #[expect(unsafe_code)]
    pub(super) unsafe fn attach(&self, fiber: FiberRef) {
        self.note_priority(fiber.priority());
        // SAFETY: the caller vouches for the arena, and for rule EMPTIED.
        unsafe { self.fiber.point_to(fiber) }
    }

    pub(super) fn note_priority(&self, priority: Priority) {
        self.priority.store(priority as u8, Relaxed);
    }

    pub(super) fn priority(&self) -> Priority {
        Priority::all().nth(self.priority.load(Relaxed).into()).unwrap_or_default()
    }

    /// Changes the fiber's priority, from any thread.
    pub(super) fn set_priority(self: Arc<Self>, priority: Priority) {
        // All such changes go through one queue, so that they keep their order.
        RemoteHandle(self.inbox.clone()).run_or_post(Priority::High, move |kernel| {
            if let Some(fiber) = self.resolve(kernel) {
                kernel.set_priority(fiber, priority);
            }
        });
    }

    /// Finds the fiber, if that is one of `kernel`'s and has not finished.
    #[inline(always)]
    pub fn resolve(&self, kernel: &Kernel) -> Option<FiberRef> {
        kernel.records.resolve(&self.fiber)
    }

    pub(super) fn mark_finished(&self) {
        self.fiber.clear();
    }

    /// Whether the fiber has finished. After `true`, all that it did is visible.
    pub fn is_finished(&self) -> bool {
        self.fiber.is_empty()
    }

    /// Makes `requests` of the fiber, from any thread.
    #[inline]
    pub fn request(self: &Arc<Self>, requests: Requests) {
        if !self.try_request_in_slice(requests, |_| true) {
            self.request_slowly(requests);
        }
    }

    /// As `request`, for a caller that must be a fiber.
    ///
    /// # Panics
    /// If it is none, with a message made of `what` happened and the `remedy`.
    #[inline(always)]
    #[track_caller]
    pub fn request_from_fiber(self: &Arc<Self>, requests: Requests, what: &str, remedy: &str) {
        if !self.try_request_in_slice(requests, |kernel| kernel.running().is_some()) {
            if context::running().is_none() {
                context::refuse(what, remedy);
            }
            self.request_slowly(requests);
        }
    }

    /// Serves the requests at once, if the fiber's own executor is the active one and `may_ask`. Returns whether it did.
    #[inline(always)]
    #[expect(unsafe_code)]
    fn try_request_in_slice(&self, requests: Requests, may_ask: fn(&Kernel) -> bool) -> bool {
        // SAFETY: neither `may_ask` nor `apply_requests` runs user code.
        let served = unsafe {
            context::with_uncounted(
                #[inline(always)]
                |kernel| {
                    let fiber = self.resolve(kernel)?;
                    if !may_ask(kernel) || self.pending.load(Relaxed) != 0 {
                        return None;
                    }
                    kernel.apply_requests(fiber, requests);
                    Some(())
                },
            )
        };
        served.is_some()
    }

    /// Makes requests from another thread, from outside a slice, or behind requests that are pending.
    #[cold]
    fn request_slowly(self: &Arc<Self>, requests: Requests) {
        let Some(kernel) = context::local_kernel(&self.inbox) else { return self.post(requests) };
        // What another thread asked earlier must not take effect later.
        if self.pending.load(Relaxed) != 0 && !self.is_finished() {
            self.serve_pending(&kernel);
        }
        // The spare waker has no fiber of its own, and the fiber that borrows it may have nested another executor.
        let borrower = || kernel.running_with_waker(Arc::as_ptr(self).cast());
        if let Some(fiber) = self.resolve(&kernel).or_else(borrower) {
            kernel.apply_requests(fiber, requests);
        }
        kernel.tell_host();
    }

    /// Wakes a fiber that is not the running one. It is out of line to keep a fiber's wake of itself short.
    #[inline(never)]
    fn wake_other(self: &Arc<Self>) {
        self.request(Requests::WAKE);
    }

    /// Adds `requests` to the pending ones, and posts a message if there were none.
    fn post(self: &Arc<Self>, requests: Requests) {
        // This writes even when nothing changes, to publish what this thread did before asking.
        let merge = |pending| Some(Requests::from_bits_retain(pending).followed_by(requests).bits());
        if self.pending.fetch_update(Release, Relaxed, merge) == Ok(0) {
            self.inbox.post(self.priority(), Message::Requests(self.clone()));
        }
    }

    /// Serves the pending requests, on the thread of `kernel`, which is the fiber's.
    pub(super) fn serve_pending(&self, kernel: &Kernel) {
        let requests = Requests::from_bits_retain(self.pending.swap(0, Acquire));
        if let Some(fiber) = self.resolve(kernel) {
            kernel.apply_requests(fiber, requests);
        }
    }
}

impl Wake for FiberShared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match context::fiber_with_waker(Arc::as_ptr(self).cast()) {
            Some(running) => running.state.wake_while_running(),
            None => self.wake_other(),
        }
    }
}

/// A fiber's waker.
///
/// Most fibers never clone theirs, so the executor has one spare waker that it lends to each fiber in turn. A fiber
/// that does clone it keeps it, and the executor makes a new spare.
pub struct FiberWaker {
    pub(super) shared: Arc<FiberShared>,
    pub waker: Waker,
}

impl FiberWaker {
    pub fn spare(kernel: &Kernel) -> Self {
        let shared = FiberShared::new(kernel.inbox.clone(), kernel.number, None);
        Self { waker: shared.clone().into(), shared }
    }

    /// Whether a clone of the waker exists, or a message from one. A clone that is made during a poll is seen after it.
    #[inline]
    pub fn is_cloned(&self) -> bool {
        Arc::strong_count(&self.shared) > 2
    }

    /// As `is_cloned`, for the one whose waker has `address`.
    ///
    /// # Safety
    /// That one exists.
    #[inline(always)]
    #[expect(unsafe_code)]
    pub unsafe fn is_cloned_at(address: *const ()) -> bool {
        // SAFETY: the address of a waker that is made of an `Arc` is that of `Arc::into_raw`, and this `Arc` is not dropped.
        Arc::strong_count(&ManuallyDrop::new(unsafe { Arc::from_raw(address.cast::<FiberShared>()) })) > 2
    }

    /// Makes a spare waker the fiber's own.
    ///
    /// # Safety
    /// `fiber` is an unfinished fiber of the kernel whose spare this is, and has no waker of its own.
    #[expect(unsafe_code)]
    pub unsafe fn give_to(self, fiber: FiberRef) {
        // SAFETY: the caller vouches for the fiber, and the waker goes into its extra part.
        unsafe { self.shared.attach(fiber) };
        fiber.extra(|extra| extra.own_waker = Some(Rc::new(self)));
        fiber.state.mark(Mark::HasWaker, true);
    }
}

/// An executor, as any thread can hold it.
#[derive(Clone)]
pub struct RemoteHandle(Arc<Inbox<Message>>);

impl RemoteHandle {
    #[inline]
    pub(in crate::kernel) fn new(kernel: &Kernel) -> Self {
        Self(kernel.inbox.clone())
    }

    /// Whether this is the executor that `kernel` belongs to.
    #[inline(always)]
    pub(in crate::kernel) fn is(&self, kernel: &Kernel) -> bool {
        Arc::ptr_eq(&self.0, &kernel.inbox)
    }

    /// The executor's kernel, if it lives on this thread.
    pub(in crate::kernel) fn kernel(&self) -> Option<Rc<Kernel>> {
        context::active().filter(|kernel| self.is(kernel)).or_else(|| context::local_kernel(&self.0))
    }

    /// Runs `job` on the executor's thread, between turns, after earlier ones of the same priority. If the executor is
    /// gone, it drops the job instead.
    pub fn post(&self, priority: Priority, job: RemoteJob) {
        probe::touch(Object::Handles);
        self.0.post(priority, Message::Job(job));
    }

    /// The executor, if it lives on this thread and has not been dropped.
    pub fn if_here(&self) -> Option<Handle> {
        context::local_kernel(&self.0).filter(|kernel| !kernel.is_closed()).map(Handle::new)
    }

    /// Whether the executor lives on this thread.
    pub fn is_here(&self) -> bool {
        context::local_kernel(&self.0).is_some()
    }

    pub fn has_messages(&self) -> bool {
        self.0.has_messages()
    }

    /// As `post`, but it runs `job` at once if this is the executor's thread.
    pub(super) fn run_or_post(&self, priority: Priority, job: impl FnOnce(&Kernel) + Send + 'static) {
        let Some(kernel) = context::local_kernel(&self.0) else {
            return self.post(priority, Box::new(|executor| job(&executor.kernel)));
        };
        job(&kernel);
        kernel.tell_host();
    }

    /// Wakes one of the executor's fibers, from any thread. Unlike a job, that allocates nothing.
    pub(super) fn wake(&self, fiber: WeakRef, priority: Priority) {
        let Some(kernel) = context::local_kernel(&self.0) else {
            probe::touch(Object::Handles);
            return self.0.post(priority, Message::Wake(fiber));
        };
        kernel.wake_if_unfinished(fiber);
        kernel.tell_host();
    }

    /// Sends a failure that nobody will read to the fiber's parent, or else to `on_failure`. It ignores a cancel.
    pub fn report(&self, fiber: &ExitInfo, error: JoinError) {
        /// Prints the failure if it is dropped undelivered, because the executor has gone.
        struct Undelivered(Option<(Fiber, JoinError)>);

        impl Drop for Undelivered {
            fn drop(&mut self) {
                if let Some((fiber, error)) = &self.0 {
                    print_failure(fiber, error);
                }
            }
        }

        if error.is_cancelled() {
            return;
        }
        let mut undelivered = Undelivered(Some((fiber.to_handle(&self.0), error)));
        let parent = fiber.parent.clone();
        self.run_or_post(fiber.priority, move |kernel| {
            let Some((fiber, error)) = undelivered.0.take() else { return };
            match parent.and_then(|parent| parent.resolve(kernel)) {
                Some(parent) if parent.takes_failures() => kernel.fail(parent, error),
                _ => kernel.report(fiber, error),
            }
        });
    }
}

/// A fiber, finished or not, as any thread can hold it. Unlike a `Fiber` it allocates nothing, but each request from
/// another thread posts a message.
#[derive(Clone)]
pub struct RemoteFiber {
    pub(in crate::kernel) executor: RemoteHandle,
    fiber: WeakRef,
    priority: Priority,
}

impl RemoteFiber {
    #[inline]
    pub(in crate::kernel) fn new(kernel: &Kernel, fiber: FiberRef) -> Self {
        Self { executor: RemoteHandle::new(kernel), fiber: kernel.records.downgrade(fiber), priority: fiber.priority() }
    }

    pub(in crate::kernel) fn of_finished(kernel: &Kernel, fiber: WeakRef) -> Self {
        Self { executor: RemoteHandle::new(kernel), fiber, priority: Priority::Normal }
    }

    pub fn lives_on(&self, executor: &Handle) -> bool {
        Arc::ptr_eq(&executor.kernel.inbox, &self.executor.0)
    }

    /// Tells it from every other fiber of an executor that some handle still names.
    pub(in crate::kernel) fn key(&self) -> (usize, u64) {
        (Arc::as_ptr(&self.executor.0).addr(), self.fiber.serial())
    }

    /// Gives the one `T` that this fork and its handle share. Each calls this at most once, and the first has it made.
    pub(in crate::kernel) fn claim<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut unclaimed = self.executor.0.unclaimed.lock();
        if let Some(made) = unclaimed.remove(&self.fiber.serial()) {
            return made.downcast().expect("a fork and its handle have one type of output");
        }
        let made = Arc::new(make());
        unclaimed.insert(self.fiber.serial(), made.clone());
        made
    }

    /// The fiber, if it is one of `kernel`'s and has not finished.
    #[inline]
    pub(in crate::kernel) fn resolve(&self, kernel: &Kernel) -> Option<FiberRef> {
        kernel.records.upgrade(self.fiber)
    }

    /// Changes the fiber's priority, through the same queue as `FiberShared::set_priority`.
    pub(in crate::kernel) fn set_priority(self, priority: Priority) {
        self.executor.run_or_post(Priority::High, move |kernel| {
            if let Some(fiber) = kernel.records.upgrade(self.fiber) {
                kernel.set_priority(fiber, priority);
            }
        });
    }

    pub fn cancel(self) {
        self.executor.run_or_post(self.priority, move |kernel| {
            if let Some(fiber) = kernel.records.upgrade(self.fiber) {
                kernel.cancel(fiber);
            }
        });
    }
}
