//! The job spread over a worker for each core.

use std::collections::VecDeque;

use fiberize::actor::{Event, Mailbox, Reply};
use fiberize::node::Node;
use fiberize::node::workers::{self, Pool};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use crate::{fractal, paint_row, show_row};

/// Each painter has so many rows in hand, so that it never waits for the page.
const ROWS_IN_HAND: usize = 4;

type Row = (usize, Reply<Vec<[u8; 3]>>);

/// `worker.js` calls it.
#[wasm_bindgen]
pub fn work(port: JsValue) {
    workers::serve(port, |node| node.offer("painter", painter));
}

async fn painter(mut mailbox: Mailbox<Row>, (): ()) {
    while let Event::Message((y, reply)) = mailbox.recv().await {
        reply.send(paint_row(y).await);
    }
}

pub async fn paint(new_worker: Function, show: Function) -> Result<JsValue, JsValue> {
    let pool = Pool::builder(new_worker).start(Node::builder("page")).await.map_err(JsError::from)?;
    let mut painters = Vec::new();
    for _ in 0..pool.size() {
        painters.push(pool.spawn::<Row>("painter", ()).await.map_err(JsError::from)?);
    }
    let mut orders =
        fractal::rows().zip(painters.iter().cycle()).map(|(y, painter)| (y, painter.ask(|reply| (y, reply))));
    let mut in_hand: VecDeque<_> = orders.by_ref().take(ROWS_IN_HAND * painters.len()).collect();
    while let Some((y, row)) = in_hand.pop_front() {
        show_row(&show, y, &row.await.map_err(JsError::from)?)?;
        in_hand.extend(orders.next());
    }
    Ok(JsValue::UNDEFINED)
}
