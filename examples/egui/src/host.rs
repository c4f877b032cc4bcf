use std::time::Duration;

use eframe::egui::Context;
use fiberize::{Executor, Instant, Status};

/// Makes an executor whose new work wakes the window.
pub fn new_executor(context: &Context) -> Executor {
    let context = context.clone();
    Executor::builder().on_wake(move || context.request_repaint()).build()
}

/// Gives fibers a part of this frame, and asks for another only if they need one.
pub fn run_fibers(executor: &mut Executor, context: &Context) {
    match executor.run_for(Duration::from_millis(8)) {
        Status::OutOfTime => context.request_repaint(),
        Status::Waiting { next_timer: Some(due) } => context.request_repaint_after(due - Instant::now()),
        Status::Waiting { next_timer: None } | Status::Done => {}
    }
}
