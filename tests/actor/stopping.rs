//! Orderly stops.

use std::future::pending;
use std::time::Duration;

use fiberize::actor::Strategy::{OneForAll, OneForOne};
use fiberize::actor::{
    self, Actor, AnyPid, AskError, Builder, Child, Context, Exit, Link, Mailbox, Pid, Reply, Supervisor, serve,
};
use fiberize::time::{now, sleep};

use crate::stage::{boom, idle, secs};
use crate::support::{Log, Rig, finish, ms, test};

/// Does not trap exits.
struct Tidy(&'static str, Log);

enum Order {
    Work(Duration),
    End(Exit),
}

impl Actor for Tidy {
    type Message = Order;

    async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> Result<(), Exit> {
        match order {
            Order::Work(span) => sleep(span).await,
            Order::End(reason) => return Err(reason),
        }
        self.1.push("worked");
        Ok(())
    }

    async fn stopping(&mut self, reason: &Exit, _: &mut Context<Self>) {
        sleep(ms(1)).await;
        self.1.push(format!("{}:{reason}", self.0));
    }
}

fn child(name: &'static str, log: &Log) -> Child<Order> {
    let log = log.clone();
    Child::new(name, move |mailbox| serve(Tidy(name, log.clone()), mailbox))
}

fn start(rig: &mut Rig, log: &Log) -> Pid<Order> {
    let log = log.clone();
    let pid = Builder::new().spawn_on(&rig.spawner(), async |mailbox| drop(serve(Tidy("a", log), mailbox).await));
    rig.settle();
    pid
}

#[test]
fn it_runs_at_a_terminate_at_a_restart_of_the_group_and_at_a_shutdown() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let crashing = child("b", &log);
    let address = crashing.address();
    let plan = Supervisor::new(OneForAll).child(child("a", &log)).child(crashing).child(child("c", &log));
    let supervisor = rig.finish(plan.start()).unwrap();
    rig.finish(supervisor.terminate("c")).unwrap();
    assert_eq!(log.take(), "c:shutdown");
    address.send(Order::End(boom())).unwrap();
    rig.play_out();
    assert_eq!(log.take(), "b:error: boom, a:shutdown");
    assert_eq!(rig.finish(supervisor.shutdown()), Exit::Shutdown);
    assert_eq!(log.take(), "c:shutdown, b:shutdown, a:shutdown");
    assert_eq!(rig.executor.fiber_count(), 0);
}

#[test]
fn it_runs_at_any_signal_that_is_no_failure_and_the_actor_ends_with_that_reason() {
    for reason in [Exit::Normal, Exit::Shutdown, Exit::Stopped("why".into()), Exit::Killed, boom()] {
        let (mut rig, log) = (Rig::new(), Log::default());
        let (tidy, ending) = (start(&mut rig, &log), reason.clone());
        Builder::new().link(&tidy, Link::AnyExit).spawn_on(&rig.spawner(), async move |_: Mailbox<()>| ending);
        assert_eq!(rig.finish(tidy.exited()), reason);
        let is_failure = matches!(reason, Exit::Killed | Exit::Error(_));
        assert_eq!(log.take(), if is_failure { String::new() } else { format!("a:{reason}") });
    }
}

#[test]
fn earlier_mail_is_handled_for_half_the_limit_and_later_mail_is_not() {
    for (before, handled) in [(2, 2), (100, 3)] {
        let (mut rig, log) = (Rig::new(), Log::default());
        let tidy = start(&mut rig, &log);
        for _ in 0..before {
            tidy.send(Order::Work(secs(1))).unwrap();
        }
        tidy.signal(&tidy, Exit::Shutdown);
        tidy.send(Order::Work(secs(1))).unwrap();
        assert_eq!(rig.finish(tidy.exited()), Exit::Shutdown);
        assert_eq!(log.take(), format!("{}a:shutdown", "worked, ".repeat(handled)));
        assert_eq!(tidy.info().undelivered, before + 1 - handled);
    }
}

