use fiberize::block_on;
use fiberize::sync::Semaphore;
use futures_lite::future::poll_once;

use crate::{Data, model, model_with, spawn};

#[test]
fn a_release_races_a_wait_and_publishes_what_came_before() {
    model(|| {
        let (semaphore, data) = (Semaphore::new(1), Data::default());
        let (permit, written) = (semaphore.try_acquire(), data.clone());
        spawn(move || {
            written.write(1);
            drop(permit);
        });
        let _permit = block_on(semaphore.acquire());
        assert_eq!(data.read(), 1);
    });
}

#[test]
fn a_release_races_a_cancel_and_the_permit_reaches_the_next_waiter() {
    model(|| {
        let semaphore = Semaphore::new(1);
        let permit = semaphore.try_acquire();
        block_on(async {
            let (mut first, mut second) = (semaphore.acquire(), semaphore.acquire());
            assert!(poll_once(&mut first).await.is_none() && poll_once(&mut second).await.is_none());
            spawn(move || drop(permit));
            drop(first);
            drop(second.await);
        });
        assert_eq!(semaphore.available(), 1);
    });
}

#[test]
fn wakes_that_a_fiber_has_put_off_race_the_waiters_on_another_thread() {
    model_with(2, || {
        let semaphore = Semaphore::new(0);
        let releaser = semaphore.clone();
        block_on(async {
            let mut waiters = [(); 3].map(|()| semaphore.acquire());
            for waiter in &mut waiters {
                assert!(poll_once(waiter).await.is_none());
            }
            spawn(move || block_on(async move { releaser.add_permits(2) }));
            let [first, cancelled, last] = waiters;
            drop(cancelled);
            let _permits = (last.await, first.await);
        });
        assert_eq!(semaphore.available(), 2);
    });
}

#[test]
fn a_close_races_a_release_and_a_wait_and_no_permit_is_lost() {
    model_with(2, || {
        let semaphore = Semaphore::new(1);
        let (permit, closer) = (semaphore.try_acquire(), semaphore.clone());
        let threads = [spawn(move || drop(permit)), spawn(move || closer.close())];
        drop(block_on(semaphore.acquire_owned()));
        for thread in threads {
            thread.join().unwrap();
        }
        assert_eq!(semaphore.available(), 1);
    });
}
