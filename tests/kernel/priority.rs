//! Changing a fiber's priority.

use fiberize::time::sleep;
use fiberize::{Priority, Status, current, park, spawn, yield_now};

use crate::support::{Rig, Tally, at, ms, test, us, with};

#[test]
fn descendants_follow_unless_they_have_their_own() {
    let mut rig = Rig::new();
    let priorities = rig.finish(async {
        let follower = spawn(async { spawn(async { current().priority() }).await.await.unwrap() }).await;
        let own =
            at(Priority::Normal).spawn(async { spawn(async { current().priority() }).await.await.unwrap() }).await;
        current().set_priority(Priority::Low);
        [follower.await.unwrap(), own.await.unwrap()]
    });
    assert_eq!(priorities, [Priority::Low, Priority::Normal]);
}

#[test]
fn a_queued_fiber_that_is_raised_does_not_wait_behind_its_old_peers() {
    let (mut rig, steps) = (Rig::new(), Tally::default());
    for _ in 0..10_000 {
        at(Priority::Low).spawn_on(&rig.spawner(), rig.busy(us(50), &steps)).detach();
    }
    let raised = at(Priority::Low).spawn_on(&rig.spawner(), async {});
    raised.fiber().set_priority(Priority::High);
    rig.steps_until(|| raised.is_finished());
    assert!(steps.get() < 10, "{} steps came first", steps.get());
}

#[test]
fn a_fiber_that_lowers_itself_gets_the_lower_share() {
    let (mut rig, own, other) = (Rig::new(), Tally::default(), Tally::default());
    let busy = rig.busy(us(50), &own);
    rig.spawn(async {
        current().set_priority(Priority::Low);
        busy.await;
    })
    .detach();
    rig.spawn(rig.busy(us(50), &other)).detach();
    rig.run_for(ms(1000));
    assert_eq!((other.get() as f64 / own.get() as f64).round(), 4.0);
}

#[test]
fn random_changes_lose_no_fiber_and_no_wake() {
    for seed in 0..50 {
        let (mut rig, ended, mut random) = (Rig::new(), Tally::default(), fastrand::Rng::with_seed(seed));
        let work = || {
            with!(ended => {
                for _ in 0..5 {
                    spawn(yield_now()).await.await.unwrap();
                    fiberize::host::next_frame().await;
                    sleep(ms(1)).await;
                }
                park().await;
                ended.add();
            })
        };
        let fibers: Vec<_> = (0..200).map(|_| rig.spawn(work()).fiber()).collect();
        for _ in 0..3000 {
            random.choice(&fibers).unwrap().set_priority(Priority::all().nth(random.usize(..3)).unwrap());
            rig.step();
            rig.clock.advance(us(10));
        }
        for fiber in &fibers {
            fiber.unpark();
        }
        assert_eq!((rig.play_out(), ended.get()), (Status::Done, 200), "seed {seed}");
    }
}

#[cfg(not(target_family = "wasm"))]
#[test]
fn changes_from_another_thread_keep_their_order() {
    let mut rig = Rig::new();
    let fiber = rig.spawn(park()).fiber();
    std::thread::scope(|scope| {
        scope.spawn(|| [Priority::High, Priority::Low].map(|priority| fiber.set_priority(priority)));
    });
    rig.settle();
    assert_eq!(fiber.priority(), Priority::Low);
}
