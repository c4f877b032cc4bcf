//! Blocks cut from chunks, by thread and size class.
//!
//! A class allocates from its *current* chunk. Any other chunk goes back to the allocator as soon as it is empty, so
//! a thread keeps at most one empty chunk a class. Freeing a million frames is thus a thousand calls to the allocator,
//! not a million small blocks that it would later merge in one long pause.
//!
//! 4. ALIGNED: a chunk begins with its `Header`, at a multiple of `CHUNK_ALIGN`, so a block's address leads to it.
//! 5. FREE: a free block belongs to a list, and begins with the link to the next. The current chunk's free blocks are
//!    in `Class::free`; any other's are in its header, which counts them.
//! 6. OPEN: a chunk that is not current is in its class's `open` list exactly when it has a free block.
//! 7. LOCAL: a block is given back on the thread that took it, so no other thread touches any of this.

#[cfg_attr(fiberize_asan, path = "poison/asan.rs")]
#[cfg_attr(not(fiberize_asan), path = "poison/none.rs")]
mod poison;

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::{self, NonNull};

use super::allocator;

/// The step between classes, and their alignment.
const GRAIN: usize = 8;
const CLASSES: usize = 128;
const CHUNK_ALIGN: usize = 32 << 10;
/// A little short, so that an allocator can put its own header between two neighbouring chunks.
const CHUNK: Layout = match Layout::from_size_align(CHUNK_ALIGN - 16, CHUNK_ALIGN) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};

type Link = Option<NonNull<u8>>;

struct Header {
    free: Link,
    free_count: usize,
    capacity: usize,
    previous_open: *mut Header,
    next_open: *mut Header,
}

struct Class {
    free: Cell<Link>,
    current: Cell<*mut Header>,
    open: Cell<*mut Header>,
}

thread_local! {
    // It has no destructor of its own, so it is reached without a check, and also while the thread exits.
    static BY_SIZE: [Class; CLASSES] = const { [const { Class::empty() }; CLASSES] };
    static SWEEPER: Sweeper = const { Sweeper };
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let class = layout.size().saturating_sub(1) / GRAIN;
    (class < CLASSES && layout.align() <= GRAIN).then_some(class)
}

#[inline(always)]
fn chunk_of(block: NonNull<u8>) -> *mut Header {
    block.as_ptr().map_addr(|address| address & !(CHUNK_ALIGN - 1)).cast()
}

/// A block that fits `layout`.
#[inline(always)]
pub(super) fn take(layout: Layout) -> NonNull<u8> {
    let Some(class) = class_of(layout) else { return allocator::take(layout) };
    let block = BY_SIZE.with(|classes| classes[class].pop()).unwrap_or_else(|| take_from_next_chunk(class));
    poison::allow(block, layout.size());
    block
}

/// Takes a block when the current chunk is full. It cannot unwind, so the value to be boxed needs no clean-up meanwhile
/// and is built straight in its block.
#[cold]
extern "C" fn take_from_next_chunk(index: usize) -> NonNull<u8> {
    BY_SIZE.with(|classes| {
        let class = &classes[index];
        class.turn_to_next_chunk((index + 1) * GRAIN);
        let block = class.pop().expect("an open or new chunk has a free block");
        if SWEEPER.try_with(|_| ()).is_err() {
            class.retire_current();
        }
        block
    })
}

/// # Safety
/// `block` came from `take(layout)` on this thread, and is not used again.
#[inline(always)]
pub(super) unsafe fn give_back(block: NonNull<u8>, layout: Layout) {
    // SAFETY: the block goes back the way that it came.
    unsafe {
        let Some(class) = class_of(layout) else { return allocator::give_back(block, layout) };
        poison::forbid(block, (class + 1) * GRAIN);
        BY_SIZE.with(|classes| match &classes[class] {
            class if chunk_of(block) == class.current.get() => write_link(block, class.free.replace(Some(block))),
            class => {
                std::hint::cold_path();
                class.give_back_to_its_chunk(block);
            }
        });
    }
}

/// Reads the link of a free block, which stays poisoned.
///
/// # Safety
/// `block` is free, and in a list.
#[inline(always)]
unsafe fn read_link(block: NonNull<u8>) -> Link {
    poison::allow(block, size_of::<Link>());
    // SAFETY: rule FREE.
    let next = unsafe { block.cast().read() };
    poison::forbid(block, size_of::<Link>());
    next
}

/// Writes the link of a free block, which stays poisoned.
///
/// # Safety
/// `block` is one of a chunk's, and is not in use.
#[inline(always)]
unsafe fn write_link(block: NonNull<u8>, next: Link) {
    poison::allow(block, size_of::<Link>());
    // SAFETY: every class has the size and the alignment of a link.
    unsafe { block.cast().write(next) };
    poison::forbid(block, size_of::<Link>());
}

impl Class {
    const fn empty() -> Self {
        Self { free: Cell::new(None), current: Cell::new(ptr::null_mut()), open: Cell::new(ptr::null_mut()) }
    }

    #[inline(always)]
    fn pop(&self) -> Link {
        let block = self.free.get()?;
        // SAFETY: rule FREE.
        self.free.set(unsafe { read_link(block) });
        Some(block)
    }

