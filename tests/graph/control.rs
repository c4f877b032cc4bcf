//! Limits, stopping, awaiting, and the deadline on a large graph.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fiberize::graph::{Graph, GraphError, Task, TaskStatus};
use fiberize::time::sleep;
use fiberize::{ManualClock, Status, checkpoint, run, spawn};

use crate::support::{Rig, hold, ms, on_drop, test, us};

fn graph_on(rig: &Rig) -> Graph {
    Graph::new(rig.executor.send_spawner())
}

fn started<T: Send + Sync + 'static>(graph: &Graph, work: impl AsyncFnOnce() -> T + Send + 'static) -> Task<T> {
    let task = graph.create(async || Ok(work().await));
    graph.start(task.id()).unwrap();
    task
}

/// Runs 20 tasks that each do `work`, and gives how many were in flight at most.
fn most_in_flight(mut rig: Rig, graph: Graph, work: impl AsyncFn(ManualClock) + Copy + Send + 'static) -> usize {
    let counts = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
    for (counts, clock) in vec![(counts.clone(), rig.clock.clone()); 20] {
        started(&graph, async move || {
            counts.1.fetch_max(counts.0.fetch_add(1, SeqCst) + 1, SeqCst);
            work(clock).await;
            counts.0.fetch_sub(1, SeqCst);
        });
    }
    rig.finish(async move { graph.finished().await }).unwrap();
    counts.1.load(SeqCst)
}

#[test]
fn tasks_that_compute_run_one_at_a_time_and_those_that_wait_up_to_the_limit() {
    async fn compute(clock: ManualClock) {
        for _ in 0..50 {
            clock.advance(us(100));
            checkpoint().await;
        }
    }
    let new = |limit: Option<usize>| {
        let rig = Rig::new();
        let graph = limit.into_iter().fold(graph_on(&rig), Graph::limit);
        (rig, graph)
    };
    let (rig, graph) = new(None);
    assert_eq!(most_in_flight(rig, graph, compute), 1);
    let (rig, graph) = new(None);
    assert_eq!(most_in_flight(rig, graph, async |clock| spawn(run(compute(clock))).await.await.unwrap()), 1);
    for (limit, expected) in [(None, 20), (Some(3), 3)] {
        let (rig, graph) = new(limit);
        assert_eq!(most_in_flight(rig, graph, async |_| sleep(ms(10)).await), expected);
    }
}

#[test]
fn a_failure_stops_a_graph_that_was_told_so_until_it_is_reported() {
    let mut rig = Rig::new();
    let graph = graph_on(&rig).stop_at_first_failure();
    let waits = started(&graph, async || hold(()).await);
    let fails = graph.create(async || Err::<(), _>("bad".into()));
    graph.start(fails.id()).unwrap();
    let later = Vec::from_iter((0..40).map(|_| started(&graph, async || unreachable!("it ran after the failure"))));
    rig.settle();
    let too_late: Task<()> = started(&graph, async || ());
    let shared = graph.clone();
    let report = rig.finish(async move { shared.finished().await }).unwrap_err();
    assert_eq!((report.failed.len(), report.cancelled.len()), (1, later.len() + 2));
    assert_eq!([waits.id(), too_late.id()].map(|task| graph.status(task)), [const { Ok(TaskStatus::Cancelled) }; 2]);
    assert_eq!(*rig.finish(started(&graph, async || 7).into_future()).unwrap(), 7);
}

#[test]
fn an_awaited_task_gives_its_output_or_how_it_ended() {
    let mut rig = Rig::new();
    let graph = graph_on(&rig);
    let [done, discarded, orphaned] = [(); 3].map(|()| graph.create(async || Ok(7)));
    let failed = graph.create(async || Err("bad".into()));
    let skipped = graph.after(failed.clone(), async |_| Ok(7)).unwrap();
    let tasks = [&done, &done, &failed, &skipped, &discarded, &orphaned];
    let mut waits = tasks.map(|task| rig.spawn(task.clone().into_future()));
    rig.settle();
    assert!(waits.iter().all(|wait| !wait.is_finished()));
    graph.start(done.id()).and(graph.start(failed.id())).and(graph.discard(discarded.id())).unwrap();
    rig.settle();
    let counts = graph.progress();
    assert_eq!(
        (counts.created, counts.done, counts.failed, counts.skipped, counts.ended(), counts.total()),
        (1, 1, 1, 1, 3, 4)
    );
    assert!(rig.finish(async move { graph.finished().await }).is_err());
    rig.settle();
    let outcomes = waits
        .each_mut()
        .map(|wait| wait.try_join().unwrap().unwrap().map(|output| *output).map_err(|error| error.status));
    assert_eq!(
        outcomes,
        [Ok(7), Ok(7), Err(Some(TaskStatus::Failed)), Err(Some(TaskStatus::Skipped)), Err(None), Err(None)]
    );
}

