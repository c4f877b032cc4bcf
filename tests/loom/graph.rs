use fiberize::Executor;
use fiberize::graph::{Graph, Task, TaskStatus};

use crate::{Count, Data, model, model_with, spawn};

/// Starts a task that does `work`. A runner's first task ends under the lock, so another goes first unless `is_first`.
fn started<T: Send + Sync + 'static>(
    graph: &Graph,
    is_first: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Task<T> {
    if !is_first {
        graph.start(graph.create(async || Ok(())).id()).unwrap();
    }
    let task = graph.create(async || Ok(work()));
    graph.start(task.id()).unwrap();
    task
}

#[test]
fn a_tasks_end_races_a_wait_for_it() {
    for is_first in [true, false] {
        model(move || {
            let mut executor = Executor::new();
            let graph = Graph::new(executor.send_spawner());
            let task = started(&graph, is_first, || 7);
            let waiter = spawn(move || *loom::future::block_on(task.into_future()).unwrap());
            executor.block_on(graph.finished()).unwrap();
            assert_eq!(waiter.join().unwrap(), 7);
        });
    }
}

#[test]
fn a_predecessors_end_races_blocked_by_and_start() {
    // The third successor is the first that does not fit in place.
    for (is_first, earlier_edges) in [(true, 0), (false, 0), (false, 2), (false, 3)] {
        model_with(2, move || {
            let (mut executor, data) = (Executor::new(), Data::default());
            let (graph, written) = (Graph::new(executor.send_spawner()), data.clone());
            let first = started(&graph, is_first, move || written.write(1));
            for _ in 0..earlier_edges {
                graph.blocked_by(graph.create(async || Ok(())).id(), first.id()).unwrap();
            }
            let second = graph.create(async move || Ok(data.read()));
            let (shared, ids) = (graph.clone(), (second.id(), first.id()));
            let builder = spawn(move || shared.blocked_by(ids.0, ids.1).and(shared.start(ids.0)).unwrap());
            executor.block_on(graph.finished()).unwrap();
            builder.join().unwrap();
            executor.block_on(graph.finished()).unwrap();
            assert_eq!((second.output(), graph.progress().waiting), (Some(&1), 0));
        });
    }
}

#[test]
fn a_tasks_end_races_its_last_handle_and_the_reuse_of_its_place() {
    model(|| {
        let (mut executor, drops) = (Executor::new(), Count::default());
        let (graph, guard) = (Graph::new(executor.send_spawner()), std::sync::Mutex::new(drops.guard()));
        let (task, shared) = (started(&graph, false, || guard), graph.clone());
        let dropper = spawn(move || {
            let id = task.id();
            drop(task);
            (id, shared.create(async || Ok(())))
        });
        executor.block_on(graph.finished()).unwrap();
        let (id, next) = dropper.join().unwrap();
        assert!(drops.get() == 1 && graph.status(id).is_err());
        assert_eq!(graph.status(next.id()), Ok(TaskStatus::Created));
    });
}

#[test]
fn going_on_to_a_successor_races_a_cancel() {
    model_with(2, || {
        let mut executor = Executor::new();
        let graph = Graph::new(executor.send_spawner());
        let first = started(&graph, false, || ());
        let second = graph.after(first.clone(), async |_| Ok(())).unwrap();
        let (shared, input, id) = (graph.clone(), first.clone(), second.id());
        let canceller = spawn(move || {
            shared.cancel_all();
            (shared.status(id).unwrap(), shared.after(input, async |_| Ok(())).unwrap())
        });
        _ = executor.block_on(graph.finished());
        let (seen, added_later) = canceller.join().unwrap();
        _ = executor.block_on(graph.finished());
        let status = graph.status(id).unwrap();
        assert_eq!(second.output().is_some(), status == TaskStatus::Done);
        assert!(status == seen || seen == TaskStatus::Running, "{seen:?} became {status:?}");
        assert_eq!((added_later.output(), graph.progress().ended()), (first.output(), 4));
    });
}

#[test]
fn the_ends_of_two_predecessors_race_on_two_cores() {
    model_with(1, || {
        let (cores, data) = (fiberize::cores::Cores::with_threads(2).unwrap(), [Data::default(), Data::default()]);
        let graph = Graph::new(cores.spawner());
        let first = graph.create(async || Ok(()));
        let writers = data.clone().map(|data| {
            let warm_up = (0..2).fold(first.clone(), |last, _| graph.after(last, async |_| Ok(())).unwrap());
            graph
                .after(warm_up, async move |_| {
                    data.write(1);
                    Ok(())
                })
                .unwrap()
        });
        let sum = graph.after(writers.to_vec(), async move |_| Ok(data[0].read() + data[1].read())).unwrap();
        graph.start(first.id()).unwrap();
        loom::future::block_on(graph.finished()).unwrap();
        assert_eq!(sum.output(), Some(&2));
    });
}

#[test]
fn the_start_of_a_doomed_task_races_its_last_predecessors_end() {
    model_with(2, || {
        let mut executor = Executor::new();
        let graph = Graph::new(executor.send_spawner());
        let failed = graph.create::<()>(async || Err("planned".into()));
        graph.start(failed.id()).unwrap();
        executor.block_on(graph.finished()).unwrap_err();
        let (first, doomed) = (started(&graph, false, || ()), graph.create(async || Ok(())));
        for predecessor in [failed.id(), first.id()] {
            graph.blocked_by(doomed.id(), predecessor).unwrap();
        }
        let (shared, id) = (graph.clone(), doomed.id());
        let starter = spawn(move || shared.start(id).unwrap());
        _ = executor.block_on(graph.finished());
        starter.join().unwrap();
        assert_eq!((graph.status(id), doomed.output()), (Ok(TaskStatus::Skipped), None));
    });
}
