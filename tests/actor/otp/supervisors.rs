use std::time::Duration;

use fiberize::actor::Strategy::{OneForAll, OneForOne, RestForOne};
use fiberize::actor::{
    Actor, Address, Child, ChildError, ChildStatus, Context, Exit, Link, Restart, Signal, Strategy, Supervisor,
    SupervisorHandle, serve,
};

use crate::stage::{Puppet, Stage, boom, in_erlang};
use crate::support::{Log, hold, ms, test};

const HOUR: Duration = Duration::from_secs(3600);

/// It traps exits, and ends with any reason that it is sent. Two names misbehave.
struct Worker(&'static str, Log);

impl Actor for Worker {
    type Message = Exit;

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), Exit> {
        cx.trap_exits(true);
        fiberize::yield_now().await;
        self.1.push(format!("{}({})", if self.0 == "broken" { "start_failed" } else { "start" }, self.0));
        if self.0 == "broken" { Err(Exit::Error("nope".into())) } else { Ok(()) }
    }

    async fn handle(&mut self, reason: Exit, _: &mut Context<Self>) -> Result<(), Exit> {
        Err(reason)
    }

    async fn signalled(&mut self, signal: Signal, _: &mut Context<Self>) -> Result<(), Exit> {
        Err(signal.reason)
    }

    async fn stopping(&mut self, reason: &Exit, _: &mut Context<Self>) {
        self.1.push(format!("stop({},{})", self.0, in_erlang(reason)));
        if self.0 == "stuck" {
            hold(()).await;
        }
    }
}

struct Tree {
    stage: Stage,
    parent: Puppet,
    log: Log,
    addresses: Vec<(&'static str, Address<Exit>)>,
}

impl Tree {
    fn new() -> Self {
        let mut stage = Stage::new();
        let [parent] = stage.cast("P");
        Self { stage, parent, log: Log::default(), addresses: Vec::new() }
    }

    fn worker(&mut self, name: &'static str) -> Child<Exit> {
        let log = self.log.clone();
        let child =
            Child::new(name, move |mailbox| serve(Worker(name, log.clone()), mailbox)).shutdown_limit(Duration::MAX);
        self.addresses.push((name, child.address()));
        child
    }

