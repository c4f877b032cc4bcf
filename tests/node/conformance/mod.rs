//! What must hold on every transport. Each harness includes this module under this name, which its types are known by.
#![allow(dead_code, unused_macros, unused_imports, reason = "each harness uses a part of it")]

pub mod probe;

use std::collections::BTreeMap;
use std::time::Duration;

use fiberize::actor::{
    AskError, Child, Event, Exit, Link, Mailbox, Pid, Refusal, Reply, SendError, Strategy, Supervisor,
};
use fiberize::node::{Node, NodeError, Peer};
use fiberize::time::sleep;
use probe::{Nest, Probe, Record, listener};

pub trait Cluster: Clone + 'static {
    fn node(&self) -> &Node;

    /// A node that [offers](probe::offer) the probe, and is neither of the last two that were given.
    async fn peer(&self) -> Peer;

    /// Ends that node, with no goodbye.
    fn crash(&self, peer: &Peer);
}

/// Calls `$with!` on the names of the cases.
macro_rules! cases {
    ($with:ident) => {
        $with! {
            values_arrive_whole
            a_pid_travels_and_comes_back_as_itself
            names_are_looked_up_and_checked
            only_what_is_offered_can_be_spawned
            an_ask_fails_as_a_local_one_does
            a_monitor_sees_the_real_reason
            a_link_works_both_ways
            an_unlink_is_final
            signals_are_trapped_and_kills_are_not
            a_far_actor_can_be_the_watcher
            three_nodes_pass_pids_and_replies_around
            order_holds_past_the_window
            an_actor_that_does_not_read_holds_up_no_other
            a_bounded_mailbox_loses_nothing
            what_is_too_large_or_too_deep_harms_nobody
            a_lost_node_is_told_once_to_each
            a_supervisor_restarts_on_another_node
        }
    };
}
pub(crate) use cases;

/// Runs every case in turn, and gives how many there were.
pub async fn run_all(cluster: impl Cluster, passed: impl Fn(&str)) -> usize {
    macro_rules! run {
        ($($case:ident)*) => {
            [$({
                let outcome = fiberize::time::timeout(Duration::from_secs(120), Box::pin($case(cluster.clone()))).await;
                outcome.expect(stringify!($case));
                passed(stringify!($case))
            }),*].len()
        };
    }
    cases!(run)
}

pub async fn probe_on(peer: &Peer) -> Pid<Probe> {
    peer.spawn("probe", ()).await.unwrap()
}

async fn new_probe(cluster: &impl Cluster) -> Pid<Probe> {
    probe_on(&cluster.peer().await).await
}

/// Whatever the actor sent before has arrived once this returns.
pub async fn notes(probe: &Pid<Probe>) -> Vec<u64> {
    probe.ask_wait(Probe::Notes).await.unwrap()
}

pub async fn news<M: std::fmt::Debug + 'static>(mailbox: &mut Mailbox<M>) -> String {
    match mailbox.recv().await {
        Event::Down(down) => format!("down: {}", down.reason),
        Event::Exit(signal) => format!("exit: {}", signal.reason),
        other => format!("{other:?}"),
    }
}

fn stopped(reason: &str) -> Exit {
    Exit::Stopped(reason.into())
}

pub async fn values_arrive_whole(cluster: impl Cluster) {
    let table = BTreeMap::from([(String::new(), vec![]), ("bytes".into(), (0..=255).collect())]);
    let record = Record { text: "żółw \0 🐢".into(), numbers: (i128::MIN, -0.5, Some(()), '\u{10ffff}'), table };
    let probe = new_probe(&cluster).await;
    assert_ne!(probe.id().node(), 0);
    assert_eq!(probe.ask(|reply| Probe::Echo(record.clone(), reply)).await, Ok(record));
}

pub async fn a_pid_travels_and_comes_back_as_itself(cluster: impl Cluster) {
    let (probe, mut mailbox) = (new_probe(&cluster).await, listener::<u64>().await);
    probe.send(Probe::Stream(mailbox.pid(), 1)).unwrap();
    assert_eq!(news(&mut mailbox).await, "Message(0)");
    let back = probe.ask(|reply| Probe::Return(mailbox.pid(), reply)).await.unwrap();
    assert_eq!(back, mailbox.pid());
    back.send(5).unwrap();
    assert!(matches!(mailbox.try_recv(), Some(Event::Message(5))));
}

