//! A computation that borrows, and has an executor of its own.

use std::time::Duration;

use fiberize::host::next_frame;
use fiberize::{Job, checkpoint, park, spawn};

use crate::support::{Log, ms, test, with};

#[test]
fn it_borrows_and_is_advanced_a_slice_at_a_time() {
    let mut numbers = Vec::new();
    let mut job = Job::new(async {
        for number in 0..3 {
            numbers.push(number);
            checkpoint().await;
        }
        &numbers[1..]
    });
    let slices = [(); 4].map(|()| job.run_for(Duration::ZERO));
    assert_eq!(slices, [None, None, None, Some(&[1, 2][..])]);
}

#[test]
fn each_call_is_a_frame() {
    let mut job = Job::new(next_frame());
    assert_eq!([(); 2].map(|()| job.run_for(ms(60_000))), [None, Some(())]);
}

#[test]
fn dropping_it_runs_the_destructors_children_first() {
    let log = Log::default();
    let mut job = Job::new(async {
        let _guard = log.guard("job");
        spawn(with!(log => { let _guard = log.guard("child"); park().await })).await.await
    });
    assert!(job.run_for(ms(60_000)).is_none());
    drop(job);
    assert_eq!(log.take(), "child, job");
    let guard = log.guard("never started");
    drop(Job::new(async move { drop(guard) }));
    assert_eq!(log.take(), "never started");
}

#[cfg(panic = "unwind")]
#[test]
fn its_panic_and_its_misuse_reach_the_caller() {
    use crate::support::{assert_mentions, panic_of};
    assert_mentions(&panic_of(|| Job::new(async { panic!("boom") }).run_for(ms(60_000))), &["boom"]);
    let mut job = Job::new(async {});
    assert_eq!(job.run_for(ms(60_000)), Some(()));
    assert_mentions(&panic_of(|| job.run_for(ms(1))), &["`Job`", "given its result"]);
}
