//! A pool of Web Workers, or of Node's `worker_threads`, each a node. It needs the features `node` and `web`.
//!
//! Each worker loads your module, and passes its own end of the channel to an export that calls [`serve`]. The page starts a
//! [`Pool`], and spawns actors on that. [The manual](crate::manual::web#more-cores) has a whole program.

mod pool;
mod port;
mod router;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

pub use pool::{Pool, PoolBuilder};
use port::{Port, Post};
use wasm_bindgen::JsValue;

use super::name::new_life;
use super::transport::Inbox;
use super::{Arrival, Node, NodeBuilder, Transport};
use crate::Executor;
use crate::host::web::{Policy, attach};

thread_local! {
    /// The port to the page. It is here for the panic hook, which can own nothing of JavaScript's.
    static PAGE: RefCell<Option<Rc<Port>>> = const { RefCell::new(None) };
}

/// Makes this worker a node of the pool that started it, on an executor of its own. `port` is `self` in a browser, and
/// `parentPort` in Node. `prepare` is called in a fiber, before any peer can reach the node, to [offer](Node::offer)
/// behaviours.
///
/// After a panic the pool terminates the worker.
pub fn serve(port: JsValue, prepare: impl FnOnce(&Node) + 'static) {
    serve_with(port, Executor::new(), |options| options, prepare);
}

/// As [`serve`], on `executor`, and with the node's options as `adjust` leaves them. So each can be given its hooks.
pub fn serve_with(
    port: JsValue,
    executor: Executor,
    adjust: impl FnOnce(NodeBuilder) -> NodeBuilder + 'static,
    prepare: impl FnOnce(&Node) + 'static,
) {
    let inbox = Rc::<Inbox>::default();
    let filled = inbox.clone();
    let port = Rc::new(Port::new(port, move |post| match post {
        Post::Packet(_, packet) => filled.push(Arrival::Packet(packet.to_vec()), None),
        Post::Gone(name) => filled.push(Arrival::Gone(name), None),
        Post::Ready(_) | Post::Failed(_) => {}
    }));
    PAGE.set(Some(port.clone()));
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if let Some(page) = PAGE.with_borrow(Option::clone) {
            page.post(&Post::Failed(panic.to_string()));
        }
        earlier(panic);
    }));

    let start = async move {
        let name = format!("worker-{:x}", new_life());
        // The page says when another worker is gone, and a worker does not outlive the page, however long that is silent.
        let options = adjust(Node::builder(&name).heartbeat(Duration::from_secs(60), u32::MAX));
        let transport = ToPage { port: port.clone(), inbox };
        prepare(&options.start(transport).await.expect("the name is valid, and `listen` cannot fail"));
        port.post(&Post::Ready(name));
    };
    executor.spawn(start).detach();
    attach(executor, Policy::Fastest { budget: Duration::from_millis(4) }).detach();
}

/// Everything goes through the page.
struct ToPage {
    port: Rc<Port>,
    inbox: Rc<Inbox>,
}

impl Transport for ToPage {
    async fn listen(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        self.port.post(&Post::Packet(to.into(), packet[..].into()));
        Ok(())
    }

    async fn receive(&self) -> io::Result<Arrival> {
        Ok(self.inbox.pop().await)
    }
}
