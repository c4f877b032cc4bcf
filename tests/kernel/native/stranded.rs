//! Work that has been put off gets done, whatever the host does next.

use std::sync::mpsc;
use std::time::Duration;

use fiberize::actor::{self, Event, Mailbox, Reply};
use fiberize::sync::Semaphore;
use fiberize::{Executor, Priority, park};

use crate::support::{Rig, Tally, at, hold, ms, on_another_thread, poll_with, us, waker_fn, with};

const WAITERS: usize = 1000;

/// Has a fiber call `release`, and then leaves the executor alone until every one of `waits` has been woken.
fn assert_all_are_woken<F: Future + Unpin>(mut rig: Rig, mut waits: Vec<F>, release: impl FnOnce() + 'static) {
    let (sender, wakes) = mpsc::channel();
    let waker = waker_fn(move || sender.send(()).unwrap());
    assert!(waits.iter_mut().all(|wait| poll_with(wait, &waker).is_pending()));
    let releaser = rig.spawn(async { release() });
    rig.steps_until(|| releaser.is_finished());
    for _ in 0..waits.len() {
        wakes.recv_timeout(Duration::from_secs(60)).expect("a waiter has been stranded");
    }
    assert!(waits.iter_mut().all(|wait| poll_with(wait, &waker).is_ready()));
}

#[test]
fn waiters_for_permits_are_woken_though_the_host_runs_no_further_slice() {
    let semaphore = Semaphore::new(0);
    let waits = (0..WAITERS).map(|_| semaphore.acquire()).collect();
    assert_all_are_woken(Rig::new(), waits, move || semaphore.add_permits(WAITERS));
}

#[test]
fn waiters_for_a_shared_promise_are_woken_though_the_host_runs_no_further_slice() {
    let mut rig = Rig::new();
    let (sender, replies) = mpsc::channel();
    let forward = async move |mut mailbox: Mailbox<Reply<()>>| {
        if let Event::Message(reply) = mailbox.recv().await {
            sender.send(reply.delegate()).unwrap();
        }
    };
    let answer = actor::Builder::new().spawn_on(&rig.spawner(), forward).ask(|reply| reply).shared();
    rig.settle();
    assert_all_are_woken(rig, vec![answer; WAITERS], move || replies.recv().unwrap().send(()));
}

#[test]
fn without_an_alarm_no_thread_takes_over() {
    let (mut rig, semaphore) = (Rig::with(|builder, _| builder.alarm(false)), Semaphore::new(0));
    let (sender, wakes) = mpsc::channel();
    let waker = waker_fn(move || sender.send(()).unwrap());
    let mut waits: Vec<_> = (0..WAITERS).map(|_| semaphore.acquire()).collect();
    assert!(waits.iter_mut().all(|wait| poll_with(wait, &waker).is_pending()));
    let releaser = rig.spawn(async move { semaphore.add_permits(WAITERS) });
    rig.steps_until(|| releaser.is_finished());
    assert_eq!(wakes.try_iter().count(), 1);
    assert!(wakes.recv_timeout(ms(400)).is_err());
    rig.settle();
    assert_eq!(wakes.try_iter().count(), WAITERS - 1);
}

#[test]
fn a_free_permit_can_be_taken_before_the_wakes_are_done() {
    let (mut rig, semaphore, wakes) = (Rig::new(), Semaphore::new(0), Tally::default());
    let mut waits: Vec<_> = (0..WAITERS).map(|_| semaphore.acquire()).collect();
    assert!(waits.iter_mut().all(|wait| poll_with(wait, &wakes.waker()).is_pending()));
    rig.spawn(with!(semaphore => semaphore.add_permits(WAITERS + 1))).detach();
    rig.step();
    let spare = semaphore.try_acquire();
    assert!(spare.is_some() && semaphore.try_acquire().is_none());
    assert!(poll_with(&mut waits[WAITERS - 1], &wakes.waker()).is_ready());
}

#[test]
fn a_fiber_may_block_its_thread_on_the_waiters_that_it_has_released() {
    let (semaphore, (sender, permits)) = (Semaphore::new(0), mpsc::channel());
    let mut waits: Vec<_> = (0..3).map(|_| semaphore.acquire()).collect();
    let waker = waker_fn(move || sender.send(()).unwrap());
    assert!(waits.iter_mut().all(|wait| poll_with(wait, &waker).is_pending()));
    fiberize::block_on(async {
        semaphore.add_permits(3);
        for _ in 0..3 {
            permits.recv_timeout(Duration::from_secs(60)).expect("a waiter has been stranded");
        }
    });
}

#[test]
fn block_on_and_drive_finish_an_actors_clean_up_before_they_return() {
    let drivers: [fn(&mut Executor, fiberize::JoinHandle<()>); 2] = [
        |executor, root| executor.block_on(root).unwrap(),
        |executor, root| futures_lite::future::block_on(executor.drive(ms(1), root)).unwrap(),
    ];
    for drive in drivers {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let pid = actor::Builder::new().spawn_on(&rig.spawner(), hold);
        for _ in 0..WAITERS {
            assert!(pid.send((rig.slow_to_drop(us(100)), drops.guard())).is_ok());
        }
        let mut exited = pid.exited();
        let root = rig.spawn(with!(drops =>
            pid.kill();
            while drops.get() == 0 {
                fiberize::yield_now().await;
            }
        ));
        drive(&mut rig, root);
        assert_eq!(drops.get(), WAITERS);
        assert!(poll_with(&mut exited, &drops.waker()).is_ready());
    }
}

#[test]
fn a_high_fibers_wake_from_another_thread_does_not_wait_for_those_of_low_ones() {
    let mut rig = Rig::new();
    let crowd: Vec<_> = (0..10 * WAITERS).map(|_| at(Priority::Low).spawn_on(&rig.spawner(), park()).fiber()).collect();
    let (sender, receiver) = futures_channel::oneshot::channel();
    let parked = at(Priority::High).spawn_on(&rig.spawner(), park()).fiber();
    let receiving = at(Priority::High).spawn_on(&rig.spawner(), receiver);
    let reader = async |mut mailbox: Mailbox<()>| drop(mailbox.recv().await);
    let reader = actor::Builder::new().priority(Priority::High).spawn_on(&rig.spawner(), reader);
    rig.settle();
    let spawner = rig.send_spawner();
    let spawned = on_another_thread(|| {
        for fiber in &crowd {
            fiber.unpark();
            spawner.spawn(async || ()).detach();
        }
        parked.unpark();
        sender.send(()).unwrap();
        reader.send(()).unwrap();
        at(Priority::High).spawn_via(&spawner, async || ())
    });
    let all_have_run =
        || parked.is_finished() && receiving.is_finished() && !reader.is_alive() && spawned.is_finished();
    assert!(rig.steps_until(all_have_run) <= 10);
}
