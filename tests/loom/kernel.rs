use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fiberize::time::sleep;
use fiberize::{Builder, Executor, JoinError, ManualClock, Priority, Status, block_on, current, park, run};

use crate::{Count, Data, model, model_with, spawn};

fn settle(executor: &mut Executor) -> Status {
    executor.run_for(Duration::from_secs(1))
}

/// Waits for a thread that writes some data and then wakes it.
async fn woken_by_a_thread() {
    let (data, mut started) = (Data::default(), false);
    poll_fn(|cx| {
        if !std::mem::replace(&mut started, true) {
            let (data, waker) = (data.clone(), cx.waker().clone());
            spawn(move || {
                data.write(1);
                waker.wake();
            });
        }
        if data.read() == 1 { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[test]
fn a_wake_races_the_poll_and_the_sleep() {
    model(|| block_on(woken_by_a_thread()));
}

#[test]
fn letters_of_two_priorities_race_each_other_and_the_sleep() {
    model_with(2, || {
        block_on(async {
            let parked = async |priority| {
                let handle = Builder::new().priority(priority).spawn(park()).await;
                (handle.fiber(), handle)
            };
            let [(high, high_handle), (low, low_handle)] = [parked(Priority::High).await, parked(Priority::Low).await];
            spawn(move || high.unpark());
            spawn(move || low.unpark());
            assert!(high_handle.await.is_ok() && low_handle.await.is_ok());
        });
    });
}

#[test]
fn a_segments_wake_races_its_driver() {
    model(|| {
        let mut inner = run(woken_by_a_thread());
        block_on(run(poll_fn(move |cx| {
            // It uses up the native stack in which the inner call could have been polled in place.
            let ballast = black_box([0u8; 17 << 10]);
            let polled = poll_further_down(&mut inner, cx);
            black_box(&ballast);
            polled
        })));
    });
}

#[inline(never)]
fn poll_further_down(call: &mut (impl Future<Output = ()> + Unpin), cx: &mut Context<'_>) -> Poll<()> {
    Pin::new(call).poll(cx)
}

#[test]
fn an_unpark_is_never_lost_and_publishes_what_came_before() {
    model(|| {
        block_on(async {
            let (me, data) = (current(), Data::default());
            let written = data.clone();
            spawn(move || {
                written.write(1);
                me.unpark();
            });
            park().await;
            assert_eq!(data.read(), 1);
        });
    });
}

#[test]
fn an_unpark_that_merges_with_an_earlier_one_still_publishes() {
    model(|| {
        block_on(async {
            let (me, data) = (current(), Data::default());
            let written = data.clone();
            spawn(move || {
                me.unpark();
                written.write(1);
                me.unpark();
            });
            while data.read() == 0 {
                park().await;
            }
        });
    });
}

#[test]
fn an_unpark_that_a_local_request_picks_up_still_publishes() {
    model(|| {
        block_on(async {
            let (me, data) = (current(), Data::default());
            let (remote, written, has_unparked) = (me.clone(), data.clone(), Data::default());
            let flag = has_unparked.clone();
            spawn(move || {
                written.write(1);
                remote.unpark();
                flag.write(1);
            });
            // A read that orders nothing, but has loom try the other thread first.
            has_unparked.read();
            me.resume();
            park().await;
            assert_eq!(data.read(), 1);
        });
    });
}

#[test]
fn two_senders_lose_no_letter_and_call_on_wake_once_per_sleep() {
    model(|| {
        let wakes = Count::default();
        let count = wakes.clone();
        let mut executor = Executor::builder().on_wake(move || count.add()).build();
        let fibers = [(); 2].map(|()| executor.spawn(park()).fiber());
        settle(&mut executor);
        let before = wakes.get();
        let senders = fibers.map(|fiber| spawn(move || fiber.unpark()));
        for sender in senders {
            sender.join().unwrap();
        }
        assert_eq!((wakes.get() - before, settle(&mut executor)), (1, Status::Done));
    });
}

#[test]
fn a_host_that_is_told_to_wait_is_told_of_the_next_letter() {
    model(|| {
        let wakes = Count::default();
        let count = wakes.clone();
        let mut executor = Executor::builder().on_wake(move || count.add()).build();
        let fiber = executor.spawn(park()).fiber();
        let before = wakes.get();
        let sender = spawn(move || fiber.unpark());
        let status = settle(&mut executor);
        sender.join().unwrap();
        assert!(status == Status::Done || wakes.get() == before + 1);
    });
}

#[test]
fn a_local_resume_does_not_overtake_a_remote_pause_that_it_follows() {
    model(|| {
        let mut executor = Executor::new();
        let fiber = executor.spawn(park()).fiber();
        let (remote, (paused, after_the_pause)) = (fiber.clone(), loom::sync::mpsc::channel());
        let pauser = spawn(move || {
            remote.pause();
            paused.send(()).unwrap();
            remote.unpark();
        });
        after_the_pause.recv().unwrap();
        fiber.resume();
        pauser.join().unwrap();
        assert_eq!(settle(&mut executor), Status::Done);
    });
}

#[test]
fn a_fiber_seen_to_have_finished_has_published_its_work() {
    model(|| {
        let (mut executor, data) = (Executor::new(), Data::default());
        let written = data.clone();
        let fiber = executor.spawn(async move { written.write(1) }).fiber();
        let watcher = spawn(move || assert!(!fiber.is_finished() || data.read() == 1));
        settle(&mut executor);
        watcher.join().unwrap();
    });
}

#[test]
fn a_send_handle_gets_its_result() {
    model(|| {
        let mut executor = Executor::new();
        let spawner = executor.send_spawner();
        executor.block_on(async {
            let root = current();
            spawn(move || {
                assert_eq!(loom::future::block_on(spawner.spawn(async || 7)).unwrap(), 7);
                root.unpark();
            });
            park().await;
        });
    });
}

#[test]
fn a_send_handles_cancel_races_the_start() {
    model(|| {
        let (mut executor, drops) = (Executor::new(), Count::default());
        let guard = drops.guard();
        let mut handle = executor.send_spawner().spawn(async move || {
            let _guard = guard;
            pending::<()>().await;
        });
        let canceller = spawn(move || {
            handle.cancel();
            handle
        });
        settle(&mut executor);
        handle = canceller.join().unwrap();
        assert_eq!((settle(&mut executor), drops.get()), (Status::Done, 1));
        assert!(matches!(handle.try_join(), Some(Err(JoinError::Cancelled))));
    });
}

#[test]
fn a_send_handles_drop_races_a_failure_which_is_reported_once() {
    model(|| {
        let failures = Count::default();
        let count = failures.clone();
        let mut executor = Executor::builder().on_failure(move |_, _| count.add()).build();
        let handle = executor.send_spawner().spawn(async || std::panic::resume_unwind(Box::new(())));
        let dropper = spawn(move || handle.detach());
        settle(&mut executor);
        dropper.join().unwrap();
        settle(&mut executor);
        assert_eq!(failures.get(), 1);
    });
}

#[test]
fn a_spawn_races_the_executors_drop_and_joins_as_cancelled() {
    model(|| {
        let (executor, drops) = (Executor::new(), Count::default());
        let (spawner, guard) = (executor.send_spawner(), drops.guard());
        let sender = spawn(move || loom::future::block_on(spawner.spawn(async move || drop(guard))));
        drop(executor);
        assert!(matches!(sender.join().unwrap(), Err(JoinError::Cancelled)));
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn a_wake_a_wakers_drop_and_the_executors_drop_leak_nothing() {
    model(|| {
        let drops = Count::default();
        let (in_hook, in_fiber) = (std::sync::Mutex::new(drops.guard()), drops.guard());
        let mut executor = Executor::builder().on_wake(move || _ = in_hook.is_poisoned()).build();
        let (sender, wakers) = std::sync::mpsc::channel();
        let idler = poll_fn(move |cx| {
            let _guard = &in_fiber;
            for _ in 0..2 {
                sender.send(cx.waker().clone()).unwrap();
            }
            Poll::<()>::Pending
        });
        executor.spawn(idler).detach();
        settle(&mut executor);
        let [woken, dropped] = [(); 2].map(|()| wakers.try_recv().unwrap());
        let threads = [spawn(move || woken.wake()), spawn(move || drop(dropped))];
        drop(executor);
        for thread in threads {
            thread.join().unwrap();
        }
        assert_eq!(drops.get(), 2);
    });
}

#[test]
fn a_manual_clock_moved_by_another_thread_ends_the_sleep() {
    model(|| {
        let clock = ManualClock::new();
        Executor::builder().clock(clock.clone()).build().block_on(async {
            let nap = sleep(Duration::from_secs(1));
            spawn(move || clock.advance(Duration::from_secs(1)));
            nap.await;
        });
    });
}

#[test]
fn a_wake_races_drive_going_to_sleep() {
    model(|| {
        let mut executor = Executor::new();
        let fiber = executor.spawn(woken_by_a_thread());
        loom::future::block_on(executor.drive(Duration::from_secs(1), fiber)).unwrap();
    });
}
