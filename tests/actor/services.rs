//! Addresses, names, pools, groups, feeds, stashes and typed reasons.

use std::num::ParseIntError;

use fiberize::actor::{
    self, ActorGroups, AskError, Builder, Child, Event, Exit, Link, Mailbox, Pool, Registry, Reply, Routing, Strategy,
    Supervisor,
};
use fiberize::time::{now, sleep};
use fiberize::{spawn, yield_now};
use futures_lite::{StreamExt, stream};

use crate::stage::{call, idle, job, message, note, request, runner, secs, worker};
use crate::support::{Rig, Tally, finish, ms, poll_once, test};

#[test]
fn an_address_can_be_awaited_through_its_first_start_and_a_restart_but_not_past_the_end() {
    finish(async {
        let child = Child::new("worker", worker);
        let address = child.address();
        let mut first = Box::pin(address.ready());
        assert!(poll_once(&mut first).await.is_pending());
        let supervisor =
            Supervisor::new(Strategy::OneForOne).backoff(secs(1), secs(1)).child(child).start().await.unwrap();
        first.await.unwrap().kill();
        let seven = |reply: Reply<u8>| Box::pin(async { reply.send(7) }) as _;
        assert_eq!(address.ask_timeout(seven, ms(500)).await, Err(AskError::Timeout));
        assert_eq!(address.ask_timeout(seven, ms(600)).await, Ok(7));

        supervisor.terminate("worker").await.unwrap();
        let mut never = Box::pin(address.ready());
        assert!(poll_once(&mut never).await.is_pending());
        supervisor.shutdown().await;
        assert!(never.await.is_err());
    });
}

#[test]
fn an_ask_that_times_out_closes_its_reply_and_one_that_is_answered_leaves_no_timer() {
    let mut rig = Rig::new();
    let actor = Builder::new().spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<Reply<()>>| {
        let late = message(mailbox.recv().await);
        sleep(secs(2)).await;
        assert!(late.is_closed());
        message(mailbox.recv().await).send(());
    });
    let began = rig.clock.now();
    rig.finish(async move {
        assert_eq!(actor.ask_timeout(|reply| reply, secs(1)).await, Err(AskError::Timeout));
        assert_eq!(actor.ask_timeout(|reply| reply, secs(3600)).await, Ok(()));
    });
    assert_eq!((rig.clock.now() - began, rig.executor.fiber_count()), (secs(2), 0));
}

#[test]
fn a_name_can_be_awaited_past_a_holder_that_is_ending() {
    finish(async {
        let (registry, old, new) = (Registry::new(), actor::spawn(idle).await, actor::spawn(idle).await);
        registry.register("db", &old).unwrap();
        assert!(registry.wait_for::<u8>("db").await.is_err());
        old.kill();
        let (mut waiting, mut given_up) = (Box::pin(registry.wait_for("db")), Box::pin(registry.wait_for::<()>("db")));
        assert!(poll_once(&mut waiting).await.is_pending() && poll_once(&mut given_up).await.is_pending());
        drop(given_up);
        old.exited().await;
        registry.register("db", &new).unwrap();
        assert_eq!(waiting.await, Ok(new));
        assert!(format!("{registry:?}").contains("awaited: {}"));
    });
}

#[test]
fn a_typed_reason_passes_through_a_link_and_reaches_an_asker() {
    finish(async {
        let (failing, partner) = (runner().await, actor::spawn(idle).await);
        partner.link(&failing, Link::Failure).unwrap();
        let error = "x".parse::<u8>().unwrap_err();
        let asked = failing.ask(crate::stage::crash::<()>(Exit::failed(error.clone()))).await;
        let Err(AskError::Dead(reason)) = asked else { panic!("{asked:?}") };
        assert_eq!(reason.to_string(), format!("error: {error}"));
        assert_eq!(partner.exited().await.downcast_ref::<ParseIntError>(), Some(&error));
        assert!(reason.downcast_ref::<std::fmt::Error>().is_none());
    });
}

