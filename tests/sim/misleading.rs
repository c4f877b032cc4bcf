//! Programs and settings that could lead to a false verdict.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fiberize::sim::Sim;
use fiberize::sync::Semaphore;
use fiberize::time::sleep;
use fiberize::{checkpoint, spawn, spawner};

use crate::support::{ms, test, with};

#[test]
#[should_panic = "no fiber was named \"wroker\""]
fn a_victim_that_never_appears_is_refused() {
    Sim::exhaustive(1).cancel_at_every_step("wroker").check(async || checkpoint().await);
}

#[test]
#[should_panic = "does not fit this program"]
fn a_stale_schedule_is_no_pass() {
    Sim::replay("999:7".parse().unwrap()).check(async || checkpoint().await);
}

#[test]
#[should_panic = "did not repeat itself"]
fn a_program_that_changes_between_runs_is_refused() {
    let runs = Cell::new(0);
    Sim::exhaustive(1).check(async move || {
        let others: Vec<_> = (0..=runs.replace(1)).map(|_| spawner().spawn(async {})).collect();
        checkpoint().await;
        drop(others);
    });
}

#[cfg(not(target_family = "wasm"))]
#[test]
fn simulated_cores_do_not_pretend_to_shut_down() {
    let shut_down = async || fiberize::cores::Cores::with_threads(2).unwrap().shutdown(ms(1));
    assert!(Sim::seeds(0..1).try_check(shut_down).unwrap_err().message.contains("would block the simulator"));
}

#[test]
fn only_the_steps_of_fibers_count_toward_the_limit() {
    let report = Sim::seeds(0..1).step_limit(250).check(async || {
        for _ in 0..100 {
            sleep(ms(100)).await;
        }
    });
    assert_eq!(report.runs, 1);
}

#[test]
fn a_search_does_not_starve_the_fiber_that_a_loop_waits_for() {
    let report = Sim::exhaustive(0).step_limit(2500).run_limit(50).check(async || {
        let flag = Rc::new(Cell::new(false));
        spawner().spawn(with!(flag => flag.set(true))).detach();
        while !flag.get() {
            spawn(async {}).await.await.unwrap();
        }
    });
    // The longest runs come first.
    assert_eq!(report.runs, 50);
}

#[test]
fn calls_are_listed_in_the_order_of_their_effects() {
    let failure = Sim::exhaustive(1).try_check(async || {
        let (gate, first) = (Semaphore::new(1), Rc::new(Cell::new(None)));
        let child = spawner()
            .spawn(with!(gate, first => let _held = gate.acquire().await; first.set(first.get().or(Some("child")))));
        drop(gate.acquire().await);
        first.set(first.get().or(Some("root")));
        child.await.unwrap();
        if first.get() == Some("root") { Ok(()) } else { Err("the child was first") }
    });
    let events = failure.unwrap_err().last_events;
    assert!(events[0].contains("acquire") && !events[0].contains("root"), "{events:?}");
}

#[test]
fn shrinking_into_another_fault_keeps_the_first_message() {
    let program = async || {
        let order = Rc::new(RefCell::new(String::new()));
        let write = |letter| with!(order => for _ in 0..4 { order.borrow_mut().push(letter); checkpoint().await });
        for writer in ['a', 'b'].map(|letter| spawner().spawn(write(letter))) {
            writer.await.unwrap();
        }
        Err(if order.borrow().contains("aba") { "rare" } else { "common" })
    };
    let failures = (0..20).map(|seed| Sim::seeds(seed..seed + 1).try_check(program).unwrap_err());
    let changed: Vec<_> = failures.filter(|failure| failure.before_shrinking.is_some()).collect();
    assert!(!changed.is_empty());
    assert!(changed.iter().all(|failure| failure.to_string().contains("common\nbefore shrinking: rare")));
}
