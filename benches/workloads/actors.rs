use std::time::Duration;

use fiberize::actor::{self, Builder, Event, Exit, Mailbox, Pid, Reply};

use super::kernel::MILLION;
use super::{Workload, in_slices, timed};

pub const MEMBERS: u64 = 503;
pub const LEAVES: u64 = 10_000;
pub const TREES: u64 = 20;

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "ask", operations: MILLION, run: ask },
    Workload { name: "ask from an actor", operations: MILLION, run: ask_from_actors::<1> },
    Workload { name: "ask, 8 pairs", operations: MILLION, run: ask_from_actors::<8> },
    Workload { name: "send", operations: MILLION, run: send },
    Workload { name: "ring", operations: MILLION, run: ring },
    Workload { name: "skynet", operations: TREES * 11_111, run: skynet },
];

/// Counts its messages, and answers those that are requests.
pub async fn counter(mut mailbox: Mailbox<Option<Reply<u64>>>) {
    let mut total = 0;
    while let Event::Message(request) = mailbox.recv().await {
        total += 1;
        if let Some(reply) = request {
            reply.send(total);
        }
    }
}

fn ask() -> Duration {
    in_slices(timed(async {
        let pid = actor::spawn(counter).await;
        for total in 1..=MILLION {
            assert_eq!(pid.ask(Some).await, Ok(total));
        }
    }))
}

/// Those who ask are actors themselves, as is usual, so their waits could close a cycle.
fn ask_from_actors<const PAIRS: u64>() -> Duration {
    let asker = async |_: Mailbox<()>| {
        let pid = actor::spawn(counter).await;
        for total in 1..=MILLION / PAIRS {
            assert_eq!(pid.ask(Some).await, Ok(total));
        }
    };
    in_slices(timed(async move {
        let askers: Vec<_> = (0..PAIRS).map(|_| Builder::new().spawn_on(&fiberize::spawner(), asker)).collect();
        for asker in askers {
            assert_eq!(asker.exited().await, Exit::Normal);
        }
    }))
}

fn send() -> Duration {
    in_slices(timed(async {
        let pid = actor::spawn(counter).await;
        for _ in 0..MILLION {
            pid.send(None).unwrap();
        }
        assert_eq!(pid.ask(Some).await, Ok(MILLION + 1));
    }))
}

enum Pass {
    Neighbour(Pid<Pass>),
    Token(u64),
}

async fn member(mut mailbox: Mailbox<Pass>) {
    let Event::Message(Pass::Neighbour(next)) = mailbox.recv().await else { unreachable!() };
    while let Event::Message(Pass::Token(left @ 1..)) = mailbox.recv().await {
        next.send(Pass::Token(left - 1)).unwrap();
    }
}

fn ring() -> Duration {
    in_slices(timed(async {
        let members: Vec<_> = (0..MEMBERS).map(|_| Builder::new().spawn_on(&fiberize::spawner(), member)).collect();
        for (member, next) in members.iter().zip(members.iter().cycle().skip(1)) {
            member.send(Pass::Neighbour(next.clone())).unwrap();
        }
        members[0].send(Pass::Token(MILLION)).unwrap();
        assert_eq!(members[(MILLION % MEMBERS) as usize].exited().await, Exit::Normal);
    }))
}

/// A tree of actors, ten to a parent, which add up their leaves' numbers.
async fn subtree(mut mailbox: Mailbox<u64>, first: u64, leaves: u64) -> u64 {
    if leaves == 1 {
        return first;
    }
    for child in 0..10 {
        branch(mailbox.pid(), first + child * leaves / 10, leaves / 10);
    }
    let mut sum = 0;
    for _ in 0..10 {
        let Event::Message(part) = mailbox.recv().await else { unreachable!() };
        sum += part;
    }
    sum
}

fn branch(parent: Pid<u64>, first: u64, leaves: u64) {
    let body = async move |mailbox| parent.send(subtree(mailbox, first, leaves).await).unwrap();
    Builder::new().spawn_on(&fiberize::spawner(), body);
}

fn skynet() -> Duration {
    in_slices(timed(async {
        for _ in 0..TREES {
            let root = actor::spawn(async |mailbox| assert_eq!(subtree(mailbox, 0, LEAVES).await, 49_995_000)).await;
            assert_eq!(root.exited().await, Exit::Normal);
        }
    }))
}
