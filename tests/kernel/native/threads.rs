//! Wakes, requests and spawns from other threads.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Barrier;
use std::thread;

use fiberize::time::sleep;
use fiberize::{Builder, Executor, Fiber, JoinError, Priority, Status, block_on, current, park, yield_now};
use futures_channel::oneshot;

use crate::support::{
    DEEP, IDLE, Rig, Shelf, Tally, fib, hold, ms, on_another_thread, own_waker, result, under, us, with,
};

#[test]
fn three_unparks_from_another_thread_call_on_wake_once() {
    let mut rig = Rig::new();
    let (parked, _sleeper) = (rig.spawn(park()).fiber(), rig.spawn(sleep(ms(50))));
    let waiting = Status::Waiting { next_timer: Some(rig.clock.now() + ms(50)) };
    assert_eq!(rig.run_for(ms(4)), waiting);
    rig.wakes.take();
    on_another_thread(|| (0..3).for_each(|_| parked.unpark()));
    assert_eq!((rig.wakes.get(), rig.settle(), parked.is_finished()), (1, waiting, true));
}

#[test]
fn another_crates_oneshot_is_not_polled_while_it_waits_and_resumes_once() {
    for depth in [0, DEEP] {
        let (mut rig, polls, (sender, receiver)) = (Rig::new(), Tally::default(), oneshot::channel());
        let mut waiter = rig.spawn(under(depth, polls.polls_of(receiver)));
        rig.settle();
        polls.take();
        rig.finish(fib(10));
        assert_eq!((rig.settle(), polls.get()), (IDLE, 0));
        on_another_thread(|| sender.send(7).unwrap());
        assert_eq!((rig.settle(), polls.get(), result(&mut waiter)), (Status::Done, 1, Ok(7)));
    }
}

#[test]
fn a_wake_from_another_thread_during_the_fibers_first_poll_is_not_lost() {
    let mut rig = Rig::new();
    let (polls, mut woke) = (Tally::default(), false);
    let once = std::future::poll_fn(move |cx| {
        if std::mem::replace(&mut woke, true) {
            return ().into();
        }
        let waker = cx.waker();
        on_another_thread(|| waker.wake_by_ref());
        std::task::Poll::Pending
    });
    rig.finish(polls.polls_of(once));
    assert_eq!(polls.get(), 2);
}

#[test]
fn requests_from_another_thread_take_effect_in_their_order() {
    type Request = fn(&Fiber);
    let orders: [(&[Request], bool); 5] = [
        (&[Fiber::pause, Fiber::resume], true),
        (&[Fiber::resume, Fiber::pause], false),
        (&[Fiber::park, Fiber::unpark], true),
        (&[Fiber::unpark, Fiber::park], false),
        (&[Fiber::cancel, Fiber::unpark], false),
    ];
    for (requests, runs) in orders {
        let (mut rig, steps) = (Rig::new(), Tally::default());
        let fiber = rig.spawn(rig.busy(us(10), &steps)).fiber();
        on_another_thread(|| requests.iter().for_each(|request| request(&fiber)));
        rig.run_for(ms(1));
        assert_eq!(steps.get() > 0, runs);
    }
}