#[test]
fn a_signal_before_the_first_turn_loses_no_mail() {
    thread_local!(static LOG: Log = Log::default());
    fn tidy() -> Tidy {
        Tidy("a", LOG.with(Log::clone))
    }

    let (mut rig, log) = (Rig::new(), LOG.with(Log::clone));
    let spawns: [fn(&Rig) -> Pid<Order>; 5] = [
        |rig| Builder::new().spawn_on(&rig.spawner(), async |mailbox| Err(serve(tidy(), mailbox).await)),
        |rig| {
            Builder::new().spawn_on(&rig.spawner(), async |mut mailbox: Mailbox<Order>| {
                mailbox.trap_exits(true);
                serve(tidy(), mailbox).await
            })
        },
        |rig| Builder::new().spawn_on(&rig.spawner(), |mailbox| serve(tidy(), mailbox)),
        |rig| Builder::new().spawn_on(&rig.spawner(), async |mailbox| serve(tidy(), mailbox).await),
        |rig| Builder::new().spawn_via(&rig.executor.send_spawner(), |mailbox| serve(tidy(), mailbox)),
    ];
    for spawn in spawns {
        let tidy = spawn(&rig);
        tidy.send(Order::Work(secs(1))).unwrap();
        tidy.signal(&tidy, Exit::Shutdown);
        assert_eq!((rig.finish(tidy.exited()), log.take()), (Exit::Shutdown, "worked, a:shutdown".into()));
    }
}

#[test]
fn an_actor_that_never_gets_its_first_turn_is_killed_at_its_limit() {
    let mut rig = Rig::new();
    let group = fiberize::Group::new(rig.spawner());
    group.pause();
    let tidy = Builder::new().spawn_on(&group.spawner(), |mailbox| serve(Tidy("a", Log::default()), mailbox));
    tidy.signal(&tidy, Exit::Shutdown);
    assert_eq!(rig.finish(tidy.exited()), Exit::Killed);
}

#[test]
fn a_plain_body_that_signals_itself_in_its_first_turn_takes_no_further_step() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let steps = log.clone();
    let plain = Builder::new().spawn_on(&rig.spawner(), async move |mailbox: Mailbox<()>| {
        mailbox.pid().signal(&mailbox.pid(), Exit::Shutdown);
        fiberize::checkpoint().await;
        steps.push("went on");
        Exit::Normal
    });
    assert_eq!((rig.finish(plain.exited()), log.take()), (Exit::Shutdown, String::new()));
}

#[test]
fn a_signal_during_started_waits_for_that_within_the_limit() {
    struct Late(Duration, Log);

    impl Actor for Late {
        type Message = ();

        async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Exit> {
            sleep(self.0).await;
            Ok(())
        }

        async fn handle(&mut self, (): (), _: &mut Context<Self>) -> Result<(), Exit> {
            self.1.push("worked");
            Ok(())
        }

        async fn stopping(&mut self, _: &Exit, _: &mut Context<Self>) {
            self.1.push("stopped");
        }
    }

    for (start, reason, logged) in [(secs(1), Exit::Shutdown, "worked, stopped"), (secs(6), Exit::Killed, "")] {
        let (mut rig, log) = (Rig::new(), Log::default());
        let late = Late(start, log.clone());
        let late = Builder::new().spawn_on(&rig.spawner(), |mailbox| serve(late, mailbox));
        rig.settle();
        late.send(()).unwrap();
        late.signal(&late, Exit::Shutdown);
        assert_eq!((rig.finish(late.exited()), log.take()), (reason, logged.into()));
    }
}

#[test]
fn a_plain_body_that_returns_an_exit_ends_with_the_signals_reason_in_its_first_turn() {
    for (traps, waits) in [(false, false), (false, true), (true, true)] {
        let mut rig = Rig::new();
        let plain = Builder::new().spawn_on(&rig.spawner(), async move |mut mailbox: Mailbox<()>| {
            if traps {
                mailbox.trap_exits(true);
            }
            if waits {
                mailbox.recv().await;
            }
            boom()
        });
        plain.signal(&plain, Exit::Shutdown);
        rig.settle();
        assert_eq!((plain.info().exit, rig.executor.fiber_count()), (Some(Exit::Shutdown), 0));
    }
}

#[test]
fn an_actor_that_is_stuck_in_a_handler_is_killed_at_its_limit() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let tidy = start(&mut rig, &log);
    tidy.send(Order::Work(secs(3600))).unwrap();
    let took = rig.finish(async move {
        let began = now();
        tidy.signal(&tidy, Exit::Shutdown);
        assert_eq!(tidy.exited().await, Exit::Killed);
        now() - began
    });
    assert_eq!((took, log.take()), (secs(5), String::new()));
}

#[test]
fn a_supervisors_longer_limit_holds() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let slow = child("a", &log).shutdown_limit(secs(60));
    let address = slow.address();
    let supervisor = rig.finish(Supervisor::new(OneForOne).child(slow).start()).unwrap();
    address.send(Order::Work(secs(40))).unwrap();
    rig.finish(supervisor.shutdown());
    assert_eq!(log.take(), "worked, a:shutdown");
}

