//! When a fork is offered to other executors.
//!
//! An offer costs several times as much as the rest of a fork. So once a turn has joined a fork in place, and thereby shown
//! that its forks are brief, the next ones are *private*: they are only listed here. The oldest are offered whenever the
//! other executors could use more, and the rest when the turn is over.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::arena::{FiberRef, WeakRef};
use super::{Handle, Kernel, PIECE};
use crate::kernel::state::Flags;
use crate::kernel::types::Priority;

/// Where an executor puts its forks for others to see.
pub trait ForkQueue {
    fn offer(&self, priority: Priority, fork: Arc<dyn Fork>);

    /// Removes the latest offer if it has been taken, as it probably has.
    fn pop_if_taken(&self, priority: Priority);

    /// A hint that the queue keeps true while it has fewer offers than other executors could take.
    fn wants_more(&self) -> Arc<AtomicBool>;

    /// How many executors there are, with this one.
    fn width(&self) -> usize;
}

/// The work of a fork that has not started, which any executor may take.
#[cfg_attr(target_family = "wasm", allow(dead_code, reason = "only `Cores` steals"))]
pub trait Fork: Send + Sync {
    /// Whether nobody seems to have taken the work. The answer may be stale; `start` decides.
    fn is_on_offer(&self) -> bool;

    /// Whether the fork's fiber on `executor` can run, or `None` once it has finished.
    fn is_runnable(&self, executor: &Handle) -> Option<bool>;

    /// Starts the work on `executor`, between its turns. Returns false if it is no longer on offer.
    fn start(self: Arc<Self>, executor: &Handle) -> bool;
}

#[derive(Default)]
pub struct Forks {
    /// Present if other executors can take this one's forks.
    pub queue: OnceCell<Box<dyn ForkQueue>>,
    /// The queue's hint, which each fork reads.
    wants_more: OnceCell<Arc<AtomicBool>>,
    /// Oldest first. Some may have started or finished since they were listed.
    private: RefCell<VecDeque<WeakRef>>,
    /// Whether a new fork is private. Setting it defers the job that clears it and empties the list.
    are_private: Cell<bool>,
}

impl Forks {
    /// Panics if there is a queue already.
    pub fn install(&self, queue: Box<dyn ForkQueue>) {
        self.wants_more.get_or_init(|| queue.wants_more());
        assert!(self.queue.set(queue).is_ok(), "an executor has one queue of forks");
    }
}

impl Kernel {
    /// Lists or offers a new fork.
    #[inline(always)]
    pub fn add_fork(&self, fork: FiberRef) {
        if self.forks.are_private.get() {
            self.forks.private.borrow_mut().push_back(self.records.downgrade(fork));
            self.offer_wanted_forks();
        } else {
            self.offer_fork(fork);
        }
    }

    /// Notes that the work of `fork` is about to run here, for who knows how long.
    #[inline(always)]
    pub fn unlist_fork(&self, fork: FiberRef) {
        let weak = self.records.downgrade(fork);
        let newest = self.forks.private.borrow().back().map(|newest| newest.serial());
        match newest {
            Some(newest) if newest == weak.serial() => _ = self.forks.private.borrow_mut().pop_back(),
            // A recursion joins its newest fork first. This is a loop's, whose later ones may be just as long.
            Some(newest) if newest > weak.serial() => _ = self.offer_private_forks(),
            Some(_) => {}
            None => return,
        }
        self.offer_wanted_forks();
    }

    /// Makes the running turn's further forks private.
    #[inline(always)]
    pub fn note_brief_fork(self: &Rc<Self>) {
        if !self.forks.are_private.replace(true) {
            self.offer_after_this_turn();
        }
    }

    #[cold]
    fn offer_after_this_turn(self: &Rc<Self>) {
        let kernel = Rc::downgrade(self);
        let job = move || {
            kernel.upgrade().is_some_and(|kernel| {
                kernel.forks.are_private.set(false);
                kernel.offer_private_forks()
            })
        };
        self.defer(self.queue.serving(), Box::new(job));
    }

    /// Whether another executor could use one more of this one's forks.
    #[inline(always)]
    pub fn wants_forks(&self) -> bool {
        self.forks.wants_more.get().is_some_and(|hint| hint.load(Relaxed))
    }

    #[inline(always)]
    fn offer_wanted_forks(&self) {
        while self.wants_forks() && self.offer_oldest_fork() {}
    }

    /// Offers a piece of the list. Returns whether there may be more.
    #[cold]
    fn offer_private_forks(&self) -> bool {
        (0..PIECE).all(|_| self.offer_oldest_fork())
    }

    /// Returns false if the list is empty.
    #[inline(never)]
    fn offer_oldest_fork(&self) -> bool {
        let Some(oldest) = self.forks.private.borrow_mut().pop_front() else { return false };
        if let Some(fork) = self.records.upgrade(oldest).filter(|fork| fork.is(Flags::STEALABLE)) {
            self.offer_fork(fork);
        }
        true
    }

    #[inline(never)]
    fn offer_fork(&self, fork: FiberRef) {
        let mut body = fork.body.take();
        let shared = body.as_mut().and_then(|body| body.share(fork));
        fork.put_body(body);
        if let (Some(shared), Some(queue)) = (shared, self.forks.queue.get()) {
            queue.offer(fork.priority(), shared);
        }
    }
}
