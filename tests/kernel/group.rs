//! Fibers that are steered as one, and their time.

use std::future::pending;

use fiberize::actor::{self, Event, Mailbox};
use fiberize::host::next_frame;
use fiberize::time::{interval, now, sleep, timeout};
use fiberize::{Builder, Clock, Group, Instant, ManualClock, Priority, Status, current, park, spawn, spawner};

use crate::support::{IDLE, Log, Rig, Tally, at, ms, test, us, was_cancelled, with};

/// Runs `test` on a group that follows the executor's clock, and on one that has its own. It is given the group's clock.
fn on_either_clock(test: impl Fn(&mut Rig, &Group, &ManualClock)) {
    let mut rig = Rig::new();
    let (group, clock) = (Group::new(rig.spawner()), rig.clock.clone());
    test(&mut rig, &group, &clock);

    let (mut rig, clock) = (Rig::new(), ManualClock::new());
    let group = Group::with_timer_clock(rig.spawner(), clock.clone());
    test(&mut rig, &group, &clock);
}

#[test]
fn a_fuse_keeps_the_time_that_it_had_left() {
    on_either_clock(|rig, game, clock| {
        let fuse = game.spawn(async { spawn(async { sleep(ms(100)).await }).await.await });
        rig.settle();
        clock.advance(ms(40));
        for runs_while_paused in [true, false] {
            game.pause();
            clock.advance(ms(60_000));
            if runs_while_paused {
                assert_eq!(rig.settle(), IDLE);
            }
            game.resume();
            rig.settle();
        }
        for (step, has_gone_off) in [(59, false), (1, true)] {
            clock.advance(ms(step));
            rig.settle();
            assert_eq!(fuse.is_finished(), has_gone_off);
        }
    });
}

#[test]
fn no_kind_of_timer_sees_a_pause() {
    on_either_clock(|rig, game, clock| {
        let log = Log::default();
        let ticker = with!(log => {
            let (began, mut ticks) = (now(), interval(ms(10)));
            for _ in 0..2 {
                ticks.tick().await;
                log.push(format!("tick at {:?}", now() - began));
            }
        });
        game.spawn(ticker).detach();
        game.spawn(with!(log => log.push(timeout(ms(25), pending::<()>()).await.is_err()))).detach();
        let alarm = async move |mut mailbox: Mailbox<&'static str>| {
            mailbox.pid().send_after("ring", ms(15));
            assert!(matches!(mailbox.recv().await, Event::Message("ring")));
        };
        game.spawn(with!(log => { actor::spawn(alarm).await.exited().await; log.push("ring") })).detach();
        rig.settle();
        for expected in ["", "tick at 10ms", "ring", "tick at 20ms", "true"] {
            game.pause();
            clock.advance(ms(1000));
            rig.settle();
            game.resume();
            clock.advance(ms(5));
            rig.settle();
            assert_eq!(log.take(), expected);
        }
        assert_eq!((rig.settle(), rig.failures.take()), (Status::Done, String::new()));
    });
}

#[test]
fn the_menu_runs_while_the_game_is_paused() {
    let (mut rig, game_frames, menu_frames) = (Rig::new(), Tally::default(), Tally::default());
    let (game, menu) = (Group::new(rig.spawner()), Group::new(rig.spawner()));
    game.spawn(with!(game_frames => loop { game_frames.add(); next_frame().await })).detach();
    menu.spawn(with!(menu_frames => loop { menu_frames.add(); next_frame().await })).detach();
    rig.run_for(ms(1));
    game.pause();
    let late = game.spawn(async {});
    for _ in 0..3 {
        rig.run_for(ms(1));
    }
    assert_eq!((game_frames.get(), menu_frames.get(), late.is_finished(), game.is_paused()), (1, 4, false, true));
    game.resume();
    rig.run_for(ms(1));
    assert_eq!((game_frames.get(), late.is_finished()), (2, true));
}

