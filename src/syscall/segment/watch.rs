//! Watching one poll of a future, for a `timeout` that must know why it is pending and may have to drop it.
//!
//! Dropping a future is one call, which no deadline can interrupt. So the watcher learns which segments the future
//! owns, and drops those first, piece by piece. It owns the ones under a `Run` that lies inside its own bytes. A `Run`
//! that it reaches through a pointer may be borrowed, and so is left alone.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use super::{Key, Segments};
use crate::kernel::ext::Coop;
use crate::kernel::{Driving, StackAddr, Watch};
use crate::platform::per_thread;
use crate::syscall::call::Chain;

struct Watches {
    /// The `Run` being polled, if a watched future owns it.
    owned_call: Cell<Option<OwnedCall>>,
    /// What the watches in progress have seen, the innermost one's last. It is empty again before the thread exits.
    seen: ManuallyDrop<RefCell<Vec<Seen>>>,
}

/// A `Run` that lies in a watched future.
#[derive(Clone, Copy)]
struct OwnedCall {
    /// The address of that future.
    owner: usize,
    address: usize,
    /// Whether it had been polled before the poll in which it was seen.
    had_begun: bool,
}

enum Seen {
    /// A call waits for a segment which may be able to run.
    BusySegment,
    Owned(Subtree),
    /// The frames of a `#[fiber]` call, which any of the watched futures may turn out to own.
    Chain(Weak<Chain>),
}

per_thread! {
    static WATCHES: Watches = Watches {
        owned_call: Cell::new(None),
        seen: ManuallyDrop::new(RefCell::new(Vec::new())),
    };
}

fn note(seen: Seen) {
    WATCHES.with(|watches| watches.seen.borrow_mut().push(seen));
}

/// The `Run` being polled, if the future of `watch` owns it.
fn call_owned_by(watch: Watch) -> Option<OwnedCall> {
    WATCHES.with(|watches| watches.owned_call.get()).filter(|owned| owned.owner == watch.start)
}

/// Tells the watcher, if there is one, that a call waits for a segment which `may_run`.
pub(super) fn note_wait_for_segment(may_run: impl FnOnce() -> bool) {
    if Watch::innermost().size > 0 && may_run() {
        note(Seen::BusySegment);
    }
}

/// Tells the watcher, if it owns the call being polled, that the call waits for the segment `top`.
pub(super) fn note_segment(segments: &Rc<Segments<'static>>, top: Key) {
    let watch = Watch::innermost();
    // A generator drives segments of its own, and may be borrowed.
    if let Some(call) = call_owned_by(watch)
        && watch.base == Driving::base()
    {
        note(Seen::Owned(Subtree::new(segments, top, call)));
    }
}

/// Tells the watcher, if there is one, of a `#[fiber]` call that has suspended.
pub(in crate::syscall) fn note_chain(chain: &Arc<Chain>) {
    if Watch::innermost().size > 0 {
        note(Seen::Chain(Arc::downgrade(chain)));
    }
}

/// What came of a watched poll.
pub(crate) enum Polled<T> {
    Ready(T),
    /// The future waits for something else.
    Waiting,
    /// The future had to yield after so many steps, because the turn was over.
    Preempted {
        steps: u64,
    },
    /// The future waits for a deep call that may be able to run, and that is polled from further out.
    Delegated,
}

/// Ends a watch, also if the poll unwinds.
struct Watching {
    outer: Watch,
    outer_base: StackAddr,
    /// How much the outer watches had seen.
    seen_before: usize,
}

impl Watching {
    #[inline]
    fn has_seen_anything(&self) -> bool {
        WATCHES.with(|watches| watches.seen.borrow().len()) > self.seen_before
    }

    #[cold]
    fn take_seen(&self) -> Vec<Seen> {
        WATCHES.with(|watches| {
            let mut seen = watches.seen.borrow_mut();
            if self.seen_before == 0 { mem::take(&mut *seen) } else { seen.split_off(self.seen_before) }
        })
    }
}

impl Drop for Watching {
    #[inline]
    fn drop(&mut self) {
        self.outer.make_innermost();
        Driving::replace_base(self.outer_base);
        if self.has_seen_anything() {
            self.take_seen();
        }
    }
}

/// Ends the watch of the future at `start`, and shares what it has seen with the outer one. Returns whether that
/// includes a busy segment.
#[cold]
fn end_watch(watching: Watching, start: usize, calls: &mut DeepCalls) -> bool {
    let seen = watching.take_seen();
    let outer = watching.outer;
    drop(watching);
    let owned = &mut **calls.0.get_or_insert_default();
    let owned_before = mem::take(owned);
    let mut has_busy_segments = false;
    for seen in seen {
        match seen {
            Seen::BusySegment => has_busy_segments = true,
            Seen::Owned(subtree) => owned.subtrees.push(subtree),
            Seen::Chain(chain) => {
                if let Some(chain) = chain.upgrade() {
                    note_chain(&chain);
                }
                owned.chains.push(chain);
            }
        }
    }
    owned.keep_hidden(owned_before);
    for subtree in &owned.subtrees {
        if let Some(call) = call_owned_by(outer).or(outer.contains(start).then_some(subtree.call)) {
            note(Seen::Owned(Subtree::new(&subtree.segments, subtree.top, call)));
        }
    }
    calls.0.take_if(|owned| owned.subtrees.is_empty() && owned.chains.is_empty());
    note_wait_for_segment(|| has_busy_segments);
    has_busy_segments
}

/// The poll of a `Run` that a watched future has reached with no other `Run` in between.
pub(crate) struct WatchedCall {
    outer: Option<OwnedCall>,
}

