//! `Progress` and `Latest`.

use std::future::ready;

use fiberize::compute::{Latest, Progress};
use fiberize::time::sleep;
use fiberize::{Builder, Status, current, spawner};

use crate::support::{Log, Rig, after, finish, hold, ms, on_drop, test, with};

#[test]
fn progress_is_read_between_slices_and_after_a_cancel() {
    let (mut rig, progress) = (Rig::new(), Progress::new(0));
    let job = rig.spawn(with!(progress => for percent in 1.. { progress.set(percent); sleep(ms(1)).await }));
    for percent in 1..=3 {
        rig.settle();
        assert_eq!(progress.get(), percent);
        rig.clock.advance(ms(1));
    }
    job.cancel();
    assert_eq!((rig.settle(), progress.get()), (Status::Done, 3));
}

#[test]
fn the_latest_job_wins() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let mut slot = Latest::new(rig.spawner());
    slot.start(after(hold(log.guard("first dropped")), 1));
    rig.settle();
    assert!(slot.is_running() && slot.try_join().is_none());
    slot.start(ready(2));
    rig.settle();
    slot.start(ready(3));
    assert!(slot.try_join().is_none(), "a stale result was given");
    rig.settle();
    assert_eq!((slot.is_running(), slot.try_join().unwrap().unwrap(), log.take()), (false, 3, "first dropped".into()));
    assert!(slot.try_join().is_none());

    slot.start(after(hold(()), 4));
    drop(slot);
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn a_fiber_can_wait_for_the_latest_job() {
    finish(async {
        let mut slot = Latest::with_options(spawner(), Builder::new().name("search"));
        assert!(slot.join().await.is_none());
        slot.start(async { current() });
        assert_eq!(slot.join().await.unwrap().unwrap().name(), Some("search"));
        assert!(slot.join().await.is_none());
    });
}

#[test]
fn progress_is_changed_and_read_in_place() {
    let progress = Progress::new(vec![1]);
    assert_eq!(progress.update(|found| found.pop()), Some(1));
    assert!(progress.with(Vec::is_empty));
}

#[test]
fn a_job_restarts_only_for_a_new_key_and_has_its_own_progress() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let mut slot = Latest::new(rig.spawner()).with_key::<&str>().with_progress::<usize>();
    for (typed, starts) in [("f", true), ("f", false), ("fi", true), ("fi", false)] {
        let job = |&typed: &&'static str, progress: Progress<usize>| {
            with!(log => {
                log.push(typed);
                progress.set(typed.len());
                let _stale = on_drop(|| progress.set(99));
                hold(()).await
            })
        };
        assert_eq!(slot.start_if_changed(typed, job), starts);
        assert_eq!(slot.progress().get(), if starts { 0 } else { typed.len() });
        rig.settle();
        assert_eq!(slot.progress().get(), typed.len());
    }
    assert_eq!(log.take(), "f, fi");
    slot.cancel();
    assert!(slot.start_if_changed("fi", |_, _| ready(())));
}

#[test]
fn a_slot_that_finishes_first_gives_results_while_the_input_keeps_changing() {
    let mut rig = Rig::new();
    let mut slot = Latest::new(rig.spawner()).finish_first();
    let mut results = Vec::new();
    for frame in 0..20 {
        if frame < 10 {
            slot.start(async move { after(sleep(ms(3)), frame).await });
        }
        rig.settle();
        results.extend(slot.try_join().map(Result::unwrap));
        rig.clock.advance(ms(1));
    }
    assert_eq!((results, slot.is_running()), (vec![0, 3, 7, 9], false));
}
