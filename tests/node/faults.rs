//! Lost packets, silent peers, restarts and namesakes.

use std::time::Duration;

use fiberize::actor::{AskError, Event, Exit, Link, Mailbox, Pid, SendError};
use fiberize::node::{Node, NodeError};
use fiberize::time::{now, sleep};
use futures_lite::future::zip;

use crate::conformance::probe::{Probe, listener};
use crate::conformance::{Cluster, news, notes, probe_on};
use crate::memory::{Memory, in_memory};
use crate::support::{Rig, ms, poll_once, test};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn nothing_arrives_after_a_gap() {
    in_memory(async |cluster| {
        let (far, peer) = cluster.far().await;
        let mut mailbox = listener::<u64>().await;
        far.register("numbers", &mailbox.pid()).unwrap();
        let numbers = peer.lookup::<u64>("numbers").await.unwrap();
        for number in 0..3 {
            cluster.network.drop_next("home", "far", u64::from(number == 1));
            numbers.send(number).unwrap();
            sleep(ms(1)).await;
        }
        assert_eq!(numbers.info().exit, Some(Exit::NoConnection));
        assert_eq!(news(&mut mailbox).await, "Message(0)");
        assert!(mailbox.try_recv().is_none());
        let lost =
            ["far: lost home: a packet has gone missing", "home: lost far: it has stopped, restarted or hung up"];
        assert_eq!(cluster.events.take(), lost);

        let again = cluster.node().connect("far").await.unwrap().lookup::<u64>("numbers").await.unwrap();
        assert_eq!((again.send(3), numbers.send(4)), (Ok(()), Err(SendError::Dead(4))));
        assert_eq!(news(&mut mailbox).await, "Message(3)");
    });
}

#[test]
fn the_loss_of_the_last_packet_shows_at_the_next_heartbeat() {
    in_memory(async |cluster| {
        let (probe, began) = (probe_on(&cluster.far().await.1).await, now());
        notes(&probe).await;
        cluster.network.drop_next("far", "home", 1);
        assert_eq!(probe.ask(Probe::Notes).await, Err(AskError::Dead(Exit::NoConnection)));
        assert_eq!(now() - began, SECOND);
    });
}

#[test]
fn a_cut_reaches_the_links_at_both_ends() {
    in_memory(async |cluster| {
        let (far, peer) = cluster.far().await;
        let (probe, mut mailbox, began) = (probe_on(&peer).await, listener::<()>().await, now());
        mailbox.pid().link(&probe, Link::Failure).unwrap();
        probe.ask(|reply| Probe::Register("probe".into(), reply)).await.unwrap();
        let real = far.lookup::<Probe>("probe").unwrap();
        cluster.network.cut("home", "far");
        assert_eq!(news(&mut mailbox).await, "exit: no connection");
        assert_eq!((real.exited().await, now() - began), (Exit::NoConnection, 6 * SECOND));

        assert_eq!(cluster.node().connect("far").await.unwrap_err(), NodeError::NoConnection);
        cluster.network.heal("home", "far");
        notes(&probe_on(&cluster.node().connect("far").await.unwrap()).await).await;
    });
}

#[test]
fn a_slow_or_idle_connection_is_kept() {
    in_memory(async |cluster| {
        let probe = probe_on(&cluster.far().await.1).await;
        sleep(100 * SECOND).await;
        cluster.network.delay("home", "far", 3 * SECOND);
        probe.send(Probe::Note(1)).unwrap();
        sleep(ms(1)).await;
        cluster.network.delay("home", "far", Duration::ZERO);
        let began = now();
        assert_eq!((notes(&probe).await, now() - began), (vec![1], 3 * SECOND - ms(1)));
    });
}

#[test]
fn a_node_with_a_slow_heart_is_not_silent() {
    in_memory(async |cluster| {
        cluster.add_with(Node::builder("slow").heartbeat(60 * SECOND, 1), cluster.network.transport()).await;
        let peer = cluster.node().connect("slow").await.unwrap();
        sleep(300 * SECOND).await;
        assert!(peer.is_connected());
    });
}

#[test]
fn a_pid_of_an_earlier_life_reaches_no_one() {
    in_memory(async |cluster| {
        let (first_life, peer) = cluster.far().await;
        // In one process the actor outlives its node, so the same serial is valid in both lives.
        let mut mailbox = listener::<u64>().await;
        first_life.register("numbers", &mailbox.pid()).unwrap();
        let old = peer.lookup::<u64>("numbers").await.unwrap();
        first_life.pid().kill();
        let (second_life, peer) = cluster.far().await;
        second_life.register("numbers", &mailbox.pid()).unwrap();
        let (new, began) = (peer.lookup::<u64>("numbers").await.unwrap(), now());
        assert_eq!((old == new, old.id().serial()), (false, new.id().serial()));

        old.send(1).unwrap();
        let (near, third) = (probe_on(&peer).await, probe_on(&cluster.peer().await).await);
        for probe in [near, third] {
            probe.send(Probe::Stream(old.clone(), 1)).unwrap();
        }
        assert_eq!(old.exited().await, Exit::NoConnection);
        assert!(now() - began <= 2 * SECOND);
        sleep(10 * SECOND).await;
        assert!(mailbox.try_recv().is_none() && peer.is_connected());
    });
}

