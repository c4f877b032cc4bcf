//! A semaphore made of `park` and `unpark` alone: `cargo run --example semaphore`.
//!
//! It teaches the two syscalls. Unlike `sync::Semaphore`, it is not safe to cancel a fiber that waits for it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use fiberize::{Fiber, block_on, current, park, spawn, time::sleep, unpark};

struct Semaphore {
    permits: Cell<u32>,
    queue: RefCell<VecDeque<Fiber>>,
}

impl Semaphore {
    async fn acquire(&self) {
        let me = current();
        self.queue.borrow_mut().push_back(me.clone());
        // Anyone may unpark a fiber, so the condition is checked in a loop. An unpark that comes between the check
        // and the `park` is kept, so none is lost.
        while self.permits.get() == 0 || self.first() != Some(me.clone()) {
            park().await;
        }
        self.queue.borrow_mut().pop_front();
        self.permits.update(|permits| permits - 1);
        self.let_the_first_look().await;
    }

    async fn release(&self) {
        self.permits.update(|permits| permits + 1);
        self.let_the_first_look().await;
    }

    async fn let_the_first_look(&self) {
        if let Some(first) = self.first() {
            unpark(&first).await;
        }
    }

    fn first(&self) -> Option<Fiber> {
        self.queue.borrow().front().cloned()
    }
}

fn main() {
    let tables = Rc::new(Semaphore { permits: Cell::new(2), queue: RefCell::default() });
    block_on(async {
        for guest in 1..=5 {
            let tables = tables.clone();
            let visit = async move {
                tables.acquire().await;
                println!("guest {guest} sits down; free tables: {}", tables.permits.get());
                sleep(Duration::from_millis(20 * guest)).await;
                println!("guest {guest} leaves");
                tables.release().await;
            };
            spawn(visit).await.detach();
        }
    });
}
