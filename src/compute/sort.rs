//! A stable sort in short steps.
//!
//! It is a sample sort: it deals the items, in order, into buckets between sampled splitters, until a bucket is small
//! enough for the standard sort to be one step.

use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::hint::select_unpredictable;

use crate::checkpoint;

/// The most items that one step sorts, with some 25,000 comparisons.
const SMALL: usize = 2048;
/// How many items one step places or moves.
const STRIDE: usize = 512;
/// Searches that go on side by side, so that none waits for its own last comparison.
const ABREAST: usize = 8;
/// Input that is still not sorted after so many rounds may have been made to defeat the fixed samples.
const PREDICTABLE_ROUNDS: u32 = 3;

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

/// As [`sort`], by `compare`. A step makes up to about 25,000 comparisons.
///
/// ```
/// let descending = fiberize::compute::sort_by(vec![0.5, 2.0, 1.0], |a, b| f64::total_cmp(b, a));
/// assert_eq!(fiberize::block_on(descending), [2.0, 1.0, 0.5]);
/// ```
///
/// # Panics
/// It may, if the order is not total.
#[must_use = "the sorted items are in the result"]
pub async fn sort_by<T>(mut items: Vec<T>, mut compare: impl FnMut(&T, &T) -> Ordering) -> Vec<T> {
    if items.len() <= SMALL {
        checkpoint().await;
        items.sort_by(compare);
        return items;
    }
    let starts = (0..items.len()).step_by(STRIDE);
    let mut strides = starts.map(|start| &items[start..items.len().min(start + STRIDE + 1)]);
    loop {
        checkpoint().await;
        match strides.next() {
            None => return items,
            Some(stride) if stride.is_sorted_by(|a, b| compare(b, a).is_ge()) => {}
            Some(_) => break,
        }
    }
    // The last holds the least items.
    let mut unsorted = deal(&mut items, 0, &mut compare).await;
    while let Some(Bucket { items: mut next, round, are_equal }) = unsorted.pop() {
        if are_equal {
            let mut next = next.into_iter();
            while next.len() > 0 {
                checkpoint().await;
                items.extend(next.by_ref().take(STRIDE));
            }
        } else if next.len() <= SMALL {
            checkpoint().await;
            next.sort_by(&mut compare);
            items.append(&mut next);
        } else {
            unsorted.extend(deal(&mut next, round + 1, &mut compare).await);
        }
    }
    items
}

struct Bucket<T> {
    items: Vec<T>,
    round: u32,
    are_equal: bool,
}

/// Empties `items` into buckets, the greatest first. Each splitter has a bucket for its equals.
async fn deal<T>(items: &mut Vec<T>, round: u32, compare: &mut impl FnMut(&T, &T) -> Ordering) -> Vec<Bucket<T>> {
    checkpoint().await;
    let splitters = splitters(items, round, compare);
    let mut places = Vec::with_capacity(items.len());
    let mut sizes = vec![0; 2 * splitters.len() + 1];
    for stride in items.chunks(STRIDE) {
        checkpoint().await;
        for group in stride.chunks(ABREAST) {
            let found = &places_of(group, &splitters, compare)[..group.len()];
            for &place in found {
                sizes[usize::from(place)] += 1;
            }
            places.extend_from_slice(found);
        }
    }
    assert!(sizes.iter().step_by(2).all(|&size| size < items.len()), "the comparison is not a total order");

    let mut buckets = Vec::with_capacity(sizes.len());
    for (place, size) in sizes.into_iter().enumerate() {
        checkpoint().await;
        buckets.push(Bucket { items: Vec::with_capacity(size), round, are_equal: place % 2 == 1 });
    }
    let mut items = items.drain(..);
    for stride in places.chunks(STRIDE) {
        checkpoint().await;
        for (&place, item) in stride.iter().zip(&mut items) {
            buckets[usize::from(place)].items.push(item);
        }
    }
    buckets.reverse();
    buckets
}

/// Picks the items that divide the buckets. They are in order, and a power of two in number.
fn splitters<'a, T>(items: &'a [T], round: u32, compare: &mut impl FnMut(&T, &T) -> Ordering) -> Vec<&'a T> {
    let count = (items.len() / (SMALL / 2)).next_power_of_two().min(SMALL / 2);
    let seed = if round < PREDICTABLE_ROUNDS { round.into() } else { RandomState::new().hash_one(()) };
    let pick =
        |number| &items[BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, number)) as usize % items.len()];
    let mut sample: Vec<_> = (0..2 * count).map(pick).collect();
    sample.sort_by(|a, b| compare(a, b));
    sample.into_iter().skip(1).step_by(2).collect()
}

/// The bucket of each of up to `ABREAST` items: `2n` below splitter `n`, and `2n + 1` if equal to it.
#[inline]
fn places_of<T>(group: &[T], splitters: &[&T], compare: &mut impl FnMut(&T, &T) -> Ordering) -> [u16; ABREAST] {
    let group: [_; ABREAST] = std::array::from_fn(|at| &group[at.min(group.len() - 1)]);
    let mut found = [0; ABREAST];
    let mut span = splitters.len() / 2;
    while span > 0 {
        for (found, item) in found.iter_mut().zip(group) {
            *found = select_unpredictable(compare(splitters[*found + span - 1], item).is_lt(), *found + span, *found);
        }
        span /= 2;
    }
    std::array::from_fn(|at| (2 * found[at] + (compare(group[at], splitters[found[at]]) as isize + 1) as usize) as u16)
}
