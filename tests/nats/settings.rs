//! Servers that deny, limit or stall.

use std::time::Duration;

use async_nats::{Client, ConnectOptions};
use fiberize::actor::Exit;
use fiberize::node::{Nats, Node, NodeError};
use fiberize::time::timeout;

use crate::conformance::probe::{self, Nest, Probe};
use crate::conformance::probe_on;
use crate::server::Server;
use crate::start_node;

pub fn check_all(connect: impl Fn(&Server, ConnectOptions) -> Client) {
    let user = r#"{ user: "guest", password: "guest", permissions: { subscribe: { deny: ["fiberize.>"] } } }"#;
    let server = Server::with(&format!("authorization {{ users = [{user}] }}"));
    let guest = connect(&server, ConnectOptions::with_user_and_password("guest".into(), "guest".into()));
    fiberize::block_on(a_node_that_may_not_subscribe_does_not_start(guest));

    let server = Server::with("max_payload: 1024");
    fiberize::block_on(large_values_fit_a_small_payload(connect(&server, ConnectOptions::new())));

    let server = Server::start();
    let client = connect(&server, ConnectOptions::new());
    fiberize::block_on(a_start_and_a_shutdown_wait_for_the_server(server, client));
}

async fn a_node_that_may_not_subscribe_does_not_start(client: Client) {
    let error = Node::builder("deaf").start(Nats::new(client, "test")).await.unwrap_err();
    assert!(matches!(error, NodeError::Transport(_)) && error.to_string().contains("fiberize.test.deaf"), "{error}");
}

async fn large_values_fit_a_small_payload(client: Client) {
    probe::offer(&start_node("far", client.clone()).await);
    let probe = probe_on(&start_node("home", client).await.connect("far").await.unwrap()).await;
    assert_eq!(probe.ask(|reply| Probe::Take(vec![200; 100_000], Nest::default(), reply)).await, Ok(()));
    assert_eq!(probe.ask(|reply| Probe::Make(100_000, reply)).await, Ok(vec![7; 100_000]));
}

async fn a_start_and_a_shutdown_wait_for_the_server(server: Server, client: Client) {
    async fn stalled<T>(server: &Server, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        server.suspend();
        assert!(timeout(Duration::from_millis(700), &mut work).await.is_err());
        server.resume();
        work.await
    }

    let node = stalled(&server, start_node("brief", client)).await;
    assert_eq!(stalled(&server, async { node.shutdown().await }).await, Exit::Shutdown);
}
