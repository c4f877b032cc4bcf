//! The service with its types moved, renamed, reordered and grown. With `ADDRESS serve` it is the store until it is killed, and with `ADDRESS use` a client.

use api::Command;
use fiberize::actor::{self, Event, Mailbox, Pid};
use fiberize::node::{Nats, Node};

mod api {
    use fiberize::actor::Reply;
    use serde::{Deserialize, Serialize};

    #[derive(Serialize, Deserialize)]
    pub enum Command {
        Get(Reply<Option<Record>>),
        Count(Reply<usize>),
        Put { cents: i64, owner: Option<String>, text: String },
        Delete,
    }

    #[derive(Debug, Clone, Serialize, Deserialize)]
    pub struct Record {
        pub cents: i64,
        pub owner: Option<String>,
        pub text: String,
    }
}

async fn store(mut mailbox: Mailbox<Command>) {
    let mut record = None;
    while let Event::Message(command) = mailbox.recv().await {
        match command {
            Command::Get(reply) => reply.send(record.clone()),
            Command::Count(reply) => reply.send(record.iter().count()),
            Command::Put { cents, owner, text } => record = Some(api::Record { cents, owner, text }),
            Command::Delete => record = None,
        }
    }
}

async fn client(store: Pid<Command>) {
    store.send(Command::Put { cents: 101, owner: Some("shop".into()), text: "new".into() }).unwrap();
    println!("{:?}", store.ask(Command::Count).await);
    println!("{:?}", store.ask(Command::Get).await);
    store.send(Command::Delete).unwrap();
    println!("{:?}", store.ask(Command::Get).await);
}

fn main() {
    let [_, address, role] = std::env::args().collect::<Vec<_>>().try_into().unwrap();
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let nats = Nats::new(tokio.block_on(async_nats::connect(address)).unwrap(), "upgrade");
    fiberize::block_on(async move {
        let node = Node::builder(&role).name_type::<Command>("store.request").start(nats).await.unwrap();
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
