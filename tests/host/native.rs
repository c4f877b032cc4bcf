//! `drive`, in tokio and in the smallest of hosts.

use std::future::{pending, poll_fn};
use std::io;
use std::net::{TcpListener, TcpStream};
use std::pin::pin;
use std::time::Duration;

use async_io::Async;
use fiberize::host::next_frame;
use fiberize::time::sleep;
use fiberize::{Clock, Executor, Instant, ManualClock, park, spawn, yield_now};
use futures_lite::future::{block_on, zip};
use futures_lite::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::runtime::Builder;
use tokio::task::LocalSet;

use crate::support::{Rig, Tally, hold, ms, on_another_thread, poll_with, us, with};

/// The places from which `drive` can run in tokio. They differ in how they treat a task that has spent its budget.
fn in_each_tokio_host<F: Future<Output = ()> + 'static>(main: impl Fn() -> F) {
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        runtime.block_on(main());
        LocalSet::new().block_on(&runtime, async { tokio::task::spawn_local(main()).await.unwrap() });
    }
}

#[test]
fn ready_tokio_messages_all_arrive_without_spinning_and_a_sibling_advances() {
    in_each_tokio_host(|| async {
        let (mut rig, polls) = (Rig::new(), Tally::default());
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        for number in 0..10_000 {
            sender.send(number).unwrap();
        }
        let sibling = tokio::spawn(async move { sender.send(10_000).unwrap() });
        let reader = rig.spawn(polls.polls_of(async move {
            for expected in 0..=10_000 {
                assert_eq!(receiver.recv().await, Some(expected));
            }
        }));
        rig.drive(ms(4), reader).await.unwrap();
        sibling.await.unwrap();
        // Tokio allows 128 a poll. A slice that spun would add 40,000 polls each time.
        assert!(polls.get() < 10_000 / 128 * 20, "{} polls", polls.get());
    });
}

#[test]
fn fibers_do_io_with_tokios_types_beside_a_busy_one() {
    in_each_tokio_host(|| async {
        let mut rig = Rig::new();
        rig.spawn(rig.busy(us(100), &Tally::default())).detach();
        let exchange = rig.spawn(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
            let mut client = tokio::net::TcpStream::connect(listener.local_addr()?).await?;
            spawn(async move { client.write_u8(7).await }).await.detach();
            tokio::time::sleep(ms(1)).await;
            listener.accept().await?.0.read_u8().await
        });
        assert_eq!(rig.drive(ms(1), exchange).await.unwrap().unwrap(), 7);
    });
}

#[test]
fn fibers_do_io_with_async_io() {
    let mut rig = Rig::new();
    let exchange = rig.spawn(async {
        let listener = Async::<TcpListener>::bind(([127, 0, 0, 1], 0))?;
        let (server, client) =
            zip(listener.accept(), Async::<TcpStream>::connect(listener.get_ref().local_addr()?)).await;
        let (mut server, mut client, mut byte) = (server?.0, client?, [0]);
        let (read, written) = zip(server.read_exact(&mut byte), client.write_all(&[7])).await;
        io::Result::and(read, written).map(|()| byte)
    });
    assert_eq!(block_on(rig.drive(ms(1), exchange)).unwrap().unwrap(), [7]);
}

#[test]
fn the_host_gets_a_turn_after_each_budget() {
    let (mut rig, steps) = (Rig::new(), Tally::default());
    rig.spawn(rig.busy(us(100), &steps)).detach();
    let mut per_poll = Vec::new();
    let stop = poll_fn(|_| {
        per_poll.push(steps.take());
        if per_poll.len() < 6 { std::task::Poll::Pending } else { ().into() }
    });
    block_on(rig.drive(ms(1), stop));
    assert_eq!(per_poll, [0, 10, 10, 10, 10, 10]);
}

#[test]
fn an_idle_executor_wakes_its_host_only_for_a_timer_an_unpark_or_a_spawn() {
    let (mut rig, wakes) = (Rig::new(), Tally::default());
    let (clock, spawner, waker) = (rig.clock.clone(), rig.send_spawner(), wakes.waker());
    let (sleeper, parker) = (rig.spawn(sleep(ms(5))), rig.spawn(park()).fiber());
    let mut driving = pin!(rig.drive(Duration::MAX, pending::<()>()));
    let mut settle =
        || (0..10).position(|_| poll_with(&mut driving, &waker).is_pending() && wakes.take() == 0).unwrap();
    assert_eq!(settle(), 0);

    clock.advance(ms(5));
    assert_eq!(wakes.take(), 1);
    settle();
    on_another_thread(|| parker.unpark());
    assert_eq!(wakes.take(), 1);
    settle();
    let late = on_another_thread(|| spawner.spawn(async || ()));
    assert_eq!(wakes.take(), 1);
    settle();
    assert!(sleeper.is_finished() && parker.is_finished() && late.is_finished());
}