/// Takes so long to stop.
struct Slow(Duration, Log);

impl Actor for Slow {
    type Message = Reply<()>;

    async fn handle(&mut self, _: Reply<()>, _: &mut Context<Self>) -> Result<(), Exit> {
        Err(boom())
    }

    async fn stopping(&mut self, _: &Exit, _: &mut Context<Self>) {
        sleep(self.0).await;
        self.1.push("flushed");
    }
}

fn slow(span: Duration, log: &Log) -> Child<Reply<()>> {
    let log = log.clone();
    Child::new("slow", move |mailbox| serve(Slow(span, log.clone()), mailbox))
}

#[test]
fn after_an_error_it_has_the_same_limit_and_the_asker_hears_only_of_the_end() {
    for (span, took, logged) in [(secs(1), secs(1), "flushed"), (secs(3600), secs(2), "")] {
        let log = Log::default();
        let child = slow(span, &log).shutdown_limit(secs(2));
        let address = child.address();
        finish(async move {
            let supervisor = Supervisor::new(OneForOne).child(child).start().await.unwrap();
            let (first, began) = (address.pid().unwrap(), now());
            assert_eq!(first.ask(|reply| reply).await, Err(AskError::Dead(boom())));
            assert_eq!((now() - began, first.is_alive()), (took, false));
            supervisor.pid().unwrap().kill();
        });
        assert_eq!(log.take(), logged);
    }
}

#[test]
fn a_childs_limit_holds_for_a_signal_through_a_link_or_a_deputy() {
    for has_deputy in [false, true] {
        let log = Log::default();
        let shared = log.clone();
        let start = async move || {
            Ok::<_, Exit>(
                actor::spawn({
                    let log = shared.clone();
                    |mailbox| serve(Slow(secs(10), log), mailbox)
                })
                .await,
            )
        };
        let child =
            if has_deputy { Child::remote("slow", start) } else { slow(secs(10), &log) }.shutdown_limit(secs(60));
        let sibling = Child::new("sibling", idle);
        let addresses = (child.address(), sibling.address());
        finish(async move {
            let supervisor = Supervisor::new(OneForOne).child(child).child(sibling).start().await.unwrap();
            sleep(ms(1)).await;
            if !has_deputy {
                addresses.0.pid().unwrap().link(&addresses.1.pid().unwrap(), Link::AnyExit).unwrap();
            }
            supervisor.shutdown().await;
        });
        assert_eq!(log.take(), "flushed");
    }
}

#[test]
fn a_shutdown_starts_none_of_the_children_whose_orders_are_queued() {
    let took = finish(async {
        let supervisor = Supervisor::new(OneForOne).start().await.unwrap();
        for number in 0..20 {
            drop(supervisor.add(Child::new(number.to_string(), |mailbox| serve(Stuck, mailbox))));
        }
        sleep(secs(1)).await;
        let began = now();
        supervisor.shutdown().await;
        now() - began
    });
    assert_eq!(took, secs(5));
}

/// Traps exits, and never finishes starting.
struct Stuck;

impl Actor for Stuck {
    type Message = ();

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), Exit> {
        cx.trap_exits(true);
        pending().await
    }

    async fn handle(&mut self, (): (), _: &mut Context<Self>) -> Result<(), Exit> {
        Ok(())
    }
}

#[test]
fn a_shutdown_keeps_its_limits_while_a_child_is_stuck_starting_however_deep() {
    for is_nested in [false, true] {
        finish(async move {
            let stuck = Child::new("stuck", |mailbox| serve(Stuck, mailbox)).shutdown_limit(secs(2));
            let address = stuck.address();
            let supervisor = Supervisor::new(OneForOne).child(Child::new("idle", idle)).start().await.unwrap();
            let added: std::pin::Pin<Box<dyn Future<Output = _>>> = if is_nested {
                Box::pin(supervisor.add(Supervisor::new(OneForOne).child(stuck).into_child("nested")))
            } else {
                Box::pin(supervisor.add(stuck))
            };
            sleep(secs(1)).await;
            let began = now();
            assert_eq!((supervisor.shutdown().await, now() - began), (Exit::Shutdown, secs(2)));
            assert!(added.await.is_err());
            assert_eq!(address.pid().unwrap().info().exit, Some(Exit::Killed));
        });
    }
}

#[test]
fn a_plain_body_still_ends_at_once() {
    finish(async {
        let plain = AnyPid::from(actor::spawn(idle).await);
        plain.signal(&plain, Exit::Shutdown);
        assert!(!plain.is_alive());
    });
}
