//! The client of `async-nats`. It only talks to its own task, so its futures can be polled on any thread.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;

pub(super) use async_nats::Client;
use futures_lite::StreamExt;

pub(super) struct Subscription(RefCell<async_nats::Subscriber>);

pub(super) async fn subscribe(client: &Client, subject: String) -> io::Result<Subscription> {
    Ok(Subscription(RefCell::new(client.subscribe(subject).await.map_err(io::Error::other)?)))
}

pub(super) async fn publish(client: &Client, subject: String, packet: Vec<u8>) -> io::Result<()> {
    client.publish(subject, packet.into()).await.map_err(io::Error::other)
}

pub(super) fn max_payload(client: &Client) -> usize {
    client.max_payload()
}

impl Subscription {
    pub(super) async fn next(&self) -> Option<Vec<u8>> {
        Some(poll_fn(|cx| self.0.borrow_mut().poll_next(cx)).await?.payload.into())
    }
}