pub async fn names_are_looked_up_and_checked(cluster: impl Cluster) {
    let peer = cluster.peer().await;
    let probe = probe_on(&peer).await;
    probe.ask(|reply| Probe::Register("a.> *".into(), reply)).await.unwrap();
    assert_eq!(peer.lookup("a.> *").await.as_ref(), Ok(&probe));
    assert_eq!(peer.lookup::<u8>("a.> *").await, Err(NodeError::Refused(Refusal::WrongType)));
    probe.kill();
    probe.exited().await;
    assert_eq!(peer.lookup::<Probe>("a.> *").await, Err(NodeError::Refused(Refusal::UnknownName)));
}

pub async fn only_what_is_offered_can_be_spawned(cluster: impl Cluster) {
    let peer = cluster.peer().await;
    assert_eq!(peer.spawn::<Probe>("shell", ()).await, Err(NodeError::Refused(Refusal::UnknownName)));
    assert_eq!(peer.spawn::<Probe>("probe", 1_u8).await, Err(NodeError::Refused(Refusal::WrongType)));
    assert_eq!(peer.spawn::<u8>("probe", ()).await, Err(NodeError::Refused(Refusal::WrongType)));
    assert_eq!(peer.spawn::<()>("fails", "x".repeat(1 << 20)).await, Err(NodeError::Refused(Refusal::TooLarge)));
}

pub async fn an_ask_fails_as_a_local_one_does(cluster: impl Cluster) {
    let probe = new_probe(&cluster).await;
    assert_eq!(probe.ask(Probe::Ignore).await, Err(AskError::NoReply));
    let kept = probe.ask(Probe::Keep);
    probe.send(Probe::End(Some("enough".into()))).unwrap();
    assert_eq!(kept.await, Err(AskError::Dead(stopped("enough"))));
    assert_eq!(probe.exited().await, stopped("enough"));
    assert_eq!(probe.ask(Probe::Keep).await, Err(AskError::Dead(Exit::NoActor)));
    assert!(matches!(probe.send(Probe::Trap), Err(SendError::Dead(Probe::Trap))));
}

pub async fn a_monitor_sees_the_real_reason(cluster: impl Cluster) {
    let (peer, mut mailbox) = (cluster.peer().await, listener::<()>().await);
    let brief = peer.spawn::<()>("fails", "at once".to_owned()).await.unwrap();
    mailbox.pid().monitor(&brief);
    mailbox.pid().demonitor(&mailbox.pid().monitor(&brief));
    assert_eq!(news(&mut mailbox).await, "down: stopped: at once");
    mailbox.pid().monitor(&brief);
    assert_eq!(news(&mut mailbox).await, "down: no such actor");
}

pub async fn a_link_works_both_ways(cluster: impl Cluster) {
    let peer = cluster.peer().await;
    let (probe, mut mailbox) = (probe_on(&peer).await, listener::<()>().await);
    probe.ask(|reply| Probe::Link(mailbox.pid().into(), reply)).await.unwrap();
    probe.send(Probe::End(Some("theirs".into()))).unwrap();
    assert_eq!(news(&mut mailbox).await, "exit: stopped: theirs");

    let [on_failure, on_any_exit] = [probe_on(&peer).await, probe_on(&peer).await];
    let partners = [on_failure.clone(), on_any_exit.clone()];
    fiberize::actor::spawn(async move |mailbox: Mailbox<()>| {
        mailbox.pid().link(&partners[0], Link::Failure).unwrap();
        partners[1].link(&mailbox.pid(), Link::AnyExit).unwrap();
    })
    .await;
    assert_eq!(on_any_exit.exited().await, Exit::Normal);
    assert!(notes(&on_failure).await.is_empty());

    mailbox.pid().link(&on_failure, Link::Failure).unwrap();
    mailbox.pid().kill();
    assert_eq!(on_failure.exited().await, Exit::Killed);
}

