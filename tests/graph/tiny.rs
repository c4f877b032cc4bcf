//! Tasks so brief that a runner goes from one to the next without the graph's lock. The manual clock makes all of them so.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fiberize::graph::{Graph, Task, TaskError, TaskStatus};

use crate::support::{Rig, test};

/// Starts a chain that is long enough for its rounds to have grown, and gives its last task.
fn chain(graph: &Graph) -> Task<()> {
    let first = graph.after(Vec::<Task<()>>::new(), async |_| Ok(())).unwrap();
    (0..20).fold(first, |last, _| graph.after(last, async |_| Ok(())).unwrap())
}

fn finish(rig: &mut Rig, graph: &Graph) -> Option<fiberize::graph::Incomplete> {
    let graph = graph.clone();
    rig.finish(async move { graph.finished().await.err() })
}

#[test]
fn a_cancel_stops_a_chain_at_once() {
    let mut rig = Rig::new();
    let graph = Graph::new(rig.executor.send_spawner());
    let shared = graph.clone();
    let cancel = async move |_| {
        shared.cancel_all();
        Ok(())
    };
    let next = graph.after(graph.after(chain(&graph), cancel).unwrap(), async |_| Ok(())).unwrap();
    assert!(finish(&mut rig, &graph).unwrap().cancelled.contains(&next.id()));
    assert_eq!((graph.status(next.id()), next.output()), (Ok(TaskStatus::Cancelled), None));
}

#[test]
fn any_number_of_successors_run_once_and_are_counted() {
    for successors in [1, 2, 3, 16, 17, 1000] {
        let mut rig = Rig::new();
        let graph = Graph::new(rig.executor.send_spawner());
        let (root, runs) = (chain(&graph), Arc::new(AtomicUsize::new(0)));
        let count = |runs: Arc<AtomicUsize>| graph.after(root.clone(), async move |_| Ok(runs.fetch_add(1, SeqCst)));
        let middle: Vec<_> = vec![runs; successors].into_iter().map(|runs| count(runs).unwrap()).collect();
        let sum = graph.after(middle, async |counts| Ok(counts.iter().map(|count| **count).sum::<usize>())).unwrap();
        assert!(finish(&mut rig, &graph).is_none());
        assert_eq!(sum.output(), Some(&(successors * (successors - 1) / 2)));
        assert_eq!((graph.progress().done, graph.progress().total()), (successors + 22, successors + 22));
    }
}

#[test]
fn an_edge_to_a_discarded_task_does_not_release_the_one_that_has_its_place() {
    let mut rig = Rig::new();
    let graph = Graph::new(rig.executor.send_spawner());
    let (last, gate) = (chain(&graph), graph.create(async || Ok(())));
    let discarded = graph.create(async || Ok(())).id();
    graph.blocked_by(discarded, last.id()).unwrap();
    graph.discard(discarded).unwrap();
    let gated = graph.after(gate, async |_| Ok(())).unwrap();
    assert_eq!(finish(&mut rig, &graph).unwrap().stuck, [gated.id()]);
    graph.cancel_all();
}

#[test]
fn closures_and_outputs_of_any_shape_are_kept_whole_and_dropped_once() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(64))]
    struct Aligned(u8);

    fn check<T: Clone + PartialEq + Send + Sync + 'static>(value: T) {
        let mut rig = Rig::new();
        let (graph, owners) = (Graph::new(rig.executor.send_spawner()), Arc::new(()));
        let [held, unheld, discarded, unstarted] =
            [(); 4].map(|()| (owners.clone(), value.clone())).map(|output| graph.create(async || Ok(output)));
        for task in [held.id(), unheld.id()] {
            graph.blocked_by(task, chain(&graph).id()).unwrap();
            graph.start(task).unwrap();
        }
        graph.discard(discarded.id()).unwrap();
        drop(unheld);
        assert!(finish(&mut rig, &graph).is_none());
        assert_eq!(Arc::strong_count(&owners), 3);
        drop(graph);
        assert!(held.output().unwrap().1 == value && unstarted.output().is_none());
        assert_eq!(Arc::strong_count(&owners), 2);
        drop(held);
        assert_eq!(Arc::strong_count(&owners), 1);
    }

    check(());
    check(7_u64);
    check([7_u8; 9]);
    check(Aligned(7));
    check(vec![[7_u128; 40]; 2]);
}

#[test]
fn a_successor_that_may_prove_long_starts_only_after_its_batch_has_been_reported() {
    for place in 0..3 {
        let mut rig = Rig::new();
        let graph = Graph::new(rig.executor.send_spawner());
        let ready = || graph.after(Vec::<Task<()>>::new(), async |_| Ok(())).unwrap();
        let batch = (0..39).map(|_| ready()).collect::<Vec<_>>().split_off(36);
        let (shared, others) = (graph.clone(), batch.clone());
        let look = async move |_| Ok(others.iter().all(|task| shared.status(task.id()) == Ok(TaskStatus::Done)));
        let saw_all_done = graph.after(batch[place].clone(), look).unwrap();
        assert!(finish(&mut rig, &graph).is_none());
        assert_eq!(saw_all_done.output(), Some(&true), "after task {place} of the batch");
    }
}

#[test]
fn a_second_successor_is_ready_for_other_cores_while_the_first_runs() {
    let mut rig = Rig::new();
    let graph = Graph::new(rig.executor.send_spawner());
    let (root, shared, second) = (chain(&graph), graph.clone(), graph.create(async || Ok(())).id());
    let first = graph.after(root.clone(), async move |_| Ok(shared.status(second)?)).unwrap();
    graph.blocked_by(second, root.id()).and(graph.start(second)).unwrap();
    assert!(finish(&mut rig, &graph).is_none());
    assert_eq!(first.output(), Some(&TaskStatus::Ready));
}

#[test]
fn a_task_in_a_chain_gives_its_name_to_its_fiber() {
    let mut rig = Rig::new();
    let graph = Graph::new(rig.executor.send_spawner());
    let named = graph.after(chain(&graph), async |_| Ok(fiberize::current().name().map(str::to_owned))).unwrap();
    graph.set_name(named.id(), "link").unwrap();
    assert!(finish(&mut rig, &graph).is_none());
    assert_eq!(named.output(), Some(&Some("link".into())));
}

#[test]
fn a_runner_finds_the_tasks_of_pages_that_were_freed_and_made_again() {
    fn grow(graph: &Graph, bursts: u32) -> Result<(), TaskError> {
        let first = graph.create(async || Ok(()));
        let last = (0..1000).try_fold(first.clone(), |last, _| graph.after(last, async |_| Ok(())))?;
        let shared = graph.clone();
        graph.after(last, async move |_| if bursts > 1 { grow(&shared, bursts - 1) } else { Ok(()) })?;
        Ok(graph.start(first.id())?)
    }

    let mut rig = Rig::new();
    let graph = Graph::new(rig.executor.send_spawner());
    grow(&graph, 5).unwrap();
    assert!(finish(&mut rig, &graph).is_none());
    assert_eq!(graph.progress().done, 5 * 1002);
}
