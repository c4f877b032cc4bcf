//! Random programs of asks, chains and gets, against a model of who waits for whom.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use fiberize::actor::{AskError, Context, Pid, SharedPromise};
use fiberize::yield_now;

use crate::stage::{Job, Runner, request, runner};
use crate::support::{Rig, test};

const ACTORS: usize = 3;
const MOST_PROMISES: usize = 40;

/// A promise, as the model sees it.
struct Node {
    promise: SharedPromise<()>,
    producer: usize,
    prior: Option<usize>,
    runs: u32,
    is_settled: bool,
}

struct World {
    random: RefCell<fastrand::Rng>,
    actors: Vec<Pid<Job>>,
    nodes: RefCell<Vec<Node>>,
    /// For each actor, the promises that it is waiting for, outermost first.
    waits: RefCell<[Vec<usize>; ACTORS]>,
    deadlocks: Cell<usize>,
}

thread_local! {
    /// A request that owned the world might hold a `Reply` too, and then no cycle could be proven.
    static WORLD: RefCell<Weak<World>> = const { RefCell::new(Weak::new()) };
}

impl World {
    fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().usize(..bound)
    }

    fn add(&self, producer: usize, prior: Option<usize>, make: impl FnOnce(usize) -> fiberize::actor::Promise<()>) {
        let number = self.nodes.borrow().len();
        if number < MOST_PROMISES {
            let promise = make(number).shared();
            self.nodes.borrow_mut().push(Node { promise, producer, prior, runs: 0, is_settled: false });
        }
    }

    fn ask(self: &Rc<Self>) {
        let asked = self.below(ACTORS);
        self.add(asked, None, |number| {
            self.actors[asked].ask(request(async move |state, cx| {
                WORLD.with_borrow(Weak::upgrade).unwrap().act(number, state, cx).await
            }))
        });
    }

    /// Whether `node` needs `actor` to get on, through priors and through its producers' innermost waits.
    fn needs(&self, node: usize, actor: usize, seen: &mut Vec<usize>) -> bool {
        let Node { producer, prior, is_settled, .. } = self.nodes.borrow()[node];
        if is_settled || seen.contains(&node) {
            return false;
        }
        seen.push(node);
        let awaited = self.waits.borrow()[producer].last().copied();
        producer == actor || prior.into_iter().chain(awaited).any(|next| self.needs(next, actor, seen))
    }

    /// The handler or step that settles `node`.
    async fn act(self: Rc<Self>, node: usize, state: &mut Runner, cx: &mut Context<Runner>) {
        let Node { producer: me, prior, .. } = self.nodes.borrow()[node];
        assert!(cx.pid() == self.actors[me] && prior.is_none_or(|prior| self.nodes.borrow()[prior].is_settled));
        self.nodes.borrow_mut()[node].runs += 1;
        for _ in 0..self.below(5) {
            let count = self.nodes.borrow().len();
            let other = count - 1 - self.below(count.min(6));
            let (promise, world) = (self.nodes.borrow()[other].promise.promise(), self.clone());
            match self.below(7) {
                0 | 1 => self.ask(),
                2 | 3 => self.add(me, Some(other), |step| {
                    cx.then(promise, async move |state, cx, ()| world.act(step, state, cx).await)
                }),
                4 => yield_now().await,
                way => {
                    self.waits.borrow_mut()[me].push(other);
                    let outcome = if way == 5 { promise.await } else { cx.get(state, promise).await };
                    self.check(outcome, other, me);
                    self.waits.borrow_mut()[me].pop();
                }
            }
        }
        self.nodes.borrow_mut()[node].is_settled = true;
    }

    fn check(&self, outcome: Result<(), AskError>, awaited: usize, waiter: usize) {
        match outcome {
            Ok(()) => assert!(self.nodes.borrow()[awaited].is_settled),
            Err(AskError::Deadlock(cycle)) => {
                assert!(
                    cycle[0] == self.actors[waiter] && self.needs(awaited, waiter, &mut Vec::new()),
                    "no real cycle"
                );
                self.deadlocks.update(|count| count + 1);
            }
            Err(other) => panic!("{other}"),
        }
    }
}

#[test]
fn every_run_ends_each_step_runs_once_and_only_real_cycles_are_deadlocks() {
    let (mut deadlocks, mut promises) = (0, 0);
    for seed in 0..1500 {
        let slice = [1, 3, 2000][seed as usize % 3];
        let mut rig = Rig::with(|builder, _| builder.reductions_per_turn(slice).stack_limit(1 << 20));
        let (random, actors) =
            (fastrand::Rng::with_seed(seed).into(), (0..ACTORS).map(|_| rig.finish(runner())).collect());
        let (nodes, waits, count) = Default::default();
        let world = Rc::new(World { random, actors, nodes, waits, deadlocks: count });
        WORLD.set(Rc::downgrade(&world));
        for _ in 0..3 {
            world.ask();
        }
        rig.settle();
        assert_eq!(rig.failures.take(), "", "seed {seed}");
        let is_done = |node: &Node| node.runs == 1 && node.promise.promise().try_take() == Some(Ok(()));
        assert!(world.nodes.borrow().iter().all(is_done), "seed {seed}");
        (deadlocks, promises) = (deadlocks + world.deadlocks.get(), promises + world.nodes.borrow().len());
    }
    assert!(deadlocks > 1000 && promises > 20_000, "{deadlocks} deadlocks among {promises} promises");
}
