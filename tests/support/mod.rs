//! What the test suites share: an executor on a manual clock, and ways to see what fibers did.
#![allow(dead_code, unused_imports, unused_macros, reason = "each suite uses a part of it")]

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fiberize::{
    Builder, Clock, Executor, ExecutorBuilder, Instant, JoinError, JoinHandle, ManualClock, Priority, Status,
    checkpoint,
};

#[cfg(not(target_family = "wasm"))]
pub use core::prelude::v1::test;
// On wasm, a plain `#[test]` is silently left out.
#[cfg(target_family = "wasm")]
pub use wasm_bindgen_test::wasm_bindgen_test as test;

pub const MILLION: usize = 1_000_000;

/// Whether the slowest tests have their full size, which takes minutes in a debug build or under a sanitizer.
pub fn is_full_size() -> bool {
    std::env::var_os("FULL_SIZE").is_some()
}

pub fn many() -> usize {
    if is_full_size() { MILLION } else { MILLION / 10 }
}

pub const fn us(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// An executor on a manual clock, whose hooks keep a record.
pub struct Rig {
    pub executor: Executor,
    pub clock: ManualClock,
    /// What `on_failure` was given.
    pub failures: Log,
    /// How often `on_wake` was called.
    pub wakes: Tally,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|builder, _| builder)
    }

    pub fn with(adjust: impl FnOnce(ExecutorBuilder, &ManualClock) -> ExecutorBuilder) -> Self {
        let (clock, failures, wakes) = (ManualClock::new(), Log::default(), Tally::default());
        let (log, tally) = (failures.clone(), wakes.clone());
        let builder = Executor::builder()
            .clock(clock.clone())
            .on_wake(move || tally.add())
            .on_failure(move |fiber, error| log.push(format!("{}: {error}", fiber.name().unwrap_or("?"))));
        Self { executor: adjust(builder, &clock).build(), clock, failures, wakes }
    }

    /// As `new`, but the executor reads the clock as seldom as it would a real one that has no alarm.
    pub fn striding() -> Self {
        Self::with(|builder, clock| builder.clock(Striding(clock.clone())))
    }

    /// Runs until nothing can.
    #[track_caller]
    pub fn settle(&mut self) -> Status {
        let mut statuses = (0..100_000).map(|_| self.executor.run_for(ms(4)));
        statuses.find(|status| *status != Status::OutOfTime).expect("the fibers never came to rest")
    }

    /// Runs until nothing can, moving the clock to each timer as it becomes the next thing to happen.
    #[track_caller]
    pub fn play_out(&mut self) -> Status {
        loop {
            match self.settle() {
                Status::Waiting { next_timer: Some(due) } => self.clock.advance(due - self.clock.now()),
                at_rest => return at_rest,
            }
        }
    }

    #[track_caller]
    pub fn outcome<T: 'static>(&mut self, fiber: impl Future<Output = T> + 'static) -> Result<T, JoinError> {
        let mut handle = self.executor.spawn(fiber);
        self.play_out();
        handle.try_join().expect("the fiber is stuck")
    }

    #[track_caller]
    pub fn finish<T: 'static>(&mut self, fiber: impl Future<Output = T> + 'static) -> T {
        self.outcome(fiber).unwrap()
    }

    /// Runs one slice, and gives its status and how long it took.
    pub fn timed(&mut self, budget: Duration) -> (Status, Duration) {
        let began = self.clock.now();
        (self.executor.run_for(budget), self.clock.now() - began)
    }

    /// Runs until nothing can, and gives the longest time by which a slice passed its budget.
    pub fn worst_overshoot(&mut self, budget: Duration) -> Duration {
        let mut worst = Duration::ZERO;
        loop {
            let (status, took) = self.timed(budget);
            worst = worst.max(took.saturating_sub(budget));
            if status != Status::OutOfTime {
                return worst;
            }
        }
    }

    /// How many slices of one step it takes until `done` holds.
    #[track_caller]
    pub fn steps_until(&mut self, done: impl Fn() -> bool) -> usize {
        for steps in 0..100_000 {
            if done() {
                return steps;
            }
            self.executor.step();
        }
        panic!("it never came to hold")
    }

    /// A value whose destructor takes `cost`.
    pub fn slow_to_drop(&self, cost: Duration) -> OnDrop<impl FnOnce() + Send + use<>> {
        let clock = self.clock.clone();
        on_drop(move || clock.advance(cost))
    }

    /// A waker that takes `cost` to wake, and counts its wakes.
    pub fn slow_waker(&self, cost: Duration, wakes: &Tally) -> Waker {
        let (clock, wakes) = (self.clock.clone(), wakes.clone());
        waker_fn(move || {
            clock.advance(cost);
            wakes.add();
        })
    }

    /// A fiber that never ends, whose steps each take `cost` and are counted.
    pub fn busy(&self, cost: Duration, steps: &Tally) -> impl Future<Output = ()> + use<> {
        let (clock, steps) = (self.clock.clone(), steps.clone());
        async move {
            loop {
                clock.advance(cost);
                steps.add();
                checkpoint().await;
            }
        }
    }
}

impl Deref for Rig {
    type Target = Executor;

    fn deref(&self) -> &Executor {
        &self.executor
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Executor {
        &mut self.executor
    }
}

struct Striding(ManualClock);

impl Clock for Striding {
    fn now(&self) -> Instant {
        self.0.now()
    }
}

/// Runs a fiber to its end, and checks that no failure went astray.
#[track_caller]
pub fn finish<T: 'static>(fiber: impl Future<Output = T> + 'static) -> T {
    let mut rig = Rig::new();
    let output = rig.finish(fiber);
    assert_eq!(rig.failures.take(), "");
    output
}

