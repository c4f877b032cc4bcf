//! The heavy job of the `window` and `web` examples: a view of the Mandelbrot set, painted from the middle outwards.

pub const WIDTH: usize = 960;
pub const HEIGHT: usize = 540;

const CENTRE: (f64, f64) = (-0.743_643_887_037_151, 0.131_825_904_205_33);
const PIXEL: f64 = 4e-5 / WIDTH as f64;
const MAX_ITERATIONS: u32 = 3000;
/// Where a pixel is sampled, across and down.
const GRID: [f64; 3] = [0.17, 0.5, 0.83];

pub fn rows() -> impl Iterator<Item = usize> {
    (0..HEIGHT / 2).flat_map(|away| [HEIGHT / 2 + away, HEIGHT / 2 - 1 - away])
}

/// Red, green and blue.
pub fn pixel(x: usize, y: usize) -> [u8; 3] {
    let samples = GRID.map(|right| GRID.map(|down| colour(x as f64 + right, y as f64 + down)));
    let samples = samples.as_flattened();
    [0, 1, 2].map(|channel| (samples.iter().map(|sample| sample[channel]).sum::<f64>() * 255.0 / 9.0) as u8)
}

fn colour(x: f64, y: f64) -> [f64; 3] {
    let c = (CENTRE.0 + (x - WIDTH as f64 / 2.0) * PIXEL, CENTRE.1 + (y - HEIGHT as f64 / 2.0) * PIXEL);
    let (mut re, mut im) = (0.0_f64, 0.0_f64);
    for iteration in 0..MAX_ITERATIONS {
        (re, im) = (re * re - im * im + c.0, 2.0 * re * im + c.1);
        let size = re * re + im * im;
        if size > 256.0 {
            let depth = (f64::from(iteration) - size.log2().log2()).max(1.0).ln() * 4.0;
            return [0.0, 0.6, 1.1].map(|phase| 0.5 + 0.5 * (depth + phase).cos());
        }
    }
    [0.0; 3]
}