#[test]
fn a_local_request_does_not_overtake_an_earlier_remote_one() {
    let mut rig = Rig::new();
    let fiber = rig.spawn(async {}).fiber();
    on_another_thread(|| fiber.pause());
    fiber.resume();
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn a_sent_fiber_need_not_be_send_and_keeps_its_options() {
    let mut rig = Rig::new();
    let (spawner, options) = (rig.send_spawner(), Builder::new().name("sent").priority(Priority::Low));
    let body = async || {
        let local = Rc::new(current());
        yield_now().await;
        (local.name().map(String::from), local.priority(), thread::current().id())
    };
    let handle = on_another_thread(|| options.spawn_via(&spawner, body));
    assert_eq!(rig.finish(handle).unwrap(), (Some("sent".into()), Priority::Low, thread::current().id()));
}

#[test]
fn a_send_handle_is_awaited_on_another_crates_executor() {
    let mut rig = Rig::new();
    let (spawner, (sender, receiver)) = (rig.send_spawner(), oneshot::channel());
    thread::spawn(move || sender.send(futures_lite::future::block_on(spawner.spawn(async || fib(10).await))));
    assert_eq!(rig.block_on(receiver).unwrap().unwrap(), 55);
}

#[test]
fn a_send_handle_cancels_before_or_after_the_start() {
    for starts in [false, true] {
        let (mut rig, log) = (Rig::new(), Tally::default());
        let started = log.clone();
        let mut handle = rig.send_spawner().spawn(async move || {
            started.add();
            hold(()).await
        });
        if starts {
            rig.settle();
        }
        on_another_thread(|| handle.cancel());
        assert_eq!((rig.settle(), log.get()), (Status::Done, usize::from(starts)));
        assert!(handle.is_finished() && matches!(handle.try_join(), Some(Err(JoinError::Cancelled))));
    }
}

#[test]
fn a_send_handle_dropped_unread_on_another_thread_reports_the_failure() {
    for ends_first in [false, true] {
        let mut rig = Rig::new();
        let handle = Builder::new().name("sent").spawn_via(&rig.send_spawner(), async || panic!("boom"));
        if ends_first {
            rig.settle();
        }
        on_another_thread(|| handle.detach());
        rig.settle();
        assert_eq!(rig.failures.take(), "sent: the fiber panicked: boom");
    }
}

#[test]
fn a_wake_a_wakers_drop_and_the_executors_drop_race() {
    for depth in [0, 300].repeat(100) {
        let (mut rig, shelf, drops) = (Rig::new(), Shelf::new(), Tally::default());
        rig.spawn(under(depth, with!(shelf, drops => shelf.put(own_waker().await); hold(drops.guard()).await)))
            .detach();
        rig.settle();
        let (woken, start) = (shelf.take(), &Barrier::new(3));
        let dropped = woken.clone();
        thread::scope(|scope| {
            scope.spawn(move || (start.wait(), woken.wake()));
            scope.spawn(move || (start.wait(), drop(dropped)));
            start.wait();
            drop(rig);
        });
        assert_eq!(drops.get(), 1);
    }
}

#[test]
fn two_executors_unpark_each_other_many_times_and_lose_none() {
    const ROUNDS: usize = 20_000;
    let (sender, receiver) = oneshot::channel();
    let (reply_sender, reply) = oneshot::channel();
    let player = async |tell: oneshot::Sender<Fiber>, learn: oneshot::Receiver<Fiber>, serves: bool| {
        tell.send(current()).unwrap();
        let other = learn.await.unwrap();
        for _ in 0..ROUNDS {
            serves.then(|| other.unpark());
            park().await;
            (!serves).then(|| other.unpark());
        }
        ROUNDS
    };
    let echo = thread::spawn(move || block_on(player(reply_sender, receiver, false)));
    assert_eq!(block_on(player(sender, reply, true)), echo.join().unwrap());
}

#[test]
fn an_executor_in_a_thread_local_is_dropped_as_the_thread_exits() {
    thread_local!(static EXECUTOR: RefCell<Option<Executor>> = const { RefCell::new(None) });
    let drops = Tally::default();
    let guard = drops.guard();
    let life = move || {
        // Touched first, so that it is destroyed after the library's own thread-locals.
        EXECUTOR.with_borrow_mut(|slot| {
            let executor = slot.insert(Executor::new());
            executor.spawn(under(DEEP, hold(guard))).detach();
            while executor.run_for(ms(100)) != IDLE {}
        });
    };
    thread::spawn(life).join().unwrap();
    assert_eq!(drops.get(), 1);
}

#[test]
fn a_timeout_waits_for_the_wakes_that_were_sent_before_it_but_not_for_later_ones() {
    let mut rig = Rig::new();
    let [mut woken, mut never_woken] = [(); 2].map(|()| rig.spawn(fiberize::time::timeout(ms(10), park())));
    rig.settle();
    let (fiber, spawner) = (woken.fiber(), rig.send_spawner());
    let flood = |count| (0..count).for_each(|_| spawner.spawn(async || ()).detach());
    flood(2000);
    on_another_thread(move || fiber.unpark());
    rig.clock.advance(ms(1000));
    rig.steps_until(|| {
        flood(2);
        never_woken.is_finished()
    });
    rig.settle();
    assert!(result(&mut woken).is_ok() && result(&mut never_woken).is_err());
}
