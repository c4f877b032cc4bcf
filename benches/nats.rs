//! Small one-way messages over NATS, against the bare client: `cargo bench --features nats --bench nats`.
//! It starts a `nats-server`, which must be on the path.

#[path = "../tests/nats/server.rs"]
mod server;

use std::time::{Duration, Instant};

use async_nats::{Client, ConnectOptions};
use fiberize::actor::{self, Event, Exit, Mailbox};
use fiberize::node::{Nats, Node};
use futures_lite::StreamExt;

const MESSAGES: u64 = 1_000_000;
const ROUNDS: usize = 5;

async fn bare(sender: Client, receiver: Client) -> Duration {
    let mut subscription = receiver.subscribe("bare").await.unwrap();
    // The server has the subscription once it has answered on the same connection.
    receiver.request("nobody", "".into()).await.unwrap_err();
    let (began, subject) = (Instant::now(), async_nats::Subject::from_static("bare"));
    // The client is kept, since dropping it drops what it has yet to write.
    let _client = sender.clone();
    tokio::spawn(async move {
        for number in 0..MESSAGES {
            sender.publish(subject.clone(), number.to_le_bytes().to_vec().into()).await.unwrap();
        }
    });
    for number in 0..MESSAGES {
        assert_eq!(subscription.next().await.unwrap().payload[..], number.to_le_bytes());
    }
    began.elapsed()
}

async fn actors(sender: Client, receiver: Client) -> Duration {
    let there = Node::builder("there").start(Nats::new(receiver, "bench")).await.unwrap();
    let here = Node::builder("here").start(Nats::new(sender, "bench")).await.unwrap();
    let counter = actor::spawn(async |mut mailbox: Mailbox<u64>| {
        for number in 0..MESSAGES {
            assert!(matches!(mailbox.recv().await, Event::Message(heard) if heard == number));
        }
    });
    let counter = counter.await;
    there.register("counter", &counter).unwrap();
    let far_counter = here.connect("there").await.unwrap().lookup::<u64>("counter").await.unwrap();
    let began = Instant::now();
    for number in 0..MESSAGES {
        far_counter.send_wait(number).await.unwrap();
    }
    assert_eq!(counter.exited().await, Exit::Normal);
    began.elapsed()
}

fn main() {
    let (server, tokio) = (server::Server::start(), tokio::runtime::Runtime::new().unwrap());
    // With less room, the bare subscription would drop messages.
    let connect =
        || tokio.block_on(ConnectOptions::new().subscription_capacity(1 << 20).connect(server.address())).unwrap();
    let (mut theirs, mut ours) = (Duration::MAX, Duration::MAX);
    for _ in 0..ROUNDS {
        theirs = {
            let round = bare(connect(), connect());
            let round = tokio.block_on(async { tokio::time::timeout(Duration::from_secs(30), round).await });
            theirs.min(round.expect("the bare client lost messages"))
        };
        ours = ours.min(fiberize::block_on(actors(connect(), connect())));
    }
    let [theirs, ours] = [theirs, ours].map(|took| MESSAGES as f64 / took.as_secs_f64());
    println!("messages a second: async-nats {theirs:.0}, actors {ours:.0}: {:.2}x", ours / theirs);
    assert!(ours >= theirs / 2.0);
}
