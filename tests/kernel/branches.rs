//! One poll of a combinator can take many steps. It stops at the deadline all the same, and starves no branch.

use std::future::{poll_fn, ready};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use fiberize::actor::{self, Event, Mailbox, Reply};
use fiberize::compute::generator;
use fiberize::host::next_frame;
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{ManualClock, Status, checkpoint, park, run, spawn, yield_now};
use futures_lite::future::{or, zip};
use futures_util::future::join_all;

use crate::support::{DEEP, Rig, Tally, finish, ms, outside, result, test, under, us, with};

type Branch = Pin<Box<dyn Future<Output = ()>>>;

/// Polls every unfinished branch at each poll, as `join!` and a short `join_all` do.
async fn poll_all(mut branches: Vec<Branch>) {
    poll_fn(|cx| {
        branches.retain_mut(|branch| branch.as_mut().poll(cx).is_pending());
        if branches.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

const COMBINATORS: [fn(Vec<Branch>) -> Branch; 2] =
    [|branches| Box::pin(poll_all(branches)), |branches| Box::pin(async { drop(join_all(branches).await) })];

/// Runs 200 branches that each wait, and then take a step of 100 µs. `release` is called when all are waiting.
#[track_caller]
fn assert_branches_stop_at_the_deadline<F: Future + 'static>(wait: impl Fn(&Rig) -> F, release: impl Fn(&mut Rig)) {
    for combine in COMBINATORS {
        let (mut rig, steps) = (Rig::new(), Tally::default());
        let branch = |_| -> Branch {
            let (clock, wait) = (rig.clock.clone(), wait(&rig));
            Box::pin(with!(steps => let _kept = wait.await; clock.advance(us(100)); steps.add()))
        };
        let all = rig.spawn(combine((0..200).map(branch).collect()));
        let mut worst = rig.worst_overshoot(us(250));
        while !all.is_finished() {
            release(&mut rig);
            worst = worst.max(rig.worst_overshoot(us(250)));
        }
        assert_eq!(steps.get(), 200);
        assert!(worst <= us(100), "{worst:?}");
    }
}

#[test]
fn branches_that_only_yield_stop_at_the_deadline() {
    assert_branches_stop_at_the_deadline(|_| checkpoint(), |_| {});
    assert_branches_stop_at_the_deadline(|_| yield_now(), |_| {});
    assert_branches_stop_at_the_deadline(|_| run(async {}), |_| {});
    assert_branches_stop_at_the_deadline(|_| under(DEEP, ready(())), |_| {});
}

#[test]
fn branches_that_wait_for_time_stop_at_the_deadline() {
    let an_hour_passes = |rig: &mut Rig| rig.clock.advance(Duration::from_secs(3600));
    assert_branches_stop_at_the_deadline(|_| sleep(ms(1000)), an_hour_passes);
    assert_branches_stop_at_the_deadline(|_| timeout(ms(1000), park()), an_hour_passes);
    assert_branches_stop_at_the_deadline(|_| next_frame(), |_| {});
}

#[test]
fn branches_that_wait_for_others_stop_at_the_deadline() {
    let an_hour_passes = |rig: &mut Rig| rig.clock.advance(Duration::from_secs(3600));
    assert_branches_stop_at_the_deadline(|rig| rig.spawn(sleep(ms(1000))), an_hour_passes);
    assert_branches_stop_at_the_deadline(
        |rig| rig.send_spawner().spawn(async || sleep(ms(1000)).await),
        an_hour_passes,
    );

    let sleeper = |rig: &Rig| {
        actor::Builder::new().capacity(1).spawn_on(&rig.spawner(), async |_: Mailbox<Reply<()>>| sleep(ms(1000)).await)
    };
    assert_branches_stop_at_the_deadline(|rig| sleeper(rig).exited(), an_hour_passes);
    assert_branches_stop_at_the_deadline(|rig| sleeper(rig).ask(|reply| reply), an_hour_passes);

    let semaphore = Semaphore::new(0);
    let acquire = |_: &Rig| with!(semaphore => semaphore.acquire().await.forget());
    assert_branches_stop_at_the_deadline(acquire, |_| semaphore.add_permits(200));
}

#[test]
fn busy_branches_all_advance_whatever_the_budget() {
    for combine in COMBINATORS {
        let budgets = [Duration::ZERO, us(250), us(650), ms(1), us(1300), ms(2)];
        for (count, budget) in [2, 3, 32, 33, 40].into_iter().flat_map(|count| budgets.map(|budget| (count, budget))) {
            let (mut rig, steps) = (Rig::new(), [(); 40].map(|()| Tally::default()));
            let branches = steps[..count].iter().map(|steps| -> Branch { Box::pin(rig.busy(us(100), steps)) });
            let _all = rig.spawn(combine(branches.collect()));
            // The first poll begins every branch, whose first step no syscall comes before.
            for _ in 0..count {
                _ = rig.run_for(budget);
            }
            for _ in 0..3 {
                for steps in steps.iter() {
                    _ = steps.take();
                }
                for _ in 0..20 * count {
                    assert!(rig.timed(budget).1 <= budget + us(100));
                }
                assert!(steps[..count].iter().all(|steps| steps.get() > 0), "{count} branches in {budget:?}");
            }
        }
    }
}

#[test]
fn a_timer_beats_many_busy_branches_in_slices_of_one_step() {
    let mut rig = Rig::new();
    let busy = join_all((0..40).map(|_| rig.busy(us(100), &Tally::default())));
    let race = rig.spawn(or(async { drop(busy.await) }, sleep(ms(20))));
    assert!(rig.steps_until(|| race.is_finished()) < 1000);
}

/// An actor that has 100 messages, and races `recv` against a ready future until it has them all.
fn racing_receiver(rig: &Rig, between: impl AsyncFn(&ManualClock) + 'static) -> actor::AnyPid {
    let clock = rig.clock.clone();
    let body = async move |mut mailbox: Mailbox<u32>| {
        let mut expected = 0;
        for _ in 0..1_000_000 {
            if let Some(Event::Message(number)) = or(async { Some(mailbox.recv().await) }, ready(None)).await {
                assert_eq!(number, expected);
                expected += 1;
            }
            if expected == 100 {
                return;
            }
            between(&clock).await;
        }
        panic!("only {expected} messages came");
    };
    let pid = actor::Builder::new().spawn_on(&rig.spawner(), body);
    for number in 0..100 {
        pid.send(number).unwrap();
    }
    pid.into()
}

#[test]
fn a_loop_that_drops_recv_when_it_yields_still_gets_its_messages() {
    let receivers: [fn(&Rig) -> actor::AnyPid; 5] = [
        |rig| racing_receiver(rig, async |_| {}),
        |rig| racing_receiver(rig, async |clock| clock.advance(us(1))),
        |rig| racing_receiver(rig, async |_| yield_now().await),
        |rig| racing_receiver(rig, async |_| futures_lite::future::yield_now().await),
        |rig| {
            racing_receiver(rig, async |clock| {
                for _ in 0..3 {
                    clock.advance(us(100));
                    checkpoint().await;
                }
            })
        },
    ];
    for start in receivers {
        for (turn, budget) in [(2000, Duration::ZERO), (1, ms(1)), (3, ms(1)), (2000, us(250))] {
            let mut rig = Rig::with(|builder, _| builder.reductions_per_turn(turn));
            let receiver = start(&rig);
            assert!((0..10_000).any(|_| rig.run_for(budget) == Status::Done));
            assert_eq!((receiver.info().exit, rig.failures.take()), (Some(actor::Exit::Normal), String::new()));
        }
    }
}

#[test]
fn each_of_several_dropped_calls_in_a_loop_gets_through() {
    for yields in [false, true] {
        let mut rig = Rig::new();
        let (empty, full) = (Semaphore::new(0), Semaphore::new(100));
        let poller = rig.spawn(async move {
            while full.available() > 0 {
                or(async { drop(empty.acquire().await) }, or(async { full.acquire().await.forget() }, ready(()))).await;
                if yields {
                    yield_now().await;
                }
            }
        });
        rig.steps_until(|| poller.is_finished());
    }
}

#[test]
fn draining_a_mailbox_by_polling_once_keeps_the_deadline() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let drain = async move |mut mailbox: Mailbox<()>| {
        loop {
            mailbox.recv().await;
            clock.advance(us(100));
            while or(async { Some(mailbox.recv().await) }, ready(None)).await.is_some() {
                clock.advance(us(100));
            }
        }
    };
    let pid = actor::Builder::new().spawn_on(&rig.spawner(), drain);
    for _ in 0..1000 {
        pid.send(()).unwrap();
    }
    assert!(rig.worst_overshoot(us(1050)) <= us(100));
    assert_eq!(pid.info().activity.unwrap().queued, 0);
}

#[test]
fn a_future_that_is_polled_in_a_loop_inside_a_step_still_finishes() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let mut sums = rig.spawn(async move {
        let count = async || {
            for _ in 0..100 {
                clock.advance(us(100));
                checkpoint().await;
            }
            100
        };
        let items = generator(async |out| out.give(count().await).await);
        (outside(zip(count(), count())), items.into_iter().sum::<u32>())
    });
    rig.step();
    assert_eq!(result(&mut sums), ((100, 100), 100));
}

#[test]
fn a_branch_that_still_waits_costs_its_busy_neighbour_no_turn() {
    finish(async {
        let (turns, steps) = (Tally::default(), Tally::default());
        let other = spawn(with!(turns => loop { turns.add(); yield_now().await })).await;
        let busy = async {
            while steps.get() < 20_000 {
                steps.add();
                checkpoint().await;
            }
        };
        or(busy, park()).await;
        other.cancel();
        assert!(turns.get() <= 11, "{}", turns.get());
    });
}
