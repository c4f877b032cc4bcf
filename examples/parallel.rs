//! One recursive job, on one core and on all: `cargo run --release --example parallel`.

use std::time::{Duration, Instant};

use fiberize::cores::{Cores, fork};
use fiberize::run;

const SIZE: u32 = 14;

/// The squares of the next row that earlier queens attack: straight down, and along each diagonal.
#[derive(Clone, Copy, Default)]
struct Board([u32; 3]);

impl Board {
    fn with_another_queen(self) -> impl Iterator<Item = Self> {
        let [down, left, right] = self.0;
        let safe = (0..SIZE).map(|column| 1 << column).filter(move |queen| queen & (down | left | right) == 0);
        safe.map(move |queen| Self([down | queen, (left | queen) << 1, (right | queen) >> 1]))
    }

    fn queens(self) -> u32 {
        self.0[0].count_ones()
    }

    fn solutions(self) -> u64 {
        if self.queens() == SIZE { 1 } else { self.with_another_queen().map(Self::solutions).sum() }
    }
}

/// Forks near the root, and leaves the small boards to the plain function.
async fn solutions(board: Board) -> u64 {
    if board.queens() == 4 {
        return board.solutions();
    }
    let (mut branches, mut total) = (Vec::new(), 0);
    for next in board.with_another_queen() {
        branches.push(fork(move || run(solutions(next))).await);
    }
    while let Some(branch) = branches.pop() {
        total += branch.await.expect("no branch fails");
    }
    total
}

fn time_on(cores: Cores) -> Duration {
    let began = Instant::now();
    let count = cores.block_on(|| solutions(Board::default()));
    println!("{} core(s): {count} ways to place {SIZE} queens, in {:.2?}", cores.count(), began.elapsed());
    began.elapsed()
}

fn main() -> std::io::Result<()> {
    let (one, all) = (time_on(Cores::with_threads(1)?), time_on(Cores::new()?));
    println!("speed-up: {:.2}", one.div_duration_f64(all));
    Ok(())
}
