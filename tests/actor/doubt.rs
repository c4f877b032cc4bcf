//! Cycles of asks that something else can end, and ones that nothing can, though much else goes on.

use fiberize::actor::{AnyPid, AskError, Builder, Exit, Mailbox, Pid, Reply, serve};
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{park, spawn, spawner, yield_now};
use futures_channel::oneshot;
use futures_lite::future::{or, zip};
use futures_util::future::join_all;

use crate::stage::{Job, Runner, Work, call, message, note, request, secs, worker};
use crate::support::{Rig, Shelf, after, ms, test, us};

fn workers<const N: usize>(rig: &Rig) -> [Pid<Work>; N] {
    [(); N].map(|()| Builder::new().spawn_on(&rig.spawner(), worker))
}

/// Work that asks `whom` for a 7.
fn ask_for_seven(whom: &Pid<Work>) -> impl Future<Output = Result<u8, AskError>> + use<> {
    let whom = whom.clone();
    async move { call(&whom, async { 7 }).await }
}

/// Has `a` ask `b`, which asks `a`, and gives what `b` was told.
fn cycle(a: &Pid<Work>, b: &Pid<Work>, first: impl Future<Output = ()> + 'static) -> Shelf<Result<u8, AskError>> {
    let (b, back, told) = (b.clone(), ask_for_seven(a), Shelf::new());
    let shelf = told.clone();
    drop(call(a, async move { call(&b, async move { shelf.put(after(first, back).await.await) }).await }));
    told
}

fn is_deadlock<T>(outcome: Result<T, AskError>) -> bool {
    matches!(outcome, Err(AskError::Deadlock(_)))
}

#[test]
fn a_cycle_that_anything_else_can_end_is_suspected_and_then_answered() {
    for way in ["timeout", "channel", "semaphore", "child", "another ask", "join_all"] {
        let mut rig = Rig::new();
        let [a, b, free] = workers(&rig);
        let (asked, back, told) = (b.clone(), ask_for_seven(&a), Shelf::new());
        let ((sender, receiver), permits) = (oneshot::channel::<()>(), Semaphore::new(0));
        let (shelf, waited_for) = (told.clone(), permits.clone());
        let _outer = call(&a, async move {
            let ask = call(&asked, async move { shelf.put(back.await) });
            let ask = async { drop(ask.await) };
            match way {
                "timeout" => drop(timeout(secs(1), ask).await),
                "channel" => or(ask, after(receiver, ())).await,
                "semaphore" => or(ask, after(waited_for.acquire(), ())).await,
                "child" => or(ask, after(spawn(sleep(secs(1))).await, ())).await,
                "another ask" => or(ask, after(call(&free, sleep(secs(1))), ())).await,
                _ => or(ask, after(join_all((0..40).map(|_| call(&free, sleep(ms(1))))), ())).await,
            }
        });
        rig.settle();
        let snapshot = rig.executor.snapshot();
        let (a, b) = (AnyPid::from(a), AnyPid::from(b));
        assert!(
            [[[a.clone(), b.clone()]], [[b, a]]].iter().any(|cycles| snapshot.suspected_deadlocks == cycles),
            "{way}"
        );
        assert!(snapshot.to_string().contains("suspected deadlock: "), "{way}");
        drop(sender);
        permits.add_permits(1);
        rig.play_out();
        assert_eq!(told.take(), Ok(7), "{way}");
        assert!(rig.executor.snapshot().suspected_deadlocks.is_empty(), "{way}");
    }
}

#[test]
fn an_ask_back_is_answered_when_anything_else_will_answer_the_first_asker() {
    for way in ["zip", "child", "root", "actor", "ask", "child to actor", "child to root"] {
        let mut rig = Rig::new();
        let [a, b, helper] = workers(&rig);
        let (back, told) = (ask_for_seven(&a), Shelf::new());
        let shelf = told.clone();
        let handler = move |reply: Reply<()>| -> Work {
            let answer_later = async move {
                sleep(secs(1)).await;
                reply.send(());
            };
            Box::pin(async move {
                match way {
                    "zip" => return shelf.put(zip(back, answer_later).await.0),
                    "child" => spawn(answer_later).await.detach(),
                    "root" => spawner().spawn(answer_later).detach(),
                    "actor" => helper.send(Box::pin(answer_later)).unwrap(),
                    "ask" => drop(call(&helper, answer_later)),
                    "child to actor" => {
                        spawn(async move { helper.send(Box::pin(answer_later)).unwrap() }).await.await.unwrap()
                    }
                    _ => spawn(async { spawner().spawn(answer_later).detach() }).await.await.unwrap(),
                }
                shelf.put(back.await);
            })
        };
        let mut outer = call(&a, async move { b.ask(handler).await });
        rig.play_out();
        assert_eq!((outer.try_take(), told.take()), (Some(Ok(Ok(()))), Ok(7)), "{way}");
    }
}

