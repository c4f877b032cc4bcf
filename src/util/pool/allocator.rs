//! Blocks straight from the global allocator.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// A block that fits `layout`.
pub(super) fn take(layout: Layout) -> NonNull<u8> {
    if layout.size() == 0 {
        return layout.dangling_ptr();
    }
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// # Safety
/// `block` came from `take(layout)`, and is not used again.
pub(super) unsafe fn give_back(block: NonNull<u8>, layout: Layout) {
    if layout.size() != 0 {
        // SAFETY: `take` allocated it with this layout.
        unsafe { alloc::dealloc(block.as_ptr(), layout) }
    }
}
