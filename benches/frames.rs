//! Frame times of a 60 Hz loop beside a long job, blocking and as a fiber: `cargo bench --bench frames [-- FILE.svg]`.

#[path = "../examples/fractal/mod.rs"]
mod fractal;

use std::hint::black_box;
use std::time::{Duration, Instant};

use fiberize::{Executor, checkpoint};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
/// What the job is given of each frame, when it can be stopped.
const BUDGET: Duration = Duration::from_millis(12);
const QUIET_FRAMES: usize = 15;
const ROWS: usize = 100;

fn pixels() -> impl Iterator<Item = [u8; 3]> {
    fractal::rows().take(ROWS).flat_map(|y| (0..fractal::WIDTH).map(move |x| black_box(fractal::pixel(x, y))))
}

/// Calls `work` in each frame until it says that it is done, with quiet frames on either side. Gives each frame's
/// length in milliseconds.
fn frame_times(mut work: impl FnMut() -> bool) -> Vec<f64> {
    let mut times = Vec::new();
    let mut frame = |work: &mut dyn FnMut() -> bool| {
        let (began, is_done) = (Instant::now(), work());
        std::thread::sleep(FRAME.saturating_sub(began.elapsed()));
        times.push(began.elapsed().as_secs_f64() * 1e3);
        is_done
    };
    for _ in 0..QUIET_FRAMES {
        _ = frame(&mut || true);
    }
    while !frame(&mut work) {}
    for _ in 0..QUIET_FRAMES {
        _ = frame(&mut || true);
    }
    times
}

/// A panel with a bar for each frame, as wide as it was long, and as high on a logarithmic scale.
fn panel(title: &str, colour: &str, times: &[f64], top: f64, pixels_per_ms: f64) -> String {
    let (left, base, height) = (64.0, top + 130.0, |millis: f64| millis.log10() * 32.0);
    let longest = times.iter().copied().fold(0.0, f64::max);
    let caption = format!("{title}: {} frames, the longest {longest:.0} ms", times.len());
    println!("{caption}");
    let mut svg = format!("<text x='{left}' y='{}' font-weight='600'>{caption}</text>\n", top + 14.0);
    for millis in [10.0, 100.0, 1000.0] {
        let y = base - height(millis);
        svg += &format!(
            "<path d='M{left} {y:.0}H704' stroke='#ddd'/><text x='58' y='{:.0}' text-anchor='end'>{millis} ms</text>\n",
            y + 4.0
        );
    }
    let mut x = left;
    for &millis in times {
        let (width, height) = (millis * pixels_per_ms, height(millis));
        svg += &format!("<path d='M{x:.1} {base}v-{height:.1}h{:.1}V{base}z' fill='{colour}'/>\n", width - 1.0);
        x += width;
    }
    svg
}

fn main() -> std::io::Result<()> {
    let blocking = frame_times(|| pixels().fold(true, |done, _| done));
    let mut executor = Executor::new();
    let job = executor.spawn(async {
        for _ in pixels() {
            checkpoint().await;
        }
    });
    let sliced = frame_times(|| {
        executor.run_for(BUDGET);
        job.is_finished()
    });

    let span = sliced.iter().sum::<f64>().max(blocking.iter().sum());
    let panels =
        [("One blocking call", "#d9534f", &blocking, 6.0), ("A fiber, 12 ms a frame", "#2a9d8f", &sliced, 156.0)]
            .map(|(title, colour, times, top)| panel(title, colour, times, top, 640.0 / span));
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 720 312' font-family='sans-serif' font-size='12'>\n\
         <rect width='720' height='312' fill='#fff'/>\n{}<text x='64' y='303'>0</text>\
         <text x='704' y='303' text-anchor='end'>{:.1} s</text>\n</svg>\n",
        panels.concat(),
        span / 1e3,
    );
    std::env::args().find(|argument| argument.ends_with(".svg")).map_or(Ok(()), |file| std::fs::write(file, svg))
}
