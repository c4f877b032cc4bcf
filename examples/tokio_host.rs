//! A loopback echo server beside a heavy computation, on one tokio thread: `cargo run --release --example tokio_host`.
//!
//! A client on another thread times its round trips while the computation runs inline, and then as a fiber.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use fiberize::{Executor, checkpoint};
use tokio::net::TcpListener;

const BUDGET: Duration = Duration::from_millis(1);
const STARTS: u64 = 2_000_000;

fn collatz_steps(start: u64) -> usize {
    std::iter::successors(Some(start), |&n| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 })).count()
}

async fn longest_chain() -> usize {
    let mut longest = 0;
    for start in 1..STARTS {
        longest = longest.max(collatz_steps(start));
        // Outside a fiber this does nothing.
        checkpoint().await;
    }
    longest
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let server = listener.local_addr()?;
    tokio::spawn(echo(listener));

    measure("inline", server, longest_chain()).await?;

    let mut executor = Executor::new();
    let job = executor.spawn(longest_chain());
    measure("fiber", server, async { executor.drive(BUDGET, job).await.expect("the job cannot fail") }).await
}

async fn echo(listener: TcpListener) -> io::Result<()> {
    loop {
        let (mut from, mut to) = listener.accept().await?.0.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await });
    }
}

async fn measure(name: &str, server: SocketAddr, job: impl Future<Output = usize>) -> io::Result<()> {
    let (running, stopped) = mpsc::channel();
    let client = tokio::task::spawn_blocking(move || round_trips(server, &stopped));
    let began = Instant::now();
    let (answer, took) = (job.await, began.elapsed());
    drop(running);

    let mut times = client.await??;
    times.sort();
    let [median, worst] = [times[times.len() / 2], times[times.len() - 1]].map(|time| time.as_secs_f64() * 1000.0);
    println!("{name:>6}: {answer} in {took:.2?}; {} echoes, median {median:.2} ms, worst {worst:.2} ms", times.len());
    Ok(())
}

fn round_trips(server: SocketAddr, stopped: &mpsc::Receiver<()>) -> io::Result<Vec<Duration>> {
    let (mut stream, mut times) = (TcpStream::connect(server)?, Vec::new());
    loop {
        let began = Instant::now();
        stream.write_all(&[0])?;
        stream.read_exact(&mut [0])?;
        times.push(began.elapsed());
        if stopped.recv_timeout(Duration::from_millis(5)) == Err(mpsc::RecvTimeoutError::Disconnected) {
            return Ok(times);
        }
    }
}
