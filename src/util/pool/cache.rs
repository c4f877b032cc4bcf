//! A few blocks of one size from the global allocator, kept by whichever thread frees them. Unlike the pool's, these may
//! cross threads.
//!
//! 9. CACHED: each block in a thread's list was allocated with `BLOCK`, is owned by the list, and begins with the link to the
//!    next.

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;

use super::allocator;

const BLOCK: Layout = Layout::new::<[u64; 16]>();

/// How many blocks a thread keeps. It keeps none where a quick reuse could hide a use after free from a checker.
const MOST: usize = if cfg!(any(loom, fiberize_asan, fiberize_no_pool)) { 0 } else { 64 };

type Link = Option<NonNull<u8>>;

struct Cache {
    first: Cell<Link>,
    /// How many more it may keep. That is none until the thread has a `Sweeper`, and again once that has been dropped.
    room: Cell<usize>,
}

thread_local! {
    // It has no destructor of its own, so it is reached without a check.
    static CACHE: Cache = const { Cache { first: Cell::new(None), room: Cell::new(0) } };
    static SWEEPER: Sweeper = {
        CACHE.with(|cache| cache.room.set(MOST));
        Sweeper
    };
}

const fn fits<T>() -> bool {
    size_of::<T>() <= BLOCK.size() && align_of::<T>() <= BLOCK.align()
}

/// Memory for a `T`.
#[inline(always)]
pub(crate) fn take<T>() -> NonNull<T> {
    if !fits::<T>() {
        return allocator::take(Layout::new::<T>()).cast();
    }
    pop().unwrap_or_else(allocate).cast()
}

#[inline(always)]
fn pop() -> Link {
    CACHE.with(|cache| {
        let block = cache.first.get()?;
        // SAFETY: rule CACHED.
        cache.first.set(unsafe { block.cast().read() });
        cache.room.update(|room| room + 1);
        Some(block)
    })
}

#[cold]
fn allocate() -> NonNull<u8> {
    _ = SWEEPER.try_with(|_| ());
    allocator::take(BLOCK)
}

/// # Safety
/// `block` came from `take::<T>`, on any thread, and is not used again.
#[inline(always)]
pub(crate) unsafe fn give_back<T>(block: NonNull<T>) {
    // SAFETY: the block goes back with the layout that it came with, or into the list as rule CACHED asks.
    unsafe {
        if !fits::<T>() {
            return allocator::give_back(block.cast(), Layout::new::<T>());
        }
        CACHE.with(|cache| match cache.room.get() {
            0 => allocator::give_back(block.cast(), BLOCK),
            room => {
                cache.room.set(room - 1);
                block.cast().write(cache.first.replace(Some(block.cast())));
            }
        });
    }
}

/// Frees the blocks when the thread exits.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        while let Some(block) = pop() {
            // SAFETY: rule CACHED, and it has left the list.
            unsafe { allocator::give_back(block, BLOCK) };
        }
        CACHE.with(|cache| cache.room.set(0));
    }
}