pub async fn an_unlink_is_final(cluster: impl Cluster) {
    let (probe, mailbox) = (new_probe(&cluster).await, listener::<()>().await);
    let me = mailbox.pid();
    // The probe's link and this unlink may cross. Either way both ends agree.
    let linked = probe.ask(|reply| Probe::Link(me.clone().into(), reply));
    me.unlink(&probe);
    linked.await.unwrap();
    me.unlink(&probe);
    notes(&probe).await;
    assert!(me.info().links.is_empty());
    me.kill();
    me.exited().await;
    assert!(notes(&probe).await.is_empty());
}

pub async fn signals_are_trapped_and_kills_are_not(cluster: impl Cluster) {
    let (probe, me) = (new_probe(&cluster).await, listener::<()>().await.pid());
    probe.send(Probe::Trap).unwrap();
    notes(&probe).await;
    me.signal(&probe, Exit::Shutdown);
    assert_eq!(probe.ask(Probe::NextNews).await, Ok((me.into(), "exit: shutdown".into())));
    probe.send(Probe::Spin).unwrap();
    probe.kill();
    assert_eq!(probe.exited().await, Exit::Killed);
    assert!(!probe.is_alive());
}

pub async fn a_far_actor_can_be_the_watcher(cluster: impl Cluster) {
    let probe = new_probe(&cluster).await;
    let [forgotten, watched] = [listener::<()>().await.pid(), listener().await.pid()];
    probe.demonitor(&probe.monitor(&forgotten));
    probe.monitor(&watched);
    forgotten.kill();
    forgotten.exited().await;
    watched.kill();
    assert_eq!(probe.ask(Probe::NextNews).await, Ok((watched.into(), "down: killed".into())));
}

pub async fn three_nodes_pass_pids_and_replies_around(cluster: impl Cluster) {
    let (one, other) = (new_probe(&cluster).await, new_probe(&cluster).await);
    assert_ne!(one.id().node(), other.id().node());
    other.send(Probe::Note(3)).unwrap();
    other.ask(Probe::Ignore).await.unwrap_err();
    assert_eq!(one.ask(|reply| Probe::Refer(other.clone(), reply)).await, Ok(vec![3]));

    one.link(&other, Link::Failure).unwrap();
    one.ask(|reply| Probe::Refer(other.clone(), reply)).await.unwrap();
    other.send(Probe::End(Some("far away".into()))).unwrap();
    assert_eq!(one.exited().await, stopped("far away"));
}

pub async fn order_holds_past_the_window(cluster: impl Cluster) {
    const COUNT: u64 = 60_000;
    let (probe, mut mailbox) = (new_probe(&cluster).await, listener::<u64>().await);
    for number in 0..COUNT {
        probe.send_wait(Probe::Note(number)).await.unwrap();
    }
    assert!(notes(&probe).await.into_iter().eq(0..COUNT));

    mailbox.pid().monitor(&probe);
    probe.send(Probe::Stream(mailbox.pid(), COUNT)).unwrap();
    probe.send(Probe::End(None)).unwrap();
    for number in 0..COUNT {
        assert!(matches!(mailbox.recv().await, Event::Message(heard) if heard == number));
    }
    assert_eq!(news(&mut mailbox).await, "down: normal");
}

/// Gives the probe large messages until it has no room, and says how many went.
fn fill(probe: &Pid<Probe>) -> usize {
    let large = |_| Probe::End(Some("x".repeat(100_000)));
    (0..100).map(large).map_while(|message| probe.send(message).ok()).count()
}

pub async fn an_actor_that_does_not_read_holds_up_no_other(cluster: impl Cluster) {
    let peer = cluster.peer().await;
    let (deaf, other, gate) = (probe_on(&peer).await, probe_on(&peer).await, listener::<()>().await.pid());
    deaf.send(Probe::Await(gate.into())).unwrap();
    notes(&other).await;
    sleep(Duration::from_millis(100)).await;
    assert_eq!(fill(&deaf), 11);
    notes(&other).await;
    assert_eq!(deaf.ask(Probe::Notes).await, Err(AskError::Full));
    let late = deaf.send_timeout(Probe::Note(1), Duration::from_millis(10)).await;
    assert!(matches!(late, Err(SendError::Full(Probe::Note(1)))));

    // A sender that waits is let in as the actor's mail is dropped, or is refused once the end is known.
    let (sent, ()) = futures_lite::future::zip(deaf.ask_wait(Probe::Notes), async { deaf.kill() }).await;
    assert!(matches!(sent, Err(AskError::Dead(Exit::Killed | Exit::NoActor))), "{sent:?}");
}

