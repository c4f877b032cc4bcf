use fiberize::graph::{Graph, GraphError, Incomplete, Task, TaskStatus};
use fiberize::time::sleep;
use fiberize::{Status, checkpoint, current};

use crate::support::{Rig, Tally, after, assert_mentions, hold, ms, test, us};
use crate::{idle_tasks, ids};

fn setting() -> (Rig, Graph) {
    let rig = Rig::new();
    let graph = Graph::new(rig.send_spawner());
    (rig, graph)
}

fn finish(rig: &mut Rig, graph: &Graph) -> Result<(), Incomplete> {
    let graph = graph.clone();
    rig.finish(async move { graph.finished().await })
}

fn chain<T>(graph: &Graph, tasks: &[&Task<T>]) {
    for pair in tasks.windows(2) {
        graph.blocked_by(pair[1].id(), pair[0].id()).unwrap();
    }
}

fn start<T>(graph: &Graph, tasks: &[&Task<T>]) {
    for task in tasks.iter() {
        graph.start(task.id()).unwrap();
    }
}

#[test]
fn a_task_passes_through_each_status() {
    let (mut rig, graph) = setting();
    let (first, second) = (graph.create(async || Ok(after(sleep(ms(1)), 1).await)), graph.create(async || Ok(2)));
    chain(&graph, &[&first, &second]);
    let statuses = || [&first, &second].map(|task| graph.status(task.id()).unwrap());
    assert_eq!(statuses(), [TaskStatus::Created; 2]);
    start(&graph, &[&first, &second]);
    assert_eq!(statuses(), [TaskStatus::Ready, TaskStatus::Waiting]);
    rig.settle();
    assert_eq!((statuses(), second.output()), ([TaskStatus::Running, TaskStatus::Waiting], None));
    finish(&mut rig, &graph).unwrap();
    assert_eq!((statuses(), second.output()), ([TaskStatus::Done; 2], Some(&2)));
}