#[test]
fn a_cycle_among_actors_with_idle_children_is_a_deadlock_beside_a_timer() {
    let mut rig = Rig::new();
    let with_children = async |mailbox: Mailbox<Work>| {
        spawn(park()).await.detach();
        spawn(async { spawn(std::future::pending::<()>()).await.await }).await.detach();
        worker(mailbox).await
    };
    let [a, b] = [(); 2].map(|()| Builder::new().spawn_on(&rig.spawner(), with_children));
    rig.executor.spawn(sleep(secs(60))).detach();
    let told = cycle(&a, &b, async {});
    rig.settle();
    assert_eq!(told.take(), Err(AskError::Deadlock(vec![b.into(), a.into()])));
}

#[test]
fn a_cycle_whose_actor_has_sent_or_had_a_busy_child_stays_suspected() {
    for has_sent in [true, false] {
        let mut rig = Rig::new();
        let [a, b, logger] = workers(&rig);
        cycle(&a, &b, async move {
            if has_sent { logger.send(Box::pin(sleep(secs(1)))).unwrap() } else { spawn(sleep(secs(1))).await.detach() }
        });
        rig.play_out();
        assert_eq!(rig.executor.snapshot().suspected_deadlocks.len(), 1);
    }
}

#[test]
fn a_cycle_is_found_by_an_executor_that_is_never_idle() {
    let mut rig = Rig::new();
    let [a, b] = workers(&rig);
    let clock = rig.clock.clone();
    let busy = async move {
        loop {
            clock.advance(us(10));
            yield_now().await;
        }
    };
    rig.executor.spawn(busy).detach();
    let told = cycle(&a, &b, async {});
    rig.executor.run_for(secs(1));
    assert!(is_deadlock(told.take()));
}

#[test]
fn a_wait_for_two_is_a_deadlock_once_only_the_one_on_a_cycle_is_left() {
    let mut rig = Rig::new();
    let [a, b, slow] = workers(&rig);
    let slow_answer = call(&slow, sleep(secs(1)));
    let back = ask_for_seven(&a);
    let mut outcome = call(&a, async move { zip(call(&b, back), slow_answer).await });
    rig.settle();
    assert!(outcome.try_take().is_none());
    rig.play_out();
    let (from_b, from_slow) = outcome.try_take().unwrap().unwrap();
    assert!(is_deadlock(from_b.flatten()) && from_slow.is_ok());
}

#[test]
fn only_one_wait_of_a_long_ring_fails_and_none_that_is_behind_it() {
    const RING: usize = 300;
    let mut rig = Rig::new();
    let ring: [_; RING] = workers(&rig);
    let behind: [_; 10] = workers(&rig);
    let mut waits: Vec<_> = (0..RING).map(|at| call(&ring[at], ask_for_seven(&ring[(at + 1) % RING]))).collect();
    waits.extend(behind.iter().map(|asker| call(asker, ask_for_seven(&ring[0]))));
    rig.settle();
    let errors: Vec<_> = waits.iter_mut().map(|wait| wait.try_take().unwrap().unwrap().err()).collect();
    assert!(errors[RING..].iter().all(Option::is_none));
    let errors: Vec<_> = errors.into_iter().flatten().collect();
    assert!(matches!(&errors[..], [AskError::Deadlock(cycle)] if cycle.len() == RING));
}

#[test]
fn earlier_asks_that_could_hold_no_reply_leave_a_cycle_proven() {
    let mut rig = Rig::new();
    let echo = Builder::new().spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<Reply<()>>| {
        let me = mailbox.pid();
        message(mailbox.recv().await).send(());
        drop(me.ask(|reply| reply));
        assert!(is_deadlock(me.ask(|reply| reply).await));
    });
    drop(echo.ask(|reply| reply));
    assert_eq!(rig.finish(echo.exited()), Exit::Normal);
}

#[test]
fn an_actor_whose_mailbox_another_fiber_reads_holds_up_nothing() {
    for is_served_by_a_child in [true, false] {
        let mut rig = Rig::new();
        let ([b], told) = (workers(&rig), Shelf::new());
        let shelf = told.clone();
        Builder::new().spawn_on(&rig.spawner(), async move |mailbox: Mailbox<Job>| {
            let me = mailbox.pid();
            drop(me.ask(request(async |_, _| sleep(secs(1)).await)));
            let server = serve(Runner(Vec::new()), mailbox);
            if is_served_by_a_child {
                spawn(server).await.detach()
            } else {
                spawner().spawn(server).detach()
            }
            shelf.put(call(&b, async move { me.ask(note(7)).await }).await);
        });
        rig.play_out();
        assert_eq!(told.take(), Ok(Ok(7)));
    }
}