#[test]
fn an_empty_group_remembers_its_pause_and_its_priority() {
    let mut rig = Rig::new();
    let group = Group::new(rig.spawner());
    group.set_priority(Priority::Low);
    group.pause();
    assert_eq!(rig.settle(), Status::Done);
    let mut member = group.spawn(async { current().priority() });
    assert_eq!(rig.settle(), IDLE);
    rig.wakes.take();
    group.resume();
    assert_eq!((rig.wakes.get(), rig.settle()), (1, Status::Done));
    assert_eq!(member.try_join().unwrap().unwrap(), Priority::Low);
}

#[test]
fn a_cancel_reaches_all_that_members_have_started_and_leaves_the_group_usable() {
    let (mut rig, dropped) = (Rig::new(), Tally::default());
    let group = Group::new(rig.spawner());
    let stuck = with_guard(&dropped);
    let starter = async move {
        spawner().spawn(stuck()).detach();
        Builder::new().root().daemon().spawn(stuck()).await.detach();
        let in_actor = stuck();
        actor::spawn(async move |_: Mailbox<()>| in_actor.await).await;
    };
    group.spawn(starter).detach();
    let outsider = rig.spawn(park());
    rig.settle();
    assert_eq!(dropped.get(), 0);
    group.cancel();
    let mut next = group.spawn(async { 7 });
    rig.settle();
    assert_eq!((dropped.get(), next.try_join().unwrap().unwrap()), (3, 7));
    assert_eq!((outsider.is_finished(), rig.fiber_count()), (false, 1));
}

/// Makes fibers that wait for ever, and count their drops.
fn with_guard(dropped: &Tally) -> impl Fn() -> std::pin::Pin<Box<dyn Future<Output = ()>>> + use<> {
    let dropped = dropped.clone();
    move || {
        let guard = dropped.guard();
        Box::pin(async move {
            let _guard = guard;
            pending().await
        })
    }
}

#[test]
fn dropping_it_cancels_its_members_paused_or_yet_to_come() {
    let mut rig = Rig::new();
    let group = Group::new(rig.spawner());
    let (mut member, spawner) = (group.spawn(park()), group.spawner());
    group.pause();
    rig.settle();
    drop(group);
    let mut late = spawner.spawn(async {});
    assert_eq!(rig.settle(), Status::Done);
    assert!(was_cancelled(&mut member) && was_cancelled(&mut late));
}

#[test]
fn it_can_outlive_its_executor() {
    let rig = Rig::new();
    let group = Group::with_timer_clock(rig.spawner(), ManualClock::new());
    let mut member = group.spawn(park());
    drop(rig);
    group.pause();
    assert!(was_cancelled(&mut member) && was_cancelled(&mut group.spawn(async {})));
}

#[cfg(panic = "unwind")]
#[test]
fn a_members_failure_is_reported_and_harms_no_other() {
    let mut rig = Rig::new();
    let group = Group::new(rig.spawner());
    let other = group.spawn(park());
    Builder::new().name("plain").spawn_on(&group.spawner(), async { panic!("boom") }).detach();
    Builder::new().name("task").spawn_task_on(&group.spawner(), async { panic!("boom") }).detach();
    rig.settle();
    crate::support::assert_mentions(&rig.failures.take(), &["plain:", "task:"]);
    assert!(!other.is_finished());
}

#[test]
fn its_priority_sets_the_share_of_members_that_have_none_of_their_own() {
    let (mut rig, inside, outside) = (Rig::new(), Tally::default(), Tally::default());
    let group = Group::new(rig.spawner());
    group.spawn(rig.busy(us(50), &inside)).detach();
    rig.spawn(rig.busy(us(50), &outside)).detach();
    let own = at(Priority::Normal).spawn_on(&group.spawner(), park());
    for (priority, ratio) in [(Priority::Low, 0.25), (Priority::High, 4.0), (Priority::Normal, 1.0)] {
        group.set_priority(priority);
        rig.run_for(ms(1000));
        let measured = inside.take() as f64 / outside.take() as f64;
        assert!((0.95..1.05).contains(&(measured / ratio)), "{measured} at {priority:?}");
        assert_eq!(own.fiber().priority(), Priority::Normal);
    }
}

