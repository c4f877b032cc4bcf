//! User code that panics on demand: every kind that the library calls.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};
use std::time::Duration;

use fiberize::{Clock, Instant, ManualClock};

/// Which calls of user code panic, counting from zero.
#[derive(Debug, Clone, Copy)]
pub enum Plan {
    None,
    Only(usize),
    From(usize),
}

thread_local! {
    static PLAN: Cell<Plan> = const { Cell::new(Plan::None) };
    static CALLS: Cell<usize> = const { Cell::new(0) };
    /// How many `Bomb`s and wakers exist.
    static ALIVE: Cell<isize> = const { Cell::new(0) };
}

/// The payload of each planned panic.
pub struct Planned;

/// Follows `plan` from now on, and returns how many calls there have been under the last.
pub fn follow(plan: Plan) -> usize {
    PLAN.set(plan);
    CALLS.replace(0)
}

pub fn alive() -> isize {
    ALIVE.get()
}

/// Counts a call of user code, which panics if the plan says so. No hook runs, so nothing is printed.
pub fn call() {
    let number = CALLS.replace(CALLS.get() + 1);
    match PLAN.get() {
        Plan::Only(chosen) if number == chosen => resume_unwind(Box::new(Planned)),
        Plan::From(first) if number >= first => resume_unwind(Box::new(Planned)),
        _ => {}
    }
}

/// A value whose destructor is such a call.
pub struct Bomb {
    /// A local variable holds its fire while its own frame unwinds, since that abort would be no fault of the library's.
    is_local: bool,
}

impl Bomb {
    /// For a value that the library will own.
    pub fn new() -> Self {
        ALIVE.set(ALIVE.get() + 1);
        Self { is_local: false }
    }

    pub fn local() -> Self {
        let mut bomb = Self::new();
        bomb.is_local = true;
        bomb
    }

    /// Ends it with no call.
    pub fn defuse(self) {
        ALIVE.set(ALIVE.get() - 1);
        std::mem::forget(self);
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        ALIVE.set(ALIVE.get() - 1);
        if !(self.is_local && std::thread::panicking()) {
            call();
        }
    }
}

pub struct FaultyClock {
    pub time: ManualClock,
    /// It jumps to each timer, for a driver that would otherwise sleep for ever.
    pub jumps: bool,
    pub _bomb: Bomb,
}

impl Clock for FaultyClock {
    fn now(&self) -> Instant {
        call();
        self.time.now()
    }

    fn max_stride(&self) -> u32 {
        1
    }

    fn wait_for(&self, when: Instant, waker: &Waker) -> Option<Duration> {
        call();
        if self.jumps {
            self.time.advance(when.saturating_duration_since(self.time.now()));
        }
        self.time.wait_for(when, waker)
    }
}

/// Polls `future` with a waker whose clones, wakes and drops are such calls. A wake is passed on before it panics.
pub async fn with_faulty_waker<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    std::future::poll_fn(|cx| {
        let waker = Local(std::mem::ManuallyDrop::new(faulty(Arc::new(Inner(cx.waker().clone())))));
        future.as_mut().poll(&mut Context::from_waker(&waker.0))
    })
    .await
}

/// The waker that a faulty one passes its wakes on to. It may be faulty too, so it holds its fire as a local `Bomb` does.
struct Inner(Waker);

impl Drop for Inner {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let waker = std::mem::replace(&mut self.0, Waker::noop().clone());
            _ = std::panic::catch_unwind(|| drop(waker));
        }
    }
}

/// The waker that a poll is lent, whose own drop is no call of the library's.
struct Local(std::mem::ManuallyDrop<Waker>);

#[allow(unsafe_code)]
impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it came from `faulty`, and is not used again.
        drop(unsafe { take(self.0.data()) });
    }
}

/// # Safety
/// `data` is that of a waker from `faulty`, which is given up.
#[allow(unsafe_code)]
unsafe fn take(data: *const ()) -> Arc<Inner> {
    ALIVE.set(ALIVE.get() - 1);
    // SAFETY: the caller vouches for it.
    unsafe { Arc::from_raw(data.cast()) }
}

/// The `Wake` trait has no say in a clone, so this needs a table of its own.
#[allow(unsafe_code)]
fn faulty(inner: Arc<Inner>) -> Waker {
    // SAFETY: each function is given the data of a waker that was made here, and treats it as an `Arc<Inner>`.
    static TABLE: RawWakerVTable = unsafe {
        RawWakerVTable::new(
            |data| {
                call();
                ALIVE.set(ALIVE.get() + 1);
                Arc::increment_strong_count(data.cast::<Inner>());
                RawWaker::new(data, &TABLE)
            },
            |data| {
                take(data).0.wake_by_ref();
                call();
            },
            |data| {
                (*data.cast::<Inner>()).0.wake_by_ref();
                call();
            },
            |data| {
                drop(take(data));
                call();
            },
        )
    };
    ALIVE.set(ALIVE.get() + 1);
    // SAFETY: the table keeps the contract of a waker for an `Arc<Inner>`.
    unsafe { Waker::new(Arc::into_raw(inner).cast(), &TABLE) }
}
