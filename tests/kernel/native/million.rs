//! The library's own work keeps the deadline, and none of it recurses on the native stack.
//!
//! Each item of work moves the manual clock by a microsecond, so an overshoot counts the items done past a deadline.

use std::time::Duration;

use fiberize::time::sleep;
use fiberize::{JoinHandle, Stack, Status, checkpoint, park, run, spawn, with_stack};

use crate::support::{
    IDLE, Rig, Tally, after, hold, many, ms, on_a_small_stack, on_another_thread, on_drop, panic_in, poll_with, result,
    us, waker_fn, was_cancelled,
};

/// The most items that may be done past a deadline.
const ONE_PIECE: Duration = us(300);

/// Counts an item, and charges the clock for it.
fn item_of_work(rig: &Rig, done: &Tally) -> impl Fn() + Clone + Send + Sync + use<> {
    let (clock, done) = (rig.clock.clone(), done.clone());
    move || {
        clock.advance(us(1));
        done.add();
    }
}

async fn chain(depth: usize, on_exit: impl Fn() + Clone + 'static, bottom: fn()) -> usize {
    let _guard = on_drop(on_exit.clone());
    if depth == 0 {
        park().await;
        bottom();
        return 0;
    }
    run(chain(depth - 1, on_exit, bottom)).await + 1
}

/// Builds a chain of a million frames, and sees it unwound within the deadline.
fn unwind_a_chain(bottom: fn(), begin: fn(&JoinHandle<usize>), check: fn(JoinHandle<usize>)) {
    on_a_small_stack(move || {
        let (mut rig, drops) = (Rig::striding(), Tally::default());
        let fiber = rig.spawn(chain(many(), item_of_work(&rig, &drops), bottom));
        assert_eq!(rig.settle(), IDLE);
        begin(&fiber);
        let worst = rig.worst_overshoot(ms(2));
        assert!(worst <= ONE_PIECE, "{worst:?}");
        assert_eq!(drops.get(), many() + 1);
        check(fiber);
    });
}

#[test]
fn depth_one_million_completes() {
    unwind_a_chain(|| (), |fiber| fiber.fiber().unpark(), |mut fiber| assert_eq!(result(&mut fiber), many()));
}

#[test]
fn depth_one_million_is_cancelled() {
    unwind_a_chain(|| (), JoinHandle::cancel, |mut fiber| assert!(was_cancelled(&mut fiber)));
}

#[test]
fn depth_one_million_panics() {
    let check = |mut fiber: JoinHandle<_>| assert_eq!(panic_in(fiber.try_join().unwrap()), "bottom");
    unwind_a_chain(|| panic!("bottom"), |fiber| fiber.fiber().unpark(), check);
}

#[test]
fn depth_one_million_is_dropped_with_the_executor() {
    on_a_small_stack(|| {
        let (mut rig, drops) = (Rig::striding(), Tally::default());
        rig.spawn(chain(many(), item_of_work(&rig, &drops), || ())).detach();
        rig.settle();
        drop(rig);
        assert_eq!(drops.get(), many() + 1);
    });
}

#[test]
fn with_stack_goes_a_million_deep_and_is_dropped_there() {
    async fn down<'a>(stack: Stack<'a>, rest: &'a [u8]) -> usize {
        let [_, rest @ ..] = rest else { return after(park(), 0).await };
        stack.run(down(stack.clone(), rest)).await + 1
    }
    on_a_small_stack(|| {
        let mut rig = Rig::striding();
        let [mut completed, mut cancelled] = [(); 2].map(|()| {
            rig.spawn(async {
                let data = vec![0; many()];
                with_stack(async |stack| down(stack, &data).await).await
            })
        });
        rig.settle();
        completed.fiber().unpark();
        cancelled.cancel();
        rig.settle();
        assert!(result(&mut completed) == many() && was_cancelled(&mut cancelled));
    });
}

#[test]
fn a_million_children_are_paused_and_cancelled_in_pieces() {
    on_a_small_stack(|| {
        let (mut rig, drops) = (Rig::striding(), Tally::default());
        let item = item_of_work(&rig, &drops);
        let parent = rig.spawn(async move {
            for _ in 0..many() {
                spawn(hold(on_drop(item.clone()))).await.detach();
            }
        });
        rig.settle();
        parent.fiber().pause();
        let pieces = (1..).find(|_| rig.step() == IDLE).unwrap();
        assert!(pieces >= many() / 300, "{pieces}");
        parent.cancel();
        assert!(rig.worst_overshoot(ms(2)) <= ONE_PIECE);
        assert_eq!((drops.get(), rig.fiber_count()), (many(), 0));
    });
}

#[test]
fn a_million_generations_are_cancelled_and_pass_up_a_failure() {
    async fn lineage(generations: usize, on_exit: impl Fn() + Clone + 'static) {
        let _guard = on_drop(on_exit.clone());
        if generations == 0 {
            sleep(ms(1)).await;
            panic!("the youngest");
        }
        spawn(lineage(generations - 1, on_exit)).await.detach();
        park().await;
    }
    on_a_small_stack(|| {
        for cancel in [true, false] {
            let (mut rig, drops) = (Rig::striding(), Tally::default());
            let mut eldest = rig.spawn(lineage(many(), item_of_work(&rig, &drops)));
            rig.settle();
            if cancel {
                eldest.cancel()
            } else {
                rig.clock.advance(ms(1))
            }
            assert!(rig.worst_overshoot(ms(2)) <= ONE_PIECE);
            assert_eq!(drops.get(), many() + 1);
            let expected = if cancel { "the fiber was cancelled" } else { "the fiber panicked: the youngest" };
            assert_eq!(eldest.try_join().unwrap().unwrap_err().to_string(), expected);
        }
    });
}

/// Leaves a million futures waiting with wakers that are items of work, and sees them woken within the deadline.
fn wake_a_million<F: Future + Unpin + 'static>(wait: fn() -> F, release: fn(&Rig, &JoinHandle<()>)) {
    let (mut rig, wakes) = (Rig::striding(), Tally::default());
    let waker = waker_fn(item_of_work(&rig, &wakes));
    let fiber = rig.spawn(async move {
        let mut waiting = Vec::new();
        for _ in 0..many() {
            checkpoint().await;
            let mut future = wait();
            // The first poll may only yield for budget.
            assert!((0..2).all(|_| poll_with(&mut future, &waker).is_pending()));
            waiting.push(future);
        }
        hold(waiting).await;
    });
    rig.settle();
    wakes.take();
    release(&rig, &fiber);
    assert!(rig.worst_overshoot(ms(2)) <= ONE_PIECE);
    assert_eq!(wakes.get(), many());
}

#[test]
fn a_million_timers_fire_in_pieces() {
    wake_a_million(|| sleep(ms(3_600_000)), |rig, _| rig.clock.advance(ms(3_600_000)));
}

#[test]
fn a_million_parks_are_woken_in_pieces() {
    wake_a_million(park, |_, fiber| fiber.fiber().unpark());
}

#[test]
fn a_million_letters_are_opened_in_pieces() {
    let (mut rig, ran) = (Rig::striding(), Tally::default());
    let (spawner, item) = (rig.send_spawner(), item_of_work(&rig, &ran));
    on_another_thread(|| {
        std::iter::repeat_n(item, many()).for_each(|item| spawner.spawn(async move || item()).detach())
    });
    assert_eq!(rig.step(), Status::OutOfTime);
    assert!(rig.fiber_count() <= 300);
    assert!(rig.worst_overshoot(ms(2)) <= ONE_PIECE);
    assert_eq!(ran.get(), many());
}
