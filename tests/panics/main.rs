//! Random programs, in which the *n*th call of user code panics, for every *n*. Nothing may be lost, hang or abort.
#![cfg(not(target_family = "wasm"))]

mod fuse;
mod program;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use fiberize::graph::{Graph, TaskStatus};
use fiberize::sync::Semaphore;
use fiberize::{Executor, JoinError, ManualClock, Status, actor};
use fuse::{Bomb, FaultyClock, Plan, Planned};
use program::{PERMITS, World, script, serve};

/// Makes a call as a host would that survives panics. Only a planned one may come out of it.
fn host_call<T>(call: impl FnOnce() -> T) -> Option<T> {
    let planned = |payload: Box<dyn std::any::Any + Send>| assert!(payload.is::<Planned>(), "the library panicked");
    catch_unwind(AssertUnwindSafe(call)).map_err(planned).ok()
}

thread_local!(static UNPLANNED: std::cell::RefCell<Vec<String>> = const { std::cell::RefCell::new(Vec::new()) });

/// Notes a failure whose panic was not a planned one. Those of the library have a message, and the planned have none.
fn note_failure(error: &JoinError) {
    if let JoinError::Panicked(panic) = error
        && !panic.message().contains("not a string")
    {
        UNPLANNED.with_borrow_mut(|messages| messages.push(panic.message().to_owned()));
    }
}

/// What runs the executor's slices.
#[derive(Clone, Copy, PartialEq)]
enum Host {
    Loop,
    BlockOn,
    Drive,
}

fn faulty_executor(clock: &ManualClock, host: Host, random: &mut Rng) -> Executor {
    let faulty_clock = || FaultyClock { time: clock.clone(), jumps: host != Host::Loop, _bomb: Bomb::new() };
    let [wake_bomb, failure_bomb, observer_bomb] = [(); 3].map(|()| Bomb::new());
    let builder = Executor::builder()
        .slice([1, 3, 2000][random.usize(..3)])
        .clock(faulty_clock())
        .on_wake(move || (&wake_bomb, fuse::call()).1)
        .on_failure(move |_, error| (&failure_bomb, note_failure(error), fuse::call()).2);
    let builder = if random.bool() { builder.timer_clock(faulty_clock()) } else { builder };
    if random.u8(..4) == 0 {
        return builder.observe(move |_| (&observer_bomb, fuse::call()).1).build();
    }
    observer_bomb.defuse();
    builder.build()
}

/// Runs slices, and lets time pass, until nothing more can happen.
fn play_out(executor: &mut Executor, clock: &ManualClock, budget: Duration) -> Option<Status> {
    for _ in 0..100_000 {
        match host_call(|| executor.run_for(budget)) {
            Some(Status::Waiting { next_timer: Some(due) }) => {
                host_call(|| clock.advance(due.saturating_duration_since(clock.now())));
            }
            None | Some(Status::OutOfTime) => {}
            at_rest => return at_rest,
        }
    }
    None
}

/// Runs the program of `seed` under `plan`, and returns how many calls of user code it made.
fn run(seed: u64, plan: Plan) -> usize {
    let (mut random, clock) = (Rng::with_seed(seed), ManualClock::new());
    let host = [Host::Loop, Host::Loop, Host::BlockOn, Host::Drive][seed as usize % 4];
    let mut executor = faulty_executor(&clock, host, &mut random);
    let actors = [1, 1000].map(|room| actor::Builder::new().capacity(room).spawn_on(&executor.spawner(), serve));
    let world = World {
        semaphore: Semaphore::new(PERMITS),
        spawner: executor.send_spawner(),
        graph: Graph::new(executor.send_spawner()),
        actors: actors.into(),
        tasks: Default::default(),
    };
    let (semaphore, tasks) = (world.semaphore.clone(), world.tasks.clone());
    let mut roots: Vec<_> = (0..3).map(|_| executor.spawn(script(world.clone(), random.fork(), 0))).collect();
    let budget = [Duration::ZERO, Duration::from_millis(1)][random.usize(..2)];
    let context = format!("seed {seed}, {plan:?}");

    fuse::follow(plan);
    if matches!(plan, Plan::From(_)) || random.u8(..4) == 0 {
        // A clock that never works again lets no timer fire, so all that is left for the host is to drop everything.
        for _ in 0..random.u8(..60) {
            host_call(|| executor.run_for(budget));
            host_call(|| clock.advance(Duration::from_micros(50)));
        }
    } else {
        // Each returns after a millisecond by the manual clock, or at a panic. The loop does the rest.
        let a_while = async { fiberize::time::sleep(Duration::from_millis(1)).await };
        match host {
            Host::Loop => {}
            Host::BlockOn => _ = host_call(|| executor.block_on(a_while)),
            Host::Drive => {
                if let Some(stop) = host_call(|| executor.spawn(a_while)) {
                    host_call(|| futures_lite::future::block_on(executor.drive(budget, stop)));
                }
            }
        }
        assert!(play_out(&mut executor, &clock, budget).is_some(), "{context}: it never came to rest");
        assert!(roots.iter().all(|root| root.is_finished()), "{context}: stuck\n{}", executor.snapshot());
        for actor in &world.actors {
            host_call(|| actor.kill());
        }
        assert_eq!(play_out(&mut executor, &clock, budget), Some(Status::Done), "{context}\n{}", executor.snapshot());
        let is_over = |&(task, _): &_| {
            let status = world.graph.status(task);
            matches!(status, Ok(TaskStatus::Done | TaskStatus::Failed | TaskStatus::Skipped))
        };
        assert!(tasks.borrow().iter().all(is_over), "{context}: a task was lost");
    }
    assert!(host_call(|| drop(executor)).is_some(), "{context}: dropping the executor panicked");
    assert!(world.actors.iter().all(|actor| actor.info().exit.is_some()), "{context}: an actor was lost");
    for root in &mut roots {
        if let Err(error) = root.try_join().unwrap_or_else(|| panic!("{context}: a fiber was lost")) {
            note_failure(&error);
        }
    }
    // A graph prints the failures that nobody has asked for, past the test's capture. One program keeps that path.
    if seed > 0 {
        host_call(|| drop(futures_lite::future::block_on(futures_lite::future::poll_once(world.graph.finished()))));
    }
    host_call(|| drop((roots, world, tasks, clock)));

    assert_eq!(semaphore.available(), PERMITS, "{context}: a permit was lost");
    assert_eq!(fuse::alive(), 0, "{context}: a value or a waker was leaked");
    assert_eq!(UNPLANNED.take(), [""; 0], "{context}");
    fuse::follow(Plan::None)
}

/// `FIBERIZE_PANIC_SEEDS` raises it, for a longer search.
fn seeds() -> u64 {
    std::env::var("FIBERIZE_PANIC_SEEDS").map_or(16, |count| count.parse().unwrap())
}

#[test]
fn any_one_call_may_panic() {
    let mut runs = 0;
    for seed in 0..seeds() {
        for call in 0..run(seed, Plan::None) {
            run(seed, Plan::Only(call));
            runs += 1;
        }
    }
    assert!(runs > 5000, "{runs}");
}

#[test]
fn every_call_from_any_one_on_may_panic() {
    for seed in 0..seeds() {
        for call in 0..run(seed, Plan::From(usize::MAX)) {
            run(seed, Plan::From(call));
        }
    }
}
