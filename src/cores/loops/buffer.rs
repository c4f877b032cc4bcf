//! One allocation whose parts several cores empty or fill, each its own.
//!
//! A `Vec` for each part, joined at the end, would copy its items in one step, which no deadline could interrupt;
//! `docs/performance.md` has the figures.
//!
//! 1. DISJOINT: each place of a buffer belongs to at most one `Part` or `Room`. Those are made only of a whole buffer, by
//!    splitting one, or by joining neighbours.
//! 2. FILLED: the places of a `Part` hold values, which it owns. No other place holds one.
#![expect(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::kernel::ext;
use crate::platform::unwind;

/// The memory of a `Vec`, without its values.
struct Buffer<T> {
    start: NonNull<T>,
    capacity: usize,
}

// SAFETY: rule DISJOINT, so a value is reached only through its one owner.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Buffer<T> {}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: these came from a `Vec`, and by rule FILLED no value is left, as each `Part` holds the buffer.
        drop(unsafe { Vec::from_raw_parts(self.start.as_ptr(), 0, self.capacity) });
    }
}

/// Values in a row. Dropping it drops them one at a step.
pub struct Part<T: 'static> {
    buffer: Arc<Buffer<T>>,
    /// A copy of the buffer's, which saves a load for each value.
    start: NonNull<T>,
    places: Range<usize>,
    /// Makes it invariant, since a `Room` writes through it.
    _owns: PhantomData<Cell<T>>,
}

impl<T> std::fmt::Debug for Part<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Part").finish_non_exhaustive()
    }
}

// SAFETY: rule DISJOINT.
unsafe impl<T: Send> Send for Part<T> {}

impl<T> From<Vec<T>> for Part<T> {
    fn from(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        let start = NonNull::new(values.as_mut_ptr()).expect("a `Vec` is never null");
        let buffer = Arc::new(Buffer { start, capacity: values.capacity() });
        Self { buffer, start, places: 0..values.len(), _owns: PhantomData }
    }
}

impl<T> Part<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.places.end - self.places.start
    }

    #[inline]
    pub(super) fn as_slice(&self) -> &[T] {
        // SAFETY: rule FILLED.
        unsafe { std::slice::from_raw_parts(self.start.add(self.places.start).as_ptr(), self.len()) }
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<T> {
        // SAFETY: rule FILLED, and the place has just left the part.
        self.places.next().map(|place| unsafe { self.start.add(place).read() })
    }

    /// Gives away all but the first `kept` values.
    pub(super) fn split_off(&mut self, kept: usize) -> Self {
        assert!(kept <= self.len(), "a part was split past its end");
        let middle = self.places.start + kept;
        let end = mem::replace(&mut self.places.end, middle);
        self.with_places(middle..end)
    }

    /// Takes over the values of the part that begins where this ends.
    fn append(&mut self, mut next: Self) {
        let is_next = Arc::ptr_eq(&self.buffer, &next.buffer) && self.places.end == next.places.start;
        assert!(is_next, "only neighbours can be joined");
        self.places.end = mem::take(&mut next.places).end;
    }

    /// Panics unless it is the only part of its buffer, and begins where that does.
    fn into_vec(mut self) -> Vec<T> {
        assert_eq!(self.places.start, 0, "only a whole buffer can become a `Vec`");
        let buffer = Arc::get_mut(&mut self.buffer).expect("every other part has been joined to it");
        let taken = ManuallyDrop::new(mem::replace(buffer, Buffer { start: NonNull::dangling(), capacity: 0 }));
        // SAFETY: the memory came from a `Vec`, and by rule FILLED its first places hold values, which leave the part.
        unsafe { Vec::from_raw_parts(taken.start.as_ptr(), mem::take(&mut self.places).end, taken.capacity) }
    }

    fn with_places(&self, places: Range<usize>) -> Self {
        Self { buffer: self.buffer.clone(), start: self.start, places, _owns: PhantomData }
    }
}

impl<T> Drop for Part<T> {
    fn drop(&mut self) {
        if mem::needs_drop::<T>() && self.len() > 0 {
            let places = mem::take(&mut self.places);
            let mut leftovers = Leftovers(self.with_places(places));
            ext::defer(move || leftovers.drop_one());
        }
    }
}

/// The values of a part that has been dropped. If their job is dropped too, they go at once.
struct Leftovers<T: 'static>(Part<T>);

impl<T> Leftovers<T> {
    fn drop_one(&mut self) -> bool {
        self.0.pop_front().map(unwind::discard).is_some()
    }
}

impl<T> Drop for Leftovers<T> {
    fn drop(&mut self) {
        while self.drop_one() {}
    }
}

/// Empty places in a row, and the values that have been put in the places before them.
pub(super) struct Room<T: 'static> {
    filled: Part<T>,
    end: usize,
}

impl<T> Room<T> {
    pub(super) fn new(size: usize) -> Self {
        Self { filled: Vec::with_capacity(size).into(), end: size }
    }

    #[inline]
    pub(super) fn push(&mut self, value: T) {
        let place = self.filled.places.end;
        assert!(place < self.end, "a room was filled past its end");
        // SAFETY: rule DISJOINT. The place is within the capacity, is empty, and now joins the part.
        unsafe { self.filled.start.add(place).write(value) };
        self.filled.places.end = place + 1;
    }

    /// Gives away all but the first `kept` of its empty places.
    pub(super) fn split_off(&mut self, kept: usize) -> Self {
        assert!(kept <= self.end - self.filled.places.end, "a room was split past its end");
        let middle = self.filled.places.end + kept;
        Self { filled: self.filled.with_places(middle..middle), end: mem::replace(&mut self.end, middle) }
    }

    /// Takes over the room that begins where this one, which is full, ends.
    pub(super) fn append(&mut self, next: Self) {
        self.filled.append(next.filled);
        self.end = next.end;
    }

    /// Panics unless it is all that is left of its buffer.
    pub(super) fn into_vec(self) -> Vec<T> {
        self.filled.into_vec()
    }
}
