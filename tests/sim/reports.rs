//! What a failure says, and what is refused.

use std::cell::Cell;
use std::rc::Rc;

use fiberize::actor::{self, Event, Mailbox, Reply};
use fiberize::sim::{FailureKind, Sim};
use fiberize::sync::Semaphore;
use fiberize::time::sleep;
use fiberize::{Builder, checkpoint, spawn, spawner, yield_now};

use crate::support::{assert_mentions, ms, with};

#[test]
fn a_deadlock_names_who_has_the_permit_even_beside_a_repeating_timer() {
    let failure = Sim::exhaustive(0).step_limit(5000).try_check(async || {
        let ticks = async {
            loop {
                sleep(ms(1)).await;
            }
        };
        spawner().spawn(ticks).detach();
        let gate = Semaphore::new(1);
        let _held = gate.acquire().await;
        Builder::new().name("guest").spawn(with!(gate => drop(gate.acquire().await))).await.await.unwrap();
    });
    let failure = failure.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Deadlock);
    assert_mentions(&failure.message, &[r#"in acquire of permits taken by fiber 1 "root""#, file!()]);
}

#[test]
fn a_deadlock_names_who_owes_the_answer_and_only_the_users_lines() {
    let failure = Sim::exhaustive(0).try_check(async || {
        let hoard = async |mut mailbox: Mailbox<Reply<()>>| {
            let mut replies = Vec::new();
            while let Event::Message(reply) = mailbox.recv().await {
                replies.push(reply);
            }
        };
        actor::Builder::new().name("hoarder").spawn(hoard).await.ask(|reply| reply).await
    });
    let text = failure.unwrap_err().to_string();
    assert_mentions(&text, &[r#"owed by fiber 2 "hoarder""#, file!()]);
    assert!(!text.contains("src/"), "{text}");
}

#[test]
#[should_panic = "did not repeat itself"]
fn a_program_with_one_order_and_other_calls_each_time_is_refused() {
    let runs = Cell::new(0);
    Sim::exhaustive(2).check(async move || if runs.replace(1) == 0 { checkpoint().await } else { yield_now().await });
}

#[test]
#[should_panic = "did not repeat itself"]
fn a_failure_that_does_not_replay_is_refused() {
    let runs = Cell::new(0);
    _ = Sim::seeds(0..10).try_check(async move || if runs.replace(runs.get() + 1) == 5 { Err("once") } else { Ok(()) });
}

/// The bug has a depth of 2, among 3 fibers and some 45 steps, so the stated chance is 1 in 135.
#[test]
fn pct_finds_a_bug_at_least_as_often_as_it_says() {
    let (runs, hits) = (2000, Rc::new(Cell::new(0)));
    let seen = hits.clone();
    Sim::pct(0..runs, 2).check(async move || {
        let stage = Rc::new(Cell::new(0));
        let writer = spawn(with!(stage => for step in 1..=20 { stage.set(step); checkpoint().await })).await;
        let reader = spawn(with!(stage => for _ in 0..18 { checkpoint().await } stage.get())).await;
        seen.set(seen.get() + u64::from(reader.await.unwrap() == 19));
        writer.await.unwrap();
    });
    assert!(hits.get() * 135 >= runs, "{} of {runs}", hits.get());
}
