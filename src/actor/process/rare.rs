//! The part of a process that most actors never need, and the word that leads to it.
//!
//! Without it an idle actor is over a quarter smaller, and its end is one compare-and-swap; `docs/performance.md` has the figures.
//!
//! 4. FINAL: the word is one of four small numbers, or owns a `Box<Rare>`. Once it owns one, it never changes again, and
//!    the box is freed only with the word.
#![expect(unsafe_code)]

use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::thread_bound::LocalExtraCell;
use super::{Phase, Shared, Stopping};
use crate::Priority;
use crate::platform::Lock;
use crate::platform::atomic::{AtomicBool, AtomicPtr, AtomicU32};

const PLAIN: usize = Stopping::AtOnce as usize;
const UNDECIDED: usize = Stopping::Undecided as usize;
const SERVED: usize = Stopping::InOrder as usize;
const DEAD: usize = 3;

pub(super) struct Rare {
    /// Zero, except in a proxy.
    pub(super) node: u64,
    pub(super) priority: Priority,
    pub(super) shared: Lock<Shared>,
    /// Whether a send from the actor's own thread must use the shared queue too: there is mail ahead of it, a bound, or
    /// no actor. It is written under the lock. A send that happens after that sees it, and for others either way is
    /// right.
    pub(super) must_lock: AtomicBool,
    /// How many of this actor's unsettled promises may hold up an actor. While none, it is on no cycle.
    pub(super) wait_nodes: AtomicU32,
    /// How many messages of the shared queue the mailbox has looked at. Only the actor's thread writes it.
    pub(super) seen_shared: AtomicU64,
    pub(super) extra: LocalExtraCell,
}

impl Rare {
    pub(super) fn new(node: u64, priority: Priority, shared: Shared) -> Box<Self> {
        let must_lock = node != 0 || shared.phase != Phase::Alive || shared.queue.is_some();
        Box::new(Self {
            node,
            priority,
            shared: Lock::new(shared),
            must_lock: AtomicBool::new(must_lock),
            wait_nodes: AtomicU32::new(0),
            seen_shared: AtomicU64::new(0),
            extra: LocalExtraCell::unclaimed(),
        })
    }
}

/// What the word holds.
pub(super) enum Seen<'a> {
    Alive(Stopping),
    /// The actor has ended normally, and left nothing to clean up.
    Dead,
    Rare(&'a Rare),
}

/// The rare part, or what stands in for it.
pub(super) struct RareWord(AtomicPtr<Rare>);

// A pointer is `Send` and `Sync` whatever it points to, so this checks what a `Box` would have.
const _: fn(&Rare) -> &(dyn Send + Sync) = |rare| rare;

impl RareWord {
    #[inline(always)]
    pub(super) fn new(rare: Option<Box<Rare>>) -> Self {
        Self(AtomicPtr::new(rare.map_or(ptr::without_provenance_mut(PLAIN), Box::into_raw)))
    }

    #[inline(always)]
    pub(super) fn look(&self) -> Seen<'_> {
        let word = self.0.load(Acquire);
        match word.addr() {
            PLAIN => Seen::Alive(Stopping::AtOnce),
            UNDECIDED => Seen::Alive(Stopping::Undecided),
            SERVED => Seen::Alive(Stopping::InOrder),
            DEAD => Seen::Dead,
            // SAFETY: rule FINAL, and the load has acquired what the box was filled with.
            _ => Seen::Rare(unsafe { &*word }),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&Rare> {
        if let Seen::Rare(rare) = self.look() { Some(rare) } else { None }
    }

    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.look(), Seen::Alive(Stopping::AtOnce))
    }

    /// As `Rare::must_lock`, for the actor's thread while it has its local queue.
    #[inline(always)]
    pub(super) fn must_lock(&self) -> bool {
        self.get().is_some_and(|rare| rare.must_lock.load(Relaxed))
    }

    pub(super) fn get_or_make(&self) -> &Rare {
        loop {
            let (seen, shared) = match self.look() {
                Seen::Rare(rare) => return rare,
                Seen::Alive(stopping) => (stopping as usize, Shared { stopping, ..Shared::default() }),
                Seen::Dead => (DEAD, Shared { phase: Phase::Dead, ..Shared::default() }),
            };
            let made = Box::into_raw(Rare::new(0, Priority::Normal, shared));
            if self.0.compare_exchange(ptr::without_provenance_mut(seen), made, AcqRel, Relaxed).is_err() {
                // SAFETY: it came from `into_raw` just now, and nothing else has seen it.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }

    /// Changes how the actor stops. Returns false if the caller must do that under the lock instead.
    pub(super) fn try_change_stopping(&self, change: impl FnOnce(Stopping) -> Stopping) -> bool {
        matches!(self.look(), Seen::Alive(before) if self.try_change(before as usize, change(before) as usize))
    }

    /// Ends the actor normally, if it has no rare part. Whoever sees that also sees all that the actor did.
    #[inline]
    pub(super) fn try_end(&self) -> bool {
        self.try_change(PLAIN, DEAD)
    }

    #[inline]
    fn try_change(&self, from: usize, to: usize) -> bool {
        let [from, to] = [from, to].map(ptr::without_provenance_mut);
        self.0.compare_exchange(from, to, Release, Relaxed).is_ok()
    }
}

impl Drop for RareWord {
    #[inline]
    fn drop(&mut self) {
        let word = self.0.load(Relaxed);
        if word.addr() > DEAD {
            // SAFETY: rule FINAL.
            drop(unsafe { Box::from_raw(word) });
        }
    }
}
