//! Seeded programs of fibers, an actor, timers and two cores, whose outcomes are compared between ways of running them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use fiberize::actor::{self, Event, Mailbox, Pid, Reply};
use fiberize::cores::Cores;
use fiberize::sim::{Report, Sharing, Sim};
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{Builder, Priority, block_on, checkpoint, spawner, yield_now};

/// About as long as a few steps take, so that real timers fire among them.
const SHORT: Duration = Duration::from_micros(30);
/// A debug build would take minutes over as many programs as an optimized one tries.
const SCALE: u64 = if cfg!(debug_assertions) { 1 } else { 6 };

#[derive(Debug, Clone, Copy)]
enum Action {
    Write,
    Read,
    ReadInTime,
    Kill,
    IsAlive,
    TakeThePermit,
    Checkpoint,
    Yield,
    Sleep,
}

#[derive(Debug, Clone)]
struct Worker {
    /// Absent for the root's executor.
    core: Option<usize>,
    priority: Priority,
    actions: Vec<Action>,
}

enum Journal {
    Write(char),
    Read(Reply<String>),
}

fn draw(seed: u64, has_cores: bool, most_actions: usize) -> Vec<Worker> {
    use Action::*;
    let mut random = Rng::with_seed(seed);
    let kinds = [Write, Write, Write, Read, ReadInTime, Kill, IsAlive, TakeThePermit, Checkpoint, Yield, Sleep];
    let worker = |_| Worker {
        core: random.choice([None, Some(0), Some(1)]).unwrap().filter(|_| has_cores),
        priority: if random.u32(..6) == 0 { Priority::High } else { Priority::Normal },
        actions: (0..random.usize(most_actions - 1..=most_actions)).map(|_| random.choice(kinds).unwrap()).collect(),
    };
    (0..2).map(worker).collect()
}

async fn keep_a_journal(mut mailbox: Mailbox<Journal>) {
    let mut text = String::new();
    while let Event::Message(message) = mailbox.recv().await {
        match message {
            Journal::Write(letter) => text.push(letter),
            Journal::Read(reply) => reply.send(text.clone()),
        }
    }
}

/// Gives all that it has seen.
async fn work(letter: char, actions: Vec<Action>, journal: Pid<Journal>, gate: Semaphore) -> Vec<String> {
    let mut seen = Vec::new();
    for action in actions {
        match action {
            Action::Write => seen.push(journal.send(Journal::Write(letter)).is_ok().to_string()),
            Action::Read => seen.push(format!("{:?}", journal.ask(Journal::Read).await.ok())),
            Action::ReadInTime => {
                seen.push(format!("{:?}", timeout(SHORT, journal.ask(Journal::Read)).await.ok().map(Result::ok)));
            }
            Action::Kill => journal.kill(),
            Action::IsAlive => seen.push(journal.is_alive().to_string()),
            Action::TakeThePermit => seen.push(gate.try_acquire().is_some().to_string()),
            Action::Checkpoint => checkpoint().await,
            Action::Yield => yield_now().await,
            Action::Sleep => sleep(SHORT).await,
        }
    }
    seen
}

async fn outcome(workers: &[Worker], cores: Option<&Cores>) -> String {
    let (journal, gate) = (actor::Builder::new().spawn_on(&spawner(), keep_a_journal), Semaphore::new(1));
    let (_stop, mut handles) = (journal.guard(), Vec::new());
    for (letter, worker) in ('a'..).zip(workers.iter().cloned()) {
        let (journal, gate) = (journal.clone(), gate.clone());
        let (options, body) =
            (Builder::new().priority(worker.priority), move || work(letter, worker.actions, journal, gate));
        handles.push(match worker.core.zip(cores) {
            Some((core, cores)) => {
                Box::pin(options.spawn_via(&cores.core(core).unwrap(), body)) as Pin<Box<dyn Future<Output = _>>>
            }
            None => Box::pin(options.spawn_on(&spawner(), body())),
        });
    }
    let mut seen = Vec::new();
    for handle in handles {
        seen.push(handle.await.unwrap());
    }
    format!("{seen:?} {:?}", journal.ask(Journal::Read).await.ok())
}

fn simulated_outcomes(sim: &Sim, workers: &[Worker]) -> (BTreeSet<String>, Report) {
    let outcomes = Rc::new(RefCell::new(BTreeSet::new()));
    let (seen, workers) = (outcomes.clone(), workers.to_vec());
    let report = sim.check(async move || {
        let cores = workers.iter().any(|worker| worker.core.is_some()).then(|| Cores::with_threads(2).unwrap());
        let outcome = outcome(&workers, cores.as_ref()).await;
        seen.borrow_mut().insert(outcome);
    });
    (outcomes.take(), report)
}

/// The real runs have real threads and the real clock. Whatever they happen to do must be found, so their timing decides nothing.
#[test]
fn every_outcome_of_real_runs_is_among_the_simulators() {
    let (cores, mut racy_programs) = (Cores::with_threads(2).unwrap(), 0);
    for seed in 0..50 * SCALE {
        let workers = draw(seed, true, 3);
        let mut unexplained: BTreeSet<_> = (0..50).map(|_| block_on(outcome(&workers, Some(&cores)))).collect();
        racy_programs += u32::from(unexplained.len() > 1);
        // A few random runs explain nearly everything, and are far cheaper than a whole search.
        let random = (0..300)
            .map(|batch| batch * 10..batch * 10 + 10)
            .flat_map(|seeds| [Sim::seeds(seeds.clone()), Sim::pct(seeds, 2)]);
        for sim in random.chain((1..=4).map(|bound| Sim::exhaustive(bound).sharing(Sharing::WithinCores))) {
            if !unexplained.is_empty() {
                unexplained = &unexplained - &simulated_outcomes(&sim, &workers).0;
            }
        }
        assert!(unexplained.is_empty(), "program {seed}, {workers:?}, really gave {unexplained:?}");
    }
    println!("{racy_programs} programs had several outcomes in real runs");
    assert!(racy_programs > 0);
}

#[test]
fn each_reduction_finds_the_outcomes_of_the_full_search_in_fewer_runs() {
    for has_cores in [false, true] {
        let levels = [Sharing::Anywhere, Sharing::BetweenSteps, Sharing::WithinCores, Sharing::WithinActors];
        let mut totals = [0; 4];
        for seed in 1..=2 * SCALE {
            let workers = draw(seed, has_cores, 2);
            let found = levels.map(|level| simulated_outcomes(&Sim::exhaustive(1).sharing(level), &workers));
            for (index, (outcomes, report)) in found.iter().enumerate() {
                assert_eq!(*outcomes, found[0].0, "program {seed}, {workers:?}, with {:?}", levels[index]);
                assert!(report.is_exhaustive, "{report}");
                totals[index] += report.runs;
            }
        }
        println!("runs with {levels:?}: {totals:?}");
        assert!(totals.is_sorted_by(|one, next| one >= next) && totals[3] < totals[0], "{totals:?}");
    }
}
