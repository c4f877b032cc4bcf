//! The page's transport, which also passes packets from worker to worker.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::{Rc, Weak};

use js_sys::Uint8Array;
use wasm_bindgen::JsValue;

use super::port::{Port, Post};
use crate::actor::Pid;
use crate::node::transport::Inbox;
use crate::node::{Arrival, Transport};

#[derive(Clone, Default)]
pub(super) struct Router(Rc<Routes>);

#[derive(Default)]
struct Routes {
    name: OnceCell<String>,
    inbox: Inbox,
    workers: RefCell<BTreeMap<String, Weak<Port>>>,
}

/// Dropping it terminates the worker, and tells every node.
pub(super) struct Worker {
    port: Rc<Port>,
    router: Router,
    name: Option<String>,
}

impl Router {
    /// Starts to route for `worker`. `supervisor` is sent the worker's name when it is ready, and the reason if it
    /// fails.
    pub(super) fn adopt(&self, worker: JsValue, supervisor: Pid<Result<String, String>>) -> Worker {
        let router = self.clone();
        let own_port = Rc::new(OnceCell::<Weak<Port>>::new());
        let sender = own_port.clone();
        let port = Rc::new(Port::new(worker, move |post| match post {
            Post::Packet(to, packet) => {
                if !router.route(&to, packet)
                    && let Some(sender) = sender.get().and_then(Weak::upgrade)
                {
                    sender.post(&Post::Gone(to));
                }
            }
            Post::Ready(name) => {
                if let Some(port) = sender.get() {
                    router.0.workers.borrow_mut().insert(name.clone(), port.clone());
                }
                _ = supervisor.send(Ok(name));
            }
            Post::Failed(reason) => _ = supervisor.send(Err(reason)),
            Post::Gone(_) => {}
        }));
        port.contain_errors();
        own_port.get_or_init(|| Rc::downgrade(&port));
        Worker { port, router: self.clone(), name: None }
    }

    /// Passes a packet on to the node `to`, and returns whether there is such a node.
    fn route(&self, to: &str, packet: Uint8Array) -> bool {
        if self.0.name.get().is_some_and(|name| name == to) {
            self.0.inbox.push(Arrival::Packet(packet.to_vec()), None);
            return true;
        }
        let port = self.0.workers.borrow().get(to).and_then(Weak::upgrade);
        let Some(port) = port else { return false };
        port.post(&Post::Packet(to.into(), packet));
        true
    }

    /// Terminates the worker of that name, if there is one, and tells every node.
    pub(super) fn dismiss(&self, name: &str) {
        let Some(port) = self.0.workers.borrow_mut().remove(name) else { return };
        if let Some(port) = port.upgrade() {
            port.terminate();
        }
        self.0.inbox.push(Arrival::Gone(name.into()), None);
        for port in self.0.workers.borrow().values().filter_map(Weak::upgrade) {
            port.post(&Post::Gone(name.into()));
        }
    }
}

impl Worker {
    pub(super) fn set_name(&mut self, name: String) {
        self.name = Some(name);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.port.terminate();
        if let Some(name) = &self.name {
            self.router.dismiss(name);
        }
    }
}

impl Transport for Router {
    async fn listen(&mut self, name: &str) -> io::Result<()> {
        self.0.name.get_or_init(|| name.into());
        Ok(())
    }

    async fn send(&self, to: &str, packet: Vec<u8>) -> io::Result<()> {
        if !self.route(to, packet[..].into()) {
            self.0.inbox.push(Arrival::Gone(to.into()), None);
        }
        Ok(())
    }

    async fn receive(&self) -> io::Result<Arrival> {
        Ok(self.0.inbox.pop().await)
    }
}
