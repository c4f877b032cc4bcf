//! A box whose memory comes from the thread's free lists.
//!
//! It is what makes `run` and `spawn` cheaper than `Box::pin`; `docs/performance.md` has the measurement.
//!
//! 1. OWNED: a `Pooled` alone points to its block, which holds a valid value until the `Pooled` is dropped.
//! 2. LAYOUT: the block came from `blocks::take` with the layout of that value, and goes back with the same.
//! 3. PINNED: a `Pooled` exists only inside a `Pin`, and its value is dropped in place before the block is reused.
#![allow(unsafe_code)]

// A sanitizer cannot see a use after free in a block that is kept for reuse.
#[cfg_attr(any(loom, fiberize_no_pool), path = "allocator.rs")]
#[cfg_attr(not(any(loom, fiberize_no_pool)), path = "free_lists.rs")]
mod blocks;

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;

use crate::kernel::fiber::Body;

pub(crate) struct Pooled<T: ?Sized>(NonNull<T>, PhantomData<T>);

// SAFETY: rule OWNED, as for `Box`. A block is plain heap memory, which any thread's lists may take back.
unsafe impl<T: ?Sized + Send> Send for Pooled<T> {}
// SAFETY: rule OWNED; a shared `Pooled` gives out nothing but `&T`.
unsafe impl<T: ?Sized + Sync> Sync for Pooled<T> {}

impl<T: ?Sized> Unpin for Pooled<T> {}

impl<T> Pooled<T> {
    #[inline]
    pub(crate) fn pin(value: T) -> Pin<Self> {
        // SAFETY: `place` sets up rules OWNED and LAYOUT, and `Drop` keeps rule PINNED.
        unsafe { Pin::new_unchecked(Self(place(value), PhantomData)) }
    }
}

impl Pooled<dyn Body> {
    #[inline]
    pub(crate) fn pin_body(body: impl Body + 'static) -> Pin<Self> {
        // SAFETY: as in `pin`; the trait object has the layout of `body`.
        unsafe { Pin::new_unchecked(Self(place(body), PhantomData)) }
    }
}

#[inline]
fn place<T>(value: T) -> NonNull<T> {
    let block = blocks::take(Layout::new::<T>()).cast();
    // SAFETY: the block is ours alone, and fits a `T`.
    unsafe { block.write(value) };
    block
}

impl<T: ?Sized> Deref for Pooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: rule OWNED.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: rule OWNED.
        unsafe { self.0.as_mut() }
    }
}

impl<T: ?Sized> Drop for Pooled<T> {
    #[inline]
    fn drop(&mut self) {
        /// Frees the block even if the value's destructor panics.
        struct Block(NonNull<u8>, Layout);

        impl Drop for Block {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: rule LAYOUT, and the value is gone.
                unsafe { blocks::give_back(self.0, self.1) }
            }
        }

        let _block = Block(self.0.cast(), Layout::for_value::<T>(self));
        // SAFETY: rule OWNED, and this is the value's last use.
        unsafe { self.0.drop_in_place() }
    }
}
