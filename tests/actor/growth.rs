//! Ten times the work takes about ten times the steps. A step of any kind reads the clock, so the readings are counted.

use std::task::Waker;
use std::time::Duration;

use fiberize::actor::Strategy::RestForOne;
use fiberize::actor::{Builder, Child, ChildStatus, DynamicSupervisor, Exit, IntoExit, Mailbox, Pid, Supervisor};
use fiberize::time::sleep;
use fiberize::{Clock, Instant, ManualClock, checkpoint, park, spawn, yield_now};
use futures_util::future::join_all;

use crate::stage::{call, idle, note, request, runner, secs, worker};
use crate::support::{Rig, Tally, ms, test};

struct Counting(ManualClock, Tally);

impl Clock for Counting {
    fn now(&self) -> Instant {
        self.1.add();
        self.0.now()
    }

    fn wait_for(&self, due: Instant, waker: &Waker) -> Option<Duration> {
        self.0.wait_for(due, waker)
    }

    fn max_stride(&self) -> u32 {
        1
    }
}

#[track_caller]
fn assert_linear(work: fn(&mut Rig, usize)) {
    let [small, large] = [100, 1000].map(|size| {
        let readings = Tally::default();
        work(&mut Rig::with(|builder, clock| builder.clock(Counting(clock.clone(), readings.clone()))), size);
        readings.get()
    });
    assert!(small >= 100 && large < 15 * small, "{small} steps, and then {large}");
}

fn start<M: 'static, R: IntoExit>(rig: &Rig, body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static) -> Pid<M> {
    Builder::new().spawn_on(&rig.spawner(), body)
}

#[test]
fn demonitoring_live_and_ended_actors_in_any_order_behind_a_long_mailbox() {
    assert_linear(|rig, size| {
        let targets: Vec<_> = (0..size).map(|_| start(rig, idle)).collect();
        let watcher = start(rig, async move |mut mailbox: Mailbox<()>| {
            let me = mailbox.pid();
            let monitors: Vec<_> = targets.iter().map(|target| me.monitor(target)).collect();
            for target in targets.iter().step_by(2) {
                me.send(()).unwrap();
                target.kill();
                target.exited().await;
            }
            for monitor in monitors.iter().rev() {
                mailbox.demonitor(monitor).await;
            }
            assert_eq!(std::iter::from_fn(|| mailbox.try_recv()).count(), size / 2);
        });
        assert_eq!(rig.finish(watcher.exited()), Exit::Normal);
    });
}

#[test]
fn get_behind_many_clients() {
    assert_linear(|rig, size| {
        let actor = rig.finish(runner());
        let own_ask = || request(async |state, cx| cx.get(state, cx.pid().ask(note(42))).await);
        let answers: Vec<_> = (0..size).map(|_| actor.ask(own_ask())).collect();
        rig.settle();
        assert!(answers.into_iter().all(|mut answer| answer.try_take() == Some(Ok(Ok(42)))));
    });
}

#[test]
fn many_waiters_on_a_promise_that_gathers_from_many() {
    assert_linear(|rig, size| {
        let workers: Vec<_> = (0..size).map(|_| start(rig, worker)).collect();
        let gather = async move { join_all(workers.iter().map(|worker| call(worker, sleep(ms(100))))).await.len() };
        let gathered = call(&start(rig, worker), gather).shared();
        let mut clients = Vec::new();
        for _ in 0..size {
            let (handler, gathered) = (start(rig, worker), gathered.clone());
            clients.push(call(&start(rig, worker), async move { call(&handler, gathered).await.flatten() }));
            rig.settle();
        }
        rig.play_out();
        assert!(clients.into_iter().all(|mut client| client.try_take() == Some(Ok(Ok(size)))));
    });
}

/// The executor goes idle, and so sweeps, after each link. One that stays busy sweeps far less often.
#[test]
fn a_long_chain_of_waits() {
    assert_linear(|rig, size| {
        let mut last = call(&start(rig, worker), sleep(secs(1)));
        for _ in 0..size {
            last = call(&start(rig, worker), async move { last.await.unwrap() });
            rig.settle();
        }
        assert_eq!(rig.finish(last), Ok(()));
    });
}

#[test]
fn rest_for_one_when_many_children_end_within_one_back_off() {
    assert_linear(|rig, size| {
        let children: Vec<_> = (0..size).map(|number| Child::new(number.to_string(), idle)).collect();
        let addresses: Vec<_> = children.iter().map(Child::address).collect();
        let plan = Supervisor::new(RestForOne).intensity(size, secs(60)).backoff(ms(100), ms(100));
        let supervisor = rig.finish(children.into_iter().fold(plan, Supervisor::child).start()).unwrap();
        for address in addresses.iter().rev() {
            address.pid().unwrap().kill();
        }
        rig.play_out();
        let children = rig.finish(supervisor.children()).unwrap();
        assert_eq!(children.iter().filter(|(_, status)| matches!(status, ChildStatus::Running(_))).count(), size);
    });
}

#[test]
fn starting_and_stopping_the_children_of_a_dynamic_supervisor() {
    assert_linear(|rig, size| {
        let supervisor = rig.finish(DynamicSupervisor::new(|()| Child::new("idle", idle)).start()).unwrap();
        let started = rig.finish(join_all((0..size).map(|_| supervisor.start_child(())).collect::<Vec<_>>()));
        assert!(started.iter().all(Result::is_ok));
        assert_eq!(rig.finish(supervisor.shutdown()), Exit::Shutdown);
    });
}

#[test]
fn cancelling_many_busy_fibers_that_have_children() {
    assert_linear(|rig, size| {
        rig.finish(async move {
            let mut handles = Vec::new();
            for _ in 0..size {
                let busy = async {
                    spawn(park()).await.detach();
                    loop {
                        yield_now().await;
                    }
                };
                handles.push(spawn(busy).await);
            }
            yield_now().await;
            for handle in &handles {
                handle.cancel();
                checkpoint().await;
            }
        });
    });
}
