//! A merge sort: each core sorts a run with `compute::sort_by`, and each merge is a loop that splits on demand.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;

use super::buffer::{Part, Room};
use super::split::{Share, run_loop};
use super::{HAS_A_STEP, infallible};
use crate::cores::both;
use crate::kernel::ext::Handle;
use crate::{checkpoint, compute};

/// A run that is shorter than this is not worth another core.
const SHORTEST_SPLIT: usize = 4096;

/// Sorts on as many cores as are free. It is stable, and each comparison is a step.
///
/// A cancel stops it on every core, and drops the items as [`compute::sort`] does: each core's share in one step.
///
/// ```
/// let cores = fiberize::cores::Cores::new()?;
/// assert_eq!(cores.block_on(|| fiberize::cores::sort(vec![3, 1, 2])), [1, 2, 3]);
/// # std::io::Result::Ok(())
/// ```
///
/// # Panics
/// With a panic of the comparison.
#[track_caller]
pub fn sort<T: Ord + Send + 'static>(items: Vec<T>) -> impl Future<Output = Vec<T>> {
    sort_by(items, T::cmp)
}

/// As [`sort`], by the order of what `key` gives.
#[track_caller]
pub fn sort_by_key<T: Send + 'static, K: Ord>(
    items: Vec<T>,
    key: impl Fn(&T) -> K + Send + Sync + 'static,
) -> impl Future<Output = Vec<T>> {
    sort_by(items, move |a, b| key(a).cmp(&key(b)))
}

/// As [`sort`], by `compare`.
#[track_caller]
pub fn sort_by<T: Send + 'static>(
    items: Vec<T>,
    compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static,
) -> impl Future<Output = Vec<T>> {
    let site = Location::caller();
    async move {
        let runs = Handle::fork_width().min(items.len() / SHORTEST_SPLIT);
        if runs < 2 {
            compute::sort_by(items, compare).await
        } else {
            sort_part(items.into(), runs, Arc::new(compare), site).await
        }
    }
}

/// Sorts `part` as so many `runs`.
fn sort_part<T: Send + 'static, C: Fn(&T, &T) -> Ordering + Send + Sync + 'static>(
    mut part: Part<T>,
    runs: usize,
    compare: Arc<C>,
    site: &'static Location<'static>,
) -> Pin<Box<dyn Future<Output = Vec<T>>>> {
    Box::pin(async move {
        if runs == 1 {
            return compute::sort_by(gather(part).await, &*compare).await;
        }
        let later = part.split_off(part.len() / runs * (runs / 2));
        let sort = |part, runs| {
            let compare = compare.clone();
            move || sort_part(part, runs, compare, site)
        };
        let (earlier, later) = both(sort(part, runs / 2), sort(later, runs - runs / 2)).await;
        let merged = Room::new(earlier.len() + later.len());
        infallible(run_loop(Merging { earlier: earlier.into(), later: later.into(), merged, compare }, site)).await
    })
}

async fn gather<T>(mut part: Part<T>) -> Vec<T> {
    let mut room = Room::new(part.len());
    while let Some(item) = part.pop_front() {
        room.push(item);
        checkpoint().await;
    }
    room.into_vec()
}

/// Of two items that are equal, the one from `earlier` goes first.
struct Merging<T: 'static, C> {
    earlier: Part<T>,
    later: Part<T>,
    merged: Room<T>,
    compare: Arc<C>,
}

impl<T: Send, C: Fn(&T, &T) -> Ordering + Send + Sync + 'static> Share for Merging<T, C> {
    type Output = Vec<T>;
    type Error = Infallible;

    #[inline]
    fn len(&self) -> usize {
        self.earlier.len() + self.later.len()
    }

    #[inline]
    fn step(&mut self) -> Result<(), Infallible> {
        let later_is_next = match (self.earlier.as_slice().first(), self.later.as_slice().first()) {
            (Some(earlier), Some(later)) => (self.compare)(later, earlier).is_lt(),
            (earlier, _) => earlier.is_none(),
        };
        let next = if later_is_next { &mut self.later } else { &mut self.earlier };
        self.merged.push(next.pop_front().expect(HAS_A_STEP));
        Ok(())
    }

    /// Finds by bisection how many of the first half of the merged items come from each side.
    fn split(&mut self) -> Self {
        let (earlier, later, kept) = (self.earlier.as_slice(), self.later.as_slice(), self.len() / 2);
        let (mut least, mut most) = (kept.saturating_sub(later.len()), kept.min(earlier.len()));
        while least < most {
            let tried = least.midpoint(most);
            if (self.compare)(&later[kept - tried - 1], &earlier[tried]).is_lt() {
                most = tried;
            } else {
                least = tried + 1;
            }
        }
        Self {
            earlier: self.earlier.split_off(least),
            later: self.later.split_off(kept - least),
            merged: self.merged.split_off(kept),
            compare: self.compare.clone(),
        }
    }

    fn append(&mut self, later: Self) -> Result<(), Infallible> {
        self.merged.append(later.merged);
        Ok(())
    }

    fn finish(self) -> Vec<T> {
        self.merged.into_vec()
    }
}
