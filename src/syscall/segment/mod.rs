//! Calls too deep for the native stack.
//!
//! `run` polls its child in place, as a function call would, until the calls in progress have used a few kilobytes
//! of stack. The next child becomes a *segment*: its frame moves into a [`Segments`], its caller suspends, and the
//! outermost call polls it from the top of the stack, with a waker of its own. So depth costs only memory, and a
//! wake polls one segment rather than the whole chain.
//!
//! The outermost call is the driver, and not the executor, for two reasons. It works the same outside a fiber. And
//! `with_stack` can use the same code for children that borrow, which only the holder of the borrow may poll or drop.

mod handle;
mod ready;
mod teardown;
mod tree;
mod watch;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

pub(super) use handle::SegmentHandle;
use ready::{Ready, SegmentWaker};
use tree::{Key, Tree};
pub(crate) use watch::{DeepCalls, Polled};
pub(super) use watch::{WatchedCall, note_chain};

use crate::kernel::ext::Coop;
use crate::kernel::{Driving, FiberId, running_executor};
use crate::platform::unwind;
use crate::util::Slot;

/// The segments under one outermost call. They may borrow for `'env`.
pub(crate) struct Segments<'env> {
    tree: RefCell<Tree<Work<'env>>>,
    root: Key,
    running: Cell<Slot>,
    ready: Arc<Ready>,
    /// Calls and returns between segments since the driver last looked. Each earns a poll in the same turn.
    handovers: Cell<usize>,
    /// Segments whose caller let go of them during their own poll, or a descendant's.
    abandoned: RefCell<Vec<Key>>,
    /// How far a cancel has got.
    cursor: Cell<Option<Key>>,
    /// The serials of the segments that are being dropped piece by piece. Nothing under them is polled again.
    being_dropped: RefCell<BTreeSet<u64>>,
    /// The fiber that polled it last.
    owner: Cell<Option<FiberId>>,
    /// The executor under which the driver is being polled, if there is one. It is `None` between polls.
    driven_under: Cell<Option<Option<u64>>>,
    is_closed: Cell<bool>,
}

struct Work<'env> {
    future: Pin<Box<dyn Future<Output = ()> + 'env>>,
    waker: Waker,
}

/// Clears `driven_under` when the driver's poll ends.
struct Driven<'a, 'env>(&'a Segments<'env>);

impl Drop for Driven<'_, '_> {
    fn drop(&mut self) {
        self.0.driven_under.set(None);
    }
}

impl Default for Segments<'_> {
    fn default() -> Self {
        let (tree, root) = Tree::new();
        Self {
            tree: RefCell::new(tree),
            root,
            running: Cell::new(root.slot),
            ready: Arc::default(),
            handovers: Cell::new(0),
            abandoned: RefCell::default(),
            cursor: Cell::new(None),
            being_dropped: RefCell::default(),
            owner: Cell::new(None),
            driven_under: Cell::new(None),
            is_closed: Cell::new(false),
        }
    }
}

impl Segments<'static> {
    /// The segments of the outermost `run`, which is being polled. They are made when first needed.
    pub(super) fn of_outermost_run() -> Rc<Self> {
        Self::downcast(Driving::segments(|| {
            Rc::new(Self { driven_under: Cell::new(Some(running_executor())), ..Self::default() })
        }))
    }

    /// Recovers segments that the kernel has held without knowing their type.
    pub(super) fn downcast(segments: Rc<dyn Any>) -> Rc<Self> {
        segments.downcast().expect("only `run` gives segments to a `Driving`")
    }
}

impl<'env> Segments<'env> {
    /// Adds a segment under the running one, ready for its first poll.
    fn add(&self, future: Pin<Box<dyn Future<Output = ()> + 'env>>) -> Key {
        let mut tree = self.tree.borrow_mut();
        let key = tree.add_under(self.running.get());
        let waker = SegmentWaker::new(&self.ready, key);
        *tree.work(key.slot) = Some(Work { future, waker: waker.clone().into() });
        drop(tree);
        self.handovers.set(self.handovers.get() + 1);
        waker.wake();
        key
    }

    /// Polls the `outermost` call and the segments under it, for as long as the turn lasts.
    pub(crate) fn drive<T>(
        &self,
        cx: &mut Context<'_>,
        mut outermost: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.driven_under.set(Some(running_executor()));
        let _driven = Driven(self);
        loop {
            let polled = outermost(cx);
            if polled.is_ready() || !self.poll_ready(cx.waker()) {
                return polled;
            }
        }
    }

    /// Panics if the caller, which is about to wait for a segment, is itself what keeps the driver from polling it.
    fn refuse_to_wait_above_the_driver(&self) {
        assert!(
            self.driven_under.get().is_none_or(|executor| executor == running_executor()),
            "a deep call was awaited in an executor nested inside the call that drives it; \
             begin the `run` or `with_stack` inside the nested executor"
        );
    }

    /// Polls the segments that are ready. Returns true if one has returned to the outermost call, and the turn goes
    /// on. Otherwise `waker` is woken when a segment is ready.
    fn poll_ready(&self, waker: &Waker) -> bool {
        // A segment that yields is not polled again, so that its yield reaches the executor.
        let mut polls_left = self.ready.begin();
        let mut returned_to_root = false;
        self.handovers.set(0);
        while polls_left > 0 {
            let Some(key) = self.ready.pop() else { break };
            // A segment that ends wakes its caller, whose waker may be another crate's.
            returned_to_root |= unwind::postpone(|| self.poll_segment(key));
            polls_left = polls_left - 1 + self.handovers.take();
            if !Coop::spend() {
                returned_to_root = false;
                break;
            }
        }
        if !returned_to_root {
            self.ready.wait(waker);
        }
        returned_to_root
    }

    /// Polls one segment. Returns true if it has returned to the outermost call.
    fn poll_segment(&self, key: Key) -> bool {
        let Some(slot) = self.tree.borrow().find(key) else { return false };
        if self.tree.borrow().is_within_any(slot, &self.being_dropped.borrow()) {
            return false;
        }
        let Some(mut work) = self.tree.borrow_mut().work(slot).take() else { return false };
        self.running.set(slot);
        // It cannot unwind: a segment keeps its child's panic for the caller.
        let polled = work.future.as_mut().poll(&mut Context::from_waker(&work.waker));
        self.running.set(self.root.slot);
        let caller = match polled {
            Poll::Pending => {
                *self.tree.borrow_mut().work(slot) = Some(work);
                None
            }
            Poll::Ready(()) => {
                self.handovers.set(self.handovers.get() + 1);
                Some(self.tree.borrow_mut().remove(slot).0.slot)
            }
        };
        self.drop_abandoned();
        caller == Some(self.root.slot)
    }
}
