use std::collections::BTreeSet;
use std::sync::{Arc, Barrier, Mutex};

use fiberize::cores::Cores;
use fiberize::graph::{Graph, GraphError, TaskId};
use fiberize::{block_on, yield_now};

use crate::idle_tasks;
use crate::support::{Rig, assert_mentions, many, on_a_small_stack};

#[test]
fn a_chain_of_a_million_is_built_from_either_end_and_runs_or_is_skipped() {
    on_a_small_stack(|| {
        for is_backwards in [false, true] {
            let mut rig = Rig::new();
            let graph = Graph::new(rig.send_spawner());
            let mut tasks = idle_tasks(&graph, many());
            tasks[0] = graph.create(async move || if is_backwards { Err("first".into()) } else { Ok(()) });
            for at in (1..many()).map(|at| if is_backwards { many() - at } else { at }) {
                graph.blocked_by(tasks[at].id(), tasks[at - 1].id()).unwrap();
            }
            for task in tasks.iter() {
                graph.start(task.id()).unwrap();
            }
            let skipped = rig.finish(async move { graph.finished().await }).err().map(|report| report.skipped.len());
            assert_eq!(
                (skipped, tasks[many() - 1].output().is_none()),
                (is_backwards.then_some(many() - 1), is_backwards)
            );
        }
    });
}

#[test]
fn a_long_lived_graph_stays_flat() {
    let mut rig = Rig::new();
    let graph = Graph::new(rig.send_spawner());
    let gate = graph.create(async || Ok(()));
    let mut rounds = |count| {
        for _ in 0..count {
            let (first, discarded) = (graph.create(async || Ok(vec![0_u8; 100])), graph.create(async || Ok(())));
            graph
                .set_name(first.id(), "named")
                .and(graph.start(first.id()))
                .and(graph.after(first, async |_| Ok(())))
                .unwrap();
            graph.blocked_by(discarded.id(), gate.id()).and(graph.discard(discarded.id())).unwrap();
            rig.settle();
        }
    };
    rounds(100);
    assert!(allocation_counter::measure(|| rounds(5000)).bytes_current < 4096);
}

#[test]
fn a_panic_fails_its_task_and_the_ready_ones_use_every_core() {
    let cores = Cores::with_threads(2).unwrap();
    let (graph, both, (started, wait)) =
        (Graph::new(cores.spawner()), Arc::new(Barrier::new(2)), std::sync::mpsc::channel());
    for (both, started) in vec![(both, started); 2] {
        let task = graph.create(async move || {
            assert!(started.send(()).is_ok() && both.wait().is_leader(), "second");
            Ok(())
        });
        graph.start(task.id()).unwrap();
        wait.recv().unwrap();
    }
    assert_mentions(&block_on(graph.finished()).unwrap_err().to_string(), &["1 failed", "panicked: second"]);
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Succeeds,
    Fails,
    IsDiscarded,
    IsNeverStarted,
}

/// Whether `from` waits for `to`, through tasks that pass `through`.
fn waits_for(
    edges: &BTreeSet<(usize, usize)>,
    from: usize,
    is_target: &dyn Fn(usize) -> bool,
    through: &dyn Fn(usize) -> bool,
) -> bool {
    let (mut seen, mut open) = (BTreeSet::new(), vec![from]);
    while let Some(task) = open.pop() {
        for &(_, before) in edges.range((task, 0)..(task + 1, 0)) {
            if is_target(before) {
                return true;
            }
            open.extend(Some(before).filter(|&before| through(before) && seen.insert(before)));
        }
    }
    false
}

#[test]
fn random_graphs_run_as_the_model_says() {
    for (threads, seeds) in [(1, 0..150), (2, 150..450), (16, 450..500)] {
        let cores = Cores::with_threads(threads).unwrap();
        for seed in seeds {
            check_a_random_graph(&cores, seed);
        }
    }
}

