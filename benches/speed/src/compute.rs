//! Each of ours is followed by its yardstick.

use std::hint::black_box;
use std::time::Duration;

use fiberize::compute::{self, Yielder, generator};
use futures_lite::{Stream, StreamExt};
use genawaiter::rc::{Co, Gen};

use crate::workloads::kernel::MILLION;
use crate::workloads::{Workload, in_slices, timed};

const ITEMS: u64 = 10 * MILLION;

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "sum, chunks", operations: ITEMS, run: chunked_sum },
    Workload { name: "sum, plain loop", operations: ITEMS, run: plain_sum },
    Workload { name: "sort, compute::sort", operations: MILLION, run: || sorting(shuffled(), compute::sort) },
    Workload { name: "sort, slice::sort", operations: MILLION, run: || sorting(shuffled(), std_sort) },
    Workload {
        name: "nearly sorted, compute::sort",
        operations: MILLION,
        run: || sorting(one_out_of_place(), compute::sort),
    },
    Workload { name: "nearly sorted, slice::sort", operations: MILLION, run: || sorting(one_out_of_place(), std_sort) },
    Workload { name: "iterator, generator", operations: ITEMS, run: || iterate(|| generator(count)) },
    Workload { name: "iterator, genawaiter", operations: ITEMS, run: || iterate(|| Gen::new(count_in_genawaiter)) },
    Workload { name: "stream, generator", operations: ITEMS, run: || drain(generator(count)) },
    Workload { name: "stream, genawaiter", operations: ITEMS, run: || drain(Gen::new(count_in_genawaiter)) },
];

thread_local!(static ONES: &'static [u32] = vec![1; ITEMS as usize].leak());

fn chunked_sum() -> Duration {
    let numbers = black_box(ONES.with(|ones| *ones));
    in_slices(timed(async move {
        assert_eq!(compute::chunks(numbers).fold(0, |sum, chunk| sum + chunk.iter().sum::<u32>()).await, ITEMS as u32)
    }))
}

fn plain_sum() -> Duration {
    let numbers = black_box(ONES.with(|ones| *ones));
    in_slices(timed(async move { assert_eq!(numbers.iter().sum::<u32>(), ITEMS as u32) }))
}

async fn std_sort(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort();
    numbers
}

fn shuffled() -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..MILLION).map(|_| random.u64(..)).collect()
}

/// Of the nearly sorted inputs that were tried, `slice::sort` is furthest ahead on this one.
fn one_out_of_place() -> Vec<u64> {
    (1..MILLION).chain([MILLION / 10]).collect()
}

fn sorting(mut numbers: Vec<u64>, sort: impl AsyncFnOnce(Vec<u64>) -> Vec<u64> + 'static) -> Duration {
    in_slices(async move {
        let took = timed(async { numbers = sort(std::mem::take(&mut numbers)).await }).await;
        assert!(numbers.is_sorted() && numbers.len() as u64 == MILLION);
        took
    })
}

async fn count(out: Yielder<u64>) {
    for number in 0..ITEMS {
        out.give(black_box(number)).await;
    }
}

async fn count_in_genawaiter(out: Co<u64>) {
    for number in 0..ITEMS {
        out.yield_(black_box(number)).await;
    }
}

fn iterate<I: IntoIterator<Item = u64>>(items: impl FnOnce() -> I + 'static) -> Duration {
    in_slices(timed(async { assert_eq!(items().into_iter().sum::<u64>(), ITEMS * (ITEMS - 1) / 2) }))
}

fn drain(items: impl Stream<Item = u64> + 'static) -> Duration {
    in_slices(timed(async { assert_eq!(items.fold(0, |sum, n| sum + n).await, ITEMS * (ITEMS - 1) / 2) }))
}
