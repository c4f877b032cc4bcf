//! Dropping, cancelling and forgetting a deep call.

use std::cell::Cell;
use std::future::pending;
use std::pin::pin;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use fiberize::actor::{Builder, Mailbox};
use fiberize::time::timeout;
use fiberize::{ManualClock, Status, fiber, park};

use crate::support::{DEEP, Rig, hold, ms, on_drop, poll_once, poll_with, result, test, under, us, was_cancelled};

const COST: Duration = us(20);

/// How many frames are alive. Each checks that it is the innermost when it is dropped, which takes `COST`.
#[derive(Clone)]
struct Frames {
    alive: Rc<Cell<usize>>,
    clock: ManualClock,
}

impl Frames {
    fn new(rig: &Rig) -> Self {
        Self { alive: Rc::default(), clock: rig.clock.clone() }
    }

    #[fiber]
    async fn descend(&self, levels: usize, bottom: impl Future) {
        let depth = self.alive.get() + 1;
        self.alive.set(depth);
        let _guard = on_drop(|| {
            assert_eq!(self.alive.replace(depth - 1), depth);
            self.clock.advance(COST);
        });
        if levels == 1 { drop(bottom.await) } else { self.descend(levels - 1, bottom).await }
    }

    #[fiber]
    async fn own(self) {
        self.descend(DEEP, pending::<()>()).await;
    }
}

#[test]
fn a_drop_goes_innermost_first() {
    let frames = Frames::new(&Rig::new());
    let mut call = Box::pin(frames.descend(DEEP, pending::<()>()));
    assert!(poll_with(&mut call, Waker::noop()).is_pending() && frames.alive.get() == DEEP);
    drop(call);
    assert_eq!(frames.alive.get(), 0);
}

#[test]
fn a_cancel_is_spread_over_slices_if_the_call_lies_in_the_fibers_future() {
    for is_wrapped in [false, true] {
        let mut rig = Rig::new();
        let frames = Frames::new(&rig);
        let call = frames.clone().own();
        let mut job = if is_wrapped { rig.spawn(async { _ = (call.await, 1) }) } else { rig.spawn(call) };
        rig.settle();
        job.cancel();
        assert!(rig.worst_overshoot(ms(1)) <= COST);
        assert!(was_cancelled(&mut job) && frames.alive.get() == 0 && rig.failures.take().is_empty());
    }
}

#[test]
fn a_kill_is_spread_over_slices() {
    let mut rig = Rig::new();
    let frames = Frames::new(&rig);
    let call = frames.clone().own();
    let actor = Builder::new().spawn_on(&rig.spawner(), async |_: Mailbox<()>| call.await);
    rig.settle();
    actor.kill();
    assert!(rig.worst_overshoot(ms(1)) <= COST && frames.alive.get() == 0);
}

#[test]
fn a_timeout_is_spread_over_slices_also_through_another() {
    let mut rig = Rig::new();
    let frames = Frames::new(&rig);
    let call = frames.clone().own();
    let mut job = rig.spawn(async { timeout(ms(1), timeout(ms(1000), call)).await });
    rig.settle();
    rig.clock.advance(ms(1));
    assert!(rig.worst_overshoot(ms(1)) <= COST);
    assert!(result(&mut job).is_err() && frames.alive.get() == 0);
}

#[test]
fn a_timeout_leaves_alone_a_call_that_it_only_borrows() {
    let mut rig = Rig::new();
    let frames = Frames::new(&rig);
    rig.finish(async move {
        let mut call = pin!(frames.descend(DEEP, park()));
        assert!(timeout(ms(1), &mut call).await.is_err() && frames.alive.get() == DEEP);
        fiberize::current().unpark();
        call.await;
        assert_eq!(frames.alive.get(), 0);
    });
}

#[test]
fn a_deep_run_in_the_innermost_frame_goes_before_the_frames() {
    let mut rig = Rig::new();
    let frames = Frames::new(&rig);
    let alive = frames.alive.clone();
    let bottom = under(DEEP, hold(on_drop(move || assert_eq!(alive.get(), 10))));
    let mut job = rig.spawn(async move { frames.descend(10, bottom).await });
    rig.settle();
    job.cancel();
    assert!(rig.settle() == Status::Done && was_cancelled(&mut job));
}

#[test]
fn a_cancel_leaves_alone_a_call_that_has_moved_on_to_another_owner() {
    let mut rig = Rig::new();
    let frames = Frames::new(&rig);
    let kept = Rc::new(Cell::new(None));
    let (mut call, shelf) = (Box::pin(frames.clone().own()), kept.clone());
    let job = rig.spawn(async move {
        assert!(poll_once(&mut call).await.is_pending());
        shelf.set(Some(call));
        park().await;
    });
    rig.settle();
    let alive = frames.alive.get();
    job.cancel();
    assert_eq!((rig.settle(), frames.alive.get(), alive > 1), (Status::Done, alive, true));
    drop(kept);
    assert_eq!(frames.alive.get(), 0);
}
