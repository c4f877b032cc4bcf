//! Random supervision trees whose workers ask one another, under random kills.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use fiberize::actor::Strategy::{OneForAll, OneForOne, RestForOne};
use fiberize::actor::{
    Actor, Address, AnyPid, AskError, Child, Context, DynamicHandle, DynamicSupervisor, Exit, Registry, Reply, Restart,
    Supervisor, SupervisorHandle, serve,
};
use fiberize::time::{sleep, timeout};
use fiberize::{Status, yield_now};

use crate::stage::{boom, secs};
use crate::support::{Rig, ms, test};

#[derive(Default)]
struct World {
    random: RefCell<Option<fastrand::Rng>>,
    registry: Registry,
    workers: RefCell<Vec<Address<Reply<()>>>>,
    supervisors: RefCell<Vec<SupervisorHandle>>,
    dynamic: RefCell<Vec<DynamicHandle<usize, Reply<()>>>>,
    /// The workers whose states exist.
    live: RefCell<BTreeSet<usize>>,
    /// Each was seen to be wrong inside an actor, whose panic would only have restarted it.
    wrongs: RefCell<Vec<String>>,
    answers: Cell<usize>,
    starts: Cell<usize>,
}

struct Worker {
    number: usize,
    world: Rc<World>,
}

impl Worker {
    fn new(number: usize, world: &Rc<World>) -> Self {
        if !world.live.borrow_mut().insert(number) {
            world.wrongs.borrow_mut().push(format!("worker {number} was started before its predecessor had gone"));
        }
        world.starts.update(|count| count + 1);
        Self { number, world: world.clone() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.world.live.borrow_mut().remove(&self.number);
    }
}

impl Actor for Worker {
    type Message = Reply<()>;

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), Exit> {
        if cx.pid().is_alive()
            && let Err(error) = self.world.registry.register(self.number.to_string(), &cx.pid())
        {
            self.world.wrongs.borrow_mut().push(error.to_string());
        }
        cx.trap_exits(self.world.below(4) == 0);
        self.world.dawdle().await;
        if self.world.below(30) == 0 { Err(boom()) } else { Ok(()) }
    }

    /// Asks another worker first. It waits without a limit only for a later one, so no cycle is ever for good.
    async fn handle(&mut self, reply: Reply<()>, _: &mut Context<Self>) -> Result<(), Exit> {
        let other = self.world.below(self.world.workers.borrow().len());
        if self.world.below(3) > 0 {
            let answer = self.world.workers.borrow()[other].ask(|reply| reply);
            let outcome = if other > self.number { Ok(answer.await) } else { timeout(ms(20), answer).await };
            if let Ok(Err(error @ AskError::Deadlock(_))) = outcome {
                self.world.wrongs.borrow_mut().push(error.to_string());
            }
        }
        self.world.dawdle().await;
        self.world.answers.update(|count| count + 1);
        reply.send(());
        if self.world.below(40) == 0 { Err(boom()) } else { Ok(()) }
    }

    async fn stopping(&mut self, _: &Exit, _: &mut Context<Self>) {
        self.world.dawdle().await;
    }
}

impl World {
    fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().as_mut().unwrap().usize(..bound)
    }

    fn pick<T: Clone>(&self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len().max(1))).cloned()
    }

    async fn dawdle(&self) {
        match self.below(4) {
            0 => sleep(ms(self.below(10) as u64)).await,
            1 => yield_now().await,
            _ => {}
        }
    }

    fn worker(self: &Rc<Self>) -> Child<Reply<()>> {
        let (number, world) = (self.workers.borrow().len(), self.clone());
        let policy = [Restart::Permanent, Restart::Permanent, Restart::Transient, Restart::Temporary][self.below(4)];
        let child = Child::new(number.to_string(), move |mailbox| serve(Worker::new(number, &world), mailbox));
        self.workers.borrow_mut().push(child.address());
        child.restart_policy(policy).shutdown_limit(ms([0, 5, 1000][self.below(3)]))
    }

    fn tree(self: &Rc<Self>, depth: usize) -> Supervisor {
        let plan = Supervisor::new([OneForOne, OneForAll, RestForOne][self.below(3)]);
        let first_delay = ms(self.below(3) as u64);
        let mut plan = plan
            .intensity(if depth == 0 { 1000 } else { self.below(6) }, secs(1))
            .backoff(first_delay, 4 * first_delay);
        for number in 0..=self.below(4) {
            plan = match self.below(if depth < 3 { 5 } else { 2 }) {
                0 | 1 => plan.child(self.worker()),
                2 | 3 => {
                    let nested = self.tree(depth + 1).into_child(format!("nested {number}"));
                    self.supervisors.borrow_mut().push(nested.handle());
                    plan.child(nested)
                }
                _ => {
                    let world = self.clone();
                    let nested =
                        DynamicSupervisor::new(move |_| world.worker()).into_child(format!("dynamic {number}"));
                    self.dynamic.borrow_mut().push(nested.handle());
                    plan.child(nested)
                }
            };
        }
        plan
    }

    fn victim(&self) -> Option<AnyPid> {
        match self.below(3) {
            0 => self.pick(&self.workers.borrow())?.pid().map(AnyPid::from),
            1 => self.pick(&self.supervisors.borrow())?.pid(),
            _ => self.pick(&self.dynamic.borrow())?.pid(),
        }
    }

    /// Asks, starts and kills at random, and then ends the tree. Every ask must come to an end.
    async fn play(self: Rc<Self>) {
        let Ok(root) = self.tree(0).child(self.worker()).start().await else { return };
        let mut asks = Vec::new();
        for _ in 0..60 {
            match self.below(8) {
                0 => self.victim().iter().for_each(AnyPid::kill),
                1 => drop(self.pick(&self.dynamic.borrow()).map(|supervisor| supervisor.start_child(0))),
                2 | 3 => self.dawdle().await,
                _ => asks.extend(self.pick(&self.workers.borrow()).map(|worker| worker.ask(|reply| reply))),
            }
        }
        let pid = root.pid().unwrap();
        if self.below(2) == 0 {
            pid.kill()
        } else {
            drop(root.shutdown())
        }
        pid.exited().await;
        assert_eq!((self.live.borrow().len(), self.registry.entries().len()), (0, 0));
        for ask in asks {
            assert!(matches!(ask.await, Ok(()) | Err(AskError::Dead(_) | AskError::NoReply)));
        }
    }
}

#[test]
fn nothing_is_leaked_no_start_overlaps_an_end_and_no_deadlock_is_reported() {
    let (mut answers, mut restarts) = (0, 0);
    for seed in 0..600 {
        let mut rig = Rig::with(|builder, _| builder.reductions_per_turn([1, 3, 2000][seed as usize % 3]));
        let world = Rc::new(World { random: RefCell::new(Some(fastrand::Rng::with_seed(seed))), ..World::default() });
        let outcome = rig.outcome(world.clone().play());
        assert!(outcome.is_ok() && world.wrongs.borrow().is_empty(), "seed {seed}: {outcome:?} {:?}", world.wrongs);
        assert_eq!((rig.settle(), Rc::strong_count(&world)), (Status::Done, 1), "seed {seed}");
        answers += world.answers.get();
        restarts += world.starts.get().saturating_sub(world.workers.borrow().len());
    }
    assert!(answers > 2000 && restarts > 1000, "{answers} answers, {restarts} restarts");
}
