//! A child whose work another executor may steal, until it starts.
//!
//! The child is always a fiber in its parent's tree, and stays out of the run queue until its work is taken. That work is in
//! its body until it is offered, which `sched/forks.rs` decides. If its own executor gets to the work first, it runs it.
//! Otherwise the child is a proxy for a root fiber on the other executor: it forwards cancels and pauses, and finishes when
//! that fiber has. The work's lock decides every race.

use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::error::JoinError;
use super::sched::{
    Body, BoxedBody, Coroutine, ExitInfo, Fiber, FiberRef, Fork, Handle, Kernel, RemoteFiber, Requests, SpawnOptions,
    WeakRef, context,
};
use super::send_handle::{SendHandle, Sender};
use super::spawn::Builder;
use super::state::{Flags, Kind};
use super::types::Priority;
use crate::platform::Lock;
use crate::util::is_large;

impl Handle {
    /// Starts a child of the running fiber, whose work other executors may steal.
    #[inline(always)]
    pub fn fork<T: Send + 'static>(
        site: &'static Location<'static>,
        work: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> SendHandle<T> {
        fork_boxing_if_large(site, move || work())
    }

    /// How many executors could run the running fiber's forks.
    pub fn fork_width() -> usize {
        context::active().and_then(|kernel| Some(kernel.forks.queue.get()?.width())).unwrap_or(1)
    }

    /// Whether a fork that the running fiber made now would be of use to another executor.
    pub fn wants_forks() -> bool {
        context::active().is_some_and(|kernel| kernel.wants_forks())
    }
}

#[inline(always)]
fn fork_boxing_if_large<F: Future<Output: Send> + 'static>(
    site: &'static Location<'static>,
    work: impl FnOnce() -> F + Send + 'static,
) -> SendHandle<F::Output> {
    if const { is_large::<F>() } { fork(site, move || Box::pin(work())) } else { fork(site, work) }
}

#[inline(always)]
#[expect(unsafe_code)]
fn fork<F: Future<Output: Send> + 'static>(
    site: &'static Location<'static>,
    work: impl FnOnce() -> F + Send + 'static,
) -> SendHandle<F::Output> {
    let (kernel, parent) = context::require_fiber("`fork` was awaited", "call `Cores::spawn`, which needs no fiber");
    let is_stealable = kernel.forks.queue.get().is_some() && !parent.is(Flags::ANY_PAUSE | Flags::ENDING);
    let kind = if is_stealable { Kind::Stealable } else { Kind::WithCallback };
    let child = kernel.spawn(kind, None, &mut SpawnOptions { custom: None, site }, Some(parent));
    let fiber = kernel.records.downgrade(child);
    child.put_body(Some(BoxedBody::new(ForkBody { stage: Stage::Private { work }, kernel: kernel.clone(), fiber })));
    if is_stealable {
        kernel.add_fork(child);
    }
    // SAFETY: rule FORK of `send_handle` holds for a `ForkBody`.
    unsafe { SendHandle::of_fork(RemoteFiber::new(&kernel, child)) }
}

pin_project! {
    /// The body of a fork's fiber on its parent's executor.
    struct ForkBody<W, F: Future> {
        #[pin]
        stage: Stage<W, F>,
        kernel: Rc<Kernel>,
        fiber: WeakRef,
    }
}

pin_project! {
    #[project = StageRef]
    #[project_replace = OwnedStage]
    enum Stage<W, F: Future> {
        Private { work: W },
        Offered { shared: Arc<SharedWork<W, F::Output>> },
        Running { #[pin] future: F },
        Returned { output: F::Output },
        Empty,
    }
}

impl<W: FnOnce() -> F, F: Future> Coroutine for ForkBody<W, F> {
    #[inline]
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let (mut stage, kernel) = (this.stage, &**this.kernel);
        if let Stage::Offered { .. } = *stage {
            ready!(stage.as_mut().take_back(kernel));
        }
        if let Stage::Private { .. } = *stage
            && let OwnedStage::Private { work } = stage.as_mut().project_replace(Stage::Empty)
        {
            if let Some(fiber) = kernel.running() {
                fiber.state.end_stealing();
                kernel.unlist_fork(fiber);
            }
            stage.set(Stage::Running { future: work() });
        }
        if let StageRef::Running { future } = stage.as_mut().project() {
            let output = ready!(future.poll(cx));
            stage.set(Stage::Returned { output });
        }
        Poll::Ready(())
    }

    fn clear(self: Pin<&mut Self>) {
        let mut stage = self.project().stage;
        let mut leftovers = None;
        if let Stage::Offered { shared } = &*stage {
            let mut state = shared.state.lock();
            leftovers = Some((state.work.take(), state.output.take()));
        }
        // At most one of the two holds anything of the user's, so a panic of either leaves nothing behind.
        stage.set(Stage::Empty);
        drop(leftovers);
    }

    fn needs_drop(&self) -> bool {
        match self.stage {
            Stage::Returned { .. } => std::mem::needs_drop::<F::Output>(),
            Stage::Empty => false,
            _ => true,
        }
    }
}

