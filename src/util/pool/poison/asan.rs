//! Under `--cfg fiberize_asan`: tells AddressSanitizer which of the pool's blocks are free.

use std::ptr::NonNull;

// These only change or read the sanitizer's shadow of the memory, and never the memory itself.
unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: *const u8, size: usize);
    safe fn __asan_unpoison_memory_region(start: *const u8, size: usize);
    #[cfg(test)]
    safe fn __asan_address_is_poisoned(address: *const u8) -> std::ffi::c_int;
}

/// Makes any access to these bytes an error.
pub(super) fn forbid(start: NonNull<u8>, size: usize) {
    __asan_poison_memory_region(start.as_ptr(), size);
}

/// Undoes `forbid`.
pub(super) fn allow(start: NonNull<u8>, size: usize) {
    __asan_unpoison_memory_region(start.as_ptr(), size);
}

#[cfg(test)]
pub(super) fn is_forbidden(address: *const u8) -> bool {
    __asan_address_is_poisoned(address) != 0
}
