//! The library's own protocols, under random schedules and faults.

use std::sync::{Arc, Mutex};

use fiberize::actor::{self, Actor, AskError, Child, Context, Exit, Mailbox, Pid, Reply, Strategy, Supervisor, serve};
use fiberize::graph::{Graph, TaskStatus};
use fiberize::sim::Sim;
use fiberize::time::sleep;
use fiberize::{checkpoint, spawner};

use crate::support::{Tally, ms, test};

#[test]
fn no_descendant_survives_a_shutdown_whoever_is_killed_and_when() {
    let sim = ["middle", "bottom", "x", "z"]
        .into_iter()
        .fold(Sim::seeds(0..4).steady_timers_from(ms(100)), Sim::cancel_at_every_step);
    let report = sim.check(async || {
        let worker = |name| {
            let body = async |mut mailbox: Mailbox<()>| {
                mailbox.trap_exits(true);
                mailbox.recv().await;
                sleep(ms(1)).await;
            };
            Child::new(name, body)
        };
        let plan = || Supervisor::new(Strategy::OneForAll);
        let bottom = plan().child(worker("x")).child(worker("y")).into_child("bottom");
        if let Ok(top) = plan().child(plan().child(worker("z")).child(bottom).into_child("middle")).start().await {
            assert_eq!(top.shutdown().await, Exit::Shutdown);
        }
        sleep(ms(100)).await;
        assert_eq!(spawner().snapshot().fibers.len(), 1, "{}", spawner().snapshot());
    });
    assert!(report.runs > 500, "{report}");
}

struct Adder(Tally);

enum Sum {
    Echo(u32, Reply<u32>),
    Chain(Pid<Sum>, Reply<Result<u32, AskError>>),
}

impl Actor for Adder {
    type Message = Sum;

    async fn handle(&mut self, message: Sum, cx: &mut Context<Self>) -> Result<(), Exit> {
        match message {
            Sum::Echo(number, reply) => reply.send(number),
            Sum::Chain(source, reply) => {
                let step = async |this: &mut Self, _: &mut Context<Self>, number| {
                    checkpoint().await;
                    this.0.add();
                    number + 1
                };
                let chain = (0..3).fold(source.ask(|reply| Sum::Echo(10, reply)), |chain, _| cx.then(chain, step));
                reply.send(cx.get(self, chain).await);
            }
        }
        Ok(())
    }
}

#[test]
fn a_chain_gives_its_value_or_the_reason_whichever_actor_is_killed() {
    for asks_itself in [false, true] {
        let report = Sim::seeds(0..10).cancel_at_every_step("adder").check(async move || {
            let steps = Tally::default();
            let start = |steps| {
                actor::Builder::new().name("adder").spawn_on(&spawner(), |mailbox| serve(Adder(steps), mailbox))
            };
            let (chainer, other) = (start(steps.clone()), start(steps.clone()));
            let source = if asks_itself { chainer.clone() } else { other };
            match chainer.ask(|reply| Sum::Chain(source, reply)).await.flatten() {
                Ok(sum) => assert_eq!((sum, steps.get()), (13, 3)),
                Err(error) => {
                    assert!(matches!(error, AskError::Dead(Exit::Killed | Exit::NoActor)) && steps.get() <= 3)
                }
            }
        });
        assert!(report.runs > 100, "{report}");
    }
}

#[cfg(not(target_family = "wasm"))]
#[test]
fn a_graph_on_simulated_cores_accounts_for_every_task_whichever_is_cancelled() {
    use fiberize::cores::{Cores, fork};
    let report =
        Sim::seeds(0..10).cancel_at_every_step("task").cancel_at_every_step("graph").check(async || {
            let (cores, ran) = (Cores::with_threads(4).unwrap(), Arc::new(Mutex::new(Vec::new())));
            let graph = Graph::new(cores.spawner());
            let tasks = [0, 1, 2, 3].map(|number| {
                let ran = ran.clone();
                graph.create(async move || {
                    assert_eq!(fork(async move || number).await.await?, number);
                    ran.lock().unwrap().push(number);
                    Ok(())
                })
            });
            let diamond = [(1, 0), (2, 0), (3, 1), (3, 2)];
            for &(task, before) in diamond.iter() {
                graph.blocked_by(tasks[task].id(), tasks[before].id()).unwrap();
            }
            for task in tasks.iter() {
                graph.set_name(task.id(), "task").and(graph.start(task.id())).unwrap();
            }

            let (report, ran) = (graph.finished().await.err().unwrap_or_default(), ran.lock().unwrap());
            let done = tasks.iter().filter(|task| graph.status(task.id()) == Ok(TaskStatus::Done)).count();
            assert_eq!(
                (done + report.cancelled.len() + report.skipped.len(), report.failed.len() + report.stuck.len()),
                (4, 0)
            );
            let place = |task| ran.iter().position(|&other| other == task);
            assert!(diamond.iter().all(
                |&(task, before)| place(task).is_none() || (place(before).is_some() && place(before) < place(task))
            ));
        });
    assert!(report.runs > 200, "{report}");
}
