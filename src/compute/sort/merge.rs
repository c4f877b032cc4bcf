//! Merging sorted runs, in an order that keeps the merges balanced.

use std::cmp::Ordering;

use super::pace::Comparator;
use super::{MOVES, move_all};

/// Sorted runs that follow one another in the input. The last in the list comes first there.
pub(super) struct Runs<T>(Vec<Vec<T>>);

impl<T> Runs<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds the run that comes before all the others. Of those, each is kept more than twice as long as the next.
    pub(super) async fn push_front(
        &mut self,
        run: Vec<T>,
        comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>,
    ) {
        while let [.., third, second] = &self.0[..]
            && third.len() <= run.len().max(2 * second.len())
        {
            self.merge_last_two(comparator).await;
        }
        self.0.push(run);
    }

    pub(super) async fn merge_all(mut self, comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) -> Vec<T> {
        while self.0.len() > 1 {
            self.merge_last_two(comparator).await;
        }
        self.0.pop().unwrap_or_default()
    }

    async fn merge_last_two(&mut self, comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>) {
        if let (Some(earlier), Some(later)) = (self.0.pop(), self.0.pop()) {
            self.0.push(merge(earlier, later, comparator).await);
        }
    }
}

/// After so many items in a row from one run, the merge looks for a longer stretch to move as a whole.
const STREAK: usize = 16;

/// Merges two runs. Of equal items, those of `earlier` come first.
async fn merge<T>(
    earlier: Vec<T>,
    later: Vec<T>,
    comparator: &mut Comparator<impl FnMut(&T, &T) -> Ordering>,
) -> Vec<T> {
    let mut merged = Vec::with_capacity(earlier.len() + later.len());
    let mut runs = [earlier.into_iter(), later.into_iter()];
    while runs.iter().all(|run| run.len() > 0) {
        let most_comparisons = comparator.per_step();
        let step = comparator.step(|compare| {
            let full = merged.len() + MOVES;
            let mut comparisons = 0;
            while comparisons < most_comparisons && merged.len() < full && runs.iter().all(|run| run.len() > 0) {
                let count = STREAK.min(most_comparisons).min(runs[0].len()).min(runs[1].len());
                let mut from_later = 0;
                merged.extend((0..count).map(|_| {
                    let side = usize::from(compare(&runs[1].as_slice()[0], &runs[0].as_slice()[0]).is_lt());
                    from_later += side;
                    runs[side].next().expect("each run has that many")
                }));
                comparisons += count;
                if from_later % count == 0
                    && let Some(other) = runs[usize::from(from_later == 0)].as_slice().first()
                {
                    let side = usize::from(from_later > 0);
                    let run = runs[side].as_slice();
                    let stretch = gallop(&run[..run.len().min(MOVES)], |item| {
                        comparisons += 1;
                        if side == 0 { compare(other, item).is_ge() } else { compare(item, other).is_lt() }
                    });
                    merged.extend(runs[side].by_ref().take(stretch));
                }
            }
            ((), comparisons)
        });
        step.await;
    }
    for rest in runs {
        move_all(rest, &mut merged).await;
    }
    merged
}

/// As [`slice::partition_point`], with few comparisons if the point is near the start.
fn gallop<T>(items: &[T], mut comes_first: impl FnMut(&T) -> bool) -> usize {
    let mut start = 0;
    let mut end = 1;
    while end <= items.len() && comes_first(&items[end - 1]) {
        start = end;
        end *= 2;
    }
    start + items[start..(end - 1).min(items.len())].partition_point(comes_first)
}