#[test]
fn two_nodes_of_one_name_are_reported_once_and_harm_no_connection() {
    in_memory(async |cluster| {
        let probe = probe_on(&cluster.far().await.1).await;
        cluster.add_with(cluster.events.options("far").heartbeat(ms(70), 2), cluster.network.transport()).await;
        sleep(20 * SECOND).await;
        assert_eq!(cluster.events.take(), ["far: another live node has this name"; 2]);
        notes(&probe).await;
    });
}

#[test]
fn nodes_may_connect_early_at_once_and_to_themselves() {
    in_memory(async |cluster| {
        let late = async {
            sleep(2 * SECOND).await;
            cluster.add("far").await
        };
        let (early, far) = zip(cluster.node().connect("far"), late).await;
        let other = cluster.add("other").await;
        let (there, back) = zip(far.connect("other"), other.connect("far")).await;
        for peer in [early, there, back, far.connect("far").await] {
            notes(&probe_on(&peer.unwrap()).await).await;
        }
        assert_eq!(cluster.events.take(), [""; 0]);
    });
}

#[test]
fn a_shutdown_sends_what_is_queued_and_kills_what_peers_spawned() {
    in_memory(async |cluster| {
        let (far, peer) = cluster.far().await;
        let (probe, mut mailbox, began) = (probe_on(&peer).await, listener::<u64>().await, now());
        probe.ask(|reply| Probe::Register("probe".into(), reply)).await.unwrap();
        cluster.node().register("numbers", &mailbox.pid()).unwrap();
        mailbox.pid().monitor(peer.pid());
        let real = far.lookup::<Probe>("probe").unwrap();
        far.connect("home").await.unwrap().lookup::<u64>("numbers").await.unwrap().send(1).unwrap();
        assert_eq!(far.shutdown().await, Exit::Shutdown);
        assert_eq!([news(&mut mailbox).await, news(&mut mailbox).await], ["Message(1)", "down: no connection"]);
        assert_eq!((real.exited().await, now()), (Exit::Killed, began));
        assert_eq!(far.connect("home").await.unwrap_err(), NodeError::NoConnection);
    });
}

#[test]
fn a_spawn_that_is_dropped_or_cut_off_never_runs() {
    in_memory(async |cluster| {
        let options = cluster.events.options("far").spawn_limit(1);
        let (far, mut ran) = (cluster.add_with(options, cluster.network.transport()).await, listener::<()>().await);
        let told = ran.pid();
        far.offer("tells", async move |_: Mailbox<()>, ()| told.send(()).unwrap());
        let peer = cluster.node().connect("far").await.unwrap();

        assert!(poll_once(&mut Box::pin(peer.spawn::<()>("tells", ()))).await.is_pending());
        sleep(ms(1)).await;
        cluster.network.drop_next("far", "home", 1);
        assert_eq!(peer.spawn::<()>("tells", ()).await, Err(NodeError::NoConnection));
        sleep(ms(1)).await;
        assert!(ran.try_recv().is_none());

        // Neither has kept the one seat.
        cluster.node().connect("far").await.unwrap().spawn::<()>("tells", ()).await.unwrap();
        assert!(matches!(ran.recv().await, Event::Message(())));
    });
}

#[test]
fn a_waiting_sender_gets_its_message_back_when_the_connection_is_lost() {
    in_memory(async |cluster| {
        let probe = probe_on(&cluster.far().await.1).await;
        cluster.network.cut("home", "far");
        while probe.send(Probe::Note(0)).is_ok() {}
        let (sent, asked) = zip(probe.send_wait(Probe::Note(1)), probe.ask_wait(Probe::Notes)).await;
        assert!(matches!(sent, Err(SendError::Dead(Probe::Note(1)))));
        assert_eq!(asked, Err(AskError::Dead(Exit::NoConnection)));
    });
}

#[test]
fn a_pid_of_a_lost_connection_cannot_disturb_the_ties_of_a_new_one() {
    in_memory(async |cluster| {
        let old = cluster.far().await.1.spawn_detached::<Probe>("probe", ()).await.unwrap();
        old.ask(|reply| Probe::Register("probe".into(), reply)).await.unwrap();
        cluster.network.drop_next("far", "home", 1);
        old.ask(Probe::Notes).await.unwrap_err();
        let new = cluster.node().connect("far").await.unwrap().lookup::<Probe>("probe").await.unwrap();
        assert_ne!(old, new);

        let mut mailbox = listener::<()>().await;
        mailbox.pid().link(&new, Link::Failure).unwrap();
        mailbox.pid().unlink(&old);
        new.kill();
        assert_eq!(news(&mut mailbox).await, "exit: killed");
    });
}