impl<W, F: Future> Stage<W, F> {
    /// Takes back work that is on offer, or else the thief's output. It needs no waker, since the news of the thief's end
    /// wakes this fiber by name.
    #[cold]
    fn take_back(mut self: Pin<&mut Self>, kernel: &Kernel) -> Poll<()> {
        let Self::Offered { shared } = &*self else { return Poll::Ready(()) };
        let is_stealable = kernel.running().is_some_and(|fiber| fiber.is(Flags::STEALABLE));
        let mut state = shared.state.lock();
        let work = state.work.take();
        let output = state.output.take_if(|_| !is_stealable);
        drop(state);
        if let Some(work) = work {
            shared.is_on_offer.store(false, Relaxed);
            if let Some(queue) = kernel.forks.queue.get() {
                queue.pop_if_taken(shared.priority);
            }
            self.set(Self::Private { work });
        } else if let Some(output) = output {
            self.set(Self::Returned { output });
        } else {
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl<W: FnOnce() -> F + Send + 'static, F: Future<Output: Send> + 'static> Body for ForkBody<W, F> {
    type Output = F::Output;

    #[inline]
    fn output(self: Pin<&mut Self>) -> F::Output {
        match self.project().stage.project_replace(Stage::Empty) {
            OwnedStage::Returned { output } => output,
            _ => unreachable!("a fiber that finished well has an output"),
        }
    }

    fn share(self: Pin<&mut Self>, fiber: FiberRef) -> Option<Arc<dyn Fork>> {
        let mut this = self.project();
        if !matches!(*this.stage, Stage::Private { .. }) {
            return None;
        }
        let OwnedStage::Private { work } = this.stage.as_mut().project_replace(Stage::Empty) else { return None };
        let state = WorkState {
            work: Some(work),
            requests: Requests::mirroring(fiber.state.get()),
            stolen: None,
            output: None,
        };
        let shared = Arc::new(SharedWork {
            state: Lock::new(state),
            proxy: RemoteFiber::new(this.kernel, fiber),
            is_on_offer: true.into(),
            priority: fiber.priority(),
            site: fiber.site.get(),
        });
        this.stage.set(Stage::Offered { shared: shared.clone() });
        Some(shared)
    }

    fn forward(self: Pin<&mut Self>, requests: Requests) -> Option<Fiber> {
        let Stage::Offered { shared } = &self.stage else { return None };
        let mut state = shared.state.lock();
        state.requests = requests;
        shared.is_on_offer.fetch_and(requests != Requests::CANCEL, Relaxed);
        state.stolen.clone()
    }

    fn deliver(self: Pin<&mut Self>, result: Result<(), JoinError>, exit_info: ExitInfo) {
        let sender = Sender::of_fork(&RemoteFiber::of_finished(&self.kernel, self.fiber));
        sender.into_callback()(result.map(|()| self.output()), exit_info);
    }
}

/// What a fork that is on offer shares with the queue of offers, and with a thief.
struct SharedWork<W, T> {
    state: Lock<WorkState<W, T>>,
    proxy: RemoteFiber,
    is_on_offer: AtomicBool,
    priority: Priority,
    site: &'static Location<'static>,
}

struct WorkState<W, T> {
    /// Present until some executor starts it.
    work: Option<W>,
    /// What the proxy's flags ask of whoever has the work.
    requests: Requests,
    /// The root fiber on another executor that is doing the work.
    stolen: Option<Fiber>,
    /// That fiber's output, until the proxy takes it.
    output: Option<T>,
}

impl<W: FnOnce() -> F + Send + 'static, F: Future<Output = T> + 'static, T: Send + 'static> Fork for SharedWork<W, T> {
    fn is_on_offer(&self) -> bool {
        self.is_on_offer.load(Relaxed)
    }

    fn is_runnable(&self, executor: &Handle) -> Option<bool> {
        Some(self.proxy.resolve(&executor.kernel)?.is(Flags::SCHEDULED))
    }

    fn start(self: Arc<Self>, executor: &Handle) -> bool {
        let kernel = &executor.kernel;
        let mut state = self.state.lock();
        if state.work.is_none() || state.requests == Requests::CANCEL {
            return false;
        }
        if self.proxy.lives_on(executor) {
            drop(state);
            if let Some(fiber) = self.proxy.resolve(kernel) {
                kernel.wake(fiber);
            }
        } else {
            let work = state.work.take().expect("it was there just now");
            self.is_on_offer.store(false, Relaxed);
            let shared = self.clone();
            let send_result = move |result, _| shared.send_result(result);
            let options = SpawnOptions::new(Builder::new().priority(self.priority)).at(self.site);
            let stolen = kernel.spawn_with_callback(async move { work().await }, send_result, options, None);
            kernel.apply_requests(stolen, state.requests);
            state.stolen = Some(kernel.handle(stolen));
            drop(state);
        }
        executor.announce_spawn();
        true
    }
}

impl<W: Send + 'static, T: Send + 'static> SharedWork<W, T> {
    /// Tells the proxy that the stolen work has ended. Its executor is still there, as a core waits for all its fibers.
    fn send_result(self: Arc<Self>, result: Result<T, JoinError>) {
        let failure = match result {
            Ok(output) => {
                self.state.lock().output = Some(output);
                None
            }
            Err(error) => Some(error),
        };
        let executor = self.proxy.executor.clone();
        let priority = self.priority;
        let tell_proxy = move |Handle { kernel, .. }: &Handle| {
            let Some(fiber) = self.proxy.resolve(kernel) else { return };
            self.state.lock().stolen = None;
            fiber.note_hand_over();
            match failure {
                Some(JoinError::Cancelled) => kernel.cancel(fiber),
                Some(error) => kernel.fail(fiber, error),
                None => {}
            }
            kernel.reclaim_fork(fiber);
        };
        executor.post(priority, Box::new(tell_proxy));
    }
}