    fn plan(&mut self, strategy: Strategy, restarts: usize, names: &[&'static str]) -> Supervisor {
        names
            .iter()
            .fold(Supervisor::new(strategy).intensity(restarts, HOUR), |plan, name| plan.child(self.worker(name)))
    }

    /// Also gives the log of the start-up.
    fn start(&mut self, plan: Supervisor) -> (SupervisorHandle, String) {
        let handle = self.stage.rig.finish(plan.start()).unwrap();
        self.parent.link(&handle.pid().unwrap(), Link::Failure).unwrap();
        self.stage.name(&handle.pid().unwrap(), "supervisor");
        (handle, self.log())
    }

    fn log(&mut self) -> String {
        self.stage.rig.play_out();
        self.log.take().replace(", ", ",")
    }

    fn address(&self, name: &str) -> &Address<Exit> {
        &self.addresses.iter().find(|(known, _)| *known == name).unwrap().1
    }

    fn quit(&mut self, name: &str, reason: Exit) -> String {
        self.address(name).send(reason).unwrap();
        self.log()
    }

    fn children(&mut self, of: &SupervisorHandle) -> String {
        let state = |status| if matches!(status, ChildStatus::Running(_)) { "running" } else { "stopped" };
        let children = self.stage.rig.finish(of.children()).unwrap();
        children.into_iter().map(|(name, status)| format!("({name},{})", state(status))).collect::<Vec<_>>().join(",")
    }

    fn parents_mail(&mut self) -> String {
        self.stage.mail(&self.parent)
    }
}

#[test]
fn sup_one_for_one() {
    let mut tree = Tree::new();
    let plan = tree.plan(OneForOne, 10, &["a", "b", "c"]);
    let (supervisor, start_up) = tree.start(plan);
    assert_eq!([start_up, tree.quit("b", boom())], ["start(a),start(b),start(c)", "stop(b,boom),start(b)"]);
    tree.parent.signal(&supervisor.pid().unwrap(), Exit::Shutdown);
    assert_eq!(tree.log(), "stop(c,shutdown),stop(b,shutdown),stop(a,shutdown)");
    assert_eq!(tree.parents_mail(), "[exit(supervisor,shutdown)]");
}

#[test]
fn sup_one_for_all() {
    let mut tree = Tree::new();
    let plan = tree.plan(OneForAll, 1, &["a", "b", "c", "d"]);
    let (supervisor, _) = tree.start(plan);
    let expected =
        "stop(b,boom),stop(d,shutdown),stop(c,shutdown),stop(a,shutdown),start(a),start(b),start(c),start(d)";
    assert_eq!(tree.quit("b", boom()), expected);
    assert!(supervisor.pid().unwrap().is_alive());
}

#[test]
fn sup_rest_for_one() {
    let mut tree = Tree::new();
    let plan = tree.plan(RestForOne, 10, &["a", "b", "c", "d"]);
    tree.start(plan);
    assert_eq!(tree.quit("b", boom()), "stop(b,boom),stop(d,shutdown),stop(c,shutdown),start(b),start(c),start(d)");
    assert_eq!(tree.quit("d", boom()), "stop(d,boom),start(d)");
}

#[test]
fn sup_restart_types() {
    let outcomes = [Restart::Permanent, Restart::Transient, Restart::Temporary].map(|restart| {
        [Exit::Normal, Exit::Shutdown, Exit::Stopped("x".into()), boom()].map(|reason| {
            let mut tree = Tree::new();
            let plan = tree.plan(OneForOne, 10, &[]).child(tree.worker("a").restart_policy(restart));
            let (supervisor, _) = tree.start(plan);
            tree.quit("a", reason);
            tree.children(&supervisor)
        })
    });
    let (restarted, stopped, removed) = ("(a,running)", "(a,stopped)", "");
    assert_eq!(outcomes, [[restarted; 4], [stopped, stopped, stopped, restarted], [removed; 4]]);
}

#[test]
fn sup_one_for_all_mixed_siblings() {
    let mut tree = Tree::new();
    let others = [("b", Restart::Temporary), ("c", Restart::Transient), ("d", Restart::Temporary)];
    let plan = tree.plan(OneForAll, 10, &["a"]);
    let plan =
        others.into_iter().fold(plan, |plan, (name, restart)| plan.child(tree.worker(name).restart_policy(restart)));
    let (supervisor, _) = tree.start(plan);
    assert_eq!([tree.quit("d", boom()), tree.quit("c", Exit::Normal)], ["stop(d,boom)", "stop(c,normal)"]);
    assert_eq!(tree.quit("a", boom()), "stop(a,boom),stop(b,shutdown),start(a),start(c)");
    assert_eq!(tree.children(&supervisor), "(a,running),(c,running)");
}

#[test]
fn sup_intensity_exceeded() {
    let mut tree = Tree::new();
    let plan = tree.plan(OneForOne, 2, &["a", "b", "c"]).child(tree.worker("t").restart_policy(Restart::Temporary));
    tree.start(plan);
    let logs = ["t", "a", "c", "b"].map(|name| tree.quit(name, boom()));
    let last = "stop(b,boom),stop(c,shutdown),stop(a,shutdown)";
    assert_eq!(logs, ["stop(t,boom)", "stop(a,boom),start(a)", "stop(c,boom),start(c)", last]);
    assert_eq!(tree.parents_mail(), "[exit(supervisor,shutdown)]");
}

#[test]
fn sup_escalation() {
    let mut tree = Tree::new();
    let inner = tree.plan(OneForOne, 1, &["x", "y"]).into_child("inner");
    let plan = tree.plan(OneForOne, 1, &["a"]).child(inner);
    tree.start(plan);
    let expected = [
        "stop(x,boom),start(x)",
        "stop(x,boom),stop(y,shutdown),start(x),start(y)",
        "stop(x,boom),start(x)",
        "stop(x,boom),stop(y,shutdown),stop(a,shutdown)",
    ];
    assert_eq!([(); 4].map(|()| tree.quit("x", boom())), expected);
    assert_eq!(tree.parents_mail(), "[exit(supervisor,shutdown)]");
}

#[test]
fn sup_third_child_fails_to_start() {
    let mut tree = Tree::new();
    let plan = tree.plan(OneForOne, 10, &["a", "b", "broken", "d"]);
    let error = tree.stage.rig.finish(plan.start()).unwrap_err();
    assert_eq!((error.child.as_str(), in_erlang(&error.reason).as_str()), ("broken", "nope"));
    assert_eq!(tree.log(), "start(a),start(b),start_failed(broken),stop(b,shutdown),stop(a,shutdown)");
    assert_eq!([tree.parents_mail(), tree.stage.rig.failures.take()], ["[]", ""]);
}

#[test]
fn sup_shutdown_timeout_then_kill() {
    let mut tree = Tree::new();
    let (stuck, brutal) =
        (tree.worker("stuck").shutdown_limit(ms(500)), tree.worker("c").shutdown_limit(Duration::ZERO));
    let plan = tree.plan(OneForOne, 10, &["a"]).child(stuck).child(brutal);
    let (supervisor, began) = (tree.start(plan).0.pid().unwrap(), tree.stage.rig.clock.now());
    tree.parent.signal(&supervisor, Exit::Shutdown);
    assert_eq!(
        (tree.log(), tree.stage.rig.clock.now() - began),
        ("stop(stuck,shutdown),stop(a,shutdown)".into(), ms(500))
    );
    let fates = ["a", "stuck", "c"].map(|name| tree.address(name).pid().unwrap().info().exit.unwrap());
    assert_eq!((fates, supervisor.info().exit), ([Exit::Shutdown, Exit::Killed, Exit::Killed], Some(Exit::Shutdown)));
}

#[test]
fn sup_dynamic_children() {
    let mut tree = Tree::new();
    let plan = tree.plan(OneForOne, 10, &["a"]);
    let (supervisor, _) = tree.start(plan);
    let ([first, second, third], orders) = ([(); 3].map(|()| tree.worker("b")), supervisor.clone());
    let b = first.address();
    tree.stage.rig.finish(async move {
        assert_eq!(orders.add(first).await, Ok(()));
        let running = Err(ChildError::Running(b.pid().unwrap().into()));
        assert_eq!([orders.add(second).await, orders.delete("b").await], [running.clone(), running]);
        assert_eq!([orders.terminate("b").await, orders.add(third).await], [Ok(()), Err(ChildError::AlreadyPresent)]);
        assert_eq!(
            [orders.restart("b").await, orders.terminate("b").await, orders.delete("b").await],
            [const { Ok(()) }; 3]
        );
        assert_eq!(orders.restart("b").await, Err(ChildError::NotFound));
    });
    assert_eq!(
        [tree.log(), tree.children(&supervisor)],
        ["start(b),stop(b,shutdown),start(b),stop(b,shutdown)", "(a,running)"]
    );
}

#[test]
fn sup_dynamic_child_order_and_loss() {
    let mut tree = Tree::new();
    let child = tree.plan(OneForAll, 1, &["a"]).into_child("inner");
    let (inner, plan) = (child.handle(), tree.plan(OneForOne, 10, &[]).child(child));
    tree.start(plan);
    for name in ["b", "c"] {
        let added = inner.add(tree.worker(name));
        tree.stage.rig.finish(added).unwrap();
    }
    tree.log();
    assert_eq!(tree.quit("a", boom()), "stop(a,boom),stop(c,shutdown),stop(b,shutdown),start(a),start(b),start(c)");
    assert_eq!(tree.quit("a", boom()), "stop(a,boom),stop(c,shutdown),stop(b,shutdown),start(a)");
    assert_eq!(tree.children(&inner), "(a,running)");
}
