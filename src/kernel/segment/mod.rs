//! Calls too deep for the native stack.
//!
//! `run` polls its child in place, as a function call would, until the calls in progress have used a few kilobytes
//! of stack. The next child becomes a *segment*: its frame moves into a [`Segments`], its caller suspends, and the
//! outermost call polls it from the top of the stack, with a waker of its own. So depth costs only memory, and a
//! wake polls one segment rather than the whole chain.
//!
//! The outermost call is the driver, and not the executor, for two reasons. It works the same outside a fiber. And
//! `with_stack` can use the same code for children that borrow, which only the holder of the borrow may poll or drop.

mod link;
mod ready;
mod room;
mod teardown;

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

pub(crate) use link::Link;
use ready::{Ready, SegmentWaker};
pub(super) use room::OuterCalls;
pub(crate) use room::{Borrowing, Driving, Mark, Room};

use super::budget::fuel;
use super::store::{Key, Links, Node, Slot, Table};

/// The segments under one outermost call. They may borrow for `'env`.
pub(crate) struct Segments<'env> {
    /// Each segment is a child of the one in which it was called. The root stands for the outermost call.
    tree: RefCell<Table<Segment<'env>>>,
    root: Slot,
    running: Cell<Slot>,
    last_serial: Cell<u64>,
    ready: Arc<Ready>,
    /// Calls and returns between segments since the driver last looked. Each earns a poll in the same turn.
    handovers: Cell<usize>,
    /// Segments whose caller let go of them during their own poll, or a descendant's.
    abandoned: RefCell<Vec<Key>>,
    /// How far a cancel has got.
    cursor: Cell<Option<Key>>,
    /// The fiber that polled it last, as the kernel's address and the fiber's serial.
    owner: Cell<Option<(usize, u64)>>,
    is_closed: Cell<bool>,
}

struct Segment<'env> {
    serial: u64,
    links: Links,
    /// Absent while it is polled.
    work: Option<Work<'env>>,
}

struct Work<'env> {
    future: Pin<Box<dyn Future<Output = ()> + 'env>>,
    waker: Waker,
}

impl Node for Segment<'_> {
    fn serial(&self) -> u64 {
        self.serial
    }

    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

impl Default for Segments<'_> {
    fn default() -> Self {
        let mut tree = Table::default();
        let root = tree.insert_with(|slot| Segment { serial: 0, links: Links::alone(slot), work: None });
        Self {
            tree: RefCell::new(tree),
            root,
            running: Cell::new(root),
            last_serial: Cell::new(0),
            ready: Arc::default(),
            handovers: Cell::new(0),
            abandoned: RefCell::default(),
            cursor: Cell::new(None),
            owner: Cell::new(None),
            is_closed: Cell::new(false),
        }
    }
}

impl<'env> Segments<'env> {
    /// Adds a segment under the running one, ready for its first poll.
    fn add(&self, future: Pin<Box<dyn Future<Output = ()> + 'env>>) -> Key {
        let serial = self.last_serial.get() + 1;
        self.last_serial.set(serial);
        let mut tree = self.tree.borrow_mut();
        let slot = tree.insert_with(|slot| Segment { serial, links: Links::alone(slot), work: None });
        tree.adopt(self.running.get(), slot);
        let key = Key { slot, serial };
        let waker = SegmentWaker::new(&self.ready, key);
        tree[slot].work = Some(Work { future, waker: waker.clone().into() });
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
        loop {
            let polled = outermost(cx);
            if polled.is_ready() || !self.poll_ready(cx.waker()) {
                return polled;
            }
        }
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
            returned_to_root |= self.poll_segment(key);
            polls_left = polls_left - 1 + self.handovers.take();
            if !fuel::spend() {
                (polls_left, returned_to_root) = (0, false);
            }
        }
        if !returned_to_root {
            self.ready.wait(waker);
        }
        returned_to_root
    }

    /// Returns true if it has returned to the outermost call.
    fn poll_segment(&self, key: Key) -> bool {
        let Some(slot) = self.tree.borrow().find(key) else { return false };
        let Some(mut work) = self.tree.borrow_mut()[slot].work.take() else { return false };
        self.running.set(slot);
        // It cannot unwind: a segment keeps its child's panic for the caller.
        let polled = work.future.as_mut().poll(&mut Context::from_waker(&work.waker));
        self.running.set(self.root);
        let caller = match polled {
            Poll::Pending => {
                self.tree.borrow_mut()[slot].work = Some(work);
                None
            }
            Poll::Ready(()) => self.retire(slot),
        };
        self.drop_abandoned();
        caller == Some(self.root)
    }

    /// Removes a segment that has returned, and gives its parent.
    fn retire(&self, slot: Slot) -> Option<Slot> {
        let mut tree = self.tree.borrow_mut();
        let parent = tree.disown(slot)?;
        // A call that it began may have been moved out of it, for one as its result.
        while let Some(child) = tree[slot].links.oldest_child {
            tree.disown(child);
            tree.adopt(parent, child);
        }
        tree.remove(slot);
        self.handovers.set(self.handovers.get() + 1);
        Some(parent)
    }
}
