//! Merging two neighbouring runs in place, in short steps.
//!
//! The shorter run is copied aside, which leaves a hole for the merged items. Safe code would have to merge into a new
//! vector instead, and took up to 5.7 times as long as `slice::sort` on input that is nearly sorted.
//!
//! 1. HOLE: counting from the end at which the shorter run lay, the slice holds the merged items, then a hole as long as
//!    what is left aside, and then the rest of the other run. Dropping a `Merge` fills the hole.
#![expect(unsafe_code)]

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ptr;

use super::MOVES;
use super::pace::Comparator;
use crate::checkpoint;

/// After so many items in a row from one run, the merge looks for a longer stretch to move as a whole.
const STREAK: usize = 32;

/// Merges `items[..middle]` with `items[middle..]`. Of equal items, those of the first run come first.
///
/// # Safety
/// If the future is forgotten, the items are never used or dropped again.
pub(super) async unsafe fn merge<T>(
    items: &mut [T],
    middle: usize,
    scratch: &mut Vec<T>,
    comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>,
) {
    // The items at either end that are in their places already are left out.
    let (earlier, later) = items.split_at(middle);
    let start = comparator.partition_point(earlier, |compare, item| compare(&later[0], item).is_ge()).await;
    let end =
        middle + comparator.partition_point(later, |compare, item| compare(item, &earlier[middle - 1]).is_lt()).await;
    let shorter = (middle - start).min(end - middle);
    if scratch.capacity() < shorter {
        // It holds nothing, so growing it would copy for no reason.
        *scratch = Vec::with_capacity(shorter.max(items.len() / 2));
    }
    let aside = &mut scratch.spare_capacity_mut()[..shorter];
    if shorter == middle - start {
        Merge::<T, false>::run(&mut items[start..end], aside, comparator).await;
    } else {
        Merge::<T, true>::run(&mut items[start..end], aside, comparator).await;
    }
}

/// A merge in progress. If it goes `BACKWARD`, the later run is the one aside, and every count is from the end.
struct Merge<'a, T, const BACKWARD: bool> {
    items: &'a mut [T],
    aside: &'a mut [MaybeUninit<T>],
    /// How many items have been taken from aside.
    from_aside: usize,
    /// How many have been taken from the other run.
    from_other: usize,
}

impl<'a, T, const BACKWARD: bool> Merge<'a, T, BACKWARD> {
    /// Does the merge. The shorter run has as many items as `aside` has room for.
    async fn run(
        items: &'a mut [T],
        aside: &'a mut [MaybeUninit<T>],
        comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>,
    ) {
        let offset = if BACKWARD { items.len() - aside.len() } else { 0 };
        for start in (0..aside.len()).step_by(MOVES) {
            checkpoint().await;
            let count = MOVES.min(aside.len() - start);
            // SAFETY: both have that many items. The copies own nothing until the `Merge` exists.
            unsafe {
                ptr::copy_nonoverlapping(
                    items.as_ptr().add(offset + start),
                    aside.as_mut_ptr().add(start).cast(),
                    count,
                )
            };
        }
        let mut merge = Self { items, aside, from_aside: 0, from_other: 0 };
        while merge.left_aside() > 0 && merge.left_in_other() > 0 {
            let most_comparisons = comparator.per_step();
            comparator.step(|compare| ((), merge.advance(most_comparisons, compare))).await;
        }
        while merge.left_aside() > 0 {
            checkpoint().await;
            merge.take_aside(merge.left_aside().min(MOVES));
        }
    }

    fn left_aside(&self) -> usize {
        self.aside.len() - self.from_aside
    }

    fn left_in_other(&self) -> usize {
        self.items.len() - self.aside.len() - self.from_other
    }

    /// Points to the lowest of `count` items that begin at `index`, among the `length` at `base`.
    #[inline(always)]
    fn at(base: *mut T, length: usize, index: usize, count: usize) -> *mut T {
        base.wrapping_add(if BACKWARD { length.wrapping_sub(index + count) } else { index })
    }

    /// Points to the next `count` items aside, to those of the other run, and to as many places in the hole.
    #[inline(always)]
    fn next(&mut self, count: usize) -> [*mut T; 3] {
        let items = self.items.as_mut_ptr();
        [
            Self::at(self.aside.as_mut_ptr().cast(), self.aside.len(), self.from_aside, count),
            Self::at(items, self.items.len(), self.aside.len() + self.from_other, count),
            Self::at(items, self.items.len(), self.from_aside + self.from_other, count),
        ]
    }