#[test]
fn a_link_of_two_far_actors_signals_whichever_is_left() {
    for dead_one in 0..2 {
        in_memory(async move |cluster| {
            let (near, far) = cluster.far().await;
            let probes = [probe_on(&far).await, probe_on(&cluster.peer().await).await];
            // The news of its end is on the way when the link is asked for.
            cluster.network.delay([near.name(), "far-1"][dead_one], "home", SECOND);
            probes[dead_one].kill();
            sleep(ms(1)).await;
            probes[0].link(&probes[1], Link::Failure).unwrap();
            assert_eq!(probes[1 - dead_one].exited().await, Exit::NoActor);
        });
    }
}

#[test]
fn a_shutdown_waits_for_a_peer_that_has_yet_to_answer() {
    in_memory(async |cluster| {
        let (mut pids, mut numbers) = (listener::<Pid<u64>>().await, listener::<u64>().await);
        let (far, third) = (cluster.add("far").await, cluster.add("third").await);
        cluster.node().register("pids", &pids.pid()).unwrap();
        third.register("numbers", &numbers.pid()).unwrap();
        let passed_on = far.connect("third").await.unwrap().lookup("numbers").await.unwrap();
        cluster.network.delay("third", "home", ms(50));
        far.connect("home").await.unwrap().lookup::<Pid<u64>>("pids").await.unwrap().send(passed_on).unwrap();
        let Event::Message(pid) = pids.recv().await else { panic!() };
        pid.send(1).unwrap();
        assert_eq!(cluster.node().shutdown().await, Exit::Shutdown);
        assert_eq!(news(&mut numbers).await, "Message(1)");
    });
}

#[test]
fn two_far_actors_can_be_unlinked() {
    in_memory(async |cluster| {
        let [one, other] = [probe_on(&cluster.peer().await).await, probe_on(&cluster.peer().await).await];
        one.link(&other, Link::Failure).unwrap();
        one.unlink(&other);
        sleep(ms(1)).await;
        one.kill();
        sleep(ms(1)).await;
        notes(&other).await;
        assert!(one.link(&other, Link::Failure).is_err());
    });
}

#[test]
fn what_a_peer_has_spawned_ends_with_it_unless_it_is_detached() {
    in_memory(async |cluster| {
        let (far, peer) = cluster.far().await;
        let detached = peer.spawn_detached("probe", ()).await.unwrap();
        let (plain, trapping, others) = (probe_on(&peer).await, probe_on(&peer).await, cluster.add("other").await);
        trapping.send(Probe::Trap).unwrap();
        let of_another_peer = probe_on(&others.connect("far").await.unwrap()).await;
        let mut real = Vec::new();
        for (name, probe) in ["a", "b", "c", "d"].into_iter().zip([plain, trapping, detached, of_another_peer]) {
            probe.ask(|reply| Probe::Register(name.into(), reply)).await.unwrap();
            real.push(far.lookup::<Probe>(name).unwrap());
            peer.lookup::<Probe>(name).await.unwrap();
        }
        let began = now();
        cluster.node().shutdown().await;
        assert_eq!((real[0].exited().await, now()), (Exit::NoConnection, began));
        assert_eq!(real[1].ask(Probe::NextNews).await.unwrap().1, "exit: no connection");
        assert_eq!((real[1].exited().await, now() - began), (Exit::Killed, 5 * SECOND));
        sleep(100 * SECOND).await;
        assert!(real[2].is_alive() && real[3].is_alive());
    });
}

#[test]
fn a_node_whose_timers_run_once_a_minute_keeps_a_live_peer_and_soon_loses_a_dead_one() {
    let mut rig = Rig::new();
    let mut started = rig.executor.spawn(async {
        let cluster = Memory::new().await;
        let peer = cluster.far().await.1;
        (cluster, peer)
    });
    rig.settle();
    let (cluster, peer) = started.try_join().unwrap().unwrap();
    let mut wait_a_minute = || {
        rig.clock.advance(60 * SECOND);
        rig.settle();
        peer.is_connected()
    };
    assert_eq!([(); 10].map(|()| wait_a_minute()), [true; 10]);
    cluster.network.cut("home", "far");
    assert_eq!([(); 3].map(|()| wait_a_minute()), [true, true, false]);
}

#[test]
fn a_spawned_actor_reads_what_was_sent_before_its_peers_shutdown() {
    in_memory(async |cluster| {
        let ((far, peer), mut handled) = (cluster.far().await, listener::<u64>().await);
        let told = handled.pid();
        far.offer("slow", async move |mut mailbox: Mailbox<u64>, ()| {
            while let Event::Message(number) = mailbox.recv().await {
                sleep(ms(10)).await;
                told.send(number).unwrap();
            }
        });
        let worker = peer.spawn::<u64>("slow", ()).await.unwrap();
        for number in 0..100 {
            worker.send(number).unwrap();
        }
        cluster.node().shutdown().await;
        sleep(10 * SECOND).await;
        assert_eq!(std::iter::from_fn(|| handled.try_recv()).count(), 100);
    });
}
