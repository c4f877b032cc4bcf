//! How long each search takes to find ten classic bugs: `cargo run --release --example classic_bugs`.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fiberize::actor::{self, Event, Mailbox, Pid, Registry, Reply};
use fiberize::cores::Cores;
use fiberize::sim::Sim;
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{Fiber, checkpoint, current, park, spawn, yield_now};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn ensure(holds: bool, complaint: &str) -> Outcome {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

enum Order {
    Add(i32),
    AddSlowly(i32, Reply<()>),
    Total(Reply<i32>),
}

async fn counter(mut mailbox: Mailbox<Order>) {
    let mut total = 0;
    while let Event::Message(order) = mailbox.recv().await {
        match order {
            Order::Add(amount) => total += amount,
            Order::AddSlowly(amount, reply) => {
                yield_now().await;
                total += amount;
                reply.send(());
            }
            Order::Total(reply) => reply.send(total),
        }
    }
}

async fn lost_update() -> Outcome {
    let increment = async |count: Rc<Cell<u32>>| {
        let before = count.get();
        checkpoint().await;
        count.set(before + 1);
    };
    let count = Rc::new(Cell::new(0));
    let other = spawn(increment(count.clone())).await;
    increment(count.clone()).await;
    other.await?;
    ensure(count.get() == 2, "an update was lost")
}

async fn lost_wake_up() -> Outcome {
    let shared = Rc::new((Cell::new(false), Cell::new(None::<Fiber>)));
    let theirs = shared.clone();
    let signal = async move {
        let (is_ready, sleeper) = &*theirs;
        is_ready.set(true);
        if let Some(sleeper) = sleeper.take() {
            sleeper.unpark();
        }
    };
    spawn(signal).await.detach();
    let (is_ready, sleeper) = &*shared;
    if !is_ready.get() {
        checkpoint().await;
        sleeper.set(Some(current()));
        park().await;
    }
    Ok(())
}

async fn check_then_act() -> Outcome {
    let take_the_last_seat = async |seats: Pid<Order>| {
        if seats.ask(Order::Total).await == Ok(0) {
            _ = seats.send(Order::Add(1));
        }
    };
    let seats = actor::spawn(counter).await;
    let other = spawn(take_the_last_seat(seats.clone())).await;
    take_the_last_seat(seats.clone()).await;
    other.await?;
    ensure(seats.ask(Order::Total).await? == 1, "one seat was sold twice")
}

async fn lock_order() -> Outcome {
    let both = async |first: Semaphore, second: Semaphore| drop((first.acquire().await, second.acquire().await));
    let (fork, knife) = (Semaphore::new(1), Semaphore::new(1));
    let other = spawn(both(fork.clone(), knife.clone())).await;
    both(knife, fork).await;
    Ok(other.await?)
}

enum Call {
    Ping(Reply<()>),
    PingOther(Pid<Call>, Reply<bool>),
}

async fn ask_cycle() -> Outcome {
    let phone = async |mut mailbox: Mailbox<Call>| {
        while let Event::Message(call) = mailbox.recv().await {
            match call {
                Call::Ping(reply) => reply.send(()),
                Call::PingOther(other, reply) => reply.send(other.ask(Call::Ping).await.is_ok()),
            }
        }
    };
    let (one, other) = (actor::spawn(phone).await, actor::spawn(phone).await);
    let first = one.ask(|reply| Call::PingOther(other.clone(), reply));
    yield_now().await;
    let second = other.ask(|reply| Call::PingOther(one.clone(), reply));
    ensure(first.await? && second.await?, "each waited for the other")
}

async fn timeout_against_reply() -> Outcome {
    let bank = actor::spawn(counter).await;
    let deposit = || bank.ask(|reply| Order::AddSlowly(10, reply));
    if timeout(Duration::from_secs(1), deposit()).await.is_err() {
        deposit().await?;
    }
    ensure(bank.ask(Order::Total).await? == 10, "the deposit was made twice")
}

async fn sleep_for_a_join() -> Outcome {
    let worker = spawn(yield_now()).await;
    sleep(Duration::from_secs(1)).await;
    ensure(worker.is_finished(), "the worker had not finished")
}

async fn stale_message_after_a_restart() -> Outcome {
    let (names, first) = (Registry::new(), actor::spawn(counter).await);
    names.register("counter", &first)?;
    let client_names = names.clone();
    let borrow_and_return = async move {
        for amount in [1, -1] {
            let Ok(counter) = client_names.lookup("counter") else { return };
            _ = counter.send(Order::Add(amount));
            checkpoint().await;
        }
    };
    let client = spawn(borrow_and_return).await;
    first.kill();
    first.exited().await;
    let second = actor::spawn(counter).await;
    names.register("counter", &second)?;
    client.await?;
    ensure(second.ask(Order::Total).await? == 0, "the new counter got half of an old exchange")
}

async fn split_pair_across_cores() -> Outcome {
    let (cores, account) = (Cores::with_threads(1)?, actor::spawn(counter).await);
    let theirs = account.clone();
    let transfer = cores.spawner().spawn(async move || {
        _ = theirs.send(Order::Add(-10));
        _ = theirs.send(Order::Add(10));
    });
    checkpoint().await;
    let total = account.ask(Order::Total).await?;
    transfer.await?;
    ensure(total == 0, "half of a transfer was seen")
}

async fn inconsistent_reads() -> Outcome {
    let stage = Rc::new(Cell::new(0));
    let theirs = stage.clone();
    let advance = async move {
        for step in 1..=10 {
            theirs.set(step);
            checkpoint().await;
        }
    };
    let writer = spawn(advance).await;
    let before = stage.get();
    checkpoint().await;
    let after = stage.get();
    writer.await?;
    ensure((before, after) != (0, 7), "two reads straddled seven writes")
}

/// Prints a row of a Markdown table.
fn find(name: &str, bug: impl AsyncFn() -> Outcome + Copy + 'static) {
    print!("| {name} |");
    for sim in [Sim::exhaustive(2), Sim::seeds(0..1_000_000), Sim::pct(0..1_000_000, 3)] {
        let start = Instant::now();
        let failure = sim.try_check(bug).expect_err("the search has missed a bug");
        print!(" {}, {:.1} ms |", failure.runs, start.elapsed().as_secs_f64() * 1e3);
    }
    println!();
}

fn main() {
    println!("| Bug | `exhaustive(2)` | `seeds` | `pct`, depth 3 |\n|---|---|---|---|");
    find("lost update", lost_update);
    find("lost wake-up", lost_wake_up);
    find("check then act", check_then_act);
    find("lock order", lock_order);
    find("ask cycle", ask_cycle);
    find("timeout against reply", timeout_against_reply);
    find("sleep for a join", sleep_for_a_join);
    find("stale message after a restart", stale_message_after_a_restart);
    find("split pair across cores", split_pair_across_cores);
    find("inconsistent reads", inconsistent_reads);
}