    /// Replaces a current chunk that is full. That chunk's header already says so, since its free list was taken.
    fn turn_to_next_chunk(&self, block_size: usize) {
        let chunk = self.open.get();
        if chunk.is_null() {
            return self.add_chunk(block_size);
        }
        // SAFETY: rules OPEN and LOCAL.
        unsafe {
            self.close(chunk);
            (*chunk).free_count = 0;
            self.free.set((*chunk).free.take());
        }
        self.current.set(chunk);
    }

    fn add_chunk(&self, block_size: usize) {
        let start = allocator::take(CHUNK);
        let nowhere = ptr::null_mut();
        let first = size_of::<Header>().next_multiple_of(GRAIN);
        let capacity = (CHUNK.size() - first) / block_size;
        let mut free = None;
        // SAFETY: the header and `capacity` blocks lie within the new allocation, each aligned to `GRAIN`.
        unsafe {
            start.cast().write(Header { free, free_count: 0, capacity, previous_open: nowhere, next_open: nowhere });
            for block in (0..capacity).rev().map(|number| start.add(first + number * block_size)) {
                poison::forbid(block, block_size);
                write_link(block, free.replace(block));
            }
        }
        self.free.set(free);
        self.current.set(start.as_ptr().cast());
    }

    /// # Safety
    /// `block` is no longer in use, and lies in a chunk of this class that is not current.
    #[inline(never)]
    unsafe fn give_back_to_its_chunk(&self, block: NonNull<u8>) {
        let chunk = chunk_of(block);
        // SAFETY: rules ALIGNED, FREE, OPEN and LOCAL. A chunk has many blocks, so it is open before it is empty.
        unsafe {
            write_link(block, (*chunk).free.replace(block));
            (*chunk).free_count += 1;
            if (*chunk).free_count == 1 {
                let next = self.open.replace(chunk);
                (*chunk).previous_open = ptr::null_mut();
                (*chunk).next_open = next;
                if let Some(next) = next.as_mut() {
                    next.previous_open = chunk;
                }
            } else if (*chunk).free_count == (*chunk).capacity {
                self.close(chunk);
                allocator::give_back(NonNull::new_unchecked(chunk.cast()), CHUNK);
            }
        }
    }

    /// # Safety
    /// `chunk` is in this class's `open` list, which it leaves.
    unsafe fn close(&self, chunk: *mut Header) {
        // SAFETY: its neighbours are in the list too, and rule LOCAL.
        unsafe {
            let Header { previous_open, next_open, .. } = *chunk;
            if let Some(next) = next_open.as_mut() {
                next.previous_open = previous_open;
            }
            match previous_open.as_mut() {
                Some(previous) => previous.next_open = next_open,
                None => self.open.set(next_open),
            }
        }
    }

    /// Makes the current chunk like any other, so that it is freed with its last block.
    fn retire_current(&self) {
        self.current.set(ptr::null_mut());
        while let Some(block) = self.pop() {
            // SAFETY: the block was free, and no chunk is current now.
            unsafe { self.give_back_to_its_chunk(block) }
        }
    }
}

/// Retires the current chunks when the thread exits.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        BY_SIZE.with(|classes| {
            for class in classes {
                class.retire_current();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    #[cfg(fiberize_asan)]
    fn the_sanitizer_is_told_which_blocks_are_free() {
        let layout = Layout::new::<[u64; 3]>();
        let block = take(layout);
        let poisoned = || (0..24).filter(|&offset| poison::is_forbidden(block.as_ptr().wrapping_add(offset))).count();
        assert_eq!(poisoned(), 0);
        // SAFETY: it came from `take`, and only its address is used from now on.
        unsafe { give_back(block, layout) };
        assert_eq!(poisoned(), 24);
    }

    #[test]
    fn blocks_never_overlap_and_every_chunk_but_the_current_goes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let layout = Layout::new::<[u64; 9]>();
        let mut in_use = Vec::new();
        let mut addresses = HashSet::new();
        let mut churn = |share_of_takes: u8, in_use: &mut Vec<NonNull<u8>>| {
            if random.u8(..4) < share_of_takes {
                in_use.push(take(layout));
                assert!(addresses.insert(in_use[in_use.len() - 1]));
            } else if !in_use.is_empty() {
                let block = in_use.swap_remove(random.usize(..in_use.len()));
                addresses.remove(&block);
                // SAFETY: it came from `take`, and has left `in_use`.
                unsafe { give_back(block, layout) }
            }
        };
        for share_of_takes in [3, 1, 3, 2] {
            for _ in 0..10_000 {
                churn(share_of_takes, &mut in_use);
            }
        }
        in_use.sort();
        assert!(in_use.windows(2).all(|pair| pair[0].addr().get() + layout.size() <= pair[1].addr().get()));
        assert!(in_use.iter().map(|&block| chunk_of(block)).collect::<HashSet<_>>().len() > 5);
        while !in_use.is_empty() {
            churn(0, &mut in_use);
        }
        assert!(BY_SIZE.with(|classes| classes[class_of(layout).unwrap()].open.get().is_null()));
    }
}
