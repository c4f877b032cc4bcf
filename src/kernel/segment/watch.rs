//! Watching one poll of a future, for a `timeout` that must know why it is pending and may have to drop it.
//!
//! Dropping a future is one call, which no deadline can interrupt. So the watcher learns which segments the future
//! owns, and drops those first, piece by piece. It owns the ones under a `Run` that lies inside its own bytes. A `Run`
//! that it reaches through a pointer may be borrowed, and so is left alone.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::{Driving, Key, Mark, Segments};
use crate::kernel::budget::admission;
use crate::kernel::context;
use crate::platform::per_thread;

/// What the innermost watcher on this thread has seen so far.
pub(super) struct Watch {
    /// The addresses of the watched future. It is empty if nothing is watched.
    bytes: Range<usize>,
    /// Where the outermost `run` is, while `Driving::base` reads `Mark::WATCHED`.
    base: Mark,
    /// A `Run` that the future owns is being polled, or a watcher inside one.
    is_in_owned_call: bool,
    has_busy_segments: bool,
    owned: DeepCalls,
}

impl Watch {
    pub(super) const NONE: Self = Self {
        bytes: 0..0,
        base: Mark::NOWHERE,
        is_in_owned_call: false,
        has_busy_segments: false,
        owned: DeepCalls(Vec::new()),
    };

    /// Changes places with the thread's watch.
    #[inline]
    pub(super) fn swap_with_current(&mut self) {
        with_watch(|current| mem::swap(current, self));
    }
}

per_thread! {
    /// It owns nothing again before the thread exits.
    static WATCH: ManuallyDrop<RefCell<Watch>> = ManuallyDrop::new(RefCell::new(Watch::NONE));
}

#[inline]
fn with_watch<T>(use_it: impl FnOnce(&mut Watch) -> T) -> T {
    WATCH.with(|watch| use_it(&mut watch.borrow_mut()))
}

pub(super) fn is_watching() -> bool {
    with_watch(|watch| !watch.bytes.is_empty())
}

/// Notes that a call waits for a segment which may be able to run.
pub(super) fn note_busy_segments() {
    with_watch(|watch| watch.has_busy_segments = true);
}

/// Notes that the call being polled waits for the segment `top`.
pub(super) fn note_segment(segments: &Rc<Segments<'static>>, top: Key) {
    with_watch(|watch| {
        // A generator drives segments of its own, and may be borrowed.
        if watch.is_in_owned_call && watch.base == Driving::base() {
            watch.owned.0.push(Subtree::new(segments, top));
        }
    });
}

/// What came of a watched poll.
pub(crate) enum Polled<T> {
    Ready(T),
    /// It waits for something else.
    Waiting,
    /// It had to yield after so many steps, because the turn was over.
    Preempted {
        steps: u64,
    },
    /// It waits for a deep call that may be able to run, and that is polled from further out.
    Delegated,
}

/// Polls `future`, and puts the deep calls that it then owns into `owned`.
#[inline]
pub(crate) fn poll_watched<F: Future>(
    future: Pin<&mut F>,
    cx: &mut Context<'_>,
    owned: &mut DeepCalls,
) -> Polled<F::Output> {
    /// Holds the outer watch meanwhile, and this one afterwards.
    struct Watching<'a>(&'a mut Watch, Mark);

    impl Drop for Watching<'_> {
        #[inline]
        fn drop(&mut self) {
            self.0.swap_with_current();
            Driving::replace_base(self.1);
        }
    }

    let counts = || context::active().map_or((0, 0), |kernel| (kernel.budget.refusals(), kernel.budget.progress()));
    let (refusals, progress) = counts();
    let start = std::ptr::from_ref::<F>(&future).addr();
    let outer_base = Driving::replace_base(Mark::WATCHED);
    let base = if outer_base == Mark::WATCHED { with_watch(|outer| outer.base) } else { outer_base };
    let mut watch = Watch { bytes: start..start + size_of::<F>().max(1), base, ..Watch::NONE };
    watch.swap_with_current();
    let watching = Watching(&mut watch, outer_base);
    let polled = future.poll(cx);
    drop(watching);

    if let Poll::Ready(output) = polled {
        return Polled::Ready(output);
    }
    if watch.has_busy_segments || !watch.owned.0.is_empty() {
        with_watch(|outer| outer.learn_from(&watch));
    }
    *owned = watch.owned;
    match counts() {
        (later, progress_now) if later != refusals => {
            Polled::Preempted { steps: progress_now.saturating_sub(progress) }
        }
        _ if watch.has_busy_segments => Polled::Delegated,
        _ => Polled::Waiting,
    }
}

impl Watch {
    #[cold]
    fn learn_from(&mut self, inner: &Self) {
        self.has_busy_segments |= inner.has_busy_segments;
        if self.is_in_owned_call || self.bytes.contains(&inner.bytes.start) {
            self.owned.0.extend(inner.owned.0.iter().map(|subtree| Subtree::new(&subtree.segments, subtree.top)));
        }
    }
}

/// The poll of a `Run` that a watched future has reached with no other `Run` in between.
pub(crate) struct WatchedCall {
    is_owned: bool,
}

impl WatchedCall {
    /// Lets the `Run` at `address` see the outermost call again, until this is dropped.
    pub(crate) fn begin(address: usize) -> Self {
        with_watch(|watch| {
            Driving::replace_base(watch.base);
            watch.is_in_owned_call = watch.bytes.contains(&address);
            Self { is_owned: watch.is_in_owned_call }
        })
    }

    /// Notes that the `Run` is the outermost call, and drives `segments`.
    pub(crate) fn note_driver(&self, segments: &Rc<Segments<'static>>) {
        if self.is_owned {
            with_watch(|watch| watch.owned.0.push(Subtree::new(segments, segments.root)));
        }
    }
}

impl Drop for WatchedCall {
    fn drop(&mut self) {
        with_watch(|watch| watch.is_in_owned_call = false);
        Driving::replace_base(Mark::WATCHED);
    }
}

/// The segments that a future owns.
#[derive(Default)]
pub(crate) struct DeepCalls(Vec<Subtree>);

impl DeepCalls {
    /// Drops them, innermost first, for as long as the turn lasts. The future must not be polled again.
    pub(crate) fn poll_drop(&mut self, waker: &Waker) -> Poll<()> {
        for subtree in &mut self.0 {
            subtree.doom();
        }
        while let Some(subtree) = self.0.last() {
            if !subtree.segments.drop_innermost_under(subtree.top, &subtree.cursor) {
                self.0.pop();
            } else if !admission::spend_by_the_clock() {
                waker.wake_by_ref();
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }
}

/// A segment and all under it.
struct Subtree {
    segments: Rc<Segments<'static>>,
    top: Key,
    /// How far its dropping has got.
    cursor: Cell<Option<Key>>,
    is_doomed: bool,
}

impl Subtree {
    fn new(segments: &Rc<Segments<'static>>, top: Key) -> Self {
        Self { segments: segments.clone(), top, cursor: Cell::new(None), is_doomed: false }
    }

    /// Keeps the driver from polling these segments, whose callees are about to go.
    fn doom(&mut self) {
        if !mem::replace(&mut self.is_doomed, true) {
            self.segments.doomed.borrow_mut().insert(self.top.serial);
        }
    }
}

impl Drop for Subtree {
    fn drop(&mut self) {
        if self.is_doomed {
            self.segments.doomed.borrow_mut().remove(&self.top.serial);
        }
    }
}
