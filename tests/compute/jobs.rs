//! `Progress` and `Latest`.

use std::future::ready;

use fiberize::compute::{Latest, Progress};
use fiberize::time::sleep;
use fiberize::{Builder, Status, current, spawner};

use crate::support::{Log, Rig, after, finish, hold, ms, test, with};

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
