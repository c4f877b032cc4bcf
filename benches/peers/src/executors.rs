//! The single-threaded executors behind one interface, each set up for its best speed.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

pub trait Peer {
    const NAME: &str;

    fn block_on<T>(main: impl AsyncFnOnce(&Self) -> T) -> T;

    fn spawn<F: Future<Output: Send> + Send + 'static>(&self, task: F) -> impl Future<Output: Joined<F::Output>>;
}

/// What a peer's handle gives. Unwrapping it here, not in another future, leaves the handle as small as it is.
pub trait Joined<T> {
    fn output(self) -> T;
}

impl<T> Joined<T> for T {
    fn output(self) -> T {
        self
    }
}

impl<T, E: std::fmt::Debug> Joined<T> for Result<T, E> {
    fn output(self) -> T {
        self.unwrap()
    }
}

/// The name of each executor, with a workload that is generic over them.
macro_rules! on_each {
    ($workload:ident) => {
        $crate::executors::on_each!($workload: Tokio, AsyncExecutor, Compio, Monoio)
    };
    ($workload:ident: $($peer:ident),*) => {
        [$(($crate::executors::$peer::NAME, $workload::<$crate::executors::$peer> as fn() -> _)),*]
    };
}
pub(crate) use on_each;

pub struct Tokio;

impl Peer for Tokio {
    const NAME: &str = "tokio";

    fn block_on<T>(main: impl AsyncFnOnce(&Self) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().event_interval(1024).build();
        runtime.unwrap().block_on(main(&Self))
    }

    fn spawn<F: Future<Output: Send> + Send + 'static>(&self, task: F) -> impl Future<Output: Joined<F::Output>> {
        tokio::spawn(task)
    }
}

pub struct AsyncExecutor(async_executor::LocalExecutor<'static>);

impl Peer for AsyncExecutor {
    const NAME: &str = "async-executor";

    fn block_on<T>(main: impl AsyncFnOnce(&Self) -> T) -> T {
        let this = Self(async_executor::LocalExecutor::new());
        futures_lite::future::block_on(this.0.run(main(&this)))
    }

    fn spawn<F: Future<Output: Send> + Send + 'static>(&self, task: F) -> impl Future<Output: Joined<F::Output>> {
        self.0.spawn(task)
    }
}

/// Without its I/O driver.
pub struct Compio(pub compio_executor::Executor);

impl Compio {
    pub fn new() -> Self {
        let config =
            compio_executor::ExecutorConfig { local_queue_size: 1024, max_interval: 1024, ..Default::default() };
        Self(compio_executor::Executor::with_config(config))
    }

    pub fn run<F: Future>(&self, main: F) -> F::Output {
        let mut main = pin!(main);
        loop {
            if let Poll::Ready(output) = main.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return output;
            }
            while self.0.tick() {}
        }
    }
}

impl Peer for Compio {
    const NAME: &str = "compio";

    fn block_on<T>(main: impl AsyncFnOnce(&Self) -> T) -> T {
        let this = Self::new();
        this.run(main(&this))
    }

    fn spawn<F: Future<Output: Send> + Send + 'static>(&self, task: F) -> impl Future<Output: Joined<F::Output>> {
        self.0.spawn(task)
    }
}

pub struct Monoio;

impl Peer for Monoio {
    const NAME: &str = "monoio";

    fn block_on<T>(main: impl AsyncFnOnce(&Self) -> T) -> T {
        monoio::RuntimeBuilder::<monoio::LegacyDriver>::new().build().unwrap().block_on(main(&Self))
    }

    fn spawn<F: Future<Output: Send> + Send + 'static>(&self, task: F) -> impl Future<Output: Joined<F::Output>> {
        monoio::spawn(task)
    }
}
