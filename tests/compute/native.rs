//! Threads, allocations, and other crates' channels and locks.

use std::rc::Rc;

use fiberize::compute::{Progress, generator};
use fiberize::sync::Semaphore;
use fiberize::{block_on, spawn, yield_now};
use futures_lite::StreamExt;

use crate::support::{DEEP, assert_mentions, finish, on_another_thread, panic_of, under, with};

#[test]
fn a_generator_allocates_nothing_for_an_item() {
    let endless = |depth| {
        generator(move |out| {
            under(depth, async move {
                loop {
                    out.give(1).await;
                }
            })
        })
    };
    for depth in [0, DEEP] {
        let allocations = |items| {
            let iterated =
                allocation_counter::measure(|| assert_eq!(endless(depth).into_iter().take(items).count(), items));
            let streamed =
                allocation_counter::measure(|| assert_eq!(finish(endless(depth).take(items).count()), items));
            [iterated.count_total, streamed.count_total]
        };
        let (few, many) = (allocations(10), allocations(10_000));
        assert!(many[0] <= few[0] && many[1] <= few[1] + 10, "{few:?} and {many:?}");
    }
}

#[test]
fn progress_and_permits_cross_threads() {
    let (progress, semaphore) = (Progress::new(0), Semaphore::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            progress.set(7);
            semaphore.add_permits(1);
        });
        block_on(semaphore.acquire()).forget();
        assert_eq!(on_another_thread(|| progress.get()), 7);
    });
}

#[test]
fn too_many_permits_are_refused_even_while_some_are_held() {
    let semaphore = Semaphore::new(usize::MAX);
    let _held = semaphore.try_acquire();
    assert_mentions(&panic_of(|| semaphore.add_permits(1)), &["so many permits"]);
}

#[test]
fn async_channel_and_tokios_channel_work_between_a_thread_and_fibers() {
    let ((to_relay, from_thread), (to_root, mut from_relay)) =
        (async_channel::bounded(1), tokio::sync::mpsc::channel(1));
    std::thread::spawn(move || (1..=1000).try_for_each(|number| to_relay.send_blocking(number)));
    let total = block_on(async {
        let relay = async move {
            while let Ok(number) = from_thread.recv().await {
                to_root.send(number).await.unwrap();
            }
        };
        spawn(relay).await.detach();
        futures_lite::stream::poll_fn(|cx| from_relay.poll_recv(cx)).fold(0, |sum, number| sum + number).await
    });
    assert_eq!(total, 500_500);
}

#[test]
fn async_lock_and_tokios_mutex_exclude_other_fibers() {
    async fn add_slowly(mut count: impl std::ops::DerefMut<Target = u32>) {
        let before = *count;
        yield_now().await;
        *count = before + 1;
    }
    let locks = Rc::new((async_lock::Mutex::new(0), tokio::sync::Mutex::new(0)));
    finish(with!(locks => for _ in 0..10 {
        spawn(with!(locks => add_slowly(locks.0.lock().await).await)).await.detach();
        spawn(with!(locks => add_slowly(locks.1.lock().await).await)).await.detach();
    }));
    assert_eq!((*locks.0.try_lock().unwrap(), *locks.1.try_lock().unwrap()), (10, 10));
}

#[test]
fn block_on_serves_every_waiter_before_it_returns() {
    let (mut rig, semaphore, wakes) = (crate::support::Rig::new(), Semaphore::new(0), crate::support::Tally::default());
    let mut waiters: Vec<_> = (0..1000).map(|_| semaphore.acquire()).collect();
    assert!(waiters.iter_mut().all(|waiter| crate::support::poll_with(waiter, &wakes.waker()).is_pending()));
    rig.block_on(async { semaphore.add_permits(1000) });
    assert_eq!(wakes.get(), 1000);
}
