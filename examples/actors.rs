//! Spawning, sending, state, ending, links and monitors: `cargo run --example actors`.

use fiberize::actor::{self, Builder, Event, Exit, Link, Mailbox, Reply};

enum Order {
    Deposit(u32),
    Withdraw(u32),
    Balance(Reply<u32>),
    Close,
}

/// An actor's state is its local variables, and it ends by returning.
async fn account(mut mailbox: Mailbox<Order>) -> Result<(), Exit> {
    let mut balance = 0_u32;
    while let Event::Message(order) = mailbox.recv().await {
        match order {
            Order::Deposit(amount) => balance = balance.saturating_add(amount),
            Order::Withdraw(amount) => balance = balance.checked_sub(amount).ok_or(Exit::Error("overdrawn".into()))?,
            Order::Balance(reply) => reply.send(balance),
            Order::Close => break,
        }
    }
    Ok(())
}

async fn narrator(mut mailbox: Mailbox<()>) -> Result<(), Exit> {
    let me = mailbox.pid();

    let savings = actor::spawn(account).await;
    println!("Spawned {savings}. A send never waits, and an ask gives a promise.");
    savings.send(Order::Deposit(100))?;
    savings.send(Order::Withdraw(30))?;
    println!("  Its balance is {}.", savings.ask(Order::Balance).await?);
    savings.send(Order::Close)?;
    println!("  Closed, it ends with the reason `{}`.", savings.exited().await);
    println!("  Asked again: {}.", savings.ask(Order::Balance).await.unwrap_err());

    let current = Builder::new().monitored_by(&me).spawn(account).await;
    let card = Builder::new().monitored_by(&me).link(&current, Link::Failure).spawn(account).await;
    println!("{current} and {card} are linked, so they fail together. {me} monitors both, and is only told.");
    current.send(Order::Withdraw(1))?;
    for _ in 0..2 {
        let Event::Down(down) = mailbox.recv().await else { unreachable!("nothing else is sent") };
        println!("  {} is down: {}.", down.actor, down.reason);
    }

    mailbox.trap_exits(true);
    let doomed = Builder::new().link(&me, Link::Failure).spawn(account).await;
    println!("{me} traps exits, so it outlives its link to {doomed}.");
    doomed.kill();
    let Event::Exit(signal) = mailbox.recv().await else { unreachable!("nothing else is sent") };
    println!("  {} sent the signal `{}`.", signal.from, signal.reason);
    Ok(())
}

fn main() {
    assert_eq!(fiberize::block_on(async { actor::spawn(narrator).await.exited().await }), Exit::Normal);
}