#[test]
fn groups_that_share_a_clock_each_wake_the_host() {
    let (mut rig, clock) = (Rig::new(), ManualClock::new());
    let groups = [10, 20].map(|millis| {
        let group = Group::with_timer_clock(rig.spawner(), clock.clone());
        let naps: Vec<_> = (0..300).map(|_| group.spawn(async move { sleep(ms(millis)).await })).collect();
        (group, naps)
    });
    assert_eq!(rig.settle(), IDLE);
    for (_, naps) in &groups {
        rig.wakes.take();
        clock.advance(ms(10));
        assert_eq!(rig.wakes.get(), 1);
        rig.settle();
        assert!(naps.iter().all(|nap| nap.is_finished()));
    }
}

#[test]
fn the_status_counts_the_timers_of_a_clock_that_cannot_notify() {
    struct Silent(ManualClock);

    impl Clock for Silent {
        fn now(&self) -> Instant {
            self.0.now()
        }
    }

    let mut rig = Rig::new();
    let group = Group::with_timer_clock(rig.spawner(), Silent(ManualClock::new()));
    group.spawn(async { sleep(ms(7)).await }).detach();
    assert_eq!(rig.settle(), Status::Waiting { next_timer: Some(rig.clock.now() + ms(7)) });
    group.pause();
    assert_eq!(rig.settle(), IDLE);
}

#[test]
fn a_span_that_crosses_the_edge_of_a_group_keeps_its_length() {
    let mut rig = Rig::new();
    let (game, outside) = (Group::new(rig.spawner()), rig.spawner());
    game.pause();
    rig.clock.advance(ms(60_000));
    game.resume();
    for (maker, sleeper) in [(&outside, game.spawner()), (&game.spawner(), outside.clone())] {
        let began = rig.clock.now();
        maker.spawn(async move { sleeper.spawn(sleep(ms(3000))).await }).detach();
        assert_eq!((rig.play_out(), rig.clock.now() - began), (Status::Done, ms(3000)));
    }
}

#[test]
fn an_animation_misses_no_frame_after_a_resume_or_a_change_of_priority() {
    let (mut rig, frames) = (Rig::new(), Tally::default());
    let game = Group::new(rig.spawner());
    game.spawn(with!(frames => loop { next_frame().await; frames.add() })).detach();
    rig.settle();
    for _ in 0..32 {
        rig.spawn(rig.busy(us(50), &Tally::default())).detach();
    }
    game.pause();
    rig.run_for(ms(4));
    game.resume();
    for priority in [Priority::Normal, Priority::Low, Priority::Normal, Priority::High, Priority::Normal] {
        game.set_priority(priority);
        rig.run_for(ms(4));
        assert_eq!(frames.take(), 1, "at {priority:?}");
    }
}

#[test]
fn only_the_group_can_lift_its_pause() {
    let mut rig = Rig::new();
    let game = Group::new(rig.spawner());
    let (nap, mut parent) = (game.spawn(sleep(ms(1))), game.spawn(async { fiberize::parent().unwrap() }));
    rig.settle();
    game.pause();
    parent.try_join().unwrap().unwrap().resume();
    rig.clock.advance(ms(5));
    assert_eq!((rig.settle(), nap.is_finished()), (IDLE, false));
}

#[test]
fn a_destructor_cannot_spawn_past_a_cancel() {
    let mut rig = Rig::new();
    let group = Group::new(rig.spawner());
    let member = async {
        let _guard = crate::support::on_drop(|| spawner().spawn(park()).detach());
        park().await;
    };
    group.spawn(member).detach();
    rig.settle();
    group.cancel();
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn a_keyed_job_that_its_group_has_cancelled_can_be_asked_for_again() {
    let mut rig = Rig::new();
    let group = Group::new(rig.spawner());
    let mut latest = fiberize::compute::Latest::new(group.spawner()).with_key::<u8>();
    assert!(latest.start_if_changed(1, |_, _| park()));
    group.cancel();
    rig.settle();
    assert!(latest.try_join().unwrap().unwrap_err().is_cancelled());
    assert!(latest.start_if_changed(1, |_, _| park()));
}
