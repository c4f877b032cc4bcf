//! With no sanitizer, there is nobody to tell which of the pool's blocks are free.

use std::ptr::NonNull;

#[inline(always)]
pub(super) fn forbid(_start: NonNull<u8>, _size: usize) {}

#[inline(always)]
pub(super) fn allow(_start: NonNull<u8>, _size: usize) {}