#[test]
fn it_sleeps_until_a_timer_of_the_real_clock() {
    let (mut executor, polls) = (Executor::new(), Tally::default());
    let nap = executor.spawn(sleep(ms(20)));
    block_on(polls.polls_of(executor.drive(ms(1), nap))).unwrap();
    assert!(polls.get() < 10, "{} polls", polls.get());
}

#[test]
fn it_sleeps_between_frames() {
    let (mut rig, polls) = (Rig::new(), Tally::default());
    let animation = rig.spawn(async {
        for _ in 0..5 {
            next_frame().await;
        }
    });
    let began = std::time::Instant::now();
    block_on(polls.polls_of(rig.drive(ms(1), animation))).unwrap();
    assert!(began.elapsed() >= ms(80) && polls.get() < 30, "{} polls in {:?}", polls.get(), began.elapsed());
}

#[test]
fn unfinished_fibers_stay_and_the_host_hears_of_them() {
    let (mut rig, steps) = (Rig::new(), Tally::default());
    rig.spawn(with!(steps => loop { steps.add(); yield_now().await })).detach();
    let quick = rig.spawn(async {});
    rig.wakes.take();
    block_on(rig.drive(ms(1), quick)).unwrap();
    assert_eq!((rig.fiber_count(), rig.wakes.get()), (1, 1));
}

#[test]
fn a_turn_lets_tokio_poll_its_sockets() {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let budgets_before_accept = || async {
        let (mut rig, steps) = (Rig::new(), Tally::default());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let sibling = tokio::spawn(async move { listener.accept().await.map(drop) });
        rig.spawn(async move { hold(TcpStream::connect(address).unwrap()).await }).detach();
        rig.spawn(rig.busy(ms(1), &steps)).detach();
        rig.drive(ms(1), sibling).await.unwrap().unwrap();
        steps.get()
    };
    let attempt = || {
        LocalSet::new().block_on(&runtime, async { tokio::task::spawn_local(budgets_before_accept()).await.unwrap() })
    };
    // A task that only woke itself would always be polled 61 times first. This one is if the system lets the alarm's thread
    // ring before the poll that set it has returned, as a busy one sometimes does.
    assert!((0..100).any(|_| attempt() < 50));
}

#[test]
fn frames_come_sixty_times_a_second_however_short_the_budget() {
    let clock = Ticking(ManualClock::new());
    let (mut rig, frames) = (Rig::with(|builder, _| builder.clock(clock.clone())), Tally::default());
    rig.spawn(with!(frames => loop { frames.add(); next_frame().await })).detach();
    let yielder = rig.spawn(async move {
        for _ in 0..900 {
            clock.0.advance(us(100));
            yield_now().await;
        }
    });
    block_on(rig.drive(ms(1), yielder)).unwrap();
    assert_eq!(frames.get(), 6);
}

/// A clock that moves with each reading, as a real one does.
#[derive(Clone)]
struct Ticking(ManualClock);

impl Clock for Ticking {
    fn now(&self) -> Instant {
        self.0.advance(Duration::from_nanos(1));
        self.0.now()
    }
}

#[test]
fn the_host_hears_of_a_timer_that_is_left() {
    let mut rig = Rig::new();
    let job = rig.spawn(async { fiberize::spawner().spawn(sleep(ms(20))).detach() });
    rig.wakes.take();
    block_on(rig.drive(ms(1), job)).unwrap();
    assert_eq!(rig.wakes.get(), 1);
}

#[cfg(feature = "tokio")]
#[test]
fn tokios_budget_stalls_neither_run_for_nor_block_on_inside_a_task() {
    async fn drain() -> usize {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        for _ in 0..1000 {
            sender.send(()).unwrap();
        }
        drop(sender);
        let mut count = 0;
        while receiver.recv().await.is_some() {
            count += 1;
        }
        count
    }

    let runtime = Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async {
        let mut rig = Rig::new();
        (rig.finish(drain()), rig.block_on(drain()), tokio::task::coop::has_budget_remaining())
    });
    assert_eq!(runtime.block_on(task).unwrap(), (1000, 1000, true));
}
