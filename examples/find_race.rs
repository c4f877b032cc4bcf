//! The simulator finds a race that round robin never hits, and replays it: `cargo run --example find_race`.

use fiberize::actor::{self, Builder, Event, Mailbox, Pid, Reply};
use fiberize::sim::Sim;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

enum Order {
    Balance(Reply<i64>),
    Withdraw(i64),
    WithdrawIfCovered(i64),
}

async fn account(mut mailbox: Mailbox<Order>) {
    let mut balance = 100;
    while let Event::Message(order) = mailbox.recv().await {
        match order {
            Order::Balance(reply) => reply.send(balance),
            Order::Withdraw(amount) => balance -= amount,
            Order::WithdrawIfCovered(amount) => balance -= if amount <= balance { amount } else { 0 },
        }
    }
}

/// Between the check and the act, another customer can do both.
async fn check_then_act(account: Pid<Order>) -> Outcome {
    if account.ask(Order::Balance).await? >= 80 {
        account.send(Order::Withdraw(80))?;
    }
    Ok(())
}

async fn in_one_message(account: Pid<Order>) -> Outcome {
    Ok(account.send(Order::WithdrawIfCovered(80))?)
}

async fn two_customers(withdraw: impl AsyncFn(Pid<Order>) -> Outcome + Copy + 'static) -> Outcome {
    let account = Builder::new().name("account").spawn(account).await;
    let doorman = actor::spawn(self::account).await;
    let first = fiberize::Builder::new().name("first").spawn({
        let account = account.clone();
        async move { withdraw(account).await }
    });
    let first = first.await;
    // The second customer has errands first, which is what hides the race.
    doorman.ask(Order::Balance).await?;
    doorman.ask(Order::Balance).await?;
    withdraw(account.clone()).await?;
    first.await??;
    match account.ask(Order::Balance).await? {
        20 => Ok(()),
        other => Err(format!("the balance is {other}").into()),
    }
}

fn main() -> Outcome {
    (0..1000).try_for_each(|_| fiberize::block_on(two_customers(check_then_act)))?;
    println!("On the plain executor, the bank passes 1000 times.\n");

    let failure = Sim::seeds(0..100).try_check(|| two_customers(check_then_act)).err().ok_or("no race was found")?;
    println!("In the simulator, {failure}\n");

    let again = Sim::replay(failure.schedule).try_check(|| two_customers(check_then_act)).err().ok_or("no replay")?;
    println!("Replayed: {}.\n", again.message);

    println!("Mended: {}.", Sim::exhaustive(3).check(|| two_customers(in_one_message)));
    Ok(())
}
