//! Steps on different cores overlap at each effect.

use std::sync::{Arc, Mutex};

use fiberize::actor::{self, Event, Mailbox, Pid, Reply};
use fiberize::cores::Cores;
use fiberize::sim::Sim;
use fiberize::sync::Semaphore;

use crate::support::assert_mentions;

enum Journal {
    Write(char),
    Read(Reply<String>),
}

async fn journal() -> Pid<Journal> {
    let body = async |mut mailbox: Mailbox<Journal>| {
        let mut text = String::new();
        while let Event::Message(message) = mailbox.recv().await {
            match message {
                Journal::Write(letter) => text.push(letter),
                Journal::Read(reply) => return reply.send(text),
            }
        }
    };
    actor::spawn(body).await
}

/// Has two fibers each write a pair of letters in one step, perhaps under a lock.
async fn write_pairs(places: [usize; 2], is_locked: bool) -> Result<(), String> {
    let (cores, journal, lock) = (Cores::with_threads(2).unwrap(), journal().await, Arc::new(Mutex::new(())));
    let writers = [(places[0], 'a'), (places[1], 'b')].map(|(core, letter)| {
        let (journal, lock) = (journal.clone(), lock.clone());
        cores.core(core).unwrap().spawn(async move || {
            let _held = is_locked.then(|| lock.lock().unwrap());
            journal.send(Journal::Write(letter)).unwrap();
            journal.send(Journal::Write(letter)).unwrap();
        })
    });
    for writer in writers {
        writer.await.unwrap();
    }
    let text = journal.ask(Journal::Read).await.unwrap();
    if text == "aabb" || text == "bbaa" { Ok(()) } else { Err(format!("a pair was split: {text}")) }
}

#[test]
fn a_send_from_another_core_can_come_between_two_of_one_step() {
    for sim in [Sim::exhaustive(1), Sim::seeds(0..500), Sim::pct(0..2000, 2)] {
        let failure = sim.try_check(async || write_pairs([0, 1], false).await).unwrap_err();
        assert_mentions(&failure.to_string(), &["a pair was split", "stops in the middle of its step"]);
        let replay = Sim::replay(failure.schedule.to_string().parse().unwrap());
        assert_eq!(replay.try_check(async || write_pairs([0, 1], false).await).unwrap_err().message, failure.message);
    }
}

#[test]
fn steps_on_one_core_do_not_overlap() {
    let report = Sim::exhaustive(1).check(async || write_pairs([1, 1], false).await);
    assert!(report.is_exhaustive);
    assert_mentions(&report.to_string(), &["Not covered: races within a step on memory that cores share"]);
}

#[test]
fn a_lock_that_is_held_across_effects_ends_the_overlaps_and_the_report_says_so() {
    let report = Sim::exhaustive(1).check(async || write_pairs([0, 1], true).await);
    assert!(!report.is_exhaustive);
    assert_mentions(&report.to_string(), &["Not covered", "blocked on a lock"]);
}

#[test]
fn an_actor_can_die_between_a_check_and_a_send_in_one_step() {
    let failure = Sim::exhaustive(1).try_check(async || {
        let (cores, journal) = (Cores::with_threads(1).unwrap(), journal().await);
        let victim = journal.clone();
        let killer = cores.spawner().spawn(async move || victim.kill());
        fiberize::checkpoint().await;
        let is_lost = journal.is_alive() && journal.send(Journal::Write('a')).is_err();
        killer.await.unwrap();
        if is_lost { Err("it was alive, and then it was not") } else { Ok(()) }
    });
    assert_eq!(failure.unwrap_err().message, "it was alive, and then it was not");
}

#[test]
fn what_a_step_has_spawned_can_run_within_that_step_though_nothing_joins_it() {
    for is_between_two_looks in [false, true] {
        let failure = Sim::exhaustive(1).try_check(async move || {
            let (cores, gate) = (Cores::with_threads(1).unwrap(), Semaphore::new(1));
            let theirs = gate.clone();
            fiberize::checkpoint().await;
            let _closer = cores.spawner().spawn(async move || theirs.close());
            let was_closed = is_between_two_looks && gate.is_closed();
            if !was_closed && gate.is_closed() { Err("it has closed") } else { Ok(()) }
        });
        assert_eq!(failure.unwrap_err().message, "it has closed");
    }
}

#[test]
fn mail_can_come_and_an_asker_can_leave_within_a_step() {
    type Look = fn(&mut Mailbox<Reply<()>>) -> bool;
    let looks: [Look; 2] = [
        |mailbox| mailbox.try_recv().is_none() && mailbox.try_recv().is_some(),
        |mailbox| matches!(mailbox.try_recv(), Some(Event::Message(reply)) if !reply.is_closed() && reply.is_closed()),
    ];
    for look in looks {
        let failure = Sim::exhaustive(2).try_check(async move || {
            let cores = Cores::with_threads(1).unwrap();
            let body = async move |mut mailbox| assert!(!look(&mut mailbox), "it has changed");
            let looker = actor::Builder::new().spawn_via(&cores.spawner(), body);
            let answer = looker.ask(|reply| reply);
            fiberize::yield_now().await;
            drop(answer);
            assert_eq!(looker.exited().await, actor::Exit::Normal);
        });
        assert_mentions(&failure.unwrap_err().message, &["it has changed"]);
    }
}
