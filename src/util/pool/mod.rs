//! A box whose memory comes from the thread's own pool.
//!
//! It is what makes `run` and `spawn` cheaper than `Box::pin`; `docs/performance.md` has the measurement.
//!
//! 1. OWNED: a `Pooled` alone points to its block, which holds a valid value until the `Pooled` is dropped.
//! 2. LAYOUT: the block came from `blocks::take` with the layout of that value, and goes back with the same. A
//!    `Pooled` is not `Send`, so that happens on the same thread.
//! 3. PINNED: a `Pooled` exists only inside a `Pin`, and its value is dropped in place before the block is reused.
#![expect(unsafe_code)]

// The pool reuses a block at once, after which a sanitizer cannot see a use of its earlier value.
#[cfg(any(loom, fiberize_no_pool))]
use allocator as blocks;
#[cfg(not(any(loom, fiberize_no_pool)))]
use chunks as blocks;

mod allocator;
pub(crate) mod cache;
#[cfg(not(any(loom, fiberize_no_pool)))]
mod chunks;
mod list;

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;

pub(crate) use list::List;

pub(crate) struct Pooled<T>(NonNull<T>, PhantomData<T>);

impl<T> Unpin for Pooled<T> {}

impl<T> Pooled<T> {
    #[inline(always)]
    pub(crate) fn pin(value: T) -> Pin<Self> {
        let block = blocks::take(Layout::new::<T>()).cast::<T>();
        // SAFETY: the block is ours and fits a `T`, which sets up rules OWNED and LAYOUT. `Drop` keeps rule PINNED.
        unsafe {
            std::ptr::write(block.as_ptr(), value);
            Pin::new_unchecked(Self(block, PhantomData))
        }
    }

    /// Gives up ownership, which only `from_raw` may take back.
    #[inline(always)]
    pub(crate) fn into_raw(this: Pin<Self>) -> NonNull<T> {
        // SAFETY: the value stays where it is; the pointer can only be pinned again.
        ManuallyDrop::new(unsafe { Pin::into_inner_unchecked(this) }).0
    }

    /// # Safety
    /// `raw` came from `into_raw`, and is not used again.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(raw: NonNull<T>) -> Pin<Self> {
        // SAFETY: it was pinned and owned before `into_raw`.
        unsafe { Pin::new_unchecked(Self(raw, PhantomData)) }
    }
}

impl<T> Deref for Pooled<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: rule OWNED.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Pooled<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: rule OWNED.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Pooled<T> {
    #[inline(always)]
    fn drop(&mut self) {
        /// Frees the block even if the value's destructor panics.
        struct Block<T>(NonNull<T>);

        impl<T> Drop for Block<T> {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: rule LAYOUT, and the value is gone.
                unsafe { blocks::give_back(self.0.cast(), Layout::new::<T>()) }
            }
        }

        let _block = Block(self.0);
        // SAFETY: rule OWNED, and this is the value's last use.
        unsafe { self.0.drop_in_place() }
    }
}
