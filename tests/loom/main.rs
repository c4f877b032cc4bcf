//! Loom models of every protocol between threads, on the real code: `RUSTFLAGS="--cfg loom" cargo test --features node --test loom`.
//!
//! A lost wake-up shows as a deadlock. A missing ordering shows as a stale read of a `Data`.
#![cfg(loom)]

mod actor;
mod cores;
mod graph;
mod kernel;
mod node;
mod promise;
mod semaphore;
mod unblock;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Explores every schedule with up to three preemptions.
fn model(scenario: impl Fn() + Copy + Send + Sync + 'static) {
    model_with(3, scenario);
}

fn model_with(preemptions: usize, scenario: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 100_000;
    // The model's first thread has too small a stack.
    builder.check(move || spawn(scenario).join().unwrap());
}

fn spawn<T: Send + 'static>(code: impl FnOnce() -> T + Send + 'static) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(code).unwrap()
}

/// A value with no ordering of its own: only the library can make a write to it visible.
#[derive(Clone, Default)]
struct Data(Arc<loom::sync::atomic::AtomicUsize>);

impl Data {
    fn write(&self, value: usize) {
        self.0.store(value, loom::sync::atomic::Ordering::Relaxed);
    }

    fn read(&self) -> usize {
        self.0.load(loom::sync::atomic::Ordering::Relaxed)
    }
}

/// A count that the model does not see, and so cannot use to order anything.
#[derive(Clone, Default)]
struct Count(Arc<AtomicUsize>);

impl Count {
    fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A value that counts when it is dropped.
    fn guard(&self) -> impl Send + use<> {
        struct Guard(Count);

        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.add();
            }
        }

        Guard(self.clone())
    }
}
