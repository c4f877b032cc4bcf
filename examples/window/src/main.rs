//! An animation that stays smooth while a fractal fills in: `cargo run --release -p window`.
//!
//! With `--once` it closes when the fractal is done, and prints how the frames went.

#[path = "../../fractal/mod.rs"]
mod fractal;

use std::error::Error;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fiberize::host::{self, Pacer};
use fiberize::{Executor, Status, checkpoint};
use fractal::{HEIGHT, WIDTH};
use softbuffer::{Context, Surface};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::{StartCause, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoop};
use winit::window::{Window, WindowId};

type Screen = Surface<Rc<Window>, Rc<Window>>;
type Outcome<T = ()> = Result<T, Box<dyn Error>>;

struct Picture(Vec<u32>);

async fn paint_fractal() {
    for (x, y) in fractal::rows().flat_map(|y| (0..WIDTH).map(move |x| (x, y))) {
        let [red, green, blue] = fractal::pixel(x, y);
        host::with(|Picture(pixels)| pixels[y * WIDTH + x] = u32::from_be_bytes([0, red, green, blue]));
        checkpoint().await;
    }
}

struct App {
    executor: Executor,
    pacer: Pacer,
    picture: Picture,
    screen: Option<Screen>,
    frames: Vec<Instant>,
    closes_when_done: bool,
    outcome: Outcome,
}

impl App {
    fn frame(&mut self, event_loop: &ActiveEventLoop) -> Outcome {
        let began = Instant::now();
        self.draw(began)?;
        let status = host::lend(&mut self.picture, || self.executor.run_until(self.pacer.deadline(began)));
        if status == Status::OutOfTime || self.frames.is_empty() {
            self.frames.push(began);
        } else if self.closes_when_done {
            event_loop.exit();
        }
        event_loop.set_control_flow(ControlFlow::WaitUntil(began + self.pacer.period()));
        Ok(())
    }

    fn draw(&mut self, now: Instant) -> Outcome {
        let Some(screen) = &mut self.screen else { return Ok(()) };
        let mut pixels = screen.buffer_mut()?;
        pixels.copy_from_slice(&self.picture.0);
        let seconds = self.frames.first().map_or(0.0, |&first| (now - first).as_secs_f64());
        for dot in 0..12 {
            let (sine, cosine) = (3.0 * seconds - 0.3 * f64::from(dot)).sin_cos();
            let (x, y, radius) = ((90.0 + 50.0 * cosine) as isize, (90.0 + 50.0 * sine) as isize, 9 - dot as isize / 2);
            let square = (-radius..radius).flat_map(|right| (-radius..radius).map(move |down| (right, down)));
            for (right, down) in square.filter(|(right, down)| right * right + down * down < radius * radius) {
                pixels[(y + down) as usize * WIDTH + (x + right) as usize] = 0xff_ff_ff;
            }
        }
        Ok(pixels.present()?)
    }

    fn stop_on_error(&mut self, outcome: Outcome, event_loop: &ActiveEventLoop) {
        if outcome.is_err() {
            self.outcome = outcome;
            event_loop.exit();
        }
    }
}

fn open_window(event_loop: &ActiveEventLoop) -> Outcome<Screen> {
    let size = PhysicalSize::new(WIDTH as u32, HEIGHT as u32);
    let attributes = Window::default_attributes().with_title("fiberize").with_inner_size(size).with_resizable(false);
    let window = Rc::new(event_loop.create_window(attributes)?);
    let mut screen = Surface::new(&Context::new(window.clone())?, window)?;
    screen.resize(NonZeroU32::try_from(size.width)?, NonZeroU32::try_from(size.height)?)?;
    Ok(screen)
}

impl ApplicationHandler for App {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let opened = open_window(event_loop).map(|screen| self.screen = Some(screen));
        self.stop_on_error(opened, event_loop);
        event_loop.set_control_flow(ControlFlow::wait_duration(Duration::ZERO));
    }

    fn new_events(&mut self, event_loop: &ActiveEventLoop, cause: StartCause) {
        if matches!(cause, StartCause::ResumeTimeReached { .. }) {
            let outcome = self.frame(event_loop);
            self.stop_on_error(outcome, event_loop);
        }
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        if event == WindowEvent::CloseRequested {
            event_loop.exit();
        }
    }
}

fn main() -> Outcome {
    let executor = Executor::new();
    executor.spawn(paint_fractal()).detach();
    let mut app = App {
        executor,
        pacer: Pacer::new(60.0),
        picture: Picture(vec![0x10_14_1c; WIDTH * HEIGHT]),
        screen: None,
        frames: Vec::new(),
        closes_when_done: std::env::args().any(|argument| argument == "--once"),
        outcome: Ok(()),
    };
    EventLoop::new()?.run_app(&mut app)?;
    app.outcome?;

    let mut gaps: Vec<_> = app.frames.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort();
    if let Some(longest) = gaps.last() {
        println!("{} frames during the job: median {:.1?}, longest {longest:.1?}", gaps.len(), gaps[gaps.len() / 2]);
    }
    Ok(())
}
