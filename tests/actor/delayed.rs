//! Delayed messages arrive in the order of their deadlines, and at their receiver's priority.

use std::time::Duration;

use fiberize::actor::{Builder, Event, Mailbox, Pid};
use fiberize::{Priority, Status};

use crate::support::{Log, Rig, Tally, at, hold, ms, test, us, with};

fn collector(rig: &Rig, options: Builder, log: &Log) -> Pid<String> {
    let (log, clock) = (log.clone(), rig.clock.clone());
    options.spawn_on(&rig.spawner(), async move |mut mailbox| {
        while let Event::Message(text) = mailbox.recv().await {
            clock.advance(us(3));
            log.push(text);
        }
    })
}

#[test]
fn overdue_messages_arrive_by_deadline_and_then_by_call_wherever_turns_end() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut rig, log) = (Rig::with(|builder, _| builder.reductions_per_turn(random.u32(1..6))), Log::default());
        let options = if random.bool() { Builder::new() } else { Builder::new().capacity(2) };
        let pid = collector(&rig, options, &log);
        let mut plan: Vec<_> = (0..300).map(|number| (random.u64(1..20), number, random.u8(..10) > 0)).collect();
        let (clock, stalls_at_once) = (rig.clock.clone(), random.bool());
        let sender = with!(plan =>
            for (delay, number, is_kept) in plan {
                let delayed = pid.send_after(format!("{delay}.{number}"), ms(delay));
                if !is_kept {
                    delayed.cancel();
                }
            }
            clock.advance(if stalls_at_once { ms(50) } else { Duration::ZERO });
        );
        at(Priority::Low).spawn_on(&rig.spawner(), sender).detach();
        for _ in 0..2 {
            while rig.run_for(us(random.u64(0..8))) == Status::OutOfTime {}
            rig.clock.advance(ms(50));
        }
        plan.retain(|&(_, _, is_kept)| is_kept);
        plan.sort();
        let expected: Vec<_> = plan.iter().map(|(delay, number, _)| format!("{delay}.{number}")).collect();
        assert_eq!(log.take(), expected.join(", "), "seed {seed}");
    }
}

#[test]
fn a_high_actors_message_waits_neither_for_other_messages_nor_for_busy_fibers() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let sink = Builder::new().priority(Priority::Low).spawn_on(&rig.spawner(), hold::<Mailbox<()>>);
    let urgent = collector(&rig, Builder::new().priority(Priority::High), &log);
    let sender = async move {
        for _ in 0..10_000 {
            _ = sink.send_after((), ms(10));
        }
        urgent.send_after("tick".into(), ms(11));
    };
    at(Priority::Low).spawn_on(&rig.spawner(), sender).detach();
    rig.settle();
    for _ in 0..200 {
        rig.spawn(rig.busy(us(100), &Tally::default())).detach();
    }
    rig.clock.advance(ms(16));
    assert!(rig.steps_until(|| log.take() == "tick") <= 5);
}

#[test]
fn an_overdue_message_beats_a_later_timeout_in_slices_of_one_step() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let outcome = log.clone();
    Builder::new().spawn_on(&rig.spawner(), async move |mut mailbox: Mailbox<()>| {
        mailbox.pid().send_after((), ms(10));
        outcome.push(mailbox.recv_timeout(ms(20)).await.is_ok());
    });
    rig.settle();
    rig.clock.advance(ms(30));
    while rig.step() == Status::OutOfTime {}
    assert_eq!(log.take(), "true");
}
