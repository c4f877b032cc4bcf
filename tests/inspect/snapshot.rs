use std::future::pending;

use fiberize::host::next_frame;
use fiberize::inspect::{Call, State};
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{Builder, Priority, checkpoint, park, spawn, spawner};
use futures_lite::future::or;

use crate::support::{DEEP, Rig, Tally, finish, ms, test, under};

/// The text without what differs from run to run: the executor's number and the spawn sites.
fn dump(rig: &Rig) -> String {
    let snapshot = rig.snapshot();
    let executor = snapshot.fibers[0].id.to_string().split('.').next().unwrap().to_owned();
    let text = snapshot.to_string().replace(&format!("fiber {executor}."), "#");
    text.lines().map(|line| format!("{}\n", line.split(", spawned at tests").next().unwrap())).collect()
}

#[test]
fn a_dump_shows_what_each_fiber_waits_on_and_polls_none() {
    let (mut rig, polls) = (Rig::new(), Tally::default());
    let family = async {
        let parked = Builder::new().name("two\nlines").priority(Priority::Low).spawn(park()).await;
        spawn(sleep(ms(50))).await.detach();
        spawn(Semaphore::new(0).acquire()).await.detach();
        spawn(async { spawn(pending::<()>()).await.detach() }).await.detach();
        spawn(timeout(ms(30), park())).await.detach();
        parked.await
    };
    let first = rig.spawn(polls.polls_of(family));
    rig.spawn(first).detach();
    rig.spawn(next_frame()).detach();
    rig.run_for(ms(1));
    rig.clock.advance(ms(10));
    polls.take();
    let expected = r#"#1: waiting in join of #4; Normal, 7 reductions
  #4 "two\nlines": waiting in park; Low, 2 reductions
  #5: waiting in sleep for 40.0ms more; Normal, 2 reductions
  #6: waiting in acquire; Normal, 2 reductions
  #7: waiting for its children; Normal, 2 reductions
    #9: waiting; Normal, 1 reductions
  #8: waiting in sleep for 20.0ms more and park; Normal, 3 reductions
#2: waiting in join of #1; Normal, 2 reductions
#3: waiting in next_frame; Normal, 2 reductions
"#;
    assert_eq!((dump(&rig).as_str(), polls.get()), (expected, 0));
}

#[test]
fn holds_and_cancels_are_states() {
    let mut rig = Rig::new();
    let fibers = [(); 4].map(|()| rig.spawn(park()).fiber());
    rig.settle();
    fibers[0].park();
    fibers[1].pause();
    fibers[2].cancel();
    fibers[3].unpark();
    let seen: Vec<_> = rig.snapshot().fibers.iter().map(|fiber| (fiber.state, fiber.waits.len())).collect();
    assert_eq!(seen, [(State::Held, 1), (State::Paused, 1), (State::Cancelling, 0), (State::Ready, 0)]);
}

#[test]
fn a_wait_that_is_over_is_forgotten_and_a_deep_one_is_seen() {
    let mut rig = Rig::new();
    let waits = async {
        or(park(), sleep(ms(1))).await;
        under(DEEP, Semaphore::new(0).acquire()).await
    };
    rig.spawn(waits).detach();
    rig.play_out();
    assert_eq!(Vec::from_iter(rig.snapshot().fibers[0].waits.iter().map(|wait| wait.call)), [Call::Acquire]);
}

#[test]
fn a_fiber_sees_itself_running() {
    let snapshot = finish(async {
        checkpoint().await;
        spawner().snapshot()
    });
    let me = &snapshot.fibers[0];
    assert_eq!((me.state, me.reductions, me.parent), (State::Running, 2, None));
}

#[test]
fn the_text_of_a_deep_tree_grows_only_with_its_fibers() {
    async fn chain(length: usize) {
        if length > 0 { spawn(Box::pin(chain(length - 1))).await.detach() } else { park().await }
    }
    let mut rig = Rig::new();
    rig.spawn(chain(20_000)).detach();
    rig.settle();
    let snapshot = rig.snapshot();
    assert_eq!((snapshot.fibers[20_000].depth, snapshot.fibers[1].parent), (20_000, Some(snapshot.fibers[0].id)));
    assert!(snapshot.to_string().len() < 20_000 * 200);
}

#[test]
fn a_printed_snapshot_tells_the_holds_apart() {
    let rig = Rig::new();
    let [_ready, held, paused, cancelled] = [(); 4].map(|()| rig.spawn(async {}).fiber());
    held.park();
    paused.pause();
    cancelled.cancel();
    crate::support::assert_mentions(
        &rig.spawner().snapshot().to_string(),
        &["ready;", "held;", "paused;", "cancelling;"],
    );
}
