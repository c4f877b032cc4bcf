use fiberize::cores::{Cores, fork};
use fiberize::graph::Graph;
use fiberize::{Executor, JoinError};

use crate::{Count, Data, model, model_with, spawn};

#[test]
fn a_spawn_races_a_core_going_to_sleep_and_the_stop() {
    model(|| assert_eq!(Cores::with_threads(1).unwrap().block_on(async || 7), 7));
}

#[test]
fn an_offer_races_a_thief_going_to_sleep() {
    model_with(2, || {
        let cores = Cores::with_threads(2).unwrap();
        let parent = cores.core(0).unwrap().spawn(async || {
            let (started, wait) = loom::sync::mpsc::channel();
            fork(async move || started.send(())).await.detach();
            // It blocks its core, so only the other can end the wait.
            wait.recv().unwrap();
        });
        loom::future::block_on(parent).unwrap();
    });
}

#[test]
fn a_steal_races_a_cancel_and_the_join_waits_for_the_one_drop() {
    model_with(2, || {
        let cores = Cores::with_threads(2).unwrap();
        let parent = cores.core(0).unwrap().spawn(async || {
            let drops = Count::default();
            let guard = drops.guard();
            let child = fork(async || (guard, std::future::pending::<()>().await).1).await;
            child.cancel();
            assert!(matches!(child.await, Err(JoinError::Cancelled)) && drops.get() == 1);
        });
        loom::future::block_on(parent).unwrap();
    });
}

#[test]
fn a_predecessors_end_races_blocked_by_and_start() {
    model(|| {
        let (mut executor, data) = (Executor::new(), Data::default());
        let (graph, written) = (Graph::new(executor.send_spawner()), data.clone());
        let first = graph.create(async move || {
            written.write(1);
            Ok(())
        });
        let second = graph.create(async move || Ok(data.read()));
        graph.start(first.id()).unwrap();
        let (shared, ids) = (graph.clone(), (second.id(), first.id()));
        let builder = spawn(move || shared.blocked_by(ids.0, ids.1).and(shared.start(ids.0)).unwrap());
        executor.block_on(graph.finished()).unwrap();
        builder.join().unwrap();
        executor.block_on(graph.finished()).unwrap();
        assert_eq!(second.output(), Some(&1));
    });
}
