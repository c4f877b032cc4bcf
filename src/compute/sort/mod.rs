//! A stable sort in short steps.
//!
//! Long runs that are in order already are kept, and the stretches between them get a sample sort. Then the runs are
//! merged. How much one step does follows from what a comparison costs.

mod merge;
mod pace;
mod sample;

use std::cmp::Ordering;

use merge::Runs;
use pace::Comparator;

use crate::checkpoint;

/// How many items one step moves.
const MOVES: usize = 4096;

/// As [`slice::sort`], in short steps.
///
/// It takes the vector, because the items are elsewhere while it works: dropping the future drops them.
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
    let total = items.len();
    // A shorter run saves less than its merge costs.
    let shortest_run = total.isqrt().max(2);
    // The input is taken from its end, which moves no other item.
    let mut runs = Runs::new();
    let mut start = total;
    while start > 0 {
        let (length, is_reversed) = run_at_end(&items[..start], &mut comparator).await;
        if length < shortest_run {
            start = start.saturating_sub(shortest_run);
            continue;
        }
        if start < items.len() {
            let unsorted = split_off(&mut items, start).await;
            runs.push_front(sample::sort(unsorted, &mut comparator).await, &mut comparator).await;
        }
        start -= length;
        let mut run = split_off(&mut items, start).await;
        if is_reversed {
            reverse(&mut run).await;
        }
        runs.push_front(run, &mut comparator).await;
    }
    if !items.is_empty() {
        runs.push_front(sample::sort(items, &mut comparator).await, &mut comparator).await;
    }
    runs.merge_all(&mut comparator).await
}

/// Finds the run with which `items` end: its length, and whether it descends. It descends strictly then, so that
/// reversing it keeps the sort stable.
async fn run_at_end<T>(items: &[T], comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) -> (usize, bool) {
    let mut length = 1;
    let mut is_reversed = None;
    while length < items.len() {
        let end = items.len() - length + 1;
        let stride = &items[end.saturating_sub(comparator.per_step() + 1)..end];
        let in_run = comparator.step(|compare| {
            let mut descents = stride.windows(2).rev().map(|pair| compare(&pair[1], &pair[0]).is_lt());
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

/// As [`Vec::split_off`], in short steps.
async fn split_off<T>(items: &mut Vec<T>, at: usize) -> Vec<T> {
    if at == 0 {
        return std::mem::take(items);
    }
    let mut tail = Vec::with_capacity(items.len() - at);
    move_all(items.drain(at..), &mut tail).await;
    tail
}

async fn move_all<T>(mut from: impl ExactSizeIterator<Item = T>, to: &mut Vec<T>) {
    while from.len() > 0 {
        checkpoint().await;
        to.extend(from.by_ref().take(MOVES));
    }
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
