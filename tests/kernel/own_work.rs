//! The executor's own work: each destructor or waker that it runs is a step, and all of it has a fiber's priority.

use std::time::Duration;

use fiberize::actor::{self, Mailbox, Reply};
use fiberize::graph::Graph;
use fiberize::host::next_frame;
use fiberize::sync::Semaphore;
use fiberize::time::sleep;
use fiberize::{JoinHandle, Priority, Status, checkpoint, park, spawn};
use futures_lite::future::zip;

use crate::support::{Log, Rig, Shelf, Tally, at, hold, ms, poll_with, test, us, with};

const COST: Duration = us(500);
/// How many slices of one step count as soon.
const SOON: usize = 10;
const CROWD: usize = 10_000;

#[track_caller]
fn assert_within_one_step(mut rig: Rig, items: usize) {
    let began = rig.clock.now();
    let worst = rig.worst_overshoot(us(1100));
    assert!(worst <= COST, "{worst:?}");
    assert_eq!(rig.clock.now() - began, COST * items as u32);
}

/// Runs 100 futures to their first wait with wakers that are slow, and then has a fiber call `release`.
#[track_caller]
fn assert_each_wake_is_a_step<F: Future + Unpin + 'static>(
    mut rig: Rig,
    wait: impl Fn() -> F + 'static,
    release: impl FnOnce(&Rig, &JoinHandle<()>),
) {
    let wakes = Tally::default();
    let waker = rig.slow_waker(COST, &wakes);
    let holder = rig.spawn(async move {
        let mut waits: Vec<_> = (0..100).map(|_| wait()).collect();
        assert!(waits.iter_mut().all(|wait| poll_with(wait, &waker).is_pending()));
        hold(waits).await;
    });
    rig.run_for(ms(1));
    release(&rig, &holder);
    assert_within_one_step(rig, 100);
    assert_eq!(wakes.get(), 100);
}

#[test]
fn each_wake_of_another_crates_waker_is_a_step() {
    assert_each_wake_is_a_step(Rig::new(), || sleep(ms(5)), |rig, _| rig.clock.advance(ms(5)));
    assert_each_wake_is_a_step(Rig::new(), next_frame, |_, _| {});
    assert_each_wake_is_a_step(Rig::new(), park, |_, holder| holder.fiber().unpark());

    let semaphore = Semaphore::new(0);
    let waiters = semaphore.clone();
    let release = |rig: &Rig, _: &_| rig.spawn(async move { semaphore.add_permits(100) }).detach();
    assert_each_wake_is_a_step(Rig::new(), move || waiters.acquire(), release);

    let rig = Rig::new();
    let pid = actor::Builder::new().spawn_on(&rig.spawner(), hold::<Mailbox<Reply<()>>>);
    let (watched, answer) = (pid.clone(), pid.ask(|reply| reply).shared());
    let kill = |_: &Rig, _: &_| pid.kill();
    let count = Tally::default();
    let wait = move || -> std::pin::Pin<Box<dyn Future<Output = ()>>> {
        count.add();
        let (exited, answer) = (watched.exited(), answer.clone());
        if count.get() % 2 == 0 {
            Box::pin(async { drop(exited.await) })
        } else {
            Box::pin(async { drop(answer.await) })
        }
    };
    assert_each_wake_is_a_step(rig, wait, kill);
}

#[test]
fn each_message_of_a_dead_actor_is_a_step_apart_from_its_own_destructors() {
    let mut rig = Rig::new();
    let state = rig.slow_to_drop(COST);
    let pid = actor::Builder::new().spawn_on(&rig.spawner(), async |mailbox| hold((state, mailbox)).await);
    for _ in 0..100 {
        assert!(pid.send(rig.slow_to_drop(COST)).is_ok());
    }
    rig.settle();
    pid.kill();
    assert_eq!(rig.timed(us(1)).1, COST);
    assert_within_one_step(rig, 100);
}

#[test]
fn each_closure_of_a_task_that_never_runs_is_a_step() {
    let rig = Rig::new();
    let graph = Graph::new(rig.send_spawner());
    for _ in 0..100 {
        let input = rig.slow_to_drop(COST);
        graph.create(async move || Ok(input));
    }
    rig.spawn(async move { graph.cancel_all() }).detach();
    assert_within_one_step(rig, 100);
}

#[test]
fn an_unwanted_output_and_a_joiners_waker_are_steps_after_the_fibers_last() {
    let (rig, wakes) = (Rig::new(), Tally::default());
    let mut handles = Vec::new();
    for _ in 0..20 {
        let last_step = || {
            let (clock, output) = (rig.clock.clone(), rig.slow_to_drop(COST));
            async move || {
                clock.advance(COST);
                output
            }
        };
        rig.spawn(last_step()()).detach();
        rig.send_spawner().spawn(last_step()).detach();
        let clock = rig.clock.clone();
        let mut joined = rig.spawn(async move { clock.advance(COST) });
        assert!(poll_with(&mut joined, &rig.slow_waker(COST, &wakes)).is_pending());
        handles.push(joined);
    }
    assert_within_one_step(rig, 120);
}

