//! A child whose work another executor may steal, until it starts.
//!
//! The child is always a fiber in its parent's tree, and stays out of the run queue while its work is on offer. If its
//! own executor gets to the work first, it runs it. Otherwise the child is a proxy for a root fiber on the other
//! executor: it forwards cancels and pauses, and finishes when that fiber has. The work's lock decides every race.

use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::error::JoinError;
use super::sched::{
    Body, BoxedBody, Coroutine, ExitInfo, Fiber, Fork, Handle, RemoteFiber, Requests, SpawnOptions, WithCallback,
    context,
};
use super::send_handle::{SendHandle, Sender};
use super::spawn::Builder;
use super::state::{Flags, Kind};
use super::types::Priority;
use crate::platform::Lock;
use crate::util::boxing_if_large;

/// What a fork's proxy shares with the queue of offers, and with a thief.
struct SharedWork<F, T> {
    state: Lock<WorkState<F, T>>,
    is_on_offer: AtomicBool,
    priority: Priority,
    site: &'static Location<'static>,
}

struct WorkState<F, T> {
    /// Present until some executor starts it.
    work: Option<F>,
    proxy: Option<RemoteFiber>,
    /// What the proxy's flags ask of whoever has the work.
    requests: Requests,
    /// The root fiber on another executor that is doing the work.
    stolen: Option<Fiber>,
    /// That fiber's output, until the proxy takes it.
    output: Option<T>,
}

impl Handle {
    /// Starts a child of the running fiber, whose work other executors may steal.
    #[inline]
    pub fn fork<T: Send + 'static>(
        site: &'static Location<'static>,
        work: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> SendHandle<T> {
        let (kernel, parent) =
            context::require_fiber("`fork` was awaited", "call `Cores::spawn`, which needs no fiber");
        let mut options = SpawnOptions { custom: None, site };
        let Some(queue) = kernel.host.forks.get().filter(|_| !parent.is(Flags::ANY_PAUSE | Flags::ENDING)) else {
            return SendHandle::start_here(|sender| {
                let child = kernel.spawn_with_callback(
                    async move { work().await },
                    sender.into_callback(),
                    options,
                    Some(parent),
                );
                RemoteFiber::new(&kernel, child)
            });
        };
        let child = kernel.spawn(Kind::Stealable, None, &mut options, Some(parent));
        let proxy = RemoteFiber::new(&kernel, child);
        let state = WorkState {
            work: Some(work),
            proxy: Some(proxy.clone()),
            requests: Requests::RESUME,
            stolen: None,
            output: None,
        };
        let shared = Arc::new(SharedWork {
            state: Lock::new(state),
            is_on_offer: true.into(),
            priority: parent.priority(),
            site,
        });
        let handle = SendHandle::start_here(|sender| {
            child.put_body(Some(proxy_body(run_or_wait(shared.clone()), sender, shared.clone())));
            proxy
        });
        queue.offer(shared);
        handle
    }
}

fn proxy_body<F: Future<Output = T> + 'static, W: 'static, T: 'static>(
    future: F,
    sender: Sender<T>,
    shared: Arc<SharedWork<W, T>>,
) -> BoxedBody {
    boxing_if_large!(future: F => {
        let body = WithCallback::new(future, sender.into_callback());
        BoxedBody::new(ForkProxy { body, shared })
    })
}

/// Does the work if it is still there, and otherwise waits for the thief's output.
async fn run_or_wait<F: AsyncFnOnce() -> T, T>(shared: Arc<SharedWork<F, T>>) -> T {
    // This needs no waker, since the news of the other fiber's end wakes this one by name.
    let taken = poll_fn(|_| {
        let is_stealable = context::running().is_some_and(|fiber| fiber.is(Flags::STEALABLE));
        let mut state = shared.state.lock();
        match state.work.take() {
            Some(work) => Poll::Ready(Ok(work)),
            None => state.output.take_if(|_| !is_stealable).map_or(Poll::Pending, |output| Poll::Ready(Err(output))),
        }
    });
    let work = match taken.await {
        Ok(work) => work,
        Err(output) => return output,
    };
    shared.is_on_offer.store(false, Relaxed);
    context::with_running(|kernel, fiber| {
        fiber.state.end_stealing();
        if let Some(queue) = kernel.host.forks.get() {
            queue.pop_if_taken();
        }
    });
    work().await
}

impl<F: AsyncFnOnce() -> T + Send + 'static, T: Send + 'static> Fork for SharedWork<F, T> {
    fn is_on_offer(&self) -> bool {
        self.is_on_offer.load(Relaxed)
    }

    fn is_runnable(&self, executor: &Handle) -> Option<bool> {
        Some(self.state.lock().proxy.as_ref()?.resolve(&executor.kernel)?.is(Flags::SCHEDULED))
    }

    fn start(self: Arc<Self>, executor: &Handle) -> bool {
        let kernel = &executor.kernel;
        let mut state = self.state.lock();
        let is_on_offer = state.work.is_some() && state.requests != Requests::CANCEL;
        let Some(proxy) = state.proxy.clone().filter(|_| is_on_offer) else { return false };
        if proxy.lives_on(executor) {
            drop(state);
            if let Some(fiber) = proxy.resolve(kernel) {
                kernel.wake(fiber);
            }
        } else {
            let work = state.work.take().expect("it was there just now");
            self.is_on_offer.store(false, Relaxed);
            let shared = self.clone();
            let send_result = move |result, _| shared.send_result(proxy, result);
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

impl<F: Send + 'static, T: Send + 'static> SharedWork<F, T> {
    /// Tells the proxy that the stolen work has ended. Its executor is still there, as a core waits for all its fibers.
    fn send_result(self: Arc<Self>, proxy: RemoteFiber, result: Result<T, JoinError>) {
        let failure = match result {
            Ok(output) => {
                self.state.lock().output = Some(output);
                None
            }
            Err(error) => Some(error),
        };
        let executor = proxy.executor.clone();
        let priority = self.priority;
        let tell_proxy = move |Handle { kernel, .. }: &Handle| {
            let Some(fiber) = proxy.resolve(kernel) else { return };
            self.state.lock().stolen = None;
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

pin_project! {
    /// The body of a fork's fiber on its parent's executor.
    struct ForkProxy<B, F, T> {
        #[pin]
        body: B,
        shared: Arc<SharedWork<F, T>>,
    }
}

impl<B: Body, F, T> Coroutine for ForkProxy<B, F, T> {
    #[inline]
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.project().body.resume(cx)
    }

    fn clear(self: Pin<&mut Self>) {
        let this = self.project();
        let mut state = this.shared.state.lock();
        let leftovers = (state.work.take(), state.output.take());
        drop(state);
        // At most one of the two holds anything of the user's, so a panic of either leaves nothing behind.
        this.body.clear();
        drop(leftovers);
    }

    fn needs_drop(&self) -> bool {
        self.body.needs_drop()
    }
}

impl<B: Body, F, T> Body for ForkProxy<B, F, T> {
    type Output = ();

    fn forward(self: Pin<&mut Self>, requests: Requests) -> Option<Fiber> {
        let mut state = self.shared.state.lock();
        state.requests = requests;
        self.shared.is_on_offer.fetch_and(requests != Requests::CANCEL, Relaxed);
        state.stolen.clone()
    }

    fn deliver(self: Pin<&mut Self>, result: Result<(), JoinError>, exit_info: ExitInfo) {
        self.project().body.deliver(result, exit_info);
    }
}
