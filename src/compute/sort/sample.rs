//! A sample sort: it partitions the items, in order, among buckets between sampled splitters, until a bucket is small
//! enough for the standard sort to be one step.

use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::hint::select_unpredictable;

use super::MOVES;
use super::pace::Comparator;
use crate::checkpoint;

/// How many searches go on side by side, so that none waits for its own last comparison.
const INTERLEAVED: usize = 8;
/// With more buckets than this gives, filling them misses the cache.
const MOST_SPLITTERS: usize = 512;
/// Input that is still not sorted after so many rounds may have been made to defeat the fixed samples.
const PREDICTABLE_ROUNDS: u32 = 3;

struct Bucket<T> {
    items: Vec<T>,
    round: u32,
    are_equal: bool,
}

pub(super) async fn sort<T>(mut items: Vec<T>, comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) -> Vec<T> {
    // The last bucket holds the least items.
    let mut unsorted = partition(&mut items, 0, comparator).await;
    while let Some(Bucket { items: mut next, round, are_equal }) = unsorted.pop() {
        if are_equal || next.len() == 1 {
            let mut next = next.into_iter();
            while next.len() > 0 {
                checkpoint().await;
                items.extend(next.by_ref().take(MOVES));
            }
        } else if next.len() <= 2 * comparator.items_to_sort() {
            comparator.sort(&mut next).await;
            items.append(&mut next);
        } else {
            unsorted.extend(partition(&mut next, round + 1, comparator).await);
        }
    }
    items
}

/// Empties `items` into buckets, the greatest first. Each splitter has a bucket for its equals.
async fn partition<T>(
    items: &mut Vec<T>,
    round: u32,
    comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>,
) -> Vec<Bucket<T>> {
    let splitters = splitters(items, round, comparator).await;
    let comparisons_per_item = splitters.len().ilog2() as usize + 1;
    let mut places = Vec::with_capacity(items.len());
    let mut sizes = vec![0; 2 * splitters.len() + 1];
    while places.len() < items.len() {
        let left = &items[places.len()..];
        let stride = &left[..left.len().min(comparator.per_step().div_ceil(comparisons_per_item))];
        let place_stride = comparator.step(|compare| {
            let mut note = |found: &[u16]| {
                for &place in found {
                    sizes[usize::from(place)] += 1;
                }
                places.extend_from_slice(found);
            };
            let (groups, rest) = stride.as_chunks::<INTERLEAVED>();
            for group in groups {
                note(&places_of(group, &splitters, compare));
            }
            for item in rest {
                note(&places_of(std::array::from_ref(item), &splitters, compare));
            }
            ((), stride.len() * comparisons_per_item)
        });
        place_stride.await;
    }
    assert!(sizes.iter().step_by(2).all(|&size| size < items.len()), "the comparison is not a total order");

    let mut buckets = Vec::with_capacity(sizes.len());
    for (place, size) in sizes.into_iter().enumerate() {
        checkpoint().await;
        buckets.push(Bucket { items: Vec::with_capacity(size), round, are_equal: place % 2 == 1 });
    }
    let mut items = items.drain(..);
    // Each of these moves may touch another page for the first time.
    for stride in places.chunks(MOVES / 32) {
        checkpoint().await;
        for (&place, item) in stride.iter().zip(&mut items) {
            buckets[usize::from(place)].items.push(item);
        }
    }
    buckets.retain(|bucket| !bucket.items.is_empty());
    buckets.reverse();
    buckets
}

/// Picks the items that divide the buckets. They are in order, and a power of two in number.
async fn splitters<'a, T>(
    items: &'a [T],
    round: u32,
    comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>,
) -> Vec<&'a T> {
    let half_a_step = comparator.items_to_sort() / 2;
    let count =
        (items.len() / half_a_step).next_power_of_two().min(half_a_step.next_power_of_two()).clamp(2, MOST_SPLITTERS);
    let seed = if round < PREDICTABLE_ROUNDS { round.into() } else { RandomState::new().hash_one(()) };
    let pick =
        |number| &items[BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, number)) as usize % items.len()];
    let mut sample: Vec<_> = (0..2 * count).map(pick).collect();
    let comparisons = sample.len() * sample.len().ilog2() as usize;
    comparator.step(|compare| (sample.sort_by(|a, b| compare(a, b)), comparisons)).await;
    sample.into_iter().skip(1).step_by(2).collect()
}

/// Finds the bucket of each item: `2n` if it is below splitter `n`, and `2n + 1` if it is equal to it.
#[inline]
fn places_of<T, const N: usize>(
    group: &[T; N],
    splitters: &[&T],
    compare: &mut impl FnMut(&T, &T) -> Ordering,
) -> [u16; N] {
    let mut found = [0; N];
    let mut span = splitters.len() / 2;
    while span > 0 {
        for (found, item) in found.iter_mut().zip(group) {
            *found = select_unpredictable(compare(splitters[*found + span - 1], item).is_lt(), *found + span, *found);
        }
        span /= 2;
    }
    std::array::from_fn(|at| (2 * found[at] + (compare(&group[at], splitters[found[at]]) as isize + 1) as usize) as u16)
}
