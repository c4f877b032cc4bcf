//! Supervised chat rooms over loopback TCP: `cargo run --example chat [PORT]`, and connect with `nc 127.0.0.1 PORT`.
//!
//! A client's first line names its room, and each later one is said there. `/crash` makes the room fail, to show its
//! restart. The server shuts down gracefully when its standard input ends, as with Ctrl-D.

mod client;
mod room;

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener};
use std::rc::Rc;

use async_io::Async;
use fiberize::actor::{Child, Exit, Mailbox, Restart, Strategy, Supervisor, SupervisorHandle, serve};
use room::{Room, Rooms};

const ROOMS: [&str; 2] = ["lobby", "rust"];

/// Children stop in reverse: first the door shuts, then clients are told, and then the rooms go.
fn server(listener: Async<TcpListener>) -> Supervisor {
    let log = |name: &str, info: &fiberize::actor::Info| {
        if let Some(reason) = &info.exit {
            println!("{name}: {reason}");
        }
    };
    let (mut plan, mut rooms) = (Supervisor::new(Strategy::OneForOne).on_exit(log), Rooms::new());
    for name in ROOMS {
        let room = Child::new(name, |mailbox| serve(Room::default(), mailbox)).options(|options| options.capacity(16));
        rooms.insert(name, room.address());
        plan = plan.child(room);
    }
    let clients = Supervisor::new(Strategy::OneForOne).on_exit(log).into_child("clients");
    let (handle, rooms) = (clients.handle(), Rc::new(rooms));
    let door = Child::new("door", async move |_: Mailbox<()>| accept(&listener, &handle, &rooms).await);
    plan.child(clients).child(door)
}

async fn accept(listener: &Async<TcpListener>, clients: &SupervisorHandle, rooms: &Rc<Rooms>) -> Result<(), Exit> {
    loop {
        let ((stream, address), rooms) = (listener.accept().await?, rooms.clone());
        let stream = Rc::new(stream);
        let client =
            Child::new(address.to_string(), move |mailbox| client::attend(stream.clone(), rooms.clone(), mailbox));
        // One that fails at once has been logged, and is no reason to shut the door.
        _ = clients.add(client.restart_policy(Restart::Temporary).options(client::options)).await;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let port =
        std::env::args().nth(1).map_or(Ok(7878), |port| port.parse().map_err(|_| format!("{port:?} is no port")))?;
    let listener = Async::<TcpListener>::bind((Ipv4Addr::LOCALHOST, port))?;
    println!("listening on {}, with the rooms {ROOMS:?}", listener.get_ref().local_addr()?);

    let (input_is_open, input_ends) = futures_channel::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _open = input_is_open;
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink())
    });
    fiberize::block_on(async {
        let server = server(listener).start().await?;
        let gave_up = async { Some(server.pid()?.exited().await) };
        if let Some(reason) = futures_lite::future::or(gave_up, async { input_ends.await.ok().and(None) }).await {
            return Err(format!("the rooms failed too often ({reason})").into());
        }
        server.shutdown().await;
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use futures_lite::io::BufReader;
    use futures_lite::{AsyncBufReadExt, AsyncWriteExt};

    use super::*;

    struct Visitor(BufReader<Async<TcpStream>>);

    impl Visitor {
        async fn say(&mut self, text: &str) {
            self.0.write_all(text.as_bytes()).await.unwrap();
        }

        async fn hears(&mut self, expected: &str) {
            let mut line = String::new();
            self.0.read_line(&mut line).await.unwrap();
            assert!(line.contains(expected), "{line:?} lacks {expected:?}");
        }
    }

    #[test]
    fn rooms_relay_restart_refuse_long_lines_and_say_goodbye() {
        let listener = Async::<TcpListener>::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.get_ref().local_addr().unwrap();
        let visit = async |room, greeting| {
            let mut visitor = Visitor(BufReader::new(Async::<TcpStream>::connect(address).await.unwrap()));
            visitor.say(room).await;
            visitor.hears(greeting).await;
            visitor
        };
        fiberize::block_on(async {
            let server = server(listener).start().await.unwrap();
            visit("attic\n", "no such room").await;
            let (mut one, mut other) = (visit("rust\n", "welcome").await, visit("rust\r\n", "welcome").await);
            one.say("hello\n").await;
            other.hears("hello").await;
            other.say("/crash\n").await;
            other.hears("welcome").await;
            one.hears("hello").await;
            one.hears("welcome").await;
            one.say(&"x".repeat(2000)).await;
            one.hears("longer than").await;
            server.shutdown().await;
            other.hears("shutdown").await;
        });
    }
}
