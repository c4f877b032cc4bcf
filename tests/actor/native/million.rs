//! The library's own work keeps the deadline, stays off the native stack, and leaks nothing.

use std::time::Duration;

use fiberize::actor::{AskError, Builder, Exit, Link, Mailbox, Pid, Reply};
use fiberize::{Status, checkpoint};

use crate::stage::{note, request, runner};
use crate::support::{Rig, Tally, hold, many, ms, on_a_small_stack, on_drop, us};

/// A value whose drop takes a microsecond, and is counted.
fn slow(rig: &Rig, drops: &Tally) -> impl Sized + use<> {
    let (clock, drops) = (rig.clock.clone(), drops.clone());
    on_drop(move || {
        clock.advance(us(1));
        drops.add();
    })
}

#[test]
fn a_chain_of_a_million_linked_actors_dies() {
    on_a_small_stack(|| {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let start = |options: Builder| {
            let state = slow(&rig, &drops);
            options.spawn_on(&rig.spawner(), async move |_: Mailbox<()>| hold(state).await)
        };
        let last = (1..many()).fold(start(Builder::new()), |last, _| start(Builder::new().link(&last, Link::Failure)));
        last.kill();
        assert!(rig.worst_overshoot(ms(1)) <= us(1));
        assert_eq!((drops.get(), rig.step()), (many(), Status::Done));
    });
}

#[test]
fn a_mailbox_of_a_million_is_dropped_in_pieces() {
    for options in [Builder::new(), Builder::new().capacity(many())] {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let actor = options.spawn_on(&rig.spawner(), hold);
        for _ in 0..many() {
            actor.send(slow(&rig, &drops)).unwrap();
        }
        actor.kill();
        assert!(rig.worst_overshoot(ms(1)) <= us(128));
        assert_eq!((drops.get(), actor.info().undelivered), (many(), many()));
    }
}

#[test]
fn a_crowd_is_told_of_an_exit_in_pieces() {
    let mut rig = Rig::new();
    let (actor, clock) = (Builder::new().spawn_on(&rig.spawner(), hold::<Mailbox<Reply<()>>>), rig.clock.clone());
    let (slow_waker, began) = (crate::support::waker_fn(move || clock.advance(us(1))), rig.clock.now());
    let mut crowd: Vec<_> = (0..10_000).map(|_| (actor.ask(|reply| reply), actor.exited())).collect();
    for (promise, exited) in &mut crowd {
        assert!(
            crate::support::poll_with(promise, &slow_waker).is_pending()
                && crate::support::poll_with(exited, &slow_waker).is_pending()
        );
    }
    actor.kill();
    assert!(rig.worst_overshoot(ms(1)) <= us(128));
    assert_eq!(rig.clock.now() - began, ms(20));
}

#[test]
fn a_chain_of_a_million_steps_is_got_or_runs_by_itself_or_is_dropped() {
    on_a_small_stack(|| {
        for way in ["get", "loop", "drop"] {
            let (mut rig, drops) = (Rig::new(), Tally::default());
            let (actor, mut states) = (rig.finish(runner()), Vec::from_iter((0..many()).map(|_| slow(&rig, &drops))));
            let build = request(async move |state, cx| {
                let mut chain = cx.pid().ask(note(0));
                while let Some(kept) = states.pop() {
                    chain = cx.then(chain, async move |_, _, number| (kept, number + 1).1);
                    checkpoint().await;
                }
                let chain = chain.shared();
                match way {
                    "get" => assert_eq!(cx.get(state, chain.promise()).await, Ok(many() as u64)),
                    "drop" => cx.pid().kill(),
                    _ => {}
                }
                chain
            });
            let mut chain = actor.ask(build);
            assert!(rig.worst_overshoot(ms(1)) <= us(128));
            let expected = if way == "drop" { Err(AskError::Dead(Exit::Killed)) } else { Ok(many() as u64) };
            assert_eq!(
                (chain.try_take().unwrap().unwrap().promise().try_take(), drops.get()),
                (Some(expected), many())
            );
            // A handful of reductions for each step.
            assert!(rig.totals().steps < 6 * many() as u64);
        }
    });
}

/// By how many bytes `rounds` leave the heap larger, once it has warmed up.
fn growth(rounds: usize, mut round: impl FnMut()) -> i64 {
    for _ in 0..100 {
        round();
    }
    allocation_counter::measure(|| (0..rounds).for_each(|_| round())).bytes_current
}

fn idler(rig: &Rig) -> Pid<Vec<u8>> {
    Builder::new().spawn_on(&rig.spawner(), hold)
}

#[test]
fn a_million_monitors_or_links_that_are_removed_leak_nothing() {
    let rig = Rig::new();
    let (watcher, target) = (idler(&rig), idler(&rig));
    assert_eq!(growth(many(), || watcher.demonitor(&watcher.monitor(&target))), 0);
    assert_eq!(growth(1000, || watcher.link(&target, Link::Failure).map(|()| target.unlink(&watcher)).unwrap()), 0);
    assert_eq!(growth(1000, || drop(target.exited())), 0);
}

#[test]
fn a_dead_actors_memory_is_freed_while_its_watchers_and_targets_live() {
    let mut rig = Rig::new();
    let drain = async |mut mailbox: Mailbox<()>| loop {
        mailbox.recv().await;
    };
    let watcher: Pid<()> =
        Builder::new().trap_exits().spawn_on(&rig.spawner(), async move |mailbox| -> Exit { drain(mailbox).await });
    let round = || {
        let doomed = idler(&rig);
        doomed.send(vec![0; 1000]).unwrap();
        watcher.link(&doomed, Link::Failure).unwrap();
        _ = (watcher.monitor(&doomed), doomed.monitor(&watcher));
        doomed.kill();
        rig.run_for(Duration::MAX);
    };
    assert_eq!(growth(1000, round), 0);
}
