//! A parser and an interpreter that run in slices of 2 ms, on a stack of 256 KiB: `cargo run --example interpreter`.

mod eval;
mod parser;
mod programs;

use std::time::Duration;

use fiberize::{Executor, Status};

const STACK: usize = 256 << 10;

fn run_programs() {
    for (name, text, expected) in programs::programs() {
        let mut executor = Executor::builder().stack_limit(STACK / 2).build();
        let mut job = executor.spawn(programs::interpret(text));
        while executor.run_for(Duration::from_millis(2)) == Status::OutOfTime {}
        assert_eq!(job.try_join().unwrap().unwrap(), Ok(expected));
        let totals = executor.totals();
        println!("{name}: {expected}, in {} slices, the worst {:.0?} late", totals.slices, totals.worst_overshoot);
    }
}

fn main() {
    std::thread::Builder::new().stack_size(STACK).spawn(run_programs).unwrap().join().unwrap();
}
