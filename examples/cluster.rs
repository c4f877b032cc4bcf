//! A supervisor on one node keeps a counter alive on another, which is killed and started again.
//!
//! `cargo run --features nats --example cluster` runs both in memory. With `-- nats://HOST:PORT` they are two processes.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Duration;

use fiberize::actor::{Child, Event, Mailbox, Reply, Strategy, Supervisor};
use fiberize::node::{Nats, Network, Node, NodeError, Transport};
use fiberize::time::sleep;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

async fn counter(mut mailbox: Mailbox<Reply<u64>>, mut count: u64) {
    loop {
        // Any other event stands for a message that this build could not read, which is no reason to stop.
        if let Event::Message(reply) = mailbox.recv().await {
            count += 1;
            reply.send(count);
        }
    }
}

async fn start_worker(transport: impl Transport) -> Result<Node, NodeError> {
    let node = Node::builder("worker").start(transport).await?;
    node.offer("counter", counter);
    Ok(node)
}

/// `start_worker` gives the means to kill that node.
async fn run_boss<K: FnOnce()>(transport: impl Transport, start_worker: impl AsyncFn() -> Outcome<K>) -> Outcome {
    let options = Node::builder("boss").heartbeat(Duration::from_millis(200), 10);
    let node = options.on_event(|event| println!("boss: {event}")).start(transport).await?;
    let boss = node.clone();
    let child = Child::remote("counter", async move || boss.connect("worker").await?.spawn("counter", 0_u64).await);
    let counter = child.address();
    let plan = Supervisor::new(Strategy::OneForOne).on_exit(|name, info| {
        if let Some(reason) = &info.exit {
            println!("supervisor: {name} has ended ({reason})");
        }
    });

    let kill_worker = start_worker().await?;
    let supervisor = plan.child(child).start().await?;
    for _ in 0..3 {
        println!("the counter says {}", counter.ask(|reply: Reply<u64>| reply).await?);
    }

    println!("killing the worker node, and starting another");
    kill_worker();
    let kill_worker = start_worker().await?;
    let count = loop {
        match counter.ask(|reply| reply).await {
            Ok(count) => break count,
            Err(error) if supervisor.pid().is_some_and(|pid| pid.is_alive()) => println!("{error}"),
            Err(error) => return Err(error.into()),
        }
        sleep(Duration::from_millis(250)).await;
    };
    println!("the counter says {count}, in its second life");

    supervisor.shutdown().await;
    node.shutdown().await;
    kill_worker();
    Ok(())
}

async fn in_memory() -> Outcome {
    let network = Network::new();
    let start = async || {
        let node = start_worker(network.transport()).await?;
        Ok(move || node.pid().kill())
    };
    run_boss(network.transport(), start).await
}

async fn as_a_process(address: &str) -> Outcome<impl FnOnce() + use<>> {
    let mut worker = Command::new(std::env::current_exe()?).args([address, "worker"]).stdin(Stdio::piped()).spawn()?;
    Ok(move || _ = (worker.kill(), worker.wait()))
}

fn main() -> Outcome {
    let Some(address) = std::env::args().nth(1) else { return fiberize::block_on(in_memory()) };
    let tokio = tokio::runtime::Runtime::new()?;
    let client = tokio.block_on(async_nats::connect(&address)).map_err(|error| format!("{address}: {error}"))?;
    let transport = Nats::new(client, "example");
    if std::env::args().nth(2).is_none() {
        return fiberize::block_on(run_boss(transport, async move || as_a_process(&address).await));
    }
    // Its input ends with the boss, however that ends.
    std::thread::spawn(|| std::process::exit(i32::from(std::io::stdin().lines().next().is_some())));
    fiberize::block_on(async { Err(start_worker(transport).await?.pid().exited().await.to_string().into()) })
}
