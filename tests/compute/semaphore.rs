use fiberize::sync::Semaphore;
use fiberize::{JoinHandle, Status};

use crate::support::{Log, Rig, ms, poll_with, test, us, waker_fn, with};

/// Queues a fiber for each count, which logs its number when it is served, and uses its permits up.
fn queue(rig: &mut Rig, semaphore: &Semaphore, log: &Log, counts: &[usize]) -> Vec<JoinHandle<()>> {
    let waiter =
        |(number, &count)| with!(semaphore, log => semaphore.acquire_many(count).await.forget(); log.push(number));
    let handles = counts.iter().enumerate().map(|entry| rig.spawn(waiter(entry))).collect();
    rig.settle();
    handles
}

#[test]
fn the_first_to_come_is_served_first_even_if_a_later_one_wants_less() {
    let (mut rig, semaphore, log) = (Rig::new(), Semaphore::new(1), Log::default());
    queue(&mut rig, &semaphore, &log, &[2, 1, 1]);
    assert!(log.take().is_empty() && semaphore.try_acquire().is_none());
    for (added, served) in [(2, "0, 1"), (5, "2")] {
        semaphore.add_permits(added);
        rig.settle();
        assert_eq!(log.take(), served);
    }
    assert_eq!(semaphore.available(), 4);
}

#[test]
fn a_cancelled_waiter_loses_no_permit_and_holds_nobody_up() {
    for was_served in [false, true] {
        let (mut rig, semaphore, log) = (Rig::new(), Semaphore::new(1), Log::default());
        let waiters = queue(&mut rig, &semaphore, &log, &[2, 1]);
        semaphore.add_permits(was_served.into());
        waiters[0].cancel();
        assert_eq!((rig.settle(), log.take(), semaphore.available()), (Status::Done, "1".into(), was_served.into()));
    }
}

#[test]
fn a_paused_waiter_holds_only_its_own_permit() {
    let (mut rig, semaphore, log) = (Rig::new(), Semaphore::new(0), Log::default());
    queue(&mut rig, &semaphore, &log, &[1, 1])[0].fiber().pause();
    semaphore.add_permits(2);
    rig.settle();
    assert_eq!(log.take(), "1");
}

#[test]
fn a_permit_outlives_the_fiber_that_took_it() {
    let (mut rig, semaphore) = (Rig::new(), Semaphore::new(3));
    let permit = rig.finish(semaphore.acquire_many(2));
    assert!(semaphore.try_acquire_many(2).is_none() && semaphore.try_acquire().is_some());
    drop(permit);
    assert_eq!(semaphore.available(), 3);
}

#[test]
fn a_loop_over_free_permits_keeps_the_deadline() {
    let (mut rig, semaphore) = (Rig::new(), Semaphore::new(1));
    let clock = rig.clock.clone();
    rig.spawn(async move {
        for _ in 0..100 {
            let _permit = semaphore.acquire().await;
            clock.advance(us(300));
        }
    })
    .detach();
    assert_eq!(rig.worst_overshoot(ms(1)), us(200));
}

#[test]
fn serving_a_crowd_keeps_the_deadline() {
    let (mut rig, semaphore) = (Rig::new(), Semaphore::new(0));
    let clock = rig.clock.clone();
    let (slow_waker, began) = (waker_fn(move || clock.advance(us(1))), rig.clock.now());
    let mut crowd: Vec<_> = (0..20_000).map(|_| semaphore.acquire()).collect();
    assert!(crowd.iter_mut().all(|waiter| poll_with(waiter, &slow_waker).is_pending()));
    rig.spawn(with!(semaphore => semaphore.add_permits(20_000))).detach();
    assert!(rig.worst_overshoot(ms(1)) <= us(128));
    assert_eq!(rig.clock.now() - began, ms(20));
}

#[test]
fn closing_ends_every_wait_but_takes_back_no_permit() {
    let (mut rig, semaphore) = (Rig::new(), Semaphore::new(0));
    let mut waiters: Vec<_> = (0..300).map(|_| rig.spawn(semaphore.acquire_owned())).collect();
    rig.settle();
    semaphore.add_permits(1);
    rig.spawn(with!(semaphore => semaphore.close())).detach();
    assert_eq!(rig.settle(), Status::Done);
    let served: Vec<_> = waiters.iter_mut().map(|waiter| waiter.try_join().unwrap().unwrap().is_ok()).collect();
    assert!(served[0] && !served[1..].contains(&true));
    assert_eq!((semaphore.is_closed(), semaphore.available(), semaphore.try_acquire().is_none()), (true, 1, true));
    assert_eq!(rig.finish(semaphore.acquire_owned()).unwrap_err().to_string(), "the semaphore is closed");
}

#[test]
fn permits_can_be_split_merged_and_forgotten() {
    let semaphore = Semaphore::new(10);
    let mut five = semaphore.try_acquire_many(5).unwrap();
    assert!(five.split(6).is_none());
    let mut two = five.split(2).unwrap();
    two.merge(semaphore.try_acquire().unwrap());
    drop(five);
    assert_eq!((two.num_permits(), semaphore.available()), (3, 7));
    assert_eq!([semaphore.forget_permits(2), semaphore.forget_permits(100)], [2, 5]);
    drop(two);
    assert_eq!(semaphore.available(), 3);
}

#[cfg(panic = "unwind")]
#[test]
fn a_plain_acquire_of_a_closed_one_and_a_merge_of_strangers_are_named() {
    use crate::support::{assert_mentions, outside, panic_of};
    let [one, other] = [(); 2].map(|()| Semaphore::new(1));
    assert_mentions(&panic_of(|| one.try_acquire().unwrap().merge(other.try_acquire().unwrap())), &["two semaphores"]);
    one.close();
    assert_mentions(&panic_of(|| outside(one.acquire())), &["closed", "`acquire_owned`"]);
    assert_eq!([one.available(), other.available()], [1, 1]);
}
