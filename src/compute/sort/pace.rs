//! How many comparisons fit in a step.

use std::cmp::Ordering;
use std::time::Duration;

use crate::kernel::ext::Handle;
use crate::{Instant, checkpoint};

const STEP_TIME: Duration = Duration::from_micros(60);
/// About what sorting 4,096 items takes.
const MOST_PER_STEP: usize = 4096 * 13;
/// A step may make so many times as many comparisons as the longest that has been timed.
const GROWTH: usize = 64;

/// The user's comparison, and what it has been seen to cost.
pub(super) struct Comparator<F> {
    compare: F,
    per_step: usize,
    /// False outside a slice, and under the simulator, whose steps must not depend on time.
    is_timed: bool,
}

impl<F> Comparator<F> {
    /// Times a few comparisons among `items`.
    pub(super) async fn new<T>(items: &[T], compare: F) -> Self
    where
        F: FnMut(&T, &T) -> Ordering,
    {
        let mut this = Self {
            compare,
            per_step: MOST_PER_STEP,
            is_timed: Handle::active().is_some() && Handle::simulator().is_none(),
        };
        if this.is_timed && items.len() > 2 {
            this.per_step = 1;
            for count in [1, 16, 256] {
                let count = count.min(this.per_step);
                let pairs = items.windows(2).step_by(items.len().div_ceil(count));
                this.step(|compare| ((), pairs.map(|pair| std::hint::black_box(compare(&pair[0], &pair[1]))).count()))
                    .await;
            }
        }
        this
    }

    /// How many comparisons one step may make.
    pub(super) fn per_step(&self) -> usize {
        self.per_step
    }

    /// Whether a comparison takes so long that only their number matters.
    pub(super) fn is_slow(&self) -> bool {
        self.per_step < 256
    }

    /// How many items one step may sort.
    pub(super) fn items_to_sort(&self) -> usize {
        (self.per_step / (self.per_step.ilog2() as usize).saturating_sub(2).max(2)).max(2)
    }

    /// Takes a step, in which `work` gives its result and about how many comparisons it has made.
    #[inline]
    pub(super) async fn step<R>(&mut self, work: impl FnOnce(&mut F) -> (R, usize)) -> R {
        checkpoint().await;
        let began = self.now();
        let (result, comparisons) = work(&mut self.compare);
        if let (Some(began), Some(ended)) = (began, self.now()) {
            self.adapt(comparisons, ended.saturating_duration_since(began));
        }
        result
    }

    fn now(&self) -> Option<Instant> {
        if self.is_timed { Handle::active().map(|executor| executor.now()) } else { None }
    }

    fn adapt(&mut self, comparisons: usize, elapsed: Duration) {
        let fitting =
            (comparisons as u128 * STEP_TIME.as_nanos() / elapsed.as_nanos().max(1)).min(MOST_PER_STEP as u128);
        let fitting = (fitting as usize).max(1);
        // A brief step is mostly the reading of the clock, so it can only show that more would fit.
        self.per_step =
            if elapsed > STEP_TIME { fitting } else { self.per_step.max(fitting.min(GROWTH * comparisons)) };
    }

    /// As [`slice::partition_point`], in as many steps as that takes.
    pub(super) async fn partition_point<T>(
        &mut self,
        items: &[T],
        mut comes_first: impl FnMut(&mut F, &T) -> bool,
    ) -> usize {
        let mut unknown = 0..items.len();
        while !unknown.is_empty() {
            let most_comparisons = self.per_step;
            let search = self.step(|compare| {
                let mut comparisons = 0;
                while !unknown.is_empty() && comparisons < most_comparisons {
                    let middle = unknown.start.midpoint(unknown.end);
                    unknown = if comes_first(compare, &items[middle]) {
                        middle + 1..unknown.end
                    } else {
                        unknown.start..middle
                    };
                    comparisons += 1;
                }
                ((), comparisons)
            });
            search.await;
        }
        unknown.start
    }

    /// Sorts at most `items_to_sort` items, in one step.
    pub(super) async fn sort<T>(&mut self, items: &mut [T])
    where
        F: FnMut(&T, &T) -> Ordering,
    {
        let comparisons = items.len() * (items.len() + 1).ilog2() as usize;
        self.step(|compare| (items.sort_by(compare), comparisons)).await;
    }
}