#[test]
fn a_cancel_counts_at_once_and_it_and_a_drop_keep_the_deadline() {
    for drops_the_graph in [false, true] {
        let mut rig = Rig::new();
        let (graph, clock) = (graph_on(&rig), rig.clock.clone());
        let slow = |clock: ManualClock| on_drop(move || clock.advance(us(100)));
        let tasks = Vec::from_iter(
            vec![clock.clone(); 500].into_iter().map(slow).map(|input| graph.create(async || Ok(input))),
        );
        let last = tasks[499].id();
        let kept = (!drops_the_graph).then(|| graph.clone());
        let ender = rig.spawn(async move {
            if !drops_the_graph {
                graph.cancel_all();
                assert_eq!(
                    (graph.status(last), graph.start(last)),
                    (Ok(TaskStatus::Cancelled), Err(GraphError::AlreadyStarted(last)))
                );
            }
        });
        let (began, mut status) = (clock.now(), Status::OutOfTime);
        while status == Status::OutOfTime {
            let before = clock.now();
            status = rig.executor.run_for(ms(2));
            assert!(clock.now() - before <= ms(2) + us(100));
        }
        rig.finish(ender).unwrap();
        assert_eq!(
            (clock.now() - began, kept.map(|graph| graph.progress().cancelled)),
            (ms(50), (!drops_the_graph).then_some(500))
        );
    }
}

#[test]
fn many_stuck_tasks_are_listed_in_many_steps() {
    let mut rig = Rig::new();
    let graph = graph_on(&rig);
    let gate = graph.create(async || Ok(()));
    let stuck = Vec::from_iter((0..5000).map(|_| graph.after(gate.clone(), async |_| Ok(())).unwrap().id()));
    let (report, steps) = rig.finish(async move { (graph.finished().await, fiberize::reductions()) });
    assert!(report.unwrap_err().stuck == stuck && steps > 50, "{steps} steps");
}

#[test]
fn an_edge_is_refused_exactly_if_it_closes_a_cycle_whatever_the_order() {
    const TASKS: usize = 40;
    for seed in 0..200 {
        let (rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
        let graph = graph_on(&rig);
        let tasks = [(); TASKS].map(|()| graph.create(async || Ok(())).id());
        // For each task, a bit for itself and for each that it waits for, directly or not.
        let mut needs: [u64; TASKS] = std::array::from_fn(|task| 1 << task);
        let mut edges = Vec::new();
        for _ in 0..150 {
            let (task, predecessor) = (random.usize(..TASKS), random.usize(..TASKS));
            let closes_a_cycle = needs[predecessor] >> task & 1 == 1;
            edges.push((tasks[task], tasks[predecessor]));
            match graph.blocked_by(tasks[task], tasks[predecessor]) {
                Err(GraphError::Cycle(cycle)) if closes_a_cycle => {
                    assert!(
                        cycle
                            .iter()
                            .zip(cycle.iter().cycle().skip(1))
                            .all(|(&one, &next)| edges.contains(&(one, next)))
                    );
                    edges.pop();
                }
                Ok(()) if !closes_a_cycle => {
                    let gained = needs[predecessor];
                    for needs in needs.iter_mut().filter(|needs| **needs >> task & 1 == 1) {
                        *needs |= gained;
                    }
                }
                wrong => panic!("seed {seed}: {wrong:?}"),
            }
        }
    }
}

#[test]
fn the_order_holds_when_many_tasks_are_put_between_the_same_two() {
    let rig = Rig::new();
    let graph = graph_on(&rig);
    let new = || graph.create(async || Ok(())).id();
    let (first, last) = (new(), new());
    let mut chain = vec![last];
    for _ in 0..300 {
        let (task, next) = (new(), *chain.last().unwrap());
        graph.blocked_by(task, first).and(graph.blocked_by(next, task)).unwrap();
        chain.push(task);
    }
    chain.push(first);
    for pair in chain.windows(2) {
        assert!(matches!(graph.blocked_by(pair[1], pair[0]), Err(GraphError::Cycle(_))));
    }
}

#[test]
fn a_task_that_yields_or_waits_for_many_children_holds_up_none_beside_a_fiber_that_computes() {
    let mut rig = Rig::new();
    let graph = graph_on(&rig);
    let _busy = rig.spawn(async {
        loop {
            checkpoint().await;
        }
    });
    started(&graph, async || {
        loop {
            fiberize::yield_now().await;
        }
    });
    started(&graph, async || {
        for _ in 0..200 {
            spawn(hold(())).await.detach();
        }
    });
    let last = started(&graph, async || 7);
    for _ in 0..5 {
        rig.executor.run_for(ms(2));
    }
    assert_eq!(last.output(), Some(&7));
}
