//! Both nodes agree on a link, whoever changes it and when.

use fiberize::actor::{AnyPid, Event, Link};
use fiberize::node::Node;
use fiberize::time::sleep;

use crate::conformance::probe::listener;
use crate::conformance::{Cluster, notes, probe_on};
use crate::memory::in_memory;
use crate::support::{ms, test};

async fn seen_from(node: &Node, owner: &str) -> AnyPid {
    node.connect(owner).await.unwrap().lookup::<()>("it").await.unwrap().into()
}

#[test]
fn after_any_changes_from_both_nodes_the_link_is_the_last_of_one_of_them() {
    for seed in 0..400 {
        in_memory(async move |cluster| {
            let mut random = fastrand::Rng::with_seed(seed);
            let (nodes, mut mailboxes) = ([cluster.node().clone(), cluster.add("far").await], Vec::new());
            for node in &nodes {
                mailboxes.push(listener::<()>().await);
                node.register("it", &mailboxes.last().unwrap().pid()).unwrap();
            }
            let partners = [seen_from(&nodes[0], "far").await, seen_from(&nodes[1], "home").await];
            cluster.network.delay("home", "far", ms(random.u64(..4)));
            cluster.network.delay("far", "home", ms(random.u64(..4)));
            let mut last = [None; 2];
            for _ in 0..random.usize(1..8) {
                let (side, links) = (random.usize(..2), random.bool());
                let own = mailboxes[side].pid();
                if links {
                    own.link(&partners[side], Link::Failure).unwrap()
                } else {
                    own.unlink(&partners[side])
                }
                last[side] = Some(links);
                if random.bool() {
                    sleep(ms(random.u64(..3))).await;
                }
            }
            sleep(ms(100)).await;
            let [here, there] = [0, 1].map(|side| mailboxes[side].pid().info().links.len() == 1);
            assert!(here == there && last.contains(&Some(here)), "seed {seed}: {here} and {there} after {last:?}");

            let killed = random.usize(..2);
            mailboxes[killed].pid().kill();
            sleep(ms(100)).await;
            let signals = std::iter::from_fn(|| mailboxes[1 - killed].try_recv());
            assert_eq!(
                signals.filter(|event| matches!(event, Event::Exit(_))).count(),
                usize::from(here),
                "seed {seed}"
            );
        });
    }
}

#[test]
fn changes_to_the_link_of_two_far_actors_keep_their_order_whichever_is_named_first() {
    for slow in ["far-0", "far-1"] {
        in_memory(async move |cluster| {
            let [one, other] = [probe_on(&cluster.peer().await).await, probe_on(&cluster.peer().await).await];
            cluster.network.delay("home", slow, ms(50));
            one.link(&other, Link::Failure).unwrap();
            other.unlink(&one);
            sleep(ms(200)).await;
            one.kill();
            sleep(ms(200)).await;
            notes(&other).await;
        });
    }
}
