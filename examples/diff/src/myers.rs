//! Myers's difference algorithm in linear space: find a point halfway along a shortest edit script, and recurse.
//!
//! It is the textbook's code, with `#[fiber]` on it.

use std::cell::Cell;
use std::ops::Range;

use fiberize::fiber;

use crate::lines::Candidates;

/// The numbers, in each file, of the lines of a longest common subsequence.
pub async fn common_lines([old, new]: &[Candidates; 2], progress: &Cell<f64>) -> Vec<[usize; 2]> {
    let diagonals = old.texts.len() + new.texts.len() + 3;
    let mut search = Search { old, new, progress, pairs: Vec::new(), reach: [vec![0; diagonals], vec![0; diagonals]] };
    search.compare(0..old.texts.len(), 0..new.texts.len(), 1.0).await;
    search.pairs
}

struct Search<'a> {
    old: &'a Candidates,
    new: &'a Candidates,
    progress: &'a Cell<f64>,
    pairs: Vec<[usize; 2]>,
    /// How many old lines the searches from the front and from the back have passed, on each diagonal.
    reach: [Vec<usize>; 2],
}

#[fiber]
impl Search<'_> {
    /// Pairs up the lines in two ranges, which is a `share` of the whole job.
    async fn compare(&mut self, mut old: Range<usize>, mut new: Range<usize>, share: f64) {
        while !old.is_empty() && !new.is_empty() && self.old.texts[old.start] == self.new.texts[new.start] {
            self.pairs.push([self.old.line_numbers[old.start], self.new.line_numbers[new.start]]);
            (old.start, new.start) = (old.start + 1, new.start + 1);
        }
        let (old_end, new_end) = (old.end, new.end);
        while !old.is_empty() && !new.is_empty() && self.old.texts[old.end - 1] == self.new.texts[new.end - 1] {
            (old.end, new.end) = (old.end - 1, new.end - 1);
        }
        if old.is_empty() || new.is_empty() {
            self.progress.update(|done| done + share);
        } else {
            let (x, y) = self.midpoint(&self.old.texts[old.clone()], &self.new.texts[new.clone()], share / 2.0).await;
            self.compare(old.start..old.start + x, new.start..new.start + y, share / 4.0).await;
            self.compare(old.start + x..old.end, new.start + y..new.end, share / 4.0).await;
        }
        if old.end < old_end {
            self.compare(old.end..old_end, new.end..new_end, 0.0).await;
        }
    }

    /// Searches from both ends, one more edit at a time, until the two searches meet.
    async fn midpoint(&mut self, old: &[usize], new: &[usize], share: f64) -> (usize, usize) {
        let (n, m, done_before) = (old.len(), new.len(), self.progress.get());
        // The point (x, y) lies on the diagonal x - y + m + 1, counted from whichever end the search began at.
        let diagonals = |edits: usize| {
            let (low, high) = (edits.abs_diff(m) + 1, m + n + 1 - edits.abs_diff(n));
            (low..=high).step_by(2)
        };
        for edits in 0.. {
            let mut furthest = 0;
            for side in [0, 1] {
                let at = |lines: &[usize], index: usize| lines[if side == 0 { index } else { lines.len() - 1 - index }];
                for diagonal in diagonals(edits) {
                    let reach = &mut self.reach[side];
                    let by_deleting = (diagonal > 1 && diagonal + edits > m + 1).then(|| reach[diagonal - 1] + 1);
                    let by_inserting = (diagonal <= m + n && diagonal < m + 1 + edits).then(|| reach[diagonal + 1]);
                    let mut x = by_deleting.max(by_inserting).unwrap_or(0).min(n).min(diagonal - 1);
                    let mut y = x + m + 1 - diagonal;
                    while x < n && y < m && at(old, x) == at(new, y) {
                        (x, y) = (x + 1, y + 1);
                    }
                    (reach[diagonal], furthest) = (x, furthest.max(x + y));

                    let opposite = n + m + 2 - diagonal;
                    let was_searched = (n + m) % 2 != side && opposite.abs_diff(m + 1) < edits + side;
                    if was_searched && x + self.reach[1 - side][opposite] >= n {
                        self.progress.set(done_before + share);
                        return if side == 0 { (x, y) } else { (n - x, m - y) };
                    }
                }
            }
            // The work grows with the square of the distance covered.
            self.progress.set(done_before + share * (2.0 * furthest as f64 / (n + m) as f64).min(1.0).powi(2));
        }
        unreachable!("the searches meet by the time that each has made half of all possible edits")
    }
}