fn check_a_random_graph(cores: &Cores, seed: u64) {
    use Fate::*;
    let (mut random, graph, ran) =
        (fastrand::Rng::with_seed(seed), Graph::new(cores.spawner()), Arc::new(Mutex::new(Vec::new())));
    let fates: Vec<_> = (0..random.usize(2..30))
        .map(|_| [Fails, IsDiscarded, IsNeverStarted].get(random.usize(..25)).map_or(Succeeds, |&fate| fate))
        .collect();
    let create = |(number, &fate)| {
        let ran = ran.clone();
        graph.create(async move || {
            if seed.is_multiple_of(2) {
                yield_now().await;
            }
            ran.lock().unwrap().push(number);
            if fate == Fails { Err("planned".into()) } else { Ok(()) }
        })
    };
    let (tasks, mut edges): (Vec<_>, _) = (fates.iter().enumerate().map(create).collect(), BTreeSet::new());
    let number_of = |id: &TaskId| tasks.iter().position(|task| task.id() == *id).unwrap();
    for _ in 0..2 * tasks.len() {
        let [task, before] = [(); 2].map(|()| random.usize(..tasks.len()));
        let closes_a_cycle = task == before || waits_for(&edges, before, &|other| other == task, &|_| true);
        match graph.blocked_by(tasks[task].id(), tasks[before].id()) {
            Ok(()) => assert!(!closes_a_cycle && (edges.insert((task, before)), true).1, "seed {seed}"),
            Err(GraphError::Cycle(cycle)) => {
                let cycle: Vec<_> = cycle.iter().map(number_of).chain([task]).collect();
                assert!(
                    cycle[..2] == [task, before] && cycle[1..].windows(2).all(|hop| edges.contains(&(hop[0], hop[1]))),
                    "seed {seed}"
                );
            }
            Err(other) => panic!("{other}"),
        }
    }
    let mut order = Vec::from_iter(0..tasks.len());
    random.shuffle(&mut order);
    for task in order {
        match fates[task] {
            Succeeds | Fails => graph.start(tasks[task].id()).unwrap(),
            IsDiscarded => graph.discard(tasks[task].id()).unwrap(),
            IsNeverStarted => {}
        }
    }
    let report = block_on(graph.finished()).err().unwrap_or_default();

    let (ran, is_started) = (ran.lock().unwrap(), |task: usize| matches!(fates[task], Succeeds | Fails));
    let place = |task| ran.iter().position(|&other| other == task);
    let has_failed = |task: usize| fates[task] == Fails && place(task).is_some();
    for task in 0..tasks.len() {
        let is_skipped = is_started(task) && waits_for(&edges, task, &has_failed, &is_started);
        let is_stuck = is_started(task)
            && !is_skipped
            && waits_for(&edges, task, &|other| fates[other] == IsNeverStarted, &is_started);
        let expected =
            [is_started(task) && !is_skipped && !is_stuck, has_failed(task), is_skipped, is_stuck].map(usize::from);
        let count = |ids: &mut dyn Iterator<Item = &TaskId>| ids.filter(|id| number_of(id) == task).count();
        let reported = [
            count(&mut report.failed.iter().map(|(id, _)| id)),
            count(&mut report.skipped.iter()),
            count(&mut report.stuck.iter()),
        ];
        assert_eq!(
            [&[ran.iter().filter(|&&other| other == task).count()], &reported[..]].concat(),
            expected,
            "seed {seed}, task {task}"
        );
    }
    let is_in_order = |&(task, before): &_| {
        place(task).is_none() || fates[before] == IsDiscarded || place(before).is_some_and(|at| Some(at) < place(task))
    };
    assert!(edges.iter().all(is_in_order), "seed {seed}");
}

#[test]
fn a_long_chain_that_never_ran_is_dropped_on_a_small_stack() {
    on_a_small_stack(|| {
        let (rig, drops) = (Rig::new(), crate::support::Tally::default());
        let graph = Graph::new(rig.send_spawner());
        (0..20_000).map(|_| drops.guard()).fold(graph.create(async || Ok(())), |last, guard| {
            graph
                .after(last, async |_| {
                    drop(guard);
                    Ok(())
                })
                .unwrap()
        });
        drop(graph);
        assert_eq!(drops.get(), 20_000);
    });
}

#[test]
fn an_output_whose_drop_panics_fails_its_task_which_a_dropped_graph_reports_at_once() {
    let mut rig = Rig::new();
    let graph = Graph::new(rig.send_spawner());
    graph.start(graph.create(async || Ok(crate::support::on_drop(|| panic!("bomb")))).id()).unwrap();
    rig.settle();
    drop(graph);
    assert_mentions(&rig.failures.take(), &["bomb"]);
}

#[test]
fn two_tasks_that_block_run_side_by_side_after_tiny_ones() {
    let cores = Cores::with_threads(2).unwrap();
    let graph = Graph::new(cores.spawner());
    let first = graph.create(async || Ok(()));
    let last = (0..200).fold(first.clone(), |before, _| graph.after(before, async |_| Ok(())).unwrap());
    let barrier = std::sync::Arc::new(std::sync::Barrier::new(2));
    for both_running in [barrier.clone(), barrier] {
        graph.after(last.clone(), async move |_| Ok(both_running.wait().is_leader())).unwrap();
    }
    graph.start(first.id()).unwrap();
    fiberize::block_on(graph.finished()).unwrap();
}
