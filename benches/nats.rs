//! Small one-way messages over NATS, against the bare client: `cargo bench --features nats --bench nats`.
//! It starts a `nats-server`, which must be on the path.

#[path = "../tests/nats/server.rs"]
mod server;

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_nats::{Client, ConnectOptions};
use fiberize::actor::{self, Event, Exit, Mailbox};
use fiberize::node::{Arrival, Nats, Node, Transfer, Transport};
use futures_lite::StreamExt;
use serde::{Deserialize, Serialize};

const MESSAGES: u64 = 1_000_000;
const ROUNDS: usize = 5;

#[derive(PartialEq, Serialize, Deserialize)]
enum Order {
    Cancel(u64),
    Buy { account: u64, quantity: u32, symbol: String },
}

/// The bare client sends postcard, which has no names and is about as quick as an encoding can be.
async fn bare<M: Transfer + PartialEq>(sender: Client, receiver: Client, make: fn(u64) -> M) -> Duration {
    let mut subscription = receiver.subscribe("bare").await.unwrap();
    // The server has the subscription once it has answered on the same connection.
    receiver.request("nobody", "".into()).await.unwrap_err();
    let (began, subject) = (Instant::now(), async_nats::Subject::from_static("bare"));
    // The client is kept, since dropping it drops what it has yet to write.
    let _client = sender.clone();
    tokio::spawn(async move {
        for number in 0..MESSAGES {
            let payload = postcard::to_stdvec(&make(number)).unwrap();
            sender.publish(subject.clone(), payload.into()).await.unwrap();
        }
    });
    for number in 0..MESSAGES {
        assert!(postcard::from_bytes(&subscription.next().await.unwrap().payload) == Ok(make(number)));
    }
    began.elapsed()
}

/// Counts the bytes that it sends.
struct Counted(Nats, Rc<Cell<usize>>);

impl Transport for Counted {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        self.0.listen(name).await
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        self.1.update(|bytes| bytes + packet.len());
        self.0.send(to, packet).await
    }

    async fn receive(&self) -> io::Result<Arrival> {
        self.0.receive().await
    }

    async fn flush(&self) -> io::Result<()> {
        self.0.flush().await
    }
}

/// Each node has a thread, as each end of the bare client has. It also gives how many bytes were sent.
fn actors<M: Transfer + PartialEq>(sender: Client, receiver: Client, make: fn(u64) -> M) -> (Duration, usize) {
    let receive = async move {
        let there = Node::builder("there").start(Nats::new(receiver, "bench")).await.unwrap();
        let counter = actor::Builder::new().spawn_on(&fiberize::spawner(), async move |mut mailbox: Mailbox<M>| {
            for number in 0..MESSAGES {
                assert!(matches!(mailbox.recv().await, Event::Message(heard) if heard == make(number)));
            }
        });
        there.register("counter", &counter).unwrap();
        assert_eq!(counter.exited().await, Exit::Normal);
        (Instant::now(), there.shutdown().await).0
    };
    let sending = std::thread::spawn(move || {
        fiberize::block_on(async move {
            let bytes = Rc::<Cell<usize>>::default();
            let here = Node::builder("here").start(Counted(Nats::new(sender, "bench"), bytes.clone())).await.unwrap();
            let counter = here.connect("there").await.unwrap().lookup::<M>("counter").await.unwrap();
            let began = Instant::now();
            for number in 0..MESSAGES {
                assert!(counter.send_wait(make(number)).await.is_ok());
            }
            here.shutdown().await;
            (began, bytes.get())
        })
    });
    let (ended, (began, bytes)) = (fiberize::block_on(receive), sending.join().unwrap());
    (ended - began, bytes)
}

/// Prints both rates, and gives ours as a multiple of the bare client's.
fn compare<M: Transfer + PartialEq>(name: &str, make: fn(u64) -> M) -> f64 {
    let (server, tokio) = (server::Server::start(), tokio::runtime::Runtime::new().unwrap());
    // With less room, the bare subscription would drop messages.
    let connect =
        || tokio.block_on(ConnectOptions::new().subscription_capacity(1 << 20).connect(server.address())).unwrap();
    let (mut theirs, mut ours) = (Duration::MAX, (Duration::MAX, 0));
    for _ in 0..ROUNDS {
        theirs = {
            let round = bare(connect(), connect(), make);
            let round = tokio.block_on(async { tokio::time::timeout(Duration::from_secs(30), round).await });
            theirs.min(round.expect("the bare client lost messages"))
        };
        ours = ours.min(actors(connect(), connect(), make));
    }
    let (bytes, without_names) = (ours.1 as f64 / MESSAGES as f64, postcard::to_stdvec(&make(MESSAGES)).unwrap().len());
    let [theirs, ours] = [theirs, ours.0].map(|took| MESSAGES as f64 / took.as_secs_f64());
    println!("{name}, messages a second: async-nats {theirs:.0}, actors {ours:.0}: {:.2}x", ours / theirs);
    println!("{name}, bytes: {bytes:.1} with its frame; the value alone is {without_names} in postcard");
    ours / theirs
}

fn main() {
    let order = |account| Order::Buy { account, quantity: 100, symbol: "ACME".into() };
    let ratios = [compare("a number", |number| number), compare("a variant of three fields", order)];
    assert!(ratios.iter().all(|&ratio| ratio >= 0.5));
}
