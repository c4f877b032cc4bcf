//! Random programs of syscalls, followed step by step by a model that knows the rules but not the schedule.
//!
//! The model checks that each step was allowed, that each outcome is right, and that whatever has not finished at the
//! end has a reason to wait. Each fiber and each call holds a guard, and all must be dropped exactly once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::resume_unwind;
use std::rc::Rc;

use fiberize::{Builder, Fiber, JoinError, JoinHandle, checkpoint, park, unpark, yield_now};

use crate::support::{Rig, Tally, is_full_size, under, with};

type Id = usize;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Op {
    Yield,
    Park,
    Unpark(Id),
    Spawn { child: Id, is_daemon: bool },
    Join(Id),
    Detach(Id),
    Hold(Id),
    Pause(Id),
    Resume(Id),
    Cancel(Id),
    Panic,
    Return,
}

/// One script for each fiber. Fiber 0 is the root, and a child's number is higher than its parent's.
fn generate(random: &mut fastrand::Rng) -> Vec<Vec<Op>> {
    let fibers = random.usize(1..12);
    let mut script = |_| {
        let length = random.usize(..10);
        let op = |_| match (random.u8(..40), random.usize(..fibers)) {
            (0..14, _) => Op::Yield,
            (14..18, _) => Op::Park,
            (18..29, other) => Op::Unpark(other),
            (29, other) => Op::Hold(other),
            (30..32, other) => Op::Pause(other),
            (32..37, other) => Op::Resume(other),
            (37..39, other) => Op::Cancel(other),
            _ => Op::Panic,
        };
        (0..length).map(op).collect()
    };
    let mut scripts: Vec<Vec<Op>> = (0..fibers).map(&mut script).collect();
    for child in 1..fibers {
        let script = &mut scripts[random.usize(..child)];
        let at = random.usize(..=script.len() / 2);
        script.insert(at, Op::Spawn { child, is_daemon: random.u8(..6) == 0 });
        let release = if random.bool() { Op::Join(child) } else { Op::Detach(child) };
        script.insert(random.usize(at + 1..=script.len()), release);
    }
    for script in scripts.iter_mut() {
        script.push(Op::Return);
    }
    scripts
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Outcome {
    Returned,
    Cancelled,
    Panicked,
}

#[derive(Default)]
struct State {
    /// Absent until it is spawned.
    real: Option<Fiber>,
    parent: Option<Id>,
    next_op: usize,
    is_daemon: bool,
    has_permit: bool,
    is_held: bool,
    is_paused: bool,
    is_cancelled: bool,
    has_failed: bool,
    has_returned: bool,
    is_detached: bool,
    was_joined: bool,
    outcome: Option<Outcome>,
}

struct Model {
    scripts: Vec<Vec<Op>>,
    fibers: Vec<State>,
    /// Panics that no join has yet seen.
    unseen_panics: usize,
    /// Kept for the end, since a panic here would only fail a fiber.
    violations: Vec<String>,
}

impl Model {
    fn require(&mut self, holds: bool, id: Id, complaint: &str) {
        if !holds {
            self.violations.push(format!("fiber {id} {complaint}"));
        }
    }

    fn lineage(&self, id: Id) -> impl Iterator<Item = &State> {
        std::iter::successors(Some(&self.fibers[id]), |fiber| Some(&self.fibers[fiber.parent?]))
    }

    fn children(&self, id: Id) -> impl Iterator<Item = &State> {
        self.fibers.iter().filter(move |fiber| fiber.parent == Some(id))
    }

    fn is_live(&self, id: Id) -> bool {
        self.fibers[id].real.is_some() && self.fibers[id].outcome.is_none()
    }

    fn is_cancelled(&self, id: Id) -> bool {
        let is_orphaned = |fiber: &State| fiber.is_daemon && self.fibers[fiber.parent.unwrap()].has_returned;
        self.lineage(id).any(|fiber| fiber.is_cancelled || fiber.has_failed || is_orphaned(fiber))
    }

    fn may_step(&self, id: Id) -> bool {
        let fiber = &self.fibers[id];
        let is_ready = match self.scripts[id].get(fiber.next_op) {
            Some(Op::Park) => fiber.has_permit,
            Some(&Op::Join(child)) => !self.is_live(child),
            op => op.is_some(),
        };
        is_ready && !fiber.is_held && !self.is_cancelled(id) && !self.lineage(id).any(|fiber| fiber.is_paused)
    }

    fn may_finish(&self, id: Id) -> bool {
        (self.fibers[id].has_returned || self.is_cancelled(id))
            && self.children(id).all(|child| child.outcome.is_some())
    }

    /// Catches up with the fibers that have finished since the last step.
    fn observe(&mut self) {
        let has_finished =
            |model: &Self, id| model.is_live(id) && model.fibers[id].real.as_ref().unwrap().is_finished();
        while let Some(id) = (0..self.fibers.len()).find(|&id| has_finished(self, id) && self.may_finish(id)) {
            let inherits = self.children(id).any(|child| child.has_failed && !child.was_joined);
            self.fibers[id].has_failed |= inherits;
            self.fibers[id].outcome = Some(match self.fibers[id].has_failed {
                true => Outcome::Panicked,
                false if self.is_cancelled(id) => Outcome::Cancelled,
                false => Outcome::Returned,
            });
            self.escalate(id);
        }
        for id in 0..self.fibers.len() {
            self.require(!has_finished(self, id), id, "finished too early");
        }
    }

    fn escalate(&mut self, id: Id) {
        if let State { is_detached: true, outcome: Some(Outcome::Panicked), parent: Some(parent), .. } = self.fibers[id]
        {
            self.fibers[parent].has_failed = true;
        }
    }

    fn step(&mut self, id: Id, op: Op) {
        self.observe();
        self.require(self.may_step(id), id, &format!("was not free to do {op:?}"));
        self.fibers[id].next_op += 1;
        match op {
            Op::Park => self.fibers[id].has_permit = false,
            Op::Spawn { child, is_daemon } => {
                self.fibers[child] = State { parent: Some(id), is_daemon, ..State::default() }
            }
            Op::Detach(child) => {
                self.fibers[child].is_detached = true;
                self.escalate(child);
            }
            Op::Panic => (self.fibers[id].has_failed, self.unseen_panics) = (true, self.unseen_panics + 1),
            Op::Return => self.fibers[id].has_returned = true,
            Op::Unpark(other) => (self.fibers[other].has_permit, self.fibers[other].is_held) = (true, false),
            Op::Hold(other) => self.fibers[other].is_held = true,
            Op::Pause(other) => self.fibers[other].is_paused = true,
            Op::Resume(other) => self.fibers[other].is_paused = false,
            Op::Cancel(other) => self.fibers[other].is_cancelled = true,
            Op::Yield | Op::Join(_) => {}
        }
    }

    fn joined(&mut self, id: Id, result: Result<(), JoinError>) -> Outcome {
        let outcome = match result {
            Ok(()) => Outcome::Returned,
            Err(JoinError::Cancelled) => Outcome::Cancelled,
            Err(_) => Outcome::Panicked,
        };
        self.require(self.fibers[id].outcome == Some(outcome), id, &format!("should not have joined as {outcome:?}"));
        self.fibers[id].was_joined = true;
        self.unseen_panics -= usize::from(outcome == Outcome::Panicked);
        outcome
    }
}

#[derive(Clone)]
struct World {
    model: Rc<RefCell<Model>>,
    random: Rc<RefCell<fastrand::Rng>>,
    guards: Tally,
    drops: Tally,
}

impl World {
    fn guard(&self) -> impl Sized + use<> {
        self.guards.add();
        self.drops.guard()
    }

    fn fiber(&self, id: Id) -> Option<Fiber> {
        self.model.borrow().fibers[id].real.clone()
    }

    fn body(&self, id: Id) -> std::pin::Pin<Box<dyn Future<Output = ()>>> {
        let (world, guard) = (self.clone(), self.guard());
        Box::pin(async move {
            let (_guard, mut handles) = (guard, HashMap::new());
            let script = world.model.borrow().scripts[id].clone();
            for op in script {
                checkpoint().await;
                world.perform(id, op, &mut handles).await;
            }
        })
    }

    /// Does `op`, and tells the model in the step in which it takes effect.
    async fn perform(&self, id: Id, op: Op, handles: &mut HashMap<Id, JoinHandle<()>>) {
        let (model, guard) = (&self.model, self.guard());
        let depth = self.random.borrow_mut().choice([0, 0, 0, 2, 300]).unwrap();
        let request = |other, request: fn(&Fiber)| {
            model.borrow_mut().step(id, op);
            self.fiber(other).iter().for_each(request);
        };
        match op {
            Op::Yield => {
                under(depth, with!(model => yield_now().await; model.borrow_mut().step(id, op); drop(guard))).await
            }
            Op::Park => under(depth, with!(model => park().await; model.borrow_mut().step(id, op); drop(guard))).await,
            Op::Join(child) => {
                let handle = handles.remove(&child).unwrap();
                let join = with!(model =>
                    let (result, _guard) = (handle.await, guard);
                    model.borrow_mut().step(id, op);
                    model.borrow_mut().joined(child, result);
                );
                under(depth, join).await;
            }
            Op::Spawn { child, is_daemon } => {
                let options = if is_daemon { Builder::new().daemon() } else { Builder::new() };
                let handle = options.spawn(self.body(child)).await;
                model.borrow_mut().step(id, op);
                model.borrow_mut().fibers[child].real = Some(handle.fiber());
                handles.insert(child, handle);
            }
            Op::Unpark(other) => match self.fiber(other) {
                Some(fiber) if depth == 0 => (unpark(&fiber).await, model.borrow_mut().step(id, op)).1,
                _ => request(other, Fiber::unpark),
            },
            Op::Detach(child) => (model.borrow_mut().step(id, op), handles.remove(&child).unwrap().detach()).1,
            Op::Hold(other) => request(other, Fiber::park),
            Op::Pause(other) => request(other, Fiber::pause),
            Op::Resume(other) => request(other, Fiber::resume),
            Op::Cancel(other) => request(other, Fiber::cancel),
            Op::Return => model.borrow_mut().step(id, op),
            Op::Panic => {
                model.borrow_mut().step(id, op);
                resume_unwind(Box::new("planned"));
            }
        }
    }
}

/// Returns how the root ended, if it did before the executor was dropped.
fn check(seed: u64) -> Option<Outcome> {
    let mut random = fastrand::Rng::with_seed(seed);
    let scripts = generate(&mut random);
    let fibers = scripts.iter().map(|_| State::default()).collect();
    let mut rig = Rig::with(|builder, _| builder.reductions_per_turn(random.choice([1, 2, 5, 2000]).unwrap()));
    let one_step_at_a_time = random.bool();
    let model = Rc::new(RefCell::new(Model { scripts, fibers, unseen_panics: 0, violations: Vec::new() }));
    let world = World {
        model: model.clone(),
        random: Rc::new(random.into()),
        guards: Tally::default(),
        drops: Tally::default(),
    };

    let mut root = rig.spawn(world.body(0));
    model.borrow_mut().fibers[0].real = Some(root.fiber());
    while one_step_at_a_time && rig.step() == fiberize::Status::OutOfTime {}
    rig.settle();

    let (model, failures) = (&mut *model.borrow_mut(), rig.failures.clone());
    model.observe();
    let live: Vec<_> = (0..model.fibers.len()).filter(|&id| model.is_live(id)).collect();
    for &id in live.iter() {
        model.require(!model.may_step(id) && !model.may_finish(id), id, "was left waiting");
    }
    assert_eq!(rig.fiber_count(), live.len(), "seed {seed}");

    drop(rig);
    model.fibers[0].is_cancelled = true;
    model.observe();
    let outcome = model.joined(0, root.try_join().unwrap());
    assert!(model.violations.is_empty(), "seed {seed}: {:?} in {:?}", model.violations, model.scripts);
    assert_eq!(failures.take().matches("planned").count(), model.unseen_panics, "seed {seed}");
    assert_eq!(world.drops.get(), world.guards.get(), "seed {seed}");
    live.is_empty().then_some(outcome)
}

#[test]
fn random_programs_keep_the_rules() {
    let mut endings = HashMap::new();
    let seeds = if is_full_size() { 3000 } else { 600 };
    for seed in 0..seeds {
        *endings.entry(check(seed)).or_insert(0) += 1;
    }
    assert!(endings.len() == 4 && endings.values().all(|&count| count > seeds / 30), "too narrow a test: {endings:?}");
}