pub async fn a_bounded_mailbox_loses_nothing(cluster: impl Cluster) {
    let probe = new_probe(&cluster).await.ask(Probe::Bounded).await.unwrap();
    for number in 0..100 {
        probe.send(Probe::Note(number)).unwrap();
    }
    assert!(notes(&probe).await.into_iter().eq(0..100));
    probe.kill();
}

pub async fn what_is_too_large_or_too_deep_harms_nobody(cluster: impl Cluster) {
    let probe = new_probe(&cluster).await;
    let take = |length, depth| {
        let nest = (0..depth).fold(Nest::default(), |inner, _| Nest(vec![inner]));
        probe.ask_wait(move |reply: Reply<()>| Probe::Take(vec![0; length], nest, reply))
    };
    assert_eq!(take(500_000, 60).await, Ok(()));
    assert_eq!(take(600_000, 0).await, Err(AskError::Refused(Refusal::TooLarge)));
    assert_eq!(take(0, 70).await, Err(AskError::Refused(Refusal::TooDeep)));
    assert_eq!(probe.ask(|reply| Probe::Make(600_000, reply)).await, Err(AskError::Refused(Refusal::TooLarge)));
    let refused = probe.send(Probe::End(Some("x".repeat(600_000))));
    assert!(matches!(refused, Err(SendError::Refused(Probe::End(Some(_)), Refusal::TooLarge))));
    assert_eq!(probe.ask(|reply| Probe::Make(2, reply)).await, Ok(vec![7, 7]));
}

pub async fn a_lost_node_is_told_once_to_each(cluster: impl Cluster) {
    let (peer, bystander, mut mailbox) = (cluster.peer().await, new_probe(&cluster).await, listener::<()>().await);
    let (probe, me) = (probe_on(&peer).await, mailbox.pid());
    me.monitor(&probe);
    me.monitor(peer.pid());
    me.link(&probe, Link::Failure).unwrap();
    let kept = probe.ask(Probe::Keep);
    notes(&probe).await;
    cluster.crash(&peer);

    assert_eq!(kept.await, Err(AskError::Dead(Exit::NoConnection)));
    let mut heard = [news(&mut mailbox).await, news(&mut mailbox).await, news(&mut mailbox).await];
    heard.sort();
    assert_eq!(heard, ["down: no connection", "down: no connection", "exit: no connection"]);
    notes(&bystander).await;
    assert!(mailbox.try_recv().is_none() && !peer.is_connected());
    assert_eq!(probe.ask(Probe::Keep).await, Err(AskError::Dead(Exit::NoConnection)));
    assert_eq!(peer.spawn::<Probe>("probe", ()).await, Err(NodeError::NoConnection));
    me.monitor(&probe);
    assert_eq!(news(&mut mailbox).await, "down: no connection");
}

pub async fn a_supervisor_restarts_on_another_node(cluster: impl Cluster) {
    let (mut starts, nodes) = (listener::<(Peer, Pid<Probe>)>().await, cluster.clone());
    let told = starts.pid();
    let child = Child::remote("probe", async move || {
        let peer = nodes.peer().await;
        let probe = peer.spawn("probe", ()).await?;
        told.send((peer, probe.clone())).unwrap();
        Ok::<_, NodeError>(probe)
    });
    let address = child.address();
    let supervisor = Supervisor::new(Strategy::OneForOne).child(child).start().await.unwrap();
    let Event::Message((peer, first)) = starts.recv().await else { panic!() };
    cluster.crash(&peer);
    let Event::Message((_, second)) = starts.recv().await else { panic!() };
    assert_eq!((first.exited().await, address.pid()), (Exit::NoConnection, Some(second.clone())));
    assert_eq!(address.ask(Probe::Notes).await, Ok(vec![]));
    supervisor.shutdown().await;
    assert_eq!(second.info().exit, Some(Exit::Shutdown));
}
