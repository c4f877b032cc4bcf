//! Actors that run small programs, sent to their node as data: `cargo run --features node --example script`.
//!
//! Each operation costs a reduction, so an endless program holds up nobody, and can be killed from another node.

use std::error::Error;

use fiberize::actor::{Event, Exit, Mailbox, Pid};
use fiberize::checkpoint;
use fiberize::node::{Network, Node};
use serde::{Deserialize, Serialize};

/// The machine has one register.
#[derive(Serialize, Deserialize)]
enum Operation {
    Print(String),
    Send(Pid<u64>),
    Receive,
    Increment,
    /// Goes back to the operation of this number, while the register is below the limit, if there is one.
    Loop {
        to: usize,
        below: Option<u64>,
    },
    Exit,
}

async fn interpret(mut mailbox: Mailbox<u64>, program: Vec<Operation>) -> Result<(), Exit> {
    let (mut register, mut next) = (0_u64, 0);
    loop {
        let operation = program.get(next).ok_or_else(|| Exit::Error(format!("there is no operation {next}")))?;
        next += 1;
        match operation {
            Operation::Print(label) => println!("{label} {register}"),
            Operation::Send(pid) => pid.send_wait(register).await?,
            Operation::Receive => {
                if let Event::Message(number) = mailbox.recv().await {
                    register = number;
                }
            }
            Operation::Increment => register = register.wrapping_add(1),
            Operation::Loop { to, below } if below.is_none_or(|limit| register < limit) => next = *to,
            Operation::Loop { .. } => {}
            Operation::Exit => return Ok(()),
        }
        // Those two have paid for themselves.
        if !matches!(operation, Operation::Send(_) | Operation::Receive) {
            checkpoint().await;
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    use Operation::{Exit, Increment, Loop, Print, Receive, Send};

    fiberize::block_on(async {
        let network = Network::new();
        Node::builder("machine").start(network.transport()).await?.offer("script", interpret);
        let machine = Node::builder("console").start(network.transport()).await?.connect("machine").await?;

        let endless = machine.spawn::<u64>("script", vec![Increment, Loop { to: 0, below: None }]).await?;
        let printer = vec![Receive, Print("the printer got".into()), Loop { to: 0, below: Some(3) }, Exit];
        let printer = machine.spawn::<u64>("script", printer).await?;
        let counter = vec![Increment, Send(printer.clone()), Loop { to: 0, below: Some(3) }, Exit];
        let counter = machine.spawn::<u64>("script", counter).await?;

        println!("the counter: {}, the printer: {}", counter.exited().await, printer.exited().await);
        endless.kill();
        println!("the endless one: {}", endless.exited().await);
        Ok(())
    })
}
