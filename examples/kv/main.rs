//! A key-value service: hyper answers HTTP on tokio's threads, and supervised actors hold the shards on one of their own.
//!
//! ```text
//! cargo run --example kv 8080      # it stops at the end of its input: Ctrl-D
//! curl -X PUT -d blue localhost:8080/sky
//! curl localhost:8080/sky
//! ```

mod http;
mod shard;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use fiberize::actor::{Child, Pool, Routing, StartError, Strategy, Supervisor, SupervisorHandle};
use fiberize::cores::Cores;
use shard::{Disk, Message};
use tokio::net::TcpListener;

const SHARDS: usize = 4;

/// Starts the shards. What it gives can be used from any thread.
async fn start_shards(disk: Disk) -> Result<(SupervisorHandle, Pool<Message>), StartError> {
    let shards: Vec<_> = (0..SHARDS).map(|number| shard::child(number, disk.clone())).collect();
    let pool = Pool::new(Routing::RoundRobin, shards.iter().map(Child::address));
    let plan = Supervisor::new(Strategy::OneForOne)
        .intensity(100, Duration::from_secs(5))
        .backoff(Duration::from_millis(1), Duration::from_millis(20));
    Ok((shards.into_iter().fold(plan, Supervisor::child).start().await?, pool))
}

async fn run() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).unwrap_or("8080".into());
    let port: u16 = port.parse().map_err(|_| format!("{port:?} is no port"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let cores = Cores::with_threads(1)?;
    let (supervisor, shards) = cores.spawner().spawn(|| start_shards(Disk::default())).await??;
    println!("listening on http://{}", listener.local_addr()?);

    let end_of_input = tokio::task::spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    http::serve(listener, shards, end_of_input).await;
    println!("the shards have stopped: {}", supervisor.shutdown().await);
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    run().await.inspect_err(|error| eprintln!("kv: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
