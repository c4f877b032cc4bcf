//! A few stacks kept for each thread's next jobs.
//!
//! Unmapping a stack that has been used to a great depth takes tens of milliseconds. So on Unix its pages are given back
//! first, a piece at a time, as the executor's own work.
#![cfg_attr(unix, expect(unsafe_code))]

use std::cell::RefCell;

use corosensei::stack::DefaultStack;

use crate::kernel::ext;

const MOST_KEPT: usize = 4;

thread_local! {
    /// Each stack, and the size that it was made with.
    static KEPT: RefCell<Vec<(DefaultStack, usize)>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn take(size: usize) -> DefaultStack {
    let kept = KEPT.try_with(|kept| kept.borrow_mut().extract_if(.., |(_, kept_size)| *kept_size == size).next());
    if let Ok(Some((stack, _))) = kept {
        return stack;
    }
    // No page is larger than this. Whole pages are asked for, so that all of the stack can be written.
    let whole_pages = size.clamp(1, isize::MAX as usize).next_multiple_of(64 << 10);
    DefaultStack::new(whole_pages).unwrap_or_else(|error| {
        panic!("`stackful::run` could not get a stack of {size} bytes: {error}; lower `stack_size`, or run fewer jobs at once")
    })
}

pub(super) fn give_back(stack: DefaultStack, size: usize) {
    let mut unreleased = Some(stack);
    let mut piece = 0;
    ext::defer(move || {
        piece += 1;
        let Some(stack) = unreleased.take_if(|stack| !release_piece(stack, piece)) else { return true };
        _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            if kept.len() == MOST_KEPT {
                kept.remove(0);
            }
            kept.push((stack, size));
        });
        false
    });
}

/// Gives the system back one piece of an unused stack, counted from its base, and returns false if there is no such piece.
/// The piece at the base, which is number 0, is worth keeping for the next job.
#[cfg(unix)]
fn release_piece(stack: &mut DefaultStack, number: usize) -> bool {
    use corosensei::stack::Stack;

    /// Releasing so many bytes that have all been touched takes some tens of microseconds.
    const PIECE: usize = 256 << 10;

    let limit = stack.limit().get();
    let Some(end) = stack.base().get().checked_sub(number * PIECE).filter(|&end| end > limit) else { return false };
    let start = end.saturating_sub(PIECE).max(limit);
    // SAFETY: the range is whole pages of the stack's own mapping, and nothing reads what they held. A failure only leaves
    // them where they are.
    unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED) };
    true
}

#[cfg(not(unix))]
fn release_piece(_stack: &mut DefaultStack, _number: usize) -> bool {
    false
}