#[test]
fn a_ring_of_three_is_refused_with_its_path() {
    let (mut rig, graph) = setting();
    let [a, b, c] = ["a", "b", "c"].map(|name| {
        let task = graph.create(async || Ok(()));
        graph.set_name(task.id(), name).map(|()| task).unwrap()
    });
    chain(&graph, &[&a, &b, &c]);
    let error = graph.blocked_by(a.id(), c.id()).unwrap_err();
    assert_eq!(error, GraphError::Cycle(ids(&[&a, &c, &b])));
    assert!(graph.explain(&error).ends_with(r#""a" waits for "c" waits for "b" waits for "a""#));
    assert_eq!(graph.blocked_by(a.id(), a.id()), Err(GraphError::Cycle(ids(&[&a]))));
    start(&graph, &[&a, &b, &c]);
    finish(&mut rig, &graph).unwrap();
}

#[test]
fn only_known_and_unstarted_tasks_can_be_changed() {
    let ((_rig, graph), (_other_rig, other)) = (setting(), setting());
    let ([started, discarded, fresh], foreign) =
        ([(); 3].map(|()| graph.create(async || Ok(()))), other.create(async || Ok(())));
    graph.start(started.id()).and(graph.discard(discarded.id())).unwrap();
    for (task, error) in [
        (&started, GraphError::AlreadyStarted as fn(_) -> _),
        (&discarded, GraphError::Unknown),
        (&foreign, GraphError::Unknown),
    ] {
        let outcomes = [graph.start(task.id()), graph.discard(task.id()), graph.blocked_by(task.id(), fresh.id())];
        assert!(outcomes.iter().all(|outcome| *outcome == Err(error(task.id()))));
    }
    assert_eq!(graph.after(foreign.clone(), async |_| Ok(())).unwrap_err(), GraphError::Unknown(foreign.id()));
}

#[test]
fn a_failure_skips_its_dependants_while_other_branches_finish() {
    let (mut rig, graph) = setting();
    let failing = graph.create(async || Err::<(), _>("no disk".into()));
    graph.set_name(failing.id(), "read").unwrap();
    let [next, last, free, late] = &idle_tasks(&graph, 4)[..] else { unreachable!() };
    chain(&graph, &[&failing, next, last]);
    start(&graph, &[&failing, next, last, free]);
    let report = finish(&mut rig, &graph).unwrap_err();
    assert_eq!((report.failed[0].0, &report.skipped, free.output()), (failing.id(), &ids(&[next, last]), Some(&())));
    assert_mentions(&report.to_string(), &["1 failed, 2 skipped", r#""read": no disk"#]);

    chain(&graph, &[last, late]);
    start(&graph, &[late]);
    assert_eq!(finish(&mut rig, &graph).unwrap_err().skipped, [late.id()]);
}

#[test]
fn stuck_tasks_are_reported_and_run_once_their_predecessor_is_started_or_discarded() {
    for release in [Graph::start, Graph::discard] {
        let (mut rig, graph) = setting();
        let [a, b, c] = &idle_tasks(&graph, 3)[..] else { unreachable!() };
        for _ in 0..3 {
            chain(&graph, &[a, b, c]);
        }
        start(&graph, &[b, c]);
        assert_eq!(finish(&mut rig, &graph).unwrap_err().stuck, ids(&[b, c]));
        release(&graph, a.id()).unwrap();
        assert_eq!((finish(&mut rig, &graph).is_ok(), c.output()), (true, Some(&())));
    }
}

#[test]
fn a_task_grows_the_graph_and_is_handed_typed_outputs() {
    let (mut rig, graph) = setting();
    let inner = graph.clone();
    let planner = graph.create(async move || {
        let parts: Vec<_> = (1..=3).map(|number| inner.create(async move || Ok(number))).collect();
        parts.iter().try_for_each(|part| inner.start(part.id()))?;
        let unit = inner.after(Vec::<Task<()>>::new(), async |_| Ok(current().name().is_none().then_some("kg")))?;
        Ok(inner
            .after((parts, unit), async |(parts, unit)| Ok((parts.iter().map(|part| **part).sum::<u32>(), *unit)))?)
    });
    start(&graph, &[&planner]);
    finish(&mut rig, &graph).unwrap();
    assert_eq!(planner.output().unwrap().output(), Some(&(6, Some("kg"))));

    let gone = graph.create(async || Ok(()));
    graph.after(gone.clone(), async |_| Ok(())).and(graph.discard(gone.id())).unwrap();
    assert_mentions(&finish(&mut rig, &graph).unwrap_err().to_string(), &["was discarded"]);
}

#[test]
fn a_cancel_or_the_executors_drop_ends_what_has_not_finished() {
    for drops_the_executor in [false, true] {
        let ((mut rig, graph), drops) = (setting(), Tally::default());
        let [running, waiting, ready] =
            [(); 3].map(|()| drops.guard()).map(|guard| graph.create(async || Ok(after(hold(guard), 0).await)));
        chain(&graph, &[&running, &waiting]);
        start(&graph, &[&running, &waiting]);
        rig.settle();
        start(&graph, &[&ready]);
        if drops_the_executor {
            rig = Rig::new()
        } else {
            graph.cancel_all()
        }
        let report = finish(&mut rig, &graph).unwrap_err();
        assert_eq!((report.cancelled.len() + report.skipped.len(), drops.get(), rig.settle()), (3, 3, Status::Done));
    }
}

#[test]
fn tasks_keep_the_hosts_deadline_and_so_does_releasing_a_crowd() {
    let (mut rig, graph) = setting();
    let clock = rig.clock.clone();
    let long = graph.create(async move || {
        for _ in 0..100 {
            clock.advance(us(300));
            checkpoint().await;
        }
        Ok(())
    });
    let crowd: Vec<_> = (0..10_000).map(|_| graph.after(long.clone(), async |_| Ok(())).unwrap()).collect();
    start(&graph, &[&long]);
    while long.output().is_none() {
        assert!(rig.timed(ms(0)).1 <= us(300));
    }
    assert!(crowd.iter().filter(|task| graph.status(task.id()) != Ok(TaskStatus::Waiting)).count() < 1000);
    finish(&mut rig, &graph).unwrap();
}

#[test]
fn a_failure_that_nobody_collects_goes_to_on_failure() {
    let (mut rig, graph) = setting();
    graph.start(graph.create(async || Err::<(), _>("unseen".into())).id()).unwrap();
    drop(graph);
    rig.settle();
    assert_mentions(&rig.failures.take(), &["graph", "unseen"]);
}

#[test]
fn dot_has_each_edge_once_and_a_name_stays_text() {
    let (_rig, graph) = setting();
    let [a, b] = &idle_tasks(&graph, 2)[..] else { unreachable!() };
    graph.set_name(a.id(), "\"]; x -> y \\N\n&lt;").unwrap();
    for _ in 0..2 {
        chain(&graph, &[a, b]);
    }
    let expected = r#"digraph {
  1 [label="\"]; x -> y \\N\\n&amp;lt;\nCreated", color=black];
  1 -> 2;
  2 [label="task 2\nCreated", color=black];
}
"#;
    assert_eq!(graph.to_dot(), expected);
}

#[test]
fn errors_and_the_drawing_say_what_became_of_a_task() {
    let (mut rig, graph) = setting();
    let (done, failed) = (graph.create(async || Ok(())), graph.create::<()>(async || Err("no".into())));
    let skipped = graph.after(failed.clone(), async |_| Ok(())).unwrap();
    for task in [&done, &failed].iter() {
        graph.start(task.id()).unwrap();
    }
    assert_eq!(finish(&mut rig, &graph).unwrap_err().skipped, [skipped.id()]);
    assert_mentions(&graph.to_dot(), &["Done\", color=darkgreen", "Failed\", color=red", "Skipped\", color=gray"]);
    assert_eq!(graph.start(done.id()).unwrap_err().to_string(), "task 1 has already been started");
    assert_mentions(&setting().1.start(done.id()).unwrap_err().to_string(), &["does not know task 1"]);
    assert_eq!(std::collections::HashSet::from([done.clone(), done, failed]).len(), 2);
}
