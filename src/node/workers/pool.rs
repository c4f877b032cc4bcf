use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

use js_sys::{Function, Reflect};
use wasm_bindgen::prelude::*;

use super::router::Router;
use crate::actor::{self, Event, Guard, Link, Mailbox, Pid, Reply};
use crate::node::{Node, NodeBuilder, NodeError, NodeEvent, Peer, Transfer};

/// How long a worker may take to load its module.
const LONGEST_START: Duration = Duration::from_secs(60);

type Wanted = Reply<Result<Peer, NodeError>>;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = process, js_name = getBuiltinModule)]
    fn builtin_module(name: &str) -> Result<Os, JsValue>;
    type Os;
    #[wasm_bindgen(method, js_name = availableParallelism)]
    fn available_parallelism(this: &Os) -> usize;
}

/// Workers that are each a node, and the page's node that reaches them. Clones are the same pool.
///
/// A worker that panics, is terminated or falls silent is a lost node. A fresh one takes its place when that is next
/// needed. The workers end with the page's [node](Self::node).
#[derive(Clone)]
pub struct Pool(Rc<Places>);

struct Places {
    node: Node,
    router: Router,
    places: Vec<Pid<Wanted>>,
    next: Cell<usize>,
}

/// Options for a [`Pool`].
#[derive(Debug)]
#[must_use = "a builder starts nothing until `start` is awaited"]
pub struct PoolBuilder {
    new_worker: Function,
    size: usize,
}

impl Pool {
    /// `new_worker` returns a new `Worker` whose script calls [`serve`](super::serve).
    pub fn builder(new_worker: Function) -> PoolBuilder {
        PoolBuilder { new_worker, size: hardware_concurrency().unwrap_or(1) }
    }

    /// The page's node.
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// How many workers it has room for.
    pub fn size(&self) -> usize {
        self.0.places.len()
    }

    /// Each worker in turn.
    ///
    /// # Errors
    /// If a fresh one was needed and failed to start, or the page's node has stopped.
    pub async fn next_peer(&self) -> Result<Peer, NodeError> {
        let place = self.0.next.replace((self.0.next.get() + 1) % self.size());
        self.0.places[place].ask(|reply| reply).await?
    }

    /// As [`Peer::spawn`], on the [next worker](Self::next_peer).
    ///
    /// # Errors
    /// As those two.
    pub async fn spawn<M: Transfer>(&self, name: &str, argument: impl Transfer) -> Result<Pid<M>, NodeError> {
        self.next_peer().await?.spawn(name, argument).await
    }

    /// Terminates a worker, even in the middle of a step.
    pub fn terminate(&self, worker: &Peer) {
        self.0.router.dismiss(worker.name());
    }
}

impl PoolBuilder {
    /// Sets the number of workers. The default is `navigator.hardwareConcurrency`, or Node's
    /// `os.availableParallelism()`, which needs Node 20.16.
    ///
    /// # Panics
    /// If `workers` is zero.
    #[track_caller]
    pub fn size(self, workers: usize) -> Self {
        assert!(workers > 0, "a pool of no workers could run nothing; give at least 1");
        Self { size: workers, ..self }
    }

    /// Starts the page's node and the workers, and waits for them. If it fails or is dropped, all are stopped.
    ///
    /// # Errors
    /// If the node's name is not valid, or a worker throws, or has not called `serve` within a minute.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    pub async fn start(self, node: NodeBuilder) -> Result<Pool, NodeError> {
        let router = Router::default();
        let node = node.start(router.clone()).await?;
        let guard = node.pid().guard();
        let mut places = Vec::new();
        for _ in 0..self.size {
            let place = Place { node: node.clone(), router: router.clone(), new_worker: self.new_worker.clone() };
            let options = actor::Builder::new().name("worker's place").link(node.pid(), Link::AnyExit);
            places.push(options.spawn(|mailbox| place.keep_filled(mailbox)).await);
        }
        for worker in places.iter().map(|place| place.ask(|reply| reply)).collect::<Vec<_>>() {
            worker.await??;
        }
        guard.detach();
        Ok(Pool(Rc::new(Places { node, router, places, next: Cell::new(0) })))
    }
}

#[derive(Clone)]
struct Place {
    node: Node,
    router: Router,
    new_worker: Function,
}

impl Place {
    async fn keep_filled(self, mut mailbox: Mailbox<Wanted>) {
        let mut worker: Option<(Peer, Guard)> = None;
        while let Event::Message(reply) = mailbox.recv().await {
            worker.take_if(|(peer, _)| !peer.is_connected());
            let started = match worker.take() {
                Some(running) => Ok(running),
                None => self.start_worker().await,
            };
            reply.send(started.map(|running| worker.insert(running).0.clone()));
        }
    }

    async fn start_worker(&self) -> Result<(Peer, Guard), NodeError> {
        let (place, (started, reply)) = (self.clone(), actor::remote::promise(self.node.pid()));
        let supervisor = actor::Builder::new()
            .name("worker")
            .spawn(|mailbox| place.supervise_worker(mailbox, reply.delegate()))
            .await;
        let guard = supervisor.guard();
        Ok((started.await??, guard))
    }

    /// Owns one worker. It ends, and so terminates the worker, at the first news after the start.
    async fn supervise_worker(self, mut mailbox: Mailbox<Result<String, String>>, started: Wanted) {
        let mut worker = match self.new_worker.call0(&JsValue::UNDEFINED) {
            Ok(worker) => self.router.adopt(worker, mailbox.pid()),
            Err(thrown) => {
                return started.send(Err(NodeError::Transport(io::Error::other(format!("{thrown:?}")).into())));
            }
        };
        let peer = match mailbox.recv_timeout(LONGEST_START).await {
            Ok(Event::Message(Ok(name))) => {
                worker.set_name(name.clone());
                self.node.connect(&name).await
            }
            Ok(Event::Message(Err(reason))) => Err(NodeError::Transport(io::Error::other(reason).into())),
            _ => Err(NodeError::Transport(
                io::Error::new(io::ErrorKind::TimedOut, "a worker has not called `serve` within a minute").into(),
            )),
        };
        started.send(peer.clone());
        let Ok(peer) = peer else { return };
        mailbox.pid().monitor(peer.pid());
        if let Event::Message(Err(reason)) = mailbox.recv().await {
            self.node
                .0
                .report(NodeEvent::TransportFailed(io::Error::other(format!("{}: {reason}", peer.name())).into()));
        }
    }
}

fn hardware_concurrency() -> Option<usize> {
    let navigator = Reflect::get(&js_sys::global(), &"navigator".into()).ok()?;
    let in_a_browser = Reflect::get(&navigator, &"hardwareConcurrency".into()).ok().and_then(|count| count.as_f64());
    let count =
        in_a_browser.map(|count| count as usize).or_else(|| Some(builtin_module("os").ok()?.available_parallelism()));
    count.filter(|&count| count > 0)
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("node", self.node()).field("size", &self.size()).finish()
    }
}
