//! What `run.mjs` runs in Node and in Chromium.
#![cfg(target_family = "wasm")]

#[path = "../../node/conformance/mod.rs"]
mod conformance;

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;
use std::time::Duration;

use conformance::probe::{self, Probe};
use conformance::{Cluster, notes, probe_on};
use fiberize::actor::{AskError, Event, Exit, Mailbox, Reply};
use fiberize::host::web::{Policy, attach, to_promise};
use fiberize::node::workers::{self, Pool};
use fiberize::node::{Nats, Node, NodeError, Peer};
use fiberize::{Executor, Instant, checkpoint};
use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn log(line: &str);
}

#[wasm_bindgen]
pub fn work(port: JsValue) {
    workers::serve(port, |node| {
        probe::offer(node);
        node.offer("panics", async |mut mailbox: Mailbox<Reply<()>>, ()| -> () {
            let _request = mailbox.recv().await;
            panic!("as planned");
        });
        node.offer("hangs", async |mut mailbox: Mailbox<Reply<()>>, ()| {
            let _request = mailbox.recv().await;
            while black_box(true) {}
        });
        node.offer("burns", async |mut mailbox: Mailbox<Reply<u64>>, rounds: u64| {
            let mut state = 1_u64;
            for _ in 0..rounds {
                state = (0..1000).fold(state, |state, _| black_box(state).wrapping_mul(6_364_136_223_846_793_005) + 1);
                checkpoint().await;
            }
            if let Event::Message(reply) = mailbox.recv().await {
                reply.send(state);
            }
        });
    });
}

/// Runs `job` on an executor of its own, which is dropped afterwards with all its nodes and workers.
fn run(job: impl Future<Output = f64> + 'static) -> Promise {
    let executor = attach(Executor::new(), Policy::Fastest { budget: Duration::from_millis(4) });
    let spawner = executor.spawner();
    to_promise(spawner.spawn(async move {
        let _executor = executor;
        Ok(job.await)
    }))
}

#[derive(Clone)]
struct Workers(Pool);

impl Cluster for Workers {
    fn node(&self) -> &Node {
        self.0.node()
    }

    async fn peer(&self) -> Peer {
        self.0.next_peer().await.unwrap()
    }

    fn crash(&self, peer: &Peer) {
        self.0.terminate(peer);
    }
}

/// Gives how many cases passed.
#[wasm_bindgen]
pub fn on_workers(new_worker: Function, broken_worker: Function, cores: usize) -> Promise {
    run(async move {
        let options = || Node::builder("page").heartbeat(Duration::from_millis(100), 30);
        let pool = Pool::builder(new_worker.clone()).size(3).start(options()).await.unwrap();
        let count = conformance::run_all(Workers(pool.clone()), |case| log(&format!("test {case} ... ok"))).await;
        pool.node().shutdown().await;
        assert_eq!(pool.next_peer().await.unwrap_err(), NodeError::NoConnection);

        let pool = Pool::builder(new_worker.clone()).size(1).start(options()).await.unwrap();
        for fault in ["panics", "hangs"] {
            let (before, faulty) = (pool.next_peer().await.unwrap(), pool.spawn::<Reply<()>>(fault, ()).await.unwrap());
            assert_eq!(faulty.ask(|reply| reply).await, Err(AskError::Dead(Exit::NoConnection)));
            assert_ne!(pool.next_peer().await.unwrap().name(), before.name());
            notes(&pool.spawn::<Probe>("probe", ()).await.unwrap()).await;
            log(&format!("test a worker that {fault} is replaced ... ok"));
        }

        let error = Pool::builder(broken_worker).size(1).start(options()).await.unwrap_err();
        assert!(error.to_string().contains("no module today"), "{error}");
        assert_eq!(Pool::builder(new_worker).start(options()).await.unwrap().size(), cores);
        count as f64
    })
}

/// Starts pools whose workers all throw at about the same time, so that some do after they have been terminated.
#[wasm_bindgen]
pub fn on_broken_workers(broken_worker: Function) -> Promise {
    run(async move {
        for _ in 0..10 {
            let error = Pool::builder(broken_worker.clone()).size(4).start(Node::builder("page")).await.unwrap_err();
            assert!(error.to_string().contains("no module today"), "{error}");
        }
        fiberize::time::sleep(Duration::from_millis(300)).await;
        0.0
    })
}

/// Far nodes are native processes, which `host` starts and kills by name.
#[derive(Clone)]
struct Natives {
    node: Node,
    host: Function,
    started: Rc<Cell<u32>>,
}

impl Cluster for Natives {
    fn node(&self) -> &Node {
        &self.node
    }

    async fn peer(&self) -> Peer {
        let name = format!("{}-{}", self.node.name(), self.started.replace(self.started.get() + 1));
        self.host.call2(&JsValue::NULL, &"start".into(), &name.as_str().into()).unwrap();
        self.node.connect(&name).await.unwrap()
    }

    fn crash(&self, peer: &Peer) {
        self.host.call2(&JsValue::NULL, &"kill".into(), &peer.name().into()).unwrap();
    }
}

/// Gives how many cases passed. `close` closes the connection.
#[wasm_bindgen]
pub fn on_nats(connection: JsValue, name: String, host: Function, close: Function) -> Promise {
    run(async move {
        let options = Node::builder(name).heartbeat(Duration::from_millis(100), 30);
        let brief = Node::builder("brief").start(Nats::new(connection.clone(), "test")).await.unwrap();
        assert_eq!(brief.shutdown().await, Exit::Shutdown);
        let node = options.start(Nats::new(connection, "test")).await.unwrap();
        let cluster = Natives { node, host, started: Rc::default() };
        let count = conformance::run_all(cluster.clone(), |case| log(&format!("test {case} ... ok"))).await;
        let probe = probe_on(&cluster.peer().await).await;
        close.call0(&JsValue::NULL).unwrap();
        assert_eq!((cluster.node.pid().exited().await, probe.exited().await), (Exit::NoConnection, Exit::NoConnection));
        count as f64
    })
}

/// Gives the seconds that so many workers take for eight equal jobs, at best of three.
#[wasm_bindgen]
pub fn time_jobs(new_worker: Function, workers: usize) -> Promise {
    run(async move {
        let pool = Pool::builder(new_worker).size(workers).start(Node::builder("page")).await.unwrap();
        let mut best = Duration::MAX;
        for _ in 0..3 {
            let (began, mut answers) = (Instant::now(), Vec::new());
            for _ in 0..8 {
                answers.push(pool.spawn::<Reply<u64>>("burns", 100_000_u64).await.unwrap().ask(|reply| reply));
            }
            for answer in answers {
                answer.await.unwrap();
            }
            best = best.min(began.elapsed());
        }
        best.as_secs_f64()
    })
}