#[test]
fn a_flood_of_one_kind_starves_neither_another_kind_nor_the_fibers() {
    let mut rig = Rig::new();
    let pid = actor::Builder::new().spawn_on(&rig.spawner(), hold);
    for _ in 0..CROWD {
        assert!(pid.send(rig.slow_to_drop(us(10))).is_ok());
    }
    let sleeper = rig.spawn(async { (sleep(ms(1)).await, checkpoint().await) });
    rig.settle();
    pid.kill();
    rig.clock.advance(ms(1));
    let sent = rig.send_spawner().spawn(async || ());
    assert!(rig.steps_until(|| sleeper.is_finished() && sent.is_finished()) <= 2 * SOON);
}

fn crowd<F: Future + 'static>(rig: &mut Rig, priority: Priority, child: impl Fn() -> F + 'static) -> JoinHandle<()> {
    let parent = at(priority).spawn_on(&rig.spawner(), async move {
        for _ in 0..CROWD {
            spawn(child()).await.detach();
        }
    });
    rig.settle();
    parent
}

#[test]
fn a_high_fibers_timer_does_not_wait_for_earlier_ones_of_other_priorities() {
    for priority in [Priority::Normal, Priority::Low] {
        let mut rig = Rig::new();
        let _crowd = crowd(&mut rig, priority, || sleep(ms(10)));
        let urgent = at(Priority::High).spawn_on(&rig.spawner(), sleep(ms(11)));
        rig.settle();
        rig.clock.advance(ms(16));
        assert_eq!(rig.steps_until(|| urgent.is_finished()), 1);
    }
}

#[test]
fn a_high_fibers_frame_does_not_wait_for_that_of_low_ones() {
    let mut rig = Rig::new();
    let animate = async || {
        loop {
            next_frame().await;
        }
    };
    let _crowd = crowd(&mut rig, Priority::Low, animate);
    let urgent = at(Priority::High).spawn_on(&rig.spawner(), next_frame());
    assert!(rig.steps_until(|| urgent.is_finished()) <= SOON);
}

#[test]
fn a_high_fiber_does_not_wait_for_a_change_that_passes_down_another_subtree() {
    for change in [fiberize::Fiber::cancel, fiberize::Fiber::pause] {
        let mut rig = Rig::new();
        let crowd = crowd(&mut rig, Priority::Low, park);
        let urgent = at(Priority::High).spawn_on(&rig.spawner(), park());
        rig.settle();
        change(&crowd.fiber());
        urgent.fiber().unpark();
        assert_eq!(rig.steps_until(|| urgent.is_finished()), 1);
    }
}

#[test]
fn a_high_descendant_takes_no_step_while_a_change_is_on_its_way_to_it() {
    async fn nest(generations: usize, last: impl Future<Output = ()> + 'static) {
        if generations == 0 {
            at(Priority::High).spawn(last).await.detach();
        } else {
            spawn(Box::pin(nest(generations - 1, last))).await.detach();
        }
    }

    // The deeper one has too many ancestors to look at before its turn.
    for generations in [3, 2000] {
        let (mut rig, steps, log) = (Rig::new(), Tally::default(), Log::default());
        let (guard, busy) = (log.guard("dropped"), rig.busy(us(1), &steps));
        let root = at(Priority::Low).spawn_on(&rig.spawner(), async move {
            nest(generations, async move { (busy.await, drop(guard)).0 }).await;
            for _ in 0..CROWD {
                spawn(park()).await.detach();
            }
        });
        while rig.fiber_count() < CROWD + generations + 2 {
            rig.run_for(ms(4));
        }
        steps.take();
        root.fiber().pause();
        for _ in 0..5 {
            _ = rig.step();
        }
        root.fiber().resume();
        root.fiber().pause();
        rig.settle();
        assert_eq!(steps.get(), 0);

        root.fiber().resume();
        rig.steps_until(|| steps.take() > 0);
        root.cancel();
        assert_eq!((rig.settle(), steps.get(), log.take()), (Status::Done, 0, "dropped".into()));
    }
}

#[test]
fn children_may_finish_while_a_change_is_passing_over_them() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let family = with!(drops =>
        for number in 0..CROWD {
            let guard = drops.guard();
            let child = async move {
                if number % 2 == 1 {
                    return hold(guard).await;
                }
                loop {
                    fiberize::yield_now().await;
                }
            };
            at(Priority::High).spawn(child).await.detach();
        }
    );
    let root = at(Priority::High).spawn_on(&rig.spawner(), async { at(Priority::Low).spawn(family).await.await });
    while rig.fiber_count() < CROWD + 2 {
        rig.run_for(ms(4));
    }
    root.cancel();
    assert_eq!((rig.settle(), drops.get()), (Status::Done, CROWD));
}