    fn take_aside(&mut self, count: usize) {
        assert!(count <= self.left_aside());
        let [aside, _, hole] = self.next(count);
        // SAFETY: rule HOLE.
        unsafe { ptr::copy_nonoverlapping(aside, hole, count) };
        self.from_aside += count;
    }

    fn take_other(&mut self, count: usize) {
        assert!(count <= self.left_in_other());
        let [_, other, hole] = self.next(count);
        // SAFETY: rule HOLE, and the hole moves on by as many places as this fills.
        unsafe { ptr::copy(other, hole, count) };
        self.from_other += count;
    }

    /// Whether the item `other` of the other run is to be taken before the item `aside`.
    #[inline(always)]
    fn goes_first(other: &T, aside: &T, compare: &mut impl FnMut(&T, &T) -> Ordering) -> bool {
        if BACKWARD { compare(aside, other).is_lt() } else { compare(other, aside).is_lt() }
    }

    /// Does one step's worth of merging, and returns how many comparisons it has made.
    fn advance(&mut self, most_comparisons: usize, compare: &mut impl FnMut(&T, &T) -> Ordering) -> usize {
        let enough = self.from_aside + self.from_other + 4 * MOVES;
        let mut comparisons = 0;
        while comparisons < most_comparisons && self.from_aside + self.from_other < enough {
            let count = STREAK.min(most_comparisons).min(self.left_aside()).min(self.left_in_other());
            if count == 0 {
                break;
            }
            let from_other = self.take_singly(count, compare);
            comparisons += count;
            if most_comparisons >= STREAK && from_other.is_multiple_of(count) {
                comparisons += self.take_stretch(from_other > 0, compare);
            }
        }
        comparisons
    }

    /// Takes the next `count` items, with a comparison and no branch for each. Returns how many were the other run's.
    #[inline(always)]
    fn take_singly(&mut self, count: usize, compare: &mut impl FnMut(&T, &T) -> Ordering) -> usize {
        assert!(count <= self.left_aside().min(self.left_in_other()));
        let before = self.from_other;
        let [mut aside, mut other, mut hole] = self.next(1);
        let stride = if BACKWARD { -1 } else { 1 };
        for _ in 0..count {
            // SAFETY: each run has an item left, so there is a hole. The counts keep up, in case `compare` panics.
            unsafe {
                let takes_other = Self::goes_first(&*other, &*aside, compare);
                ptr::copy_nonoverlapping(select_unpredictable(takes_other, other, aside), hole, 1);
                self.from_other += usize::from(takes_other);
                self.from_aside += usize::from(!takes_other);
                other = other.wrapping_offset(stride * isize::from(takes_other));
                aside = aside.wrapping_offset(stride * isize::from(!takes_other));
                hole = hole.wrapping_offset(stride);
            }
        }
        self.from_other - before
    }

    /// Takes items from one run while they go before the next of its rival, and returns how many comparisons it has made.
    /// It doubles its stride while it can, and leaves the last few items to `take_singly`.
    fn take_stretch(&mut self, is_from_other: bool, compare: &mut impl FnMut(&T, &T) -> Ordering) -> usize {
        let mut comparisons = 0;
        let mut count = STREAK;
        while count <= MOVES && self.left_aside() > 0 && self.left_in_other() > 0 {
            if count > if is_from_other { self.left_in_other() } else { self.left_aside() } {
                break;
            }
            let [aside, other, _] = self.next(1);
            let to_last = if BACKWARD { 1 - count as isize } else { count as isize - 1 };
            comparisons += 1;
            // SAFETY: the one run has `count` items left, and its rival at least one.
            unsafe {
                if is_from_other && Self::goes_first(&*other.offset(to_last), &*aside, compare) {
                    self.take_other(count);
                } else if !is_from_other && !Self::goes_first(&*other, &*aside.offset(to_last), compare) {
                    self.take_aside(count);
                } else {
                    break;
                }
            }
            count *= 2;
        }
        comparisons
    }
}

impl<T, const BACKWARD: bool> Drop for Merge<'_, T, BACKWARD> {
    fn drop(&mut self) {
        self.take_aside(self.left_aside());
    }
}
