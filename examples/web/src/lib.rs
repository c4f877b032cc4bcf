//! The page's heavy job, blocking, as a fiber, and on workers. `serve.sh` builds and serves it.
#![cfg(target_family = "wasm")]

#[path = "../../fractal/mod.rs"]
mod fractal;
mod on_workers;

use std::time::Duration;

use fiberize::host::web::{self, Attached, Policy, WhenHidden};
use fiberize::{Builder, Executor, Priority, checkpoint};
use js_sys::{Function, Promise, Uint8ClampedArray};
use wasm_bindgen::prelude::*;

/// Calls `show(y, pixels)` for each row, without returning in between.
#[wasm_bindgen]
pub fn paint_blocking(show: &Function) -> Result<(), JsValue> {
    for y in fractal::rows() {
        let row: Vec<_> = (0..fractal::WIDTH).map(|x| fractal::pixel(x, y)).collect();
        show_row(show, y, &row)?;
    }
    Ok(())
}

async fn paint(show: Function) -> Result<JsValue, JsValue> {
    for y in fractal::rows() {
        show_row(&show, y, &paint_row(y).await)?;
    }
    Ok(JsValue::UNDEFINED)
}

async fn paint_row(y: usize) -> Vec<[u8; 3]> {
    let mut row = Vec::with_capacity(fractal::WIDTH);
    for x in 0..fractal::WIDTH {
        row.push(fractal::pixel(x, y));
        checkpoint().await;
    }
    row
}

fn show_row(show: &Function, y: usize, row: &[[u8; 3]]) -> Result<JsValue, JsValue> {
    let bytes: Vec<_> = row.iter().flat_map(|&[red, green, blue]| [red, green, blue, 255]).collect();
    show.call2(&JsValue::NULL, &y.into(), &Uint8ClampedArray::from(&bytes[..]))
}

/// The same job as a fiber. Freeing it cancels the job.
#[wasm_bindgen]
pub struct Job {
    /// Resolves when the picture is complete, and is rejected by a cancel.
    #[wasm_bindgen(readonly, getter_with_clone)]
    pub done: Promise,
    _executor: Attached,
}

#[wasm_bindgen]
impl Job {
    #[wasm_bindgen(constructor)]
    pub fn new(policy: &str, show: Function) -> Result<Self, JsError> {
        let budget = Duration::from_millis(4);
        let policy = match policy {
            "idle" => Policy::Idle { max_wait: Duration::from_millis(200) },
            "frame" => Policy::EachFrame { budget, when_hidden: WhenHidden::Continue },
            "fastest" => Policy::Fastest { budget: 2 * budget },
            other => return Err(JsError::new(&format!("there is no policy called {other:?}"))),
        };
        let executor = web::attach(Executor::new(), policy);
        let job = Builder::new().priority(Priority::Low).spawn_on(&executor.spawner(), paint(show));
        Ok(Self { done: web::to_promise(job), _executor: executor })
    }

    /// The page only hands out rows, and shows them. Freeing the job terminates the workers.
    pub fn on_workers(new_worker: Function, show: Function) -> Self {
        let executor = web::attach(Executor::new(), Policy::Fastest { budget: Duration::from_millis(4) });
        let job = executor.spawner().spawn(on_workers::paint(new_worker, show));
        Self { done: web::to_promise(job), _executor: executor }
    }
}
