//! A stable sort in short steps.
//!
//! Input that has long runs, or is slow to compare, gets a merge sort, which keeps the runs and cuts the rest into blocks that the standard
//! sort does in one step each. Other input gets a sample sort, which is up to twice as fast on that. How much one step
//! does follows from what a comparison costs.

mod merge;
mod pace;
mod sample;

use std::cmp::Ordering;
use std::ops::Range;

use pace::Comparator;

use crate::checkpoint;

/// How many items one step moves.
const MOVES: usize = 4096;

/// As [`slice::sort`], in short steps.
///
/// It takes the vector, because some items are elsewhere while it works: dropping the future drops them.
///
/// ```
/// assert_eq!(fiberize::block_on(fiberize::compute::sort(vec![3, 1, 2])), [1, 2, 3]);
/// ```
///
/// # Panics
/// It may, if the order is not total.
#[must_use = "the sorted items are in the result"]
pub async fn sort<T: Ord>(items: Vec<T>) -> Vec<T> {
    sort_by(items, T::cmp).await
}

/// As [`sort`], by a key that is worked out for each comparison.
///
/// ```
/// let by_length = fiberize::compute::sort_by_key(vec!["ccc", "b", "a"], |word| word.len());
/// assert_eq!(fiberize::block_on(by_length), ["b", "a", "ccc"]);
/// ```
///
/// # Panics
/// It may, if the order is not total.
#[must_use = "the sorted items are in the result"]
pub async fn sort_by_key<T, K: Ord>(items: Vec<T>, mut key: impl FnMut(&T) -> K) -> Vec<T> {
    sort_by(items, |a, b| key(a).cmp(&key(b))).await
}

/// As [`sort`], by a key that is worked out once for each item. It suits a key that is slow to make.
///
/// ```
/// let ignoring_case = fiberize::compute::sort_by_cached_key(vec!["b", "C", "a"], |word| word.to_lowercase());
/// assert_eq!(fiberize::block_on(ignoring_case), ["a", "b", "C"]);
/// ```
///
/// # Panics
/// It may, if the order is not total.
#[must_use = "the sorted items are in the result"]
pub async fn sort_by_cached_key<T, K: Ord>(mut items: Vec<T>, mut key: impl FnMut(&T) -> K) -> Vec<T> {
    let mut keyed = Vec::with_capacity(items.len());
    for item in items.drain(..) {
        checkpoint().await;
        keyed.push((key(&item), item));
    }
    for (_, item) in sort_by(keyed, |a, b| a.0.cmp(&b.0)).await {
        checkpoint().await;
        items.push(item);
    }
    items
}

/// As [`sort`], by `compare`. It times the comparisons as it goes, and makes fewer in a step if they are slow.
///
/// ```
/// let descending = fiberize::compute::sort_by(vec![0.5, 2.0, 1.0], |a, b| f64::total_cmp(b, a));
/// assert_eq!(fiberize::block_on(descending), [2.0, 1.0, 0.5]);
/// ```
///
/// # Panics
/// It may, if the order is not total.
#[must_use = "the sorted items are in the result"]
pub async fn sort_by<T>(mut items: Vec<T>, compare: impl FnMut(&T, &T) -> Ordering) -> Vec<T> {
    let mut comparator = Comparator::new(&items, compare).await;
    if items.len() <= comparator.items_to_sort() {
        comparator.sort(&mut items).await;
        return items;
    }
    let mut run = 0..next_run(&mut items, &mut comparator).await;
    if run.end < items.len() / 4 && !comparator.is_slow() && !has_long_runs(&items[run.end..], &mut comparator).await {
        return sample::sort(items, &mut comparator).await;
    }
    let mut scratch = Vec::new();
    // The start of each run that has yet to be merged, with the depth of the merge between it and the next.
    let mut pending: Vec<(usize, u32)> = Vec::new();
    loop {
        let next = run.end..run.end + next_run(&mut items[run.end..], &mut comparator).await;
        let depth = if next.is_empty() { 0 } else { merge_depth(&run, &next, items.len()) };
        while let Some((start, _)) = pending.pop_if(|&mut (_, earlier_depth)| earlier_depth >= depth) {
            #[expect(unsafe_code)]
            // SAFETY: this future owns the items, so forgetting it forgets them too.
            unsafe { merge::merge(&mut items[start..run.end], run.start - start, &mut scratch, &mut comparator) }.await;
            run.start = start;
        }
        if next.is_empty() {
            return items;
        }
        pending.push((run.start, depth));
        run = next;
    }
}

/// Whether a few samples of `items` suggest that much of it is in order already.
async fn has_long_runs<T>(items: &[T], comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) -> bool {
    const SAMPLES: usize = 16;
    const LONG: usize = 32;

    let mut long_runs = 0;
    for part in items.chunks(items.len().div_ceil(SAMPLES)) {
        long_runs += usize::from(run_at_start(&part[..part.len().min(LONG)], comparator).await.0 == LONG);
    }
    long_runs >= SAMPLES / 2
}

/// How deep the merge of two neighbouring runs belongs in a balanced tree over all the items, as in powersort: it is the
/// first bit in which their midpoints differ, as fractions of the `total`.
fn merge_depth(earlier: &Range<usize>, later: &Range<usize>, total: usize) -> u32 {
    let midpoint = |run: &Range<usize>| ((run.start as u128 + run.end as u128) << 62) / total as u128;
    (midpoint(earlier) ^ midpoint(later)).leading_zeros()
}

/// Puts some of the first `items` in order, and returns how many.
async fn next_run<T>(items: &mut [T], comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) -> usize {
    let (length, is_reversed) = run_at_start(items, comparator).await;
    let block = comparator.items_to_sort().min(items.len());
    if length < block {
        comparator.sort(&mut items[..block]).await;
        return block;
    }
    if is_reversed {
        reverse(&mut items[..length]).await;
    }
    length
}

/// Finds the run with which `items` begin: its length, and whether it descends. It descends strictly then, so that
/// reversing it keeps the sort stable.
async fn run_at_start<T>(items: &[T], comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) -> (usize, bool) {
    let mut length = items.len().min(1);
    let mut is_reversed = None;
    while length < items.len() {
        let stride = &items[length - 1..items.len().min(length + comparator.per_step())];
        let in_run = comparator.step(|compare| {
            let mut descents = stride.windows(2).map(|pair| compare(&pair[1], &pair[0]).is_lt());
            let first = usize::from(is_reversed.is_none());
            let direction = *is_reversed.get_or_insert_with(|| descents.next() == Some(true));
            let in_run = first + descents.take_while(|&descends| descends == direction).count();
            (in_run, in_run + 1)
        });
        let in_run = in_run.await;
        length += in_run;
        if in_run < stride.len() - 1 {
            break;
        }
    }
    (length, is_reversed == Some(true))
}

/// As [`slice::reverse`], in short steps.
async fn reverse<T>(items: &mut [T]) {
    let (front, back) = items.split_at_mut(items.len() / 2);
    for (front, back) in front.chunks_mut(MOVES).zip(back.rchunks_mut(MOVES)) {
        checkpoint().await;
        for (one, other) in front.iter_mut().zip(back.iter_mut().rev()) {
            std::mem::swap(one, other);
        }
    }
}
