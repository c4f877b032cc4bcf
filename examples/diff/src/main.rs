//! A diff that never drops a frame: `cargo run --release -p diff -- OLD NEW`.
//!
//! The comparison is a recursive fiber, and a 60 Hz loop gives it 4 ms of each frame. With no arguments, it compares
//! two generated texts, and prints only how that went. It exits as `diff` does: 0 if the files are the same, 1 if they differ, 2 on trouble.

mod lines;
mod myers;
mod unified;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fiberize::{Executor, Status};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const BUDGET: Duration = Duration::from_millis(4);

struct File {
    name: OsString,
    bytes: Vec<u8>,
}

fn main() -> ExitCode {
    let report = |trouble| eprintln!("diff: {trouble}");
    inputs().and_then(diff_in_frames).map_err(report).map_or(2, u8::from).into()
}

/// Returns whether the files differ.
fn diff_in_frames([old, new]: [File; 2]) -> Result<bool, String> {
    let (mut executor, progress) = (Executor::new(), Rc::new(Cell::new(0.0)));
    let shared = progress.clone();
    let mut job = executor.spawn(async move { diff(&old, &new, &shared).await });

    let (mut frames, mut missed, mut worst_overshoot) = (0, 0, Duration::ZERO);
    let mut frame_end = Instant::now();
    loop {
        (frames, frame_end) = (frames + 1, frame_end + FRAME);
        let deadline = Instant::now() + BUDGET;
        let status = executor.run_until(deadline);
        worst_overshoot = worst_overshoot.max(deadline.elapsed());
        while frame_end < Instant::now() {
            (missed, frame_end) = (missed + 1, frame_end + FRAME);
        }
        if status == Status::Done {
            break;
        }
        draw(frames, progress.get());
        std::thread::sleep(frame_end - Instant::now());
    }

    let patch = job.try_join().expect("the executor is done").map_err(|error| error.to_string())?;
    if std::env::args_os().len() > 1 {
        io::stdout().write_all(&patch).map_err(|error| format!("standard output: {error}"))?;
    }
    eprintln!("{frames} frames, {missed} missed, worst overshoot {} µs", worst_overshoot.as_micros());
    Ok(!patch.is_empty())
}

async fn diff(old: &File, new: &File, progress: &Cell<f64>) -> Vec<u8> {
    let lines = [lines::split(&old.bytes).await, lines::split(&new.bytes).await];
    let pairs = myers::common_lines(&lines::shared(&lines).await, progress).await;
    unified::format([&old.name, &new.name], &lines, &pairs).await
}

fn draw(frame: u32, progress: f64) {
    let bar = format!("[{:<30}] {:3.0}%", "#".repeat((progress * 30.0) as usize), progress * 100.0);
    if io::stderr().is_terminal() {
        eprint!("{bar}\r");
    } else if frame.is_multiple_of(15) {
        eprintln!("{bar}");
    }
}

fn inputs() -> Result<[File; 2], String> {
    let read = |name: OsString| match std::fs::read(&name) {
        Ok(bytes) => Ok(File { name, bytes }),
        Err(error) => Err(format!("{}: {error}", name.display())),
    };
    match <[_; 2]>::try_from(std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok([old, new]) => Ok([read(old)?, read(new)?]),
        Err(none) if none.is_empty() => Ok(generated()),
        Err(_) => Err("give two files, OLD and NEW, or none to compare generated text".into()),
    }
}

/// A long list, and the same with some of its lines swapped.
fn generated() -> [File; 2] {
    let mut lines: Vec<_> = (0..60_000).map(|number| format!("entry {}\n", number % 1000)).collect();
    let old = File { name: "old".into(), bytes: lines.concat().into() };
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        lines.swap(random.usize(..60_000), random.usize(..60_000));
    }
    [old, File { name: "new".into(), bytes: lines.concat().into() }]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(old: &str, new: &str) -> String {
        let [old, new] =
            [("a b", old), ("new", new)].map(|(name, text)| File { name: name.into(), bytes: text.into() });
        String::from_utf8(fiberize::block_on(diff(&old, &new, &Cell::new(0.0)))).unwrap()
    }

    #[test]
    fn line_endings_survive() {
        assert_eq!(patch("x\r\ny", "x\r\ny"), "");
        let hunk = "@@ -1,2 +1,2 @@\n x\r\n-y\n\\ No newline at end of file\n+y\r\n";
        assert_eq!(patch("x\r\ny", "x\r\ny\r\n"), format!("--- \"a b\"\n+++ new\n{hunk}"));
        assert!(patch("", "x\n").ends_with("@@ -0,0 +1,1 @@\n+x\n"));
    }

    #[test]
    fn the_patch_is_as_short_as_can_be() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [old, new]: [Vec<_>; 2] = [(); 2].map(|()| (0..random.u8(..30)).map(|_| random.u8(..5)).collect());
            let mut longest = vec![vec![0; new.len() + 1]; old.len() + 1];
            for (i, j) in (0..old.len()).flat_map(|i| (0..new.len()).map(move |j| (i, j))) {
                let matched = longest[i][j] + usize::from(old[i] == new[j]);
                longest[i + 1][j + 1] = matched.max(longest[i][j + 1]).max(longest[i + 1][j]);
            }
            let text = |lines: &[u8]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
            let edits =
                patch(&text(&old), &text(&new)).lines().skip(2).filter(|line| line.starts_with(['-', '+'])).count();
            assert_eq!(edits, old.len() + new.len() - 2 * longest[old.len()][new.len()]);
        }
    }
}
