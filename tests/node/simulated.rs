//! The protocol under the simulator's schedules.
#![cfg(not(target_family = "wasm"))]

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use fiberize::actor::{Event, Exit};
use fiberize::sim::Sim;
use fiberize::{checkpoint, spawn};

use crate::conformance::probe::{Probe, listener};
use crate::conformance::{self, probe_on};
use crate::memory::Memory;

#[test]
fn the_short_cases_hold_under_any_schedule() {
    macro_rules! check {
        ($($case:ident)*) => {$(
            Sim::seeds(0..40).check(async || conformance::$case(Memory::new().await).await);
        )*};
    }
    check! {
        a_pid_travels_and_comes_back_as_itself an_ask_fails_as_a_local_one_does a_monitor_sees_the_real_reason
        a_link_works_both_ways an_unlink_is_final a_far_actor_can_be_the_watcher three_nodes_pass_pids_and_replies_around
        a_lost_node_is_told_once_to_each a_supervisor_restarts_on_another_node
    }
}

#[test]
fn wherever_a_packet_is_dropped_a_stream_is_whole_or_followed_by_no_connection() {
    let lengths = Rc::new(RefCell::new(BTreeSet::new()));
    let seen = lengths.clone();
    Sim::seeds(0..300).check(async move || {
        let (cluster, mut mailbox) = (Memory::new().await, listener::<u64>().await);
        let (probe, network) = (probe_on(&cluster.far().await.1).await, cluster.network.clone());
        mailbox.pid().monitor(&probe);
        probe.send(Probe::Stream(mailbox.pid(), 6)).unwrap();
        probe.send(Probe::End(None)).unwrap();
        let fault = async move {
            for _ in 0..25 {
                checkpoint().await;
            }
            network.drop_next("far", "home", 1);
        };
        spawn(fault).await.detach();
        for expected in 0.. {
            match mailbox.recv().await {
                Event::Message(number) => assert_eq!(number, expected),
                Event::Down(down) => {
                    assert!(down.reason == Exit::NoConnection || (down.reason, expected) == (Exit::Normal, 6));
                    seen.borrow_mut().insert(expected);
                    break;
                }
                other => panic!("{other:?}"),
            }
        }
    });
    assert!(lengths.borrow().len() > 3, "the fault came at too few places: {lengths:?}");
}
