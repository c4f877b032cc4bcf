//! The memory of a chain: a list of chunks, in which frames lie one after another.
//!
//! A frame ends with a footer of one word, and is named by the address of that. So the word before a frame is its
//! caller's footer, and no frame needs a link. Deep recursion is as fast as its frames are small.
//!
//! 5. FOOTER: a frame's footer holds its `Methods` while it has a suspended child, and otherwise its chunk.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use super::Chain;
use super::frame::Methods;
use crate::kernel::{StackAddr, StackLimit};

/// The alignment of a footer, and the unit of a frame's size.
pub(super) const WORD: usize = size_of::<Footer>();
/// How much larger a chunk is than the one before it.
const GROWTH: usize = 4;
/// The size beyond which chunks do not grow. For a sanitizer each frame gets its own, so that a stale use of it shows.
const LARGEST: usize = if cfg!(fiberize_no_pool) { 0 } else { 256 << 10 };

#[derive(Clone, Copy)]
#[repr(align(8))]
union Footer {
    chunk: NonNull<Chunk>,
    methods: &'static Methods,
}

/// The beginning of a chunk. Its frames follow.
#[repr(align(8))]
pub(super) struct Chunk {
    /// The address of its last word.
    last_word: usize,
    /// How much native stack may be used to poll a child in place. It is current in each chunk whose frames are running.
    pub(super) limit: Cell<StackLimit>,
    pub(super) chain: NonNull<Chain>,
    /// The caller of this chunk's first frame, and the chunk that it is in. It is absent for the chain's first chunk.
    caller: Cell<Option<(Position, NonNull<Chunk>)>>,
    next: Cell<Option<NonNull<Chunk>>>,
}

/// Where a frame is: the address of its footer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position(NonNull<Footer>);

// SAFETY: it is used only by its frame's body (rule NESTED), which runs only for the chain's owner (rule OWNER).
unsafe impl Send for Position {}
// SAFETY: as for `Send`.
unsafe impl Sync for Position {}

impl Position {
    #[inline(always)]
    pub(super) fn footer_address(self) -> *mut u8 {
        self.0.as_ptr().cast()
    }

    /// Places a frame of `size` bytes after the word `before`, in `chunk`.
    ///
    /// # Safety
    /// The chunk has that room, and no live frame lies in it.
    #[inline(always)]
    unsafe fn after(before: NonNull<Footer>, size: usize, chunk: NonNull<Chunk>) -> Self {
        // SAFETY: the caller vouches for the room.
        unsafe {
            let footer = before.byte_add(size);
            footer.write(Footer { chunk });
            Self(footer)
        }
    }

    /// Places a frame of `size` bytes first in `chunk`.
    ///
    /// # Safety
    /// The chunk has that room, and holds no live frame.
    pub(super) unsafe fn first_in(chunk: NonNull<Chunk>, size: usize) -> Self {
        // SAFETY: the caller vouches for the room, which follows the last word of the chunk's own fields.
        unsafe { Self::after(chunk.add(1).cast().sub(1), size, chunk) }
    }

    /// # Safety
    /// The frame is live, and has no suspended child.
    #[inline(always)]
    pub(super) unsafe fn chunk<'a>(self) -> &'a Chunk {
        // SAFETY: rule FOOTER, and a chunk outlives its frames.
        unsafe { &*(*self.0.as_ptr()).chunk.as_ptr() }
    }

    /// Places a child of `size` bytes, here or in the next chunk.
    ///
    /// # Safety
    /// The frame is live, and has no live child.
    #[inline(always)]
    pub(super) unsafe fn push_child(self, size: usize) -> Self {
        // SAFETY: rule FOOTER. Nothing lies beyond a frame that has no child, and the room is checked here.
        unsafe {
            let chunk = (*self.0.as_ptr()).chunk;
            if (*chunk.as_ptr()).last_word - (self.0.as_ptr() as usize) < size {
                return self.push_child_in_next_chunk(size);
            }
            Self::after(self.0, size, chunk)
        }
    }

    /// # Safety
    /// As `push_child`.
    #[cold]
    #[inline(never)]
    unsafe fn push_child_in_next_chunk(self, size: usize) -> Self {
        // SAFETY: rule FOOTER. The later chunks hold no live frame, and the one that is used has the room.
        unsafe {
            let chunk = self.chunk();
            let next = match chunk.next.get() {
                Some(next) if next.as_ref().size() - size_of::<Chunk>() >= size => next,
                too_small => {
                    Chunk::free_from(too_small);
                    Chunk::new(chunk.chain, size.max(chunk.size().saturating_mul(GROWTH).min(LARGEST)))
                }
            };
            chunk.next.set(Some(next));
            next.as_ref().limit.set(chunk.limit.get());
            next.as_ref().caller.set(Some((self, self.0.read().chunk)));
            Self::first_in(next, size)
        }
    }

    /// Notes that the frame, which has these `methods`, now has a suspended child.
    ///
    /// # Safety
    /// The frame is live.
    #[inline(always)]
    pub(super) unsafe fn suspend_as_caller(self, methods: &'static Methods) {
        // SAFETY: the caller vouches for that.
        unsafe { self.0.write(Footer { methods }) }
    }

    /// Ends this frame of `size` bytes, and returns its caller with that one's methods. The frame's own chunk stays, since
    /// its output may yet be read, and so that a loop of calls across the edge of a chunk allocates nothing.
    ///
    /// # Safety
    /// The frame is the innermost one of a chain, and is suspended.
    #[inline(always)]
    pub(super) unsafe fn pop(self, size: usize) -> Option<(Self, &'static Methods)> {
        // SAFETY: rule FOOTER, for this frame and for its caller. Nothing lies beyond the innermost frame.
        unsafe {
            let mut chunk = self.0.read().chunk;
            let mut caller = Self(self.0.byte_sub(size));
            if caller.0.add(1) == chunk.add(1).cast() {
                Chunk::free_from(chunk.as_ref().next.take());
                (caller, chunk) = chunk.as_ref().caller.get()?;
            }
            Some((caller, caller.0.replace(Footer { chunk }).methods))
        }
    }
}

impl Chunk {
    fn layout(size: usize) -> Layout {
        Layout::from_size_align(size, WORD).expect("a frame's size is that of a type")
    }

    /// Allocates a chunk of `chain` that has `room` for frames, which is a multiple of `WORD`.
    pub(super) fn new(chain: NonNull<Chain>, room: usize) -> NonNull<Self> {
        let layout = Self::layout(size_of::<Self>() + room);
        // SAFETY: the size is not zero, and the chunk's own fields fit in it.
        unsafe {
            let chunk = NonNull::new(alloc::alloc(layout)).unwrap_or_else(|| alloc::handle_alloc_error(layout)).cast();
            let last_word = chunk.addr().get() + layout.size() - WORD;
            let limit = Cell::new(StackLimit::to_call(StackAddr::NOWHERE));
            chunk.write(Self { last_word, limit, chain, caller: Cell::new(None), next: Cell::new(None) });
            chunk
        }
    }

    fn size(&self) -> usize {
        self.last_word + WORD - std::ptr::from_ref(self).addr()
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
