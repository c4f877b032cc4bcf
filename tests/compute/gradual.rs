//! Values that are dropped a piece at a time, and other crates' futures.

use std::collections::BTreeMap;
use std::future::ready;

use fiberize::compute::{self, Gradual, drop_tree_gradually};
use fiberize::{Status, reductions};

use crate::support::{Rig, Tally, finish, hold, ms, result, test, us};

struct Node<T>(T, Vec<Node<T>>);

fn list<T>(length: usize, mut item: impl FnMut() -> T) -> Node<T> {
    (1..length).fold(Node(item(), vec![]), |child, _| Node(item(), vec![child]))
}

#[test]
fn a_cancel_takes_a_collection_or_a_tree_apart_within_the_deadline() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let item = || (rig.slow_to_drop(us(10)), drops.guard());
    let vector = Gradual::new((0..1000).map(|_| item()).collect::<Vec<_>>());
    let map = Gradual::new((0..1000).map(|key| (key, item())).collect::<BTreeMap<_, _>>());
    let tree = Gradual::tree(Node(item(), (0..10).map(|_| list(100, item)).collect()), |node| node.1);
    let job = rig.spawn(hold((vector, map, tree)));
    rig.settle();
    job.cancel();
    assert!(rig.worst_overshoot(ms(1)) <= us(10));
    assert_eq!((rig.settle(), drops.get()), (Status::Done, 3001));
}

#[test]
fn a_result_that_the_host_drops_goes_back_to_its_executor() {
    let (mut rig, drops) = (Rig::new(), Tally::default());
    let items: Vec<_> = (0..100).map(|_| drops.guard()).collect();
    let mut job = rig.spawn(async { Gradual::new(items) });
    rig.settle();
    rig.wakes.take();
    assert_eq!(result(&mut job).len(), 100);
    assert_eq!((drops.get(), rig.wakes.get()), (0, 1));
    assert_eq!((rig.settle(), drops.get()), (Status::Done, 100));
}

#[test]
fn with_no_executor_left_a_deep_tree_is_dropped_at_once_in_a_loop() {
    let drops = Tally::default();
    let tree = list(200_000, || drops.guard());
    drop(finish(async { Gradual::tree(tree, |node| node.1) }));
    assert_eq!(drops.take(), 200_000);

    drop(drop_tree_gradually(list(200_000, || drops.guard()), |node| node.1));
    assert_eq!(drops.get(), 200_000);
}

#[test]
fn a_wrapped_future_costs_a_reduction() {
    finish(async {
        let before = reductions();
        assert_eq!((compute::future(ready(7)).await, reductions() - before), (7, 1));
    });
}
