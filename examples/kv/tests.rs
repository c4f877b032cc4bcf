//! The service over loopback, while its shards are killed.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fiberize::actor::Exit;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::*;

const CLIENTS: usize = 8;
const ROUNDS: usize = 100;
const KILLS: usize = 40;

/// Makes one request, and gives the status and the body of its answer.
async fn call(server: SocketAddr, method: &str, key: &str, body: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(server).await.unwrap();
    let head = format!("{method} /{key} HTTP/1.1\r\nhost: test\r\nconnection: close\r\ncontent-length: {}", body.len());
    socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").expect("every request is answered");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

/// Writes and reads keys of its own. A kill may fail a request or lose a write, and never gives another value.
async fn client(server: SocketAddr, number: usize, answered: Arc<AtomicUsize>) {
    for round in 0..ROUNDS {
        let (key, value) = (format!("{number}-{round}"), format!("value {number} {round}"));
        for (method, body) in [("PUT", &*value), ("GET", "")] {
            match (method, call(server, method, &key, body).await) {
                ("PUT", (204, _)) | ("GET", (404, _)) => {}
                ("GET", (200, read)) => assert_eq!(read, value),
                (_, (503, error)) => assert!(error.starts_with("the actor ended without answering"), "{error}"),
                unexpected => panic!("{unexpected:?}"),
            }
        }
        answered.fetch_add(1, Relaxed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_request_is_answered_while_shards_are_killed_and_shutdown_loses_nothing() {
    let (cores, disk) = (Cores::with_threads(1).unwrap(), Disk::default());
    let shards_disk = disk.clone();
    let (supervisor, shards) = cores.spawner().spawn(|| start_shards(shards_disk)).await.unwrap().unwrap();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let server = listener.local_addr().unwrap();
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = tokio::spawn(http::serve(listener, shards.clone(), stopped));

    let answered = Arc::new(AtomicUsize::new(0));
    let clients: Vec<_> = (0..CLIENTS).map(|number| tokio::spawn(client(server, number, answered.clone()))).collect();
    for kill in 0..KILLS {
        // The kills are spread over the requests, however fast the machine is.
        while answered.load(Relaxed) < kill * CLIENTS * ROUNDS / KILLS
            && !clients.iter().all(|client| client.is_finished())
        {
            tokio::task::yield_now().await;
        }
        let shard = shards.workers()[kill % SHARDS].ready().await.unwrap();
        shard.kill();
        assert_eq!(shard.exited().await, Exit::Killed);
    }
    for client in clients {
        client.await.unwrap();
    }

    let last_keys: Vec<_> = (0..32).map(|number| format!("last-{number}")).collect();
    for key in &last_keys {
        assert_eq!(call(server, "PUT", key, key).await.0, 204);
    }
    assert_eq!(call(server, "DELETE", "last-0", "").await.0, 204);
    assert_eq!(call(server, "DELETE", "last-0", "").await.0, 404);
    assert_eq!(call(server, "POST", "last-1", "").await.0, 405);

    drop(stop);
    serving.await.unwrap();
    assert_eq!(supervisor.shutdown().await, Exit::Shutdown);
    for shard in shards.workers() {
        assert_eq!(shard.pid().unwrap().exited().await, Exit::Shutdown);
    }
    let saved: BTreeMap<_, _> =
        disk.0.lock().unwrap().values().flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
    assert!(!saved.contains_key("last-0") && last_keys[1..].iter().all(|key| saved[key] == key.as_bytes()));
}