#[test]
fn a_pool_takes_turns_among_the_living_and_keeps_a_key_with_its_worker() {
    finish(async {
        let workers = [actor::spawn(idle).await, actor::spawn(idle).await, actor::spawn(idle).await];
        let pool = Pool::new(Routing::RoundRobin, workers.clone());
        let queued = || workers.each_ref().map(|worker| worker.info().activity.map_or(0, |activity| activity.queued));
        for _ in 0..6 {
            pool.send(()).unwrap();
        }
        assert_eq!(queued(), [2, 2, 2]);
        let by_key: Vec<_> = (0..30).map(|key| pool.for_key(&key).clone()).collect();
        assert!(pool.workers().iter().all(|worker| by_key.contains(worker)));

        workers[0].kill();
        workers[0].exited().await;
        for _ in 0..6 {
            pool.send(()).unwrap();
        }
        assert_eq!(queued(), [0, 5, 5]);
        assert!((0..30).all(|key| *pool.for_key(&key) == by_key[key as usize]));
        for worker in workers.iter() {
            worker.kill();
        }
        assert!(pool.send(()).is_err());
    });
}

#[test]
fn a_pool_by_least_load_counts_what_is_queued_and_what_is_in_hand() {
    for options in [Builder::new, || Builder::new().capacity(8)] {
        finish(async move {
            let workers = [options().spawn(worker).await, options().spawn(worker).await];
            let pool = Pool::new(Routing::LeastLoad, workers.clone());
            let _busy = call(&workers[0], sleep(secs(1)));
            sleep(ms(1)).await;
            assert!((0..4).all(|_| pool.pick().pid().unwrap() == workers[1]));
            let _busier = [(); 2].map(|()| call(&workers[1], sleep(secs(1))));
            assert!((0..4).all(|_| pool.pick().pid().unwrap() == workers[0]));
        });
    }
}

#[test]
fn a_broadcast_reaches_each_member_once_and_members_leave_when_they_end() {
    finish(async {
        let groups = ActorGroups::new();
        let [stays, leaves, ends] = [actor::spawn(idle).await, actor::spawn(idle).await, actor::spawn(idle).await];
        for member in [&stays, &stays, &leaves, &ends] {
            groups.join("all", member).unwrap();
        }
        groups.join("alone", &ends).unwrap();
        assert_eq!(groups.broadcast("all", ()).await, 3);
        assert!(groups.leave("all", &leaves) && !groups.leave("all", &leaves));
        ends.kill();
        ends.exited().await;
        assert!(groups.join("all", &ends).is_err());
        assert_eq!((groups.names(), groups.members("all")), (vec!["all".to_owned()], vec![stays.clone()]));
        assert_eq!((groups.broadcast("all", ()).await, groups.broadcast("nobody", ()).await), (1, 0));
        assert_eq!(stays.info().activity.unwrap().queued, 2);
    });
}

#[test]
fn an_interval_keeps_its_rhythm_piles_nothing_up_and_ends_with_the_actor() {
    let mut rig = Rig::new();
    let actor = Builder::new().spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<()>| {
        let began = now();
        mailbox.pid().send_interval(|| (), secs(1));
        for tick in 1..=3 {
            mailbox.recv().await;
            assert_eq!(now() - began, secs(tick));
        }
        sleep(secs(100)).await;
        assert_eq!(mailbox.pid().info().activity.unwrap().queued, 1);
    });
    assert_eq!(rig.finish(actor.exited()), Exit::Normal);
    assert_eq!(rig.executor.fiber_count(), 0);
}

