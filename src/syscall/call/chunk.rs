//! The memory of a chain: a list of chunks, each larger than the last, in which frames lie one after another.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use super::Chain;
use crate::kernel::{StackAddr, StackLimit};

/// Every position is aligned to this, so that only a frame that needs more has to round its address.
const ALIGN: usize = 8;
/// How much larger a chunk is than the one before it.
const GROWTH: usize = 4;
/// The size beyond which chunks do not grow. For a sanitizer each frame gets its own, so that a stale use of it shows.
const LARGEST: usize = if cfg!(fiberize_no_pool) { 0 } else { 64 << 10 };

/// The beginning of a chunk. Its frames follow.
#[repr(align(8))]
pub(super) struct Chunk {
    /// The address after its last byte.
    end: usize,
    /// How much native stack may be used to poll a child in place. It is current in each chunk whose frames are running.
    pub(super) limit: Cell<StackLimit>,
    pub(super) chain: NonNull<Chain>,
    pub(super) previous: Option<NonNull<Chunk>>,
    pub(super) next: Cell<Option<NonNull<Chunk>>>,
}

/// Where a frame ends, and so where its child begins.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    top: NonNull<u8>,
    pub(super) chunk: NonNull<Chunk>,
}

// SAFETY: it is used only by its frame's body (rule NESTED), which runs only for the chain's owner (rule OWNER).
unsafe impl Send for Position {}
// SAFETY: as for `Send`.
unsafe impl Sync for Position {}

impl Position {
    /// The beginning of the room in `chunk`.
    ///
    /// # Safety
    /// `chunk` has not been freed.
    pub(super) unsafe fn start_of(chunk: NonNull<Chunk>) -> Self {
        // SAFETY: a chunk is at least as large as its header.
        Self { top: unsafe { chunk.add(1) }.cast(), chunk }
    }

    /// Finds room for a frame here or in the next chunk. Returns its address, and the position after it.
    ///
    /// # Safety
    /// No live frame lies beyond this position, whose chunk has not been freed.
    #[inline(always)]
    pub(super) unsafe fn make_room(mut self, frame: Layout) -> (NonNull<u8>, Self) {
        let size = frame.size().next_multiple_of(ALIGN);
        // SAFETY: the caller vouches for the chunk. The padding and the frame fit in the room that is checked here.
        unsafe {
            if self.chunk.as_ref().end - self.top.addr().get() < room_for(frame) {
                self = Self::start_of(Chunk::next_with_room(self.chunk, room_for(frame)));
            }
            let padding = if frame.align() > ALIGN { self.top.addr().get().wrapping_neg() % frame.align() } else { 0 };
            let start = self.top.add(padding);
            (start, Self { top: start.add(size), chunk: self.chunk })
        }
    }
}

/// The most bytes that a frame takes, with the padding before it.
#[inline(always)]
pub(super) const fn room_for(frame: Layout) -> usize {
    frame.size().next_multiple_of(ALIGN) + frame.align().saturating_sub(ALIGN)
}

impl Chunk {
    fn layout(size: usize) -> Layout {
        Layout::from_size_align(size, ALIGN).expect("a frame's size is that of a type")
    }

    /// Allocates a chunk of `chain` that has `room` for frames, which is a multiple of `ALIGN`.
    pub(super) fn new(chain: NonNull<Chain>, previous: Option<NonNull<Self>>, room: usize) -> NonNull<Self> {
        let layout = Self::layout(size_of::<Self>() + room);
        // SAFETY: the size is not zero, and the header fits in it.
        unsafe {
            let chunk = NonNull::new(alloc::alloc(layout)).unwrap_or_else(|| alloc::handle_alloc_error(layout)).cast();
            let end = chunk.addr().get() + layout.size();
            let limit = Cell::new(StackLimit::to_call(StackAddr::NOWHERE));
            chunk.write(Self { end, limit, chain, previous, next: Cell::new(None) });
            chunk
        }
    }

    fn size(&self) -> usize {
        self.end - std::ptr::from_ref(self).addr()
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        (std::ptr::from_ref(self).addr()..self.end).contains(&address)
    }

    /// Returns the chunk after `chunk`. It makes a new one if there is none that has `room`.
    ///
    /// # Safety
    /// `chunk` has not been freed, and no later one holds a live frame.
    #[cold]
    #[inline(never)]
    unsafe fn next_with_room(chunk: NonNull<Self>, room: usize) -> NonNull<Self> {
        // SAFETY: the caller vouches for the chunk, and so for those that it leads to.
        unsafe {
            let this = chunk.as_ref();
            let next = match this.next.get() {
                Some(next) if next.as_ref().size() - size_of::<Self>() >= room => next,
                too_small => {
                    Self::free_from(too_small);
                    Self::new(this.chain, Some(chunk), room.max(this.size().saturating_mul(GROWTH).min(LARGEST)))
                }
            };
            this.next.set(Some(next));
            next.as_ref().limit.set(this.limit.get());
            next
        }
    }

    /// Frees `first` and the chunks after it.
    ///
    /// # Safety
    /// None of them is used again.
    pub(super) unsafe fn free_from(mut first: Option<NonNull<Self>>) {
        while let Some(chunk) = first {
            // SAFETY: `new` allocated it with this layout, and this is its last use.
            unsafe {
                first = chunk.as_ref().next.get();
                alloc::dealloc(chunk.as_ptr().cast(), Self::layout(chunk.as_ref().size()));
            }
        }
    }
}