impl WatchedCall {
    /// Lets the `Run` at `address` see the outermost call again, until this is dropped.
    pub(crate) fn begin(address: usize, had_begun: bool) -> Self {
        let watch = Watch::innermost();
        Driving::replace_base(watch.base);
        let owned = watch.contains(address).then_some(OwnedCall { owner: watch.start, address, had_begun });
        Self { outer: WATCHES.with(|watches| watches.owned_call.replace(owned)) }
    }

    /// Notes that the `Run` is the outermost call, and drives `segments`.
    pub(crate) fn note_driver(&self, segments: &Rc<Segments<'static>>) {
        if let Some(call) = call_owned_by(Watch::innermost()) {
            note(Seen::Owned(Subtree::new(segments, segments.root, call)));
        }
    }
}

impl Drop for WatchedCall {
    fn drop(&mut self) {
        WATCHES.with(|watches| watches.owned_call.set(self.outer));
        Driving::replace_base(StackAddr::WATCHED);
    }
}

/// The deep calls that a future owns. Most own none, and then this is one word with nothing to drop.
#[derive(Default)]
pub(crate) struct DeepCalls(Option<Box<Owned>>);

#[derive(Default)]
struct Owned {
    subtrees: Vec<Subtree>,
    /// The `#[fiber]` calls that the future has polled, whether it owns them or not.
    chains: Vec<Weak<Chain>>,
}

impl DeepCalls {
    /// Polls `future`. If that is pending, these become the deep calls that the future then owns.
    #[inline]
    pub(crate) fn poll_watched<F: Future>(&mut self, future: Pin<&mut F>, cx: &mut Context<'_>) -> Polled<F::Output> {
        let before = Coop::counts();
        let start = std::ptr::from_ref::<F>(&future).addr();
        let outer_base = Driving::replace_base(StackAddr::WATCHED);
        let base = if outer_base == StackAddr::WATCHED { Watch::innermost().base } else { outer_base };
        let outer = Watch { start, size: size_of::<F>().max(1), base }.make_innermost();
        let watching = Watching { outer, outer_base, seen_before: WATCHES.with(|watches| watches.seen.borrow().len()) };

        if let Poll::Ready(output) = future.poll(cx) {
            return Polled::Ready(output);
        }
        let has_news = watching.has_seen_anything() || self.0.is_some();
        let has_busy_segments = has_news && end_watch(watching, start, self);
        let after = Coop::counts();
        if after.refusals != before.refusals {
            Polled::Preempted { steps: after.progress.saturating_sub(before.progress) }
        } else if has_busy_segments {
            Polled::Delegated
        } else {
            Polled::Waiting
        }
    }

    /// Drops those of `future`, innermost first, for as long as the turn lasts. It must not be polled again.
    pub(crate) fn poll_drop<F>(&mut self, future: Pin<&mut F>, waker: &Waker) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |owned| owned.poll_drop(future, waker))
    }
}

impl Owned {
    /// Keeps those of the `earlier` poll that may be out of sight: a call that becomes a segment when it is resumed
    /// takes along the ones that it was waiting for. They go last, and so are dropped first.
    fn keep_hidden(&mut self, earlier: Self) {
        let resumed: BTreeSet<_> =
            self.subtrees.iter().filter(|seen| seen.call.had_begun).map(|seen| seen.call.address).collect();
        let seen: BTreeSet<_> = self.subtrees.iter().map(Subtree::id).collect();
        let is_hidden =
            |old: &Subtree| resumed.contains(&old.call.address) && !seen.contains(&old.id()) && old.exists();
        self.subtrees.extend(earlier.subtrees.into_iter().filter(is_hidden));
    }

    #[expect(unsafe_code)]
    fn poll_drop<F>(&mut self, future: Pin<&mut F>, waker: &Waker) -> Poll<()> {
        for subtree in &mut self.subtrees {
            subtree.stop_polling();
        }
        while let Some(subtree) = self.subtrees.last() {
            if !subtree.segments.drop_innermost_under(subtree.top, &subtree.cursor) {
                self.subtrees.pop();
            } else if !Coop::spend_by_the_clock() {
                waker.wake_by_ref();
                return Poll::Pending;
            }
        }
        let start = std::ptr::from_ref::<F>(&future).addr();
        while let Some(chain) = self.chains.last() {
            let owned = chain.upgrade().filter(|chain| chain.is_called_from(&(start..start + size_of::<F>())));
            // SAFETY: the call lies in `future`, which this has pinned and to itself. That is rule OWNER of `call`.
            if !owned.is_some_and(|chain| unsafe { chain.drop_innermost() }) {
                self.chains.pop();
            } else if !Coop::spend_by_the_clock() {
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
    /// The `Run` through which the watched future owns it.
    call: OwnedCall,
    /// How far its dropping has got.
    cursor: Cell<Option<Key>>,
    is_stopped: bool,
}

impl Subtree {
    fn new(segments: &Rc<Segments<'static>>, top: Key, call: OwnedCall) -> Self {
        Self { segments: segments.clone(), top, call, cursor: Cell::new(None), is_stopped: false }
    }

    fn id(&self) -> (usize, u64) {
        (Rc::as_ptr(&self.segments).addr(), self.top.serial)
    }

    fn exists(&self) -> bool {
        self.segments.tree.borrow().find(self.top).is_some()
    }

    /// Keeps the driver from polling these segments, whose callees are about to go.
    fn stop_polling(&mut self) {
        if !mem::replace(&mut self.is_stopped, true) {
            self.segments.being_dropped.borrow_mut().insert(self.top.serial);
        }
    }
}

impl Drop for Subtree {
    fn drop(&mut self) {
        if self.is_stopped {
            self.segments.being_dropped.borrow_mut().remove(&self.top.serial);
        }
    }
}