#[test]
fn a_stream_arrives_whole_and_in_order_and_is_read_no_faster_than_the_actor_receives() {
    for options in [Builder::new(), Builder::new().capacity(3)] {
        let mut rig = Rig::new();
        let actor = options.spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<usize>| {
            let read = Tally::default();
            let counting = read.clone();
            let feed = mailbox.pid().attach(stream::iter(0..).inspect(move |_| counting.add()));
            for number in 0..1000 {
                sleep(ms(1)).await;
                assert!(read.get() <= number + 128);
                assert_eq!(message(mailbox.recv().await), number);
            }
            feed.cancel();
            while let Ok(Event::Message(_)) = mailbox.recv_timeout(secs(1)).await {}
        });
        assert_eq!(rig.finish(actor.exited()), Exit::Normal);
    }
}

#[test]
fn stashed_messages_keep_their_order_and_come_before_the_mailbox() {
    finish(async {
        let actor = runner().await;
        let log = |number| {
            job(async move |state, _| {
                state.0.push(number);
                Ok(())
            })
        };
        let stash = |later| {
            job(async move |_, cx| {
                cx.stash(later);
                Ok(())
            })
        };
        let unstash = || {
            job(async |_, cx| {
                cx.unstash_all();
                Ok(())
            })
        };
        for order in [stash(stash(log(1))), stash(unstash()), stash(log(2)), log(0), unstash(), log(3)] {
            actor.send(order).unwrap();
        }
        assert_eq!(actor.ask(request(async |state, _| state.0.clone())).await, Ok(vec![0, 1, 2, 3]));

        let never = spawn(actor.ask(|reply| stash(note(4)(reply)))).await;
        yield_now().await;
        actor.signal(&actor, Exit::Shutdown);
        assert_eq!(never.await.unwrap(), Err(AskError::Dead(Exit::Shutdown)));
    });
}

#[test]
fn a_pool_with_no_worker_running_waits_for_whichever_comes_back() {
    finish(async {
        let workers = ["gone", "back"].map(|name| Child::new(name, worker));
        let pool = Pool::new(Routing::RoundRobin, workers.iter().map(Child::address));
        let plan = Supervisor::new(Strategy::OneForOne).backoff(ms(50), ms(50));
        let supervisor = workers.into_iter().fold(plan, Supervisor::child).start().await.unwrap();
        supervisor.terminate("gone").await.unwrap();
        for _ in 0..2 {
            pool.workers()[1].pid().unwrap().kill();
            assert_eq!(pool.ask_timeout(|reply| Box::pin(async { reply.send(7) }), secs(1)).await, Ok(7));
        }
        supervisor.shutdown().await;
    });
}

#[test]
fn a_time_limit_outlives_the_executor_that_first_polled_it() {
    let mut home = Rig::new();
    let deaf = Builder::new().spawn_on(&home.spawner(), crate::support::hold::<Mailbox<Reply<()>>>);
    let mut ask = Box::pin(async move { deaf.ask_timeout(|reply| reply, secs(60)).await });
    let mut first = Rig::new();
    let mut begun =
        first.spawn(async move { futures_lite::future::poll_once(&mut ask).await.is_none().then_some(ask) });
    first.settle();
    drop(first);
    let mut outcome = home.spawn(begun.try_join().unwrap().unwrap().unwrap());
    home.settle();
    assert!(outcome.try_join().is_none());
    home.play_out();
    assert_eq!(outcome.try_join().unwrap().unwrap(), Err(AskError::Timeout));
}

#[test]
fn back_off_grows_with_a_childs_own_restarts_and_not_with_its_siblings() {
    finish(async {
        let children = ["a", "b", "c"].map(|name| Child::new(name, idle));
        let addresses = children.each_ref().map(Child::address);
        let plan = Supervisor::new(Strategy::OneForOne).intensity(10, secs(60)).backoff(ms(10), secs(1));
        let supervisor = children.into_iter().fold(plan, Supervisor::child).start().await.unwrap();
        for (index, delay) in [(0, 10), (1, 10), (2, 10), (0, 20)] {
            let began = now();
            addresses[index].pid().unwrap().kill();
            addresses[index].ready().await.unwrap();
            assert_eq!(now() - began, ms(delay));
        }
        supervisor.shutdown().await;
    });
}