pub fn at(priority: Priority) -> Builder {
    Builder::new().priority(priority)
}

pub const IDLE: Status = Status::Waiting { next_timer: None };

/// Events, in order.
#[derive(Clone, Default)]
pub struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub fn push(&self, event: impl Display) {
        self.0.borrow_mut().push(event.to_string());
    }

    /// The events since the last call, between commas.
    pub fn take(&self) -> String {
        self.0.take().join(", ")
    }

    /// A value that logs `event` when it is dropped.
    pub fn guard<E: Display>(&self, event: E) -> OnDrop<impl FnOnce() + use<E>> {
        let log = self.clone();
        on_drop(move || log.push(event))
    }
}

/// A shared count. As a waker, it counts its wakes.
#[derive(Clone, Default)]
pub struct Tally(Arc<AtomicUsize>);

impl Tally {
    pub fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub fn take(&self) -> usize {
        self.0.swap(0, SeqCst)
    }

    /// A value that counts when it is dropped.
    pub fn guard(&self) -> OnDrop<impl FnOnce() + use<>> {
        let tally = self.clone();
        on_drop(move || tally.add())
    }

    pub fn waker(&self) -> Waker {
        let tally = self.clone();
        waker_fn(move || tally.add())
    }

    /// Counts the polls of `future`.
    pub fn polls_of<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let (tally, mut future) = (self.clone(), Box::pin(future));
        poll_fn(move |cx| {
            tally.add();
            future.as_mut().poll(cx)
        })
    }
}

pub fn waker_fn(wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calls<F>(F);

    impl<F: Fn()> Wake for Calls<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    Arc::new(Calls(wake)).into()
}

pub struct OnDrop<F: FnOnce()>(Option<F>);

pub fn on_drop<F: FnOnce()>(action: F) -> OnDrop<F> {
    OnDrop(Some(action))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Passes a value from one fiber to another, or to the test.
pub struct Shelf<T>(Rc<Cell<Option<T>>>);

impl<T> Shelf<T> {
    pub fn new() -> Self {
        Self(Rc::default())
    }

    pub fn put(&self, value: T) {
        self.0.set(Some(value));
    }

    #[track_caller]
    pub fn take(&self) -> T {
        self.0.take().expect("the shelf is empty")
    }
}

impl<T> Clone for Shelf<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// An `async move` block that is given clones of the named variables.
macro_rules! with {
    ($($name:ident),* => $($body:tt)*) => {{
        $(let $name = $name.clone();)*
        async move { $($body)* }
    }};
}
pub(crate) use with;

pub async fn after<T>(wait: impl Future, value: T) -> T {
    wait.await;
    value
}

/// Never ends, and keeps `value` until it is dropped.
pub async fn hold<T>(value: T) {
    let _held = value;
    std::future::pending().await
}

/// Polls once, with the waker of whoever awaits this.
pub async fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    poll_fn(|cx| Poll::Ready(Pin::new(&mut *future).poll(cx))).await
}

pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

pub async fn own_waker() -> Waker {
    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
}

/// Runs a future outside any fiber, as another crate's executor would. It must never wait for anything else.
#[track_caller]
pub fn outside<F: Future>(future: F) -> F::Output {
    let (mut future, wakes) = (pin!(future), Tally::default());
    loop {
        if let Poll::Ready(output) = poll_with(&mut future, &wakes.waker()) {
            return output;
        }
        assert!(wakes.take() > 0, "the future is stuck");
    }
}

#[track_caller]
pub fn result<T>(handle: &mut JoinHandle<T>) -> T {
    handle.try_join().expect("the fiber has not finished").unwrap()
}

pub fn was_cancelled<T>(handle: &mut JoinHandle<T>) -> bool {
    matches!(handle.try_join(), Some(Err(JoinError::Cancelled)))
}

/// The message of the panic that a fiber ended with.
#[track_caller]
pub fn panic_in<T>(outcome: Result<T, JoinError>) -> String {
    match outcome {
        Err(JoinError::Panicked(panic)) => panic.message().to_owned(),
        Err(other) => panic!("expected a panic, but {other}"),
        Ok(_) => panic!("expected a panic, but the fiber returned"),
    }
}

/// The message with which `code` panics.
#[track_caller]
pub fn panic_of<T>(code: impl FnOnce() -> T) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(code)) else { panic!("expected a panic") };
    payload.downcast::<String>().map_or_else(|text| text.downcast::<&str>().unwrap().to_string(), |text| *text)
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} should mention each of {parts:?}");
}

/// Runs a test on a thread with 256 KiB of stack.
pub fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

pub fn on_another_thread<T: Send>(code: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(code).join().unwrap())
}

/// Runs `bottom` under `depth` nested calls of `run`.
pub async fn under<F: Future + 'static>(depth: usize, bottom: F) -> F::Output {
    if depth == 0 { bottom.await } else { fiberize::run(under(depth - 1, bottom)).await }
}

/// Deep enough for several segments in any build.
pub const DEEP: usize = 3_000;

pub async fn fib(n: u64) -> u64 {
    if n < 2 { n } else { fiberize::run(fib(n - 1)).await + fiberize::run(fib(n - 2)).await }
}
