//! The official JavaScript client.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;

use futures_lite::future::{FutureExt, or};
use js_sys::{Object, Promise, Reflect, Uint8Array};
pub(super) use wasm_bindgen::JsValue as Client;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::node::Arrival;
use crate::node::transport::Inbox;

#[wasm_bindgen]
extern "C" {
    type Connection;
    #[wasm_bindgen(method, catch)]
    fn subscribe(this: &Connection, subject: &str, options: &Object) -> Result<Handle, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn publish(this: &Connection, subject: &str, data: &Uint8Array) -> Result<(), JsValue>;
    #[wasm_bindgen(method, getter)]
    fn info(this: &Connection) -> Option<ServerInfo>;

    type ServerInfo;
    #[wasm_bindgen(method, getter)]
    fn max_payload(this: &ServerInfo) -> usize;

    type Handle;
    #[wasm_bindgen(method, catch)]
    fn unsubscribe(this: &Handle) -> Result<(), JsValue>;
    #[wasm_bindgen(method, getter)]
    fn closed(this: &Handle) -> Promise;

    type Message;
    #[wasm_bindgen(method, getter)]
    fn data(this: &Message) -> Vec<u8>;
}

pub(super) struct Subscription {
    handle: Handle,
    inbox: Rc<Inbox>,
    closed: RefCell<JsFuture>,
    _callback: Closure<dyn Fn(JsValue, Message)>,
}

fn to_error(thrown: JsValue) -> io::Error {
    io::Error::other(format!("{thrown:?}"))
}

pub(super) async fn subscribe(client: &Client, subject: String) -> io::Result<Subscription> {
    let inbox = Rc::<Inbox>::default();
    let filled = inbox.clone();
    // An error closes the subscription.
    let callback = Closure::new(move |error: JsValue, message: Message| {
        if error.is_falsy() {
            filled.push(Arrival::Packet(message.data()), None);
        }
    });
    let options = Object::new();
    Reflect::set(&options, &"callback".into(), callback.as_ref()).map_err(to_error)?;
    let handle = client.unchecked_ref::<Connection>().subscribe(&subject, &options).map_err(to_error)?;
    Ok(Subscription { closed: RefCell::new(handle.closed().into()), handle, inbox, _callback: callback })
}

pub(super) async fn publish(client: &Client, subject: String, packet: Vec<u8>) -> io::Result<()> {
    client.unchecked_ref::<Connection>().publish(&subject, &packet[..].into()).map_err(to_error)
}

pub(super) fn max_payload(client: &Client) -> usize {
    client.unchecked_ref::<Connection>().info().map_or(usize::MAX, |info| info.max_payload())
}

impl Subscription {
    pub(super) async fn next(&self) -> Option<Vec<u8>> {
        let closed = poll_fn(|cx| self.closed.borrow_mut().poll(cx).map(|_| None));
        let packet = async { if let Arrival::Packet(packet) = self.inbox.pop().await { Some(packet) } else { None } };
        or(packet, closed).await
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        _ = self.handle.unsubscribe();
    }
}
