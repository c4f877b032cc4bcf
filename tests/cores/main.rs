//! Several executors as one. A test blocks on channels to force work onto another core, and never on time.

#[path = "../support/mod.rs"]
mod support;

mod fork;
mod loops;
mod random;
mod spread;
mod threads;

use fiberize::cores::Cores;

fn with_each_count(test: impl Fn(Cores)) {
    for count in [1, 2, 8, 16] {
        test(Cores::with_threads(count).unwrap());
    }
}

fn thread_name() -> String {
    std::thread::current().name().unwrap().into()
}