#[test]
fn a_high_waiter_does_not_wait_for_the_share_of_the_low_fiber_that_wakes_it() {
    let mut rig = Rig::new();
    let (semaphore, replies) = (Semaphore::new(0), Shelf::new());
    let keeper = replies.clone();
    let keep = async move |mut mailbox: Mailbox<Reply<()>>| {
        keeper.put(mailbox.recv().await);
        park().await;
    };
    let answer = actor::Builder::new().spawn_on(&rig.spawner(), keep).ask(|reply| reply).shared();
    let shared = answer.clone();
    let _crowd = crowd(&mut rig, Priority::Low, move || shared.clone());
    let waiters = [Priority::Low, Priority::Low, Priority::High].map(|priority| {
        let waiter = at(priority).spawn_on(&rig.spawner(), with!(semaphore => semaphore.acquire().await.forget()));
        rig.settle();
        waiter
    });
    let asker = at(Priority::High).spawn_on(&rig.spawner(), answer);
    rig.settle();

    let busy = rig.busy(us(10), &Tally::default());
    let release = at(Priority::Low).spawn_on(&rig.spawner(), async move {
        let actor::Event::Message(reply) = replies.take() else { unreachable!() };
        reply.send(());
        semaphore.add_permits(3);
    });
    rig.steps_until(|| release.is_finished());
    rig.spawn(busy).detach();
    assert!(rig.steps_until(|| waiters[2].is_finished() && asker.is_finished()) <= 3);
}

#[test]
fn cleaning_up_after_a_low_actor_takes_the_share_of_low() {
    let (mut rig, steps, drops) = (Rig::new(), Tally::default(), Tally::default());
    let pid = actor::Builder::new().priority(Priority::Low).spawn_on(&rig.spawner(), hold);
    for _ in 0..CROWD {
        assert!(pid.send((rig.slow_to_drop(us(10)), drops.guard())).is_ok());
    }
    rig.settle();
    pid.kill();
    at(Priority::High).spawn_on(&rig.spawner(), rig.busy(us(10), &steps)).detach();
    rig.run_for(ms(340));
    assert!((15..=17).contains(&(steps.get() / drops.get())), "{} and {}", steps.get(), drops.get());
}

#[test]
fn a_change_reaches_a_high_descendant_of_a_low_fiber_ahead_of_every_low_one() {
    let (mut rig, drops, steps) = (Rig::new(), Tally::default(), Tally::default());
    let unrelated = crowd(&mut rig, Priority::Low, park);
    let (guard, busy) = (drops.guard(), rig.busy(us(100), &steps));
    let urgent = async move { zip(hold(guard), busy).await };
    let root = at(Priority::Low).spawn_on(&rig.spawner(), async move {
        spawn(async { at(Priority::High).spawn(urgent).await.detach() }).await.detach();
        for _ in 0..CROWD {
            spawn(park()).await.detach();
        }
    });
    while rig.fiber_count() < 2 * CROWD + 4 {
        rig.run_for(ms(4));
    }
    root.fiber().pause();
    rig.settle();
    steps.take();

    unrelated.cancel();
    root.fiber().resume();
    assert!(rig.steps_until(|| steps.get() > 0) <= SOON);
    root.cancel();
    assert!(rig.steps_until(|| drops.get() > 0) <= SOON);
}

#[test]
fn a_high_waiter_is_woken_first_when_there_are_permits_for_all() {
    let (mut rig, semaphore) = (Rig::new(), Semaphore::new(0));
    let waiters = semaphore.clone();
    let _crowd = crowd(&mut rig, Priority::Low, move || waiters.acquire());
    let urgent = at(Priority::High).spawn_on(&rig.spawner(), semaphore.acquire());
    rig.settle();
    rig.spawn(async move { semaphore.add_permits(CROWD + 1) }).detach();
    assert!(rig.steps_until(|| urgent.is_finished()) <= SOON);
}

#[test]
fn each_wake_of_a_shared_promise_is_a_step() {
    let (mut rig, wakes) = (Rig::new(), Tally::default());
    let answer_once = async |mut mailbox: Mailbox<Reply<()>>| {
        if let actor::Event::Message(reply) = mailbox.recv().await {
            reply.send(());
        }
    };
    let answer = actor::Builder::new().spawn_on(&rig.spawner(), answer_once).ask(|reply| reply).shared();
    let (mut waits, waker) = (vec![answer; 6], rig.slow_waker(COST, &wakes));
    assert!(waits.iter_mut().all(|wait| poll_with(wait, &waker).is_pending()));
    assert_eq!(rig.worst_overshoot(us(100)), COST - us(100));
    assert_eq!(wakes.get(), 6);
}
