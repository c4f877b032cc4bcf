//! The service as it was. With `ADDRESS serve` it is the store until it is killed, and with `ADDRESS use` a client.

use fiberize::actor::{self, Event, Mailbox, Pid};
use fiberize::node::{Nats, Node};
use protocol::Request;

mod protocol {
    use fiberize::actor::Reply;
    use serde::{Deserialize, Serialize};

    #[derive(Serialize, Deserialize)]
    pub enum Request {
        Delete,
        Get(Reply<Option<Entry>>),
        Put { text: String, cents: u64 },
    }

    #[derive(Debug, Clone, Serialize, Deserialize)]
    pub struct Entry {
        pub text: String,
        pub cents: u64,
    }
}

async fn store(mut mailbox: Mailbox<Request>) {
    let mut entry = None;
    loop {
        match mailbox.recv().await {
            Event::Message(Request::Delete) => entry = None,
            Event::Message(Request::Get(reply)) => reply.send(entry.clone()),
            Event::Message(Request::Put { text, cents }) => entry = Some(protocol::Entry { text, cents }),
            other => assert!(matches!(other, Event::Refused(_))),
        }
    }
}

async fn client(store: Pid<Request>) {
    store.send(Request::Put { text: "old".into(), cents: 101 }).unwrap();
    println!("{:?}", store.ask(Request::Get).await);
    store.send(Request::Delete).unwrap();
    println!("{:?}", store.ask(Request::Get).await);
}

fn main() {
    let [_, address, role] = std::env::args().collect::<Vec<_>>().try_into().unwrap();
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let nats = Nats::new(tokio.block_on(async_nats::connect(address)).unwrap(), "upgrade");
    fiberize::block_on(async move {
        let node = Node::builder(&role).name_type::<Request>("store.request").start(nats).await.unwrap();
        if role == "serve" {
            node.register("store", &actor::spawn(store).await).unwrap();
            println!("serving");
            node.pid().exited().await;
        } else {
            client(node.connect("serve").await.unwrap().lookup("store").await.unwrap()).await;
            node.shutdown().await;
        }
    });
}
